//! Takes threads' stacks now. The calling thread does the work, so it can be a watchdog's.
//!
//! A blocked thread is unwound from outside. A running one gets a signal, and is held only while
//! its handler copies the stack.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use stackbeat_format::{Clock, Loss, ThreadState};

use super::logger::Logger;
use super::session::Session;
use super::thread_stack::ThreadStack;
use super::waits::task::{Activity, Progress, Task};
use super::{Error, Profiler};
use crate::channel::payload::{Header, Purpose, StateCode};
use crate::sample::ANSWERS;
use crate::sampler::Sampler;
use crate::sys::clock::now_ns;
use crate::threads::{self, Thread};
use crate::timers::Start;
use crate::{labels, sys};

/// How often a thread that has not answered is looked at, and signalled, again.
const RETRY_NS: u64 = 1_000_000;
/// Real-time signals queue up, and a thread that blocks them must not use up the limit.
const MOST_SIGNALS: u32 = 8;

impl Profiler {
    /// Takes a thread's stack now, and logs it as a wall sample of one interval; or of no weight,
    /// if the wall clock accounts for that thread anyway. A blocked thread is not woken, unless the
    /// process is not dumpable. It fails if a running one has not answered within `timeout`.
    pub fn sample_thread(&self, tid: u32, timeout: Duration) -> Result<ThreadStack, Error> {
        self.session().sample_thread(tid, timeout, None)
    }

    /// The same for every thread, with each one's tid. They share the timeout.
    #[expect(clippy::type_complexity, reason = "an alias would only hide it")]
    pub fn sample_all_threads(
        &self,
        timeout: Duration,
    ) -> Result<Vec<(u32, Result<ThreadStack, Error>)>, Error> {
        let tids =
            self.session().with_detector(|detector, sampler| Ok(detector.threads(sampler)))?;
        let stacks = self.session().sample_threads(&tids, timeout, None)?;
        Ok(tids.into_iter().zip(stacks).collect())
    }
}

struct Request {
    task: Task,
    signals: u32,
    has_request: bool,
    /// Its sample is in a slot.
    is_taken: bool,
    result: Option<Result<ThreadStack, Error>>,
}

impl Session {
    /// The sample stands for `weight_ns`, or with `None` for one interval.
    pub(crate) fn sample_thread(
        &self,
        tid: u32,
        timeout: Duration,
        weight_ns: Option<u64>,
    ) -> Result<ThreadStack, Error> {
        let stack = self.sample_threads(&[tid], timeout, weight_ns)?.pop();
        stack.unwrap_or(Err(Error::NoSuchThread(tid)))
    }

    fn sample_threads(
        &self,
        tids: &[u32],
        timeout: Duration,
        weight_ns: Option<u64>,
    ) -> Result<Vec<Result<ThreadStack, Error>>, Error> {
        self.check_process()?;
        let _turn = super::lock(&self.asking);
        let start_ns = now_ns();
        let deadline_ns =
            start_ns.saturating_add(timeout.as_nanos().try_into().unwrap_or(u64::MAX));
        let weight_ns = weight_ns.unwrap_or(self.sampler.channel.interval_ns());
        let request = |&tid| Request {
            task: Task::new(0, tid, usize::MAX),
            signals: 0,
            has_request: false,
            is_taken: false,
            result: None,
        };
        let mut requests: Vec<_> = tids.iter().map(request).collect();
        let mut next_try_ns = 0;
        loop {
            let answers = ANSWERS.load(SeqCst);
            let is_due = now_ns() >= next_try_ns;
            next_try_ns = if is_due { now_ns() + RETRY_NS } else { next_try_ns };
            let is_late = now_ns() > deadline_ns;
            self.with_logger(|logger, sampler| {
                for request in requests.iter_mut().filter(|it| is_due && it.result.is_none()) {
                    self.with_detector(|detector, _| {
                        request.advance(logger, sampler, weight_ns, |tid| {
                            detector.ensure(sampler, tid, Start::Running);
                        });
                        Ok(())
                    })?;
                }
                logger.collector.drain(&sampler.channel, &mut logger.buffers);
                for stack in logger.collector.take_answers() {
                    let asker = requests.iter_mut().find(|request| request.task.tid == stack.tid);
                    if let Some(request) = asker.filter(|_| stack.time_ns >= start_ns) {
                        request.result = Some(Ok(stack));
                    }
                }
                Ok(())
            })?;
            if is_late || requests.iter().all(|request| request.result.is_some()) {
                break;
            }
            sys::futex_wait(&ANSWERS, answers, RETRY_NS);
        }
        // The logger may be asleep, with nothing in the slots to tell it that buffers have news.
        self.sampler.channel.wake_logger_if_needed();
        Ok(requests.into_iter().map(|request| request.finish(&self.sampler)).collect())
    }
}

