//! Turns what threads have added to their call edges into trace entries.

mod frequency;
mod ledger;

use std::collections::HashSet;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use stackbeat_format::write::{CallEdge, Entry};
use stackbeat_format::{Loss, NATIVE_TRACER, SCRIPT_CALL_TRACER, Thread};
use stackbeat_sampler::calls::area::Area;
use stackbeat_sampler::calls::counter::Counter;
use stackbeat_sampler::{
    Channel, Mode, Nanos, ProcessId, Settings, ThreadId, Tid, calls, now_ns, threads,
};

use crate::entries::{Definitions, EntryWriter, KnownProcess, TraceState};
use crate::generated_code::Place;
use crate::guests::{Guest, GuestMemory, Guests, thread_id};
use frequency::measure_frequency;
use ledger::{CallLedger, Increase};

/// Batches come more rarely as they grow, which bounds how fast a trace can grow.
const PAUSE_FOR_EACH_EDGE_NS: Nanos = Nanos::from_millis(1);
const SHORTEST_PAUSE_NS: Nanos = Nanos::from_millis(500);
const LONGEST_PAUSE_NS: Nanos = Nanos::from_secs(10);
/// The memory that a batch takes for each block of edges.
const BYTES_PER_BLOCK: usize = 16 << 10;

/// The calls of one process.
struct ProcessCalls {
    /// By the index of the thread's first block.
    ledgers: Vec<Option<Box<CallLedger>>>,
    /// The blocks that those go on in.
    linked: HashSet<usize>,
    area: &'static Area,
    /// Under `record`: the process's id, and the mapping that the fields above refer to.
    guest: Option<(ProcessId, GuestMemory)>,
}

#[derive(Default)]
pub(crate) struct CallLog {
    sources: Vec<ProcessCalls>,
    /// Embedded, the area outlasts the session, which is known from the first drain on.
    session: Option<u32>,
    hz: u64,
    next_batch_ns: Nanos,
    /// When the last drain ended. Every notice from before then is known after the next.
    drained_ns: Nanos,
    /// The counter at the ends of the last three drains, newest first.
    readings: [u64; 3],
    has_ended: bool,
}

/// Which threads get a batch, beside those that have ended.
#[derive(Clone, Copy, PartialEq)]
enum Due<'a> {
    Nobody,
    Active,
    All,
    /// The recording ends.
    AllForGood,
    /// These processes are gone.
    Gone(&'a [ProcessId]),
}

impl CallLog {
    pub fn add_guest(&mut self, id: ProcessId, memory: GuestMemory) {
        // SAFETY: only the source keeps references into the mapping, which it owns.
        let area = unsafe { &*std::ptr::from_ref(memory.area()) };
        self.sources.push(ProcessCalls::new(area, Some((id, memory))));
    }

    /// Call at the end of each drain.
    pub fn log_due(&mut self, out: &mut EntryWriter, guests: &mut Guests) {
        let channel = out.channel;
        let is_embedded = channel.settings().mode() == Mode::Embedded;
        if is_embedded {
            self.session.get_or_insert_with(calls::session);
        }
        let due = if channel.is_closed() || (is_embedded && !calls::is_on()) {
            Due::AllForGood
        } else if now_ns() >= self.next_batch_ns {
            Due::Active
        } else {
            Due::Nobody
        };
        self.log_batches(out, guests, due);
        self.has_ended |= due == Due::AllForGood;
        self.drained_ns = now_ns();
        if channel.settings().has(Settings::CALLS) {
            let [last, before, _] = self.readings;
            self.readings = [counter_of_guests(channel).read(), last, before];
        }
    }

    /// Logs every call so far. Call after a drain.
    pub fn log_all(&mut self, out: &mut EntryWriter, guests: &mut Guests) {
        self.log_batches(out, guests, Due::All);
    }

    /// Logs the last calls of processes that are gone. Call before they are forgotten.
    pub fn end(&mut self, out: &mut EntryWriter, guests: &mut Guests, gone: &[ProcessId]) {
        out.state.definitions.code_names.tidy(gone);
        if !gone.is_empty() {
            self.log_batches(out, guests, Due::Gone(gone));
            let is_gone = |guest: &(ProcessId, GuestMemory)| gone.contains(&guest.0);
            self.sources.retain(|source| !source.guest.as_ref().is_some_and(is_gone));
        }
    }

