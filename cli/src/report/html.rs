//! `html`: the page, with every sample, so that it can add up any range of time.

use std::io::{self, Write};

use crate::output::ReportHeader;
use crate::page::Page;
use crate::profile::Profile;
use crate::profile::details::Details;
use crate::profile::tree::TreeBuilder;

pub fn write(out: &mut dyn Write, clocks: &[(Profile, ReportHeader)]) -> io::Result<()> {
    let (profile, header) = &clocks[0];
    let mut stacks = TreeBuilder::default();
    let node_of = stacks.import(&profile.stacks, |location| profile.function_at(location));
    let files = profile.first_lines().into_iter().map(|first| &*profile.files[first.file as usize]);
    let functions = profile.functions.iter().zip(files).collect();
    let weights = profile.samples.len() + profile.markers.len();
    let page = Page { header, functions, stacks: &stacks.finish(), weights };
    let has_labels = profile.details.iter().any(|details| !details.labels.is_empty());
    page.write(out, |data| {
        data.list("labelSets", profile.details.iter().map(Details::pairs))?;
        data.objects("tracks", profile.tracks(), |entry, track| {
            let mut last_us = 0;
            let steps = track.samples.iter().map(|sample| {
                let time_us = sample.time_ns / 1000;
                time_us - std::mem::replace(&mut last_us, time_us)
            });
            entry.value("title", &track.title)?;
            entry.value("isThread", track.thread.is_some())?;
            entry.list("timeSteps", steps)?;
            entry.list("weights", track.samples.iter().map(|sample| sample.weight_ns))?;
            let markers = track.markers.iter().zip(track.marker_rows()).map(|(marker, row)| {
                let length_ns = marker.is_span.then(|| marker.end_ns - marker.start_ns);
                (&*marker.name, marker.start_ns / 1000, length_ns, row)
            });
            entry.list("markers", markers)?;
            if has_labels {
                entry.list("labelSets", track.samples.iter().map(|sample| sample.details))?;
            }
            entry.list("nodes", track.samples.iter().map(|s| node_of[s.stack as usize]))
        })
    })
}
