//! What the embedded logger's thread does between passes: it looks for threads, notices replaced
//! handlers, runs the host's callbacks, and ends with the host or with the session's duration.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, MutexGuard};

use stackbeat_engine::disk::complain;
use stackbeat_engine::{Error, cannot, handlers, headroom, lock};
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
        let left_ns = self.end_ns.map_or(Nanos::MAX, |end_ns| end_ns - now_ns());
        if left_ns.is_zero() {
            self.expire(logger);
            return None;
        }
        if logger.output.have_all_failed() {
            self.end_sampling(&mut logger, "sampling stopped, as no buffer can be written");
        }
        if schedule.begins_detection(found) {
            match handlers::inspect(self.sampler.settings()) {
                Ok(warning) => warning.into_iter().for_each(|it| self.note(&mut logger, it)),
                Err(taken_over) => self.end_sampling(&mut logger, &taken_over.to_string()),
            }
            if !lock(&self.detector).poll(&self.sampler) || self.has_lost_sight(&mut logger) {
                // The process ends with its last thread, which this must not put off. The host's
                // exit handlers run there.
                if !self.gives_way() {
                    self.deactivate();
                    let _ = self.close_buffers(logger);
                }
                return None;
            }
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
    fn expire(self: &Arc<Self>, logger: MutexGuard<Logger>) {
        self.deactivate();
        // Closing may run the host's callbacks.
        if !self.gives_way() {
            self.close_buffers(logger).unwrap_or_else(|error| complain(&error.to_string()));
            lock(&self.detector).close_task_list();
            self.has_expired.store(true, SeqCst);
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
