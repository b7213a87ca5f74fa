//! Quiet wall mode: samples elapsed time and wakes no thread.
//!
//! Each round looks at every watched thread, and gives the time since the last round to what it
//! finds. A blocked thread is unwound from outside, and while it stands still that sample only
//! grows. A running thread's time goes to its CPU signals, which cannot end a wait. The kernel's
//! figures tell how much of that was spent waiting for a CPU. What a late round missed is unseen.

mod backlog;
mod blocked;
mod ledger;
mod namespaces;
pub mod stops;
mod watched;

use std::collections::HashMap;

use stackbeat_format::ThreadState;
use stackbeat_sampler::{
    Mode, Nanos, Settings, ThreadId, WALL_NS_PER_THREAD, Watch, now_ns, random_up_to,
};

use crate::collector::Collector;
use crate::entries::{DrainedSample, EntryWriter};
use namespaces::Namespaces;
use watched::{Round, WatchedThread};

/// How long a wait's time may go unlogged, and with many threads, that for each of them.
const LOG_INTERVAL_NS: Nanos = Nanos::from_millis(50);
const LOG_NS_PER_THREAD: Nanos = Nanos::from_millis(2);
/// The memory that a round may take for each thread, with a usual stack.
const BYTES_PER_THREAD: usize = 4 << 10;

#[derive(Default)]
pub(crate) struct QuietWallSampler {
    /// By the index of their watch.
    threads: Vec<Option<WatchedThread>>,
    last_round_ns: Nanos,
    /// The next round is at a random moment of the interval that ends at the second of these.
    next_round_ns: Nanos,
    interval_end_ns: Nanos,
    next_log_ns: Nanos,
    random: u64,
    /// Active time of ended threads that no signal placed, less what signals placed in excess.
    leftover_ns: i64,
    last_interval_ns: Nanos,
    namespaces: Namespaces,
}

impl QuietWallSampler {
    /// Takes a round if one is due, and returns the time of the next.
    pub fn sample(&mut self, collector: &mut Collector, out: &mut EntryWriter) -> Nanos {
        if now_ns() >= self.next_round_ns {
            self.take_round(collector, out, false);
        }
        self.next_round_ns
    }

    /// Logs all the time up to now.
    pub fn settle(&mut self, collector: &mut Collector, out: &mut EntryWriter) {
        if !out.channel.settings().has(Settings::QUIET) {
            return;
        }
        self.take_round(collector, out, true);
        if self.threads.iter().flatten().any(WatchedThread::has_last_stretch) {
            collector.guests.copy_watches(out.channel);
            self.take_round(collector, out, true);
        }
    }

    fn take_round(&mut self, collector: &mut Collector, out: &mut EntryWriter, is_settling: bool) {
        let channel = out.channel;
        if !crate::os::headroom::has(self.threads.len() * BYTES_PER_THREAD) {
            channel.losses().count(stackbeat_format::Loss::OutOfMemory);
            self.next_round_ns = now_ns() + channel.interval_ns();
            return;
        }
        let watches: Vec<_> = channel.watches().in_use().collect();
        self.threads.resize_with(watches.last().map_or(0, |(index, _)| index + 1), || None);
        let is_late = now_ns() - self.last_round_ns > watched::reach_ns(self.last_interval_ns);
        // A new thread may be in a new process, an ended one may have left signals, and a stack that
        // was asked for may have come.
        let expects_news = |&(index, watch): &(usize, &Watch)| {
            let thread = self.threads[index].as_ref();
            watch.ended_ns().is_some()
                || thread.is_none_or(|it| it.awaits_stack() || it.has_last_stretch())
        };
        if is_settling || is_late || watches.iter().any(expects_news) {
            collector.drain(out);
        }
        for sample in std::mem::take(&mut out.state.awaited.waits) {
            let owner = self.threads.iter_mut().flatten().find(|thread| thread.owns(&sample));
            owner.into_iter().for_each(|thread| thread.keep_stack(sample.clone()));
        }
        let mut signals = HashMap::<ThreadId, Vec<DrainedSample>>::new();
        for signal in std::mem::take(&mut out.state.awaited.cpu_samples) {
            signals.entry(signal.header().thread).or_default().push(signal);
        }

        let count = watches.len() as u64;
        let (now_ns, interval_ns) =
            (now_ns(), channel.interval_ns().max(count * WALL_NS_PER_THREAD));
        let logs_all = is_settling || now_ns >= self.next_log_ns;
        let has_children = channel.settings().mode() != Mode::Embedded;
        let continued = (has_children && (logs_all || is_late)).then(stops::continued_children);
        let mut round = Round {
            out,
            now_ns,
            previous_ns: self.last_round_ns,
            interval_ns: interval_ns.max(self.last_interval_ns),
            namespaces: &mut self.namespaces,
            continued: continued.unwrap_or_default(),
            leftover_ns: &mut self.leftover_ns,
        };
        for (index, watch) in watches {
            let entry = &mut self.threads[index];
            let thread = entry.get_or_insert_with(|| WatchedThread::new(&mut round, watch, index));
            let signals = signals.remove(&thread.id()).unwrap_or_default();
            if let Some(ended_ns) = watch.ended_ns() {
                thread.finish(&mut round, ended_ns, signals);
                *entry = None;
                watch.free();
                continue;
            }
            thread.look(&mut round, signals);
            if logs_all {
                thread.log_so_far(&mut round, is_settling);
            }
        }
        // These came after their thread's watch had ended.
        for mut signal in signals.into_values().flatten() {
            let weight_ns = signal.header().weight_ns;
            self.leftover_ns = self.leftover_ns.saturating_sub_unsigned(weight_ns.0);
            signal.recast(ThreadState::Running, weight_ns);
            out.log(&signal);
        }

        if logs_all {
            self.next_log_ns = now_ns + LOG_INTERVAL_NS.max(count * LOG_NS_PER_THREAD);
        }
        self.namespaces.end_round(|process| out.state.process(process).is_some());
        (self.last_round_ns, self.last_interval_ns) = (now_ns, interval_ns);
        if now_ns >= self.next_round_ns {
            let start_ns = self.interval_end_ns.max(now_ns);
            self.next_round_ns = start_ns + random_up_to(&mut self.random, interval_ns);
            self.interval_end_ns = start_ns + interval_ns;
        }
    }
}
