//! Builds a [`Trace`] from the records of whole chunks.
//!
//! A bad record is counted and skipped. A reference to a lost definition is counted too, and gets a
//! placeholder, so that every id in the result can be looked up.

use std::hash::BuildHasher;
use std::io::{self, Read};
use std::num::NonZeroU64;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::ids::Ids;
use super::tree::{NodeId, ROOT, TreeBuilder};
use super::{CallEdge, CpuTime, CycleCounter, Frame, Interval, Sample, Stack, Trace, chunks};
use crate::wire::{BadRecord, CHUNK_HEADER_BYTES, FieldReader, Parsed, narrow, tag};
use crate::{
    Clock, FrameName, LabelSet, Loss, Mapping, Marker, Note, Outcome, Process, Session,
    SourceFrame, Thread, ThreadState,
};

const RECENT_STACKS: usize = 1 << 15;

#[derive(Default)]
struct Loader<Samples> {
    trace: Trace<Samples>,
    sample_count: usize,
    /// Positions by the file's ids. Equal frames and nodes share one, however often defined.
    frame_ids: Ids,
    node_ids: Ids,
    distinct_frames: FxHashMap<Frame, u32>,
    nodes: TreeBuilder,
    /// Positions by process, module, start and load time.
    mappings: FxHashMap<[u64; 4], usize>,
    seen_notes: FxHashSet<(u64, Vec<u8>)>,
    /// By their hash, where a sample's stacks may already be. Samples with equal stacks share them.
    recent_stacks: Vec<u32>,
    /// Those of the sample that is being read.
    new_stacks: Vec<Stack>,
    time_ns: u64,
    /// This chunk's last sample, if it has one stack.
    repeatable: Option<Sample>,
    ended: bool,
}

/// `input` is what follows the file's header.
pub(crate) fn load<Samples: Default + Extend<Sample>>(
    input: impl Read,
) -> io::Result<Trace<Samples>> {
    let mut loader = Loader { recent_stacks: vec![0; RECENT_STACKS], ..Loader::default() };
    loader.trace.damage.skipped_bytes = chunks::scan(input, |payload| loader.load_chunk(payload))?;
    loader.trace.damage.cut = !loader.ended;
    loader.trace.nodes = loader.nodes.finish();
    Ok(loader.trace)
}

impl<Samples: Extend<Sample>> Loader<Samples> {
    fn load_chunk(&mut self, payload: &[u8]) {
        self.trace.whole_bytes += (CHUNK_HEADER_BYTES + payload.len()) as u64;
        (self.time_ns, self.repeatable) = (0, None);
        let mut records = FieldReader(payload);
        while !records.0.is_empty() {
            let (Ok(tag), Ok(fields)) = (records.number(), records.bytes()) else {
                self.trace.damage.bad_records += 1;
                return;
            };
            if self.load_record(tag, &mut FieldReader(fields)).is_err() {
                self.trace.damage.bad_records += 1;
            }
        }
    }

