//! Refuses an export of absurd size before any of it is written. A trace defines a stack, a set of
//! labels or a command once, and some formats spell it out at each use.

use anyhow::{Context, Result};

use super::Format;
use crate::input::allowance::EXPORT_BYTES;
use crate::profile::parts::Grouping;
use crate::profile::{MergedSample, Profile};

/// A frame as a number in a list.
const FRAME_BYTES: usize = 2;

pub fn check(profile: &Profile, format: Format, division: Grouping) -> Result<()> {
    let bytes = stack_bytes(profile, format, division).saturating_add(text_bytes(profile, format));
    let allowance = EXPORT_BYTES.for_input(profile.input_bytes);
    allowance.require(bytes).context("cannot write the report; use a filter, or another format")
}

fn sum(sizes: impl Iterator<Item = usize>) -> usize {
    sizes.fold(0, usize::saturating_add)
}

/// The bytes of a format that spells out a sample's `field` whenever that changes in its thread.
fn at_each_change(profile: &Profile, sizes: &[u32], field: fn(&MergedSample) -> u32) -> usize {
    let mut last = vec![0; profile.threads.len()];
    let changes = profile.samples.iter().filter(|sample| {
        std::mem::replace(&mut last[sample.thread as usize], field(sample)) != field(sample)
    });
    sum(changes.map(|sample| sizes[field(&sample) as usize] as usize))
}

fn stack_bytes(profile: &Profile, format: Format, division: Grouping) -> usize {
    let frame_bytes = |location| match format {
        Format::Folded => profile.functions[profile.function_at(location) as usize].name.len() + 1,
        _ => FRAME_BYTES,
    };
    let by_stack =
        || profile.stacks.fold(0_u32, |bytes, at| bytes.saturating_add(frame_bytes(at) as u32));
    let stacks = profile.samples.iter().map(|sample| sample.stack as usize);
    let each_total = || {
        let sizes = by_stack();
        sum(profile.totals().iter().map(|total| sizes[total.stack() as usize] as usize))
    };
    match format {
        Format::Pprof => each_total(),
        Format::Folded | Format::Tree | Format::Callgrind if !division.is_whole() => each_total(),
        Format::Folded | Format::Perfetto => {
            let mut sizes = by_stack();
            sum(stacks.map(|stack| std::mem::take(&mut sizes[stack]) as usize))
        }
        Format::Speedscope => at_each_change(profile, &by_stack(), |sample| sample.stack),
        _ => 0,
    }
}

fn text_bytes(profile: &Profile, format: Format) -> usize {
    let commands =
        profile.threads.iter().map(|t| profile.processes[t.process as usize].command.len());
    match format {
        Format::Firefox => sum(commands),
        Format::Perfetto => {
            let sizes = Vec::from_iter(profile.label_names().iter().map(|name| name.len() as u32));
            at_each_change(profile, &sizes, |sample| sample.details)
        }
        _ => 0,
    }
}
