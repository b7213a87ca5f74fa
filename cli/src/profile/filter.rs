//! Chooses among the samples.

use std::ops::Range;

use clap::ValueEnum;

use super::details::{Details, NamedState};
use super::rejections::{FilterKind, NothingChosen, Rejections};
use crate::java::waits::JavaWait;
use crate::text::{ELLIPSIS, file_name, program_of};

/// Samples must pass every kind of filter given, and any one value of each kind.
#[derive(Default, clap::Args)]
#[command(next_help_heading = "Filters (a NAME is matched whole; * stands for any text)")]
pub struct Filter {
    /// Only this process, by pid, program name or title; may be repeated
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
    /// Only the time from this many seconds after the recording's start
    #[arg(long, value_name = "SECONDS", value_parser = nanoseconds)]
    from: Option<u64>,
    /// Only the time until this many seconds after the recording's start
    #[arg(long, value_name = "SECONDS", value_parser = nanoseconds)]
    to: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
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
        self.range().is_some() || !self.labels.is_empty() || self.chooses_state()
    }

    pub fn chooses_state(&self) -> bool {
        self.state.is_some()
    }

    /// In nanoseconds.
    pub fn range(&self) -> Option<Range<u64>> {
        self.from.or(self.to).map(|_| self.from.unwrap_or(0)..self.to.unwrap_or(u64::MAX))
    }

    /// Why no sample passes.
    pub fn explain(&self, rejections: &Rejections) -> NothingChosen {
        let states = self.state.iter().filter_map(StateName::to_possible_value);
        rejections.explain(|kind| match kind {
            FilterKind::Label => {
                self.labels.iter().map(|(key, value)| format!("{key}={value}")).collect()
            }
            FilterKind::State | FilterKind::JavaWait => {
                states.map(|it| it.get_name().into()).collect()
            }
            FilterKind::Process => self.processes.clone(),
            FilterKind::Thread => self.threads.clone(),
            FilterKind::Time => Vec::new(),
            FilterKind::Function => self.functions.clone(),
        })
    }

    pub fn chooses_functions(&self) -> bool {
        !self.functions.is_empty()
    }

    pub fn keeps_process(&self, pid: u32, command: &str) -> bool {
        let program = program_of(command);
        // A pattern for a program's name is not to match the arguments by chance.
        let mut for_whole = self
            .processes
            .iter()
            .filter(|name| is_title(command) || name.contains([' ', ELLIPSIS]));
        for_whole.any(|pattern| matches(pattern, command))
            || keeps(&self.processes, &[&pid.to_string(), program, file_name(program)])
    }

    pub fn keeps_thread(&self, tid: u32, name: &str) -> bool {
        keeps(&self.threads, &[&tid.to_string(), name])
    }

    pub fn keeps_function(&self, name: &str) -> bool {
        !self.chooses_functions() || names_function(&self.functions, name)
    }

    pub fn keeps_labels(&self, details: &Details) -> bool {
        let has_value_for = |key: &String| {
            let mut patterns = self.labels.iter().filter(|(other, _)| other == key);
            let value = details.value(key);
            value.is_some_and(|value| patterns.any(|(_, pattern)| matches(pattern, value)))
        };
        self.labels.iter().all(|(key, _)| has_value_for(key))
    }

    pub fn keeps_state(&self, details: &Details) -> bool {
        self.state.is_none_or(|state| match state {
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
}

fn key_and_value(label: &str) -> Result<(String, String), &'static str> {
    let (key, value) = label.split_once('=').ok_or("expected KEY=VALUE, such as screen=home")?;
    Ok((key.into(), value.into()))
}

fn nanoseconds(seconds: &str) -> Result<u64, &'static str> {
    let seconds = seconds.parse().ok().filter(|s: &f64| s.is_finite() && *s >= 0.0);
    seconds.map(|s| (s * 1e9).round() as u64).ok_or("expected a number of seconds, such as 1.5")
}

/// By custom, a title begins with the program's name and a colon.
fn is_title(command: &str) -> bool {
    command[program_of(command).len()..].starts_with(':')
}

/// The shortest name by which `--process` tells it from others.
pub fn process_name(command: &str) -> &str {
    if is_title(command) { command } else { file_name(program_of(command)) }
}

/// A C++ function or a Java method answers to its name with or without its parameters.
pub fn names_function(patterns: &[String], name: &str) -> bool {
    let mut stems = name.match_indices('(').map(|(at, _)| &name[..at]).chain([name]);
    stems.any(|stem| patterns.iter().any(|pattern| matches(pattern, stem)))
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
