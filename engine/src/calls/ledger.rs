//! How much of one thread's edges has been logged.
//!
//! The thread goes on while they are read. The order of the loads here and of the stores in
//! `calls::shadow` makes a total too low at worst, and the next batch makes up for it.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use stackbeat_sampler::calls::area::{Area, BLOCKS, ChainHead, EDGES_IN_BLOCK, Edge, InnerCalls};
use stackbeat_sampler::calls::generated_address;
use stackbeat_sampler::{Nanos, ProcessId, ThreadId};

use crate::generated_code::Place;

/// What an edge has gained since its last batch.
pub struct Increase<'a> {
    /// The caller, the call site and the callee, as words of a native stack.
    pub words: [u64; 3],
    /// For each of them that lay in generated code with a name.
    pub places: Option<&'a [Option<Place>; 3]>,
    pub is_nested: bool,
    pub calls: u64,
    pub cycles: u64,
    pub min: u64,
    pub max: u64,
}

struct Account {
    edge: &'static Edge,
    /// A copy, which the host cannot change.
    words: [u64; 3],
    places: Option<Box<[Option<Place>; 3]>>,
    calls: u64,
    cycles: u64,
    /// The newest minimum and maximum, and whether a batch has had them.
    extremes: Option<(u64, u64)>,
    has_logged_extremes: bool,
}

pub struct CallLedger {
    pub head: &'static ChainHead,
    pub process: ProcessId,
    /// Its id in the trace, or 0 until that is known.
    pub thread: ThreadId,
    /// The name that the thread itself last noted, and the newest that is known.
    names: ([u8; 16], [u8; 16]),
    blocks: Vec<usize>,
    accounts: Vec<Account>,
    /// The thread's time at its last batch.
    logged_time: u64,
}

impl CallLedger {
    pub fn new(area: &'static Area, first_block: usize, process: ProcessId) -> Self {
        let (head, blocks) = (&area.block(first_block).head, vec![first_block]);
        let (thread, names) =
            (ThreadId(head.thread.load(Relaxed)), (head.name.get(), head.name.get()));
        Self { head, process, thread, names, blocks, accounts: Vec::new(), logged_time: 0 }
    }

    /// Opens an account for each new edge that was born by `until_ns`. `linked` holds the blocks
    /// that any chain of the area goes on in. `frame` checks a word and gives it the logger's ids, and
    /// `place` names an address of generated code at a time.
    pub fn find_edges(
        &mut self,
        area: &'static Area,
        until_ns: Nanos,
        linked: &mut HashSet<usize>,
        frame: &mut dyn FnMut(u64) -> u64,
        place: &mut dyn FnMut(u64, Nanos) -> Option<Place>,
    ) {
        while let Some(edge) = self.next_edge(area, linked)
            && let birth_ns = Nanos(edge.birth.load(Relaxed))
            && birth_ns <= until_ns
        {
            let words = edge.frames.each_ref().map(|word| frame(word.load(Relaxed)));
            let places = words.map(|word| place(generated_address(word)?, birth_ns));
            self.accounts.push(Account {
                edge,
                words,
                places: places.iter().any(Option::is_some).then(|| Box::new(places)),
                calls: 0,
                cycles: 0,
                extremes: None,
                has_logged_extremes: false,
            });
        }
    }

