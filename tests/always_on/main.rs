//! What lets a profiler stay on: rings, rotation, labels, hang capture and the overhead budget, from
//! Rust, C, Java and `record`.

mod budget;
mod c_and_java;
mod hang_contents;
mod hangs;
mod labels;
mod memory;
mod recorded;
mod ring;
mod rotation;

use support::Folder;

/// A folder with `./NAME`, built from `NAME.c`.
fn with_program(name: &str) -> Folder {
    Folder::built_by(&format!("cc $TESTS/always_on/programs/{name}.c -lstackbeat -o {name}"))
}

/// A folder with the class `NAME`, built from `NAME.java`.
fn with_class(name: &str) -> Folder {
    Folder::built_by(&format!("compile_java $TESTS/always_on/programs/{name}.java"))
}
