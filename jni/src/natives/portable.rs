//! The natives that the portable tracer calls.

use jni_sys::{jint, jlong};
use stackbeat::Error;
use stackbeat::bindings::{self, SharedProfiler};
use stackbeat_engine::{Deferrals, NamedFrame, kernel_copy};
use stackbeat_sampler::{Nanos, Tid, sys};

use crate::calling::{List, natives, number};

natives! {
    c"awaitSamples" fn await_samples() -> Result<List, Error> {
        const TIMEOUT_NS: Nanos = Nanos::from_millis(500);
        Ok(deferrals()?.wait(TIMEOUT_NS).iter().map(Tid::to_string).collect())
    }

    c"askForShortSlices" fn ask_for_short_slices() {
        shorten_time_slice();
    }

    c"interruptWait" fn interrupt_wait() {
        // Once the session is over, the wait ends with its timeout.
        deferrals().iter().for_each(Deferrals::interrupt);
    }

    c"prepareQuestion" fn prepare_question(tid: Tid) -> Result<jlong, Error> {
        Ok(deferrals()?.prepare_question(tid).unwrap_or_default().0 as jlong)
    }

    c"checkAnswer" fn check_answer(tid: Tid, asked_ns: Nanos, is_in_native_method: bool) -> Result<bool, Error> {
        Ok(deferrals()?.check_answer(tid, asked_ns, is_in_native_method))
    }

    c"completeSamples" fn complete_samples(tid: Tid, asked_ns: Nanos, frames: List) -> Result<(), Error> {
        let frame = |[class, method, file, line]: [&[u8]; 4]| NamedFrame {
            names: [class, method, file].map(Vec::from),
            line: number(line),
        };
        let frames = Vec::from_iter(frames.rows().into_iter().map(frame));
        deferrals()?.complete(tid, asked_ns, &frames);
        Ok(())
    }

    c"giveUpSamples" fn give_up_samples(tid: Tid) -> Result<(), Error> {
        deferrals()?.give_up(tid);
        Ok(())
    }

    c"processId" fn process_id() -> jint {
        sys::process_id() as jint
    }

    c"threadCpuNs" fn thread_cpu_ns() -> jlong {
        sys::read_clock(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or_default().0 as jlong
    }

    c"peekInt" fn peek_int(address: jlong) -> jint {
        // The memory may have been freed.
        let mut bytes = [0; size_of::<jint>()];
        let is_read = kernel_copy::read(address as usize, &mut bytes) == Ok(bytes.len());
        if is_read { jint::from_ne_bytes(bytes) } else { 0 }
    }
}

fn deferrals() -> Result<Deferrals, Error> {
    SharedProfiler::with(|profiler| Ok(bindings::deferrals(profiler)))
}

/// A thread that wakes on a busy CPU waits out the slice of the one that is running, which is longer
/// than many a burst of work. From Linux 6.12 it need not, if its own slices are shorter. That takes
/// no privilege and gives it no more CPU time. Older kernels refuse the call or ignore the length.
fn shorten_time_slice() {
    /// The kernel's `sched_attr`.
    #[derive(Default)]
    #[repr(C)]
    struct Attributes {
        size: u32,
        policy: u32,
        flags: u64,
        nice: i32,
        priority: u32,
        runtime_ns: Nanos,
        deadline_and_period: [u64; 2],
    }
    const KEEP_POLICY: u64 = 8;
    // Android's filter allows the call. Another may kill the process for it, as systemd's can.
    if sys::may_have_seccomp_filter() && !cfg!(target_os = "android") {
        return;
    }
    // SAFETY: the first call takes no pointer, and the kernel only reads the structure.
    unsafe {
        let attributes = Attributes {
            size: size_of::<Attributes>() as u32,
            flags: KEEP_POLICY,
            nice: libc::getpriority(libc::PRIO_PROCESS, 0),
            runtime_ns: Nanos::from_micros(100),
            ..Attributes::default()
        };
        let _ = sys::call(libc::SYS_sched_setattr, [0, &raw const attributes as usize, 0]);
    }
}