    fn load_record(&mut self, tag: u64, f: &mut FieldReader) -> Parsed<()> {
        match tag {
            tag::SESSION => {
                self.trace.session = Session {
                    start_ns: f.number()?,
                    start_unix_ns: f.number()?,
                    interval_ns: f.number()?,
                    cpu: f.number()? != 0,
                    wall: f.number()? != 0,
                    arch: f.string()?,
                    unwind: f.string()?,
                };
            }
            tag::PROCESS => {
                let process = Process {
                    id: f.number()?,
                    pid: f.narrow()?,
                    parent_pid: f.narrow()?,
                    start_ns: f.number()?,
                    command: f.text()?,
                };
                self.trace.processes.insert(process.id, process);
            }
            tag::THREAD => {
                let thread = Thread {
                    id: f.number()?,
                    process: f.number()?,
                    tid: f.narrow()?,
                    name: f.text()?,
                };
                self.require_process(thread.process);
                self.define_thread(thread);
            }
            tag::MODULE => {
                let (id, fields) = (f.number()?, (f.text()?, f.text()?, f.number()?));
                // What frames have told of its functions stays.
                let module = self.trace.modules.entry(id).or_default();
                (module.id, (module.path, module.build_id, module.modified_unix_ns)) = (id, fields);
            }
            tag::MAPPING => self.load_mapping(f)?,
            tag::NAME => {
                let (id, class, method) = (f.number()?, f.text()?, f.text()?);
                let (file, descriptor) =
                    (f.text().unwrap_or_default(), f.text().unwrap_or_default());
                self.trace.names.insert(id, FrameName { id, class, method, file, descriptor });
            }
            tag::NATIVE_FRAME => self.load_native_frame(f)?,
            tag::FOREIGN_FRAME => {
                let (frame_id, tracer, id) = (f.number()?, f.narrow()?, f.number()?);
                let name = optional(f.number()?);
                let whole = name.is_none_or(|id| self.trace.names.contains_key(&id));
                self.define_frame(frame_id, whole.then_some(Frame::Foreign { tracer, id, name }))?;
            }
            tag::NODES => self.load_nodes(f)?,
            tag::SAMPLE => self.load_sample(f)?,
            tag::LIKE_SAMPLE => self.load_like_sample(f)?,
            tag::LOST => {
                self.time(f)?;
                let (kind, count) = (f.number()?, f.number()?);
                match Loss::from_code(kind) {
                    Some(kind) => {
                        let total = self.trace.lost.entry(kind).or_default();
                        *total = total.saturating_add(count);
                    }
                    None => self.trace.damage.unknown_records += 1,
                }
            }
            tag::CPU_TIME => {
                let time_ns = self.time(f)?;
                let (process, cpu_ns) = (optional(f.number()?), f.number()?);
                if let Some(process) = process {
                    self.require_process(process);
                }
                self.trace.cpu_times.push(CpuTime { time_ns, process, cpu_ns });
            }
            tag::NOTE => {
                let (time_ns, text) = (f.number()?, f.text()?);
                if self.seen_notes.insert((time_ns, text.clone())) {
                    self.trace.notes.push(Note { time_ns, text });
                }
            }
            tag::SYMBOL => {
                let key = (f.number()?, f.number()?);
                let frames = (0..f.number()?).map(|_| {
                    Ok(SourceFrame { function: f.text()?, file: f.text()?, line: f.narrow()? })
                });
                let frames: Vec<_> = frames.collect::<Parsed<_>>()?;
                let known = self.trace.symbols.entry(key).or_default();
                if !frames.is_empty() {
                    *known = frames;
                }
            }
            tag::LABELS => {
                let id = f.number()?;
                let pairs = (0..f.number()?).map(|_| Ok((f.text()?, f.text()?)));
                let pairs = pairs.collect::<Parsed<_>>()?;
                self.trace.label_sets.insert(id, LabelSet { id, pairs });
            }
            tag::MARKER => self.load_marker(f)?,
            tag::INTERVAL => {
                let interval = Interval { time_ns: self.time(f)?, interval_ns: f.number()? };
                self.trace.intervals.push(interval);
            }
            tag::CALLS => self.load_calls(f)?,
            tag::CYCLE_COUNTER => {
                let process = f.number()?;
                let counter = CycleCounter { hz: f.number()?, hook_cycles: f.number()? };
                self.trace.cycle_counters.insert(process, counter);
            }
            tag::END => {
                self.time(f)?;
                self.ended = true;
            }
            _ => self.trace.damage.unknown_records += 1,
        }
        Ok(())
    }

    fn time(&mut self, f: &mut FieldReader) -> Parsed<u64> {
        self.time_ns = self.time_ns.wrapping_add_signed(f.signed()?);
        self.trace.end_ns = self.trace.end_ns.max(self.time_ns);
        Ok(self.time_ns)
    }

    fn load_mapping(&mut self, f: &mut FieldReader) -> Parsed<()> {
        let mapping = Mapping {
            process: f.number()?,
            module: f.number()?,
            start: f.number()?,
            end: f.number()?,
            bias: f.number()?,
            load_ns: f.number()?,
            unload_ns: f.number()?,
        };
        if !self.trace.modules.contains_key(&mapping.module) {
            self.trace.damage.missing_definitions += 1;
            return Ok(());
        }
        self.require_process(mapping.process);
        let key = [mapping.process, mapping.module, mapping.start, mapping.load_ns];
        let position = *self.mappings.entry(key).or_insert(self.trace.mappings.len());
        match self.trace.mappings.get_mut(position) {
            Some(known) => *known = mapping,
            None => self.trace.mappings.push(mapping),
        }
        Ok(())
    }

