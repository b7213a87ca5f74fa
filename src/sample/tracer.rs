//! Tracers that the host registers, and running them so that a fault costs only their stack.

use core::ffi::c_void;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU64, compiler_fence};

use stackbeat_format::{Loss, Outcome};

use crate::arch::{self, Context};
use crate::chain::sigchain;
use crate::channel::Channel;
use crate::channel::payload::{JumpBuffer, Payload};
use crate::channel::settings::FIRST_HOST_TRACER;

const LONGEST_NAME: usize = 1024;

/// How a tracer's walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TraceResult {
    /// The frames reach the root. If there are none, or more than fit, the trace says so.
    Success,
    /// The frames stop short of the root.
    Truncated,
    /// The tracer does not know this thread.
    NoStackForThread,
    /// The tracer is switched off. Nothing of it is logged.
    Disabled,
    /// The tracer wants nothing logged this time.
    Ignore,
}

/// Receives one stack from a tracer, innermost frame first. Its methods are async-signal-safe.
pub struct Frames<'a> {
    payload: Payload<'a>,
    channel: &'a Channel,
    overflowed: bool,
}

impl Frames<'_> {
    /// Adds a frame with no name. Returns false, and the tracer should stop, if the stack is full.
    pub fn push(&mut self, id: u64) -> bool {
        let header = &mut *self.payload.header;
        let Some(word) = self.payload.words.get_mut(header.word_count as usize) else {
            self.overflowed = true;
            return false;
        };
        *word = id;
        header.word_count += 1;
        // The frames so far must be in memory when the tracer's next read faults.
        compiler_fence(SeqCst);
        true
    }

    /// Like [`push`](Self::push), with the frame's name. `class` may be empty. Each is copied at
    /// once, and cut at 1,024 bytes.
    pub fn push_named(
        &mut self,
        id: u64,
        class: impl AsRef<[u8]>,
        method: impl AsRef<[u8]>,
    ) -> bool {
        let has_room = (self.payload.header.word_count as usize) < self.payload.words.len();
        if has_room {
            self.add_name(id, class.as_ref(), method.as_ref());
        }
        self.push(id)
    }

    /// A name in a slot's text is its frame's id, the lengths of class and method, and those two.
    fn add_name(&mut self, id: u64, class: &[u8], method: &[u8]) {
        let [class, method] = [class, method].map(|name| name.get(..LONGEST_NAME).unwrap_or(name));
        let lengths = [class, method].map(|name| (name.len() as u16).to_le_bytes());
        let parts = [&id.to_le_bytes(), lengths.as_flattened(), class, method];
        let start = self.payload.header.text_length as usize;
        let end = start + parts.iter().map(|part| part.len()).sum::<usize>();
        let Some(mut free) = self.payload.text.get_mut(start..end).map(<[u8]>::iter_mut) else {
            self.channel.losses().count(Loss::DroppedNames);
            return;
        };
        for part in parts {
            part.iter().zip(&mut free).for_each(|(from, to)| *to = *from);
        }
        // A name that faults halfway must not count.
        compiler_fence(SeqCst);
        self.payload.header.text_length = end as u32;
    }
}

/// The id, class and method of each name in `text`.
pub fn frame_names(mut text: &[u8]) -> impl Iterator<Item = (u64, &[u8], &[u8])> {
    core::iter::from_fn(move || {
        let (id, rest) = text.split_first_chunk()?;
        let (class_length, rest) = rest.split_first_chunk()?;
        let (method_length, rest) = rest.split_first_chunk()?;
        let (class, rest) = rest.split_at_checked(u16::from_le_bytes(*class_length).into())?;
        let (method, rest) = rest.split_at_checked(u16::from_le_bytes(*method_length).into())?;
        text = rest;
        Some((u64::from_le_bytes(*id), class, method))
    })
}

/// A registered tracer. Its argument is the interrupted thread's `ucontext_t`.
pub type Callback = &'static (dyn Fn(*const c_void, &mut Frames) -> Option<TraceResult> + Sync);

static CALLBACKS: [AtomicPtr<Callback>; 32] = [const { AtomicPtr::new(core::ptr::null_mut()) }; 32];
static CALLS: AtomicU64 = AtomicU64::new(0);

/// Returns the tracer's number; `None` if all are taken. The callback gives `None` if it panicked.
pub fn register(callback: &'static Callback) -> Option<usize> {
    let callback = core::ptr::from_ref(callback).cast_mut();
    let mut cells = CALLBACKS.iter().enumerate().skip(FIRST_HOST_TRACER);
    let claim = |cell: &AtomicPtr<Callback>| {
        cell.compare_exchange(core::ptr::null_mut(), callback, Release, Relaxed).is_ok()
    };
    cells.find_map(|(number, cell)| claim(cell).then_some(number))
}

pub fn callback(number: usize) -> Option<Callback> {
    // SAFETY: a cell is null, or holds the static reference that `register` was given.
    unsafe { CALLBACKS.get(number)?.load(Acquire).as_ref() }.copied()
}

struct TracerCall<'a> {
    callback: Callback,
    context: &'a Context,
    frames: Frames<'a>,
    result: Option<TraceResult>,
}

unsafe extern "C" fn make_call(call: *mut c_void) {
    // SAFETY: `run` passes its call, and does not touch it until this returns.
    let call = unsafe { &mut *call.cast::<TracerCall>() };
    call.result = (call.callback)(core::ptr::from_ref(call.context).cast(), &mut call.frames);
}

/// Runs a registered tracer into a slot. `None` means that nothing is to be logged.
#[inline(never)]
pub(super) fn run<'a>(
    number: u8,
    context: &'a Context,
    channel: &'a Channel,
    payload: Payload<'a>,
    jump_buffer: &JumpBuffer,
) -> Option<Outcome> {
    if sigchain::is_overtaken() {
        return Some(Outcome::Truncated);
    }
    let frames = Frames { payload, channel, overflowed: false };
    let mut call = TracerCall { callback: callback(number.into())?, context, frames, result: None };
    jump_buffer.order.store(CALLS.fetch_add(1, Relaxed), Relaxed);
    // SAFETY: errno is this thread's own, in static TLS. The jump buffer is in our slot, and a
    // tracer promises that it can be abandoned.
    unsafe {
        let errno = crate::sys::errno_location();
        let saved = errno.read();
        arch::guarded_call((&raw mut call).cast(), make_call, jump_buffer.resume.as_ptr());
        errno.write(saved);
    }
    jump_buffer.resume.store(0, Relaxed);
    Some(match call.result {
        None => Outcome::Faulted,
        Some(TraceResult::Disabled | TraceResult::Ignore) => return None,
        Some(TraceResult::NoStackForThread) => Outcome::NoStackForThread,
        Some(_) if call.frames.overflowed => Outcome::StackOverflow,
        Some(TraceResult::Truncated) => Outcome::Truncated,
        Some(TraceResult::Success) if call.frames.payload.header.word_count == 0 => Outcome::Empty,
        Some(TraceResult::Success) => Outcome::Complete,
    })
}
