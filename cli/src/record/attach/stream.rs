//! Asks one process for a profile, and reads the batches that it sends.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use stackbeat_engine::attach::{ACCEPTED, MAX_UNSENT_BYTES, REFUSED};
use stackbeat_format::read::Trace;
use stackbeat_sampler::{MAX_DEPTH, MAX_SLOTS};

use crate::record::call::Target;
use crate::text::printable;

const PATIENCE: Duration = Duration::from_secs(10);
/// As many as the most slots hold at the greatest depth.
const MAX_BATCH_FRAMES: u64 = (MAX_SLOTS * MAX_DEPTH) as u64;
const MAX_REFUSAL_BYTES: u64 = 4096;

pub enum Event {
    Called(Result<Stream>),
    Batch(Box<Trace>),
    /// A stream is whole if its last batch ended the trace.
    Closed {
        is_whole: bool,
    },
}

pub struct Stream {
    socket: UnixStream,
    /// The process's duration began no earlier.
    pub asked: Instant,
}

impl Stream {
    /// Returns once the process is being sampled.
    pub fn open(target: &Target, options: &str) -> Result<Self> {
        let (mut socket, pid, mut answer) = (target.call()?, target.pid, [0]);
        let asked = Instant::now();
        socket
            .set_read_timeout(Some(PATIENCE))
            .and_then(|()| socket.write_all(format!("{options}\n").as_bytes()))
            .and_then(|()| socket.read_exact(&mut answer))
            .with_context(|| format!("process {pid} took the call, but gave no answer"))?;
        match answer {
            [ACCEPTED] => socket.set_read_timeout(None)?,
            [REFUSED] => {
                let mut refusal = Vec::new();
                let _ = socket.take(MAX_REFUSAL_BYTES).read_to_end(&mut refusal);
                if refusal == stackbeat_engine::Error::AlreadyRunning.to_string().as_bytes() {
                    bail!(
                        "process {pid} is already being recorded, and can have one profile at a time"
                    );
                }
                bail!("process {pid} cannot be recorded: {}", printable(&refusal));
            }
            _ => bail!("process {pid} gave an answer that this release of Stackbeat does not know"),
        }
        Ok(Self { socket, asked })
    }

    pub fn read_in_background(&self, pid: u32, events: SyncSender<(u32, Event)>) -> Result<()> {
        let mut socket = self.socket.try_clone()?;
        let read = move || {
            let mut is_whole = false;
            while let Some(batch) = read_batch(&mut socket) {
                is_whole = !batch.damage.cut;
                let _ = events.send((pid, Event::Batch(Box::new(batch))));
            }
            let _ = events.send((pid, Event::Closed { is_whole }));
        };
        Ok(std::thread::Builder::new().spawn(read).map(drop)?)
    }

    /// The process then sends its last batch.
    pub fn ask_to_stop(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }

    /// What has come is still read.
    pub fn take_no_more(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

/// `None` at the end, or at anything that is no batch.
fn read_batch(socket: &mut UnixStream) -> Option<Trace> {
    let mut length = [0; size_of::<u32>()];
    socket.read_exact(&mut length).ok()?;
    let length = Some(u32::from_le_bytes(length)).filter(|&it| it as usize <= MAX_UNSENT_BYTES)?;
    Trace::read(socket.take(length.into())).ok().filter(|it| count_frames(it) <= MAX_BATCH_FRAMES)
}

/// Samples share their stacks, so a small batch could stand for any amount of work.
fn count_frames(batch: &Trace) -> u64 {
    let depths = batch.nodes.fold(0_u64, |depth, _| depth + 1);
    let stacks = batch.samples.iter().flat_map(|sample| batch.stacks(sample));
    stacks.filter_map(|stack| Some(depths[stack.leaf? as usize])).sum()
}
