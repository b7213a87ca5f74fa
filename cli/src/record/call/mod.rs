//! Gets a connection from a process that is already running.
//!
//! The recorder listens at a `meeting` socket, and tells the process its name: through `hotspot`'s
//! attach mechanism, or by a signal to the library's `standby` thread. The process is not trusted,
//! so all of that is done with its own user's `credentials`.

mod credentials;
mod folder;
mod hotspot;
mod meeting;
mod process;
mod standby;
mod volume;
mod waiting;

use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use stackbeat_engine::Maps;

use hotspot::{Jvm, Obstacle};
use meeting::Meeting;
use process::Process;
use waiting::{PATIENCE, wait_for};

const STANDBY_SETTINGS: &str = "LD_PRELOAD=/path/to/libstackbeat.so STACKBEAT_OPTIONS=standby";
const LOGGER_THREAD: &[u8] = b"stackbeat";
/// How long the logger of a recording that has just ended may take to go.
const LOGGER_EXIT: Duration = Duration::from_secs(2);
/// A system call tracer stops a process all the time, but never for this long.
const BRIEF_STOP: Duration = Duration::from_millis(200);

/// A process that can be called.
pub struct Target {
    pub pid: u32,
    process: Process,
    /// `None` if only its standby thread can be called.
    jvm: Option<Jvm>,
}

impl Target {
    /// Checks that it exists, is ours to record, runs, and can be reached. Nothing is sent to it.
    pub fn find(pid: u32) -> Result<Target> {
        let process = Process::open(pid)?;
        process.user.check_is_ours(pid)?;
        let jvm = process.user.act(pid, None, || {
            check_runs(&process)?;
            choose_route(&process)
        });
        Ok(Target { pid, jvm: jvm.map_err(|cause| process.explain(cause))?, process })
    }

    /// Returns once the process has connected. It gives up if a signal to stop is pending.
    pub fn call(&self) -> Result<UnixStream> {
        let process = &self.process;
        let network = process.network_namespace();
        let connection = process.user.act(self.pid, network.as_ref(), || {
            let meeting = Meeting::open(process)?;
            if let Some(jvm) = &self.jvm {
                match jvm.call(process, &meeting) {
                    Err(cause) if cause.is::<Obstacle>() && standby::is_offered(process) => {}
                    outcome => return outcome.map_err(|cause| with_remedy(process, cause)),
                }
            }
            standby::call(process, meeting.call)?;
            wait_for(process, PATIENCE, || meeting.accept())?.ok_or_else(|| {
                anyhow!(
                    "{process} did not answer within {PATIENCE:?}. It may be stalled, out of \
                     descriptors, or in a sandbox that forbids Unix sockets"
                )
            })
        });
        connection.map_err(|cause| process.explain(cause))
    }
}

fn check_runs(process: &Process) -> Result<()> {
    let pid = process.pid;
    ensure!(
        !process.is_frozen(),
        "{process} is frozen with its cgroup; thaw that first, as `docker unpause` or \
         `systemctl thaw` does"
    );
    let runs = || Ok(process.status().ok().filter(|status| !status.is_stopped()));
    if wait_for(process, BRIEF_STOP, runs)?.is_none() {
        match process.status()?.number("TracerPid") {
            None | Some(0) => bail!("{process} is stopped; continue it with `kill -CONT {pid}`"),
            Some(tracer) => bail!("{process} is stopped by its debugger, pid {tracer}; resume it"),
        }
    }
    Ok(())
}

/// The JVM to attach to, or `None` for the standby thread.
fn choose_route(process: &Process) -> Result<Option<Jvm>> {
    let maps = process.maps();
    ensure!(
        !maps.as_ref().is_ok_and(is_under_record),
        "{process} is already being recorded, or has been: it was started under `stackbeat \
         record`. Use that trace, or start it without the recorder"
    );
    let has_standby = standby::is_offered(process);
    // A standby thread says for itself whether a profile is running.
    let is_idle = || Ok((has_standby || !has_logger(process)).then_some(()));
    ensure!(
        wait_for(process, LOGGER_EXIT, is_idle)?.is_some(),
        "{process} is already being recorded, and can have only one profile at a time; end that \
         one first"
    );
    match maps.map(|maps| Jvm::find(process, &maps)) {
        Ok(Ok(Some(jvm))) => Ok(Some(jvm)),
        _ if has_standby => Ok(None),
        Ok(Err(cause)) => Err(with_remedy(process, cause)),
        Ok(Ok(None)) => bail!(
            "{process} cannot be reached: it is no HotSpot JVM, and has no Stackbeat library on \
             standby. Start it next time with {STANDBY_SETTINGS}. A statically linked program must \
             link the library and call stackbeat_standby()"
        ),
        Err(cause) => bail!(
            "{process} cannot be reached: it has no Stackbeat library on standby, and its maps \
             cannot be read ({cause}). If it is a JVM, record it as root with CAP_SYS_PTRACE. \
             Otherwise start it next time with {STANDBY_SETTINGS}"
        ),
    }
}

fn is_under_record(maps: &Maps) -> bool {
    maps.0.iter().any(|region| region.path.starts_with(b"/memfd:stackbeat"))
}

fn has_logger(process: &Process) -> bool {
    let named = process.threads_named(LOGGER_THREAD);
    // In a program of that name, such as this one, every thread inherits it.
    !named.is_empty() && !named.contains(&process.pid)
}

fn with_remedy(process: &Process, cause: anyhow::Error) -> anyhow::Error {
    match cause.downcast() {
        Ok(Obstacle(reason)) => anyhow!(
            "{process} cannot be reached: {reason}. A JVM that is started with {STANDBY_SETTINGS} \
             needs no attach"
        ),
        Err(other) => other,
    }
}
