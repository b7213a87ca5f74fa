//! Takes the recorder's signals, and finds out who else has got each.

use std::time::Duration;

use libc::{SIGCHLD, SIGCONT, pid_t};
use stackbeat_engine::signals::{SignalInfo, take_signal};
use stackbeat_sampler::{Nanos, SignalSet, now_ns};

use super::group_probe::GroupSignalProbe;
use super::signals::{self, STOPS};

/// A sender can take this long to get through a group, as a service manager does through a cgroup.
const PATIENCE: Duration = Duration::from_millis(20);
/// How often the probes are looked after.
const ROUND_NS: Nanos = Nanos::from_secs(1);
/// These keep a flood of signals from holding up those that have been taken.
const MAX_BATCH: usize = 4096;
const MAX_PROBES: usize = 8;
/// What a terminal sends to its foreground group.
const KEYBOARD: SignalSet = STOPS.with(libc::SIGINT).with(libc::SIGQUIT).with(libc::SIGWINCH);

#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Recorder,
    /// The recorder's process group.
    Group,
    /// Every process, as when a service manager goes through a cgroup.
    Service,
    /// There is no probe to ask.
    Unknown,
}

pub type Batch = Vec<(SignalInfo, Audience)>;

/// Every signal must be blocked in every thread.
#[derive(Default)]
pub struct SignalSorter {
    probe: GroupSignalProbe,
    /// A probe in a group of its own, which is needed once a process has left ours.
    outside_probe: Option<GroupSignalProbe>,
    round_start_ns: Nanos,
}

impl SignalSorter {
    pub fn new(probe: GroupSignalProbe) -> Self {
        Self { probe, outside_probe: None, round_start_ns: now_ns() }
    }

    pub fn probe_outside_too(&mut self) {
        self.outside_probe.get_or_insert_with(|| GroupSignalProbe::start(true));
    }

    pub fn probes(&self) -> Vec<pid_t> {
        std::iter::once(&self.probe).chain(&self.outside_probe).filter_map(|it| it.pid()).collect()
    }

    /// The next signals; `None` at the end of each round, however many came in it.
    pub fn wait(&mut self) -> Option<Batch> {
        let left_ns = self.round_start_ns + ROUND_NS - now_ns();
        let first = (left_ns > Nanos::ZERO).then(|| take_signal(signals::ALL, left_ns)).flatten();
        if first.is_none() {
            self.round_start_ns = now_ns();
        }
        first.map(|first| self.sort(Some(first), false))
    }

    pub fn take_pending(&mut self) -> Batch {
        self.sort(None, false)
    }

    /// A signal to a probe alone, as from `killall cat`, must not be taken for a later one.
    pub fn look_after_probes(&mut self) -> Batch {
        let mut probes = std::iter::once(&mut self.probe).chain(&mut self.outside_probe);
        if probes.any(GroupSignalProbe::has_news) { self.sort(None, true) } else { Vec::new() }
    }

    fn sort(&mut self, first: Option<SignalInfo>, must_ask: bool) -> Batch {
        let mut batch = Vec::new();
        first.into_iter().for_each(|info| add(&mut batch, info));
        add_pending(&mut batch);
        let (mut for_group, mut for_all) = (None, None);
        if must_ask || batch.iter().any(may_be_for_group) {
            std::thread::sleep(PATIENCE);
            for_group = self.ask_probe(&mut batch);
            for_all = self.outside_probe.as_mut().and_then(GroupSignalProbe::take);
        }
        let audience = |info: &SignalInfo| {
            let has_seen = |set: Option<SignalSet>| set.map(|set| set.has(info.signal));
            match (has_seen(for_group), has_seen(for_all)) {
                _ if !may_be_for_group(info) => Audience::Recorder,
                (Some(true), Some(true)) => Audience::Service,
                (Some(true), _) => Audience::Group,
                (Some(false), _) => Audience::Recorder,
                (None, _) if is_from_keyboard(info) => Audience::Group,
                (None, _) => Audience::Unknown,
            }
        };
        batch.into_iter().map(|info| (info, audience(&info))).collect()
    }

    /// Adds to the batch until the probe has nothing that the batch lacks.
    fn ask_probe(&mut self, batch: &mut Vec<SignalInfo>) -> Option<SignalSet> {
        let mut for_group = SignalSet::EMPTY;
        for _ in 0..MAX_PROBES {
            add_pending(batch);
            match self.probe.take() {
                Some(SignalSet::EMPTY) => break,
                Some(more) => for_group.0 |= more.0,
                None => return Some(for_group).filter(|&set| set != SignalSet::EMPTY),
            }
        }
        Some(for_group)
    }
}

fn is_from_keyboard(info: &SignalInfo) -> bool {
    info.code == libc::SI_KERNEL && KEYBOARD.has(info.signal)
}

fn may_be_for_group(info: &SignalInfo) -> bool {
    matches!(info.code, libc::SI_USER | libc::SI_KERNEL)
}

fn add_pending(batch: &mut Vec<SignalInfo>) {
    let pending = std::iter::from_fn(|| take_signal(signals::ALL, Nanos::ZERO));
    pending.take(MAX_BATCH).for_each(|info| add(batch, info));
}

fn add(batch: &mut Vec<SignalInfo>, info: SignalInfo) {
    // A stop and a continue cancel each other, as they do in the probe.
    match info.signal {
        SIGCONT => batch.retain(|earlier| !STOPS.has(earlier.signal)),
        signal if STOPS.has(signal) => batch.retain(|earlier| earlier.signal != SIGCONT),
        // The kernel speaks of our own children, or of our own CPU time.
        SIGCHLD | libc::SIGXCPU if info.code > 0 => return,
        _ => {}
    }
    batch.push(info);
}
