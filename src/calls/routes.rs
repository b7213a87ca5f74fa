//! Finds a call's edge, and makes one for a call that is the first of its kind.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, Release};

use super::area::{Area, Block, ChainHead, Edge};
use super::shadow::Call;
use super::table::{Key, Route, RouteTable};
use crate::sampler::Sampler;
use crate::sys::clock::now_ns;
use crate::unwind::frame_word::{JavaFrame, NativeFrame};
use crate::unwind::{KnownModule, OwnMemory};
use crate::{sys, threads};

/// Zeros are an empty one.
pub struct Routes {
    /// By what hooks are told. It holds only until code is unloaded or renamed.
    pub cache: RouteTable,
    /// By resolved frames, so that an edge outlasts the cache.
    edges: RouteTable,
    last_block: Cell<Option<&'static Block>>,
    has_generated_code: Cell<bool>,
}

/// `caller` is a resolved frame.
#[inline]
pub fn key_of(caller: u64, call: Call, is_nested: bool) -> Key {
    [caller, call.site << 1 | u64::from(is_nested), call.pc, call.function]
}

/// An address as a word of a native stack.
#[inline(never)]
pub fn resolve(sampler: &Sampler, address: u64, is_return: bool) -> u64 {
    let in_code = address.wrapping_sub(is_return.into());
    let module = KnownModule::at(sampler, &mut OwnMemory::default(), in_code);
    NativeFrame::new(address, module.map_or(0, |module| module.addend), is_return).0
}

/// For a frame in no module: an address in the instruction that it stands for.
#[inline]
pub fn generated_address(word: u64) -> Option<u64> {
    let (module, address, is_return) = NativeFrame(word).parts();
    let is_address = address != 0 && word != NativeFrame::DOUBT;
    (module.is_none() && is_address && JavaFrame::parts(word).is_none())
        .then(|| address - u64::from(is_return))
}

impl Routes {
    /// Forgets every edge, and starts a new chain of blocks for the calling thread.
    pub fn start(&self, sampler: &Sampler, hook_cycles: u64) -> Option<&'static ChainHead> {
        self.forget_addresses();
        self.edges.clear();
        self.last_block.set(None);
        let (_, block) = Area::get()?.claim(sampler.process())?;
        self.last_block.set(Some(block));
        let (head, tid) = (&block.head, sys::thread_id());
        let sampled = threads::with_tid(tid).next();
        head.thread.store(sampled.map_or(0, |index| index.thread().id().0), Relaxed);
        head.session.store(super::session(), Relaxed);
        head.hook_cycles.store(hook_cycles, Relaxed);
        head.time.store(0, Relaxed);
        head.lag.store(u64::MAX, Relaxed);
        head.end_ns.store(0, Relaxed);
        head.name.refresh();
        head.tid.store(tid.0, Release);
        Some(head)
    }

    pub(crate) fn has_generated_code(&self) -> bool {
        self.has_generated_code.get()
    }

    pub(crate) fn forget_addresses(&self) {
        self.cache.clear();
        self.has_generated_code.set(false);
    }

    /// `caller` and `callee` are resolved frames, and `site` is an address or 0.
    #[inline(never)]
    pub fn find(&self, sampler: &Sampler, [caller, site, callee]: [u64; 3], nested: bool) -> Route {
        let site = if site == 0 { 0 } else { resolve(sampler, site, true) };
        // Generated code is named by the edge's birth, so a new name needs a new edge.
        let mut renamings = 0;
        for address in [caller, site, callee].into_iter().filter_map(generated_address) {
            self.has_generated_code.set(true);
            renamings += u64::from(super::renamings_near(address));
        }
        let key = [caller, site, callee, renamings << 1 | u64::from(nested)];
        self.edges.get(key).map(Cell::get).unwrap_or_else(|| {
            let edge = self.add_edge(sampler, [caller, site, callee], nested);
            let route = Route { edge, callee: callee.max(1), return_offset: 0, inlined_into: 0 };
            if edge.is_some() {
                // With no memory to note the edge in, a later call gets a second one.
                let _ = self.edges.insert(key, route);
            }
            route
        })
    }

    fn add_edge(&self, sampler: &Sampler, frames: [u64; 3], nested: bool) -> Option<&'static Edge> {
        let mut block = self.last_block.get()?;
        if block.used.load(Relaxed) as usize >= block.edges.len() {
            let (index, next) = Area::get()?.claim(sampler.process())?;
            block.next.store(index + 1, Release);
            block = next;
            self.last_block.set(Some(block));
        }
        let used = block.used.load(Relaxed);
        let edge = block.edges.get(used as usize)?;
        edge.frames.iter().zip(frames).for_each(|(to, from)| to.store(from, Relaxed));
        edge.birth.store(now_ns().0 & !1 | u64::from(nested), Relaxed);
        for sum in [&edge.calls, &edge.open_since, &edge.open_inside, &edge.cycles, &edge.max] {
            sum.store(0, Relaxed);
        }
        edge.min.store(u64::MAX, Relaxed);
        block.used.store(used + 1, Release);
        Some(edge)
    }

    /// # Safety
    /// The routes may not be used again.
    pub unsafe fn unmap(&self) {
        // SAFETY: the caller gives them up.
        unsafe {
            self.cache.unmap();
            self.edges.unmap();
        }
    }
}
