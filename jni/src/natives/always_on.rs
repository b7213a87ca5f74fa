//! The natives for leaving the profiler on: labels, markers, rotation, hangs and the budget.

use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jni_sys::jlong;
use stackbeat::bindings::{SharedProfiler, VirtualThread, count_dropped_labels, mark_since};
use stackbeat::{Error, HangCapture, Labels, Rotation};
use stackbeat_sampler::unwind::hotspot::layout::Layout;
use stackbeat_sampler::{Nanos, Sampler, now_ns};

use crate::calling::{List, natives};
use crate::events::{self, Listener};
use crate::profiling;

/// A limit that Java has set, and nothing for its `Native.DEFAULT`. A negative limit becomes zero.
fn given(limit: jlong) -> impl Iterator<Item = u64> {
    (limit != jlong::MIN).then_some(limit.max(0) as u64).into_iter()
}

fn given_time(ms: jlong) -> impl Iterator<Item = Duration> {
    given(ms).map(Duration::from_millis)
}

/// Java passes 0 for a platform thread.
fn virtual_thread(id: jlong) -> Option<VirtualThread> {
    (id != 0).then_some(VirtualThread(id as u64))
}

/// Whether a profiler runs that cannot ask this JVM which virtual thread it has sampled.
fn loses_virtual_labels() -> bool {
    Layout::get().is_none() && Sampler::enter().is_some()
}

natives! {
    c"newLabels" fn new_labels(pairs: List) -> Result<jlong, Error> {
        let labels = Labels::new(pairs.rows().into_iter().map(|[key, value]| (key, value)))?;
        Ok(labels.into_number() as jlong)
    }

    c"currentLabels" fn current_labels(virtual_id: jlong) -> jlong {
        let labels = virtual_thread(virtual_id).map_or_else(Labels::current, VirtualThread::labels);
        labels.into_number() as jlong
    }

    c"applyLabels" fn apply_labels(virtual_id: jlong, labels: jlong) -> bool {
        let labels = ManuallyDrop::new(Labels::from_number(labels as u64));
        let Some(thread) = virtual_thread(virtual_id) else {
            labels.apply();
            return false;
        };
        if loses_virtual_labels() {
            VirtualThread::count_unseen_labels(labels.count());
        }
        thread.apply(Labels::clone(&labels))
    }

    c"forgetVirtualThread" fn forget_virtual_thread(virtual_id: jlong) {
        VirtualThread(virtual_id as u64).forget();
    }

    c"freeLabels" fn free_labels(labels: jlong) {
        drop(Labels::from_number(labels as u64));
    }

    c"setLabel" fn set_label(virtual_id: jlong, key: Vec<u8>, value: Vec<u8>) -> Result<bool, Error> {
        let Some(thread) = virtual_thread(virtual_id) else {
            return stackbeat::set_label(key, value).map(|()| false);
        };
        VirtualThread::count_unseen_labels(loses_virtual_labels().into());
        Ok(thread.change(&key, Some(&value)))
    }

    c"removeLabel" fn remove_label(virtual_id: jlong, key: Vec<u8>) -> Result<(), Error> {
        let Some(thread) = virtual_thread(virtual_id) else { return stackbeat::remove_label(key) };
        thread.change(&key, None);
        Ok(())
    }

    c"countDroppedLabel" fn count_dropped_label() {
        count_dropped_labels(1);
    }

    c"now" fn now() -> jlong {
        now_ns().0 as jlong
    }

    c"mark" fn mark(name: Vec<u8>, start_ns: jlong) {
        mark_since(&name, start_ns.try_into().ok().map(Nanos));
    }

    c"setOverheadBudget" fn set_overhead_budget(percent: f64) -> Result<(), Error> {
        SharedProfiler::with(|profiler| profiler.set_overhead_budget(percent))
    }

    c"attachRotation"
    fn attach_rotation(folder: PathBuf, period_ms: jlong, max_bytes: jlong, max_age_ms: jlong, listener: jlong) -> Result<jlong, Error> {
        let mut rotation = Rotation::new(folder);
        rotation = given_time(period_ms).fold(rotation, Rotation::period);
        rotation = given(max_bytes).fold(rotation, Rotation::max_bytes);
        rotation = given_time(max_age_ms).fold(rotation, Rotation::max_age);
        if listener != 0 {
            let listener = Listener(listener);
            rotation = rotation.on_ready(move |path| listener.tell(path, &[]));
        }
        Ok(SharedProfiler::with(|profiler| profiler.attach_rotation(&rotation))?.number() as jlong)
    }

    c"attachHangCapture"
    fn attach_hang_capture(folder: PathBuf, history_ms: jlong, max_wait_ms: jlong, min_gap_ms: jlong, max_bytes: jlong, listener: jlong) -> Result<jlong, Error> {
        let mut capture = HangCapture::new(folder);
        capture = given_time(history_ms).fold(capture, HangCapture::history);
        capture = given_time(max_wait_ms).fold(capture, HangCapture::max_wait);
        capture = given_time(min_gap_ms).fold(capture, HangCapture::min_gap);
        capture = given(max_bytes).fold(capture, HangCapture::max_bytes);
        if listener != 0 {
            let listener = Listener(listener);
            capture = capture.on_capture(move |hang| {
                let duration_ms = hang.duration.as_millis() as u64;
                listener.tell(&hang.path, &[hang.tid.into(), duration_ms, hang.has_ended.into(), hang.skipped]);
            });
        }
        Ok(SharedProfiler::with(|profiler| profiler.attach_hang_capture(&capture))?.number() as jlong)
    }

    c"beginWork" fn begin_work(deadline: Duration) {
        stackbeat::begin_work(deadline);
    }

    c"endWork" fn end_work() {
        stackbeat::end_work();
    }

    c"noteVirtualWork" fn note_virtual_work() {
        // Each request may come here, and a note waits for the logger.
        static NOTED_AT_NS: AtomicU64 = AtomicU64::new(0);
        let is_due = |noted_ns| (now_ns() >= Nanos(noted_ns) + Nanos::from_secs(10)).then(|| now_ns().0);
        if Sampler::enter().is_some() && NOTED_AT_NS.fetch_update(Relaxed, Relaxed, is_due).is_ok() {
            profiling::note("units of work on virtual threads are not watched for hangs");
        }
    }

    c"awaitEvent" fn await_event() -> List {
        events::take()
    }
}
