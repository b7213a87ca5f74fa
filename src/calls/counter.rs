//! The cycle counter, and a thread's own time on it.

mod estimate;

use core::cell::Cell;

use super::area::Area;
#[cfg(not(target_arch = "arm"))]
use crate::arch::guarded_cycles;
use crate::sys::Descriptor;
use crate::sys::clock::{is_counter_off, now_ns};

/// Only some kernels let a 32-bit program read the counter, and the others kill it for trying.
#[cfg(target_arch = "arm")]
fn guarded_cycles() -> Option<u64> {
    None
}

/// On arm64 the architecture demands one steady counter, and the kernel stands in for faulty ones.
fn is_trusted() -> bool {
    cfg!(target_arch = "aarch64") || (cfg!(target_arch = "x86_64") && kernel_offers_tsc())
}

/// The kernel offers the counter as a clock only while it is steady, and in step on all CPUs.
fn kernel_offers_tsc() -> bool {
    let path = c"/sys/devices/system/clocksource/clocksource0/available_clocksource";
    let mut names = [0; 128];
    let _ = Descriptor::open(libc::AT_FDCWD, path, libc::O_RDONLY)
        .and_then(|file| file.read_at(0, &mut names));
    names.split(u8::is_ascii_whitespace).any(|name| name == b"tsc")
}

/// What calls are timed by: the processor's counter, or else the monotonic clock.
#[derive(Clone, Copy)]
pub struct Counter {
    pub is_processors: bool,
}

impl Counter {
    pub fn choose() -> Self {
        Self { is_processors: is_trusted() && !is_counter_off() }
    }

    #[inline]
    pub fn read(self) -> u64 {
        #[cold]
        #[inline(never)]
        fn monotonic() -> u64 {
            now_ns().0
        }
        if !self.is_processors {
            return monotonic();
        }
        if estimate::is_in_use() {
            return estimate::cycles();
        }
        guarded_cycles().unwrap_or_else(estimate::cycles)
    }
}

/// Call if this thread's counter is off, or is about to be. Otherwise it takes a fault to tell,
/// which kills a thread that blocks SIGSEGV.
pub fn do_without() {
    if Area::get().is_some_and(|area| area.counter().is_processors) {
        estimate::cycles();
    }
}

/// The counter less all that a thread has spent in hooks. It never goes back.
pub struct ThreadClock {
    counter: Cell<Counter>,
    reading: Cell<u64>,
    time: Cell<u64>,
}

impl ThreadClock {
    /// The time is positive from here on.
    pub fn start(&self, counter: Counter) {
        if is_counter_off() {
            do_without();
        }
        self.counter.set(counter);
        self.time.set(1);
        self.skip();
    }

    /// Returns the time, to which `cost` since the last reading does not count.
    #[inline]
    pub fn advance(&self, cost: u64) -> u64 {
        let reading = self.counter.get().read();
        let passed = reading.saturating_sub(self.reading.replace(reading).wrapping_add(cost));
        self.time.set(self.time.get().wrapping_add(passed));
        self.time.get()
    }

    /// Leaves out all time since the last reading.
    pub fn skip(&self) {
        self.reading.set(self.counter.get().read());
    }

    /// How far the counter is ahead.
    #[inline]
    pub fn lag(&self) -> u64 {
        self.reading.get().wrapping_sub(self.time.get())
    }
}
