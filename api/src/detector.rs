//! Gives timers to new threads, and takes back those of threads that have ended.

use std::collections::{HashMap, HashSet};

use stackbeat_engine::{Config, Error, cannot, headroom, io_error};
use stackbeat_sampler::signal::spare_stack;
use stackbeat_sampler::threads::{self, ThreadIndex};
use stackbeat_sampler::{
    Errno, Nanos, Sampler, Settings, Start, Tid, Timer, now_ns, sys, tick_clock,
};

use crate::brief_threads::claims::TidClaim;
use crate::own_thread::{self, standby_tid};
use crate::task_list::{ListFingerprint, TaskList};
use crate::whitelist::Whitelist;
use crate::work::watchdog_tid;

/// A thread that runs for this long, and two intervals more, should have had a sample.
const SUSPICIOUS_SILENCE_NS: Nanos = Nanos::from_millis(50);
/// Looking for such threads reads each one's clock, so with many it is done less often.
const SILENCE_CHECK_NS_PER_THREAD: Nanos = Nanos::from_millis(2);
/// The most that a look at the threads takes for each.
const BYTES_PER_THREAD: usize = 256;

#[derive(Default)]
struct KnownThread {
    /// `None` if the table had no room.
    index: Option<ThreadIndex>,
    /// From the task list, once it has shown the thread.
    inode: Option<u64>,
    /// Its count of samples, and its CPU time when that count was first seen not to grow.
    samples: u32,
    silent_since_ns: Option<Nanos>,
}

impl KnownThread {
    /// Whether it has run for too long with no sample.
    fn is_silent(&mut self, tid: Tid, interval_ns: Nanos) -> bool {
        let timed = self.index.map(ThreadIndex::thread).filter(|thread| thread.timers.has_cpu());
        let Some(thread) = timed else { return false };
        let samples = thread.sample_count();
        let interval_ns = interval_ns.max(thread.timers.cpu_period_ns());
        if std::mem::replace(&mut self.samples, samples) != samples {
            self.silent_since_ns = None;
            return false;
        }
        // On a busy CPU, a thread that runs in bursts can go far without meeting a tick.
        sys::read_clock(tick_clock(tid)).is_ok_and(|used_ns| {
            let silence_ns = used_ns - *self.silent_since_ns.get_or_insert(used_ns);
            silence_ns > SUSPICIOUS_SILENCE_NS + 2 * interval_ns
        })
    }
}

#[derive(Default)]
pub struct Detector {
    tasks: Option<TaskList>,
    known: HashMap<Tid, KnownThread>,
    whitelist: Whitelist,
    discovery: Timer,
    is_stopped: bool,
    has_noted_silence: bool,
    next_silence_check_ns: Nanos,
    /// What the task list was like before it was last read.
    fingerprint: Option<ListFingerprint>,
    /// Our own thread, which blocks every signal.
    pub logger: Option<Tid>,
    /// Another of ours, if that has started the profile, until it has ended.
    starter: Option<Tid>,
}

fn has_ended(tid: Tid) -> bool {
    sys::signal_thread(tid, 0) == Err(Errno(libc::ESRCH))
}

impl Detector {
    /// Starts the timers of the calling thread, and then of all others.
    pub fn start(&mut self, sampler: &Sampler, config: &Config) -> Result<(), Error> {
        spare_stack::prepare();
        let tid = sys::thread_id();
        self.whitelist = Whitelist::new(config.wall_all_threads);
        self.starter = own_thread::has_small_stack().then_some(tid);
        if self.starter.is_some() {
            self.whitelist.set(Tid(sys::process_id()), true);
        } else {
            self.whitelist.set(tid, true);
            self.add(sampler, tid, Start::Running).map_err(no_timer)?;
        }
        match TaskList::open() {
            Ok(tasks) => self.tasks = Some(tasks),
            Err(cause) => note_no_list(sampler, &cause),
        }
        self.match_threads(sampler, Start::Running);
        if config.discover_threads && sampler.settings().has(Settings::CPU) {
            if !process_timer_reaches_running_thread() {
                sampler.note(
                    b"discovering threads needs Linux 6.4; short threads are unsampled",
                    None,
                );
            } else if let Err(cause) = sampler.start_discovery_timer(&self.discovery) {
                sampler.note(b"no timer could be made to discover threads", Some(cause));
            }
        }
        Ok(())
    }

