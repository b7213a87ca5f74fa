//! Stands in for the command towards whoever started the recorder: passes each signal on, follows
//! stops, and reaps orphans.

use libc::{SIGCONT, SIGTERM, pid_t};
use nix::unistd::{Pid, getpgid, getpgrp, getpid, getppid};
use stackbeat_engine::signals::{SignalInfo, child_change};
use stackbeat_sampler::SignalSet;

use super::audience::{Audience, Batch};
use super::stand_in::StandIn;
use super::{descendants, signals, stop};

pub struct Relay<'a> {
    stand_in: &'a mut StandIn,
    command: pid_t,
    /// What came before the command existed, and so has missed it whatever the probe says.
    early: SignalSet,
    /// The pid of the last stop's lookout, whose SIGCONT is meant for us alone.
    lookout: Option<pid_t>,
    /// The last SIGINT and SIGTERM, which concern what the command leaves running too. Each is with
    /// the main process of its time.
    requests_to_end: Vec<(SignalInfo, Audience, Option<pid_t>)>,
}

impl<'a> Relay<'a> {
    pub fn new(stand_in: &'a mut StandIn, command: pid_t, early: SignalSet) -> Self {
        Self { stand_in, command, early, lookout: None, requests_to_end: Vec::new() }
    }

    /// Reaps the command, and returns the requests to end that what it leaves has yet to get.
    pub fn run_until_end(mut self) -> Batch {
        loop {
            let batch = self.stand_in.wait_for_signals().unwrap_or_else(|| {
                if self.commands_group() != getpgrp().as_raw() {
                    self.stand_in.probe_outside_too();
                }
                self.stand_in.look_after_probes()
            });
            self.pass_on(batch);
            while let Some(child) = descendants::ended_child() {
                // What is still pending came in the child's lifetime, and may be from it.
                let batch = self.stand_in.take_pending_signals();
                self.pass_on(batch);
                self.stand_in.reap(child);
                if child == self.command {
                    return self.unmet_requests();
                }
            }
            // A continue comes first, since it may be meant to end this very stop.
            if !SignalSet::pending().has(SIGCONT)
                && let Some(change) = child_change(Some(self.command), libc::WSTOPPED)
            {
                self.lookout = stop::follow(self.command, change.status);
            }
        }
    }

    /// A successor has had those of its own time in the command's place, unless they went to a group.
    fn unmet_requests(self) -> Batch {
        let successor = self.stand_in.descendants.lock().main();
        let is_unmet = |&(_, audience, main): &(_, Audience, Option<pid_t>)| {
            successor.is_none() || main != successor || audience == Audience::Group
        };
        self.requests_to_end.into_iter().filter(is_unmet).map(|it| (it.0, it.1)).collect()
    }

    fn pass_on(&mut self, batch: Batch) {
        for (info, audience) in batch {
            let sender = signals::sender(&info);
            let main = self.stand_in.descendants.lock().main();
            match audience {
                Audience::Service => {}
                // The command's signal may have been for its group, which our parent is not in.
                Audience::Unknown if sender == self.command => {}
                Audience::Group => self.deliver(&info, main, !self.early.has(info.signal)),
                _ if self.stand_in.is_for_lost_parent(&info) => continue,
                Audience::Recorder | Audience::Unknown => self.deliver(&info, main, false),
            }
            if (info.signal == SIGTERM || signals::is_interruption(&info)) && sender != self.command
            {
                self.requests_to_end.retain(|earlier| earlier.0.signal != info.signal);
                self.requests_to_end.push((info, audience, main));
            }
        }
        self.early = SignalSet::EMPTY;
    }

    /// 0 for a group outside our pid namespace, and -1 if the kernel will not say.
    fn commands_group(&self) -> pid_t {
        getpgid(Some(Pid::from_raw(self.command))).map_or(-1, Pid::as_raw)
    }

    fn deliver(&self, info: &SignalInfo, main: Option<pid_t>, is_for_group: bool) {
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
            false => main.unwrap_or(self.command),
        };
        signals::send(target, info);
    }
}
