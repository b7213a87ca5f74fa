//! Puts `libstackbeat.so` inside the command, without building it a second time.
//!
//! Cargo builds a dependency's cdylib before the command, but stable cargo does not say where. A
//! build script runs too early to look. A macro runs inside rustc, which is told the folders of all
//! dependencies.

use std::fs;
use std::path::PathBuf;

use proc_macro::TokenStream;

/// The library's bytes. They are empty for a linter or an editor, for which cargo builds no library.
#[proc_macro]
pub fn include_library(_: TokenStream) -> TokenStream {
    let arguments = compiler_arguments();
    let mut outputs = arguments.iter().filter_map(|argument| argument.strip_prefix("--emit="));
    let code = if outputs.any(|kinds| kinds.split(',').any(|kind| kind == "link")) {
        // Those of the target come before those of the machine that builds.
        let mut folders = arguments.iter().filter_map(|it| it.strip_prefix("dependency="));
        let library = folders.find_map(library_in);
        format!("include_bytes!({:?})", library.expect("cargo has built stackbeat-capi's cdylib"))
    } else {
        "&[]".into()
    };
    code.parse().expect("it is an expression")
}

/// Cargo moves them to a file if they are too long for a command line.
fn compiler_arguments() -> Vec<String> {
    let expand = |argument: String| match argument.strip_prefix('@').map(fs::read_to_string) {
        Some(Ok(text)) => text.lines().map(Into::into).collect(),
        _ => vec![argument],
    };
    std::env::args().flat_map(expand).collect()
}

/// The name has a hash if the crate is from a registry, and then earlier builds may have left theirs.
fn library_in(folder: &str) -> Option<PathBuf> {
    let is_library = |name: &str| {
        let hash = name.strip_prefix("libstackbeat").and_then(|rest| rest.strip_suffix(".so"));
        hash.is_some_and(|hash| hash.is_empty() || hash.starts_with('-'))
    };
    let files = fs::read_dir(folder).ok()?.flatten();
    let libraries = files.filter(|file| file.file_name().to_str().is_some_and(is_library));
    Some(libraries.max_by_key(|file| file.metadata().and_then(|it| it.modified()).ok())?.path())
}
