//! What a sample's stacks are worth: whole, truncated, or absent on purpose.

use stackbeat_format::read::{Frame, PackedTrace, Sample, Stack};
use stackbeat_format::{Clock, NATIVE_TRACER, Outcome, ThreadState};

use crate::text::{counted, duration, percent};

/// The frame that stands for CPU time that no sample saw.
pub const UNSAMPLED: &str = "[unsampled]";
/// The frame that stands for elapsed time in which nobody looked at the thread.
pub const UNSEEN: &str = "[unseen]";
/// The frame that stands for the missing outer part of a stack.
pub const TRUNCATED: &str = "[truncated]";

/// The stacks that make up `sample`. A tracer that had nothing to do with the thread is left out,
/// unless no tracer found anything.
pub fn contributing<'a>(
    trace: &'a PackedTrace,
    sample: &Sample,
) -> impl Iterator<Item = &'a Stack> {
    let is_absent = |stack: &Stack| {
        stack.tracer != NATIVE_TRACER
            && matches!(stack.outcome, Outcome::Empty | Outcome::NoStackForThread)
    };
    let stacks = trace.stacks(sample);
    let all_absent = stacks.iter().all(is_absent);
    stacks.iter().filter(move |stack| all_absent || !is_absent(stack))
}

/// What stands in place of a stack, for elapsed time that belongs to none.
fn row_without_stack(trace: &PackedTrace, sample: &Sample) -> Option<&'static str> {
    let [Stack { tracer: NATIVE_TRACER, outcome: Outcome::Empty, .. }] = trace.stacks(sample)
    else {
        return None;
    };
    match (sample.clock, sample.state) {
        (Clock::Wall, ThreadState::Unknown) => Some(UNSEEN),
        (Clock::Wall, ThreadState::Stopped) => Some("[stopped]"),
        (Clock::Wall, ThreadState::Runnable) => Some("[waiting for a CPU]"),
        _ => None,
    }
}

/// What is missing from the stacks of some samples.
#[derive(Default)]
pub struct StackLosses {
    samples: u64,
    truncated: u64,
    /// Elapsed time in which nobody looked.
    unseen_ns: Option<u64>,
}

impl StackLosses {
    /// `mark` is what stands at the root of the sample's stack, if that is no function.
    pub fn add(&mut self, mark: Option<&str>, weight_ns: u64) {
        self.samples += 1;
        match mark {
            Some(TRUNCATED) => self.truncated += 1,
            Some(UNSEEN) => {
                self.unseen_ns = Some(self.unseen_ns.unwrap_or(0).saturating_add(weight_ns))
            }
            _ => {}
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let &Self { samples, truncated: cut, unseen_ns } = self;
        let truncated = (cut > 0).then(|| {
            let (all, share) = (counted(samples, "sample"), percent(cut, samples));
            format!("{cut} of {all} ({share}) did not reach the root of the stack; see {TRUNCATED}")
        });
        let unseen =
            unseen_ns.map(|ns| format!("{} of wall time was not seen; see {UNSEEN}", duration(ns)));
        truncated.into_iter().chain(unseen)
    }
}

/// Tells which samples reached their root.
pub struct RootCheck<'a> {
    trace: &'a PackedTrace,
    /// For each node but the root, whether damage took its outermost frames.
    lost: Vec<Option<bool>>,
}

impl<'a> RootCheck<'a> {
    pub fn of(trace: &'a PackedTrace) -> Self {
        let lost = trace.nodes.fold(None, |outer, frame| {
            outer.or_else(|| Some(trace.frames[frame as usize] == Frame::Unreadable))
        });
        Self { trace, lost }
    }

    /// What stands at the root of the sample's stack, if that is no function.
    pub fn mark(&self, sample: &Sample) -> Option<&'static str> {
        row_without_stack(self.trace, sample)
            .or_else(|| (!self.reached(sample)).then_some(TRUNCATED))
    }

    fn reached(&self, sample: &Sample) -> bool {
        let mut stacks = contributing(self.trace, sample).peekable();
        stacks.peek().is_some()
            && stacks.all(|stack| {
                stack.outcome == Outcome::Complete
                    && stack.leaf.is_none_or(|leaf| self.lost[leaf as usize] != Some(true))
            })
    }
}
