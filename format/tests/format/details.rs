//! Labels, thread states, markers, changes of interval and timed calls.

use stackbeat_format::read::{self, Damage, Trace};
use stackbeat_format::write::{CallEdge, Encoder, Entry, Frame, SampleDetails, Stack, file_header};
use stackbeat_format::*;

const STATES: [ThreadState; 5] = [
    ThreadState::Unknown,
    ThreadState::Running,
    ThreadState::Blocked { system_call: None },
    ThreadState::Blocked { system_call: Some(0) },
    ThreadState::Blocked { system_call: Some(u32::MAX) },
];

fn owner() -> (Process, Thread) {
    let (mut process, mut thread) = <(Process, Thread)>::default();
    (process.id, thread.id, thread.process) = (2, 3, 2);
    (process, thread)
}

fn labels() -> LabelSet {
    let mut labels = LabelSet::default();
    labels.id = 6;
    labels.pairs = vec![(b"screen".into(), b"h\xffme".into()), (b"user".into(), Vec::new())];
    labels
}

fn markers() -> [Marker; 2] {
    let [mut span, mut instant] = <[Marker; 2]>::default();
    (span.name, span.start_ns, span.end_ns, span.is_span) = (b"frame".into(), 100, 2000, true);
    (instant.name, instant.start_ns, instant.end_ns) = (b"tap".into(), 90, 90);
    [span, instant]
}

fn write_sample(encoder: &mut Encoder, labels: Option<&LabelSet>, state: ThreadState) {
    let (process, thread) = &owner();
    let mut details = SampleDetails::default();
    (details.labels, details.state) = (labels, state);
    let (clock, stacks) = (Clock::Wall, &[]);
    encoder.write(&Entry::Sample {
        process,
        thread,
        time_ns: 0,
        weight_ns: 1,
        clock,
        stacks,
        details,
    });
}

fn read_back(mut encoder: Encoder) -> Trace {
    Trace::read(&*[file_header(), encoder.take_chunks()].concat()).unwrap()
}

fn write_everything() -> Vec<u8> {
    let (process, thread) = &owner();
    let mut encoder = Encoder::default();
    for state in STATES {
        write_sample(&mut encoder, None, state);
        write_sample(&mut encoder, Some(&labels()), state);
    }
    markers().iter().for_each(|marker| encoder.write(&Entry::Marker { process, thread, marker }));
    let (mut module, mut name) = <(Module, FrameName)>::default();
    (module.id, name.id, name.method) = (4, 5, b"on_click".into());
    let native = |address, is_return| Frame::Native { module: Some(&module), address, is_return };
    let [mut root, mut inner] = <[CallEdge; 2]>::default();
    (root.callee, root.calls, root.cycles, root.outermost_cycles) =
        (native(0x10, false), 1, 900, 900);
    (root.min_cycles, root.max_cycles) = (900, 900);
    (inner.caller, inner.call_site) = (Some(root.callee), Some(native(0x18, true)));
    inner.callee = Frame::Foreign { tracer: SCRIPT_CALL_TRACER, id: 0, name: Some(&name) };
    (inner.calls, inner.cycles, inner.outermost_cycles) = (7, 700, 400);
    (inner.min_cycles, inner.max_cycles) = (20, 300);
    for entry in [
        Entry::Interval { time_ns: 300, interval_ns: 4000 },
        Entry::CycleCounter { process, hz: 3_000_000_000, hook_cycles: 25 },
        Entry::Calls { process, thread, time_ns: 500, edges: &[root, inner] },
        Entry::Lost { time_ns: 600, kind: Loss::MapRereads, count: 2 },
        Entry::End { time_ns: 1000 },
    ] {
        encoder.write(&entry);
    }
    [file_header(), encoder.take_chunks()].concat()
}