    #[inline(never)]
    fn log_batches(&mut self, out: &mut EntryWriter, guests: &mut Guests, due: Due) {
        if let Some(area) = self.session.and(Area::get()).filter(|_| self.sources.is_empty()) {
            self.sources.push(ProcessCalls::new(area, None));
        }
        if self.has_ended || self.sources.is_empty() {
            return;
        }
        let mut sources = std::mem::take(&mut self.sources);
        let edges: usize = sources.iter_mut().map(|it| self.log_source(out, guests, it, due)).sum();
        self.sources = sources;
        if due == Due::Active {
            let pause_ns = edges as u64 * PAUSE_FOR_EACH_EDGE_NS;
            self.next_batch_ns = now_ns() + pause_ns.clamp(SHORTEST_PAUSE_NS, LONGEST_PAUSE_NS);
        }
    }

    /// Returns how many edges it logged.
    fn log_source(
        &mut self,
        out: &mut EntryWriter,
        guests: &mut Guests,
        source: &mut ProcessCalls,
        due: Due,
    ) -> usize {
        let (channel, area) = (out.channel, source.area);
        let mut guest = source.guest.as_ref().and_then(|it| guests.present.get_mut(&it.0));
        for (loss, count) in area.take_losses() {
            let count = guest.as_mut().map_or(count, |it| it.plausible_increase(count));
            channel.losses().add(loss, count);
        }
        // The counts wait in the area for a later batch, if there is one.
        if !crate::os::headroom::has(area.taken().count() * BYTES_PER_BLOCK) {
            let is_last = matches!(due, Due::AllForGood | Due::Gone(_));
            channel.losses().add(Loss::OutOfMemory, is_last.into());
            return 0;
        }
        source.find_threads(self.session, guest);
        let is_ours = source.guest.is_none();
        let counter = if is_ours { area.counter() } else { counter_of_guests(channel) };
        // Another process may have died at any time since it was last seen alive, which for one that
        // has replaced its program was a drain earlier still.
        let reading = match due {
            _ if is_ours => counter.read(),
            Due::Gone(_) => self.readings[2],
            _ => self.readings[0],
        };
        let (known_ns, mut edges) = (if is_ours { Nanos::MAX } else { self.drained_ns }, 0);
        for place in &mut source.ledgers {
            let Some(ledger) = place else { continue };
            let has_ended = (1..=known_ns.0).contains(&ledger.head.end_ns.load(Acquire));
            let is_gone = matches!(due, Due::Gone(gone) if gone.contains(&ledger.process));
            let is_last = has_ended || is_gone || due == Due::AllForGood;
            let until_ns = if is_last { Nanos::MAX } else { known_ns };
            self.update(out, guests, (area, &mut source.linked), ledger, until_ns);
            if is_last || due == Due::All || (due == Due::Active && ledger.has_run_a_hook()) {
                if self.hz == 0 {
                    self.hz = measure_frequency(counter);
                }
                edges += self.log_batch(out, ledger, reading, is_last);
            }
            if has_ended || is_gone {
                ledger.free(area, &mut source.linked);
                *place = None;
            }
        }
        edges
    }

