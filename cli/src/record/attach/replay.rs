//! Turns a batch back into the entries that it was written from.

use stackbeat_engine::Sink;
use stackbeat_format::read::{self, Event, Trace};
use stackbeat_format::write::{CallEdge, Entry, Frame, SampleDetails, Stack};
use stackbeat_format::{Process, Thread};

/// The bits of an id that a process chooses. The rest tell the processes apart.
const OWN_ID_BITS: u32 = 44;

#[derive(Clone, Copy)]
pub struct Source {
    /// As we see it. A process in a container knows another.
    pub pid: u32,
    /// From 0, in the order in which processes have joined the trace.
    pub number: u64,
}

impl Source {
    fn id(self, own: u64) -> u64 {
        self.number << OWN_ID_BITS | own & ((1 << OWN_ID_BITS) - 1)
    }

    /// Changes the ids in the definitions, which stay under their old keys.
    fn claim(self, batch: &mut Trace) {
        for process in batch.processes.values_mut() {
            (process.id, process.pid) = (self.id(process.id), self.pid);
        }
        batch.threads.values_mut().for_each(|it| it.id = self.id(it.id));
        batch.modules.values_mut().for_each(|it| it.id = self.id(it.id));
        batch.names.values_mut().for_each(|it| it.id = self.id(it.id));
        batch.label_sets.values_mut().for_each(|it| it.id = self.id(it.id));
    }
}

/// All but the session and the end.
pub fn replay(mut batch: Trace, source: Source, sink: &mut dyn Sink) {
    source.claim(&mut batch);
    let batch = &batch;
    batch.processes.values().for_each(|process| sink.write(&Entry::Process(process)));
    for mapping in &batch.mappings {
        let (process, module) =
            (&batch.processes[&mapping.process], &batch.modules[&mapping.module]);
        sink.write(&Entry::Mapping(process, module, mapping));
    }
    for (&(module, address), frames) in &batch.symbols {
        sink.write(&Entry::Symbol { module: source.id(module), address, frames });
    }
    replay_samples(batch, sink);
    for (position, (thread, marker)) in batch.markers.iter().enumerate() {
        let (process, thread) = &thread_at(batch, *thread, Event::Marker(position));
        sink.write(&Entry::Marker { process, thread, marker });
    }
    replay_calls(batch, sink);
    for it in &batch.intervals {
        sink.write(&Entry::Interval { time_ns: it.time_ns, interval_ns: it.interval_ns });
    }
    for (&kind, &count) in &batch.lost {
        sink.write(&Entry::Lost { time_ns: batch.end_ns, kind, count });
    }
    batch.notes.iter().for_each(|note| sink.write(&Entry::Note(note)));
    for step in &batch.cpu_times {
        let process = step.process.map(|id| &batch.processes[&id]);
        sink.write(&Entry::CpuTime { time_ns: step.time_ns, process, cpu_ns: step.cpu_ns });
    }
}

/// The thread as it was at that event, with its process.
fn thread_at(batch: &Trace, id: u64, event: Event) -> (&Process, Thread) {
    let thread = &batch.threads[&id];
    let process = &batch.processes[&thread.process];
    let name = batch.earlier_name(id, event).unwrap_or(&thread.name);
    (process, Thread::new(thread.id, process.id, thread.tid, name))
}

fn frame<'a>(batch: &'a Trace, frame: &read::Frame) -> Frame<'a> {
    match *frame {
        read::Frame::Native { module, address, is_return } => {
            Frame::Native { module: module.map(|id| &batch.modules[&id]), address, is_return }
        }
        read::Frame::Foreign { tracer, id, name } => {
            Frame::Foreign { tracer, id, name: name.map(|id| &batch.names[&id]) }
        }
        _ => Frame::default(),
    }
}

fn replay_samples(batch: &Trace, sink: &mut dyn Sink) {
    for (position, sample) in batch.samples.iter().enumerate() {
        let found = batch.stacks(sample);
        let frames_of = |stack| Vec::from_iter(batch.frames_of(stack).map(|it| frame(batch, it)));
        let frames = Vec::from_iter(found.iter().map(frames_of));
        let stacks = found.iter().zip(&frames);
        let stacks =
            stacks.map(|(it, frames)| Stack { tracer: it.tracer, outcome: it.outcome, frames });
        let (process, thread) = &thread_at(batch, sample.thread, Event::Sample(position));
        let labels = sample.labels.map(|id| &batch.label_sets[&id.get()]);
        sink.write(&Entry::Sample {
            process,
            thread,
            time_ns: sample.time_ns,
            weight_ns: sample.weight_ns,
            clock: sample.clock,
            stacks: &Vec::from_iter(stacks),
            details: SampleDetails::new(labels, sample.state),
        });
    }
}

fn replay_calls(batch: &Trace, sink: &mut dyn Sink) {
    for (id, counter) in &batch.cycle_counters {
        let Some(process) = batch.processes.get(id) else { continue };
        sink.write(&Entry::CycleCounter {
            process,
            hz: counter.hz,
            hook_cycles: counter.hook_cycles,
        });
    }
    let frame_at = |position: u32| frame(batch, &batch.frames[position as usize]);
    for (position, read) in batch.calls.iter().enumerate() {
        let mut edge = CallEdge::default();
        (edge.caller, edge.call_site) = (read.caller.map(frame_at), read.call_site.map(frame_at));
        (edge.callee, edge.calls) = (frame_at(read.callee), read.calls);
        (edge.cycles, edge.outermost_cycles) = (read.cycles, read.outermost_cycles);
        (edge.min_cycles, edge.max_cycles) = (read.min_cycles, read.max_cycles);
        let (process, thread) = &thread_at(batch, read.thread, Event::Calls(position));
        sink.write(&Entry::Calls { process, thread, time_ns: read.time_ns, edges: &[edge] });
    }
}
