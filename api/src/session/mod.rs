//! One run of an embedded profiler, from start to stop.

mod logger_thread;
mod own_process;
mod registration;
mod schedule;

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use stackbeat_engine::{
    Budget, Buffer, BufferId, Callbacks, Config, Ending, EntryWriter, Error, FileBuffer, Keeper,
    Pass, PerProcess, RingBuffer, SharedLogger, StreamBuffer, attach, cannot, handlers, headroom,
    io_error, lock,
};
use stackbeat_format::Loss;
use stackbeat_sampler::{Channel, Nanos, ProcessIdentity, Sampler, now_ns, sys};

use crate::detector::Detector;
use crate::labels::count_earlier_losses;
use crate::marker_queue;
use crate::own_thread::{self, OwnThread};
use crate::task_list::TaskList;
pub use own_process::Logger;
use own_process::OwnProcess;
pub use registration::register_thread;

/// A note is held in about this many places on its way into the buffers.
const NOTE_COPIES: usize = 8;

/// One more than the fork generation in which a profiler is running. A forked child sees none.
static RUNNING_IN: AtomicU32 = AtomicU32::new(0);

/// The right to be the process's one profiler.
struct ProfilerLease;

impl ProfilerLease {
    fn take() -> Result<Self, Error> {
        let ours = sys::fork::generation().wrapping_add(1);
        if RUNNING_IN.swap(ours, SeqCst) == ours { Err(Error::AlreadyRunning) } else { Ok(Self) }
    }
}

impl Drop for ProfilerLease {
    fn drop(&mut self) {
        RUNNING_IN.store(0, SeqCst);
    }
}

pub struct Session {
    pub sampler: Sampler,
    /// Lock `logger` before `detector`.
    logger: SharedLogger<OwnProcess>,
    detector: Mutex<Detector>,
    /// Held, before any other lock, by the one thread that is asking for stacks.
    pub asking: Mutex<()>,
    pub callbacks: Callbacks,
    detect_interval_ns: Nanos,
    /// When its duration is over, if it has one.
    end_ns: Option<Nanos>,
    /// The logger has begun to end the profile by itself.
    is_ending: AtomicBool,
    /// It has completed the buffers, and left the rest to [`stop`](Self::stop).
    has_expired: AtomicBool,
    /// It is taken as the buffers are completed.
    keeper: Mutex<Option<Arc<dyn Keeper>>>,
    /// The logger's thread is to end, and another will take over.
    is_pausing: AtomicBool,
    /// With no `/proc`, the host counts as ended once its main thread and all that registered have.
    ends_with_known_threads: bool,
    pub has_logger_loop: AtomicBool,
    thread: Mutex<Option<OwnThread>>,
    lease: Mutex<Option<ProfilerLease>>,
    origin: ProcessIdentity,
}

impl AsRef<Channel> for Session {
    fn as_ref(&self) -> &Channel {
        &self.sampler.channel
    }
}

/// Where threads that register themselves find the session.
static CURRENT: PerProcess<Weak<Session>> = PerProcess::new();

impl Session {
    pub fn start(config: &Config) -> Result<Arc<Self>, Error> {
        let (settings, geometry) = config.check()?;
        let budget = config.budget_percent.map(Budget::new).transpose()?;
        let lease = ProfilerLease::take()?;
        let files = config.files.iter().map(|path| FileBuffer::open(path).map(Buffer::File));
        let rings =
            config.rings.iter().map(|it| RingBuffer::attach(it, geometry.depth).map(Buffer::Ring));
        let callbacks = Callbacks::default();
        let destination = config.destination.iter().map(|it| it.open(geometry.depth, &callbacks));
        let stream =
            config.connection.iter().map(|it| StreamBuffer::new(it.clone(), &[attach::ACCEPTED]));
        let buffers =
            files.chain(rings).chain(destination).chain(stream.map(Buffer::Stream).map(Ok));
        let buffers = buffers.collect::<Result<_, _>>()?;
        let channel = Channel::create(geometry, settings, None).map_err(io_error);
        let channel = channel.map_err(cannot("allocate slots"))?;
        let sampler = handlers::install(channel, config.leaves_faults_alone)?;
        let session = Arc::new(Self {
            logger: SharedLogger::new(own_process::new_logger(&sampler.channel, budget)),
            sampler,
            detector: Mutex::default(),
            asking: Mutex::default(),
            callbacks,
            detect_interval_ns: config.detect_interval.into(),
            end_ns: config.duration.map(|duration| now_ns() + duration.into()),
            is_ending: AtomicBool::new(false),
            has_expired: AtomicBool::new(false),
            keeper: Mutex::default(),
            is_pausing: AtomicBool::new(false),
            ends_with_known_threads: !config.lend_logger_thread
                && sys::thread_id().0 == sys::process_id()
                && TaskList::open().is_err(),
            has_logger_loop: AtomicBool::new(!config.lend_logger_thread),
            thread: Mutex::new(None),
            lease: Mutex::new(Some(lease)),
            origin: ProcessIdentity::current(),
        });
        marker_queue::set_start(Nanos(u64::MAX));
        // SAFETY: we hold the lease, and `stop` deactivates the sampler before the session can be freed.
        unsafe { session.sampler.activate() };
        session.begin(config, buffers).inspect_err(|_| _ = session.stop())?;
        *CURRENT.lock() = Arc::downgrade(&session);
        marker_queue::set_start(now_ns());
        if session.ends_with_known_threads {
            // A thread that has registered tells of its end.
            register_thread();
        }
        Ok(session)
    }

