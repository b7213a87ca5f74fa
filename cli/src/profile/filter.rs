//! Chooses among the samples.

use super::details::{Details, NamedState};
use crate::abridge::ELLIPSIS;
use crate::java::waits::JavaWait;
use crate::text::file_name;

/// Samples must pass every kind of filter given, and any one value of each kind.
#[derive(Default, clap::Args)]
#[command(next_help_heading = "Filters (a NAME is matched whole; * stands for any text)")]
pub struct Filter {
    /// Only this process, by pid or program name; may be repeated
    #[arg(long = "process", value_name = "PID|NAME")]
    processes: Vec<String>,
    /// Only this thread, by tid or name; may be repeated
    #[arg(long = "thread", value_name = "TID|NAME")]
    threads: Vec<String>,
    /// Only stacks that hold this function; may be repeated
    #[arg(long = "function", value_name = "NAME")]
    functions: Vec<String>,
    /// Only samples with this label; may be repeated, and each KEY must match
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = key_and_value)]
    labels: Vec<(String, String)>,
    /// Only wall samples of threads in this state
    #[arg(long, value_enum)]
    state: Option<StateName>,
    /// Only samples from this many seconds after their recording's first
    #[arg(long, value_name = "SECONDS", value_parser = nanoseconds)]
    from: Option<u64>,
    /// Only samples before this many seconds after their recording's first
    #[arg(long, value_name = "SECONDS", value_parser = nanoseconds)]
    to: Option<u64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum StateName {
    /// On a CPU
    Running,
    /// Waiting for a CPU
    Runnable,
    /// Waiting in the kernel
    Blocked,
    /// Stopped by a signal or a debugger
    Stopped,
    /// Java: either of the next two
    Monitor,
    /// Java: blocked on a monitor that another thread holds
    MonitorEnter,
    /// Java: blocked in Object.wait
    MonitorWait,
    /// Java: parked, as by a lock, queue or future of java.util.concurrent
    Park,
    /// Java: blocked in Thread.sleep
    Sleep,
    /// Java: blocked on a file, a socket or a device
    Io,
}

impl StateName {
    /// The waits that it chooses, if it chooses among those of Java.
    fn waits(self) -> Option<&'static [JavaWait]> {
        match self {
            Self::Running | Self::Runnable | Self::Blocked | Self::Stopped => None,
            Self::Monitor => Some(&[JavaWait::MonitorEnter, JavaWait::MonitorWait]),
            Self::MonitorEnter => Some(&[JavaWait::MonitorEnter]),
            Self::MonitorWait => Some(&[JavaWait::MonitorWait]),
            Self::Park => Some(&[JavaWait::Park]),
            Self::Sleep => Some(&[JavaWait::Sleep]),
            Self::Io => Some(&[JavaWait::Io]),
        }
    }
}

impl Filter {
    pub fn is_active(&self) -> bool {
        self.chooses_moments()
            || [&self.processes, &self.threads, &self.functions].iter().any(|list| !list.is_empty())
    }

    /// Whether it keeps only a part of a thread's time.
    pub fn chooses_moments(&self) -> bool {
        self.from.or(self.to).is_some() || !self.labels.is_empty() || self.chooses_state()
    }

    pub fn chooses_state(&self) -> bool {
        self.state.is_some()
    }

    /// What may have gone wrong when no sample passes.
    pub fn advice(&self) -> &'static str {
        if self.labels.is_empty() && !self.chooses_state() {
            "a name must match whole (try '*name*'), and times count from the first sample"
        } else {
            "`stackbeat info` lists the labels and states that a trace has"
        }
    }

    pub fn chooses_functions(&self) -> bool {
        !self.functions.is_empty()
    }

    pub fn keeps_process(&self, pid: u32, command: &str) -> bool {
        let program = command.split(' ').next().unwrap_or_default();
        // A name may hold spaces too, but no pattern is to match the arguments by chance.
        self.processes.iter().any(|name| name == command)
            || keeps(&self.processes, &[&pid.to_string(), program, file_name(program)])
    }

    pub fn keeps_thread(&self, tid: u32, name: &str) -> bool {
        keeps(&self.threads, &[&tid.to_string(), name])
    }

    /// A C++ function or a Java method answers to its name with or without its parameters.
    pub fn keeps_function(&self, name: &str) -> bool {
        let stems = name.match_indices('(').map(|(at, _)| &name[..at]);
        keeps(&self.functions, &stems.chain([name]).collect::<Vec<_>>())
    }

    pub fn keeps_details(&self, details: &Details) -> bool {
        let has_value_for = |key: &String| {
            let mut patterns = self.labels.iter().filter(|(other, _)| other == key);
            let value = details.labels.get(key);
            value.is_some_and(|value| patterns.any(|(_, pattern)| matches(pattern, value)))
        };
        self.labels.iter().all(|(key, _)| has_value_for(key))
            && self.state.is_none_or(|state| match state {
                StateName::Running => details.state == NamedState::Running,
                StateName::Runnable => details.state == NamedState::Runnable,
                StateName::Stopped => details.state == NamedState::Stopped,
                _ => matches!(details.state, NamedState::Blocked { .. }),
            })
    }

    /// The part of `--state` that has to wait until frames have names.
    pub fn keeps_wait(&self, details: &Details) -> bool {
        let chosen = self.state.and_then(StateName::waits);
        chosen.is_none_or(|chosen| details.state.wait().is_some_and(|it| chosen.contains(&it)))
    }

    /// Whether any moment from `start_ns` to `end_ns` is in the range.
    pub fn keeps_time(&self, start_ns: u64, end_ns: u64) -> bool {
        self.from.is_none_or(|from| end_ns >= from) && self.to.is_none_or(|to| start_ns < to)
    }
}

fn key_and_value(label: &str) -> Result<(String, String), &'static str> {
    let (key, value) = label.split_once('=').ok_or("expected KEY=VALUE, such as screen=home")?;
    Ok((key.into(), value.into()))
}

fn nanoseconds(seconds: &str) -> Result<u64, &'static str> {
    let seconds = seconds.parse().ok().filter(|s: &f64| s.is_finite() && *s >= 0.0);
    seconds.map(|s| (s * 1e9).round() as u64).ok_or("expected a number of seconds, such as 1.5")
}

fn keeps(patterns: &[String], names: &[&str]) -> bool {
    patterns.is_empty() || patterns.iter().any(|p| names.iter().any(|name| matches(p, name)))
}

fn matches(pattern: &str, name: &str) -> bool {
    let mut pieces = pattern.split(['*', ELLIPSIS]);
    let Some(rest) = name.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_pattern_covers_the_whole_name() {
        for pattern in ["parse_line", "parse*", "*line", "*", "p*_*e", "parse_line*", "p…e"] {
            assert!(matches(pattern, "parse_line"), "{pattern} should match");
        }
        for pattern in ["parse", "line", "", "*parse", "parse_l*line", "p*x*e"] {
            assert!(!matches(pattern, "parse_line"), "{pattern} should not match");
        }
    }
}
