//! Starts and stops the shared profiler in a JVM, for Java code or the agent.

use std::panic::catch_unwind;
use std::sync::OnceLock;

use stackbeat::bindings::{Config, RunNumber, SharedProfiler, brief_threads};
use stackbeat::{Error, Tracers};
use stackbeat_engine::disk::complain;
use stackbeat_engine::{HOTSPOT, PORTABLE_JAVA};
use stackbeat_launch::hotspot::{self, AttachTime, Attached};

use crate::jvmti::{Callbacks, Jvmti};
use crate::vm::Vm;
use crate::{crashes, whitelist};

const PORTABLE_WARNING: &str = "Java frames came from the portable tracer, which asks the runtime a \
                                little after each sample; they are biased toward safepoints";
const NOT_HOTSPOT: &str = "this JVM is not HotSpot, so its frames cannot be read in a handler";

pub fn attach_hotspot_tracer(when: AttachTime) -> Attached {
    let Some(vm) = Vm::get() else { return Attached::NoJvm };
    stackbeat_launch::learn_process();
    hotspot::attach(vm.address_in_library() as u64, when)
}

/// Why the HotSpot tracer cannot work in this process, if it cannot.
pub fn hotspot_tracer_obstacle() -> Option<&'static str> {
    match attach_hotspot_tracer(AttachTime::Late) {
        Attached::Exact | Attached::Coarse => None,
        refused => Some(refused.warning().unwrap_or(NOT_HOTSPOT)),
    }
}

/// Starts the profiler, and notes in its trace what this JVM keeps it from seeing.
pub fn start(mut config: Config) -> Result<RunNumber, Error> {
    config.ready_tracers = config.ready_tracers | PORTABLE_JAVA;
    // Attaching also learns whether the JVM tolerates a fault handler, which every tracer needs to know.
    attach_hotspot_tracer(AttachTime::Late);
    let run = SharedProfiler::start(&config)?;
    whitelist::apply_to_new_session();
    if let Some(vm) = Vm::get()
        && let Err(cause) = follow_new_threads(vm, config.follow_new_threads)
    {
        note(&format!("brief threads are missed, and their CPU time shows as unsampled: {cause}"));
    }
    let runs = |tracer: Tracers| config.tracers.bits() & tracer.bits() != 0;
    let warning = if runs(PORTABLE_JAVA) {
        Some(PORTABLE_WARNING)
    } else {
        attach_hotspot_tracer(AttachTime::Late).warning().filter(|_| runs(HOTSPOT))
    };
    warning.into_iter().for_each(note);
    Ok(run)
}

/// Has the running profiler sample each new thread from its start. ART is never asked for JVMTI, as
/// it logs an error when a release app does that. Its imports are redirected instead, if they may be.
fn follow_new_threads(vm: &Vm, may_redirect: bool) -> Result<(), String> {
    let runtime = vm.address_in_library();
    if !cfg!(target_os = "android") && !brief_threads::is_in_art(runtime) {
        if watch_events(vm, None) { Ok(()) } else { Err("the JVM offers no thread events".into()) }
    } else if may_redirect {
        brief_threads::follow(runtime).map_err(|refusal| refusal.to_string())
    } else {
        brief_threads::leave_alone();
        Err("following new threads is turned off".into())
    }
}

/// Has the JVM register its new threads and stop the profiler at its exit, and returns whether it
/// will. Only the first call counts, which is the agent's in a JVM that has yet to call `vm_init`.
pub fn watch_events(vm: &Vm, vm_init: Option<extern "C" fn()>) -> bool {
    extern "C" fn vm_death() {
        let _ = catch_unwind(|| {
            crashes::tell_java();
            unless_stopped(SharedProfiler::stop())
                .unwrap_or_else(|error| complain(&error.to_string()));
        });
    }
    extern "C" fn thread_start() {
        let _ = catch_unwind(stackbeat::register_thread);
    }
    static IS_WATCHING: OnceLock<bool> = OnceLock::new();
    let enable = |jvmti: &Jvmti| jvmti.enable(&Callbacks { vm_init, vm_death, thread_start });
    *IS_WATCHING.get_or_init(|| vm.with_interface(enable) == Some(true))
}

/// Does nothing if profiling is off.
pub fn note(message: &str) {
    let _ = SharedProfiler::with(|profiler| profiler.note(message));
}

/// Sampling can end behind Java's back: by the agent, by a call from C, or for a full disk.
pub fn unless_stopped(result: Result<(), Error>) -> Result<(), Error> {
    match result {
        Err(Error::NotRunning) => Ok(()),
        result => result,
    }
}
