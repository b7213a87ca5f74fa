//! After the command's end: waits for the processes that it left running, and stands in for those.

use std::ops::ControlFlow;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGQUIT, SIGTERM, pid_t};
use nix::unistd::{Pid, getpgid, getpgrp, getpid};
use stackbeat_engine::signals::SignalInfo;

use super::audience::{Audience, Batch};
use super::stand_in::StandIn;
use super::{descendants, signals};

pub struct Follower<'a> {
    stand_in: &'a mut StandIn,
    /// Whether all descendants are waited for, and not only a successor that the command named.
    follows_all: &'a AtomicBool,
    /// A child that was there at the last look. While it stays, `/proc` need not be read again.
    known_child: Option<pid_t>,
    is_supervised: bool,
    /// Under a supervisor, the successor, or else a daemon that has been the only child, as systemd guesses.
    sole_daemon: Option<pid_t>,
}

impl<'a> Follower<'a> {
    pub fn new(
        stand_in: &'a mut StandIn,
        follows_all: &'a AtomicBool,
        is_supervised: bool,
    ) -> Self {
        Self { stand_in, follows_all, known_child: None, is_supervised, sole_daemon: None }
    }

    /// `requests_to_end` are those that came while the command ran.
    pub fn run_until_end(mut self, mut requests_to_end: Batch) -> ControlFlow<()> {
        if self.stand_in.descendants.lock().main().is_some() {
            self.stand_in.probe_outside_too();
        }
        while self.has_any_to_wait_for() {
            self.pass_on(std::mem::take(&mut requests_to_end))?;
            // The signal for a child that has ended may have been taken already.
            let ended = descendants::ended_child();
            let batch = match ended {
                // What is still pending came in the child's lifetime, and may be from it.
                Some(_) => Some(self.stand_in.take_pending_signals()),
                None => self.stand_in.wait_for_signals(),
            };
            let batch = batch.unwrap_or_else(|| self.stand_in.look_after_probes());
            self.pass_on(batch)?;
            ended.into_iter().try_for_each(|child| self.reap(child))?;
        }
        ControlFlow::Break(())
    }

    /// A supervisor must hear of its daemon's failure at once, though workers may be left.
    fn reap(&mut self, child: pid_t) -> ControlFlow<()> {
        let status = self.stand_in.reap(child);
        let was_daemon = self.sole_daemon.take_if(|&mut daemon| daemon == child).is_some();
        let mut descendants = self.stand_in.descendants.lock();
        let is_last_word = was_daemon && descendants.main().is_none();
        if let Some(failure) = status.filter(|status| is_last_word && !status.success()) {
            descendants.fail_with(failure);
            return ControlFlow::Break(());
        }
        if self.is_supervised && self.sole_daemon.is_none() {
            self.known_child = None;
        }
        ControlFlow::Continue(())
    }

    fn has_any_to_wait_for(&mut self) -> bool {
        let mut descendants = self.stand_in.descendants.lock();
        if let Some(successor) = descendants.main() {
            self.sole_daemon = Some(successor).filter(|_| self.is_supervised);
            return true;
        }
        if !self.follows_all.load(Acquire) {
            return false;
        }
        if !self.known_child.is_some_and(|child| descendants.is_adopted(child)) {
            let children = descendants.eldest();
            self.known_child = children.first().map(|it| it.pid);
            let only_child = self.known_child.filter(|_| self.is_supervised && children.len() == 1);
            self.sole_daemon = self.sole_daemon.or(only_child);
        }
        drop(descendants);
        self.known_child.is_some() || {
            self.stand_in.end_probes();
            self.stand_in.descendants.lock().surely_remain()
        }
    }

    fn pass_on(&self, batch: Batch) -> ControlFlow<()> {
        batch.iter().try_for_each(|(info, audience)| self.answer(info, *audience))
    }

    /// A daemon has left the terminal and the job on purpose, so what is meant for those stays here.
    /// But a supervisor would kill it if the recorder left, so then it gets each request to end.
    fn answer(&self, info: &SignalInfo, audience: Audience) -> ControlFlow<()> {
        let is_for_job = audience == Audience::Group || info.code == libc::SI_KERNEL;
        let ends_job = signals::is_interruption(info)
            || (is_for_job
                && [SIGHUP, SIGQUIT].contains(&info.signal)
                && !signals::is_ignored(info.signal));
        match info.signal {
            // A service manager stops a service by whatever signal it is told to, and then waits for it.
            _ if audience == Audience::Service => {}
            SIGCHLD | SIGCONT => {}
            _ if signals::sender(info) == getpid().as_raw() => {}
            _ if self.stand_in.is_for_lost_parent(info) => {}
            _ if ends_job && self.is_supervised => return self.deliver(info, audience),
            _ if ends_job => return ControlFlow::Break(()),
            signal if is_for_job && signals::STOPS.has(signal) => {
                signals::raise_with_default_action(signal);
            }
            signal if is_for_job && signal != SIGTERM => {}
            _ => return self.deliver(info, audience),
        }
        ControlFlow::Continue(())
    }

    fn deliver(&self, info: &SignalInfo, audience: Audience) -> ControlFlow<()> {
        let mut descendants = self.stand_in.descendants.lock();
        let targets = match descendants.main() {
            Some(main) => vec![main],
            None => descendants.eldest().iter().map(|child| child.pid).collect(),
        };
        let has_it_already = |&target: &pid_t| {
            let group = getpgid(Some(Pid::from_raw(target)));
            audience == Audience::Group && group == Ok(getpgrp())
        };
        targets.iter().filter(|it| !has_it_already(it)).for_each(|&it| signals::send(it, info));
        // With only processes that `/proc` hides, nothing else would come of a request to end.
        match targets.is_empty() && info.signal == SIGTERM {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }
}
