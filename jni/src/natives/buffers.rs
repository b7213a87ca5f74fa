//! The natives for files and rings.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use jni_sys::{jint, jlong};
use stackbeat::bindings::SharedProfiler;
use stackbeat::{BufferId, Error, Profiler, Ring};
use stackbeat_engine::PerProcess;

use crate::calling::natives;
use crate::exception::Exception;

/// Java holds numbers and not pointers, so that a closed ring is an error and not a crash.
#[derive(Default)]
struct Rings {
    by_number: HashMap<jlong, Ring>,
    last_number: jlong,
}

static RINGS: PerProcess<Rings> = PerProcess::new();

pub fn ring(number: jlong) -> Result<Ring, Exception> {
    let ring = RINGS.lock().by_number.get(&number).cloned();
    ring.ok_or_else(|| Exception::IllegalState("the ring is closed".into()))
}

fn number_ring(ring: Ring) -> jlong {
    let rings = &mut *RINGS.lock();
    rings.last_number += 1;
    rings.by_number.insert(rings.last_number, ring);
    rings.last_number
}

natives! {
    c"attachFile" fn attach_file(path: PathBuf) -> Result<jlong, Error> {
        Ok(SharedProfiler::with(|profiler| profiler.attach_file(path))?.number() as jlong)
    }

    c"attachRing" fn attach_ring(number: jlong) -> Result<jlong, Exception> {
        let ring = ring(number)?;
        Ok(SharedProfiler::with(|profiler| profiler.attach_ring(&ring))?.number() as jlong)
    }

    c"detach" fn detach(buffer: jlong) -> Result<(), Error> {
        SharedProfiler::with(|profiler| profiler.detach(BufferId::from_number(buffer as u64)))
    }

    c"flush" fn flush() -> Result<(), Error> {
        SharedProfiler::with(Profiler::flush)
    }

    c"newRing" fn new_ring(bytes: jint) -> Result<jlong, Error> {
        Ok(number_ring(Ring::new(bytes.max(0) as usize)?))
    }

    c"openRing" fn open_ring(path: PathBuf, bytes: jint) -> Result<jlong, Error> {
        Ok(number_ring(Ring::in_file(path, bytes.max(0) as usize)?))
    }

    c"keepLast" fn keep_last(number: jlong, time: Duration) -> Result<(), Exception> {
        Ok(ring(number)?.keep_last(time)?)
    }

    c"wasInterrupted" fn was_interrupted(number: jlong) -> Result<bool, Exception> {
        Ok(ring(number)?.was_interrupted())
    }

    c"saveRing" fn save_ring(number: jlong, path: PathBuf) -> Result<(), Exception> {
        let _ = SharedProfiler::with(Profiler::flush);
        Ok(ring(number)?.save(path)?)
    }

    c"saveRunningRing" fn save_running_ring(path: PathBuf) -> Result<bool, Error> {
        match SharedProfiler::dump(&path) {
            Err(Error::NoRing | Error::NotRunning) => Ok(false),
            saved => saved.map(|()| true),
        }
    }

    c"freeRing" fn free_ring(number: jlong) {
        RINGS.lock().by_number.remove(&number);
    }
}
