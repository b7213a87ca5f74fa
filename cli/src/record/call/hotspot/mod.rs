//! Calls a HotSpot JVM through its own attach mechanism, which loads the library as an agent.

mod flags;
mod leftovers;
mod libjvm;
mod library;
mod listener;
mod obstacle;
mod private_folder;
mod reply;
mod sigquit;

use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use stackbeat_engine::Maps;
use stackbeat_engine::attach::AGENT_COMMAND;

use super::folder::FileSystem;
use super::meeting::Meeting;
use super::process::Process;
use super::waiting::{PATIENCE, wait_for};
use leftovers::EarlierFolders;
use libjvm::Libjvm;
use library::Library;
use listener::Listener;
pub use obstacle::Obstacle;
use reply::{Refusal, Reply};
use sigquit::Sigquit;

pub struct Jvm {
    libjvm: Libjvm,
    sigquit: Sigquit,
}

impl Jvm {
    /// `None` for a process that is no JVM.
    pub fn find(process: &Process, maps: &Maps) -> Result<Option<Self>> {
        let files = files_of(process)?;
        let Some(libjvm) = Libjvm::find(&files, maps)? else { return Ok(None) };
        let flags = flags::find(process, &files, maps);
        if flags.disables_attach {
            bail!(Obstacle(
                "its JVM runs with -XX:+DisableAttachMechanism; start it without that".into()
            ));
        }
        Ok(Some(Self { libjvm, sigquit: Sigquit::judge(process, maps, &flags) }))
    }

    pub fn call(&self, process: &Process, meeting: &Meeting) -> Result<UnixStream> {
        let _turn = wait_for_turn(process)?;
        let (files, maps) = (files_of(process)?, process.maps()?);
        let listener = Listener::new(process, &files, &self.libjvm, self.sigquit)?;
        for loaded in library::loaded_copies(&files, &maps) {
            match load(process, &files, meeting, listener.connect()?, loaded)? {
                // The loader knows this copy by another name.
                Err(Refusal::NotLoaded(_)) => {}
                outcome => return Ok(outcome.map_err(Refusal::into_obstacle)?),
            }
        }
        library::check_libc(&maps)?;
        let copy = Library::unpack(&files, &leftovers::folder_prefix(process))?;
        let outcome = load(process, &files, meeting, listener.connect()?, copy)?;
        Ok(outcome.map_err(Refusal::into_obstacle)?)
    }
}

fn files_of(process: &Process) -> Result<FileSystem<'_>> {
    Ok(FileSystem::of(process)
        .map_err(|cause| Obstacle(format!("its files are closed to us ({cause})")))?)
}

/// Two recorders at once would each send a SIGQUIT, and each load a copy. The lock is on a file
/// that only those who may look into the process can open.
fn wait_for_turn(process: &Process) -> Result<File> {
    let file = File::open(process.entry("maps")?)?;
    let is_taken = || flock(&file, FlockOperation::NonBlockingLockExclusive) == Err(Errno::AGAIN);
    let turn = wait_for(process, PATIENCE, || Ok((!is_taken()).then_some(())))?;
    turn.with_context(|| format!("another recorder is calling {process}; let that finish"))?;
    Ok(file)
}

/// Has the JVM load the library, and waits until that connects or the JVM says why not.
fn load(
    process: &Process,
    files: &FileSystem,
    meeting: &Meeting,
    mut socket: UnixStream,
    library: Library,
) -> Result<Result<UnixStream, Refusal>> {
    let earlier_folders = EarlierFolders::find(process, files);
    let options = format!("{AGENT_COMMAND}{}", meeting.call.0);
    // The protocol's version, the command, and its three arguments. `true` marks a whole path.
    let words =
        [b"1", &b"load"[..], library.path.as_os_str().as_bytes(), b"true", options.as_bytes()];
    if socket.write_all(&words.map(|word| [word, b"\0"].concat()).concat()).is_err() {
        return Ok(Err(Refusal::HungUp));
    }
    let mut reply = Reply::new(socket);
    let outcome = wait_for(process, PATIENCE, || {
        // In this order, since the library connects before the JVM replies.
        let refusal = reply.poll();
        Ok(meeting.accept()?.map(Ok).or(refusal.map(Err)))
    });
    reply.discard_rest();
    let outcome = outcome.and_then(|answer| {
        answer.with_context(|| {
            format!(
                "{process} did not load the library within {PATIENCE:?}. Its JVM may be in a long \
                 pause, or busy with another tool's command; try again"
            )
        })
    });
    match outcome {
        Err(cause) if !process.has_ended() => Err(match library.abandon() {
            Some(folder) => leftovers::mention(cause, &folder),
            None => cause,
        }),
        Ok(Err(Refusal::HungUp)) => outcome,
        _ => {
            earlier_folders.remove();
            outcome
        }
    }
}