    fn load_native_frame(&mut self, f: &mut FieldReader) -> Parsed<()> {
        let (id, module) = (f.number()?, optional(f.number()?));
        let frame = Frame::Native { module, address: f.number()?, is_return: f.number()? != 0 };
        if let Some(distance) = f.trailing()?.checked_sub(1)
            && let Some((module, address)) = frame.symbol_key()
            && let Some(module) = self.trace.modules.get_mut(&module)
        {
            module.add_function(address.wrapping_sub(distance), address);
        }
        let whole = module.is_none_or(|id| self.trace.modules.contains_key(&id));
        self.define_frame(id, whole.then_some(frame))
    }

    fn load_nodes(&mut self, f: &mut FieldReader) -> Parsed<()> {
        let (first, parent, count) = (f.number()?, f.number()?, f.number()?);
        let mut parent = self.node(parent)?;
        for id in first..first.checked_add(count).ok_or(BadRecord::OutOfRange)? {
            let frame = self.frame(f.number()?)?;
            let node = self.intern_node(parent, frame)?;
            self.node_ids.insert(id, node);
            parent = Some(node);
        }
        Ok(())
    }

    fn load_sample(&mut self, f: &mut FieldReader) -> Parsed<()> {
        self.repeatable = None;
        let (time_ns, thread, weight_ns) = (self.time(f)?, f.number()?, f.number()?);
        let shape = f.number()?;
        let clock = Clock::from_code(shape & 3).ok_or(BadRecord::OutOfRange)?;
        let stack_count = narrow::<u16>(shape >> 2)?;
        self.new_stacks.clear();
        for _ in 0..stack_count {
            let kind = f.number()?;
            let stack = Stack {
                tracer: narrow(kind >> 4)?,
                outcome: Outcome::from_code(kind & 15).unwrap_or(Outcome::Truncated),
                leaf: self.node(f.number()?)?,
            };
            self.new_stacks.push(stack);
        }
        let first_stack = self.share_stacks()?;
        let mut labels = NonZeroU64::new(f.trailing()?);
        let state = ThreadState::from_code(f.trailing()?);
        if labels.take_if(|id| !self.trace.label_sets.contains_key(&id.get())).is_some() {
            self.trace.damage.missing_definitions += 1;
        }
        self.require_thread(thread);
        let sample =
            Sample { time_ns, weight_ns, clock, thread, labels, state, first_stack, stack_count };
        self.add_sample(sample);
        Ok(())
    }

    fn load_like_sample(&mut self, f: &mut FieldReader) -> Parsed<()> {
        let last = self.repeatable.take();
        let (time_ns, leaf) = (self.time(f)?, self.node(f.number()?)?);
        let change_ns = if f.0.is_empty() { 0 } else { f.signed()? };
        let last = last.ok_or(BadRecord::NothingToRepeat)?;
        // They are still the last sample's.
        self.new_stacks[0].leaf = leaf;
        let first_stack = self.share_stacks()?;
        let weight_ns = last.weight_ns.wrapping_add_signed(change_ns);
        self.add_sample(Sample { time_ns, weight_ns, first_stack, ..last });
        Ok(())
    }

    fn add_sample(&mut self, sample: Sample) {
        self.repeatable = (sample.stack_count == 1).then(|| sample.clone());
        self.trace.samples.extend([sample]);
        self.sample_count += 1;
    }

    /// Where the trace has stacks equal to the new ones.
    fn share_stacks(&mut self) -> Parsed<u32> {
        let hash = FxBuildHasher.hash_one(&self.new_stacks);
        let first = &mut self.recent_stacks[hash as usize % RECENT_STACKS];
        if !self.trace.stacks[*first as usize..].starts_with(&self.new_stacks) {
            *first = narrow(self.trace.stacks.len())?;
            self.trace.stacks.extend(&self.new_stacks);
        }
        Ok(*first)
    }

