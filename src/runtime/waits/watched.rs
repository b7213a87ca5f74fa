//! Accounts for one thread's elapsed time.

use std::sync::atomic::Ordering::Relaxed;

use stackbeat_format::{Clock, ThreadState};

use super::blocked::BlockedReader;
use super::task::{Activity, Progress, Task};
use crate::channel::Channel;
use crate::channel::payload::{Header, Purpose, StateCode};
use crate::channel::watch::Watch;
use crate::labels;
use crate::runtime::collector::{Collector, Sink, Walked};

/// Time that has had no stack for this long is logged without one.
const PATIENCE_NS: u64 = 5_000_000_000;
/// The longest tick of any kernel.
const TICK_NS: u64 = 10_000_000;

const BLIND_NOTE: &[u8] = b"some elapsed time has no stack, as /proc could not be read";

pub struct Round<'a> {
    pub channel: &'a Channel,
    pub collector: &'a mut Collector,
    pub sink: &'a mut dyn Sink,
    pub now_ns: u64,
    pub previous_ns: u64,
    pub interval_ns: u64,
    pub leftover_ns: &'a mut i64,
}

struct Wait {
    began_ns: u64,
    /// The thread is in this wait for as long as that stays the same.
    progress: Option<Progress>,
    /// The thread's name has been read during it.
    is_named: bool,
    /// `None` while it is on its way through a slot.
    sample: Option<Walked>,
}

pub struct Watched {
    task: Task,
    /// What all its samples share.
    header: Header,
    waits: u32,
    wait: Option<Wait>,
    /// Blocked time that has not been logged.
    pending_ns: u64,
    reader: BlockedReader,
    cpu_ns: Option<u64>,
    /// CPU time that it has used beyond the time in which it was seen running.
    unseen_cpu_ns: i64,
    is_new: bool,
    is_gone: bool,
}

impl Watched {
    pub fn new(round: &Round, watch: &Watch, rank: usize) -> Self {
        let (process, tid) = (watch.process.load(Relaxed), watch.tid.load(Relaxed));
        // With its notice lost, a process has no pid, and so counts as gone.
        let pid = round.collector.pid_of(round.channel, process);
        let mut task = Task::new(pid.unwrap_or(u32::MAX), tid, rank);
        let header = Header {
            thread: watch.thread.load(Relaxed),
            thread_name: task.name(),
            process,
            tid,
            clock: Clock::Wall as u8,
            ..Header::default()
        };
        let (pending_ns, unseen_cpu_ns, is_new, is_gone) = (0, 0, true, false);
        Self {
            task,
            header,
            waits: 0,
            wait: None,
            pending_ns,
            reader: BlockedReader::default(),
            cpu_ns: None,
            unseen_cpu_ns,
            is_new,
            is_gone,
        }
    }

    pub fn awaits_stack(&self) -> bool {
        self.wait.as_ref().is_some_and(|wait| wait.sample.is_none())
    }

    pub fn owns(&self, sample: &Walked) -> bool {
        let Header { thread, time_ns, .. } = sample.header();
        let is_of_wait = |wait: &Wait| time_ns >= wait.began_ns;
        thread == self.header.thread && self.wait.as_ref().is_some_and(is_of_wait)
    }

    pub fn keep_stack(&mut self, sample: Walked) {
        if let Some(wait) = &mut self.wait {
            wait.sample = Some(sample);
        }
    }

    /// Threads that are born and end between rounds go unseen. So that totals stay right, a thread's
    /// first round stands for the whole time since the round before, unless this one is late.
    fn time_to_place(&mut self, round: &Round, watch: &Watch) -> u64 {
        let earliest_ns = match std::mem::take(&mut self.is_new) {
            true if round.previous_ns == 0 => watch.began_ns(),
            true => watch.began_ns().saturating_sub(2 * round.interval_ns),
            false => 0,
        };
        round.now_ns.saturating_sub(round.previous_ns.max(earliest_ns))
    }

    pub fn look(&mut self, round: &mut Round, watch: &Watch) {
        let elapsed_ns = self.time_to_place(round, watch);
        let progress = self.task.progress();
        if self.wait.as_ref().is_some_and(|wait| progress.is_some() && wait.progress == progress) {
            self.pending_ns += elapsed_ns;
            return;
        }
        let activity = self.task.activity();
        self.end_wait(round);
        if matches!(activity, Activity::Unknown) {
            round.collector.note(round.channel, round.sink, BLIND_NOTE.into());
            return self.log_without_stack(round, ThreadState::Unknown, elapsed_ns);
        }
        self.is_gone = matches!(activity, Activity::Gone);
        let is_running = matches!(activity, Activity::Running);
        let running_ns = self.running_part(round, elapsed_ns, progress, is_running);
        if self.is_gone {
            return;
        }
        watch.running_ns.fetch_add(running_ns as i64, Relaxed);
        self.pending_ns += elapsed_ns - running_ns;
        if !is_running && self.pending_ns > 0 {
            self.begin_wait(round, progress, &activity);
        }
    }

