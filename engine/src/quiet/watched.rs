//! Accounts for one thread's elapsed time.

use stackbeat_format::{Clock, ThreadState};
use stackbeat_sampler::{
    Header, Mode, Nanos, Purpose, StateCode, ThreadId, Tid, Watch, labels, now_ns,
};

use super::backlog::{Backlog, Stackless};
use super::blocked::Sighting;
use super::ledger::{KernelTimes, LookResult, TICK_NS, TimeLedger};
use super::namespaces::{Namespaces, is_proc_ours};
use super::stops::Stops;
use crate::deferred;
use crate::entries::{DrainedSample, EntryWriter};
use crate::task::{Activity, RESTARTED, SchedulerState, Task, TaskOwner, TaskProgress};

/// Time that has had no stack for this long is logged without one.
const PATIENCE_NS: Nanos = Nanos::from_secs(5);
/// On a busy machine, rounds are this late as a matter of course.
const USUAL_LATENESS_NS: Nanos = Nanos::from_millis(20);
/// A wait that lasts this long is worth asking whether it is a stop.
const SUSPECT_WAIT_NS: Nanos = Nanos::from_millis(10);
/// In this process, a thread's delay is read again once it has been off a CPU for this long.
const NOTABLE_DELAY_NS: Nanos = Nanos::from_micros(250);
/// A thread that was continued with the recorder has had no more turns on a CPU when we come.
const TURNS_AROUND_A_STOP: u64 = 32;

const BLIND_NOTE: &str = "some elapsed time has no stack, as /proc could not be read";
const NO_PID_NOTE: &str = "the wall clock has only the running time of processes that /proc \
    does not show; in a new pid namespace, mount a /proc of its own";

/// The longest time that one look can speak for.
pub fn reach_ns(interval_ns: Nanos) -> Nanos {
    2 * interval_ns + USUAL_LATENESS_NS
}

pub struct Round<'a, 'b> {
    pub out: &'a mut EntryWriter<'b>,
    /// When the round began, and then when the latest look was taken.
    pub now_ns: Nanos,
    pub previous_ns: Nanos,
    pub interval_ns: Nanos,
    pub leftover_ns: &'a mut i64,
    pub namespaces: &'a mut Namespaces,
    /// The children that have been stopped and continued lately.
    pub continued: Vec<TaskOwner>,
}

struct Wait {
    began_ns: Nanos,
    /// The thread is in this wait for as long as that stays the same.
    progress: Option<TaskProgress>,
    place: Option<(u64, u64)>,
    /// The kernel has been asked whether it is a stop.
    is_examined: bool,
    /// `None` while it is on its way through a slot.
    sample: Option<DrainedSample>,
}

impl Wait {
    fn is_stop(&self) -> bool {
        self.sample.as_ref().is_some_and(|it| it.header().state.get() == ThreadState::Stopped)
    }
}

#[derive(Default)]
pub struct WatchedThread {
    task: Task,
    /// What all its samples share.
    header: Header,
    /// The time up to which it has been accounted for, and the logger's stops up to then.
    looked_ns: Nanos,
    stops: Stops,
    /// As of the last look.
    progress: Option<TaskProgress>,
    /// Its delay when that was last read, beside the time less its CPU time.
    delay_ns: Option<(Nanos, Nanos)>,
    ledger: TimeLedger,
    backlog: Backlog,
    /// The place and the state of its last wait.
    last_wait: (Option<(u64, u64)>, ThreadState),
    wait: Option<Wait>,
    /// Blocked time that has not been logged.
    pending_ns: Nanos,
    /// The same for time between being woken and getting a CPU.
    woken_ns: Nanos,
    is_gone: bool,
    /// If a late look found it gone: the time that this look missed, and when it came. Only the next
    /// round knows how much of that the thread lived, and has its last signals.
    last_stretch_ns: (Nanos, Nanos),
}