    fn load_marker(&mut self, f: &mut FieldReader) -> Parsed<()> {
        let (start_ns, thread, name) = (self.time(f)?, f.number()?, f.text()?);
        let is_span = f.number()? != 0;
        let end_ns = start_ns.checked_add(f.number()?).ok_or(BadRecord::OutOfRange)?;
        self.trace.end_ns = self.trace.end_ns.max(end_ns);
        self.require_thread(thread);
        self.trace.markers.push((thread, Marker { name, start_ns, end_ns, is_span }));
        Ok(())
    }

    fn load_calls(&mut self, f: &mut FieldReader) -> Parsed<()> {
        let (time_ns, thread) = (self.time(f)?, f.number()?);
        self.require_thread(thread);
        for _ in 0..f.number()? {
            let caller = self.optional_frame(f.number()?)?;
            let call_site = self.optional_frame(f.number()?)?;
            let (callee, calls, cycles) = (self.frame(f.number()?)?, f.number()?, f.number()?);
            self.trace.calls.push(CallEdge {
                time_ns,
                thread,
                caller,
                call_site,
                callee,
                calls,
                cycles,
                outermost_cycles: cycles.wrapping_sub(f.number()?),
                min_cycles: f.number()?,
                max_cycles: f.number()?,
            });
        }
        Ok(())
    }

    /// An empty name only means that the writer did not know it.
    fn define_thread(&mut self, mut thread: Thread) {
        let id = thread.id;
        match self.trace.threads.remove(&id).map(|old| old.name) {
            Some(old) if thread.name.is_empty() => thread.name = old,
            Some(old) if !old.is_empty() && old != thread.name => {
                let Trace { markers, calls, earlier_names, .. } = &mut self.trace;
                let ends = [self.sample_count, markers.len(), calls.len()];
                earlier_names.entry(id).or_default().push((ends, old));
            }
            _ => {}
        }
        self.trace.threads.insert(id, thread);
    }

    fn require_thread(&mut self, id: u64) {
        self.trace.threads.entry(id).or_insert_with(|| {
            self.trace.damage.missing_definitions += 1;
            self.trace.processes.entry(0).or_default();
            Thread { id, ..Thread::default() }
        });
    }

    fn require_process(&mut self, id: u64) {
        self.trace.processes.entry(id).or_insert_with(|| {
            self.trace.damage.missing_definitions += 1;
            Process { id, ..Process::default() }
        });
    }

    fn define_frame(&mut self, id: u64, frame: Option<Frame>) -> Parsed<()> {
        let position = match frame {
            Some(frame) => self.intern_frame(frame)?,
            None => self.unreadable_frame()?,
        };
        self.frame_ids.insert(id, position);
        Ok(())
    }

    /// The position of the frame with the file's `id`.
    fn frame(&mut self, id: u64) -> Parsed<u32> {
        self.frame_ids.get(id).map_or_else(|| self.unreadable_frame(), Ok)
    }

    fn optional_frame(&mut self, id: u64) -> Parsed<Option<u32>> {
        if id == 0 { Ok(None) } else { self.frame(id).map(Some) }
    }

    /// The node with the file's `id`, where 0 is no node.
    fn node(&mut self, id: u64) -> Parsed<Option<NodeId>> {
        if id == 0 {
            return Ok(None);
        }
        if let Some(node) = self.node_ids.get(id) {
            return Ok(Some(node));
        }
        let frame = self.unreadable_frame()?;
        self.intern_node(None, frame).map(Some)
    }

    fn unreadable_frame(&mut self) -> Parsed<u32> {
        self.trace.damage.missing_definitions += 1;
        self.intern_frame(Frame::Unreadable)
    }

    fn intern_frame(&mut self, frame: Frame) -> Parsed<u32> {
        let next = narrow(self.trace.frames.len())?;
        Ok(*self.distinct_frames.entry(frame).or_insert_with(|| {
            self.trace.frames.push(frame);
            next
        }))
    }

    fn intern_node(&mut self, parent: Option<NodeId>, frame: u32) -> Parsed<NodeId> {
        if self.nodes.is_full() {
            return Err(BadRecord::OutOfRange);
        }
        Ok(self.nodes.child(parent.unwrap_or(ROOT), frame))
    }
}

fn optional(id: u64) -> Option<u64> {
    (id != 0).then_some(id)
}
