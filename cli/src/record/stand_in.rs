//! What the recorder needs to stand in for the command, and then for the processes that it leaves.

use std::process::ExitStatus;
use std::sync::Arc;

use libc::pid_t;
use stackbeat_engine::signals::SignalInfo;

use super::audience::{Batch, SignalSorter};
use super::descendants::SharedDescendants;
use super::notify::NotifyRelay;
use super::signals;

pub struct StandIn {
    pub descendants: SharedDescendants,
    sorter: SignalSorter,
    notify: Option<Arc<NotifyRelay>>,
}

impl StandIn {
    pub fn new(
        descendants: SharedDescendants,
        sorter: SignalSorter,
        notify: Option<Arc<NotifyRelay>>,
    ) -> Self {
        let mut stand_in = Self { descendants, sorter, notify };
        stand_in.with_probes(|_| ());
        stand_in
    }

    /// The probes are children too, and each use can replace them.
    fn with_probes<T>(&mut self, work: impl FnOnce(&mut SignalSorter) -> T) -> T {
        let result = work(&mut self.sorter);
        self.descendants.lock().helpers = self.sorter.probes();
        result
    }

    /// `None` at the end of a round, when it is time to [look after the probes](Self::look_after_probes).
    /// A child's change of state gives an empty batch.
    pub fn wait_for_signals(&mut self) -> Option<Batch> {
        self.with_probes(SignalSorter::wait)
    }

    pub fn look_after_probes(&mut self) -> Batch {
        self.with_probes(SignalSorter::look_after_probes)
    }

    pub fn take_pending_signals(&mut self) -> Batch {
        self.with_probes(SignalSorter::take_pending)
    }

    pub fn probe_outside_too(&mut self) {
        self.with_probes(SignalSorter::probe_outside_too);
    }

    pub fn end_probes(&mut self) {
        self.with_probes(|sorter| *sorter = SignalSorter::default());
    }

    /// Whether an orphan has signalled its parent. In a container, one that signals pid 1 means the command.
    pub fn is_for_lost_parent(&self, info: &SignalInfo) -> bool {
        std::process::id() != 1 && self.descendants.lock().is_adopted(signals::sender(info))
    }

    /// Its last messages go first, since they may name its successor or say why it failed.
    pub fn reap(&self, child: pid_t) -> Option<ExitStatus> {
        self.notify.iter().for_each(|notify| notify.pass_on_waiting(&self.descendants));
        self.descendants.lock().reap(child)
    }
}
