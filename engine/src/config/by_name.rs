//! Options as text: the one table of their names and syntax.
//!
//! Java sets them one at a time, and the agent gives them in a list, which `list.rs` reads. What only
//! a program can supply, such as a thread for the logger, has no name.

use std::ffi::c_int;
use std::str::FromStr;
use std::time::Duration;

use super::quantity::decimal;
use super::{Config, INTERVALS, STANDARD_SIGNALS, Unwind, Wall};
use crate::Error;
use crate::budget::Budget;
use crate::error::check_limit;
use Setter::{Switch, Value};

#[derive(Clone, Copy)]
pub(super) enum Setter {
    /// Takes `true` or `false`. In a list, the name alone means `true`.
    Switch(fn(&mut Config, bool)),
    Value(fn(&mut Config, &str) -> Result<(), Problem>),
}

pub(super) const OPTIONS: [(&str, Setter); 18] = [
    ("rate", Value(|it, text| whole(text).map(|hz| (it.rate, it.interval) = (hz, None)))),
    ("sampling_interval_ms", Value(|it, text| interval(text).map(|ms| it.interval = Some(ms)))),
    ("clock", Value(|it, text| clocks(text).map(|on| (it.cpu_clock, it.wall_clock) = on))),
    ("cpu_clock", Switch(|it, on| it.cpu_clock = on)),
    ("wall_clock", Switch(|it, on| it.wall_clock = on)),
    ("wall", Value(|it, text| wall(text).map(|mode| it.wall = mode))),
    ("wall_all_threads", Switch(|it, on| it.wall_all_threads = on)),
    ("precise", Switch(|it, on| it.precise = on)),
    ("unwind", Value(|it, text| unwind(text).map(|way| it.unwind = way))),
    ("copy_bytes", Value(|it, text| whole(text).map(|bytes| it.copy_bytes = bytes))),
    ("signal", Value(|it, text| signal(text).map(|number| it.signal = Some(number)))),
    ("max_depth", Value(|it, text| whole(text).map(|frames| it.max_depth = frames))),
    ("slots", Value(|it, text| whole(text).map(|slots| it.slots = slots))),
    ("thread_detect_interval_ms", Value(|it, text| time(text).map(|ms| it.detect_interval = ms))),
    ("discover_threads", Switch(|it, on| it.discover_threads = on)),
    ("follow_new_threads", Switch(|it, on| it.follow_new_threads = on)),
    ("arguments", Switch(|it, on| it.arguments = on)),
    ("budget_percent", Value(|it, text| budget(text).map(|most| it.budget_percent = Some(most)))),
];

/// The names that [`Config::set`] takes.
pub fn names() -> impl Iterator<Item = &'static str> {
    OPTIONS.iter().map(|&(name, _)| name)
}

/// Why a value was refused.
pub(super) enum Problem {
    /// What it should have been, worded to follow "must be".
    Expected(&'static str),
    Limit(Error),
}

impl Problem {
    pub(super) fn describe(self, name: &str, value: &str) -> String {
        match self {
            Self::Expected(syntax) => format!("{name} must be {syntax}, not {value:?}"),
            Self::Limit(error) => error.to_string(),
        }
    }
}

impl Setter {
    pub(super) fn apply(self, config: &mut Config, value: &str) -> Result<(), Problem> {
        match self {
            Switch(set) => set(config, parsed(value, "true or false")?),
            Value(set) => set(config, value)?,
        }
        config.check_limits().map_err(Problem::Limit)
    }
}

impl Config {
    /// Sets one option and checks its limits. [`check`](Self::check) finds options that are at odds.
    /// The error is a message for the user.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let option = OPTIONS.iter().find(|&&(known, _)| known == name);
        let (_, setter) = option.ok_or_else(|| no_such_option(name, names().collect()))?;
        setter.apply(self, value).map_err(|problem| problem.describe(name, value))
    }
}

pub(super) fn no_such_option(given: &str, names: Vec<&str>) -> String {
    format!("\"{given}\" is no option; the options are {}", names.join(", "))
}

fn parsed<T: FromStr>(text: &str, syntax: &'static str) -> Result<T, Problem> {
    text.parse().map_err(|_| Problem::Expected(syntax))
}

