//! Reads a blocked thread's stack from outside, or reports that this cannot be done.

use stackbeat_format::Loss;
use stackbeat_sampler::Header;

use crate::entries::{DrainedSample, EntryWriter};
use crate::task::{Activity, Task, TaskProgress};

const HIDDEN_NOTE: &str = "some waits have their time but no stack: the kernel shows where a \
    thread waits only in a process that is dumpable (see PR_SET_DUMPABLE), and a signal would have \
    ended them early";

/// The progress that a blocked thread showed, and then the place of its wait.
pub(super) type Sighting = (Option<TaskProgress>, Option<(u64, u64)>);

impl Task {
    /// The sample of the wait in which the thread showed that progress, and then that activity. It
    /// has no frames if the kernel hides them. `None` if the thread has moved on.
    pub fn read_wait(
        &mut self,
        (progress, activity): (Option<TaskProgress>, &Activity),
        header: Header,
        out: &mut EntryWriter,
    ) -> Option<DrainedSample> {
        let seen = (progress, activity.place());
        let registers = match *activity {
            Activity::Blocked { registers, .. } if !out.is_refused(header.process) => registers,
            _ => {
                out.channel.losses().count(Loss::HiddenWaits);
                out.note(HIDDEN_NOTE);
                return Some(self.confirm_labels(out.stackless(header), seen, out));
            }
        };
        let walked = out.walk_blocked(header, registers)?;
        // If the thread ran during the walk, the stack may be a mixture. But then it would not be
        // just like one that was seen before.
        let fingerprint = walked.fingerprint();
        if self.confirmed_stacks.contains(&fingerprint) {
            return Some(self.confirm_labels(walked, seen, out));
        }
        if !self.has_stood_still(progress, activity.place()) {
            return None;
        }
        self.confirmed_stacks.rotate_right(1);
        self.confirmed_stacks[0] = fingerprint;
        self.has_shown_labels |= walked.has_labels();
        Some(walked)
    }

    /// Labels are read later than a wait is seen, and a thread that has woken since may have others, or
    /// none. So the sample keeps them only if the thread has stood still. One that has never shown a
    /// label is not asked, which would take a system call.
    pub(super) fn confirm_labels(
        &mut self,
        mut sample: DrainedSample,
        (progress, place): Sighting,
        out: &EntryWriter,
    ) -> DrainedSample {
        self.has_shown_labels |= sample.has_labels();
        if self.has_shown_labels && !self.has_stood_still(progress, place) {
            sample.drop_labels();
            out.channel.losses().count(Loss::DroppedLabels);
        }
        sample
    }
}
