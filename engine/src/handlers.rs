//! Installs an embedded profiler's signal handlers, and notices when the host replaces them.

use std::ffi::c_int;
use std::fmt;

use stackbeat_launch::{self as launch, Sigaction, fork};
use stackbeat_sampler::chain::{Action, Handler, previous, sigchain};
use stackbeat_sampler::signal::fault::on_fault;
use stackbeat_sampler::signal::on_signal;
use stackbeat_sampler::{Channel, FAULT_SIGNALS, Sampler, Settings, SignalSet};

use crate::Error;
use crate::error::cannot;
use crate::os::hooks::stay_loaded;
use crate::os::io_error;
use crate::task::app_sandbox;

const SIGACTION: Sigaction = Sigaction::EMBEDDED;

/// Does all that needs the loader's lock, after which [`install`] does not.
pub fn prepare() {
    stay_loaded();
    launch::learn_process();
    let _ = SIGACTION.get(libc::SIGPROF);
}

/// Returns the sampler that the handlers will serve once it is activated.
pub fn install(channel: Channel, leaves_faults_alone: bool) -> Result<Sampler, Error> {
    stay_loaded();
    fork::watch();
    app_sandbox::watch_forks();
    let sampler = launch::sampler(channel);
    let install = match leaves_faults_alone {
        true => launch::install_sampling_handler,
        false => launch::install_handlers,
    };
    // SAFETY: `on_signal` is the handler asked for.
    let installed = unsafe { install(SIGACTION, sampler.settings().signal, on_signal) };
    installed.map_err(io_error).map_err(cannot("install a signal handler"))?;
    Ok(sampler)
}

/// The host has put a handler of its own in place of the one that samples.
pub struct SignalTakenOver(c_int);

impl fmt::Display for SignalTakenOver {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let signal = self.0;
        write!(
            f,
            "sampling stopped, as the program took over signal {signal}; configure another signal"
        )
    }
}

/// Catches up with the host's calls to `sigaction`, which can only be noticed afterwards. Returns any
/// warning for the trace.
pub fn inspect(settings: &Settings) -> Result<Option<&'static str>, SignalTakenOver> {
    let is_replaced =
        |signal, ours: Handler| SIGACTION.get(signal).is_ok_and(|now| now.handler != ours as usize);
    if is_replaced(settings.signal, on_signal) {
        return Err(SignalTakenOver(settings.signal));
    }
    launch::guard_alternate_stacks(SIGACTION, settings.signal);
    let is_exposed =
        settings.has_host_tracers() && FAULT_SIGNALS.iter().any(|&s| is_replaced(s, on_fault));
    Ok(is_exposed.then(|| match sigchain::is_overtaken() {
        true => "the previous fault handler is back in front, so the program's tracers are not run",
        false => "the program replaced our fault handler, and sees its tracers' faults first",
    }))
}

/// A host may reset its handlers at any time, and of the signals that then do not kill it, SIGURG
/// is the least used. A host that does use it, as Go and PostgreSQL do, keeps it to itself: the
/// kernel would merge its signals with ours.
pub fn default_signal() -> c_int {
    use libc::{SIGPROF, SIGURG};
    let is_handled = hosts_action(SIGURG).is_some_and(|action| action.is_function());
    let blocked = SignalSet::EMPTY.apply(libc::SIG_BLOCK);
    if is_handled || is_awaited(SIGURG, blocked) { SIGPROF } else { SIGURG }
}

/// For a program that knows nothing of us. It may reset any handler, so the signal must do nothing by
/// default. If it handles both such signals we share SIGWINCH, as Go cannot afford to lose a SIGURG.
/// `blocked` is its main thread's mask.
pub fn least_used_signal(blocked: SignalSet) -> c_int {
    let is_unused = |signal| {
        hosts_action(signal).is_some_and(|action| action.handler == libc::SIG_DFL)
            && !is_awaited(signal, blocked)
    };
    if is_unused(libc::SIGURG) || is_awaited(libc::SIGWINCH, blocked) {
        libc::SIGURG
    } else {
        libc::SIGWINCH
    }
}

fn hosts_action(signal: c_int) -> Option<Action> {
    let action = SIGACTION.get(signal).ok()?;
    let is_ours = action.handler == on_signal as Handler as usize;
    Some(if is_ours { previous(signal).get() } else { action })
}

fn is_awaited(signal: c_int, blocked: SignalSet) -> bool {
    blocked.has(signal) && !blocked.has(libc::SIGPROF)
}
