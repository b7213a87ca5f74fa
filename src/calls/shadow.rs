//! A thread's open calls.
//!
//! The logger may read an edge, and a signal handler may jump out of a hook, between any two stores
//! here. Their order is such that time can then be missed, but never invented.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use core::sync::atomic::compiler_fence;

use stackbeat_format::Loss;

use super::area::{Area, ChainHead, Edge, InnerCalls};
use super::counter::ThreadClock;
use super::table::Route;

/// The first stands for whatever lies below the outermost call.
const FRAMES: usize = 1 << 15;
const BUCKETS: usize = 256;
const EXCESS: usize = 1 << 17;

/// What a hook is told.
#[derive(Clone, Copy, Default)]
pub struct Call {
    /// The function's address, or the host's id for it.
    pub function: u64,
    /// Where the function returns to, or 0.
    pub site: u64,
    /// Where the hook returns to, or 0.
    pub pc: u64,
    /// The stack pointer of the hook's caller.
    pub sp: u64,
}

pub struct OpenCall {
    pub call: Cell<Call>,
    /// The function, as a word of a native stack.
    pub word: Cell<u64>,
    edge: Cell<Option<&'static Edge>>,
    start: Cell<u64>,
    /// What was open inside its edge before it.
    open_inside: Cell<u64>,
    /// The depth of the frame before it in its bucket.
    previous: Cell<u16>,
    /// Whether a frame below it has the same function.
    pub is_nested: Cell<bool>,
    /// Whether none below it has the same edge.
    opened_edge: Cell<bool>,
}

/// Zeros are an empty one.
#[repr(C)]
pub struct ShadowStack {
    depth: Cell<usize>,
    pub clock: ThreadClock,
    /// What hooks add to the time that ends with an entry, and with an exit.
    pub costs: Cell<[u64; 2]>,
    /// Where the logger learns the time.
    pub head: Cell<Option<&'static ChainHead>>,
    /// How many calls are open past the limit.
    excess: Cell<usize>,
    /// Each open function's outermost frame is in a list, which starts here with its depth.
    buckets: [Cell<u16>; BUCKETS],
    frames: [OpenCall; FRAMES],
    /// A fingerprint of the function of each call past the limit, as a ring.
    excess_functions: [Cell<u32>; EXCESS],
}

