//! Makes the trace of some hangs: the ring, and after it what the watchdog saw.
//!
//! The watchdog's samples go to no buffer. So one hang's are never in the history of the next.

use std::ops::Range;

use stackbeat_engine::{DrainedSample, EntryWriter, Error, Pass, Ring, thread_of};
use stackbeat_format::write::{Encoder, Entry};
use stackbeat_format::{Marker, Note, ThreadState};
use stackbeat_sampler::{Header, Nanos, StateCode, now_ns, threads};

use super::observer::Observer;
use super::timeline::{self, Look};
use crate::session::Session;
use crate::work::Unit;

/// The least that every format of report shows, and too little to change a hung thread's shares.
const BYSTANDER_WEIGHT_NS: Nanos = Nanos::from_micros(1);

/// All that is known of a unit of work.
#[derive(Default)]
pub struct UnitRecord {
    pub unit: Unit,
    /// When it ended, or else was last seen under way.
    pub seen_ns: Nanos,
    pub has_ended: bool,
    /// How long the process has been stopped in it, which is no fault of the work's.
    pub stopped_ns: Nanos,
    /// What its thread's samples share.
    pub identity: Option<Header>,
    /// The wall clock samples the thread, so the ring has its time already.
    pub is_in_ring: bool,
    pub looks: Vec<Look>,
    pub stacks: Vec<DrainedSample>,
}

impl UnitRecord {
    pub fn new(unit: Unit) -> Self {
        Self { unit, seen_ns: unit.began_ns, ..Self::default() }
    }

    /// The deadline, put off by stops.
    pub fn due_ns(&self) -> Nanos {
        self.unit.due_ns + self.stopped_ns
    }

    /// Without stops.
    pub fn length_ns(&self) -> Nanos {
        (self.seen_ns - self.unit.began_ns) - self.stopped_ns
    }

    /// Keeps a stop of the process from counting against the unit.
    pub fn excuse(&mut self, stop: &Range<Nanos>) {
        let (from_ns, until_ns) = (stop.start.max(self.unit.began_ns), stop.end.min(self.seen_ns));
        if from_ns < until_ns {
            self.stopped_ns += until_ns - from_ns;
            let (state, cpu_ns) = (ThreadState::Stopped, None);
            self.looks.push(Look { time_ns: from_ns, state, from_ns, until_ns, cpu_ns });
        }
    }

    pub fn identify(&mut self, observer: &Observer) {
        let tid = self.unit.tid;
        self.identity.get_or_insert_with(|| observer.identify(tid));
        self.is_in_ring |= threads::with_tid(tid).any(|index| index.thread().timers.has_wall());
    }

    pub fn mark(&self, out: &mut EntryWriter, marker: &Marker) {
        if let Some(identity) = &self.identity
            && let Some(process) = out.state.process(identity.process)
        {
            out.sink.write(&Entry::Marker {
                process,
                thread: &out.state.thread_names.complete(thread_of(identity)),
                marker,
            });
        }
    }

    /// Their weights add up to the unit's length.
    fn samples(&mut self) -> Vec<DrainedSample> {
        let Some(identity) = self.identity.filter(|_| !self.is_in_ring) else { return Vec::new() };
        self.stacks.sort_by_key(|stack| stack.header().time_ns);
        let stamp = |stack: &DrainedSample| (stack.header().time_ns, stack.header().state.get());
        let stamps = Vec::from_iter(self.stacks.iter().map(stamp));
        let spans = timeline::divide(self.unit.began_ns, self.seen_ns, &self.looks, &stamps);
        let samples = spans.into_iter().map(|span| {
            let mut sample = match span.stack {
                Some(index) => self.stacks[index].clone(),
                None => {
                    DrainedSample::empty(Header { state: StateCode::of(span.state), ..identity })
                }
            };
            let runnable_ns = timeline::runnable_ns(&span, &self.looks);
            let weight_ns = span.until_ns - span.from_ns - runnable_ns;
            sample.repeat(span.until_ns, weight_ns, identity.thread_name);
            let mut runnable = sample.clone();
            runnable.recast(ThreadState::Runnable, runnable_ns);
            [runnable, sample]
        });
        samples.flatten().filter(|sample| sample.header().weight_ns > Nanos::ZERO).collect()
    }
}

fn describe(first: &UnitRecord, bystanders: &[DrainedSample]) -> Note {
    let (tid, due_ns) = (first.unit.tid, first.due_ns());
    let ms = first.length_ns().0 / 1_000_000;
    let mut text = format!("thread {tid} hung for {ms} ms; --clock wall shows where");
    if let Some(last_ns) = bystanders.iter().map(|stack| stack.header().time_ns).max() {
        let ms = (last_ns - due_ns).0.div_ceil(1_000_000);
        text += &format!(
            ". Other threads' stacks, from within {ms} ms of the deadline, weigh 1 µs each; \
             --thread or --format folded shows them"
        );
    }
    Note::new(now_ns().0, text)
}

/// `hangs` has at least one. `is_attached` tells whether the ring still is, while the logger is locked.
pub fn to_bytes(
    session: &Session,
    ring: &Ring,
    is_attached: impl Fn() -> bool,
    hangs: &mut [UnitRecord],
    mut bystanders: Vec<DrainedSample>,
) -> Result<Vec<u8>, Error> {
    let mut appendix = Encoder::for_appendix();
    appendix.write(&Entry::Note(&describe(&hangs[0], &bystanders)));
    for stack in &mut bystanders {
        let Header { time_ns, thread_name, .. } = stack.header();
        stack.repeat(time_ns, BYSTANDER_WEIGHT_NS, thread_name);
    }
    let samples = Vec::from_iter(hangs.iter_mut().flat_map(UnitRecord::samples).chain(bystanders));
    let (mut logger, channel) = (session.logger()?, session.channel());
    logger.settle_waits(channel);
    for hang in &*hangs {
        let span = Marker::span(b"hang", hang.unit.began_ns.0, hang.seen_ns.0);
        let out = logger.writer(channel);
        let sink = if is_attached() { out.sink } else { &mut appendix };
        hang.mark(&mut EntryWriter { sink, ..out }, &span);
    }
    let mut out = EntryWriter { sink: &mut appendix, ..logger.writer(channel) };
    samples.iter().for_each(|sample| out.log(sample));
    logger.drain(channel, Pass::Exact);
    drop(logger);
    let mut bytes = ring.to_bytes()?;
    appendix.write(&Entry::End { time_ns: now_ns().0 });
    bytes.extend(appendix.take_chunks());
    Ok(bytes)
}
