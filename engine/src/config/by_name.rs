//! Options as text: the one table of their names and syntax.
//!
//! Java sets them one at a time, and the agent gives a list such as `file=app.sbt,rate=200,precise`.
//! What only a program can supply, such as a ring or a thread for the logger, has no name here.

use std::ffi::{OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;
use std::time::Duration;

use super::{Config, DEFAULT_FILE, INTERVALS, STANDARD_SIGNALS, Unwind, Wall};
use crate::Error;
use crate::budget::Budget;
use crate::error::check_limit;
use Setter::{Switch, Value};

#[derive(Clone, Copy)]
enum Setter {
    /// Takes `true` or `false`. In a list, the name alone means `true`.
    Switch(fn(&mut Config, bool)),
    Value(fn(&mut Config, &str) -> Result<(), Problem>),
}

const OPTIONS: [(&str, Setter); 17] = [
    ("rate", Value(|it, text| whole(text).map(|hz| (it.rate, it.interval) = (hz, None)))),
    ("sampling_interval_ms", Value(|it, text| interval(text).map(|ms| it.interval = Some(ms)))),
    ("clock", Value(|it, text| clocks(text).map(|on| (it.cpu_clock, it.wall_clock) = on))),
    ("cpu_clock", Switch(|it, on| it.cpu_clock = on)),
    ("wall_clock", Switch(|it, on| it.wall_clock = on)),
    ("wall", Value(|it, text| wall(text).map(|mode| it.wall = mode))),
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

fn setter(name: &str) -> Option<Setter> {
    OPTIONS.iter().find(|&&(known, _)| known == name).map(|&(_, setter)| setter)
}

/// Why a value was refused.
enum Problem {
    /// What it should have been, worded to follow "must be".
    Expected(&'static str),
    Limit(Error),
}

impl Config {
    /// Sets one option and checks its limits. [`check`](Self::check) finds options that are at odds.
    /// The error is a message for the user.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let outcome = match setter(name).ok_or_else(|| no_such_option(name, value))? {
            Switch(set) => parsed(value, "true or false").map(|on| set(self, on)),
            Value(set) => set(self, value),
        };
        match outcome {
            Ok(()) => self.check_limits().map_err(|error| error.to_string()),
            Err(Problem::Expected(syntax)) => {
                Err(format!("{name} must be {syntax}, not {value:?}"))
            }
            Err(Problem::Limit(error)) => Err(error.to_string()),
        }
    }

    /// The defaults, changed by options that are joined by commas. The trace goes to `file=PATH`,
    /// which need not be UTF-8, or else to [`DEFAULT_FILE`].
    pub fn parse(list: &[u8]) -> Result<Self, String> {
        let mut config = Self::default();
        let mut file = OsStr::new(DEFAULT_FILE);
        for option in list.split(|&byte| byte == b',').filter(|option| !option.is_empty()) {
            let text = String::from_utf8_lossy(option);
            match text.split_once('=').unwrap_or((&text, "")) {
                ("file", "") => return Err("file must be a path, not \"\"".into()),
                ("file", _) => file = OsStr::from_bytes(&option["file=".len()..]),
                (name, "") if matches!(setter(name), Some(Switch(_))) => {
                    config.set(name, "true")?
                }
                (name, value) => config.set(name, value)?,
            }
        }
        config.files.push(file.into());
        Ok(config)
    }
}

fn no_such_option(name: &str, value: &str) -> String {
    let equals = if value.is_empty() { "" } else { "=" };
    let names = Vec::from_iter(names()).join(", ");
    format!("\"{name}{equals}{value}\" is no option; the options are file, {names}")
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

/// Reads `2`, `0.5` or, as Java writes a small number, `5.0E-4`. The standard parser of floats
/// would add 14 KiB to the library.
fn decimal(text: &str) -> Option<f64> {
    let (number, exponent) = text.split_once('E').unwrap_or((text, "0"));
    let (units, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u64 = format!("{units}{fraction}").parse().ok()?;
    let places =
        i32::from(u8::try_from(fraction.len()).ok()?) - i32::from(exponent.parse::<i8>().ok()?);
    Some(digits as f64 / 10_f64.powi(places))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_changes_its_own_field_and_no_other() {
        type Change = fn(&mut Config);
        let cases: [(&str, &str, Change); 17] = [
            ("rate", "250", |it| it.rate = 250),
            ("sampling_interval_ms", "2000", |it| it.interval = Some(Duration::from_secs(2))),
            ("clock", "wall", |it| (it.cpu_clock, it.wall_clock) = (false, true)),
            ("cpu_clock", "false", |it| it.cpu_clock = false),
            ("wall_clock", "true", |it| it.wall_clock = true),
            ("wall", "timers", |it| it.wall = Wall::Timers),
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

    #[test]
    fn a_list_takes_any_path_and_bare_switches_and_its_later_options_win() {
        let list = b"file=a,precise,sampling_interval_ms=1,,rate=200,signal=27,file=\xff=.sbt";
        let config = Config::parse(list).unwrap();
        assert_eq!(config.files, [OsStr::from_bytes(b"\xff=.sbt")]);
        let (settings, _) = config.check().unwrap();
        assert_eq!(
            (settings.interval_ns.0, settings.signal, config.precise),
            (5_000_000, 27, true)
        );
        assert_eq!(Config::parse(b"").unwrap().files, [OsStr::new("stackbeat.sbt")]);
    }

    #[test]
    fn a_decimal_is_read_as_the_standard_parser_reads_it() {
        for text in ["2", "100.0", "99.5", ".25", "5.0E-4", "1E1", "", ".", "1.2.3", "1E", "1%"] {
            assert_eq!(decimal(text), text.parse().ok(), "{text}");
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (list, cause) in [
            ("speed=9", "\"speed=9\" is no option; the options are file, rate, "),
            ("file=", "file must be a path"),
            ("rate", "rate must be a whole number, not \"\""),
            ("rate=10001", "the rate must be from 1 to 10000 Hz, not 10001"),
            ("sampling_interval_ms=0", "interval in ms must be from 1 to 10000, not 0"),
            ("thread_detect_interval_ms=-1", "detection interval must be from 1 ms to 1 hour"),
            ("slots=0", "from 1 to 4096 slots, not 0"),
            ("clock=gpu", "clock must be cpu, wall or both, not \"gpu\""),
            ("precise=yes", "precise must be true or false, not \"yes\""),
            ("signal=SIGKILL", "signal must be SIGPROF, "),
            ("signal=9", "signal 9 cannot be used for sampling"),
            ("budget_percent=NaN", "budget_percent must be above 0 and at most 100"),
        ] {
            let message = Config::parse(list.as_bytes()).unwrap_err();
            assert!(message.contains(cause), "{list}: {message}");
        }
    }
}
