//! The thread that samples a hang and saves its trace. It sleeps while no work is under way.

use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use stackbeat_format::Note;
use stackbeat_format::write::{Encoder, Entry};

use super::hang_capture::{Hang, HangCapture};
use super::work::{self, Overdue, WATCHDOG};
use super::{Callbacks, markers, this_thread};
use crate::runtime::buffers::disk::{complain, write_unharmed};
use crate::runtime::buffers::shelf::Shelf;
use crate::runtime::own_thread::OwnThread;
use crate::runtime::session::Session;
use crate::runtime::waits::task::Task;
use crate::runtime::{Error, PerProcess, Ring};
use crate::sys;
use crate::sys::clock::now_ns;

const SAMPLE_INTERVAL_NS: u64 = 2_000_000;
const ANSWER_TIMEOUT: Duration = Duration::from_millis(50);
/// A hang that could not be captured at once must last this much longer to be captured later.
const LASTING_NS: u64 = 1_000_000_000;

/// Dropping it ends the watchdog.
pub struct Leash {
    is_stopping: Arc<AtomicBool>,
    thread: Option<OwnThread>,
    callbacks: Callbacks,
}

impl Drop for Leash {
    fn drop(&mut self) {
        WATCHDOG.store(0, SeqCst);
        self.is_stopping.store(true, SeqCst);
        work::raise_alarm();
        // Not here, as the watchdog may be waiting for the logger's lock.
        let thread = self.thread.take();
        self.callbacks.add(|| _ = thread.map(OwnThread::join));
    }
}

/// Call with the logger locked.
pub fn start(
    session: &Arc<Session>,
    options: &HangCapture,
    ring: Ring,
    callbacks: Callbacks,
) -> Result<Leash, Error> {
    if work::watchdog_tid().is_some() {
        return Err(Error::HangCaptureAttached);
    }
    let shelf = Shelf::open(&options.folder, "hang", options.max_bytes, u64::MAX)?;
    // What a kill left half written must count towards the limit too.
    shelf.recover();
    let trial = shelf.new_draft();
    std::fs::File::create_new(&trial)
        .and_then(|_| std::fs::remove_file(&trial))
        .map_err(|source| Error::Output { path: trial, source })?;
    this_thread::watch_forks();
    let is_stopping = Arc::new(AtomicBool::new(false));
    let watchdog = Watchdog {
        session: Arc::clone(session),
        options: options.clone(),
        ring,
        shelf,
        callbacks: callbacks.clone(),
        is_stopping: Arc::clone(&is_stopping),
    };
    let thread =
        OwnThread::spawn(move || watchdog.run()).map_err(Error::system("start a watchdog"))?;
    WATCHDOG.store(thread.tid, SeqCst);
    Ok(Leash { is_stopping, thread: Some(thread), callbacks })
}

struct Watchdog {
    session: Arc<Session>,
    options: HangCapture,
    ring: Ring,
    shelf: Shelf,
    callbacks: Callbacks,
    is_stopping: Arc<AtomicBool>,
}

/// A unit of work that is being sampled.
struct Followed {
    unit: Overdue,
    seen_ns: u64,
}

fn mark(unit: Overdue, name: &str, end_ns: Option<u64>) {
    let mut marker = markers::marker(name.as_bytes(), end_ns.map(|_| unit.began_ns));
    marker.end_ns = end_ns.unwrap_or(marker.end_ns);
    markers::post(unit.tid, &Task::new(0, unit.tid, usize::MAX).name(), marker);
}

fn retry_time(postponed: &[Overdue], allowed_from_ns: u64) -> u64 {
    if postponed.is_empty() { u64::MAX } else { allowed_from_ns.max(now_ns() + LASTING_NS) }
}

