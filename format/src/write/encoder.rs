//! Turns entries into records, interning what repeats.

use rustc_hash::{FxHashMap, FxHashSet};

use super::chunks::Chunks;
use super::{CallEdge, Entry, Frame, SampleDetails, Stack};
use crate::wire::{MAX_LABELS, MAX_SOURCE_FRAMES, tag};
use crate::{Clock, FrameName, LabelSet, Loss, Module, Process, Thread};

/// The encoder starts afresh at this many definitions, which bounds its memory.
const MAX_REMEMBERED: usize = 100_000;
/// Nothing says when a thread ends, so names are forgotten at this many. Defining one again is cheap.
const MAX_REMEMBERED_THREADS: usize = 3000;
/// Longer runs of new nodes are split, so that a record always fits in a chunk.
const MAX_NODES_PER_RECORD: usize = 4096;
/// The same for a batch of calls.
const MAX_EDGES_PER_RECORD: usize = 512;

/// Set in a remembered frame's id while the start of its function may still become known.
const LACKS_START: u64 = 1 << 63;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum FrameKey {
    Native { module: u64, address: u64, is_return: bool },
    Foreign { tracer: u8, id: u64, name: u64 },
}

/// What the stream has defined since the encoder last forgot.
#[derive(Default)]
struct Defined {
    /// Processes, modules, names and label sets, by tag and id.
    ids: FxHashSet<(u64, u64)>,
    thread_names: FxHashMap<u64, Vec<u8>>,
    frames: FxHashMap<FrameKey, u64>,
    /// By parent node and frame.
    nodes: FxHashMap<(u64, u64), u64>,
}

impl Defined {
    /// Returns false if memory has run out.
    fn make_room_for(&mut self, entry: &Entry) -> bool {
        let frames = match entry {
            Entry::Sample { stacks, .. } => stacks.iter().map(|stack| stack.frames.len()).sum(),
            Entry::Calls { edges, .. } => 3 * edges.len(),
            // The tables' memory is better spent on new samples.
            Entry::Lost { kind: Loss::OutOfMemory, .. } => return false,
            _ => return true,
        };
        self.ids.try_reserve(frames).is_ok()
            && self.frames.try_reserve(frames).is_ok()
            && self.nodes.try_reserve(frames).is_ok()
    }

    fn count(&self) -> usize {
        self.ids.len() + self.thread_names.len() + self.frames.len().max(self.nodes.len())
    }
}

/// Encodes one stream of chunks.
#[derive(Default)]
pub struct Encoder {
    chunks: Chunks,
    defined: Defined,
    last_frame: u64,
    last_node: u64,
}

impl Encoder {
    /// An encoder whose chunks can follow those of a default one in the same file. The ids that it
    /// gives to frames and nodes are beyond any that the other can reach.
    pub fn for_appendix() -> Self {
        const FIRST_ID: u64 = 1 << 48;
        Self { last_frame: FIRST_ID, last_node: FIRST_ID, ..Self::default() }
    }

    /// Adds an entry, after any definitions that it needs.
    pub fn write(&mut self, entry: &Entry) {
        if self.defined.count() > MAX_REMEMBERED || !self.defined.make_room_for(entry) {
            self.forget();
        }
        match *entry {
            Entry::Session(session) => self.chunks.record(tag::SESSION, |f| {
                f.number(session.start_ns).number(session.start_unix_ns);
                f.number(session.interval_ns).number(session.cpu).number(session.wall);
                f.text(session.arch.as_bytes()).text(session.unwind.as_bytes());
            }),
            Entry::Process(process) => self.define_process(process),
            Entry::Retitled(process) => {
                self.defined.ids.remove(&(tag::PROCESS, process.id));
                self.define_process(process);
            }
            Entry::Mapping(process, module, mapping) => {
                self.define_process(process);
                self.define_module(module);
                self.chunks.record(tag::MAPPING, |f| {
                    f.number(process.id).number(module.id);
                    f.number(mapping.start).number(mapping.end).number(mapping.bias);
                    f.number(mapping.load_ns).number(mapping.unload_ns);
                });
            }
            Entry::Sample { process, thread, time_ns, weight_ns, clock, stacks, details } => {
                self.define_thread(process, thread);
                self.write_sample(thread, [time_ns, weight_ns], clock, stacks, details);
            }
            Entry::Marker { process, thread, marker } => {
                self.define_thread(process, thread);
                self.chunks.timed_record(tag::MARKER, marker.start_ns, |f| {
                    let length = marker.end_ns.saturating_sub(marker.start_ns);
                    f.number(thread.id).text(&marker.name).number(marker.is_span);
                    f.number(if marker.is_span { length } else { 0 });
                });
            }
            Entry::Interval { time_ns, interval_ns } => {
                self.chunks.timed_record(tag::INTERVAL, time_ns, |f| {
                    f.number(interval_ns);
                });
            }
            Entry::Calls { process, thread, time_ns, edges } => {
                self.define_thread(process, thread);
                for run in edges.chunks(MAX_EDGES_PER_RECORD) {
                    self.write_calls(thread, time_ns, run);
                }
            }
            Entry::CycleCounter { process, hz, hook_cycles } => {
                self.define_process(process);
                self.chunks.record(tag::CYCLE_COUNTER, |f| {
                    f.number(process.id).number(hz).number(hook_cycles);
                });
            }
            Entry::Lost { time_ns, kind, count } => {
                self.chunks.timed_record(tag::LOST, time_ns, |f| {
                    f.number(kind as u64).number(count);
                });
            }
            Entry::CpuTime { time_ns, process, cpu_ns } => {
                if let Some(process) = process {
                    self.define_process(process);
                }
                self.chunks.timed_record(tag::CPU_TIME, time_ns, |f| {
                    f.number(process.map_or(0, |p| p.id)).number(cpu_ns);
                });
            }
            Entry::Note(note) => self.chunks.record(tag::NOTE, |f| {
                f.number(note.time_ns).text(&note.text);
            }),
            Entry::Symbol { module, address, frames } => self.chunks.record(tag::SYMBOL, |f| {
                let frames = &frames[..frames.len().min(MAX_SOURCE_FRAMES)];
                f.number(module).number(address).number(frames.len() as u64);
                for frame in frames {
                    f.text(&frame.function).text(&frame.file).number(frame.line);
                }
            }),
            Entry::End { time_ns } => self.chunks.timed_record(tag::END, time_ns, |_| {}),
        }
    }

