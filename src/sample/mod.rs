//! Takes one sample: runs each enabled tracer into a slot, and hands the slots to the logger.

mod java_thread;
mod linked_labels;
mod native;
pub mod stack_copy;
mod stacked_handlers;
pub mod tracer;

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use stackbeat_format::{
    ART_TRACER, Clock, Loss, NATIVE_TRACER, Outcome, PORTABLE_JAVA_TRACER, ThreadState,
};

use crate::arch::Context;
use crate::channel::payload::{Header, Purpose, StateCode, ThreadProgress};
use crate::channel::settings::FIRST_HOST_TRACER;
use crate::sampler::Sampler;
use crate::slots::{Claim, SlotOwner};
use crate::sys::signal_set::ends_fork;
use crate::threads::Thread;
use crate::units::Nanos;
use crate::unwind::CodeKey;
use crate::unwind::hotspot::layout::Layout;
use crate::unwind::hotspot::threads::JavaThread;
use crate::{labels, sys};

/// Counts deferred samples. The thread that completes them sleeps on it.
pub static DEFERRALS: AtomicU32 = AtomicU32::new(0);
/// Counts the samples that were asked for. The thread that asked sleeps on it.
pub static ANSWERS: AtomicU32 = AtomicU32::new(0);

/// Counts one more, and wakes whoever sleeps on the count.
pub fn announce(count: &AtomicU32) {
    count.fetch_add(1, SeqCst);
    sys::futex_wake(count);
}

pub(crate) struct Sample<'a> {
    pub thread: &'a Thread,
    pub clock: Clock,
    pub time_ns: Nanos,
    pub weight_ns: Nanos,
    pub state: ThreadState,
    pub purpose: Purpose,
    pub context: &'a Context,
}

/// The signals of faults must be unblocked.
#[inline]
pub(crate) fn take(sampler: &Sampler, sample: &Sample) {
    let sample = &Sample { context: stacked_handlers::last_to_run(sample.context), ..*sample };
    sample.thread.count_sample();
    let mut header = Header {
        time_ns: sample.time_ns,
        weight_ns: sample.weight_ns,
        thread: sample.thread.id(),
        labels: labels::for_sample(sample.thread.tid()),
        thread_name: sys::thread_name(),
        process: sampler.process(),
        tid: sample.thread.tid(),
        state: StateCode::of(sample.state),
        clock: sample.clock as u8,
        purpose: sample.purpose as u8,
        is_after_fork: sample.context.just_unblocked().is_some_and(|it| ends_fork(it as _)).into(),
        ..Header::default()
    };
    let java = Layout::get().and_then(|layout| java_thread::find(layout, &mut header));
    // Highest tracer first, each slot linking to the one before: the list starts at the lowest.
    let (mut first, mut is_urgent) = (None, false);
    let settings = sampler.settings();
    let is_running = sample.clock == Clock::Cpu || sample.state == ThreadState::Running;
    if settings.traces(PORTABLE_JAVA_TRACER) && is_running && sample.purpose != Purpose::Answer {
        header.progress = ThreadProgress::of_this_thread();
    }
    // The built-in tracers share one walk, and so one slot.
    let built_in = settings.tracers % (1 << FIRST_HOST_TRACER);
    let mut tracers = settings.tracers - built_in + u32::from(built_in != 0);
    while let Some(tracer) = tracers.checked_ilog2() {
        tracers ^= 1 << tracer;
        header.tracer = tracer as u8;
        if let Some((claim, outcome)) = trace(sampler, (sample, java), &header, &mut is_urgent) {
            header.next = claim.index() as u32 + 1;
            first = Some((claim, outcome, header.tracer));
        }
    }
    match first {
        Some((claim, outcome, NATIVE_TRACER)) if settings.traces(PORTABLE_JAVA_TRACER) => {
            claim.defer(outcome);
            announce(&DEFERRALS);
        }
        Some((claim, outcome, _)) => {
            claim.publish(outcome);
            let channel = &sampler.channel;
            channel.wake_logger_if_needed();
            if is_urgent
                || settings.traces(ART_TRACER) && channel.urgency().holds_at(sample.time_ns)
            {
                channel.wake_logger();
            }
        }
        None => {}
    }
}

/// Returns the slot, held, unless there is nothing to log. A copy is urgent if the recorder has yet
/// to open this process, which it cannot do after its end.
#[inline]
fn trace<'a>(
    sampler: &'a Sampler,
    (sample, java): (&Sample, Option<JavaThread>),
    header: &Header,
    is_urgent: &mut bool,
) -> Option<(Claim<'a>, Outcome)> {
    let channel = &sampler.channel;
    let Some((claim, mut payload)) =
        channel.pool().claim(SlotOwner::new(header.process, header.tid))
    else {
        sampler.count_slot_miss();
        return None;
    };
    *payload.header = *header;
    payload.words = payload.words.get_mut(..channel.depth()).unwrap_or_default();
    let jump_buffer = channel.pool().jump_buffer(claim.index())?;
    jump_buffer.resume.store(0, Relaxed);
    claim.begin_tracing();
    let settings = sampler.settings();
    let copies = match sample.purpose {
        Purpose::Answer => !settings.traces(PORTABLE_JAVA_TRACER),
        _ => settings.copies() && channel.is_readable(),
    } && (settings.traces(ART_TRACER)
        || !channel.copy_hints().is_useless(CodeKey::GO));
    let outcome = if header.tracer == NATIVE_TRACER {
        let outcome = if copies {
            Outcome::Empty
        } else {
            native::unwind(sampler, (sample, java), &mut payload)
        };
        if let Some((thread, layout)) = java.zip(Layout::get()) {
            java_thread::add_name(layout, thread, payload.header, payload.text);
        }
        if copies || payload.header.undescribed.exists() {
            let stack = &sample.thread.stack;
            stack_copy::take(channel, (&claim, payload.header), sample.context, stack);
            *is_urgent = !channel.is_readable();
        }
        if labels::linked::is_in_use() {
            linked_labels::add(channel, payload.header, payload.text, java);
        }
        Some(outcome)
    } else {
        tracer::run(header.tracer, sample.context, channel, payload, jump_buffer)
    };
    let Some(outcome) = outcome else {
        claim.discard();
        return None;
    };
    match outcome {
        Outcome::Faulted => _ = channel.losses().count(Loss::Faults),
        Outcome::StackOverflow => _ = channel.losses().count(Loss::StackOverflows),
        _ => {}
    }
    claim.hold(outcome);
    Some((claim, outcome))
}
