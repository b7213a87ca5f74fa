//! Takes the labels and markers of a program that has Stackbeat in it.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use stackbeat_format::Loss;
use stackbeat_sampler::labels::recorder_link::{LabelLink, LentBytes, LibraryId};
use stackbeat_sampler::labels::{MAX_LABELS, linked};
use stackbeat_sampler::threads::ThreadIndex;
use stackbeat_sampler::unwind::hotspot::layout::Layout;
use stackbeat_sampler::unwind::hotspot::threads::{LONGEST_NAME, own_name};
use stackbeat_sampler::{
    Channel, MAX_MARKER_NAME_BYTES, MarkerCell, Nanos, ThreadId, Tid, now_ns, sys,
};

use crate::thread_state::PreloadThreadState;
use crate::{channel, process, recording};

/// With its tid, the id of a thread that is not sampled. The sampler counts its own up from 1.
const UNSAMPLED_THREAD: u64 = 1 << 31;

#[unsafe(export_name = "stackbeat_label_link_1")]
pub static LINK: LabelLink =
    LabelLink { define_set, bind_thread, label_virtual_thread, mark, count_dropped };

/// Once this is false it stays so. The process may be in a sandbox by then, so map nothing more.
fn is_recorded() -> bool {
    process::start_early();
    recording::started().is_some()
}

/// The channel, if the recorder reads it.
fn heard_channel() -> Option<&'static Channel> {
    let sampler = &recording::started().filter(|_| channel::is_shared())?.sampler;
    (!sampler.is_abandoned()).then_some(&sampler.channel)
}

extern "C" fn count_dropped(labels: u64, markers: u64) {
    process::start_early();
    if let Some(channel) = heard_channel() {
        channel.losses().add(Loss::DroppedLabels, labels);
        channel.losses().add(Loss::DroppedMarkers, markers);
    }
}

unsafe extern "C" fn define_set(
    library: LibraryId,
    id: u64,
    labels: *const [LentBytes; 2],
    count: usize,
) {
    if !is_recorded() {
        return;
    }
    // SAFETY: the caller passes a slice, and lends each text for this call.
    let given = unsafe { core::slice::from_raw_parts(labels, count) }
        .iter()
        .map(|[key, value]| unsafe { [key.get(), value.get()] });
    // Another release's library may have wider limits.
    let (mut room, fitting) =
        ([[&b""[..]; 2]; MAX_LABELS], given.filter(|&it| linked::text::fits(it)));
    let kept = room.iter_mut().zip(fitting).map(|(to, from)| *to = from).count();
    // SAFETY: the caller makes one such call at a time.
    let is_stored =
        unsafe { linked::define_set(library, id, room.get(..kept).unwrap_or_default()) };
    heard_channel().into_iter().for_each(linked::announce);
    if let lost @ 1.. = if is_stored { count - kept } else { count } {
        count_dropped(lost as u64, 0);
    }
}

extern "C" fn bind_thread(library: LibraryId, tid: u32, word: Option<&'static AtomicU64>) {
    if is_recorded() && !linked::bind_thread(library, Tid(tid), word) {
        count_dropped(1, 0);
    }
}

extern "C" fn label_virtual_thread(library: LibraryId, thread_id: u64, id: u64) {
    // Without the JVM's layout, no sample can tell which virtual thread it has met.
    let is_kept =
        || Layout::get().is_some() && linked::label_virtual_thread(library, thread_id, id);
    if is_recorded() && !is_kept() && id != 0 {
        count_dropped(1, 0);
    }
}

unsafe extern "C" fn mark(name: LentBytes, start_ns: Option<&u64>) {
    process::start_early();
    let Some(channel) = heard_channel().filter(|_| recording::is_sampled()) else { return };
    let (end_ns, (thread, tid)) = (now_ns(), this_thread());
    let mut marker = MarkerCell {
        start_ns: start_ns.map_or(end_ns, |&start_ns| Nanos(start_ns)),
        end_ns,
        thread,
        tid,
        name_length: 0,
        is_span: start_ns.is_some().into(),
        name: [0; _],
        thread_name: [0; _],
    };
    // SAFETY: the caller lends it for this call.
    let name = unsafe { name.get() };
    if !(1..=MAX_MARKER_NAME_BYTES).contains(&name.len()) {
        return count_dropped(0, 1);
    }
    marker.name_length = copy(name, &mut marker.name) as u16;
    let (kernel_name, buffer) = (&sys::thread_name(), &mut [0; LONGEST_NAME]);
    copy(own_name(kernel_name, buffer).unwrap_or(kernel_name), &mut marker.thread_name);
    channel.post_marker(&marker);
}

fn copy(from: &[u8], to: &mut [u8]) -> usize {
    to.iter_mut().zip(from).map(|(to, from)| *to = *from).count()
}

/// A thread that libc started for itself has no entry with the sampler, nor has one that is ending.
fn this_thread() -> (ThreadId, Tid) {
    let entry = PreloadThreadState::current().and_then(|it| it.entry.load(Relaxed).checked_sub(1));
    let Some(thread) = entry.map(|index| ThreadIndex(index).thread()) else {
        let tid = sys::thread_id();
        return (ThreadId(UNSAMPLED_THREAD | u64::from(tid.0)), tid);
    };
    (thread.id(), thread.tid())
}
