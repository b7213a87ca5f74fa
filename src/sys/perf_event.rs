//! A perf event on a thread's CPU time, which unlike a timer can fire between ticks.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::arch::PAGE;
use crate::sys::{self, Descriptor, Errno};
use crate::units::{Nanos, Tid};

const TYPE_SOFTWARE: u32 = 1;
const TASK_CLOCK: u64 = 1;
const DISABLED: u64 = 1;
/// A signal raised inside a system call could end a sleep early. Few users may ask for it anyway.
const EXCLUDE_KERNEL: u64 = 1 << 5;
const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
const CLOSE_ON_EXEC: usize = 8;
const ENABLE: usize = 0x2400;
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;

/// Set for good by the first event, since its signal can outlast it.
static WAS_USED: AtomicBool = AtomicBool::new(false);

/// The first version of `perf_event_attr`.
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    period: u64,
    formats: [u64; 2],
    flags: u64,
    unused: [u64; 2],
}

/// The address of the event's mapping, or 0. The mapping alone keeps the event alive, so there is
/// no descriptor for the host to close or run short of, and neither fork nor exec passes it on.
pub struct PerfEvent(AtomicUsize);

impl PerfEvent {
    /// Whether this process has ever opened one.
    #[inline]
    pub(crate) fn was_used() -> bool {
        WAS_USED.load(Relaxed)
    }

    /// Replaces any earlier event with one that signals the thread every `period_ns`.
    pub fn open(&self, tid: Tid, signal: c_int, period_ns: Nanos) -> Result<(), Errno> {
        // SELinux denies apps these events, and logs each attempt. A vendor's filter may kill for it.
        if cfg!(target_os = "android") {
            return Err(Errno(libc::EACCES));
        }
        self.close();
        let attributes = Attributes {
            kind: TYPE_SOFTWARE,
            size: size_of::<Attributes>() as u32,
            config: TASK_CLOCK,
            period: period_ns.0,
            formats: [0; 2],
            flags: DISABLED | EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR,
            unused: [0; 2],
        };
        let (any_cpu, no_group) = (usize::MAX, usize::MAX);
        let arguments =
            [&raw const attributes as usize, tid.0 as usize, any_cpu, no_group, CLOSE_ON_EXEC];
        // SAFETY: the kernel reads the stated size.
        let event =
            Descriptor(unsafe { sys::call(libc::SYS_perf_event_open, arguments) }? as c_int);
        WAS_USED.store(true, Relaxed);
        let owner = [F_OWNER_TID, tid.0 as c_int];
        for (command, argument) in [
            (F_SETOWN_EX, &raw const owner as usize),
            (F_SETSIG, signal as usize),
            (libc::F_SETFL, libc::O_ASYNC as usize),
        ] {
            // SAFETY: the one pointer is to an owner structure, which the kernel only reads.
            unsafe {
                sys::call(sys::widths::FCNTL, [event.0 as usize, command as usize, argument])
            }?;
        }
        self.0.store(sys::map(PAGE as usize, Some(&event))?, Relaxed);
        // SAFETY: this request takes no pointer.
        let enabled = unsafe { sys::call(libc::SYS_ioctl, [event.0 as usize, ENABLE, 0]) };
        enabled.map(drop).inspect_err(|_| self.close())
    }

    pub fn exists(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    pub fn close(&self) {
        let page = self.0.swap(0, Relaxed);
        if page != 0 {
            // SAFETY: the mapping is ours, and is never read.
            unsafe { sys::unmap(page, PAGE as usize) };
        }
    }

    /// In a forked child, which lacks the mapping.
    pub fn forget(&self) {
        if let page @ 1.. = self.0.swap(0, Relaxed) {
            sys::own_ranges::remove(page);
        }
    }
}
