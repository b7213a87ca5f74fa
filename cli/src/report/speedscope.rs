//! `speedscope`: a sampled profile for each thread. The format has an order but no times.

use std::io::{self, Write};

use itertools::Itertools;
use serde_json::json;

use crate::json;
use crate::profile::Profile;

pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let frames =
        profile.functions.iter().zip(profile.first_lines()).map(|(function, first_line)| {
            let file = &profile.files[first_line.file as usize];
            match first_line.line {
                // Speedscope knows a frame by its position, so namesakes stay apart.
                0 => json!({ "name": function.name }),
                line => json!({ "name": function.name, "file": file, "line": line }),
            }
        });
    json::object(out, |file| {
        file.value("$schema", "https://www.speedscope.app/file-format-schema.json")?;
        file.value("exporter", super::CREATOR)?;
        file.value("name", &profile.title)?;
        file.object("shared", |shared| shared.list("frames", frames))?;
        let tracks = profile.tracks().into_iter().filter(|track| !track.samples.is_empty());
        file.objects("profiles", tracks, |entry, track| {
            let weights = track.samples.iter().map(|sample| (sample.stack, sample.weight_ns));
            let runs = weights.coalesce(|run, next| match run.0 == next.0 {
                true => Ok((run.0, run.1 + next.1)),
                false => Err((run, next)),
            });
            let functions = |stack| {
                let locations = profile.stacks.path(stack).into_iter();
                Vec::from_iter(locations.map(|location| profile.function_at(location)))
            };
            entry.value("type", "sampled")?;
            entry.value("name", &track.title)?;
            entry.value("unit", "nanoseconds")?;
            entry.value("startValue", 0)?;
            entry.value("endValue", track.weight_ns())?;
            entry.list("samples", runs.clone().map(|(stack, _)| functions(stack)))?;
            entry.list("weights", runs.map(|(_, weight_ns)| weight_ns))
        })
    })
}
