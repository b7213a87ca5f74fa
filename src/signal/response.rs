//! Whether one of our signals becomes a sample, and with what weight.

use stackbeat_format::{Clock, Loss, ThreadState};

use super::{fault, throttle};
use crate::arch::Context;
use crate::channel::payload::Purpose;
use crate::channel::settings::Settings;
use crate::sample::{self, Sample};
use crate::sampler::Sampler;
use crate::sys::clock::now_ns;
use crate::sys::signal_set::{SignalSet, ends_brief_block};
use crate::threads::{Thread, ThreadIndex};
use crate::timers::{SignalSource, TimerKind};
use crate::units::Nanos;

#[inline]
pub(crate) fn respond(
    sampler: &Sampler,
    index: ThreadIndex,
    source: SignalSource,
    context: &Context,
) {
    let thread = index.thread();
    if thread.timers.requests.are_pending() {
        answer(sampler, thread, context);
    }
    let time_ns = now_ns();
    let mut state = ThreadState::Unknown;
    let (clock, weight_ns) = match source {
        SignalSource::BareRequest => return,
        SignalSource::PerfEvent => (Clock::Cpu, sampler.perf_event_fired(index)),
        SignalSource::Timer { kind, overruns, .. } => match kind {
            TimerKind::Cpu => (Clock::Cpu, sampler.cpu_timer_fired(thread, overruns, time_ns)),
            TimerKind::Wall => {
                let weight_ns;
                (weight_ns, state) = sampler.wall_timer_fired(thread, time_ns, context);
                (Clock::Wall, weight_ns)
            }
            TimerKind::Discovery => (Clock::Cpu, sampler.discovery_period_ns()),
            TimerKind::Request => return,
        },
    };
    let admitted = match why_misleading(sampler, thread, clock, context) {
        Some(loss) => Err(loss),
        None => throttle::admit(thread, clock, time_ns, weight_ns),
    };
    let weight_ns = match admitted {
        Ok(weight_ns) => weight_ns,
        Err(loss) => {
            sampler.channel.losses().count(loss);
            return;
        }
    };
    let is_watched = clock == Clock::Cpu && thread.timers.is_watched();
    if clock == Clock::Wall || is_watched || sampler.settings().has(Settings::CPU) {
        let purpose = if is_watched { Purpose::Watched } else { Purpose::Plain };
        let sample = Sample { thread, clock, time_ns, weight_ns, state, purpose, context };
        take_sample(sampler, &sample);
    }
    throttle::rest_if_slow(sampler, thread, time_ns);
}

/// A fault while its signal is blocked is fatal, so the host's block is lifted for the sample.
#[inline]
fn take_sample(sampler: &Sampler, sample: &Sample) {
    let blocked = SignalSet(sample.context.blocked.0 & SignalSet::FAULTS.0);
    if blocked != SignalSet::EMPTY {
        if fault::would_reach_host(blocked) {
            sampler.channel.losses().count(Loss::BlockedSignals);
            return;
        }
        sample.thread.sent_faults.unblock(blocked);
    }
    sample::take(sampler, sample);
    if blocked != SignalSet::EMPTY {
        sample.thread.sent_faults.block(blocked);
    }
}

/// Takes the samples that have been asked for.
#[cold]
fn answer(sampler: &Sampler, thread: &Thread, context: &Context) {
    let take = |weight_ns, state, purpose| {
        // A late signal can take a request that is newer than the handler, and an answer from
        // before its request would be discarded.
        let (clock, time_ns) = (Clock::Wall, now_ns());
        let sample = Sample { thread, clock, time_ns, weight_ns, state, purpose, context };
        take_sample(sampler, &sample);
    };
    if let Some(weight_ns) = thread.timers.requests.take_hosts() {
        let state = match context.is_woken_from_syscall() {
            true => ThreadState::Blocked { system_call: None },
            false => ThreadState::Running,
        };
        take(weight_ns, state, Purpose::Answer);
        sample::announce(&sample::ANSWERS);
    }
    if thread.timers.requests.take_watchdogs() {
        // Only a running thread's stack stands for the time since the request.
        let is_late = why_misleading(sampler, thread, Clock::Cpu, context).is_some();
        let state = if is_late { ThreadState::Unknown } else { ThreadState::Running };
        take(Nanos::ZERO, state, Purpose::Hang);
    }
}

/// Why the interrupted code is not where the signal's time was spent, if it is not.
#[inline]
fn why_misleading(
    sampler: &Sampler,
    thread: &Thread,
    clock: Clock,
    context: &Context,
) -> Option<Loss> {
    // `ppoll` and `sigsuspend` let in a signal that is blocked before and after them.
    let came_in_a_wait = clock == Clock::Cpu && context.blocked.has(sampler.settings().signal);
    if came_in_a_wait || context.just_unblocked().is_some_and(|set| !ends_brief_block(set as _)) {
        return Some(Loss::BlockedSignals);
    }
    // A CPU timer wakes no thread. So another signal did, and the time is its handler's.
    let is_after_handler = clock == Clock::Cpu && context.is_woken_from_syscall();
    let has_wall_timer = thread.timers.has_wall() && !thread.timers.is_watched();
    is_after_handler.then_some(if has_wall_timer { Loss::OwnWakeups } else { Loss::BlockedSignals })
}
