//! What a slot holds.

use core::sync::atomic::AtomicU64;

use stackbeat_format::ThreadState;

use crate::sys;
use crate::sys::clock::thread_clock;
use crate::units::{Nanos, ProcessId, ThreadId, Tid};
use crate::unwind::UndescribedFrame;

/// Describes a sample, or with `notice` set something else that the logger must hear of.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Header {
    pub time_ns: Nanos,
    pub weight_ns: Nanos,
    pub thread: ThreadId,
    /// Embedded, the id of the thread's label set, or 0.
    pub labels: u64,
    pub thread_name: [u8; 16],
    /// Only in a sample that waits for the portable tracer.
    pub progress: ThreadProgress,
    /// Only in a sample that has a copy of its stack beside its frames.
    pub undescribed: UndescribedFrame,
    pub process: ProcessId,
    pub tid: Tid,
    /// How much of [`Payload::words`] is filled.
    pub word_count: u32,
    /// How much of [`Payload::text`] is filled.
    pub text_length: u32,
    /// One more than the index of the sample's next slot, or 0.
    pub next: u32,
    /// How much of the slot's room for a copy of a stack is filled.
    pub copied_words: u32,
    pub state: StateCode,
    pub tracer: u8,
    pub clock: u8,
    pub notice: u8,
    pub purpose: u8,
    /// Not 0 if the signal was held back during `fork`, and came as our fork handler let it in.
    pub is_after_fork: u8,
    /// How much at the end of the filled text, before any labels, is the thread's name in a JVM.
    pub java_name_length: u8,
    /// Not 0 if the text of labels in the sample's slots is whole.
    pub has_whole_labels: u8,
    /// Under `record`, how much at the end of the filled text is of the thread's labels.
    pub label_length: u16,
}

/// How far a thread had got at a sample. Java frames that another thread adds later belong to the
/// sample only if the thread has hardly moved since.
/// All zeros in a sample that may take its frames from any moment.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ThreadProgress {
    pub cpu_ns: Nanos,
    /// How often the thread has given up its CPU to wait. Being preempted does not count.
    pub sleeps: u64,
}

impl ThreadProgress {
    #[cold]
    pub fn of_this_thread() -> Self {
        let sleeps = sys::thread_usage().ru_nvcsw as u64;
        let cpu_ns = sys::read_clock(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or_default();
        Self { cpu_ns, sleeps }
    }

    /// A thread that is still in the same wait has used no CPU time, so its sleeps are not needed.
    pub fn of_blocked_thread(tid: Tid) -> Self {
        Self { cpu_ns: sys::read_clock(thread_clock(tid)).unwrap_or_default(), sleeps: 0 }
    }
}

/// Who waits for a sample, besides the trace.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Purpose {
    Plain = 0,
    /// Quiet mode extends it for as long as the thread stands still.
    Wait = 1,
    /// A thread of the host has asked for it.
    Answer = 2,
    /// The watchdog has asked for it, and logs it only if the unit of work becomes a hang.
    Hang = 3,
    /// It is from a CPU signal, and quiet mode gives its stack the thread's running time.
    Watched = 4,
}

/// A [`ThreadState`] of which any bits are valid.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct StateCode(u32);

impl StateCode {
    #[inline]
    pub fn of(state: ThreadState) -> Self {
        Self(match state {
            ThreadState::Running => 1,
            ThreadState::Runnable => 2,
            ThreadState::Stopped => 3,
            ThreadState::Blocked { system_call } => system_call.map_or(4, |n| n.saturating_add(5)),
            _ => 0,
        })
    }

    pub fn get(self) -> ThreadState {
        match self.0 {
            0 => ThreadState::Unknown,
            1 => ThreadState::Running,
            2 => ThreadState::Runnable,
            3 => ThreadState::Stopped,
            code => ThreadState::Blocked { system_call: code.checked_sub(5) },
        }
    }
}

pub struct Payload<'a> {
    pub header: &'a mut Header,
    /// A sample's frames, innermost first, or a notice's numbers.
    pub words: &'a mut [u64],
    /// A sample's frame names or starts of functions, or a notice's text.
    pub text: &'a mut [u8],
}

/// Where a fault takes a foreign tracer.
#[repr(C)]
pub struct JumpBuffer {
    /// What the guarded call stored, or 0 outside it.
    pub resume: AtomicU64,
    /// Higher for a call that began later.
    pub order: AtomicU64,
}

/// The kinds of notice, with their numbers and text.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Notice {
    /// A module was found: its id, start, end and bias.
    Mapping = 2,
    /// A message for the trace's reader: an errno that explains it, or 0; the message.
    Note = 3,
    /// A name of generated code changed: see `calls::recorder_link::change`.
    Code = 4,
    /// For unwinding from outside: the address of the process's channel, its first stack pointer, and
    /// the address and number of its program headers.
    Addresses = 16,
    /// A JVM was found: its layout.
    Jvm = 17,
}