impl WatchedThread {
    pub fn new(round: &mut Round, watch: &Watch, rank: usize) -> Self {
        let (process, tid) = (watch.process(), watch.tid());
        let owner = match round.out.channel.settings().mode() {
            Mode::Embedded => Some(TaskOwner::ThisProcess),
            Mode::Recorded { .. } => {
                let pid = round.out.state.process(process).map(|process| process.pid);
                pid.filter(|&pid| pid != 0 && is_proc_ours()).map(TaskOwner::Other)
            }
        };
        if owner.is_none() {
            round.out.note(NO_PID_NOTE);
        }
        let outer_tid = owner.and_then(|owner| round.namespaces.outer_tid(process, owner, tid));
        // No process or thread has the largest id, so one that cannot be found reads as gone.
        let outer_tid = outer_tid.unwrap_or(Tid(u32::MAX));
        let mut task = Task::new(owner.unwrap_or(TaskOwner::Other(u32::MAX)), outer_tid, rank);
        let header = Header {
            thread: watch.thread(),
            thread_name: task.name(),
            process,
            tid,
            clock: Clock::Wall as u8,
            ..Header::default()
        };
        // Threads that are born and end between rounds go unseen. So that totals stay right, a
        // thread's first round stands for the whole time since the round before, unless it is late.
        let began_ns = watch.began_ns().min(round.now_ns);
        let looked_ns = match round.previous_ns {
            Nanos::ZERO => began_ns,
            previous_ns => previous_ns.max(began_ns - 2 * round.interval_ns),
        };
        let (stops, is_gone) = (Stops::of(task.owner), owner.is_none());
        Self { task, header, looked_ns, stops, is_gone, ..Self::default() }
    }

    /// The thread's id in the trace.
    pub fn id(&self) -> ThreadId {
        self.header.thread
    }

    pub fn awaits_stack(&self) -> bool {
        self.wait.as_ref().is_some_and(|wait| wait.sample.is_none())
    }

    pub fn has_last_stretch(&self) -> bool {
        !self.last_stretch_ns.0.is_zero()
    }

    pub fn owns(&self, sample: &DrainedSample) -> bool {
        let Header { thread, time_ns, .. } = sample.header();
        let is_of_wait = |wait: &Wait| time_ns >= wait.began_ns;
        thread == self.header.thread && self.wait.as_ref().is_some_and(is_of_wait)
    }

    pub fn keep_stack(&mut self, sample: DrainedSample) {
        if let Some(wait) = &mut self.wait {
            wait.sample.get_or_insert(sample);
        }
    }

    /// `signals` are its CPU samples that have come since the last round.
    pub fn look(&mut self, round: &mut Round, signals: Vec<DrainedSample>) {
        self.log_last_stretch(round, round.now_ns, &signals);
        let progress = self.read_progress(round);
        let elapsed_ns = round.now_ns - self.looked_ns;
        self.looked_ns = round.now_ns;
        let stops = self.take_stops();
        if self.wait.as_ref().is_some_and(|wait| progress.is_some() && wait.progress == progress) {
            self.extend_wait(round, elapsed_ns);
        } else {
            self.account_for_change(round, (elapsed_ns, stops), progress, &signals);
        }
        self.place(round, signals);
    }

    /// Also reads the time. The logger may be stopped in between, and the two must belong together.
    fn read_progress(&mut self, round: &mut Round) -> Option<TaskProgress> {
        let mut progress = self.task.progress();
        let before_ns = std::mem::replace(&mut round.now_ns, now_ns());
        if round.now_ns - before_ns > USUAL_LATENESS_NS {
            progress = self.task.progress();
        }
        progress
    }

    fn extend_wait(&mut self, round: &mut Round, elapsed_ns: Nanos) {
        self.pending_ns += self.ledger.take_active(elapsed_ns);
        if let Some(wait) = &mut self.wait
            && round.now_ns - wait.began_ns >= SUSPECT_WAIT_NS
            && !std::mem::replace(&mut wait.is_examined, true)
            && self.task.scheduler_state() == Some(SchedulerState::Stopped)
        {
            self.become_stopped(round);
        }
    }

    /// A stop is no fault of the code that it happens to hit, so it has no stack.
    fn become_stopped(&mut self, round: &mut Round) {
        let Some(wait) = self.wait.take() else { return };
        let header = self.header_at(round.now_ns, ThreadState::Stopped);
        let sample = self.stackless_wait(round, header, (wait.progress, wait.place));
        self.wait = Some(Wait { sample: Some(sample), ..wait });
    }

    fn stackless_wait(
        &mut self,
        round: &mut Round,
        header: Header,
        seen: Sighting,
    ) -> DrainedSample {
        self.task.confirm_labels(round.out.stackless(header), seen, round.out)
    }

