//! The JVMs that `make test` fetches, for the tests that every release must pass.

use support::Folder;

pub struct Jvm {
    pub release: u32,
    /// The command, for a line of bash.
    pub java: String,
    /// Our library for it.
    library: String,
    pub is_emulated: bool,
}

impl Jvm {
    /// The command with the agent, which writes `stackbeat.sbt`.
    pub fn with_agent(&self, options: &str) -> String {
        format!("{} -agentpath:{}=file=stackbeat.sbt,{options}", self.java, self.library)
    }

    /// The same under `record`, which cannot follow a program into qemu.
    pub fn recorded(&self) -> String {
        match self.is_emulated {
            true => self.with_agent("rate=1000"),
            false => format!("stackbeat record --quiet --precise --rate 1000 -- {}", self.java),
        }
    }
}

/// JDK 8, 21, 25 and the one on the path. With `EMULATED_LIBRARIES`, only JDK 21 for arm64.
pub fn all() -> Vec<Jvm> {
    if let Ok(libraries) = std::env::var("EMULATED_LIBRARIES") {
        let library = format!("{libraries}/libstackbeat.so");
        // On x86, qemu lets a load-acquire pass an earlier store-release, which Arm forbids. With two
        // processors a JVM then loses wake-ups and hangs, so it stays on the one that its shell has.
        let java = format!(
            "taskset -c $(ps -o psr= $$) qemu-aarch64-static -cpu cortex-a72 -L $TOOLS/arm64-jdk21 \
             $TOOLS/arm64-jdk21/jdk/bin/java -XX:ActiveProcessorCount=2 -Dstackbeat.library={library}"
        );
        return vec![Jvm { release: 21, java, library, is_emulated: true }];
    }
    let on_path = "java -XshowSettings:properties -version 2>&1 | sed -n 's/.*java.vm.specification.version = //p'";
    let on_path = (Folder::new().run(on_path).stdout.trim().parse().unwrap(), "java".into());
    let fetched = [8, 21, 25].map(|release| (release, format!("$TOOLS/jdk{release}/bin/java")));
    let library = || "$LIB/libstackbeat.so".into();
    let jvm = |(release, java)| Jvm { release, java, library: library(), is_emulated: false };
    fetched.into_iter().chain([on_path]).map(jvm).collect()
}

/// Builds programs of `programs/` with the compiler of that release.
pub fn compiled_by(release: u32, arguments: &str) -> Folder {
    let javac = format!("PATH=$TOOLS/jdk{release}/bin:$PATH compile_java");
    Folder::built_by(&format!("{javac} $TESTS/java/programs/{arguments}"))
}

/// The share of the sampled time in those folded stacks for which `is_chosen` holds.
pub fn share_of(folded: &[String], is_chosen: impl Fn(&str) -> bool) -> f64 {
    let stacks = folded.iter().filter_map(|line| line.rsplit_once(' '));
    let (mut chosen, mut all) = (0.0, 0.0);
    for (stack, weight) in stacks.filter(|(stack, _)| *stack != "[unsampled]") {
        let weight: f64 = weight.parse().unwrap();
        all += weight;
        chosen += if is_chosen(stack) { weight } else { 0.0 };
    }
    assert!(all > 0.0, "nothing was sampled");
    chosen / all
}

pub fn is_cut(stack: &str) -> bool {
    stack.contains("[truncated]")
}
