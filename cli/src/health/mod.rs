//! How far a trace can be trusted: its weights beside the kernel's figure, and all that was lost.

pub mod stacks;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use stackbeat_format::read::{Damage, PackedTrace};
use stackbeat_format::{Clock, Loss};

use self::stacks::{RootCheck, StackLosses};
use crate::text::{counted, duration, percent, printable};

/// The totals of one trace or of many.
#[derive(Default)]
pub struct Health {
    pub samples: u64,
    /// Samples whose stacks all reached their root.
    pub complete_stacks: u64,
    stack_losses: StackLosses,
    pub cpu_ns: u64,
    pub wall_ns: u64,
    pub process_cpu_ns: u64,
    pub lost: BTreeMap<Loss, u64>,
    /// Notes and damage, each with the first file that had it and how often it came again. A thousand
    /// traces may all have the same.
    remarks: IndexMap<String, (String, u64)>,
}

impl Health {
    /// Counts in the trace read from the file `name`.
    pub fn add(&mut self, name: &str, trace: &PackedTrace) {
        let roots = RootCheck::of(trace);
        self.samples += trace.samples.len() as u64;
        for sample in trace.samples.iter() {
            let mark = roots.mark(&sample);
            self.complete_stacks += u64::from(mark.is_none());
            self.stack_losses.add(mark, sample.weight_ns);
            let sum =
                if sample.clock == Clock::Wall { &mut self.wall_ns } else { &mut self.cpu_ns };
            *sum = sum.saturating_add(sample.weight_ns);
        }
        self.process_cpu_ns = self.process_cpu_ns.saturating_add(trace.process_cpu_ns());
        for (&kind, &count) in &trace.lost {
            let total = self.lost.entry(kind).or_default();
            *total = total.saturating_add(count);
        }
        let notes = trace.notes.iter().map(|note| printable(&note.text));
        for remark in describe_damage(&trace.damage).into_iter().chain(notes) {
            let known = self.remarks.entry(remark).and_modify(|(_, repeats)| *repeats += 1);
            known.or_insert_with(|| (name.into(), 0));
        }
    }

    /// CPU time that the kernel charged and no sample saw.
    pub fn unsampled_ns(&self) -> u64 {
        self.process_cpu_ns.saturating_sub(self.cpu_ns)
    }

    /// The sum of the CPU weights beside the kernel's figure.
    pub fn reconciliation(&self) -> String {
        let (sampled, kernel) = (duration(self.cpu_ns), duration(self.process_cpu_ns));
        match (self.cpu_ns, self.process_cpu_ns) {
            (0, 0) => "CPU time: none sampled, and none counted by the kernel".into(),
            (0, _) => format!("CPU time: none sampled, {kernel} counted by the kernel"),
            (_, 0) => format!("CPU time: {sampled} sampled; the trace lacks the kernel's figure"),
            (part, whole) => format!(
                "CPU time: {sampled} sampled, {} of the {kernel} counted by the kernel",
                percent(part, whole)
            ),
        }
    }

    /// One line for each kind of loss, damage or note.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings_for(&self.stack_losses, false)
    }

    /// The same for a report that shows only some samples. A dropped sample has no thread or stack
    /// to choose it by, so the other losses are those of all.
    pub fn warnings_for(&self, shown: &StackLosses, is_filtered: bool) -> Vec<String> {
        let scope = if is_filtered { ", in the whole recording" } else { "" };
        let lost = self.lost.iter().filter(|(kind, count)| kind.is_loss() && **count > 0);
        let lost = lost.map(|(kind, count)| format!("{count} {}{scope}", kind.description()));
        let remarks = self.remarks.iter().map(|(remark, (name, repeats))| match *repeats {
            0 => format!("{name}: {remark}"),
            more => format!("{name}: {remark} (and {})", counted(more, "more time")),
        });
        shown.warnings().chain(lost).chain(remarks).collect()
    }
}

fn describe_damage(damage: &Damage) -> Vec<String> {
    let cut = "the trace is cut: it has no end record, so its last moments may be missing";
    let counts = [
        (damage.skipped_bytes, "damaged byte", "skipped, with any samples in them"),
        (damage.bad_records, "malformed record", "skipped"),
        (damage.missing_definitions, "reference", "to lost definitions; see [unreadable]"),
        (damage.unknown_records, "record", "from a newer Stackbeat skipped"),
    ];
    let counts = counts.into_iter().filter(|(count, ..)| *count > 0);
    let counts = counts.map(|(count, noun, rest)| format!("{} {rest}", counted(count, noun)));
    damage.cut.then(|| cut.into()).into_iter().chain(counts).collect()
}
