//! Tells whether the recorder's end would be taken for the service's.

use nix::unistd::getppid;

use super::pid_variables::names_recorder;
use super::process_table::Process;

/// As a container's first process, each of these ends with its one child.
const CONTAINER_INITS: [&str; 6] =
    ["docker-init", "podman-init", "catatonit", "tini", "tini-static", "dumb-init"];

/// Call before the supervisor's variables are changed. Any pid 1 will not do, since it may be a shell.
pub fn waits_for_recorder() -> bool {
    let parent = Process::find(getppid().as_raw());
    let is_init = |it: &Process| it.pid == 1 && CONTAINER_INITS.contains(&it.name.as_str());
    // systemd names its child only from release 248.
    let is_in_older_service = || {
        std::env::var_os("INVOCATION_ID").is_some()
            && parent.as_ref().is_some_and(|it| it.name == "systemd")
    };
    std::process::id() == 1
        || parent.as_ref().is_some_and(is_init)
        || names_recorder("SYSTEMD_EXEC_PID").unwrap_or_else(is_in_older_service)
}