impl Watchdog {
    fn is_stopping(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    fn run(self) {
        // One that was detached may not have ended yet, and there is one alarm.
        static TURN: PerProcess<()> = PerProcess::new();
        let _turn = TURN.lock();
        let (mut known, mut skipped, mut allowed_from_ns) = (Vec::new(), 0, 0);
        // The known units that have had no capture of their own, and when to give them one.
        let (mut postponed, mut retry_ns) = (Vec::new(), u64::MAX);
        loop {
            let overdue = work::wait_for_overdue(&known, retry_ns, &|| self.is_stopping());
            if self.is_stopping() {
                return;
            }
            let new = Vec::from_iter(overdue.iter().copied().filter(|unit| !known.contains(unit)));
            postponed.retain(|unit| overdue.contains(unit));
            known = overdue;
            let lasting = postponed.first().filter(|_| now_ns() >= retry_ns);
            let Some(&first) = new.first().or(lasting).filter(|_| now_ns() >= allowed_from_ns)
            else {
                skipped += new.len() as u64;
                new.iter().for_each(|&unit| mark(unit, "hang, not captured", None));
                postponed.extend(new);
                retry_ns = retry_time(&postponed, allowed_from_ns);
                continue;
            };
            let (followed, has_ended) = self.follow(first);
            let units = followed.iter().map(|other| other.unit);
            postponed.retain(|unit| !units.clone().any(|other| other == *unit));
            // The capture ends with the first unit, and may have seen next to nothing of the others.
            postponed.extend(units.clone().skip(1).filter(|_| has_ended));
            known.extend(units);
            let duration = Duration::from_nanos(followed[0].seen_ns - first.began_ns);
            match self.save(first.tid, duration) {
                Ok(path) => {
                    let skipped = std::mem::take(&mut skipped);
                    self.call_back(Hang { path, tid: first.tid, duration, has_ended, skipped });
                }
                Err(failure) => {
                    skipped += 1;
                    complain(&format!("a hang is not captured: {failure}"));
                }
            }
            allowed_from_ns = now_ns() + self.options.min_gap.as_nanos() as u64;
            retry_ns = retry_time(&postponed, allowed_from_ns);
        }
    }

    /// Samples every overdue unit until `first` ends or the wait is over. Returns them, `first`
    /// first, and whether it ended.
    fn follow(&self, first: Overdue) -> (Vec<Followed>, bool) {
        let start_ns = now_ns();
        let mut followed = vec![Followed { unit: first, seen_ns: start_ns }];
        let has_ended = loop {
            let overdue = work::look().0;
            let has_ended = !overdue.contains(&first);
            let waited = Duration::from_nanos(now_ns() - start_ns);
            if has_ended || waited >= self.options.max_wait || self.is_stopping() {
                break has_ended;
            }
            for unit in overdue {
                let time_ns = now_ns();
                let position = followed.iter().position(|other| other.unit == unit);
                let position = position.unwrap_or_else(|| {
                    followed.push(Followed { unit, seen_ns: time_ns });
                    followed.len() - 1
                });
                let seen_ns = std::mem::replace(&mut followed[position].seen_ns, time_ns);
                // The first sample stands for an interval, and each other for the time since the last.
                let weight_ns = (time_ns - seen_ns).max(SAMPLE_INTERVAL_NS);
                // A thread that does not answer is counted there.
                let _ = self.session.sample_thread(unit.tid, ANSWER_TIMEOUT, Some(weight_ns));
            }
            sys::sleep(SAMPLE_INTERVAL_NS);
        };
        followed.iter().for_each(|it| mark(it.unit, "hang", Some(it.seen_ns)));
        (followed, has_ended)
    }

    fn save(&self, tid: u32, duration: Duration) -> Result<PathBuf, Error> {
        self.session.with_logger(|logger, sampler| {
            self.session.settle_waits(logger);
            Ok(_ = logger.drain(sampler, true))
        })?;
        let (mut note, mut encoder) = (Note::default(), Encoder::default());
        let ms = duration.as_millis() as u64;
        note.text = format!("thread {tid} hung for {ms} ms; --clock wall shows where").into();
        note.time_ns = now_ns();
        encoder.write(&Entry::Note(&note));
        let mut bytes = self.ring.to_bytes()?;
        bytes.extend(encoder.take_chunks());
        let draft = self.shelf.new_draft();
        let written = std::fs::File::create_new(&draft).and_then(|file| {
            write_unharmed(file.as_raw_fd(), &bytes)
                .inspect_err(|_| _ = std::fs::remove_file(&draft))
        });
        let saved = written.and_then(|()| self.shelf.finish(&draft));
        let path = saved.map_err(|source| Error::Output { path: draft, source })?;
        self.shelf.prune(0, Some(&path));
        Ok(path)
    }

    fn call_back(&self, hang: Hang) {
        if let Some(on_capture) = self.options.on_capture.clone() {
            self.callbacks.add(move || on_capture(&hang));
            self.session.sampler.channel.wake_logger();
        }
    }
}
