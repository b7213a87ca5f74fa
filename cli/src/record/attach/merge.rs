//! Writes the batches of one or more processes as one trace, and sums it up.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use stackbeat_engine::{Buffer, Sink};
use stackbeat_format::read::Trace;
use stackbeat_format::write::Entry;
use stackbeat_format::{Loss, Note};
use stackbeat_sampler::{Nanos, now_ns};

use super::replay::{Source, replay};
use crate::output::{tell, warn};
use crate::record::Args;
use crate::record::output::RecordingOutput;
use crate::text::{counted, duration, printable, printable_path};

/// A process could send any number.
const MOST_NOTES: usize = 64;

pub struct MergedTrace {
    output: RecordingOutput<'static>,
    /// The number of each living process among all that have sent anything.
    sources: HashMap<u32, u64>,
    source_count: u64,
    cut_count: u64,
    samples: u64,
    cpu_ns: u64,
    /// The part of that which is not the first process's.
    pub descendants_cpu_ns: u64,
    lost: BTreeMap<Loss, u64>,
    notes: Vec<String>,
    /// The processes' clock, at its latest, and ours then. A time namespace can set them apart.
    latest_ns: (Nanos, Nanos),
    /// From before the trace began.
    waiting_warnings: Vec<String>,
}

impl MergedTrace {
    pub fn new(file: Buffer) -> Self {
        let (sources, source_count, cut_count, samples, cpu_ns) = Default::default();
        let (lost, notes, latest_ns, waiting_warnings) = Default::default();
        let output = RecordingOutput::new(file, "/memfd:stackbeat", false);
        Self {
            output,
            sources,
            source_count,
            cut_count,
            samples,
            cpu_ns,
            descendants_cpu_ns: 0,
            lost,
            notes,
            latest_ns,
            waiting_warnings,
        }
    }

    pub fn has_begun(&self) -> bool {
        self.output.has_begun
    }

    pub fn has_failed(&self) -> bool {
        self.output.file.has_failed()
    }

    pub fn add(&mut self, pid: u32, mut batch: Trace) {
        if self.source_count == 0 {
            self.output.write(&Entry::Session(&batch.session));
        }
        let number = *self.sources.entry(pid).or_insert_with(|| {
            self.source_count += 1;
            self.source_count - 1
        });
        if let time_ns = Nanos(batch.end_ns.max(batch.session.start_ns))
            && time_ns > self.latest_ns.0
        {
            self.latest_ns = (time_ns, now_ns());
        }
        self.samples += batch.samples.len() as u64;
        self.cpu_ns = self.cpu_ns.saturating_add(batch.process_cpu_ns());
        if number > 0 {
            self.descendants_cpu_ns =
                self.descendants_cpu_ns.saturating_add(batch.process_cpu_ns());
        }
        for (&kind, &count) in &batch.lost {
            let total = self.lost.entry(kind).or_default();
            *total = total.saturating_add(count);
        }
        batch.notes.retain(|note| {
            let text = printable(&note.text);
            let is_new = self.notes.len() < MOST_NOTES && !self.notes.contains(&text);
            self.notes.extend(is_new.then_some(text));
            is_new
        });
        replay(batch, Source { pid, number }, &mut self.output);
    }

    /// The next process with that pid is another.
    pub fn forget(&mut self, pid: u32) {
        self.sources.remove(&pid);
    }

    /// A descendant has ended without a last batch.
    pub fn count_cut(&mut self) {
        self.cut_count += 1;
    }

    /// Reports show it as unsampled.
    pub fn add_missed_cpu(&mut self, cpu_ns: u64) {
        self.cpu_ns = self.cpu_ns.saturating_add(cpu_ns);
        self.output.write(&Entry::CpuTime { time_ns: self.latest_ns.0.0, process: None, cpu_ns });
    }

    /// Tells the user now, and every reader of the trace.
    pub fn warn(&mut self, message: &str) {
        let message = printable(message.as_bytes());
        warn(std::slice::from_ref(&message));
        self.waiting_warnings.push(message);
    }

    fn now_ns(&self) -> Nanos {
        self.latest_ns.0 + (now_ns() - self.latest_ns.1)
    }

    pub fn flush(&mut self) {
        if self.has_begun() {
            for text in std::mem::take(&mut self.waiting_warnings) {
                self.output.write(&Entry::Note(&Note::new(self.now_ns().0, text)));
            }
            self.output.names.tend(&mut self.output.file);
            self.output.file.flush().inspect(|failure| tell(failure));
        }
    }

    pub fn finish(mut self, args: &Args) -> Result<()> {
        if let count @ 1.. = self.cut_count {
            self.warn(&format!("descendants that ended abruptly, and lack about 75 ms: {count}"));
        }
        self.flush();
        self.output.names.finish(&mut self.output.file);
        self.output.file.close(self.latest_ns.0)?;
        if args.quiet {
            return Ok(());
        }
        let losses = self.lost.iter().filter(|(kind, _)| kind.is_loss());
        let losses = losses.map(|(kind, count)| format!("{count} {}", kind.description()));
        warn(&Vec::from_iter(losses.chain(self.notes)));
        let (samples, path) = (counted(self.samples, "sample"), printable_path(&args.output));
        let (kernel, count) = (duration(self.cpu_ns), self.source_count);
        let (who, whose) = match count {
            1 => ("the process".into(), "the process's".into()),
            _ => (format!("the {count} processes"), format!("the {count} processes'")),
        };
        let cpu_time = match self.output.sampled_cpu_ns {
            Nanos::ZERO => format!("; {who} used {kernel}"),
            Nanos(sampled) => format!(", for {} of {whose} {kernel}", duration(sampled)),
        };
        tell(&format!("wrote {samples} to {path}{cpu_time} of CPU time"));
        Ok(())
    }
}
