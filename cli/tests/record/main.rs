//! `stackbeat record` and the C API, on real programs. They need `cargo build --release` first.

mod c_api;
mod command;
mod stacks;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;
mod weights;

use stackbeat_format::read::Trace;
use support::{Folder, weight_of};

/// Compiles against the libraries beside the command. `$ROOT` is the repository.
const CC: &str = r#"ROOT="$TESTS/../.."; LIB=$(dirname "$(command -v stackbeat)")
    cc() { gcc -O2 -g -Wall -Wextra -Werror -pthread -I"$ROOT/include" -L"$LIB" -Wl,-rpath,"$LIB" "$@"; }
"#;

fn read_trace(folder: &Folder, name: &str) -> Trace {
    let trace = Trace::read(&folder.read(name)[..]).unwrap();
    assert_eq!(trace.damage, Default::default());
    trace
}
