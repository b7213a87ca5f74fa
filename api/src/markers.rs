//! The API of named instants and spans.

use stackbeat_engine::{Error, headroom};
use stackbeat_format::{Loss, Marker};
use stackbeat_sampler::unwind::hotspot::threads::{LONGEST_NAME, own_name};
use stackbeat_sampler::{
    MAX_MARKER_NAME_BYTES as MAX_NAME_BYTES, Nanos, Sampler, now_ns, sys, threads,
};

use crate::labels::cut;
use crate::marker_queue::post;
use crate::recorder;
use crate::session::register_thread;

/// Marks this moment on the calling thread. It never fails, and does nothing unless a profiler runs,
/// or the program runs under `stackbeat record`.
///
/// A name is cut at 256 bytes, between characters, and a marker with none is dropped. Both count as
/// [`Loss::DroppedMarkers`], as does a marker that finds no memory.
pub fn mark(name: impl AsRef<[u8]>) -> Result<(), Error> {
    mark_since(name.as_ref(), None);
    Ok(())
}

/// A marker that lasts until it is dropped. It goes to the thread that drops it.
#[derive(Debug)]
#[must_use = "the span ends when this is dropped"]
pub struct Span {
    name: Vec<u8>,
    start_ns: Nanos,
}

impl Span {
    /// Begins a span, and never fails. Its name is treated as by [`mark`].
    pub fn begin(name: impl AsRef<[u8]>) -> Result<Self, Error> {
        // One byte more shows that it is too long, and whether the limit splits a character.
        let given = name.as_ref().get(..=MAX_NAME_BYTES).unwrap_or(name.as_ref());
        let mut name = Vec::new();
        if name.try_reserve_exact(given.len()).is_ok() {
            name.extend(given);
        }
        Ok(Self { name, start_ns: now_ns() })
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        mark_since(&self.name, Some(self.start_ns));
    }
}

/// An instant, or with a start a span that ends now.
pub fn mark_since(name: &[u8], start_ns: Option<Nanos>) {
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        recorder::count_dropped_marker();
    }
    if !name.is_empty() {
        recorder::mark(cut(name, MAX_NAME_BYTES), start_ns);
    }
    mark_for_own_profiler(name, start_ns);
}

fn mark_for_own_profiler(name: &[u8], start_ns: Option<Nanos>) {
    let Some(sampler) = Sampler::enter() else { return };
    let name = if headroom::has_a_little() { name } else { &[] };
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        sampler.channel.losses().count(Loss::DroppedMarkers);
    }
    // Registering takes a lock under which stopping waits for this guard.
    drop(sampler);
    if !name.is_empty() {
        let (tid, Nanos(end_ns)) = (sys::thread_id(), now_ns());
        if threads::with_tid(tid).next().is_none() {
            register_thread();
        }
        let name = cut(name, MAX_NAME_BYTES);
        let marker = match start_ns {
            Some(Nanos(start_ns)) => Marker::span(name, start_ns, end_ns),
            None => Marker::instant(name, end_ns),
        };
        let (kernel_name, buffer) = (&sys::thread_name(), &mut [0; LONGEST_NAME]);
        post(tid, own_name(kernel_name, buffer).unwrap_or(kernel_name), marker);
    }
}
