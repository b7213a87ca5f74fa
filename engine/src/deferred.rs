//! Samples whose Java frames another thread adds, by asking the runtime for them.
//!
//! The answer comes later than the sample. While a thread keeps running, a short delay favours no
//! code. But once it waits, every late answer names the wait. So the thread is looked at before and
//! after it is asked, and a sample that it has left behind gets an unknown Java stack.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use stackbeat_format::{Loss, NATIVE_TRACER, Outcome, PORTABLE_JAVA_TRACER, ThreadState};
use stackbeat_sampler::sample::{DEFERRALS, announce};
use stackbeat_sampler::unwind::frame_word::NativeFrame;
use stackbeat_sampler::{
    Channel, Header, Nanos, Payload, SlotState, ThreadProgress, Tid, now_ns, sys,
};

use crate::task::{SchedulerState, Task};

/// The CPU time that a thread may use from a sample until it is asked.
const MOST_CPU_BEFORE_ASKING_NS: Nanos = Nanos::from_millis(1);
/// The same until the answer is there. The thread runs on while the runtime builds that.
const MOST_CPU_BEFORE_ANSWER_NS: Nanos = Nanos::from_millis(5);
/// A thread that leaves a native method while it is being asked sleeps until that is over. Only its
/// shortness tells that sleep from one in the method.
const LONGEST_QUICK_ANSWER_NS: Nanos = Nanos::from_millis(1);

/// A frame as the runtime gives it.
pub struct NamedFrame {
    /// The class, method and source file.
    pub names: [Vec<u8>; 3],
    pub line: u32,
}

/// A thread of this process, as the kernel shows it now. That works even if it is not dumpable.
struct ThreadStatus {
    progress: ThreadProgress,
    is_running: bool,
    name: [u8; 16],
}

impl ThreadStatus {
    /// `None` for a thread that has ended.
    fn read(tid: Tid) -> Option<Self> {
        let mut task = Task::passing(tid);
        let cpu_ns = task.progress()?.cpu_ns;
        let (state, name) = task.summary()?;
        let progress = ThreadProgress { cpu_ns, sleeps: task.count_waits()? };
        Some(Self { progress, is_running: state == SchedulerState::Ready, name })
    }

    fn is_still_at(&self, sample: &Header, most_cpu_ns: Nanos, may_have_slept: bool) -> bool {
        let used_ns = self.progress.cpu_ns - sample.progress.cpu_ns;
        if matches!(sample.state.get(), ThreadState::Blocked { .. }) {
            return used_ns == Nanos::ZERO;
        }
        let has_slept = self.progress.sleeps != sample.progress.sleeps;
        // The sample keeps the name of its moment, which must not head the stack of a later task.
        let has_same_name = self.name == sample.thread_name;
        self.is_running && has_same_name && used_ns <= most_cpu_ns && (may_have_slept || !has_slept)
    }
}

/// A helper thread's view of a profiler.
#[derive(Clone)]
pub struct Deferrals(pub Arc<dyn AsRef<Channel> + Send + Sync>);

impl Deferrals {
    fn channel(&self) -> &Channel {
        (*self.0).as_ref()
    }

    /// The threads that have a sample waiting. If there is none, sleeps first for up to `timeout_ns`.
    pub fn wait(&self, timeout_ns: Nanos) -> Vec<Tid> {
        let seen = DEFERRALS.load(SeqCst);
        if waiting(self.channel()).next().is_none() {
            sys::futex_wait(&DEFERRALS, seen, timeout_ns);
        }
        let mut tids: Vec<Tid> = waiting(self.channel()).map(|(_, tid)| tid).collect();
        tids.sort_unstable();
        tids.dedup();
        tids
    }

    /// Ends a [`wait`](Self::wait).
    pub fn interrupt(&self) {
        announce(&DEFERRALS);
    }

    /// Gives up the samples that the thread has left behind. If any remain, it is worth asking, and
    /// this returns the time of the question.
    pub fn prepare_question(&self, tid: Tid) -> Option<Nanos> {
        let asked_ns = now_ns();
        self.keep_current(tid, asked_ns, MOST_CPU_BEFORE_ASKING_NS, false).then_some(asked_ns)
    }

    /// The same as soon as the answer is there. Returns whether any sample still wants it.
    pub fn check_answer(&self, tid: Tid, asked_ns: Nanos, is_in_native_method: bool) -> bool {
        // The runtime puts a thread to sleep to read its stack.
        let is_quick = now_ns() - asked_ns <= LONGEST_QUICK_ANSWER_NS;
        let may_have_slept = !is_in_native_method || is_quick;
        self.keep_current(tid, asked_ns, MOST_CPU_BEFORE_ANSWER_NS, may_have_slept)
    }

