//! The cycle counter, and a thread's own time on it.

use core::cell::Cell;

use crate::sys::clock::now_ns;

#[cfg(target_arch = "x86_64")]
mod processor {
    use crate::sys::Descriptor;

    #[inline]
    pub fn cycles() -> u64 {
        // SAFETY: every x86_64 processor has the instruction.
        unsafe { core::arch::x86_64::_rdtsc() }
    }

    /// The kernel offers the counter as a clock only while it is steady, and in step on all CPUs.
    pub fn is_trusted() -> bool {
        let path = c"/sys/devices/system/clocksource/clocksource0/available_clocksource";
        let mut names = [0; 128];
        let _ = Descriptor::open(libc::AT_FDCWD, path, libc::O_RDONLY)
            .and_then(|file| file.read_at(0, &mut names));
        names.split(u8::is_ascii_whitespace).any(|name| name == b"tsc")
    }
}

#[cfg(target_arch = "aarch64")]
mod processor {
    #[inline]
    pub fn cycles() -> u64 {
        let cycles;
        // SAFETY: Linux lets every program read it. The barrier keeps it from being read early.
        unsafe { core::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) cycles, options(nostack)) };
        cycles
    }

    /// The architecture demands one steady counter, and the kernel stands in for faulty ones.
    pub fn is_trusted() -> bool {
        true
    }
}

/// Only some kernels let a 32-bit program read the counter, and the others kill it for trying.
#[cfg(target_arch = "arm")]
mod processor {
    pub use crate::sys::clock::now_ns as cycles;

    pub fn is_trusted() -> bool {
        false
    }
}

/// What calls are timed by: the processor's counter, or else the monotonic clock.
#[derive(Clone, Copy)]
pub struct Counter {
    pub is_processors: bool,
}

impl Counter {
    pub fn choose() -> Self {
        Self { is_processors: processor::is_trusted() }
    }

    #[inline]
    pub fn read(self) -> u64 {
        #[cold]
        #[inline(never)]
        fn monotonic() -> u64 {
            now_ns()
        }
        if self.is_processors { processor::cycles() } else { monotonic() }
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