    /// Makes what follows readable without what came before: all is defined again when next used.
    pub fn forget(&mut self) {
        self.defined = Defined::default();
    }

    /// About how many bytes [`take_chunks`](Self::take_chunks) would return.
    pub fn pending_bytes(&self) -> usize {
        self.chunks.pending_bytes()
    }

    /// Returns all that was written since the last call, as whole chunks.
    pub fn take_chunks(&mut self) -> Vec<u8> {
        self.chunks.take()
    }

    fn write_sample(
        &mut self,
        thread: &Thread,
        [time_ns, weight_ns]: [u64; 2],
        clock: Clock,
        stacks: &[Stack],
        details: SampleDetails,
    ) {
        let labels = details.labels.map_or(0, |labels| self.define_labels(labels));
        let state = details.state.code();
        let leaves: Vec<u64> = stacks.iter().map(|s| self.define_stack(s)).collect();
        let kind = |stack: &Stack| u64::from(stack.tracer) << 4 | stack.outcome as u64;
        let this = match stacks {
            [only] => Some((weight_ns, [thread.id, clock as u64, kind(only), labels, state])),
            _ => None,
        };
        let last = std::mem::replace(&mut self.chunks.last_sample, this);
        if let Some(((last_ns, last), (_, this))) = last.zip(this)
            && last == this
        {
            return self.chunks.timed_record(tag::LIKE_SAMPLE, time_ns, |f| {
                f.number(leaves[0]);
                if weight_ns != last_ns {
                    f.signed(weight_ns.wrapping_sub(last_ns) as i64);
                }
            });
        }
        self.chunks.timed_record(tag::SAMPLE, time_ns, |f| {
            f.number(thread.id).number(weight_ns);
            f.number((stacks.len() as u64) << 2 | clock as u64);
            for (stack, leaf) in stacks.iter().zip(leaves) {
                f.number(kind(stack)).number(leaf);
            }
            if labels != 0 || state != 0 {
                f.number(labels);
            }
            if state != 0 {
                f.number(state);
            }
        });
    }

    fn write_calls(&mut self, thread: &Thread, time_ns: u64, edges: &[CallEdge]) {
        let mut numbers = Vec::with_capacity(edges.len() * 8);
        for edge in edges {
            for frame in [&edge.caller, &edge.call_site, &Some(edge.callee)] {
                numbers.push(frame.as_ref().map_or(0, |frame| self.define_frame(frame)));
            }
            let &CallEdge { calls, cycles, outermost_cycles, min_cycles, max_cycles, .. } = edge;
            // Without recursion this is 0, which takes one byte.
            let nested_cycles = cycles.wrapping_sub(outermost_cycles);
            numbers.extend([calls, cycles, nested_cycles, min_cycles, max_cycles]);
        }
        self.chunks.timed_record(tag::CALLS, time_ns, |f| {
            f.number(thread.id).number(edges.len() as u64);
            for &number in &numbers {
                f.number(number);
            }
        });
    }