    fn keep_current(
        &self,
        tid: Tid,
        asked_ns: Nanos,
        most_cpu_ns: Nanos,
        may_have_slept: bool,
    ) -> bool {
        let (channel, thread) = (self.channel(), ThreadStatus::read(tid));
        let mut is_wanted = false;
        settle(channel, Some(tid), |payload, outcome| {
            let sample = Some(&*payload.header).filter(|sample| sample.time_ns <= asked_ns)?;
            let is_there = |it: &ThreadStatus| it.is_still_at(sample, most_cpu_ns, may_have_slept);
            let is_current =
                sample.progress.cpu_ns == Nanos::ZERO || thread.as_ref().is_some_and(is_there);
            is_wanted |= is_current;
            (!is_current).then(|| add_unknown(channel, payload, outcome))
        });
        is_wanted
    }

    /// Completes the thread's samples from before the question with its frames, innermost first.
    pub fn complete(&self, tid: Tid, asked_ns: Nanos, frames: &[NamedFrame]) {
        let channel = self.channel();
        let intern = |frame: &NamedFrame| {
            channel.intern_java_frame(frame.names.each_ref().map(Vec::as_slice), frame.line)
        };
        let java: Vec<u64> = frames.iter().take(channel.depth() + 1).map(intern).collect();
        settle(channel, Some(tid), |payload, outcome| match java.is_empty() {
            _ if payload.header.time_ns > asked_ns => None,
            true => Some(add_none(channel, payload, outcome)),
            false => Some(add_frames(channel, payload, outcome, &java)),
        });
    }

    /// Completes the samples of a thread that runs Java, but whose stack cannot be had.
    pub fn give_up(&self, tid: Tid) {
        let channel = self.channel();
        settle(channel, Some(tid), |payload, outcome| Some(add_unknown(channel, payload, outcome)));
    }
}

/// Completes every waiting sample, once no helper will come.
pub fn abandon_all(channel: &Channel) {
    settle(channel, None, |payload, outcome| Some(add_none(channel, payload, outcome)));
}

/// Whether a further sample should not wait for a helper now, as half of the slots are taken. The
/// waits of a large pool of threads would otherwise take all at once.
pub fn is_crowded(channel: &Channel) -> bool {
    let balance = |(_, _, state)| if matches!(state, SlotState::Free) { 1 } else { -1 };
    channel.settings().traces(PORTABLE_JAVA_TRACER)
        && channel.slots().survey().map(balance).sum::<i32>() <= 0
}

/// Each waiting slot, and its thread.
fn waiting(channel: &Channel) -> impl Iterator<Item = (usize, Tid)> {
    let deferred = channel.slots().survey().filter(|slot| matches!(slot.2, SlotState::Deferred(_)));
    deferred.map(|(index, owner, _)| (index, owner.tid()))
}

/// Offers `finish` each sample that waits, of one thread or of all. It completes the sample and
/// returns its new outcome, or leaves it waiting.
fn settle(
    channel: &Channel,
    thread: Option<Tid>,
    mut finish: impl FnMut(Payload, Outcome) -> Option<Outcome>,
) {
    for (index, _) in waiting(channel).filter(|&(_, tid)| thread.is_none_or(|it| it == tid)) {
        let Some((claim, payload, outcome)) = channel.pool().adopt(index) else { continue };
        match finish(payload, outcome) {
            Some(outcome) => {
                claim.publish(outcome);
                channel.wake_logger_if_needed();
            }
            None => claim.defer(outcome),
        }
    }
}

/// Where the native stack first has a frame outside every module.
fn first_generated_frame(payload: &Payload) -> Option<usize> {
    let mut native = payload.words.iter().take(payload.header.word_count as usize);
    native.position(|&word| word != NativeFrame::DOUBT && NativeFrame(word).parts().0.is_none())
}

/// For a thread that gave no Java frames. Generated code in its sample shows that it had some.
fn add_none(channel: &Channel, payload: Payload, outcome: Outcome) -> Outcome {
    match first_generated_frame(&payload) {
        Some(_) => add_unknown(channel, payload, outcome),
        None => outcome,
    }
}

fn add_unknown(channel: &Channel, payload: Payload, outcome: Outcome) -> Outcome {
    channel.losses().count(Loss::UnknownJavaStacks);
    let unknown = channel.intern_java_frame([b"", b"[unknown Java stack]", b""], 0);
    // With no Java frames to take their place, the frames of a whole native stack stay.
    let outcome = if outcome == Outcome::Complete { Outcome::Truncated } else { outcome };
    match add_frames(channel, payload, outcome, &[unknown]) {
        Outcome::Complete => Outcome::Truncated,
        cut => cut,
    }
}

fn add_frames(channel: &Channel, payload: Payload, outcome: Outcome, java: &[u64]) -> Outcome {
    // Native frames are known to be inside the Java ones only up to generated code.
    let inside = first_generated_frame(&payload)
        .or((outcome != Outcome::Complete).then_some(payload.header.word_count as usize))
        .filter(|_| channel.settings().traces(NATIVE_TRACER))
        .unwrap_or(0);
    let room = payload.words[..channel.depth()].iter_mut().skip(inside);
    let added = room.zip(java).map(|(to, from)| *to = *from).count();
    payload.header.word_count = (inside + added) as u32;
    if added == java.len() {
        return Outcome::Complete;
    }
    if outcome != Outcome::StackOverflow {
        channel.losses().count(Loss::StackOverflows);
    }
    Outcome::StackOverflow
}