    /// The first edge that has no account.
    fn next_edge(
        &mut self,
        area: &'static Area,
        linked: &mut HashSet<usize>,
    ) -> Option<&'static Edge> {
        let mut block = area.block(*self.blocks.last()?);
        if self.accounts.len() == self.blocks.len() * EDGES_IN_BLOCK {
            let next = (block.next.load(Acquire) as usize).checked_sub(1);
            // A host that writes over the area could join chains, or close one to a ring.
            let next = next.filter(|&next| next < BLOCKS && linked.insert(next))?;
            self.blocks.push(next);
            block = area.block(next);
        }
        let edges = block.edges.get(..block.used.load(Acquire) as usize)?;
        edges.get(self.accounts.len() % EDGES_IN_BLOCK)
    }

    /// The thread notes its name only at its first call and at its end, so this asks in between.
    pub fn thread_name(&mut self, pid: u32) -> [u8; 16] {
        let (has_ended, noted) = (self.head.end_ns.load(Acquire) != 0, self.head.name.get());
        if has_ended || noted != self.names.0 {
            self.names = (noted, noted);
        }
        if !has_ended {
            let path = format!("/proc/{pid}/task/{}/comm", self.head.tid.load(Relaxed));
            let mut name = [0; 16];
            if let Ok(length @ 1..) = File::open(path).and_then(|mut it| it.read(&mut name)) {
                name[length - 1] = 0;
                self.names.1 = name;
            }
        }
        self.names.1
    }

    pub fn has_run_a_hook(&self) -> bool {
        self.head.time.load(Relaxed) != self.logged_time
    }

    /// Open calls are timed up to `reading` of the counter, or to the last hook if that is later.
    /// They are counted only in the thread's last batch.
    pub fn take_increases(&mut self, reading: u64, is_last: bool) -> Vec<Increase<'_>> {
        self.logged_time = self.head.time.load(Acquire);
        let lag = self.head.lag.load(Relaxed);
        let time = self.logged_time.max(reading.saturating_sub(lag));
        self.accounts.iter_mut().filter_map(|it| it.take_increase(time, is_last)).collect()
    }

    /// Call once the thread is done with its blocks.
    pub fn free(&self, area: &Area, linked: &mut HashSet<usize>) {
        for &block in &self.blocks {
            linked.remove(&block);
            area.free(block);
        }
    }
}

impl Account {
    fn take_increase(&mut self, time: u64, is_last: bool) -> Option<Increase<'_>> {
        let edge = self.edge;
        let (begun, ended_cycles) = (edge.calls.load(Acquire), edge.cycles.load(Acquire));
        let inner = InnerCalls(edge.open_inside.load(Acquire));
        let since = edge.open_since.load(Acquire);
        let open_cycles = (since != 0).then(|| time.saturating_sub(since));
        // A store would take the cache line from a thread, or dirty a page, for nothing.
        if edge.min.load(Relaxed) != u64::MAX || edge.max.load(Relaxed) != 0 {
            let (min, max) = (edge.min.swap(u64::MAX, Relaxed), edge.max.swap(0, Relaxed));
            let min = if min == u64::MAX { max } else { min };
            self.widen_extremes(min, max.max(min));
        }
        if let Some(cycles) = open_cycles.filter(|_| is_last) {
            self.widen_extremes(cycles, cycles);
        }
        let open = u64::from(open_cycles.is_some()) + inner.count();
        let countable = begun.saturating_sub(if is_last { 0 } else { open });
        let can_count = self.extremes.is_some() || is_last;
        let calls = if can_count { countable.saturating_sub(self.calls) } else { 0 };
        let cycles = ended_cycles.saturating_add(open_cycles.unwrap_or(0));
        let cycles = cycles.saturating_add(inner.cycles(time));
        let cycles = cycles.saturating_sub(self.cycles);
        (self.calls, self.cycles) = (self.calls + calls, self.cycles + cycles);
        self.has_logged_extremes |= calls > 0;
        let (min, max) = self.extremes.unwrap_or_default();
        let (words, places) = (self.words, self.places.as_deref());
        let is_nested = edge.birth.load(Relaxed) & 1 == 1;
        let increase = Increase { words, places, is_nested, calls, cycles, min, max };
        (calls > 0 || cycles > 0).then_some(increase)
    }

    fn widen_extremes(&mut self, min: u64, max: u64) {
        let unlogged = self.extremes.filter(|_| !self.has_logged_extremes);
        let (least, most) = unlogged.unwrap_or((min, max));
        (self.extremes, self.has_logged_extremes) = (Some((min.min(least), max.max(most))), false);
    }
}
