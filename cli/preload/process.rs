//! Joins the recording when a program starts, and again in each forked child.

use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, Release};

use stackbeat_launch as launch;
use stackbeat_launch::fork;
use stackbeat_sampler::sys::own_ranges::RangeTable;
use stackbeat_sampler::{Errno, Settings, Text, decimal, sys};

use crate::channel::Membership;
use crate::environment::{self, List, strings};
use crate::origin::Origin;
use crate::recording::{self, COUNTS_CALLS, PID, Recording};
use crate::{actions, generated_code, real, thread_state, threads};

static HAS_TRIED: AtomicBool = AtomicBool::new(false);
/// As at the last `fork`. A child cannot look into its parent's channel.
static WAS_ABANDONED: AtomicBool = AtomicBool::new(false);

/// Libraries' constructors run before ours, and may start threads.
pub fn start_early() {
    unsafe extern "C" {
        static program_invocation_name: *const c_char;
    }
    // SAFETY: glibc has set the name before any constructor runs.
    unsafe { start([program_invocation_name, core::ptr::null()].as_ptr()) };
}

pub unsafe fn start(arguments: List) {
    if !HAS_TRIED.load(Relaxed) && !HAS_TRIED.swap(true, Relaxed) {
        let errno = crate::errno();
        // SAFETY: the caller passes a list, and this is the one call.
        let _ = unsafe { join(arguments) };
        crate::set_errno(errno);
    }
}

/// The name of the file that was given to `exec`.
fn executed_file() -> &'static [u8] {
    // SAFETY: the entry is 0, or a terminated string that lasts as long as the process.
    let path = unsafe {
        let text = libc::getauxval(libc::AT_EXECFN) as *const c_char;
        if text.is_null() { c"" } else { CStr::from_ptr(text) }
    };
    path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// The program's name, with its arguments if they are to be recorded.
unsafe fn command(arguments: List, settings: &Settings) -> [u8; 512] {
    let mut command = [0; 512];
    let mut text = Text::new(&mut command);
    let wanted = if settings.has(Settings::ARGUMENTS) { usize::MAX } else { 1 };
    // SAFETY: the caller passes a list.
    for (position, argument) in unsafe { strings(arguments) }.take(wanted).enumerate() {
        // A parent can put a title, with arguments in it, in the place of the name.
        let is_title = wanted == 1 && argument.to_bytes().contains(&b' ');
        let argument = if is_title { executed_file() } else { argument.to_bytes() };
        text.push(if position == 0 { b"" } else { b" " }).push(argument);
    }
    command
}

/// After a failure the program runs unsampled. The recorder has been told, if it could be reached.
#[inline(never)]
unsafe fn join(arguments: List) -> Result<(), Errno> {
    static OWN_RANGES: RangeTable = RangeTable::empty();
    OWN_RANGES.start_tracking();
    real::find_all();
    real::find_hooks();
    let library = own_path().ok_or(Errno(libc::ENOENT))?;
    // With no memory for a copy of the environment, the library stays in it.
    let _ = environment::hide(library);
    let (origin, files) = Origin::open(library)?;
    // SAFETY: the caller passes a list.
    let membership = Membership::open(files, |settings| unsafe { command(arguments, settings) })?;
    let sampler = launch::sampler(membership.join()?);
    // SAFETY: a program joins once.
    let recording = unsafe { Recording { sampler, membership, origin }.keep() };

    PID.store(sys::process_id(), Relaxed);
    recording.sampler.shares_pids.store(pid_for_recorder() == PID.load(Relaxed), Relaxed);
    if let Err(cause) =
        actions::install().and_then(|()| thread_state::create_key(threads::on_thread_exit))
    {
        recording.sampler.note(b"a process could not start sampling", Some(cause));
        return Err(cause);
    }
    fork::watch();
    // SAFETY: the handler is async-signal-safe. The sampler is static, and the only one.
    unsafe {
        libc::pthread_atfork(Some(before_fork), None, Some(in_child));
        recording.sampler.activate();
    }
    recording.turn_on();
    threads::adopt_first();
    // SAFETY: the handler is async-signal-safe. It runs after the one that resumes sampling.
    unsafe { libc::pthread_atfork(None, None, Some(generated_code::in_child)) };
    COUNTS_CALLS.store(recording.sampler.settings().has(Settings::CALLS), Release);
    Ok(())
}

extern "C" fn before_fork() {
    WAS_ABANDONED.store(recording::current().is_some_and(|it| it.sampler.is_abandoned()), Relaxed);
}

extern "C" fn in_child() {
    let Some(Recording { sampler, membership, .. }) = recording::started() else { return };
    let errno = crate::errno();
    PID.store(sys::process_id(), Relaxed);
    // SAFETY: it has no preconditions. A parent in another pid namespace shows as 0.
    let shares_pids = sampler.shares_pids.load(Relaxed) && unsafe { libc::getppid() } != 0;
    sampler.shares_pids.store(shares_pids, Relaxed);
    membership.leave(&sampler.channel);
    let joined = match WAS_ABANDONED.load(Relaxed) {
        true => Err(Errno(libc::ECONNREFUSED)),
        false => membership.rejoin(&sampler.channel),
    };
    match joined {
        Ok(()) => sampler.resume_in_child(),
        // After any other failure, a program that the child runs may still join.
        Err(Errno(libc::ECONNREFUSED)) => {
            recording::current().iter().for_each(|it| it.sampler.channel.close())
        }
        Err(_) => {}
    }
    threads::adopt_after_fork();
    crate::set_errno(errno);
}

fn own_path() -> Option<&'static CStr> {
    // SAFETY: `dladdr` fills the structure, with a name that lasts as long as this library.
    unsafe {
        let mut library: libc::Dl_info = core::mem::zeroed();
        (libc::dladdr(in_child as *const _, &mut library) != 0)
            .then(|| CStr::from_ptr(library.dli_fname))
    }
}

/// Only a program that has the recorder's `/proc` is given this library.
fn pid_for_recorder() -> u32 {
    let mut target = [0; 16];
    let length = sys::read_link(libc::AT_FDCWD, c"/proc/self", &mut target).unwrap_or(0);
    decimal(target.get(..length).unwrap_or_default()) as u32
}
