//! Options in one list, such as `file=app.ring,ring=16M,rate=200,precise`, as the agent is given them.
//!
//! A list has the options [by name](super::by_name), and also those that a program would make calls
//! for: the tracers, where the trace goes, and when it ends.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::by_name::{self, Problem, Setter};
use super::tracers::{HOTSPOT, Tracers};
use super::{Config, DEFAULT_FILE, quantity};
use crate::buffers::Destination;
use Setter::{Switch, Value};

/// A path need not be UTF-8, so this option has no setter.
const FILE: &str = "file";
const OPTIONS: [(&str, Setter); 9] = [
    ("ring", Value(|it, text| size(text).map(|bytes| destination(it).ring = Some(bytes)))),
    ("keep", Value(|it, text| time(text).map(|time| destination(it).keep = Some(time)))),
    ("in_memory", Switch(|it, on| destination(it).in_memory = on)),
    ("rotate", Value(|it, text| time(text).map(|time| destination(it).rotate = Some(time)))),
    ("max_size", Value(|it, text| size(text).map(|bytes| destination(it).max_size = Some(bytes)))),
    ("max_age", Value(|it, text| time(text).map(|time| destination(it).max_age = Some(time)))),
    ("duration", Value(|it, text| time(text).map(|time| it.duration = Some(time)))),
    ("tracers", Value(|it, text| tracers(text).map(|set| it.tracers = set))),
    ("standby", Switch(|it, on| it.standby = on)),
];

impl Config {
    /// The defaults, changed by options that are joined by commas. The error is a message for the
    /// user, and names the option.
    ///
    /// With no code to say otherwise, the trace goes to [`DEFAULT_FILE`], the wall clock samples every
    /// thread, and the tracers include [`HOTSPOT`], which a front with no such JVM must take out.
    pub fn parse(list: &[u8]) -> Result<Self, String> {
        let mut config =
            Self { wall_all_threads: true, tracers: Tracers::NATIVE | HOTSPOT, ..Self::default() };
        for option in list.split(|&byte| byte == b',').filter(|option| !option.is_empty()) {
            config.apply(option)?;
        }
        if config.standby && (config.destination.is_some() || config.duration.is_some()) {
            return Err(
                "standby takes no file, ring, rotation or duration; `record -p` has those".into()
            );
        }
        match destination(&mut config).conflict() {
            Some(conflict) => Err(conflict.into()),
            None => Ok(config),
        }
    }

    fn apply(&mut self, option: &[u8]) -> Result<(), String> {
        let text = String::from_utf8_lossy(option);
        let (name, value) = text.split_once('=').unwrap_or((&text, ""));
        if name == FILE {
            let path = option.get(FILE.len() + 1..).filter(|path| !path.is_empty());
            let path = path.ok_or("file must be a path, not \"\"")?;
            destination(self).file = OsStr::from_bytes(path).into();
            return Ok(());
        }
        let options = || by_name::OPTIONS.iter().chain(&OPTIONS);
        let Some(&(_, setter)) = options().find(|&&(known, _)| known == name) else {
            let names = [FILE].into_iter().chain(options().map(|&(known, _)| known));
            return Err(by_name::no_such_option(&text, names.collect()));
        };
        let value = if matches!((setter, value), (Switch(_), "")) { "true" } else { value };
        setter.apply(self, value).map_err(|problem| match problem {
            Problem::Limit(error) => format!("{text}: {error}"),
            syntax => syntax.describe(name, value),
        })
    }
}

fn destination(config: &mut Config) -> &mut Destination {
    config.destination.get_or_insert_with(|| Destination {
        file: DEFAULT_FILE.into(),
        saves_interrupted_ring: true,
        ..Destination::default()
    })
}

fn size(text: &str) -> Result<u64, Problem> {
    quantity::size(text).ok_or(Problem::Expected(quantity::SIZE_SYNTAX))
}

fn time(text: &str) -> Result<Duration, Problem> {
    quantity::time(text).ok_or(Problem::Expected(quantity::TIME_SYNTAX))
}

fn tracers(text: &str) -> Result<Tracers, Problem> {
    match text {
        "java" => Ok(HOTSPOT),
        "native" => Ok(Tracers::NATIVE),
        "both" => Ok(Tracers::NATIVE | HOTSPOT),
        _ => Err(Problem::Expected("java, native or both")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn destination_in(list: &[u8]) -> Destination {
        Config::parse(list).unwrap().destination.unwrap()
    }

    #[test]
    fn a_list_takes_any_path_and_bare_switches_and_its_later_options_win() {
        let list = b"file=a,precise,sampling_interval_ms=1,,rate=200,signal=27,tracers=native,file=\xff=.sbt";
        assert_eq!(destination_in(list).file, OsStr::from_bytes(b"\xff=.sbt"));
        let config = Config::parse(list).unwrap();
        let (settings, _) = config.check().unwrap();
        assert_eq!(
            (settings.interval_ns.0, settings.signal, config.precise),
            (5_000_000, 27, true)
        );
        assert_eq!(destination_in(b"").file, OsStr::new("stackbeat.sbt"));
    }

    #[test]
    fn the_options_of_a_destination_come_in_any_order() {
        let seconds = |count| Some(Duration::from_secs(count));
        let ring = destination_in(b"in_memory,keep=30s,ring=2M");
        assert_eq!((ring.ring, ring.keep, ring.in_memory), (Some(2 << 20), seconds(30), true));
        let series = destination_in(b"max_age=1h,rotate=1m,max_size=1G");
        assert_eq!(
            (series.rotate, series.max_age, series.max_size),
            (seconds(60), seconds(3600), Some(1 << 30))
        );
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
            ("max_depth=0", "max_depth=0: the depth must be from 1 to 16384 frames"),
            ("tracers=perl", "tracers must be java, native or both"),
            ("ring=1K", "ring=1K: the bytes in a ring must be from 65536 to "),
            ("ring", "ring must be a number of bytes, or one with K, M or G, not \"\""),
            ("ring=1M,keep=1ms", "keep=1ms: the ms that a ring keeps must be from 100 to "),
            ("rotate=1ms", "rotate=1ms: the ms in a rotation's period must be from 100 to "),
            ("rotate=1s,max_size=1", "max_size=1: the bytes of files that are kept must be"),
            ("rotate=1s,max_age=1ms", "max_age=1ms: the ms that files are kept must be"),
            ("duration=30", "duration must be a number with ms, s, m, h or d, not \"30\""),
            ("duration=0s", "duration=0s: the ms that profiling lasts must be from 1 to "),
            ("rotate=1s,ring=1M", "ring and rotate exclude each other"),
            ("standby,file=a", "standby takes no file"),
            ("keep=1s", "keep needs ring"),
            ("in_memory", "in_memory needs ring"),
            ("max_size=1M", "max_size needs rotate"),
            ("max_age=1d", "max_age needs rotate"),
            ("budget_percent=NaN", "budget_percent must be above 0 and at most 100"),
        ] {
            let message = Config::parse(list.as_bytes()).unwrap_err();
            assert!(message.contains(cause), "{list}: {message}");
        }
    }
}
