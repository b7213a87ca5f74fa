//! What one kind of hook keeps for one thread, from its first call to its end.

use core::cell::Cell;
use core::ffi::c_void;
use core::ops::Range;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::counter::Counter;
use super::hooks::Hooks;
use super::routes::{Routes, key_of};
use super::shadow::{Call, ShadowStack};
use super::table::Route;
use super::{EPOCH, UNLOADS};
use crate::arch;
use crate::sampler::Sampler;
use crate::sys::clock::now_ns;
use crate::sys::signal_set::{BriefBlock, SignalSet};
use crate::sys::{self, Errno, fork};
use crate::units::ProcessId;

/// For finding a module, which takes more than the host's stack may have left.
const SCRATCH_STACK_BYTES: usize = 64 << 10;
const MAPPING_BYTES: usize = SCRATCH_STACK_BYTES + size_of::<CallThread>();

/// Zeros are a new one. It lies above its scratch stack, in one mapping.
#[repr(C)]
pub struct CallThread {
    /// The stack pointer of the hook that is at work on it, or 0.
    pub busy_at: Cell<u64>,
    pub epoch: Cell<u32>,
    session: Cell<u32>,
    process: Cell<ProcessId>,
    pub forks: Cell<u32>,
    unloads: Cell<u32>,
    pub is_rehearsing: Cell<bool>,
    pub destructor_rounds: Cell<u8>,
    pub hooks: Cell<Option<&'static Hooks>>,
    pub inner: Cell<Option<&'static CallThread>>,
    /// The lowest address of the alternate stack while a handler there has calls open, or else 0.
    pub floor: Cell<u64>,
    pub routes: Routes,
    pub shadow: ShadowStack,
}

/// The addresses of this thread's alternate signal stack.
pub fn alternate_stack() -> Range<u64> {
    let stack = sys::alternate_stack().unwrap_or(sys::NO_ALTERNATE_STACK);
    stack.ss_sp as u64..(stack.ss_sp as u64).wrapping_add(stack.ss_size as u64)
}

/// Runs `work` where no handler can interrupt it, or jump out of it.
#[inline(never)]
pub fn without_signals(work: &mut dyn FnMut(Option<&Sampler>)) {
    let before = SignalSet::ASYNCHRONOUS.apply(libc::SIG_BLOCK);
    let sampler = Sampler::enter();
    work(sampler.as_deref());
    let signal = sampler.map(|it| it.settings().signal).filter(|&signal| !before.has(signal));
    signal.map_or(before, |signal| before.with(signal)).apply(libc::SIG_SETMASK);
    BriefBlock::OwnWork.end(signal.unwrap_or(0));
}

