//! What is written is read back, by this release and by every later one.

use stackbeat_format::read::{self, Damage, Trace};
use stackbeat_format::write::{Encoder, Entry, Frame, SampleDetails, Stack, file_header};
use stackbeat_format::*;

use crate::script;

/// One of each record that a trace of plain samples can hold.
#[derive(Default)]
struct Everything {
    session: Session,
    process: Process,
    thread: Thread,
    module: Module,
    mapping: Mapping,
    name: FrameName,
    note: Note,
    source: SourceFrame,
}

impl Everything {
    fn new() -> Self {
        let mut all = Self::default();
        let Self { session, process, thread, module, mapping, name, note, source } = &mut all;
        (session.start_ns, session.start_unix_ns, session.interval_ns) = (50, 1 << 60, 1_000_000);
        (session.cpu, session.arch, session.unwind) = (true, "x86_64".into(), "auto".into());
        (process.id, process.pid, process.parent_pid, process.start_ns) = (2, 40, 39, 60);
        process.command = b"demo --fast".into();
        (thread.id, thread.process, thread.tid, thread.name) = (3, 2, 41, b"w\xffrker".into());
        (module.id, module.path, module.build_id) = (4, b"/opt/demo".into(), vec![0xab, 0xcd]);
        module.modified_unix_ns = 77;
        (mapping.process, mapping.module, mapping.start, mapping.end) = (2, 4, 0x5000, 0x9000);
        (mapping.bias, mapping.load_ns, mapping.unload_ns) = (0x4000, 61, 900);
        (name.id, name.class, name.method) = (5, b"app.Main".into(), b"run".into());
        (note.time_ns, note.text) = (70, b"a child was not reached".into());
        (source.function, source.file, source.line) = (b"main".into(), b"demo.c".into(), 12);
        all
    }

    fn write(&self) -> Vec<u8> {
        let Self { session, process, thread, module, mapping, name, note, source } = self;
        let native = [
            Frame::Native { module: None, address: u64::MAX, is_return: false },
            Frame::Native { module: Some(module), address: 0x1235, is_return: true },
        ];
        let foreign = [Frame::Foreign { tracer: 8, id: 99, name: Some(name) }];
        let stacks = &[
            Stack { tracer: 0, outcome: Outcome::Complete, frames: &native },
            Stack { tracer: 8, outcome: Outcome::Faulted, frames: &foreign },
        ];
        let mut encoder = Encoder::default();
        for entry in [
            Entry::Session(session),
            Entry::Symbol { module: 4, address: 0x1234, frames: std::slice::from_ref(source) },
            Entry::Mapping(process, module, mapping),
            Entry::Sample {
                process,
                thread,
                time_ns: 500,
                weight_ns: 7,
                clock: Clock::Cpu,
                stacks,
                details: SampleDetails::default(),
            },
            Entry::Sample {
                process,
                thread,
                time_ns: 400,
                weight_ns: 9,
                clock: Clock::Wall,
                stacks,
                details: SampleDetails::default(),
            },
            Entry::Lost { time_ns: 600, kind: Loss::Faults, count: 2 },
            Entry::CpuTime { time_ns: 700, process: Some(process), cpu_ns: 10 },
            Entry::CpuTime { time_ns: 800, process: None, cpu_ns: 1 },
            Entry::Note(note),
            Entry::End { time_ns: 1000 },
        ] {
            encoder.write(&entry);
        }
        [file_header(), encoder.take_chunks()].concat()
    }

    fn assert_is_in(self, bytes: &[u8]) {
        let trace = Trace::read(bytes).unwrap();
        assert_eq!(trace.damage, Damage::default());
        assert_eq!(trace.session, self.session);
        assert_eq!(trace.processes, [(2, self.process)].into());
        assert_eq!(trace.threads, [(3, self.thread)].into());
        assert_eq!(trace.modules, [(4, self.module)].into());
        assert_eq!(trace.mappings, [self.mapping]);
        assert_eq!(trace.names, [(5, self.name)].into());
        assert_eq!(trace.notes, [self.note]);
        assert_eq!(trace.symbols, [((4, 0x1234), vec![self.source])].into());
        assert_eq!(trace.lost, [(Loss::Faults, 2)].into());
        assert_eq!((trace.process_cpu_ns(), trace.end_ns), (11, 1000));
        let samples = trace.samples.iter().map(|s| (s.time_ns, s.weight_ns, s.clock, s.thread));
        assert_eq!(Vec::from_iter(samples), [(500, 7, Clock::Cpu, 3), (400, 9, Clock::Wall, 3)]);
        let stacks = trace.stacks(&trace.samples[1]).iter();
        let stacks = stacks.map(|s| (s.tracer, s.outcome, trace.frames_of(s).copied().collect()));
        let native = vec![
            read::Frame::Native { module: None, address: u64::MAX, is_return: false },
            read::Frame::Native { module: Some(4), address: 0x1235, is_return: true },
        ];
        let foreign = vec![read::Frame::Foreign { tracer: 8, id: 99, name: Some(5) }];
        assert_eq!(
            Vec::from_iter(stacks),
            [(0, Outcome::Complete, native), (8, Outcome::Faulted, foreign)]
        );
    }
}

