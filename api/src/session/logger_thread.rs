//! What the embedded logger's thread does between passes: it looks for threads, notices replaced
//! handlers, runs the host's callbacks, and ends with the host or with the session's duration.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, MutexGuard};

use stackbeat_engine::disk::complain;
use stackbeat_engine::{Ending, Error, cannot, handlers, headroom, lock};
use stackbeat_sampler::{Nanos, Tid, now_ns, threads};

use super::schedule::Schedule;
use super::{Logger, Session};
use crate::own_thread::{self, OwnThread};

impl Session {
    pub(super) fn spawn_logger(self: &Arc<Self>) -> Result<Tid, Error> {
        let session = Arc::clone(self);
        let thread = OwnThread::spawn(move || session.run_logger())
            .map_err(cannot("start the logger thread"))?;
        Ok(lock(&self.thread).insert(thread).tid)
    }

    /// Ends the logger's thread, while sampling goes on. Returns whether there was one.
    pub fn pause_logger(&self) -> bool {
        self.is_pausing.store(true, SeqCst);
        let had_thread = self.join_logger();
        self.is_pausing.store(false, SeqCst);
        had_thread
    }

    pub fn resume_logger(self: &Arc<Self>) -> Result<(), Error> {
        // The new thread must not take itself for one of the host's.
        let _logger = self.logger.lock();
        let tid = self.spawn_logger()?;
        lock(&self.detector).logger = Some(tid);
        Ok(())
    }

    /// Returns when the profiler stops or expires, or the host has no other thread left.
    pub fn run_logger(self: &Arc<Self>) {
        let mut schedule = Schedule::new(self.detect_interval_ns);
        self.logger
            .run(self.channel(), |logger, found| self.between_passes(logger, &mut schedule, found));
    }

    /// Returns the longest time to sleep, or `None` if this thread must end.
    fn between_passes(
        self: &Arc<Self>,
        mut logger: MutexGuard<Logger>,
        schedule: &mut Schedule,
        found: bool,
    ) -> Option<Nanos> {
        if self.is_pausing.load(SeqCst) {
            return None;
        }
        let left_ns = self.end_ns.map_or(Nanos::MAX, |end_ns| end_ns - now_ns());
        let (keeper, have_failed) = (lock(&self.keeper).clone(), logger.output.have_all_failed());
        if left_ns.is_zero()
            || self.is_ending.load(SeqCst)
            || keeper.as_ref().is_some_and(|it| have_failed || it.wants_end())
        {
            self.expire(logger, Ending::Expired);
            return None;
        }
        if have_failed {
            self.end_sampling(&mut logger, "sampling stopped, as no buffer can be written");
        }
        if schedule.begins_detection(found) {
            match handlers::inspect(self.sampler.settings()) {
                Ok(warning) => warning.into_iter().for_each(|it| self.note(&mut logger, it)),
                Err(taken_over) => {
                    self.end_sampling(&mut logger, &taken_over.to_string());
                    if keeper.is_some() {
                        self.expire(logger, Ending::SignalLost);
                        return None;
                    }
                }
            }
            if !lock(&self.detector).poll(&self.sampler) || self.has_lost_sight(&mut logger) {
                // The process ends with its last thread, which this must not put off. The host's
                // exit handlers run there.
                if !self.gives_way() {
                    self.deactivate();
                    let _ = self.close_buffers(logger);
                    self.callbacks.run();
                    self.dismiss_keeper(Ending::Stopped);
                }
                return None;
            }
            let count = lock(&self.detector).thread_count();
            keeper.inspect(|keeper| keeper.see_threads(count));
        }
        let timeout_ns = schedule.sleep_ns(found, logger.output.outlive_a_kill()).min(left_ns);
        drop(logger);
        if !self.callbacks.is_empty() {
            if self.gives_way() {
                return None;
            }
            self.callbacks.run();
        }
        Some(timeout_ns)
    }

    /// Completes the buffers while the host runs on.
    fn expire(self: &Arc<Self>, mut logger: MutexGuard<Logger>, ending: Ending) {
        self.deactivate();
        let last_note = lock(&self.keeper).as_ref().and_then(|keeper| keeper.last_note());
        last_note.inspect(|note| self.note(&mut logger, note));
        let was_told = logger.output.have_all_failed();
        if let Some(error) = self.close_buffers(logger).err().filter(|_| !was_told) {
            complain(&error.to_string());
        }
        // A successor comes here again, and finds only the host's callbacks left to run.
        self.is_ending.store(true, SeqCst);
        if self.callbacks.is_empty() || !self.gives_way() {
            self.callbacks.run();
            lock(&self.detector).close_task_list();
            self.has_expired.store(true, SeqCst);
            self.dismiss_keeper(ending);
        }
    }

    /// Call before the logger's thread runs the host's code. If it returns true the thread must end,
    /// and leave that to a successor with a usual stack, or to one that is stopping the profiler.
    fn gives_way(self: &Arc<Self>) -> bool {
        if !own_thread::has_small_stack() || !headroom::has_for_bookkeeping() {
            return false;
        }
        let (mut place, mut detector) = (lock(&self.thread), lock(&self.detector));
        let Some(thread) = place.take() else { return true };
        let session = Arc::clone(self);
        match thread.give_way(move || session.run_logger()) {
            Ok(successor) => detector.logger = Some(place.insert(successor).tid),
            Err(thread) => {
                *place = thread;
                return false;
            }
        }
        true
    }

    /// Whether no thread is left that we know of, and none can be found.
    fn has_lost_sight(&self, logger: &mut Logger) -> bool {
        let is_lost = self.ends_with_known_threads && threads::all().next().is_none();
        if is_lost {
            self.end_sampling(logger, "sampling stopped, as every thread that was known has ended");
        }
        is_lost
    }

    fn end_sampling(&self, logger: &mut Logger, reason: &str) {
        if self.deactivate() {
            self.note(logger, reason);
        }
    }
}