impl CallThread {
    pub fn map(hooks: &'static Hooks, counter: Counter) -> Result<&'static Self, Errno> {
        let address = sys::map(MAPPING_BYTES, None)?;
        sys::avoid_huge_pages(address, MAPPING_BYTES);
        // SAFETY: zeros are a valid state, which only this thread uses, and unmaps as its last act.
        let thread = unsafe { &*((address + SCRATCH_STACK_BYTES) as *const Self) };
        thread.hooks.set(Some(hooks));
        thread.shadow.frame(0).call.set(Call { sp: u64::MAX, ..Call::default() });
        thread.shadow.clock.start(counter);
        Ok(thread)
    }

    /// # Safety
    /// The state may not be used again.
    pub unsafe fn unmap(&self) {
        // SAFETY: the caller gives up the state, and `map` made it.
        unsafe {
            self.routes.unmap();
            sys::unmap(ptr::from_ref(self) as usize - SCRATCH_STACK_BYTES, MAPPING_BYTES);
        }
    }

    /// Runs `work` on the scratch stack, without signals, and off the thread's clock. Does nothing
    /// if the recording that the thread knows is over.
    #[inline(never)]
    pub(crate) fn sheltered(&self, work: &mut dyn FnMut(&Sampler)) {
        self.shadow.off_the_clock(|| {
            without_signals(&mut |sampler| {
                if let Some(sampler) = sampler.filter(|_| self.session.get() == super::session()) {
                    self.on_scratch_stack(&mut || work(sampler));
                }
            });
        });
    }

    fn on_scratch_stack(&self, mut work: &mut dyn FnMut()) {
        unsafe extern "C" fn run(work: *mut c_void) {
            // SAFETY: the pointer is the one below.
            unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        }
        // SAFETY: the stack ends where this state begins, and only the busy hook uses it.
        unsafe { arch::call_on_stack((&raw mut work).cast(), run, ptr::from_ref(self) as usize) };
    }

    /// Adapts to all that has changed in the process. Returns false if no recording runs.
    pub fn catch_up(&self) -> bool {
        let epoch = EPOCH.load(Acquire);
        if self.epoch.get() == epoch {
            return true;
        }
        let (session, unloads) = (super::session(), UNLOADS.load(Acquire));
        if self.session.get() != session {
            self.leave();
            self.shadow.abandon();
            self.process.set(ProcessId(0));
            self.session.set(session);
        }
        // After a fork the head is the parent's, and must not be written.
        if self.forks.replace(fork::generation()) != fork::generation() {
            self.shadow.head.set(None);
        }
        let mut is_ready = false;
        self.sheltered(&mut |sampler| {
            if self.process.replace(sampler.process()) != sampler.process() {
                self.join(sampler);
            }
            if self.unloads.replace(unloads) != unloads || self.routes.has_generated_code() {
                self.routes.forget_addresses();
            }
            self.epoch.set(epoch);
            is_ready = true;
        });
        is_ready
    }

    /// Calls that are open by now were inherited in a fork. They are timed from here, but it is the
    /// parent that counts them.
    fn join(&self, sampler: &Sampler) {
        let shadow = &self.shadow;
        let [before_entry, before_exit] = shadow.costs.get();
        shadow.head.set(self.routes.start(sampler, before_entry + before_exit));
        shadow.clock.skip();
        let start = shadow.clock.advance(0);
        for depth in 1..shadow.depth() + 1 {
            let (caller, frame) = (shadow.frame(depth - 1), shadow.frame(depth));
            let frames = [caller.word.get(), frame.call.get().site, frame.word.get()];
            shadow.begin(depth, self.routes.find(sampler, frames, frame.is_nested.get()), start);
        }
    }

    /// Enters a call that has no route yet. `callee` resolves its function, and the pair goes
    /// into the route.
    #[inline(never)]
    pub(crate) fn enter_new(
        &self,
        call: Call,
        callee: &dyn Fn(&Sampler) -> u64,
        (return_offset, inlined_into): (u64, u64),
    ) {
        let (caller, is_nested) =
            (self.shadow.top().word.get(), self.shadow.is_open(call.function));
        let mut route = Route { edge: None, callee: 1, return_offset, inlined_into };
        self.sheltered(&mut |sampler| {
            let found = self.routes.find(sampler, [caller, call.site, callee(sampler)], is_nested);
            (route.edge, route.callee) = (found.edge, found.callee);
            // With no memory for the route, the next such call comes here again.
            let _ = self.routes.cache.insert(key_of(caller, call, is_nested), route);
        });
        self.shadow.push(call, route, is_nested);
    }

    pub fn end_calls(&self) {
        self.end_inner_calls();
        self.shadow.pop_to(0);
        if let Some(head) = self.shadow.head.get() {
            head.name.refresh();
        }
    }

    /// The handlers that used inner states have ended, perhaps by a jump.
    pub(crate) fn end_inner_calls(&self) {
        for inner in core::iter::successors(self.inner.get(), |thread| thread.inner.get()) {
            inner.busy_at.set(0);
            if inner.shadow.depth() > 0 && inner.catch_up() {
                inner.shadow.pop_to(0);
            }
        }
    }

    /// Hands the thread's blocks to the logger.
    pub fn leave(&self) {
        if let Some(head) = self.shadow.head.take() {
            head.end_ns.store(now_ns().0.max(1), Release);
        }
    }
}
