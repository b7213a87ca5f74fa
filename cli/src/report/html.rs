//! `html`: the page, with every sample, so that it can add up any range of time.

use std::io::{self, Write};

use crate::output::Header;
use crate::page::Page;
use crate::profile::Profile;
use crate::profile::tree::TreeBuilder;
use crate::text::file_name;

pub fn write(out: &mut dyn Write, profile: &Profile, header: &Header) -> io::Result<()> {
    let mut stacks = TreeBuilder::default();
    let node_of = stacks.import(&profile.stacks, |location| profile.function_at(location));
    let functions = profile.functions.iter().zip(profile.homes()).map(|(function, home)| {
        let file = profile.files[home.file as usize].clone();
        [function.name.clone(), file_name(&function.module).into(), file]
    });
    let page = Page {
        header,
        functions: functions.collect(),
        stacks: &stacks.finish(),
        weights: profile.samples.len(),
    };
    page.write(out, |data| {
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
            entry.list("nodes", track.samples.iter().map(|s| node_of[s.stack as usize]))
        })
    })
}
