//! Hang capture.
//!
//! The `watchdog` has the `observer` look at each `tracked_unit` of work from well before its
//! deadline, and keeps what it finds in a `timeline`, which is dropped if the unit ends in time. If
//! not, the `bystanders`' stacks are taken too, and all goes into a `capture` that the `saver` writes.

mod bystanders;
mod capture;
mod observer;
mod options;
mod saver;
mod timeline;
mod tracked_unit;
mod watchdog;

use std::time::Duration;

use stackbeat_engine::{
    Buffer, BufferId, Error, Ring, RingBuffer, check_limit, check_time, headroom,
};

use crate::profiler::Profiler;
use crate::{this_thread, work};
pub use options::{Hang, HangCapture};

/// Enough for the greatest depth, and for minutes at the default rate.
const RING_BYTES: usize = 4 << 20;

impl Profiler {
    /// Starts a watchdog. When a [unit of work](begin_work) outlasts its deadline, it saves
    /// a trace of the whole unit, with every other thread's stack at the deadline, and calls back. It
    /// ends when the buffer is detached. A profiler has one at a time.
    pub fn attach_hang_capture(&self, options: &HangCapture) -> Result<BufferId, Error> {
        check_time("the ms of a capture's history", options.history, 100)?;
        check_time("the ms that a hang is waited for", options.max_wait, 10)?;
        check_time("the ms between captures", options.min_gap, 1)?;
        check_limit("the bytes of captures that are kept", options.max_bytes, 64 << 10, 1 << 50)?;
        headroom::check(0)?;
        let ring = Ring::new(RING_BYTES)?;
        ring.keep_last(options.history + options.max_wait)?;
        let session = self.session();
        let mut logger = session.logger()?;
        let mut buffer = RingBuffer::attach(&ring, session.channel().depth())?;
        buffer.companion = Some(Box::new(watchdog::start(session, options, ring)?));
        Ok(session.attach(&mut logger, Buffer::Ring(buffer)))
    }
}

/// Begins a unit of work on the calling thread, such as a frame or a message, in place of any that
/// is under way. If it outlasts `deadline`, or 1 ms if that is longer, it is a
/// [hang](Profiler::attach_hang_capture). It reads the clock, makes other system calls only
/// when units have paused or hung, and does nothing while hangs are not captured.
#[inline]
pub fn begin_work(deadline: Duration) {
    match work::watchdog_tid().and_then(|_| this_thread::entry()) {
        Some(thread) => work::begin(thread, deadline.into()),
        None => end_work(),
    }
}

/// Ends the calling thread's unit of work, if it has one.
#[inline]
pub fn end_work() {
    if let Some(thread) = this_thread::existing() {
        work::end(thread);
    }
}
