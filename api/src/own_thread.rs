//! The threads that the library starts.
//!
//! std's threads take the loader's lock as they begin. A library's constructor holds that lock, so
//! starting or stopping a profiler there would wait for ever.
//!
//! Their stacks are small, since address space counts against a host's limits. The host's own
//! code may need a usual stack, so a thread that is to run any first gives way to a successor.

use std::cell::Cell;
use std::ffi::c_void;
use std::io;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex};

use stackbeat_engine::{OwnedMapping, PerProcess, lock};
use stackbeat_sampler::{Nanos, SignalSet, Tid, sys};

pub(crate) const SMALL_STACK_BYTES: usize = 256 << 10;
const USUAL_STACK_BYTES: usize = 8 << 20;
/// libc takes the host's thread-local storage out of a stack, which doubles until enough is left.
const MOST_DOUBLINGS: u32 = 12;
/// What a thread answers in place of its tid if too little of its stack was left.
const CRAMPED: u32 = u32::MAX;

/// The tid of the thread that waits for `record -p`, or 0.
pub(crate) static STANDBY: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static HAS_SMALL_STACK: Cell<bool> = const { Cell::new(false) };
}

/// What a creator shares with each thread that it tries.
struct Handover {
    /// The thread's first frame must lie above this address.
    least_frame: AtomicUsize,
    /// The thread's answer; 0 until it has one.
    tid: AtomicU32,
    work: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

pub(crate) struct OwnThread {
    handle: libc::pthread_t,
    /// It is leaked unless the thread is joined.
    stack: ManuallyDrop<OwnedMapping>,
    pub tid: Tid,
}

/// The handovers under way. A new thread finds its own by its address, and follows no raw pointer.
static HANDOVERS: PerProcess<Vec<Arc<Handover>>> = PerProcess::new();

extern "C" fn run(address: *mut c_void) -> *mut c_void {
    let _ = rustix::thread::set_name(c"stackbeat");
    let own = HANDOVERS.lock().iter().find(|it| Arc::as_ptr(it).addr() == address.addr()).cloned();
    let Some(handover) = own else { return std::ptr::null_mut() };
    let has_room = &raw const handover as usize > handover.least_frame.load(SeqCst);
    let work = if has_room { lock(&handover.work).take() } else { None };
    handover.tid.store(if has_room { sys::thread_id().0 } else { CRAMPED }, SeqCst);
    sys::futex_wake(&handover.tid);
    let _ = work.map(|work| catch_unwind(AssertUnwindSafe(work)));
    std::ptr::null_mut()
}

/// Returns the calling thread's mask from before.
pub(crate) fn block_hosts_signals() -> SignalSet {
    // libc's own signals stay open, or `setuid` and Android's stack dumps would wait for ever.
    // bionic keeps its first one, which is for timers, blocked everywhere.
    let reserved = if cfg!(target_os = "android") { 33 } else { 32 }..libc::SIGRTMIN();
    reserved.fold(SignalSet::ASYNCHRONOUS, SignalSet::without).apply(libc::SIG_BLOCK)
}

/// Starts a thread that never takes a signal which is meant for the host.
///
/// # Safety
/// The attributes must be sound once `configure` has set them, and `routine` take that argument.
pub(crate) unsafe fn create_silent(
    configure: impl FnOnce(&mut libc::pthread_attr_t),
    routine: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> io::Result<libc::pthread_t> {
    let mask = block_hosts_signals();
    let mut handle = 0;
    // SAFETY: the caller vouches for the attributes and the routine.
    let error = unsafe {
        let mut attributes = std::mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        configure(&mut attributes);
        // Before 2.30, glibc reads the cycle counter in each new thread.
        let error = sys::clock::with_counter_on(|| {
            libc::pthread_create(&mut handle, &attributes, routine, argument)
        });
        libc::pthread_attr_destroy(&mut attributes);
        error
    };
    mask.apply(libc::SIG_SETMASK);
    if error == 0 { Ok(handle) } else { Err(io::Error::from_raw_os_error(error)) }
}

/// Starts a thread on that stack, and waits for its answer.
fn create(handover: &Handover, stack: OwnedMapping) -> io::Result<OwnThread> {
    // SAFETY: the stack stays until the thread is joined, and `run` takes any argument.
    let handle = unsafe {
        let configure = |attributes: &mut libc::pthread_attr_t| {
            libc::pthread_attr_setstack(attributes, stack.address() as *mut c_void, stack.bytes());
        };
        create_silent(configure, run, std::ptr::from_ref(handover).cast_mut().cast())
    }?;
    let stack = ManuallyDrop::new(stack);
    while handover.tid.load(SeqCst) == 0 {
        sys::futex_wait(&handover.tid, 0, Nanos::from_secs(1));
    }
    Ok(OwnThread { handle, stack, tid: Tid(handover.tid.swap(0, SeqCst)) })
}

/// Tries larger and larger stacks, until a thread finds three quarters of `wanted_bytes` free.
fn create_with_room(handover: &Handover, wanted_bytes: usize) -> io::Result<OwnThread> {
    for doublings in 0..=MOST_DOUBLINGS {
        let stack = OwnedMapping::stack(wanted_bytes.saturating_mul(1 << doublings))?;
        handover.least_frame.store(stack.address() + wanted_bytes / 4 * 3, SeqCst);
        match create(handover, stack) {
            Ok(thread) if thread.tid.0 == CRAMPED => _ = thread.join(),
            Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => {}
            outcome => return outcome,
        }
    }
    Err(io::Error::other("the program's thread-local storage leaves no room for a stack"))
}

impl OwnThread {
    /// For work that runs none of the host's code.
    pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let work = || {
            HAS_SMALL_STACK.set(true);
            work();
        };
        Self::with_stack(SMALL_STACK_BYTES, Box::new(work))
    }

    /// Call on the thread itself, which must then end. Once it has, `work` runs on a usual stack.
    /// If no thread can be had, this one comes back in the error.
    pub(crate) fn give_way(
        self,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<Self, Option<Self>> {
        let this = Arc::new(Mutex::new(Some(self)));
        let predecessor = Arc::clone(&this);
        let follow = move || {
            lock(&predecessor).take().map(Self::join);
            work();
        };
        Self::with_stack(USUAL_STACK_BYTES, Box::new(follow)).map_err(|_| lock(&this).take())
    }

    fn with_stack(wanted_bytes: usize, work: Box<dyn FnOnce() + Send>) -> io::Result<Self> {
        let (least_frame, tid) = Default::default();
        let handover = Arc::new(Handover { least_frame, tid, work: Mutex::new(Some(work)) });
        HANDOVERS.lock().push(Arc::clone(&handover));
        let thread = create_with_room(&handover, wanted_bytes);
        HANDOVERS.lock().retain(|other| !Arc::ptr_eq(other, &handover));
        thread
    }

    /// Waits for the thread to end. On the thread itself it returns false at once.
    pub(crate) fn join(self) -> bool {
        // SAFETY: the thread is joinable, and this consumes its one handle.
        let is_joined = sys::thread_id() != self.tid
            && unsafe { libc::pthread_join(self.handle, std::ptr::null_mut()) } == 0;
        if is_joined {
            drop(ManuallyDrop::into_inner(self.stack));
        }
        is_joined
    }
}

/// For a thread of ours that was started in another way.
pub(crate) fn adopt_small_stack() {
    let _ = rustix::thread::set_name(c"stackbeat");
    HAS_SMALL_STACK.set(true);
}

pub(crate) fn standby_tid() -> Option<Tid> {
    // A forked child has the number, but not the thread.
    Some(Tid(STANDBY.load(SeqCst))).filter(|&tid| tid.0 != 0 && sys::signal_thread(tid, 0).is_ok())
}

/// The kernel counts a thread for a moment after it has ended, which would make `unshare` fail.
pub(crate) fn wait_until_gone(tid: Tid) {
    // Bounded, since a debugger can hold on to an ended thread.
    for _ in 0..1000 {
        if sys::signal_thread(tid, 0).is_err() {
            return;
        }
        sys::sleep(Nanos::from_micros(20));
    }
}

/// Whether the calling thread is ours, and runs none of the host's code.
pub(crate) fn has_small_stack() -> bool {
    HAS_SMALL_STACK.get()
}
