//! Stands in for the command towards whoever started the recorder: passes each signal on, follows
//! stops, and reaps the orphans that a container's first process inherits.

use std::time::Duration;

use libc::{SIGCHLD, SIGCONT, pid_t};
use nix::unistd::{Pid, getpgid, getpgrp, getpid, getppid};
use stackbeat_engine::signals::{SignalInfo, child_change, take_signal};
use stackbeat_sampler::{Errno, Nanos, SignalSet, sys};

use super::group_probe::GroupSignalProbe;
use super::signals::{self, STOPS};
use super::stop;
use crate::output::tell;

/// A sender can take this long to get through a group, as a service manager does through a cgroup.
const PATIENCE: Duration = Duration::from_millis(20);
/// How often the probes are looked after.
const ROUND_NS: Nanos = Nanos::from_secs(1);
/// These keep a flood of signals from holding up those that have been taken.
const MAX_BATCH: usize = 4096;
const MAX_PROBES: usize = 8;
/// How long a queued signal waits for room, in steps of a millisecond.
const QUEUE_PATIENCE_MS: u32 = 100;

pub struct Relay {
    command: pid_t,
    probe: GroupSignalProbe,
    /// A probe in a group of its own, which is started once the command has left ours.
    outside_probe: Option<GroupSignalProbe>,
    /// What came before the command existed, and so has missed it whatever the probe says.
    early: SignalSet,
    /// The pid of the last stop's lookout, whose SIGCONT is meant for us alone.
    lookout: Option<pid_t>,
}

impl Relay {
    pub fn new(command: pid_t, probe: GroupSignalProbe, early: SignalSet) -> Self {
        Self { command, probe, outside_probe: None, early, lookout: None }
    }

    /// Leaves the command unreaped. Every signal must be blocked in every thread.
    pub fn run_until_end(mut self) {
        loop {
            match take_signal(signals::ALL, ROUND_NS) {
                None => self.look_after_probes(),
                first => self.pass_on(first),
            }
            while let Some(change) = child_change(None, libc::WEXITED | libc::WNOWAIT) {
                if change.pid == self.command {
                    // What is still pending came in its lifetime, and may be from it.
                    return self.pass_on(None);
                }
                child_change(Some(change.pid), libc::WEXITED);
            }
            // A continue comes first, since it may be meant to end this very stop.
            if !SignalSet::pending().has(SIGCONT)
                && let Some(change) = child_change(Some(self.command), libc::WSTOPPED)
            {
                self.lookout = stop::follow(self.command, change.status);
            }
        }
    }

    /// A signal to a probe alone, as from `killall cat`, must not be taken for a later one.
    fn look_after_probes(&mut self) {
        if self.outside_probe.is_none() && self.commands_group() != getpgrp().as_raw() {
            self.outside_probe = Some(GroupSignalProbe::start(true));
        }
        let mut probes = std::iter::once(&mut self.probe).chain(&mut self.outside_probe);
        if probes.any(GroupSignalProbe::has_news) {
            self.pass_on_after_asking(None, true);
        }
    }

    /// Passes on `first`, and all signals that are pending.
    fn pass_on(&mut self, first: Option<SignalInfo>) {
        self.pass_on_after_asking(first, false);
    }

    fn pass_on_after_asking(&mut self, first: Option<SignalInfo>, must_ask: bool) {
        let mut batch = Vec::new();
        first.into_iter().for_each(|info| add(&mut batch, info));
        add_pending(&mut batch);
        let (mut for_group, mut for_all) = (None, None);
        if must_ask || batch.iter().any(may_be_for_group) {
            std::thread::sleep(PATIENCE);
            for_group = self.ask_probe(&mut batch);
            for_all = self.outside_probe.as_mut().and_then(GroupSignalProbe::take);
        }
        for info in &batch {
            if !may_be_for_group(info) {
                self.deliver(info, false);
                continue;
            }
            // A service manager has signalled every process, the command among them.
            let has_seen = |set: Option<SignalSet>| set.is_some_and(|set| set.has(info.signal));
            if has_seen(for_group) && has_seen(for_all) {
                continue;
            }
            // With no probe, a command's signal may have been for its group, which our parent is not in.
            if for_group.is_none() && signals::sender(info) == self.command {
                continue;
            }
            // With no probe: a terminal signals the whole group, and most processes do not.
            let is_from_terminal = info.code == libc::SI_KERNEL && KEYBOARD.has(info.signal);
            let is_for_group = for_group.map_or(is_from_terminal, |set| set.has(info.signal));
            self.deliver(info, is_for_group && !self.early.has(info.signal));
        }
        self.early = SignalSet::EMPTY;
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

    /// 0 for a group outside our pid namespace, and -1 if the kernel will not say.
    fn commands_group(&self) -> pid_t {
        getpgid(Some(Pid::from_raw(self.command))).map_or(-1, Pid::as_raw)
    }

    fn deliver(&self, info: &SignalInfo, is_for_group: bool) {
        let (us, parent) = (getpid().as_raw(), getppid().as_raw());
        let (our_group, its_group) = (getpgrp().as_raw(), self.commands_group());
        let sender = signals::sender(info);
        let target = match is_for_group {
            true if its_group == our_group => return,
            // In our place the command would have led the group already, and so not have left it.
            true if (our_group, its_group) == (us, self.command) => -its_group,
            true if sender == self.command => return,
            true => self.command,
            false if sender == us || Some(sender) == self.lookout => return,
            // The command means its parent, as when an X server says that it is ready.
            false if sender == self.command && parent != 0 => parent,
            false => self.command,
        };
        send(target, info);
    }
}

/// What a terminal sends to its foreground group.
const KEYBOARD: SignalSet = STOPS.with(libc::SIGINT).with(libc::SIGQUIT).with(libc::SIGWINCH);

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

/// A queued signal keeps its value and its sender. The kernel lets no other kind name its sender.
fn send(target: pid_t, info: &SignalInfo) {
    let signal = info.signal;
    if info.code >= 0 || info.code == libc::SI_TKILL {
        // The kernel reads the number as signed, and so a negative one still names a group.
        let _ = sys::signal_process(target as u32, signal);
        return;
    }
    let arguments = [target as usize, signal as usize, std::ptr::from_ref(info) as usize];
    for _ in 0..QUEUE_PATIENCE_MS {
        // SAFETY: the kernel only reads `info`, which is as large as a `siginfo_t`.
        if unsafe { sys::call(libc::SYS_rt_sigqueueinfo, arguments) } != Err(Errno(libc::EAGAIN)) {
            return;
        }
        sys::sleep(Nanos::from_millis(1));
    }
    tell(&format!("signal {signal} was lost, since as many are pending as `ulimit -i` allows"));
}