#[test]
fn every_kind_of_entry_is_read_back() {
    let everything = Everything::new();
    let bytes = everything.write();
    everything.assert_is_in(&bytes);
}

/// Never regenerate this file: it stands for the traces that users already have.
#[test]
fn a_stored_version_1_trace_still_opens() {
    Everything::new().assert_is_in(include_bytes!("version-1.sbt"));
}

fn alike_samples() -> Vec<script::Sample> {
    let weights = [4_000_000, 4_000_000, 8_000_000, 1];
    let samples = script::samples(4).into_iter().zip(weights);
    samples.map(|(sample, weight_ns)| script::Sample { weight_ns, thread: 1, ..sample }).collect()
}

/// Never regenerate this file either.
#[test]
fn a_stored_trace_of_like_samples_still_opens() {
    let trace = Trace::read(&include_bytes!("version-1-alike.sbt")[..]).unwrap();
    assert_eq!((script::samples_in(&trace), trace.damage), (alike_samples(), Damage::default()));
}

#[test]
fn a_sample_like_the_last_holds_only_its_time_and_stack() {
    let (mut encoder, mut sample) = (Encoder::default(), alike_samples().remove(0));
    script::write_sample(&mut encoder, &sample);
    let before = encoder.pending_bytes();
    sample.time_ns += 4_000_000;
    script::write_sample(&mut encoder, &sample);
    assert_eq!(encoder.pending_bytes() - before, 7);
}

#[test]
fn like_samples_are_read_back_across_the_ends_of_chunks() {
    let samples = Vec::from_iter(alike_samples().into_iter().cycle().take(20_000));
    let trace = Trace::read(&*script::pieces(&samples, samples.len()).concat()).unwrap();
    assert!(script::samples_in(&trace) == samples, "the samples differ");
}

#[test]
fn a_stack_larger_than_the_encoders_memory_is_read_back_twice() {
    let mut samples = script::samples(2);
    samples.iter_mut().for_each(|sample| sample.addresses = (0..120_000).collect());
    let trace = Trace::read(&*script::pieces(&samples, 1).concat()).unwrap();
    assert!(script::samples_in(&trace) == samples, "the stacks differ");
    assert_eq!(trace.nodes.nodes().count(), 120_000, "a stack defined twice should be stored once");
}

#[test]
fn what_follows_forget_is_readable_alone() {
    let samples = script::samples(20);
    let mut encoder = Encoder::default();
    samples[..10].iter().for_each(|sample| script::write_sample(&mut encoder, sample));
    encoder.take_chunks();
    encoder.forget();
    samples[10..].iter().for_each(|sample| script::write_sample(&mut encoder, sample));
    let trace = Trace::read(&*[file_header(), encoder.take_chunks()].concat()).unwrap();
    assert_eq!(script::samples_in(&trace), samples[10..]);
    assert_eq!(trace.damage.missing_definitions, 0);
}

#[test]
fn the_largest_record_fits_in_a_chunk() {
    let mut frame = SourceFrame::default();
    (frame.function, frame.file) = (vec![b'f'; 70_000], vec![b'p'; 70_000]);
    let mut encoder = Encoder::default();
    encoder.write(&Entry::Symbol { module: 1, address: 1, frames: &vec![frame; 130] });
    let trace = Trace::read(&*[file_header(), encoder.take_chunks()].concat()).unwrap();
    let frames = &trace.symbols[&(1, 1)];
    assert_eq!((frames.len(), frames[0].function.len()), (120, 64 << 10));
}
