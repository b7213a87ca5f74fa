//! What the threads did and said: timed calls, states, labels, markers, and changes of interval.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use itertools::Itertools;
use serde_json::{Value, json};
use stackbeat_format::Clock;
use stackbeat_format::read::PackedTrace;

use crate::profile::states;
use crate::text::{counted, duration, printable};

/// The text has this many rows of each list. The JSON has all.
const MAX_ROWS: usize = 30;

#[derive(Clone, Copy, Default)]
struct SampleSums {
    samples: u64,
    cpu_ns: u64,
    wall_ns: u64,
}

#[derive(Default)]
struct MarkerSums {
    count: u64,
    total_ns: u64,
    longest_ns: u64,
}

impl SampleSums {
    fn add(&mut self, other: Self) {
        self.samples += other.samples;
        self.cpu_ns = self.cpu_ns.saturating_add(other.cpu_ns);
        self.wall_ns = self.wall_ns.saturating_add(other.wall_ns);
    }
}

pub fn add_to(info: &mut Value, trace: &PackedTrace) {
    let states = states::of_trace(trace).into_iter().map(|(state, ns)| {
        let mut row =
            json!({ "state": state.word(), "system_call": state.system_call(), "wall_ns": ns });
        if let Some(wait) = state.wait() {
            row["java_wait"] = wait.key().into();
        }
        row
    });
    let labels = labels(trace).into_iter().map(|([key, value], sum)| {
        json!({
            "key": key, "value": value,
            "samples": sum.samples, "cpu_ns": sum.cpu_ns, "wall_ns": sum.wall_ns,
        })
    });
    let markers = markers(trace).into_iter().map(|(name, sum)| {
        json!({
            "name": name, "count": sum.count,
            "total_ns": sum.total_ns, "longest_ns": sum.longest_ns,
        })
    });
    let changes = intervals(trace)
        .into_iter()
        .map(|[time_ns, interval_ns]| json!({ "time_ns": time_ns, "interval_ns": interval_ns }));
    info["calls"] = calls(trace).into();
    info["states"] = states.collect();
    info["labels"] = labels.collect();
    info["markers"] = markers.collect();
    info["interval_changes"] = changes.collect();
}

pub fn write(out: &mut dyn Write, trace: &PackedTrace) -> io::Result<()> {
    if let calls @ 1.. = calls(trace) {
        writeln!(out, "Timed calls: {calls}")?;
    }
    list(out, "Wall time by state", &states::of_trace(trace), |(state, ns)| {
        format!("{:>10}  {}", duration(*ns), state.description())
    })?;
    for values in labels(trace).chunk_by(|([a, _], _), ([b, _], _)| a == b) {
        list(out, &format!("Label {}", values[0].0[0]), values, |([_, value], sum)| {
            let (cpu, wall) = (duration(sum.cpu_ns), duration(sum.wall_ns));
            format!("{cpu:>10} CPU {wall:>10} wall  {value}")
        })?;
    }
    list(out, "Markers", &markers(trace), |(name, sum)| match sum.total_ns {
        0 => format!("{:>10}  {name}", sum.count),
        _ => {
            let (total, longest) = (duration(sum.total_ns), duration(sum.longest_ns));
            format!("{:>10}  {name} ({total} in all, the longest {longest})", sum.count)
        }
    })?;
    list(out, "Changes of interval", &intervals(trace), |&[time_ns, interval_ns]| {
        format!("{:>10}  after the start, to {}", duration(time_ns), duration(interval_ns))
    })
}

fn calls(trace: &PackedTrace) -> u64 {
    trace.calls.iter().fold(0, |sum, edge| sum.saturating_add(edge.calls))
}

/// The changes of interval, with times counted from the start of the session.
fn intervals(trace: &PackedTrace) -> Vec<[u64; 2]> {
    let changes = trace.intervals.iter();
    let changes =
        changes.map(|it| [it.time_ns.saturating_sub(trace.session.start_ns), it.interval_ns]);
    // A ring or a rotated file may repeat the last change.
    changes.sorted().dedup().collect()
}

/// By key, and then the most samples first.
fn labels(trace: &PackedTrace) -> Vec<([String; 2], SampleSums)> {
    let mut by_set = BTreeMap::<u64, SampleSums>::new();
    for sample in trace.samples.iter() {
        let Some(set) = sample.labels else { continue };
        let of = |clock| if sample.clock == clock { sample.weight_ns } else { 0 };
        let weights = SampleSums { samples: 1, cpu_ns: of(Clock::Cpu), wall_ns: of(Clock::Wall) };
        by_set.entry(set.get()).or_default().add(weights);
    }
    let mut sums = BTreeMap::<_, SampleSums>::new();
    for (set, weights) in by_set {
        for (key, value) in &trace.label_sets[&set].pairs {
            sums.entry([printable(key), printable(value)]).or_default().add(weights);
        }
    }
    sums.into_iter()
        .sorted_by_cached_key(|([key, _], sum)| (key.clone(), Reverse(sum.samples)))
        .collect()
}

/// By name, the most frequent first.
fn markers(trace: &PackedTrace) -> Vec<(String, MarkerSums)> {
    let mut sums = BTreeMap::<_, MarkerSums>::new();
    for (_, marker) in &trace.markers {
        let (sum, length_ns) =
            (sums.entry(&marker.name).or_default(), marker.end_ns - marker.start_ns);
        sum.count += 1;
        sum.total_ns = sum.total_ns.saturating_add(length_ns);
        sum.longest_ns = sum.longest_ns.max(length_ns);
    }
    let sums = sums.into_iter().map(|(name, sum)| (printable(name), sum));
    sums.sorted_by_key(|(_, sum)| Reverse(sum.count)).collect()
}

/// Writes nothing for no items.
fn list<T>(
    out: &mut dyn Write,
    heading: &str,
    items: &[T],
    row: impl Fn(&T) -> String,
) -> io::Result<()> {
    if !items.is_empty() {
        writeln!(out, "\n{heading}:")?;
    }
    items.iter().take(MAX_ROWS).try_for_each(|item| writeln!(out, "  {}", row(item)))?;
    if items.len() > MAX_ROWS {
        let rest = counted((items.len() - MAX_ROWS) as u64, "more row");
        writeln!(out, "  ... {rest}; see --json")?;
    }
    Ok(())
}