    /// A thread that shares our CPU is found blocked too often, since we run when it does not. But
    /// it has run for at least its CPU time.
    fn running_part(
        &mut self,
        round: &Round,
        elapsed_ns: u64,
        progress: Option<Progress>,
        is_running: bool,
    ) -> u64 {
        let cpu_ns = progress.map(|progress| progress.cpu_ns);
        if let (Some(before), Some(now)) = (std::mem::replace(&mut self.cpu_ns, cpu_ns), cpu_ns) {
            self.unseen_cpu_ns += now.saturating_sub(before) as i64;
        }
        // Chance alone moves the balance by some intervals either way.
        let slack_ns = 4 * round.interval_ns as i64;
        let beyond_chance_ns = (self.unseen_cpu_ns - slack_ns).max(0) as u64;
        let running_ns = if is_running { elapsed_ns } else { elapsed_ns.min(beyond_chance_ns) };
        self.unseen_cpu_ns =
            (self.unseen_cpu_ns - running_ns as i64).max(-slack_ns - TICK_NS as i64);
        running_ns
    }

    /// A thread that has just ended keeps its last name.
    fn read_name(&mut self) {
        if let name @ [1..=u8::MAX, ..] = self.task.name() {
            self.header.thread_name = name;
        }
    }

    fn header_at(&self, time_ns: u64, state: ThreadState) -> Header {
        let labels = if self.task.pid == 0 { labels::for_sample(self.task.tid) } else { 0 };
        Header { time_ns, labels, state: StateCode::of(state), ..self.header }
    }

    fn begin_wait(&mut self, round: &mut Round, progress: Option<Progress>, activity: &Activity) {
        // Most threads are named while they are young.
        self.waits = self.waits.wrapping_add(1);
        if self.waits <= 8 || self.waits.is_multiple_of(64) {
            self.read_name();
        }
        let (state, weight_ns) = (activity.state(), std::mem::take(&mut self.pending_ns));
        let header = Header { weight_ns, ..self.header_at(round.now_ns, state) };
        let Round { channel, collector, sink, .. } = round;
        let moment = (progress, activity);
        let Some(walked) =
            self.reader.read(&mut self.task, moment, header, channel, collector, *sink)
        else {
            return self.log_without_stack(round, state, weight_ns);
        };
        let sample = collector.submit(channel, *sink, walked, Purpose::Wait);
        self.wait = Some(Wait { began_ns: round.now_ns, progress, is_named: false, sample });
    }

    fn log_without_stack(&self, round: &mut Round, state: ThreadState, weight_ns: u64) {
        if weight_ns > 0 {
            let header = Header { weight_ns, ..self.header_at(round.now_ns, state) };
            round.collector.log(round.channel, round.sink, &Walked::empty(header));
        }
    }

    /// With `gives_up`, also if the wait's stack has not come.
    fn log_wait(&mut self, round: &mut Round, gives_up: bool) {
        if let Some(sample) = self.wait.as_mut().and_then(|wait| wait.sample.as_mut()) {
            if self.pending_ns > 0 {
                sample.repeat(
                    round.now_ns,
                    std::mem::take(&mut self.pending_ns),
                    self.header.thread_name,
                );
                round.collector.log(round.channel, round.sink, sample);
            }
        } else if gives_up {
            let weight_ns = std::mem::take(&mut self.pending_ns);
            self.log_without_stack(round, ThreadState::Blocked { system_call: None }, weight_ns);
        }
    }

    fn end_wait(&mut self, round: &mut Round) {
        self.log_wait(round, false);
        self.wait = None;
    }

    pub fn log_so_far(&mut self, round: &mut Round, watch: &Watch) {
        if self.wait.as_mut().is_some_and(|wait| !std::mem::replace(&mut wait.is_named, true)) {
            self.read_name();
        }
        self.log_wait(round, self.pending_ns > PATIENCE_NS);
        let is_overdue = watch.running_ns.load(Relaxed) > PATIENCE_NS as i64;
        let overdue_ns = if is_overdue { watch.take_running_ns(0) } else { 0 };
        let weight_ns = overdue_ns.saturating_add(watch.unplaced_ns.swap(0, Relaxed));
        self.log_without_stack(round, ThreadState::Running, weight_ns);
    }

    pub fn finish(&mut self, round: &mut Round, watch: &Watch, ended_ns: u64) {
        // The first round has made up for the time since the last one, unless this one is late.
        let unseen_ns = ended_ns.saturating_sub(round.previous_ns.max(watch.began_ns()));
        let late_ns = unseen_ns.saturating_sub(2 * round.interval_ns);
        if !self.is_gone {
            self.log_without_stack(round, ThreadState::Unknown, late_ns);
        }
        self.log_wait(round, true);
        // Small remainders are chance, and cancel out over many threads.
        let own_ns = watch.running_ns.swap(0, Relaxed);
        let chance_ns = (2 * round.interval_ns + TICK_NS) as i64;
        *round.leftover_ns = round.leftover_ns.saturating_add(own_ns);
        let weight_ns = match *round.leftover_ns {
            _ if own_ns > chance_ns => own_ns,
            all_ns if all_ns > 10 * chance_ns => chance_ns,
            _ => 0,
        };
        *round.leftover_ns -= weight_ns;
        let weight_ns = (weight_ns as u64).saturating_add(watch.unplaced_ns.swap(0, Relaxed));
        self.log_without_stack(round, ThreadState::Running, weight_ns);
    }
}