    /// Learns what may be gone by the thread's next batch: its id, and the names of generated code.
    fn update(
        &self,
        out: &mut EntryWriter,
        guests: &mut Guests,
        (area, linked): (&'static Area, &mut HashSet<usize>),
        ledger: &mut CallLedger,
        until_ns: Nanos,
    ) {
        if ledger.thread == ThreadId(0) && self.session.is_some() {
            let sampled = threads::with_tid(Tid(ledger.head.tid.load(Relaxed))).next();
            ledger.thread = sampled.map_or(ThreadId(0), |index| index.thread().id());
        }
        let (channel, TraceState { processes, definitions, .. }) = (out.channel, &mut *out.state);
        let Ok(KnownProcess { process, .. }) = processes.known(ledger.process) else { return };
        let mut guest = guests.present.get_mut(&ledger.process);
        let frame = &mut |word| match &mut guest {
            Some(guest) => guest.our_frame(channel, word).unwrap_or_else(|_| {
                guest.reject(channel);
                0
            }),
            None => word,
        };
        let place = &mut |at, time_ns| definitions.code_names.place(process, at, time_ns);
        ledger.find_edges(area, until_ns, linked, frame, place);
    }

    /// Returns how many edges it had.
    fn log_batch(
        &mut self,
        out: &mut EntryWriter,
        ledger: &mut CallLedger,
        reading: u64,
        is_last: bool,
    ) -> usize {
        let EntryWriter {
            channel,
            state: TraceState { processes, definitions, thread_names, .. },
            sink,
        } = out;
        if ledger.thread == ThreadId(0) {
            // Under `record` no process has the id 0.
            let (id, is_embedded) = (channel.new_thread_id(), self.session.is_some());
            ledger.thread = if is_embedded { id } else { thread_id(ProcessId(0), id) };
        }
        let Ok(KnownProcess { process, .. }) = processes.known(ledger.process) else { return 0 };
        let (head, name) = (ledger.head, ledger.thread_name(process.pid));
        let thread = Thread::new(ledger.thread.0, process.id, head.tid.load(Relaxed), &name);
        let thread = thread_names.complete(thread);
        let increases = ledger.take_increases(reading, is_last);
        if increases.is_empty() {
            return 0;
        }
        definitions.limit_names();
        for increase in &increases {
            definitions.learn(channel.catalog(), NATIVE_TRACER, &increase.words, b"");
        }
        let edges: Vec<CallEdge> = increases.iter().map(|it| edge_of(definitions, it)).collect();
        let (hz, hook_cycles) = (self.hz, head.hook_cycles.load(Relaxed));
        sink.write(&Entry::CycleCounter { process, hz, hook_cycles });
        sink.write(&Entry::Calls { process, thread: &thread, time_ns: now_ns().0, edges: &edges });
        edges.len()
    }
}

fn edge_of<'a>(definitions: &'a Definitions, increase: &Increase<'a>) -> CallEdge<'a> {
    let frame = |index: usize| {
        let place = increase.places.and_then(|places| places[index].as_ref());
        let word = increase.words[index];
        let plain = || definitions.frame(NATIVE_TRACER, SCRIPT_CALL_TRACER, word);
        place.map_or_else(plain, Place::frame)
    };
    let optional = |index: usize| (increase.words[index] != 0).then(|| frame(index));
    let mut edge = CallEdge::default();
    (edge.caller, edge.call_site, edge.callee) = (optional(0), optional(1), frame(2));
    (edge.calls, edge.cycles) = (increase.calls, increase.cycles);
    (edge.min_cycles, edge.max_cycles) = (increase.min, increase.max);
    edge.outermost_cycles = if increase.is_nested { 0 } else { increase.cycles };
    edge
}

fn counter_of_guests(channel: &Channel) -> Counter {
    Counter { is_processors: channel.settings().has(Settings::PROCESSORS_COUNTER) }
}

impl ProcessCalls {
    fn new(area: &'static Area, guest: Option<(ProcessId, GuestMemory)>) -> Self {
        Self { ledgers: Vec::new(), linked: HashSet::new(), area, guest }
    }

    /// Also frees what the threads of earlier sessions have given up.
    fn find_threads(&mut self, session: Option<u32>, mut guest: Option<&mut Guest>) {
        let Self { ledgers, linked, area, .. } = self;
        for (index, owner) in area.taken() {
            let head = &area.block(index).head;
            if head.tid.load(Acquire) == 0 || matches!(ledgers.get(index), Some(Some(_))) {
                continue;
            }
            let mut ledger = CallLedger::new(area, index, ProcessId(owner));
            if let Some(guest) = &mut guest {
                if owner != guest.own_id().0 {
                    guest.find_damage();
                    continue;
                }
                ledger.process = guest.id;
                if ledger.thread != ThreadId(0) {
                    ledger.thread = thread_id(guest.id, ledger.thread);
                }
            }
            if session.is_none_or(|session| session == head.session.load(Relaxed)) {
                ledgers.resize_with(ledgers.len().max(index + 1), || None);
                ledgers[index] = Some(Box::new(ledger));
            } else if head.end_ns.load(Acquire) != 0 {
                ledger.find_edges(area, Nanos::MAX, linked, &mut |word| word, &mut |_, _| None);
                ledger.free(area, linked);
            }
        }
    }
}