    /// For a thread that has run since the last look, or that was not in a wait then.
    fn account_for_change(
        &mut self,
        round: &mut Round,
        (elapsed_ns, stops): (Nanos, Stops),
        progress: Option<TaskProgress>,
        signals: &[DrainedSample],
    ) {
        let activity = self.task.activity();
        let is_active = matches!(activity, Activity::Running);
        let counted = self.count(round, progress, signals);
        let stopped_ns = self
            .stopped_with_logger(round, stops, progress, &activity)
            .min(elapsed_ns - (counted.cpu_ns + counted.delay_ns));
        self.log_without_stack(round, ThreadState::Stopped, stopped_ns);
        let elapsed_ns = elapsed_ns - stopped_ns;

        // A thread that was ready and has not run since can only have been waiting for a CPU.
        let is_starved = is_active && progress.is_some() && progress == self.progress;
        let is_late = elapsed_ns > reach_ns(round.interval_ns) && !is_starved;
        self.progress = progress;
        let was_gone = std::mem::replace(&mut self.is_gone, matches!(activity, Activity::Gone));
        let found = match activity {
            Activity::Running if !is_late => LookResult::Active,
            Activity::Blocked { .. } | Activity::Hidden if !is_late => LookResult::NewWait,
            _ => LookResult::Nothing,
        };
        let mut shares = self.ledger.divide(elapsed_ns, counted, found, round.interval_ns);
        if self.wait.is_some() {
            // What does not fit since the last look was spent woken, while the wait seemed to go on.
            let (before_ns, left_ns) = (self.pending_ns, self.ledger.take_active(self.pending_ns));
            self.pending_ns = left_ns;
            let woken_ns = if is_late { before_ns - left_ns } else { counted.delay_ns };
            let woken_ns = woken_ns.min(shares.runnable_ns);
            shares.runnable_ns -= woken_ns;
            self.woken_ns += woken_ns;
            self.end_wait(round);
        }
        self.backlog.add(counted.cpu_ns, shares.runnable_ns);

        if matches!(activity, Activity::Unknown) {
            round.out.note(BLIND_NOTE);
        }
        if found != LookResult::Nothing {
            self.pending_ns += shares.rest_ns;
        } else if !self.is_gone {
            self.log_without_stack(round, ThreadState::Unknown, shares.rest_ns);
            self.ledger.presume(if is_active { shares.rest_ns } else { Nanos::ZERO });
        } else if is_late && !was_gone {
            self.last_stretch_ns = (shares.rest_ns, round.now_ns);
        }
        let is_blocked = matches!(activity, Activity::Blocked { .. } | Activity::Hidden);
        if is_blocked && self.pending_ns > Nanos::ZERO {
            self.begin_wait(round, progress, &activity);
        }
    }

    /// Where the kernel gives no CPU time, the signals do.
    fn count(
        &mut self,
        round: &Round,
        progress: Option<TaskProgress>,
        signals: &[DrainedSample],
    ) -> KernelTimes {
        let cpu_ns = match self.progress.zip(progress) {
            Some((before, now)) => now.cpu_ns - before.cpu_ns,
            None => self.backlog.news_in(signals),
        };
        let delay_ns = progress.and_then(|progress| self.read_delay(round.now_ns, progress));
        KernelTimes { cpu_ns, delay_ns: delay_ns.unwrap_or_default() }
    }

    /// Returns how much it has grown.
    fn read_delay(&mut self, time_ns: Nanos, progress: TaskProgress) -> Option<Nanos> {
        let off_cpu_ns = time_ns - progress.cpu_ns;
        let is_worth_a_read =
            self.delay_ns.is_none_or(|(_, before_ns)| off_cpu_ns > before_ns + NOTABLE_DELAY_NS);
        let delay_ns =
            progress.delay_ns.or_else(|| is_worth_a_read.then(|| self.task.delay_ns())?)?;
        let (before_ns, _) = self.delay_ns.replace((delay_ns, off_cpu_ns))?;
        Some(delay_ns - before_ns)
    }

    /// Those since the last call.
    fn take_stops(&mut self) -> Stops {
        let stops = Stops::of(self.task.owner);
        stops.since(std::mem::replace(&mut self.stops, stops))
    }

