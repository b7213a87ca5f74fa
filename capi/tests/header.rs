//! Keeps `include/stackbeat.h` in step with the code. `UPDATE_HEADER=1` rewrites it.

use std::path::Path;

const PREAMBLE: &str = "\
/* Stackbeat, an in-process sampling profiler. Link with -lstackbeat.
 *
 * Any thread may call any function. In a signal handler only stackbeat_push_frame is safe, and
 * those that say so.
 * A pointer must be null, which is refused unless the function says otherwise, or valid.
 *
 * This file is generated from capi/src. */";

#[test]
fn the_header_matches_the_code() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config {
        language: cbindgen::Language::C,
        header: Some(PREAMBLE.into()),
        include_guard: Some("STACKBEAT_H".into()),
        no_includes: true,
        sys_includes: ["stdbool.h", "stddef.h", "stdint.h"].map(Into::into).into(),
        documentation_style: cbindgen::DocumentationStyle::C99,
        cpp_compat: true,
        usize_is_size_t: true,
        ..Default::default()
    };
    let builder = cbindgen::Builder::new().with_config(config).with_src(package.join("src/lib.rs"));
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);

    let header = package.join("../include/stackbeat.h");
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(&header, &generated).unwrap();
    }
    assert_eq!(std::fs::read_to_string(header).unwrap(), String::from_utf8(generated).unwrap());
}
