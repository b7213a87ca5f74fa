//! The Java API, the agent and `record`, on a real JVM. They need `make java` first, and use the
//! JDK whose `javac` is on the path.

mod api;
mod benchmark;
mod oracle;
mod stacks;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;

use support::Folder;

/// Shell functions and variables for the JDK, the jar and the libraries.
const TOOLS: &str = r#"ROOT="$TESTS/../.."; LIB=$(dirname "$(command -v stackbeat)")
    JDK=$(dirname "$(dirname "$(readlink -f "$(command -v javac)")")")
    export CLASSPATH="$LIB/stackbeat.jar:." PATH="$JDK/bin:$PATH"
    compile() { javac -encoding UTF-8 -Xlint:all -Werror -d . "$@"; }
    library() {
        gcc -O2 -g -Wall -Wextra -Werror -shared -fPIC -I"$ROOT/include" -I"$JDK/include" \
            -I"$JDK/include/linux" -L"$LIB" -Wl,-rpath,"$LIB" "$@"
    }
"#;

/// Checked JNI prints its complaints and goes on, so tests also expect exact output.
const JVM_MODES: [&str; 3] = ["", "-Xcheck:jni", "-Xint"];

fn compiled(sources: &str) -> Folder {
    let folder = Folder::new();
    folder.run(&format!("{TOOLS} compile {sources}"));
    folder
}
