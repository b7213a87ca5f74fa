//! Quiet wall mode: samples elapsed time and wakes no thread.
//!
//! Each round looks at every watched thread, and gives the time since the last round to what it
//! finds. A blocked thread is unwound from outside, and while it stands still that sample only
//! grows. A running thread's time goes to its next CPU signal, which cannot end a wait.

pub mod app_sandbox;
pub mod blocked;
pub mod task;
mod watched;

use std::sync::atomic::Ordering::Relaxed;

use super::collector::{Collector, Sink};
use crate::channel::Channel;
use crate::channel::settings::Settings;
use crate::sys::clock::now_ns;
use crate::timers::{WALL_NS_PER_THREAD, random_up_to};
use watched::{Round, Watched};

/// How long a wait's time may go unlogged, and with many threads, that for each of them.
const LOG_INTERVAL_NS: u64 = 50_000_000;
const LOG_NS_PER_THREAD: u64 = 2_000_000;

#[derive(Default)]
pub struct Waits {
    /// By the index of their watch.
    threads: Vec<Option<Watched>>,
    last_round_ns: u64,
    /// The next round is at a random moment of the interval that ends at the second of these.
    next_round_ns: u64,
    interval_end_ns: u64,
    next_log_ns: u64,
    random: u64,
    /// Running time of ended threads that no signal placed, less what signals placed in excess.
    leftover_ns: i64,
}

impl Waits {
    /// Sleeps as the channel does, and takes rounds meanwhile.
    pub fn sleep(
        &mut self,
        channel: &Channel,
        collector: &mut Collector,
        sink: &mut dyn Sink,
        timeout_ns: u64,
    ) {
        Self::sleep_with(channel, timeout_ns, || self.sample(channel, collector, sink));
    }

    /// The same for a logger that others need while it sleeps. `sample` is [`Self::sample`].
    pub fn sleep_with(channel: &Channel, timeout_ns: u64, mut sample: impl FnMut() -> u64) {
        let end_ns = now_ns() + timeout_ns;
        loop {
            let round_ns = sample();
            let was_woken = channel.sleep(false, round_ns.min(end_ns).saturating_sub(now_ns()));
            if was_woken || round_ns >= end_ns {
                return;
            }
        }
    }

    /// Takes a round if one is due, and returns the time of the next.
    pub fn sample(
        &mut self,
        channel: &Channel,
        collector: &mut Collector,
        sink: &mut dyn Sink,
    ) -> u64 {
        if !channel.settings().has(Settings::QUIET) {
            return u64::MAX;
        }
        if now_ns() >= self.next_round_ns {
            self.take_round(channel, collector, sink, false);
        }
        self.next_round_ns
    }

    /// Logs all the time up to now.
    pub fn settle(&mut self, channel: &Channel, collector: &mut Collector, sink: &mut dyn Sink) {
        if channel.settings().has(Settings::QUIET) {
            self.take_round(channel, collector, sink, true);
        }
    }

    /// Ends the watches of processes that are gone or, with `None`, of all.
    pub fn end(channel: &Channel, processes: Option<&[u32]>) {
        for (_, watch) in channel.watches().in_use() {
            if processes.is_none_or(|gone| gone.contains(&watch.process.load(Relaxed))) {
                watch.end();
            }
        }
    }

    fn take_round(
        &mut self,
        channel: &Channel,
        collector: &mut Collector,
        sink: &mut dyn Sink,
        logs_all: bool,
    ) {
        let watches: Vec<_> = channel.watches().in_use().collect();
        self.threads.resize_with(watches.last().map_or(0, |(index, _)| index + 1), || None);
        // A new thread may be in a new process, and a stack that was asked for may have come.
        let expects_news =
            |thread: &Option<Watched>| thread.as_ref().is_none_or(Watched::awaits_stack);
        if watches.iter().any(|&(index, _)| expects_news(&self.threads[index])) {
            collector.drain(channel, sink);
        }
        for sample in collector.take_waits() {
            let owner = self.threads.iter_mut().flatten().find(|thread| thread.owns(&sample));
            owner.into_iter().for_each(|thread| thread.keep_stack(sample.clone()));
        }

        let count = watches.len() as u64;
        let (now_ns, interval_ns) =
            (now_ns(), channel.interval_ns().max(count * WALL_NS_PER_THREAD));
        let logs_all = logs_all || now_ns >= self.next_log_ns;
        let mut round = Round {
            channel,
            collector,
            sink,
            now_ns,
            previous_ns: self.last_round_ns,
            interval_ns,
            leftover_ns: &mut self.leftover_ns,
        };
        for (index, watch) in watches {
            let entry = &mut self.threads[index];
            let thread = entry.get_or_insert_with(|| Watched::new(&round, watch, index));
            if let Some(ended_ns) = watch.ended_ns() {
                thread.finish(&mut round, watch, ended_ns);
                *entry = None;
                watch.free();
                continue;
            }
            thread.look(&mut round, watch);
            if logs_all {
                thread.log_so_far(&mut round, watch);
            }
        }

        if logs_all {
            self.next_log_ns = now_ns + LOG_INTERVAL_NS.max(count * LOG_NS_PER_THREAD);
        }
        self.last_round_ns = now_ns;
        if now_ns >= self.next_round_ns {
            let start_ns = self.interval_end_ns.max(now_ns);
            self.next_round_ns = start_ns + random_up_to(&mut self.random, interval_ns);
            self.interval_end_ns = start_ns + interval_ns;
        }
    }
}