impl Request {
    /// `enter` puts a thread in the table.
    fn advance(
        &mut self,
        logger: &mut Logger,
        sampler: &Sampler,
        weight_ns: u64,
        enter: impl FnOnce(u32),
    ) {
        let tid = self.task.tid;
        let exists = sys::signal_thread(tid, 0).is_ok();
        if exists {
            enter(tid);
        }
        let Some(index) = threads::with_tid(tid).next().filter(|_| exists) else {
            self.result =
                Some(Err(if exists { Error::NoAnswer(tid) } else { Error::NoSuchThread(tid) }));
            return;
        };
        let thread = index.thread();
        let weight_ns = if thread.timers.has_wall() { 0 } else { weight_ns };
        // The handler may have found no slot, but then the timeout tells.
        self.is_taken |= self.has_request && !thread.withdraw_request();
        if self.is_taken {
            return;
        }
        let (progress, activity) = (self.task.progress(), self.task.activity());
        // A thread that asks about itself is seen in the call that asks.
        if matches!(activity, Activity::Blocked { .. }) && tid != sys::thread_id() {
            // If it moved, it is likely to be in its next wait, so it gets no signal either.
            self.is_taken =
                self.walk_blocked(logger, sampler, (thread, weight_ns), (progress, activity));
            self.has_request = false;
        } else {
            self.has_request = true;
            thread.request_sample(weight_ns);
            self.signals += 1;
            if self.signals <= MOST_SIGNALS || sampler.settings().signal < libc::SIGRTMIN() {
                sampler.signal_request(index);
            }
        }
    }

    fn walk_blocked(
        &mut self,
        Logger { collector, buffers, .. }: &mut Logger,
        sampler: &Sampler,
        (thread, weight_ns): (&Thread, u64),
        (progress, activity): (Option<Progress>, Activity),
    ) -> bool {
        let Activity::Blocked { system_call, registers } = activity else { return false };
        let header = Header {
            time_ns: now_ns(),
            weight_ns,
            thread: thread.id.load(Relaxed),
            labels: labels::for_sample(self.task.tid),
            thread_name: self.task.name(),
            process: sampler.process(),
            tid: self.task.tid,
            state: StateCode::of(ThreadState::Blocked { system_call }),
            clock: Clock::Wall as u8,
            ..Header::default()
        };
        let walked = collector.walk_blocked(&sampler.channel, header, registers);
        let walked = walked.filter(|_| self.task.has_stood_still(progress, &activity));
        walked.map(|it| collector.submit(&sampler.channel, buffers, it, Purpose::Answer)).is_some()
    }

    fn finish(self, sampler: &Sampler) -> Result<ThreadStack, Error> {
        let tid = self.task.tid;
        threads::with_tid(tid).for_each(|index| _ = index.thread().withdraw_request());
        self.result.unwrap_or_else(|| {
            sampler.channel.count(Loss::UnansweredRequests);
            Err(Error::NoAnswer(tid))
        })
    }
}
