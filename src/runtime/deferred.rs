//! Samples whose Java frames another thread adds, by asking the runtime for them.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use stackbeat_format::{Loss, NATIVE_TRACER, Outcome};

use super::Profiler;
use super::session::Session;
use crate::channel::payload::{JavaFrame, NativeFrame};
use crate::sample::{DEFERRALS, announce};
use crate::slots::SlotState;
use crate::sys;

/// A frame as the runtime gives it.
pub struct NamedFrame {
    /// The class, method and source file.
    pub names: [Vec<u8>; 3],
    pub line: u32,
}

/// A helper thread's view of a profiler.
#[derive(Clone)]
pub struct Deferrals(Arc<Session>);

impl Deferrals {
    pub fn of(profiler: &Profiler) -> Self {
        Self(Arc::clone(profiler.session()))
    }

    fn waiting(&self) -> impl Iterator<Item = (usize, u32)> {
        let slots = self.0.sampler.channel.slots().survey();
        slots
            .filter(|slot| matches!(slot.2, SlotState::Deferred(_)))
            .map(|(index, owner, _)| (index, owner.tid()))
    }

    /// The threads that have a sample waiting. If there is none, sleeps first for up to `timeout_ns`.
    pub fn wait(&self, timeout_ns: u64) -> Vec<u32> {
        let seen = DEFERRALS.load(SeqCst);
        if self.waiting().next().is_none() {
            sys::futex_wait(&DEFERRALS, seen, timeout_ns);
        }
        let mut tids: Vec<u32> = self.waiting().map(|(_, tid)| tid).collect();
        tids.sort_unstable();
        tids.dedup();
        tids
    }

    /// Ends a [`wait`](Self::wait).
    pub fn interrupt(&self) {
        announce(&DEFERRALS);
    }

    /// Completes the thread's waiting samples with its Java frames, innermost first.
    pub fn complete(&self, tid: u32, frames: &[NamedFrame]) {
        let channel = &self.0.sampler.channel;
        let keeps_native = channel.settings().traces(NATIVE_TRACER);
        let intern = |frame: &NamedFrame| {
            JavaFrame::intern(channel, frame.names.each_ref().map(Vec::as_slice), frame.line)
        };
        let java: Vec<u64> = frames.iter().take(channel.depth() + 1).map(intern).collect();
        for (index, _) in self.waiting().filter(|&(_, other)| other == tid) {
            let Some((claim, mut outcome)) = channel.slots().adopt(index) else { continue };
            // SAFETY: adopting made the slot ours.
            let Some(payload) = (unsafe { channel.payload(index) }) else { continue };
            if !java.is_empty() {
                // Native frames are known to be inside the Java ones only up to generated code.
                let native = payload.words.iter().take(payload.header.word_count as usize);
                let inside = native.clone().position(|&word| NativeFrame(word).parts().0.is_none());
                let inside = inside
                    .or((outcome != Outcome::Complete).then(|| native.count()))
                    .filter(|_| keeps_native);
                let room = payload.words[..channel.depth()].iter_mut().skip(inside.unwrap_or(0));
                let added = room.zip(&java).map(|(to, from)| *to = *from).count();
                payload.header.word_count = (inside.unwrap_or(0) + added) as u32;
                if added < java.len() && outcome != Outcome::StackOverflow {
                    channel.count(Loss::StackOverflows);
                }
                outcome =
                    if added < java.len() { Outcome::StackOverflow } else { Outcome::Complete };
            }
            claim.publish(outcome);
        }
        channel.wake_logger_if_needed();
    }
}
