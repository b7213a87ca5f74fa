//! The Java API, the agent and `record`, on the JVM that is on the path and on those of `jvms`.

mod agent;
mod api;
mod async_get_call_trace;
mod attach;
mod benchmark_harness;
mod jvms;
mod names;
mod options;
mod releases;
mod service;
mod stacks;
mod thread_names;
mod views;
mod virtual_threads;
mod waits;

use support::Folder;

/// Checked JNI prints its complaints and goes on, so tests also expect exact output.
const JVM_MODES: [&str; 3] = ["", "-Xcheck:jni", "-Xint"];

fn compiled(sources: &str) -> Folder {
    Folder::built_by(&format!("compile_java {sources}"))
}
