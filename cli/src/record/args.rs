//! The command line's view of a profiler's options. Their defaults and limits are those of
//! [`Config::for_record`].

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use stackbeat_engine::{Config, DEFAULT_FILE, Unwind, Wall};

use super::destination::{Destination, time};

#[derive(Clone, Copy, ValueEnum)]
enum ClockChoice {
    /// Time on a CPU
    Cpu,
    /// Elapsed time, running or not
    Wall,
    /// Both at once
    Both,
}

#[derive(Clone, Copy, ValueEnum)]
enum UnwindChoice {
    /// By unwind tables, and by frame pointers where there are none
    Auto,
    /// By frame pointers, after a first step by the tables
    Fp,
    /// As auto, but the handler only copies the stack, and this command unwinds the copy
    Copy,
}

#[derive(Clone, Copy, ValueEnum)]
enum WallChoice {
    /// Blocked threads are unwound from outside, and get no signal
    Quiet,
    /// A timer signals each thread, which ends its sleeps early, with EINTR
    Timers,
}

impl From<ClockChoice> for (bool, bool) {
    /// Whether the CPU clock is on, and whether the wall clock is.
    fn from(clock: ClockChoice) -> Self {
        (!matches!(clock, ClockChoice::Wall), !matches!(clock, ClockChoice::Cpu))
    }
}

impl From<UnwindChoice> for Unwind {
    fn from(unwind: UnwindChoice) -> Self {
        match unwind {
            UnwindChoice::Auto => Self::Auto,
            UnwindChoice::Fp => Self::FramePointers,
            UnwindChoice::Copy => Self::Copy,
        }
    }
}

impl From<WallChoice> for Wall {
    fn from(wall: WallChoice) -> Self {
        match wall {
            WallChoice::Quiet => Self::Quiet,
            WallChoice::Timers => Self::Timers,
        }
    }
}

/// The word that stands for a field of the default config.
fn default_word<W: ValueEnum + Copy + Into<T>, T: PartialEq>(field: fn(Config) -> T) -> W {
    let default = field(Config::for_record());
    let word = W::value_variants().iter().find(|&&word| word.into() == default);
    *word.expect("each default has a word")
}

/// The options of `stackbeat record`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stackbeat record -- python3 busy.py
  stackbeat record --open -- ./app
  stackbeat record -o build.sbt --rate 100 -- make -j8
  stackbeat record -p 4321 --duration 30s
  stackbeat record --follow --duration 5m -- pg_ctl start")]
pub struct Args {
    /// The trace to write
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    pub(super) output: PathBuf,
    /// Samples a second for each thread, up to 10000. CPU timers fire no faster than the kernel's tick
    #[arg(long, value_name = "HZ", default_value_t = Config::for_record().rate)]
    rate: u32,
    /// The kind of time to sample
    #[arg(long, value_enum, default_value_t = default_word(|it| (it.cpu_clock, it.wall_clock)))]
    clock: ClockChoice,
    /// How to walk stacks
    #[arg(long, value_enum, default_value_t = default_word(|it| it.unwind))]
    unwind: UnwindChoice,
    /// How to sample elapsed time
    #[arg(long, value_enum, default_value_t = default_word(|it| it.wall))]
    wall: WallChoice,
    /// With `--unwind copy`: the most that is copied of one stack, from 1024 to 1048576
    #[arg(long, value_name = "BYTES", default_value_t = Config::for_record().copy_bytes)]
    copy_bytes: usize,
    /// Sample CPU time in user mode with perf events, which can fire between ticks, where allowed
    #[arg(long)]
    precise: bool,
    /// Also count and time every call, in code built with -finstrument-functions
    #[arg(long)]
    pub(super) instrument: bool,
    /// Also record each program's arguments or title, which can hold secrets
    #[arg(long)]
    arguments: bool,
    /// End the recording after this time, such as 30s
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub(super) duration: Option<Duration>,
    /// Go on until the last descendant has ended, as a daemon needs
    #[arg(long)]
    pub(super) follow: bool,
    /// Afterwards, write the trace's page beside it and show that in the browser
    #[arg(long, conflicts_with = "rotate")]
    pub(super) open: bool,
    /// Print no summary
    #[arg(short, long)]
    pub(super) quiet: bool,
    /// Record this running process, and no command
    #[arg(short, long, conflicts_with_all = ["command", "instrument"])]
    pub(super) pid: Option<u32>,
    /// The command to run, and its arguments
    #[arg(required_unless_present = "pid", trailing_var_arg = true, value_name = "COMMAND")]
    pub(super) command: Vec<OsString>,
    #[command(flatten)]
    pub(super) destination: Destination,
}

impl Args {
    pub(super) fn config(&self) -> Config {
        let &Self { rate, copy_bytes, precise, arguments, duration, .. } = self;
        let (cpu_clock, wall_clock) = self.clock.into();
        Config {
            rate,
            cpu_clock,
            wall_clock,
            wall: self.wall.into(),
            precise,
            unwind: self.unwind.into(),
            copy_bytes,
            arguments,
            duration,
            ..Config::for_record()
        }
    }

    /// The same as a list, for the library in a running process.
    pub(super) fn options_for_process(&self, duration: Option<Duration>) -> String {
        fn word(choice: impl ValueEnum) -> String {
            choice.to_possible_value().expect("no choice is hidden").get_name().into()
        }
        let &Self { rate, copy_bytes, precise, arguments, .. } = self;
        let (clock, wall, unwind) = (word(self.clock), word(self.wall), word(self.unwind));
        let mut list = format!(
            "rate={rate},clock={clock},wall={wall},unwind={unwind},copy_bytes={copy_bytes},\
             precise={precise},arguments={arguments}"
        );
        list.extend(duration.map(|time| format!(",duration={}ms", time.as_millis().max(1))));
        list.extend(self.destination.budget.map(|percent| format!(",budget_percent={percent}")));
        list
    }
}