fn assert_holds_everything(bytes: &[u8]) {
    let trace = Trace::read(bytes).unwrap();
    assert_eq!(trace.damage, Damage::default());
    let samples = trace.samples.iter().map(|s| (s.labels.map(u64::from), s.state));
    let expected = STATES.iter().flat_map(|&state| [(None, state), (Some(6), state)]);
    assert_eq!(Vec::from_iter(samples), Vec::from_iter(expected));
    assert_eq!(trace.label_sets, [(6, labels())].into());
    assert_eq!(trace.markers, markers().map(|marker| (3, marker)));
    assert_eq!(trace.end_ns, 2000);
    let intervals = trace.intervals.iter().map(|change| (change.time_ns, change.interval_ns));
    assert_eq!(Vec::from_iter(intervals), [(300, 4000)]);
    let counter = trace.cycle_counters[&2];
    assert_eq!((counter.hz, counter.hook_cycles), (3_000_000_000, 25));
    assert_eq!(trace.lost, [(Loss::MapRereads, 2)].into());

    let edges = trace.calls.iter().map(|e| {
        let frames = [e.caller, e.call_site, Some(e.callee)];
        let costs = [e.calls, e.cycles, e.outermost_cycles, e.min_cycles, e.max_cycles];
        (e.time_ns, e.thread, frames.map(|at| at.map(|at| trace.frames[at as usize])), costs)
    });
    let native =
        |address, is_return| Some(read::Frame::Native { module: Some(4), address, is_return });
    let script = Some(read::Frame::Foreign { tracer: 5, id: 0, name: Some(5) });
    assert_eq!(
        Vec::from_iter(edges),
        [
            (500, 3, [None, None, native(0x10, false)], [1, 900, 900, 900, 900]),
            (500, 3, [native(0x10, false), native(0x18, true), script], [7, 700, 400, 20, 300]),
        ]
    );
}

#[test]
fn every_detail_is_read_back() {
    assert_holds_everything(&write_everything());
}

/// Never regenerate this file: it stands for the traces that users already have.
#[test]
fn runnable_and_stopped_read_back() {
    let (states, mut encoder) = ([ThreadState::Runnable, ThreadState::Stopped], Encoder::default());
    states.iter().for_each(|&state| write_sample(&mut encoder, None, state));
    assert_eq!(Vec::from_iter(read_back(encoder).samples.iter().map(|it| it.state)), states);
}

#[test]
fn a_stored_trace_with_every_detail_still_opens() {
    assert_holds_everything(include_bytes!("version-1-details.sbt"));
}

#[test]
fn samples_that_differ_in_one_field_keep_it() {
    let ((process, mut thread), labels) = (owner(), labels());
    let mut stack = Stack { tracer: 0, outcome: Outcome::Complete, frames: &[] };
    let (mut clock, mut details) = (Clock::Cpu, SampleDetails::default());
    let (mut encoder, mut expected) = (Encoder::default(), Vec::new());
    for step in 0..14 {
        match step {
            2 => thread.id += 1,
            4 => clock = Clock::Wall,
            6 => stack.tracer = 8,
            8 => stack.outcome = Outcome::Faulted,
            10 => details.labels = Some(&labels),
            12 => details.state = ThreadState::Running,
            _ => {}
        }
        let (process, thread, stacks) = (&process, &thread, &[stack]);
        encoder.write(&Entry::Sample {
            process,
            thread,
            time_ns: step,
            weight_ns: 1,
            clock,
            stacks,
            details,
        });
        expected.push((thread.id, clock, stack.tracer, stack.outcome, step >= 10, details.state));
    }
    let trace = read_back(encoder);
    let found = trace.samples.iter().map(|s| {
        let stack = trace.stacks(s)[0];
        (s.thread, s.clock, stack.tracer, stack.outcome, s.labels.is_some(), s.state)
    });
    assert_eq!(Vec::from_iter(found), expected);
}

