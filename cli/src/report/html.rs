//! `html`: the page, with every sample, so that it can add up any range of time.
//!
//! The clocks share one list of functions, one tree and one list of threads. So a zoom or a choice of
//! threads means the same under each.

use std::io::{self, Write};
use std::iter::zip;

use stackbeat_format::Clock;

use crate::interner::Interner;
use crate::json::Object;
use crate::output::ReportHeader;
use crate::page::Page;
use crate::profile::tracks::Track;
use crate::profile::tree::{NodeId, TreeBuilder};
use crate::profile::{Function, MergedProcess, MergedThread, Profile};

/// What the clocks have in common.
#[derive(Default)]
struct Shared<'a> {
    functions: Interner<&'a Function>,
    /// By function.
    files: Vec<&'a str>,
    stacks: TreeBuilder,
    processes: Interner<&'a MergedProcess>,
    threads: Interner<MergedThread>,
}

/// One clock's tracks, with their numbers in what is shared.
struct ClockTracks<'a> {
    tracks: Vec<(Track<'a>, Option<u32>)>,
    /// By stack of the profile.
    nodes: Vec<NodeId>,
}

impl<'a> Shared<'a> {
    fn add(&mut self, profile: &'a Profile) -> ClockTracks<'a> {
        let mut numbers = Vec::new();
        for (function, first_line) in zip(&profile.functions, profile.first_lines()) {
            let number = self.functions.intern(function);
            if number as usize == self.files.len() {
                self.files.push(&profile.files[first_line.file as usize]);
            }
            numbers.push(number);
        }
        let function_at = |location| numbers[profile.function_at(location) as usize];
        let nodes = self.stacks.import(&profile.stacks, function_at);
        let tracks = profile.tracks().into_iter().map(|track| {
            let thread = track.thread.cloned().map(|mut thread| {
                thread.process = self.processes.intern(&profile.processes[thread.process as usize]);
                self.threads.intern(thread)
            });
            (track, thread)
        });
        ClockTracks { tracks: tracks.collect(), nodes }
    }
}

/// The page opens on the first of `clocks`.
pub fn write(out: &mut dyn Write, clocks: &[(Profile, ReportHeader)]) -> io::Result<()> {
    let mut shared = Shared::default();
    let tracks: Vec<_> = clocks.iter().map(|(profile, _)| shared.add(profile)).collect();
    let page = Page {
        header: &clocks[0].1,
        functions: zip(shared.functions.values, shared.files).collect(),
        stacks: &shared.stacks.finish(),
        weights: clocks.iter().map(|(it, _)| it.samples.len() + it.markers.len()).sum(),
    };
    page.write(out, |data| {
        data.list("processes", shared.processes.values.iter().map(|it| (it.pid, &it.command)))?;
        data.list(
            "threads",
            shared.threads.values.iter().map(|it| (&it.name, it.tid, it.process)),
        )?;
        data.objects("clocks", zip(clocks, &tracks), |entry, ((profile, header), tracks)| {
            entry.value("name", profile.clock_name())?;
            entry.list("summary", &header.summary)?;
            entry.list("warnings", &header.warnings)?;
            write_samples(entry, profile, tracks)
        })
    })
}

fn write_samples(clock: &mut Object, profile: &Profile, shared: &ClockTracks) -> io::Result<()> {
    clock.objects("details", &profile.details, |entry, details| {
        entry.list("labels", details.pairs())?;
        entry.value("state", details.state.word())?;
        entry.value("description", details.state.description())
    })?;
    let has_labels = profile.details.iter().any(|details| !details.labels.is_empty());
    clock.objects("tracks", &shared.tracks, |entry, (track, thread)| {
        let mut last_us = 0;
        let steps = track.samples.iter().map(|sample| {
            let time_us = sample.time_ns / 1000;
            time_us - std::mem::replace(&mut last_us, time_us)
        });
        entry.value("thread", thread)?;
        entry.list("timeSteps", steps)?;
        entry.list("weights", track.samples.iter().map(|sample| sample.weight_ns))?;
        let markers = track.markers.iter().zip(track.marker_rows()).map(|(marker, row)| {
            let length_ns = marker.is_span.then(|| marker.end_ns - marker.start_ns);
            (&*marker.name, marker.start_ns / 1000, length_ns, row)
        });
        entry.list("markers", markers)?;
        if has_labels || profile.clock == Clock::Wall {
            entry.list("details", track.samples.iter().map(|sample| sample.details))?;
        }
        entry.list("nodes", track.samples.iter().map(|sample| shared.nodes[sample.stack as usize]))
    })
}
