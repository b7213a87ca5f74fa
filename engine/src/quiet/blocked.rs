//! Reads a blocked thread's stack from outside, or reports that this cannot be done.

use stackbeat_format::Loss;
use stackbeat_sampler::Header;

use crate::entries::{DrainedSample, EntryWriter};
use crate::task::{Activity, Task, TaskProgress};

const HIDDEN_NOTE: &str = "some waits have their time but no stack: the kernel shows where a \
    thread waits only in a process that is dumpable (see PR_SET_DUMPABLE), and a signal would have \
    ended them early";

impl Task {
    /// The sample of the wait in which the thread showed that progress, and then that activity. It
    /// has no frames if the kernel hides them. `None` if the thread has moved on.
    pub fn read_wait(
        &mut self,
        (progress, activity): (Option<TaskProgress>, &Activity),
        header: Header,
        out: &mut EntryWriter,
    ) -> Option<DrainedSample> {
        let registers = match *activity {
            Activity::Blocked { registers, .. } if !out.is_refused(header.process) => registers,
            _ => {
                out.channel.losses().count(Loss::HiddenWaits);
                out.note(HIDDEN_NOTE);
                return Some(out.stackless(header));
            }
        };
        let walked = out.walk_blocked(header, registers)?;
        // If the thread ran during the walk, the stack may be a mixture. But then it would not be
        // just like one that was seen before.
        let fingerprint = walked.fingerprint();
        if !self.confirmed_stacks.contains(&fingerprint) {
            if !self.has_stood_still(progress, activity) {
                return None;
            }
            self.confirmed_stacks.rotate_right(1);
            self.confirmed_stacks[0] = fingerprint;
        }
        Some(walked)
    }
}