    /// How long it was stopped since the last look, in stops that held up the logger too.
    fn stopped_with_logger(
        &self,
        round: &Round,
        stops: Stops,
        progress: Option<TaskProgress>,
        activity: &Activity,
    ) -> Nanos {
        // Its own stop is taken for the recorder's, as when a signal goes to a whole job. But a
        // process that was continued long before the recorder would have moved on.
        let wait = self.wait.as_ref();
        let had_a_stop =
            wait.is_some_and(Wait::is_stop) || round.continued.contains(&self.task.owner);
        let turns = self.progress.zip(progress).map(|(old, new)| new.turns.wrapping_sub(old.turns));
        let is_in_place = matches!(activity, Activity::Running)
            || wait.is_some_and(|wait| wait.place == activity.place());
        let has_stayed = is_in_place && turns.is_some_and(|turns| turns <= TURNS_AROUND_A_STOP);
        match had_a_stop && has_stayed {
            _ if self.is_gone => Nanos::ZERO,
            true => stops.shared_ns.max(stops.logger_ns),
            false => stops.shared_ns,
        }
    }

    fn place(&mut self, round: &mut Round, signals: Vec<DrainedSample>) {
        // A thread that ended before any round has no other source for its name.
        if let (Some(last), 0) = (signals.last(), self.header.thread_name[0]) {
            self.header.thread_name = last.header().thread_name;
        }
        let interval_ns = round.out.channel.interval_ns();
        let lost = self.backlog.place(signals, interval_ns, |sample| round.out.log(sample));
        self.log_stackless(round, lost);
    }

    /// A thread that has just ended keeps its last name.
    fn read_name(&mut self) {
        if let name @ [1..=u8::MAX, ..] = self.task.name() {
            self.header.thread_name = name;
        }
    }

    fn header_at(&self, time_ns: Nanos, state: ThreadState) -> Header {
        let is_ours = self.task.owner == TaskOwner::ThisProcess;
        let labels = if is_ours { labels::for_sample(self.task.tid) } else { 0 };
        Header { time_ns, labels, state: StateCode::of(state), ..self.header }
    }

    fn begin_wait(
        &mut self,
        round: &mut Round,
        progress: Option<TaskProgress>,
        activity: &Activity,
    ) {
        self.read_name();
        let (began_ns, place) = (round.now_ns, activity.place());
        // After a stop, the kernel goes on with a timed wait under another name.
        let state = match (activity.state(), self.last_wait) {
            (RESTARTED, (last_place, last_state)) if last_place == place => last_state,
            (state, _) => state,
        };
        self.last_wait = (place, state);
        let mut wait = Wait { began_ns, progress, place, is_examined: false, sample: None };
        // Outside a system call, little else blocks a thread.
        if matches!(activity, Activity::Blocked { system_call: None, .. })
            && self.task.scheduler_state() == Some(SchedulerState::Stopped)
        {
            self.wait = Some(wait);
            return self.become_stopped(round);
        }
        let weight_ns = std::mem::take(&mut self.pending_ns);
        let header = Header { weight_ns, ..self.header_at(began_ns, state) };
        let has_room = !deferred::is_crowded(round.out.channel);
        // A wait is read once, so one that could get no Java frames now is left to the next round.
        let read = || self.task.read_wait((progress, activity), header, round.out);
        let Some(walked) = has_room.then(read).flatten() else {
            let sample = self.stackless_wait(round, header, (progress, place));
            return round.out.log(&sample);
        };
        wait.sample = round.out.submit(walked, Purpose::Wait);
        self.wait = Some(wait);
    }

    fn log_without_stack(&self, round: &mut Round, state: ThreadState, weight_ns: Nanos) {
        if weight_ns > Nanos::ZERO {
            let header = Header { weight_ns, ..self.header_at(round.now_ns, state) };
            let sample = round.out.stackless(header);
            round.out.log(&sample);
        }
    }

    fn log_stackless(&self, round: &mut Round, times: Stackless) {
        times.into_iter().for_each(|(state, ns)| self.log_without_stack(round, state, ns));
    }

    /// With `gives_up`, also if the wait's stack has not come.
    fn log_wait(&mut self, round: &mut Round, gives_up: bool) {
        if let Some(sample) = self.wait.as_mut().and_then(|wait| wait.sample.as_mut()) {
            if self.pending_ns > Nanos::ZERO {
                let weight_ns = std::mem::take(&mut self.pending_ns);
                sample.repeat(round.now_ns, weight_ns, self.header.thread_name);
                round.out.log(sample);
            }
        } else if gives_up && self.pending_ns > Nanos::ZERO {
            let weight_ns = std::mem::take(&mut self.pending_ns);
            let state = ThreadState::Blocked { system_call: None };
            let header = Header { weight_ns, ..self.header_at(round.now_ns, state) };
            let sample = match &self.wait {
                Some(wait) => self.stackless_wait(round, header, (wait.progress, wait.place)),
                // The thread was never seen in this wait, so its labels there are unknown.
                None => DrainedSample::empty(Header { labels: 0, ..header }),
            };
            round.out.log(&sample);
        }
    }

