//! The JVM's ways into the agent: `-agentpath` at its start, and `jcmd PID JVMTI.agent_load` later.

#[cfg(not(target_os = "android"))]
mod exit;
mod first_copy;
mod profile;

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::OnceLock;

use jni_sys::{JNI_EEXIST, JNI_EINVAL, JNI_ERR, JNI_OK, jint};
use stackbeat::Error;
use stackbeat::bindings::{Config, SharedProfiler, answer, standby_with};
use stackbeat_engine::attach::{AGENT_COMMAND, Call};
use stackbeat_engine::disk::complain;
use stackbeat_launch::hotspot::AttachTime;

use crate::profiling;
use crate::vm::Vm;

/// `jcmd` takes `name=value` for an option of its own, and passes on only the name.
const QUOTING_HINT: &str =
    "; jcmd cuts the options at = unless they are quoted, as in '\"rate=200\"'";

/// The JVM's standard error gets the message. `jcmd` can show only the code.
struct Refusal {
    code: jint,
    message: String,
}

impl Refusal {
    fn new(code: jint, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::AlreadyRunning => JNI_EEXIST,
            Error::NoClock | Error::Signal(_) | Error::RingTooSmall { .. } => JNI_EINVAL,
            _ => JNI_ERR,
        };
        Self::new(code, error.to_string())
    }
}

/// The text after the library's path: null or terminated. Only the JVM makes one.
#[repr(transparent)]
struct AgentOptions(*const c_char);

impl AgentOptions {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the text is terminated, and lasts for the call that it was passed to.
        if self.0.is_null() { b"" } else { unsafe { CStr::from_ptr(self.0) }.to_bytes() }
    }
}

type EntryPoint = extern "C" fn(&'static Vm, AgentOptions, *mut c_void) -> jint;

static AT_VM_INIT: OnceLock<Config> = OnceLock::new();

/// The profiler starts only now, when the JVM has installed its own signal handlers.
extern "C" fn on_vm_init() {
    let _ = catch_unwind(|| {
        if let Some(Err(cause)) =
            AT_VM_INIT.get().filter(|it| !it.standby).cloned().map(profile::start)
        {
            complain(&format!("{cause}; the program runs unprofiled"));
        }
    });
}

/// Runs the body of an entry point. A refusal is logged, and no panic leaves it.
fn enter(vm: &'static Vm, body: impl FnOnce() -> Result<(), Refusal>) -> jint {
    let code = catch_unwind(AssertUnwindSafe(|| {
        vm.remember();
        let Err(refusal) = body() else { return JNI_OK };
        complain(&refusal.message);
        refusal.code
    }));
    code.unwrap_or(JNI_ERR)
}

#[unsafe(no_mangle)]
extern "C" fn Agent_OnLoad(vm: &'static Vm, options: AgentOptions, _: *mut c_void) -> jint {
    enter(vm, || {
        let config = parse(options.bytes(), "")?;
        config.standby.then(|| standby_with(options.bytes())).transpose()?;
        AT_VM_INIT.set(config).map_err(|_| Refusal::new(JNI_EEXIST, "the agent is given twice"))?;
        profiling::attach_hotspot_tracer(AttachTime::Early);
        if !profiling::watch_events(vm, Some(on_vm_init)) {
            return Err(Refusal::new(JNI_ERR, "the JVM refused the agent's events"));
        }
        Ok(())
    })
}

/// Takes options, one of the commands `stop` and `dump=PATH`, or a call from `stackbeat record -p`.
#[unsafe(no_mangle)]
extern "C" fn Agent_OnAttach(vm: &'static Vm, options: AgentOptions, unused: *mut c_void) -> jint {
    // It is decided once, as another class loader may come to use this copy while that one profiles.
    static EARLIER_COPY: OnceLock<Option<EntryPoint>> = OnceLock::new();
    let find = || Vm::get().is_none().then(first_copy::attach_entry_point).flatten();
    if let Ok(Some(earlier)) = catch_unwind(|| *EARLIER_COPY.get_or_init(find)) {
        return earlier(vm, options, unused);
    }
    enter(vm, || match options.bytes() {
        b"stop" => stop(),
        b"dump" | b"dump=" => {
            Err(Refusal::new(JNI_EINVAL, format!("dump needs a path{QUOTING_HINT}")))
        }
        text => match (text.strip_prefix(b"dump="), call_in(text)) {
            (Some(path), _) => dump(OsStr::from_bytes(path).as_ref()),
            (_, Some(call)) => Ok(answer(call, profile::start_for_recorder)?),
            _ => attach(text),
        },
    })
}

fn call_in(command: &[u8]) -> Option<Call> {
    let number = str::from_utf8(command).ok()?.strip_prefix(AGENT_COMMAND)?;
    number.parse().ok().map(Call).filter(|_| !cfg!(target_os = "android"))
}

/// `hint` follows a message about the syntax.
fn parse(options: &[u8], hint: &str) -> Result<Config, Refusal> {
    let config = Config::parse(options).map_err(|it| Refusal::new(JNI_EINVAL, it + hint))?;
    let saved_at_end = config.destination.as_ref().filter(|it| it.in_memory);
    saved_at_end.map(|it| refuse_pipe(&it.file)).transpose()?;
    Ok(config)
}

/// A pipe with no reader would hold up the JVM's exit, or its attach listener, for good.
fn refuse_pipe(path: &Path) -> Result<(), Refusal> {
    if path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
        return Err(Refusal::new(
            JNI_EINVAL,
            format!("a ring cannot be saved to the pipe {path:?}"),
        ));
    }
    Ok(())
}

fn dump(path: &Path) -> Result<(), Refusal> {
    refuse_pipe(path)?;
    Ok(SharedProfiler::dump(path)?)
}

fn attach(options: &[u8]) -> Result<(), Refusal> {
    let hint = if options.contains(&b'=') { "" } else { QUOTING_HINT };
    let config = parse(options, hint)?;
    if config.standby {
        // A JVM that has let this in lets `record -p` in too.
        return Ok(());
    }
    let has_all_threads = config.wall_all_threads;
    profile::start(config)?;
    if !has_all_threads {
        // The thread that starts a profiler is on its whitelist, but this is the JVM's attach listener.
        let _ = SharedProfiler::with(|it| it.remove_from_whitelist(stackbeat::thread_id()));
    }
    Ok(())
}

/// A script whose attach was refused may go on to stop, and must not end the program's own profile.
fn stop() -> Result<(), Refusal> {
    profile::stop()?;
    match SharedProfiler::current_run() {
        Some(_) => Err(Refusal::new(JNI_EEXIST, "only the program can stop its own profile")),
        None => Ok(()),
    }
}
