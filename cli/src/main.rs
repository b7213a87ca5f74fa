//! The `stackbeat` command.

fn main() {}