    fn end_wait(&mut self, round: &mut Round) {
        self.log_wait(round, false);
        // A woken thread is still in its call. Short delays are saved up, to keep the trace small.
        if let Some(mut sample) = self.wait.take().and_then(|wait| wait.sample)
            && self.woken_ns >= round.interval_ns / 2
        {
            let weight_ns = std::mem::take(&mut self.woken_ns);
            sample.repeat(round.now_ns, weight_ns, self.header.thread_name);
            sample.recast(ThreadState::Runnable, weight_ns);
            round.out.log(&sample);
        }
    }

    /// Unless `is_settling`, it keeps back time that may yet turn out to be of another kind.
    pub fn log_so_far(&mut self, round: &mut Round, is_settling: bool) {
        let is_overdue = self.pending_ns > PATIENCE_NS;
        let summary = self.wait.is_some().then(|| self.task.summary()).flatten();
        // Another thread can rename one that waits.
        summary.inspect(|&(_, name)| self.header.thread_name = name);
        let state = summary.map(|(state, _)| state);
        // A thread that was woken and has had no CPU shows the same progress as before.
        if state != Some(SchedulerState::Ready) || is_settling || is_overdue {
            self.log_wait(round, is_overdue);
        }
        let overdue = self.backlog.take_beyond(PATIENCE_NS);
        self.log_stackless(round, overdue);
    }

    fn log_last_stretch(&mut self, round: &mut Round, ended_ns: Nanos, signals: &[DrainedSample]) {
        let (missed_ns, looked_ns) = std::mem::take(&mut self.last_stretch_ns);
        let lived_ns = missed_ns - (looked_ns - ended_ns);
        let cpu_ns = self.backlog.news_in(signals).min(lived_ns);
        self.backlog.add(cpu_ns, Nanos::ZERO);
        self.log_without_stack(round, ThreadState::Unknown, lived_ns - cpu_ns);
    }

    pub fn finish(&mut self, round: &mut Round, ended_ns: Nanos, signals: Vec<DrainedSample>) {
        let elapsed_ns = ended_ns.min(round.now_ns) - self.looked_ns;
        // The first round has made up for the time since the last one, unless this one is late.
        if elapsed_ns > reach_ns(round.interval_ns) && !self.is_gone {
            let cpu_ns = self.backlog.news_in(&signals);
            self.backlog.add(cpu_ns, Nanos::ZERO);
            let idle_ns = elapsed_ns - cpu_ns;
            let stopped_ns = self.take_stops().shared_ns.min(idle_ns);
            self.log_without_stack(round, ThreadState::Stopped, stopped_ns);
            self.log_without_stack(round, ThreadState::Unknown, idle_ns - stopped_ns);
        }
        self.log_last_stretch(round, ended_ns, &signals);
        self.place(round, signals);
        self.log_wait(round, true);
        self.log_remainder(round);
    }

    /// Small remainders are chance, and cancel out over many threads.
    fn log_remainder(&self, round: &mut Round) {
        let (cpu_ns, runnable_ns) = self.backlog.remainder_ns();
        let other_ns =
            self.ledger.remainder_ns().saturating_add_unsigned((runnable_ns + self.woken_ns).0);
        let own_ns = cpu_ns.saturating_add(other_ns);
        let chance_ns = (2 * round.interval_ns + TICK_NS).0 as i64;
        *round.leftover_ns = round.leftover_ns.saturating_add(own_ns);
        let weight_ns = match *round.leftover_ns {
            _ if own_ns > chance_ns => own_ns,
            all_ns if all_ns > 10 * chance_ns => chance_ns,
            _ => 0,
        };
        *round.leftover_ns -= weight_ns;
        let state = if cpu_ns >= other_ns { ThreadState::Running } else { ThreadState::Runnable };
        self.log_without_stack(round, state, Nanos(weight_ns as u64));
    }
}