    /// Returns the set's id.
    fn define_labels(&mut self, labels: &LabelSet) -> u64 {
        if self.defined.ids.insert((tag::LABELS, labels.id)) {
            self.chunks.record(tag::LABELS, |f| {
                let pairs = &labels.pairs[..labels.pairs.len().min(MAX_LABELS)];
                f.number(labels.id).number(pairs.len() as u64);
                for (key, value) in pairs {
                    f.text(key).text(value);
                }
            });
        }
        labels.id
    }

    fn define_process(&mut self, process: &Process) {
        if self.defined.ids.insert((tag::PROCESS, process.id)) {
            self.chunks.record(tag::PROCESS, |f| {
                f.number(process.id).number(process.pid).number(process.parent_pid);
                f.number(process.start_ns).text(&process.command);
            });
        }
    }

    fn define_thread(&mut self, process: &Process, thread: &Thread) {
        self.define_process(process);
        if self.defined.thread_names.get(&thread.id) != Some(&thread.name) {
            if self.defined.thread_names.len() == MAX_REMEMBERED_THREADS {
                self.defined.thread_names.clear();
            }
            self.defined.thread_names.insert(thread.id, thread.name.clone());
            self.chunks.record(tag::THREAD, |f| {
                f.number(thread.id).number(thread.process).number(thread.tid).text(&thread.name);
            });
        }
    }

    fn define_module(&mut self, module: &Module) {
        if self.defined.ids.insert((tag::MODULE, module.id)) {
            self.chunks.record(tag::MODULE, |f| {
                f.number(module.id).text(&module.path).text(&module.build_id);
                f.number(module.modified_unix_ns);
            });
        }
    }

    fn define_name(&mut self, name: &FrameName) {
        if self.defined.ids.insert((tag::NAME, name.id)) {
            self.chunks.record(tag::NAME, |f| {
                f.number(name.id).text(&name.class).text(&name.method);
                if !name.file.is_empty() || !name.descriptor.is_empty() {
                    f.text(&name.file);
                }
                if !name.descriptor.is_empty() {
                    f.text(&name.descriptor);
                }
            });
        }
    }

    fn define_frame(&mut self, frame: &Frame) -> u64 {
        let key = match *frame {
            Frame::Native { module, address, is_return } => {
                FrameKey::Native { module: module.map_or(0, |m| m.id), address, is_return }
            }
            Frame::Foreign { tracer, id, name } => {
                FrameKey::Foreign { tracer, id, name: name.map_or(0, |n| n.id) }
            }
        };
        let known = self.defined.frames.get(&key).copied();
        if let Some(id @ ..LACKS_START) = known {
            return id;
        }
        let place = place_in_function(frame);
        if let (Some(id), Some(0)) = (known, place) {
            return id - LACKS_START;
        }
        match *frame {
            Frame::Native { module: Some(module), .. } => self.define_module(module),
            Frame::Foreign { name: Some(name), .. } => self.define_name(name),
            _ => {}
        }
        self.last_frame += u64::from(known.is_none());
        let new = known.map_or(self.last_frame, |id| id - LACKS_START);
        self.defined.frames.insert(key, if place == Some(0) { new + LACKS_START } else { new });
        match key {
            FrameKey::Native { module, address, is_return } => {
                self.chunks.record(tag::NATIVE_FRAME, |f| {
                    f.number(new).number(module).number(address).number(is_return);
                    if let Some(place @ 1..) = place {
                        f.number(place);
                    }
                });
            }
            FrameKey::Foreign { tracer, id, name } => self.chunks.record(tag::FOREIGN_FRAME, |f| {
                f.number(new).number(tracer).number(id).number(name);
            }),
        }
        new
    }

    /// Returns the id of the innermost node, or 0 for a stack with no frames.
    fn define_stack(&mut self, stack: &Stack) -> u64 {
        let frames: Vec<u64> = stack.frames.iter().rev().map(|f| self.define_frame(f)).collect();
        let mut node = 0;
        let mut unknown = frames.as_slice();
        while let Some((&frame, rest)) = unknown.split_first()
            && let Some(&child) = self.defined.nodes.get(&(node, frame))
        {
            (node, unknown) = (child, rest);
        }
        for run in unknown.chunks(MAX_NODES_PER_RECORD) {
            self.chunks.record(tag::NODES, |f| {
                f.number(self.last_node + 1).number(node).number(run.len() as u64);
                for &frame in run {
                    f.number(frame);
                }
            });
            for &frame in run {
                self.last_node += 1;
                self.defined.nodes.insert((node, frame), self.last_node);
                node = self.last_node;
            }
        }
        node
    }
}

/// For a frame in a module: how far into its function it lies, counting from 1, or 0 if unknown.
fn place_in_function(frame: &Frame) -> Option<u64> {
    let (module, address) = frame.place()?;
    Some(module.function_at(address).map_or(0, |start| (address - start).wrapping_add(1)))
}
