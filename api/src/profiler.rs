//! The Rust API of a running profiler.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use stackbeat_engine::headroom::{self, Ballast};
use stackbeat_engine::{
    Budget, Buffer, BufferId, Config, Error, FileBuffer, Pass, Ring, RingBuffer, RotatingFiles,
    Rotation,
};
use stackbeat_format::Loss;
use stackbeat_sampler::{Tid, now_ns, sys};

use crate::session::Session;

/// Samples until it is stopped or dropped. In a forked child it does nothing, and its methods fail.
#[must_use = "profiling stops when this is dropped"]
pub struct Profiler(Arc<Session>, Ballast);

/// How many samples a profiler has logged, and what it has lost.
#[derive(Clone, Debug)]
pub struct Counters {
    samples: u64,
    lost: [u64; Loss::ALL.len()],
}

impl Counters {
    /// The samples that the logger has drained.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// One loss counter.
    pub fn lost(&self, kind: Loss) -> u64 {
        self.lost.get(kind as usize).copied().unwrap_or(0)
    }
}

/// The logger's work, for a thread of the host's to do.
#[must_use = "no sample is logged until it runs"]
pub struct LoggerLoop(Arc<Session>);

impl LoggerLoop {
    /// Drains samples and looks for threads, until the profiler stops.
    pub fn run(self) {
        if self.0.check_process().is_ok() {
            let _ = self.0.with_detector(|detector, sampler| {
                detector.leave_out_of_all_threads(sampler, sys::thread_id());
            });
            self.0.run_logger();
        }
    }
}

impl Profiler {
    /// Every front's profiler starts here.
    pub(super) fn start(config: &Config) -> Result<Self, Error> {
        headroom::check(0)?;
        Ok(Self(Session::start(config)?, Ballast::take()))
    }

    pub(super) fn session(&self) -> &Arc<Session> {
        &self.0
    }

    /// Adds a message that every report of the trace shows.
    pub fn note(&self, message: &str) -> Result<(), Error> {
        self.0.logger().map(|mut logger| self.0.note(&mut logger, message))
    }

    /// Streams what is sampled from now on to a file. It replaces an earlier trace, and refuses any
    /// other file that is not empty.
    pub fn attach_file(&self, path: impl AsRef<Path>) -> Result<BufferId, Error> {
        let mut logger = self.0.logger()?;
        headroom::check(0)?;
        let id = self.0.attach(&mut logger, Buffer::File(FileBuffer::open(path.as_ref())?));
        logger.output.flush();
        Ok(id)
    }

    /// Empties a ring, and keeps in it what is sampled from now on.
    pub fn attach_ring(&self, ring: &Ring) -> Result<BufferId, Error> {
        let mut logger = self.0.logger()?;
        headroom::check(0)?;
        let ring = RingBuffer::attach(ring, self.0.channel().depth())?;
        Ok(self.0.attach(&mut logger, Buffer::Ring(ring)))
    }

    /// Writes what a ring holds, up to this moment, as an ordinary trace. Sampling goes on.
    pub fn dump(&self, ring: &Ring, path: impl AsRef<Path>) -> Result<(), Error> {
        self.flush()?;
        ring.save(path)
    }

    /// Streams what is sampled from now on to a series of files. A file that an earlier run left
    /// unfinished is finished first.
    pub fn attach_rotation(&self, rotation: &Rotation) -> Result<BufferId, Error> {
        let mut logger = self.0.logger()?;
        headroom::check(0)?;
        let others = Vec::from_iter(logger.output.rotated_folders());
        let files = RotatingFiles::open(rotation, self.0.callbacks.clone(), &others)?;
        logger.settle_waits(self.0.channel());
        let id = self.0.attach(&mut logger, Buffer::Rotating(files));
        logger.output.flush();
        self.0.channel().wake_logger();
        Ok(id)
    }

    /// Lowers the rate, to once a second if need be, while the profiler costs more than `percent` of
    /// one CPU, and raises it again when there is room. Weights keep totals right, and the trace
    /// records each change. The budget must be above 0 and at most 100.
    pub fn set_overhead_budget(&self, percent: f64) -> Result<(), Error> {
        let budget = Budget::new(percent)?;
        self.0.logger()?.budget = Some(budget);
        Ok(())
    }

    /// Completes a buffer's trace. Fails if any of it could not be written.
    pub fn detach(&self, buffer: BufferId) -> Result<(), Error> {
        let mut logger = self.0.logger()?;
        if !headroom::has_for_bookkeeping() {
            return Err(headroom::refusal());
        }
        self.0.catch_up(&mut logger);
        let closed = logger.output.detach(buffer)?.close(now_ns());
        // Closing may have left a callback to run.
        self.0.channel().wake_logger();
        closed
    }

    /// Puts every sample taken so far into the buffers.
    pub fn flush(&self) -> Result<(), Error> {
        self.0.logger().map(|mut logger| self.0.catch_up(&mut logger))
    }

    /// Samples a thread's elapsed time, if the wall clock is on. See [`thread_id`].
    pub fn add_to_whitelist(&self, tid: u32) -> Result<(), Error> {
        self.0.with_detector(|detector, sampler| detector.add_to_whitelist(sampler, Tid(tid)))?
    }

    /// Stops sampling a thread's elapsed time. The thread that started profiling can be removed too,
    /// and so can any of [all threads](crate::Builder::wall_all_threads).
    pub fn remove_from_whitelist(&self, tid: u32) -> Result<(), Error> {
        self.0
            .with_detector(|detector, sampler| detector.remove_from_whitelist(sampler, Tid(tid)))?
    }

    /// Forgets the names that tracers have given, so that each is logged again when next given.
    pub fn reset_framework_names(&self) -> Result<(), Error> {
        let mut logger = self.0.logger()?;
        logger.drain(self.0.channel(), Pass::Usual);
        logger.state.forget_names();
        Ok(())
    }

    /// The loop for a profiler that was [started without a thread](crate::Builder::lend_logger_thread).
    pub fn logger_loop(&self) -> Result<LoggerLoop, Error> {
        self.0.check_process()?;
        let is_taken = self.0.has_logger_loop.swap(true, SeqCst);
        if is_taken { Err(Error::LoggerTaken) } else { Ok(LoggerLoop(Arc::clone(&self.0))) }
    }

    /// The counters so far.
    pub fn counters(&self) -> Result<Counters, Error> {
        let logger = self.0.logger()?;
        let lost = std::array::from_fn(|index| self.0.channel().losses().get(Loss::ALL[index]));
        Ok(Counters { samples: logger.state.samples(), lost })
    }

    /// The messages that the trace carries so far, such as why sampling has stopped.
    pub fn notes(&self) -> Result<Vec<String>, Error> {
        let logger = self.0.logger()?;
        let notes = logger.state.notes().iter();
        headroom::check(notes.clone().map(|note| 4 * note.text.len()).sum())?;
        Ok(notes.map(|note| String::from_utf8_lossy(&note.text).into_owned()).collect())
    }

    /// Waits for handlers in flight and completes every buffer. Unlike dropping, it tells whether
    /// all was written.
    pub fn stop(mut self) -> Result<Counters, Error> {
        self.1.release();
        self.0.stop()?;
        self.counters()
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        if self.0.check_process().is_err() {
            // The parent's files and lease are not this process's to close.
            std::mem::forget(Arc::clone(&self.0));
        }
        self.1.release();
        let _ = self.0.stop();
    }
}

/// The calling thread's id, as the whitelist takes it.
pub fn thread_id() -> u32 {
    sys::thread_id().0
}
