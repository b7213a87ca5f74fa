//! Samples as plain values, which can be written and then compared with what is read back.

use stackbeat_format::read::{self, Trace};
use stackbeat_format::write::{Encoder, Entry, Frame, SampleDetails, Stack, file_header};
use stackbeat_format::{Clock, Module, Outcome, Process, Thread};

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub time_ns: u64,
    pub weight_ns: u64,
    pub thread: u64,
    pub addresses: Vec<u64>,
}

pub fn samples(count: u64) -> Vec<Sample> {
    let sample = |n| Sample {
        time_ns: 1_000_000 * n,
        weight_ns: 1000 + n,
        thread: 1 + n % 3,
        addresses: vec![0x100 + n % 7, 0x200 + n % 2, 0x300],
    };
    (0..count).map(sample).collect()
}

pub fn write_sample(encoder: &mut Encoder, sample: &Sample) {
    let (mut process, mut thread, mut module) = <(Process, Thread, Module)>::default();
    (process.id, module.id, thread.id, thread.process) = (1, 1, sample.thread, 1);
    let frame = |&address| Frame::Native { module: Some(&module), address, is_return: true };
    let frames: Vec<_> = sample.addresses.iter().map(frame).collect();
    encoder.write(&Entry::Sample {
        process: &process,
        thread: &thread,
        time_ns: sample.time_ns,
        weight_ns: sample.weight_ns,
        clock: Clock::Cpu,
        stacks: &[Stack { tracer: 0, outcome: Outcome::Complete, frames: &frames }],
        details: SampleDetails::default(),
    });
}

/// The file's header, a chunk for each `per_chunk` samples, and one for the end record.
pub fn pieces(samples: &[Sample], per_chunk: usize) -> Vec<Vec<u8>> {
    let mut encoder = Encoder::default();
    let mut pieces = vec![file_header()];
    for batch in samples.chunks(per_chunk) {
        batch.iter().for_each(|sample| write_sample(&mut encoder, sample));
        pieces.push(encoder.take_chunks());
    }
    encoder.write(&Entry::End { time_ns: 0 });
    pieces.push(encoder.take_chunks());
    pieces
}

/// An unreadable frame has the address `u64::MAX`.
pub fn samples_in(trace: &Trace) -> Vec<Sample> {
    let address = |frame: &read::Frame| match *frame {
        read::Frame::Native { address, .. } => address,
        _ => u64::MAX,
    };
    let plain = |sample: &read::Sample| {
        let frames = trace.stacks(sample).iter().flat_map(|stack| trace.frames_of(stack));
        Sample {
            time_ns: sample.time_ns,
            weight_ns: sample.weight_ns,
            thread: sample.thread,
            addresses: frames.map(address).collect(),
        }
    };
    trace.samples.iter().map(plain).collect()
}

/// A chunk built from the specification alone, that claims to hold `length` bytes.
pub fn chunk_claiming(length: u32, payload: &[u8]) -> Vec<u8> {
    let header =
        [*b"\xffSBc", length.to_le_bytes(), crc32fast::hash(payload).to_le_bytes()].concat();
    [&header[..], &crc32fast::hash(&header).to_le_bytes(), payload].concat()
}

pub fn chunk(payload: &[u8]) -> Vec<u8> {
    chunk_claiming(payload.len() as u32, payload)
}