    /// Deletes every timer and waits for handlers in flight. Returns false if that was done before.
    pub fn stop(&mut self, sampler: &Sampler) -> bool {
        let was_on = !std::mem::replace(&mut self.is_stopped, true);
        if was_on {
            sampler.delete_timer(&self.discovery);
            sampler.deactivate();
        }
        was_on
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    pub fn thread_count(&self) -> usize {
        self.known.len()
    }

    pub fn close_task_list(&mut self) {
        self.tasks = None;
    }

    /// Returns false if the host has no thread left.
    pub fn poll(&mut self, sampler: &Sampler) -> bool {
        if !self.is_stopped && headroom::has(0) {
            let fingerprint = self.tasks.as_mut().and_then(TaskList::fingerprint);
            let has_strangers = threads::all().count() != self.known.len();
            if (self.fingerprint != fingerprint || fingerprint.is_none() || has_strangers)
                && self.has_memory()
            {
                self.fingerprint = fingerprint;
                // These threads are new, and may end or go idle as soon as any that registers.
                self.match_threads(sampler, Start::Newborn);
            }
            if now_ns() >= self.next_silence_check_ns {
                self.next_silence_check_ns =
                    now_ns() + SILENCE_CHECK_NS_PER_THREAD * self.known.len() as u64;
                self.note_silence(sampler);
            }
        }
        !self.has_host_ended()
    }

    /// The host's threads, as they are now; none if memory has run out.
    pub fn threads(&mut self, sampler: &Sampler) -> Vec<Tid> {
        if !self.has_memory() {
            return Vec::new();
        }
        self.match_threads(sampler, Start::Newborn);
        let mut tids: Vec<Tid> = self.known.keys().copied().collect();
        tids.sort_unstable();
        tids
    }

    /// A thread that keeps the signal blocked would leave unsampled time with no reason given.
    fn note_silence(&mut self, sampler: &Sampler) {
        let Settings { interval_ns, signal, .. } = *sampler.settings();
        if !self.has_noted_silence
            && sampler.settings().has(Settings::CPU)
            && self.known.iter_mut().any(|(&tid, known)| known.is_silent(tid, interval_ns))
        {
            self.has_noted_silence = true;
            let is_precise = sampler.settings().has(Settings::PRECISE);
            let or_else = if is_precise { ", or stayed in the kernel" } else { "" };
            let message = format!("a thread ran unsampled, as it blocked signal {signal}{or_else}");
            sampler.note(message.as_bytes(), None);
        }
    }

    fn match_threads(&mut self, sampler: &Sampler, start: Start) {
        let read = self.tasks.as_mut().map(TaskList::read).transpose();
        let listed = read.inspect_err(|cause| note_no_list(sampler, cause)).ok().flatten();
        let listed = listed.unwrap_or_default();
        // The table also holds threads that entered themselves, or that the discovery timer has met.
        let entered: HashSet<Tid> =
            threads::all().map(|(_, tid)| tid).chain(self.known.keys().copied()).collect();
        for tid in entered.into_iter().filter(|tid| !listed.contains_key(tid) && has_ended(*tid)) {
            self.remove(sampler, tid);
        }
        self.whitelist.forget_where(|tid| !listed.contains_key(&tid) && has_ended(tid));
        self.starter.take_if(|&mut tid| has_ended(tid));
        let ours = [self.logger, self.starter, watchdog_tid(), standby_tid()];
        for (&tid, &inode) in &listed {
            if self.known.get(&tid).is_some_and(|known| known.inode.is_some_and(|old| old != inode))
            {
                self.forget(sampler, tid);
            }
            if !ours.contains(&Some(tid)) {
                self.ensure(sampler, tid, start);
                self.known.entry(tid).and_modify(|known| known.inode = Some(inode));
            }
        }
    }

    /// Whether only the ended main thread and the calling one are left, besides others of ours.
    fn has_host_ended(&mut self) -> bool {
        let least = || 2 + [watchdog_tid(), standby_tid()].iter().flatten().count();
        let Some(tasks) = &mut self.tasks else { return false };
        tasks.has_main_thread_ended() && tasks.count() == Some(least())
    }

    fn has_memory(&mut self) -> bool {
        let threads = self.tasks.as_mut().and_then(TaskList::count).unwrap_or(0);
        headroom::has(threads.max(self.known.len()) * BYTES_PER_THREAD)
    }

    /// Gives the thread its timers, unless that has been tried. With no memory, a later look does.
    pub fn ensure(&mut self, sampler: &Sampler, tid: Tid, start: Start) {
        if self.known.get(&tid).is_some_and(|known| known.index.is_none()) {
            // It has been counted, but the table may have room by now.
            let _ = self.add(sampler, tid, start);
        } else if !self.known.contains_key(&tid)
            && headroom::has_a_little()
            && self.known.try_reserve(1).is_ok()
            && let Err(cause) = self.add(sampler, tid, start)
            && !has_ended(tid)
            && !matches!(cause.0, libc::ESRCH | libc::EINVAL)
        {
            sampler.count_untimed(cause);
        }
    }

    fn add(&mut self, sampler: &Sampler, tid: Tid, start: Start) -> Result<(), Errno> {
        let _claim = TidClaim::for_detector(tid);
        let timed = threads::with_tid(tid).find(|index| index.thread().timers.has_cpu());
        let entered = timed.or_else(|| threads::with_tid(tid).next());
        let index = entered.map_or_else(|| sampler.add_thread(tid), Ok);
        self.known.insert(tid, KnownThread { index: index.ok(), ..KnownThread::default() });
        if sampler.settings().has(Settings::CPU) && timed.is_none() {
            sampler.start_cpu_timer(index?, start)?;
        }
        self.match_whitelist(sampler, tid)
    }

    pub fn remove(&mut self, sampler: &Sampler, tid: Tid) {
        self.forget(sampler, tid);
        // A scan may yet find a thread that tells of its own end, and must not list it as a new one.
        if !self.whitelist.has_new_threads() {
            self.whitelist.forget(tid);
        }
    }

    fn forget(&mut self, sampler: &Sampler, tid: Tid) {
        let _claim = TidClaim::for_detector(tid);
        self.known.remove(&tid);
        threads::with_tid(tid).for_each(|index| sampler.remove_thread(index));
    }

    pub fn add_to_whitelist(&mut self, sampler: &Sampler, tid: Tid) -> Result<(), Error> {
        sys::signal_thread(tid, 0).map_err(|_| Error::NoSuchThread(tid.0))?;
        headroom::check(self.known.len() * BYTES_PER_THREAD)?;
        self.ensure(sampler, tid, Start::Running);
        self.whitelist.set(tid, true);
        self.match_whitelist(sampler, tid).map_err(no_timer)
    }

    pub fn remove_from_whitelist(&mut self, sampler: &Sampler, tid: Tid) -> Result<(), Error> {
        if self.whitelist.has_new_threads() {
            headroom::check(self.known.len() * BYTES_PER_THREAD)?;
        }
        self.whitelist.set(tid, false);
        self.match_whitelist(sampler, tid).map_err(no_timer)
    }

    /// For a thread that is lent to the logger, which would only ever find itself running.
    pub fn leave_out_of_all_threads(&mut self, sampler: &Sampler, tid: Tid) {
        if self.whitelist.has_new_threads() {
            let _ = self.remove_from_whitelist(sampler, tid);
        }
    }

    fn match_whitelist(&self, sampler: &Sampler, tid: Tid) -> Result<(), Errno> {
        let is_wanted = sampler.settings().has(Settings::WALL) && self.whitelist.contains(tid);
        match self.known.get(&tid).and_then(|known| known.index) {
            None if is_wanted => return Err(Errno(libc::EAGAIN)),
            Some(index) if !is_wanted => sampler.stop_wall_timer(index),
            Some(index) if !index.thread().timers.has_wall() => sampler.start_wall_timer(index)?,
            _ => {}
        }
        Ok(())
    }
}

fn no_timer(cause: Errno) -> Error {
    cannot("create a timer")(io_error(cause))
}

fn note_no_list(sampler: &Sampler, cause: &std::io::Error) {
    let message = format!("threads cannot be listed, so some may be unsampled: {cause}");
    sampler.note(message.as_bytes(), None);
}

/// Older kernels send the signal to the main thread, even when that is asleep.
fn process_timer_reaches_running_thread() -> bool {
    // SAFETY: the text is terminated, and empty if a sandbox refuses the call. rustix would then
    // read uninitialised memory.
    let release = unsafe {
        let mut system: libc::utsname = std::mem::zeroed();
        libc::uname(&mut system);
        std::ffi::CStr::from_ptr(system.release.as_ptr()).to_string_lossy().into_owned()
    };
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|n| n.parse().unwrap_or(0));
    (numbers.next(), numbers.next()) >= (Some(6_u32), Some(4))
}