#[inline]
fn fingerprint(function: u64) -> u32 {
    (function.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

#[inline]
fn bucket_of(function: u64) -> usize {
    (fingerprint(function) >> 24) as usize % BUCKETS
}

impl ShadowStack {
    #[inline]
    pub fn depth(&self) -> usize {
        self.depth.get()
    }

    #[inline]
    pub fn frame(&self, depth: usize) -> &OpenCall {
        &self.frames[depth % FRAMES]
    }

    #[inline]
    pub fn top(&self) -> &OpenCall {
        self.frame(self.depth())
    }

    /// The open calls with their depths, innermost first.
    pub fn calls(&self) -> impl Iterator<Item = (usize, Call)> {
        (1..self.depth() + 1).rev().map(|depth| (depth, self.frame(depth).call.get()))
    }

    #[inline]
    pub fn is_open(&self, function: u64) -> bool {
        let (mut depth, mut above) = (self.buckets[bucket_of(function)].get(), u16::MAX);
        while depth != 0 && depth < above {
            let frame = self.frame(depth.into());
            if frame.call.get().function == function {
                return true;
            }
            (depth, above) = (frame.previous.get(), depth);
        }
        false
    }

    #[inline]
    fn now(&self, cost: u64) -> u64 {
        let time = self.clock.advance(cost);
        if let Some(head) = self.head.get() {
            head.lag.store(self.clock.lag(), Relaxed);
            head.time.store(time, Release);
        }
        time
    }

    /// Runs `work` while the thread's time stands still, for the logger too.
    pub(crate) fn off_the_clock(&self, work: impl FnOnce()) {
        self.now(0);
        if let Some(head) = self.head.get() {
            head.lag.store(u64::MAX, Relaxed);
        }
        work();
        self.clock.skip();
        self.now(0);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.depth() >= FRAMES - 1
    }

    /// The stack must not be full.
    #[inline(always)]
    pub fn push(&self, call: Call, route: Route, is_nested: bool) {
        let depth = self.depth() + 1;
        let (frame, bucket) = (self.frame(depth), &self.buckets[bucket_of(call.function)]);
        frame.call.set(call);
        frame.previous.set(bucket.get());
        frame.is_nested.set(is_nested);
        let start = self.now(self.costs.get()[0]);
        self.begin(depth, route, start);
        if !is_nested {
            bucket.set(depth as u16);
        }
        match route.edge {
            Some(edge) => edge.calls.store(edge.calls.load(Relaxed).wrapping_add(1), Release),
            None => Area::count(Loss::DroppedCalls),
        }
    }

    /// Makes the frame at `depth` the top one, and starts to time it.
    #[inline]
    pub fn begin(&self, depth: usize, route: Route, start: u64) {
        let frame = self.frame(depth);
        let closed_edge = route.edge.filter(|edge| edge.open_since.load(Relaxed) == 0);
        frame.word.set(route.callee);
        frame.edge.set(route.edge);
        frame.start.set(start);
        frame.opened_edge.set(closed_edge.is_some());
        frame.open_inside.set(route.edge.map_or(0, |edge| edge.open_inside.load(Relaxed)));
        compiler_fence(SeqCst);
        self.depth.set(depth);
        compiler_fence(SeqCst);
        if let Some(edge) = closed_edge {
            edge.open_since.store(start, Relaxed);
        } else if let Some(edge) = route.edge {
            edge.open_inside.store(InnerCalls(frame.open_inside.get()).with(start).0, Relaxed);
        }
    }

    /// Ends the top call, of which there must be one.
    #[inline(always)]
    pub fn pop(&self) {
        self.end_top(self.now(self.costs.get()[1]));
    }

    /// Ends every call above `depth`.
    #[inline(never)]
    pub(crate) fn pop_to(&self, depth: usize) {
        if self.depth() > depth {
            let end = self.now(self.costs.get()[1]);
            (depth..self.depth()).for_each(|_| self.end_top(end));
            self.excess.set(0);
        }
    }

    #[inline(always)]
    fn end_top(&self, end: u64) {
        let frame = self.top();
        let (edge, cycles) = (frame.edge.get(), end.wrapping_sub(frame.start.get()));
        self.buckets[bucket_of(frame.call.get().function)].set(frame.previous.get());
        if let Some(edge) = edge {
            if cycles < edge.min.load(Relaxed) {
                edge.min.store(cycles, Relaxed);
            }
            if cycles > edge.max.load(Relaxed) {
                edge.max.store(cycles, Relaxed);
            }
            if frame.opened_edge.get() {
                edge.open_since.store(0, Release);
            } else {
                edge.open_inside.store(frame.open_inside.get(), Release);
            }
        }
        compiler_fence(SeqCst);
        self.depth.set(self.depth().saturating_sub(1));
        compiler_fence(SeqCst);
        if let Some(edge) = edge {
            edge.cycles.store(edge.cycles.load(Relaxed).wrapping_add(cycles), Release);
        }
    }

    /// Ends the innermost call of `function`, and those inside it, whose exits were missed.
    #[inline(never)]
    pub(crate) fn pop_through(&self, function: u64) {
        let innermost = || self.calls().find(|(_, call)| call.function == function);
        match self.is_open(function).then(innermost).flatten() {
            Some((depth, _)) => self.pop_to(depth - 1),
            None => Area::count(Loss::UnmatchedExits),
        }
    }

    /// Forgets every call, and leaves their edges alone.
    pub(crate) fn abandon(&self) {
        self.depth.set(0);
        self.buckets.iter().for_each(|bucket| bucket.set(0));
        self.excess.set(0);
    }

    /// For an entry while the stack is full. Its time stays with the top call.
    #[cold]
    pub(crate) fn push_excess(&self, function: u64) {
        self.excess_functions[self.excess.get() % EXCESS].set(fingerprint(function));
        self.excess.update(|count| count + 1);
        Area::count(Loss::CallsTooDeep);
    }

    /// Whether an exit is that of a call past the limit. If it cannot be, they were all jumped over.
    #[cold]
    pub(crate) fn pop_excess(&self, function: u64) -> bool {
        let mut open = (0..self.excess.get()).rev().take(EXCESS);
        let found =
            open.find(|at| self.excess_functions[at % EXCESS].get() == fingerprint(function));
        self.excess.set(found.unwrap_or(0));
        found.is_some()
    }
}