    /// The buffers are written to only once nothing else can fail.
    fn begin(self: &Arc<Self>, config: &Config, buffers: Vec<Buffer>) -> Result<(), Error> {
        let mut logger = self.logger.lock();
        let own_thread = if config.lend_logger_thread { None } else { Some(self.spawn_logger()?) };
        self.with_detector(|detector, sampler| {
            detector.logger = own_thread;
            detector.start(sampler, config)
        })??;
        buffers.into_iter().for_each(|buffer| _ = self.introduce(&mut logger, buffer));
        *lock(&self.keeper) = config.keeper.clone().inspect(|keeper| keeper.begin());
        logger.output.flush();
        Ok(())
    }

    /// Fails in a forked child, where the locks may be held by threads that do not exist.
    pub fn check_process(&self) -> Result<(), Error> {
        if self.origin == ProcessIdentity::current() { Ok(()) } else { Err(Error::NotRunning) }
    }

    pub fn has_expired(&self) -> bool {
        self.has_expired.load(SeqCst)
    }

    pub fn with_detector<T>(
        &self,
        action: impl FnOnce(&mut Detector, &Sampler) -> T,
    ) -> Result<T, Error> {
        self.check_process()?;
        let mut detector = lock(&self.detector);
        if detector.is_stopped() {
            return Err(Error::NotRunning);
        }
        Ok(action(&mut detector, &self.sampler))
    }

    pub fn logger(&self) -> Result<MutexGuard<'_, Logger>, Error> {
        self.check_process().map(|()| self.logger.lock())
    }

    pub fn channel(&self) -> &Channel {
        &self.sampler.channel
    }

    /// The buffer gets what is sampled from now on.
    pub fn attach(&self, logger: &mut Logger, buffer: Buffer) -> BufferId {
        logger.drain(self.channel(), Pass::Exact);
        self.introduce(logger, buffer)
    }

    fn introduce(&self, logger: &mut Logger, mut buffer: Buffer) -> BufferId {
        EntryWriter { sink: &mut buffer, ..logger.writer(self.channel()) }.introduce();
        count_earlier_losses(self.channel());
        logger.output.attach(buffer)
    }

    /// Puts all the time up to now into the buffers.
    pub fn catch_up(&self, logger: &mut Logger) {
        logger.settle_waits(self.channel());
        logger.drain(self.channel(), Pass::Exact);
    }

    pub fn note(&self, logger: &mut Logger, message: &str) {
        match headroom::has(message.len().saturating_mul(NOTE_COPIES)) {
            true => logger.writer(self.channel()).note(message),
            false => _ = self.channel().losses().count(Loss::DroppedEvents),
        }
    }

    /// Returns whether sampling was on.
    fn deactivate(&self) -> bool {
        lock(&self.detector).stop(&self.sampler)
    }

    /// It may leave callbacks to run.
    fn close_buffers(&self, mut logger: MutexGuard<Logger>) -> Result<(), Error> {
        self.catch_up(&mut logger);
        logger.output.close(now_ns())
    }

    fn dismiss_keeper(&self, ending: Ending) {
        let keeper = lock(&self.keeper).take();
        keeper.inspect(|keeper| keeper.end(ending));
    }

    /// Waits for the logger's thread to end. Returns false if it had none, or is the calling one.
    fn join_logger(&self) -> bool {
        self.channel().wake_logger();
        let Some(thread) = lock(&self.thread).take() else { return false };
        let tid = thread.tid;
        thread.join().then(|| own_thread::wait_until_gone(tid)).is_some()
    }

    pub fn stop(&self) -> Result<(), Error> {
        self.check_process()?;
        if !self.logger.ask_to_stop() {
            return Err(Error::NotRunning);
        }
        self.deactivate();
        // Exit handlers run on the last thread, which may be the logger's.
        self.join_logger();
        let closed = self.close_buffers(self.logger.lock());
        self.callbacks.run();
        self.dismiss_keeper(Ending::Stopped);
        lock(&self.detector).close_task_list();
        lock(&self.lease).take();
        closed
    }
}
