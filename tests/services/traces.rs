//! What the tests ask of the `trace.sbt` that a script has left at its site.

use support::{assert_has_stack, tick, time_error, weight_of};

use crate::site::Site;

/// What the recorder said, but for the counted losses that any run can have on a busy machine.
pub fn without_chance_losses(said: &str) -> String {
    const CAUSES: [&str; 3] = ["walks were slow", "had blocked the signal", "a wait that ended"];
    said.split_inclusive('\n').filter(|line| !CAUSES.iter().any(|it| line.contains(it))).collect()
}

impl Site {
    /// Builds `./NAME` from a file in `programs`. Flags may follow the name.
    pub fn with_program(self, name_and_flags: &str) -> Self {
        let (name, flags) = name_and_flags.split_once(' ').unwrap_or((name_and_flags, ""));
        self.folder.build(&format!("cc $TESTS/services/programs/{name}.c -o {name} {flags}"));
        self
    }

    /// The seconds of CPU time that were sampled, and those that the kernel counted. The trace must be whole.
    #[track_caller]
    pub fn sampled_and_counted(&self) -> [f64; 2] {
        let info = self.folder.json("stackbeat info trace.sbt --json");
        assert_eq!(info["cut"], false, "{info:#}");
        ["cpu_ns", "process_cpu_ns"].map(|name| info[name].as_f64().unwrap() / 1e9)
    }

    /// The seconds in the stacks that hold `frames`.
    pub fn seconds_under(&self, frames: &str) -> f64 {
        weight_of(&self.folder.folded("trace.sbt"), frames) / 1e6
    }

    /// Most of the kernel's figure is sampled, and most of that in whole stacks through `main_loop`.
    #[track_caller]
    pub fn assert_shows_server(&self, main_loop: &str, work: &str) {
        let ([sampled, counted], stacks) =
            (self.sampled_and_counted(), self.folder.folded("trace.sbt"));
        println!("{main_loop}: {sampled:.3} s sampled of {counted:.3} s");
        assert!(counted > 0.9, "the server used only {counted} s");
        // A server's bursts of work are shorter than a tick, so which of them a tick meets is chance.
        let error = time_error(counted, tick());
        assert!(sampled > 0.8 * counted - error, "{sampled} s of {counted} s");
        assert!(sampled < counted + error, "{sampled} s of {counted} s");
        let serving = weight_of(&stacks, main_loop) / 1e6;
        assert!(serving > 0.6 * sampled, "{serving} s of {sampled} s in {stacks:#?}");
        assert!(weight_of(&stacks, "[truncated]") / 1e6 < 0.05 * sampled, "{stacks:#?}");
        assert_has_stack(&stacks, work);
    }
}