fn whole<T: FromStr>(text: &str) -> Result<T, Problem> {
    parsed(text, "a whole number")
}

/// A negative number of milliseconds becomes zero, which the limits refuse.
fn time(text: &str) -> Result<Duration, Problem> {
    whole::<i64>(text).map(|ms| Duration::from_millis(ms.max(0) as u64))
}

/// The shortest interval is no whole number of milliseconds, so the limits are given in that unit.
fn interval(text: &str) -> Result<Duration, Problem> {
    let (ms, most_ms) = (whole(text)?, INTERVALS.end().as_millis() as u64);
    check_limit("the sampling interval in ms", ms, 1, most_ms).map_err(Problem::Limit)?;
    Ok(Duration::from_millis(ms))
}

/// Whether the CPU clock is on, and whether the wall clock is.
fn clocks(text: &str) -> Result<(bool, bool), Problem> {
    match text {
        "cpu" => Ok((true, false)),
        "wall" => Ok((false, true)),
        "both" => Ok((true, true)),
        _ => Err(Problem::Expected("cpu, wall or both")),
    }
}

fn wall(text: &str) -> Result<Wall, Problem> {
    match text {
        "quiet" => Ok(Wall::Quiet),
        "timers" => Ok(Wall::Timers),
        _ => Err(Problem::Expected("quiet or timers")),
    }
}

fn unwind(text: &str) -> Result<Unwind, Problem> {
    match text {
        "auto" => Ok(Unwind::Auto),
        "fp" => Ok(Unwind::FramePointers),
        "copy" => Ok(Unwind::Copy),
        _ => Err(Problem::Expected("auto, fp or copy")),
    }
}

fn signal(text: &str) -> Result<c_int, Problem> {
    match STANDARD_SIGNALS.iter().find(|&&(name, _)| name == text) {
        Some(&(_, number)) => Ok(number),
        None => parsed(text, "SIGPROF, SIGVTALRM, SIGURG, SIGWINCH, SIGUSR1, SIGUSR2 or a number"),
    }
}

fn budget(text: &str) -> Result<f64, Problem> {
    let percent = decimal(text).filter(|&percent| Budget::new(percent).is_ok());
    percent.ok_or(Problem::Expected("above 0 and at most 100"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_changes_its_own_field_and_no_other() {
        type Change = fn(&mut Config);
        let cases: [(&str, &str, Change); 18] = [
            ("rate", "250", |it| it.rate = 250),
            ("sampling_interval_ms", "2000", |it| it.interval = Some(Duration::from_secs(2))),
            ("clock", "wall", |it| (it.cpu_clock, it.wall_clock) = (false, true)),
            ("cpu_clock", "false", |it| it.cpu_clock = false),
            ("wall_clock", "true", |it| it.wall_clock = true),
            ("wall", "timers", |it| it.wall = Wall::Timers),
            ("wall_all_threads", "true", |it| it.wall_all_threads = true),
            ("precise", "true", |it| it.precise = true),
            ("unwind", "fp", |it| it.unwind = Unwind::FramePointers),
            ("copy_bytes", "4096", |it| it.copy_bytes = 4096),
            ("signal", "SIGVTALRM", |it| it.signal = Some(libc::SIGVTALRM)),
            ("max_depth", "7", |it| it.max_depth = 7),
            ("slots", "9", |it| it.slots = 9),
            ("thread_detect_interval_ms", "5", |it| it.detect_interval = Duration::from_millis(5)),
            ("discover_threads", "true", |it| it.discover_threads = true),
            ("follow_new_threads", "false", |it| it.follow_new_threads = false),
            ("arguments", "true", |it| it.arguments = true),
            ("budget_percent", "0.5", |it| it.budget_percent = Some(0.5)),
        ];
        assert_eq!(Vec::from_iter(names()), cases.map(|(name, ..)| name));
        for (name, value, change) in cases {
            let (mut config, mut expected) = (Config::default(), Config::default());
            config.set(name, value).unwrap();
            change(&mut expected);
            assert_eq!(format!("{config:?}"), format!("{expected:?}"), "{name}");
        }
    }
}
