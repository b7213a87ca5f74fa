//! What hosts do beyond the usual kinds of pitfall.

use crate::harness::{DEFAULT, FRONTS, Front, Host, libraries};
use crate::support::weight_of;

#[test]
fn the_hosts_sigprof_handler_is_not_moved_to_its_small_alternate_stack() {
    let host = Host::new("oddities.c");
    FRONTS.into_iter().for_each(|front| _ = host.run(front, DEFAULT, "roomy-handler"));
}

#[test]
fn an_alternate_stack_too_small_for_any_signal_is_not_used_under_record() {
    Host::new("oddities.c").run(Front::Record, DEFAULT, "unusable-stack").has_samples(10);
}

#[test]
fn a_handler_that_blocks_sampling_is_not_charged_to_the_wait_that_it_ended() {
    let host = Host::new("oddities.c");
    for front in FRONTS {
        host.run(front, DEFAULT, "masked-handler");
        let folded = host.folder.folded("trace.sbt");
        assert!(
            weight_of(&folded, "pause") < 0.25 * weight_of(&folded, "[unsampled]"),
            "{folded:?}"
        );
    }
}

#[test]
fn a_signal_to_the_group_reaches_the_command_once() {
    let line = "set -m; stackbeat record -q -- ./host group-signal &
        until [ -e ready ]; do sleep 0.01; done; kill -TERM -- -$!; wait $!";
    Host::new("oddities.c").folder.run(line);
}

#[test]
fn the_auxiliary_vector_still_follows_the_environment() {
    Host::new("oddities.c").run(Front::Record, DEFAULT, "auxv");
}

#[test]
fn a_librarys_constructor_can_start_and_stop() {
    let (host, folder) = (Host::empty(), libraries());
    host.library(
        "early.so",
        &format!("in_constructor.c -L{folder} -lstackbeat -Wl,-rpath,{folder}"),
    );
    host.folder
        .run("timeout -s KILL 30 /usr/bin/python3 -c 'import ctypes; ctypes.CDLL(\"./early.so\")'");
}