#[test]
fn a_sample_pays_only_for_the_details_that_it_has() {
    let size = |labels: Option<&LabelSet>, state| {
        let mut encoder = Encoder::default();
        write_sample(&mut encoder, labels, state);
        let before = encoder.pending_bytes();
        write_sample(&mut encoder, labels, state);
        encoder.pending_bytes() - before
    };
    assert_eq!(size(None, ThreadState::Unknown), 6);
    assert_eq!(size(Some(&labels()), ThreadState::Unknown), 7);
    assert_eq!(size(Some(&labels()), ThreadState::Running), 8);
}

#[test]
fn labels_are_defined_again_after_forget_and_missed_without_it() {
    for forgets in [true, false] {
        let mut encoder = Encoder::default();
        write_sample(&mut encoder, Some(&labels()), ThreadState::Unknown);
        encoder.take_chunks();
        if forgets {
            encoder.forget();
        }
        write_sample(&mut encoder, Some(&labels()), ThreadState::Unknown);
        let trace = read_back(encoder);
        assert_eq!(trace.samples[0].labels.is_some(), forgets);
        assert_eq!(trace.damage.missing_definitions, if forgets { 0 } else { 2 });
    }
}

#[test]
fn a_thread_is_forgotten_after_thousands_of_others_and_defined_again() {
    for (others, is_forgotten) in [(1000, false), (10_000, true)] {
        let (process, first) = &owner();
        let mut encoder = Encoder::default();
        let mark = |encoder: &mut Encoder, id| {
            let mut thread = first.clone();
            (thread.id, thread.name) = (id, b"worker".into());
            let marker = &Marker::default();
            encoder.write(&Entry::Marker { process, thread: &thread, marker });
        };
        (first.id..=first.id + others).for_each(|id| mark(&mut encoder, id));
        encoder.take_chunks();
        mark(&mut encoder, first.id);
        let name = read_back(encoder).threads[&first.id].name.clone();
        assert_eq!(name == b"worker", is_forgotten);
    }
}

#[test]
fn a_batch_larger_than_a_record_is_read_back() {
    let (process, thread) = &owner();
    let edges = &Vec::from_iter((0..2000).map(|n| {
        let mut edge = CallEdge::default();
        (edge.callee, edge.calls) =
            (Frame::Native { module: None, address: n, is_return: false }, n);
        edge
    }));
    let mut encoder = Encoder::default();
    encoder.write(&Entry::Calls { process, thread, time_ns: 1, edges });
    let trace = read_back(encoder);
    assert!(trace.calls.iter().map(|edge| edge.calls).eq(0..2000));
    assert_eq!((trace.frames.len(), trace.damage.missing_definitions), (2000, 0));
}

#[test]
fn a_frame_tells_where_its_function_starts_even_if_that_was_learnt_later() {
    let (mut process, mut thread) = <(Process, Thread)>::default();
    (process.id, thread.id, thread.process) = (1, 1, 1);
    let (mut module, mut encoder) = (Module::new(1, b"app", b"", 0), Encoder::default());
    for start in [None, Some(0x100)] {
        start.inspect(|&start| module.add_function(start, 0x180));
        let frame = |address| Frame::Native { module: Some(&module), address, is_return: true };
        let frames = &[frame(0x101), frame(0x140), frame(0x200)];
        encoder.write(&Entry::Sample {
            process: &process,
            thread: &thread,
            time_ns: 1,
            weight_ns: 1,
            clock: Clock::Cpu,
            stacks: &[Stack { tracer: 0, outcome: Outcome::Complete, frames }],
            details: SampleDetails::default(),
        });
    }
    let trace = Trace::read(&*[file_header(), encoder.take_chunks()].concat()).unwrap();
    let starts = [0x100, 0x13f, 0x1ff].map(|address| trace.modules[&1].function_at(address));
    assert_eq!((starts, trace.nodes.nodes().count()), ([Some(0x100), Some(0x100), None], 3));
}
