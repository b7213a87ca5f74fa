//! What a sample says beside its stack: its thread's labels and state.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use stackbeat_format::read::{PackedTrace, Sample};
use stackbeat_format::{Clock, ThreadState};

use super::Profile;
use crate::java::waits::JavaWait;
use crate::text::{duration, printable};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Details {
    /// In the order of their keys, which differ.
    pub labels: Box<[(Box<str>, Box<str>)]>,
    pub state: NamedState,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NamedState {
    Running,
    Runnable,
    Blocked {
        /// Its name, if the thread was in one.
        system_call: Option<String>,
        /// It is unknown until the sample's frames have names.
        wait: Option<JavaWait>,
    },
    Stopped,
    #[default]
    Unknown,
}

impl Details {
    pub fn of(trace: &PackedTrace, sample: &Sample) -> Self {
        let pairs = sample.labels.iter().flat_map(|id| &trace.label_sets[&id.get()].pairs);
        let pairs = pairs.map(|(key, value)| (printable(key).into(), printable(value).into()));
        let labels = BTreeMap::from_iter(pairs).into_iter().collect();
        let state = match sample.clock {
            Clock::Cpu => NamedState::Running,
            _ => NamedState::new(sample.state, &trace.session.arch),
        };
        Self { labels, state }
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.labels.iter().find(|(known, _)| **known == *key).map(|(_, value)| &**value)
    }

    /// `key=value`, or `[no key]`.
    pub fn label(&self, key: &str) -> String {
        self.value(key).map_or_else(|| format!("[no {key}]"), |value| format!("{key}={value}"))
    }

    /// Each label as `key=value`.
    pub fn pairs(&self) -> Vec<String> {
        self.labels.iter().map(|(key, value)| format!("{key}={value}")).collect()
    }
}

impl NamedState {
    /// `arch` is the architecture that was recorded, which need not be this machine's.
    pub fn new(state: ThreadState, arch: &str) -> Self {
        match state {
            ThreadState::Running => Self::Running,
            ThreadState::Runnable => Self::Runnable,
            ThreadState::Stopped => Self::Stopped,
            ThreadState::Blocked { system_call } => {
                let system_call = system_call.map(|number| system_call_name(number, arch));
                Self::Blocked { system_call, wait: None }
            }
            _ => Self::Unknown,
        }
    }

    pub fn word(&self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Runnable => "runnable",
            Self::Blocked { .. } => "blocked",
            Self::Stopped => "stopped",
            Self::Unknown => "unknown",
        }
    }

    pub fn system_call(&self) -> Option<&str> {
        if let Self::Blocked { system_call, .. } = self { system_call.as_deref() } else { None }
    }

    pub fn wait(&self) -> Option<JavaWait> {
        if let Self::Blocked { wait, .. } = self { *wait } else { None }
    }

    /// Such as `blocked in futex (park)`.
    pub fn description(&self) -> String {
        match self {
            Self::Runnable => "runnable, waiting for a CPU".into(),
            _ => self.brief_description(),
        }
    }

    fn brief_description(&self) -> String {
        let call = self.system_call().map(|name| format!(" in {name}")).unwrap_or_default();
        let wait = self.wait().map(|wait| format!(" ({})", wait.title())).unwrap_or_default();
        format!("{}{call}{wait}", self.word())
    }
}

/// The weight of each state, heaviest first. It is empty if no state is known.
pub fn by_state(weights: impl Iterator<Item = (NamedState, u64)>) -> Vec<(NamedState, u64)> {
    let mut sums = BTreeMap::<NamedState, u64>::new();
    for (state, ns) in weights {
        let sum = sums.entry(state).or_default();
        *sum = sum.saturating_add(ns);
    }
    if sums.keys().all(|state| *state == NamedState::Unknown) {
        return Vec::new();
    }
    sums.into_iter().sorted_by_key(|&(_, ns)| Reverse(ns)).collect()
}

/// One line with the elapsed time in each state, for a report that has no table of them.
pub fn state_summary(profile: &Profile) -> Option<String> {
    if profile.clock != Clock::Wall {
        return None;
    }
    let states = by_state(profile.samples.iter().map(|sample| {
        match &profile.details[sample.details as usize].state {
            &NamedState::Blocked { wait, .. } => {
                (NamedState::Blocked { system_call: None, wait }, sample.weight_ns)
            }
            state => (state.clone(), sample.weight_ns),
        }
    }));
    let mut parts =
        states.iter().map(|(state, ns)| format!("{} {}", duration(*ns), state.brief_description()));
    (!states.is_empty()).then(|| format!("By state: {}", parts.join(", ")))
}

fn system_call_name(number: u32, arch: &str) -> String {
    let name = match arch {
        "x86_64" => syscalls::x86_64::Sysno::new(number as usize).map(|call| call.name()),
        "aarch64" => syscalls::aarch64::Sysno::new(number as usize).map(|call| call.name()),
        "arm" => syscalls::arm::Sysno::new(number as usize).map(|call| call.name()),
        _ => None,
    };
    name.map_or_else(|| format!("system call {number}"), Into::into)
}
