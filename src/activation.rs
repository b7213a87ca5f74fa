//! Starts and stops a sampler, and carries it over a fork.

use core::sync::atomic::Ordering::Relaxed;

use crate::channel::payload::Notice;
use crate::sampler::{GATE, Sampler};
use crate::signal::spare_stack;
use crate::units::Nanos;
use crate::unwind::loader;
use crate::{calls, sys, threads, unwind};

impl Sampler {
    /// Lets handlers in.
    ///
    /// # Safety
    /// No sampler may be active, and this one must stay in place until `deactivate` returns.
    pub unsafe fn activate(&self) {
        unwind::forget_modules();
        self.post_addresses();
        // SAFETY: the caller keeps the sampler in place.
        unsafe { GATE.open(self) };
        calls::begin_session();
    }

    /// Shuts handlers out, waits for those in flight, and deletes every timer.
    pub fn deactivate(&self) {
        calls::switch(false);
        GATE.close(|| sys::sleep(Nanos::from_micros(20)));
        threads::all().for_each(|(index, _)| self.remove_thread(index));
    }

    /// In a forked child: forgets the parent's sampler, threads and timers.
    pub fn forget_parent() {
        calls::switch(false);
        GATE.reset();
        threads::forget_all();
        spare_stack::release_all();
    }

    /// In a forked child: goes on recording, once the channel has moved. The known modules are still right.
    pub fn resume_in_child(&'static self) {
        self.timers.store(0, Relaxed);
        self.wall_timers.store(0, Relaxed);
        self.post_addresses();
        // SAFETY: the sampler is static.
        unsafe { GATE.open(self) };
        calls::switch(true);
    }

    fn post_addresses(&self) {
        if self.is_read_by_recorder() && !self.is_abandoned() {
            crate::labels::linked::announce(&self.channel);
            let [table, count] = loader::program_headers();
            let (channel, stack) = (self.channel.address() as u64, loader::first_stack_pointer());
            self.post(Notice::Addresses, &[channel, stack, table, count], b"");
        }
    }
}
