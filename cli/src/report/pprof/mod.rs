//! `pprof`: a gzipped protocol buffer, with threads and states among its labels. Its ids count from 1.

mod messages;

use std::io::{self, BufWriter, Write};

use flate2::{Compression, GzBuilder};
use prost::Message;
use stackbeat_format::Clock;

use self::messages::{
    Label, PprofFunction, PprofLine, PprofLocation, PprofMapping, PprofProfile, PprofSample,
    ValueType,
};
use crate::interner::Interner;
use crate::profile::details::{Details, NamedState};
use crate::profile::{MergedThread, Profile};
use crate::text::{file_name, program_of};

/// A host's label with one of these keys gets a prefix.
const OWN_KEYS: [&str; 7] =
    ["thread", "tid", "process", "pid", "state", "system_call", "java_wait"];

pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    // The comment tells a later `-o` that the file is ours to replace.
    let packer = GzBuilder::new().comment(super::CREATOR).write(out, Compression::fast());
    let mut out = BufWriter::new(packer);
    let mut strings = Interner::default();
    // The format wants the first string to be empty.
    strings.add("");
    let labels: Vec<_> = profile.threads.iter().map(|t| labels(profile, t, &mut strings)).collect();
    let detail_labels: Vec<_> =
        profile.details.iter().map(|d| detail_labels(profile, d, &mut strings)).collect();
    // A pprof location is a machine frame: a run of inlined calls and the function that holds them.
    let mut frames = Interner::default();
    for total in profile.totals() {
        let stack: Vec<u32> = profile.stacks.items(total.stack()).collect();
        let runs = stack.split_inclusive(|&at| !profile.locations[at as usize].is_inlined);
        let sample = PprofSample {
            location_ids: runs.map(|run| frames.intern(run.to_vec()) + 1).collect(),
            values: vec![total.samples.into(), total.weight_ns],
            labels: total.owner().map_or(Vec::new(), |(thread, details)| {
                [&labels[thread as usize][..], &detail_labels[details as usize]].concat()
            }),
        };
        let piece = PprofProfile { samples: vec![sample], ..Default::default() };
        out.write_all(&piece.encode_to_vec())?;
    }
    out.write_all(&tables(profile, &frames.values, strings).encode_to_vec())?;
    out.into_inner()?.finish().map(drop)
}

fn labels(profile: &Profile, thread: &MergedThread, strings: &mut Interner<String>) -> Vec<Label> {
    let process = &profile.processes[thread.process as usize];
    let (tid, pid) = (thread.tid.to_string(), process.pid.to_string());
    [("thread", &thread.name), ("tid", &tid), ("process", &process.command), ("pid", &pid)]
        .map(|(key, text)| Label { key: strings.add(key), text: strings.add(text) })
        .into()
}

fn detail_labels(
    profile: &Profile,
    details: &Details,
    strings: &mut Interner<String>,
) -> Vec<Label> {
    let mut label = |key: &str, text| Label { key: strings.add(key), text: strings.add(text) };
    let mut labels = Vec::new();
    for (key, value) in &details.labels {
        let prefix = if OWN_KEYS.contains(&&**key) { "label." } else { "" };
        labels.push(label(&format!("{prefix}{key}"), &**value));
    }
    if profile.clock == Clock::Wall && details.state != NamedState::Unknown {
        labels.push(label("state", details.state.word()));
        labels.extend(details.state.system_call().map(|name| label("system_call", name)));
        labels.extend(details.state.wait().map(|wait| label("java_wait", wait.key())));
    }
    labels
}

/// Everything but the samples.
fn tables(profile: &Profile, frames: &[Vec<u32>], mut strings: Interner<String>) -> PprofProfile {
    let (mut functions, mut modules) = (Interner::default(), Interner::default());
    // pprof takes the first mapping for the program.
    let program = file_name(program_of(&profile.title));
    let mut paths = profile.functions.iter().map(|function| function.module.as_str());
    if let Some(path) = paths.find(|path| !path.is_empty() && file_name(path) == program) {
        modules.intern(path);
    }
    let locations = (1..).zip(frames).map(|(id, run)| {
        let lines =
            run.iter().map(|&at| profile.locations[at as usize]).map(|location| PprofLine {
                function_id: functions.intern((location.function, location.place.file)) + 1,
                line: location.place.line,
            });
        let module = profile.functions[profile.function_at(run[0]) as usize].module.as_str();
        let mapping_id = if module.is_empty() { 0 } else { modules.intern(module) + 1 };
        PprofLocation { id, mapping_id, lines: lines.collect() }
    });
    let locations = locations.collect();
    let functions = (1..).zip(functions.values).map(|(id, (function, file))| PprofFunction {
        id,
        name: strings.add(&profile.functions[function as usize].name),
        filename: strings.add(&profile.files[file as usize]),
    });
    let functions = functions.collect();
    // The flags keep pprof from looking for the binaries.
    let mappings = (1..).zip(modules.values).map(|(id, path)| PprofMapping {
        id,
        filename: strings.add(path),
        has_functions: true,
        has_filenames: true,
        has_line_numbers: true,
        has_inline_frames: true,
    });
    let mappings = mappings.collect();
    let [count, time] =
        [("samples", "count"), (&profile.clock_name().to_lowercase(), "nanoseconds")]
            .map(|(kind, unit)| ValueType { kind: strings.add(kind), unit: strings.add(unit) });
    PprofProfile {
        sample_types: vec![count, time],
        samples: Vec::new(),
        mappings,
        locations,
        functions,
        time_nanos: profile.start_unix_ns,
        duration_nanos: profile.samples.iter().map(|sample| sample.time_ns).max().unwrap_or(0),
        period_type: Some(time),
        period: profile.interval_ns,
        comments: profile.remarks().map(|line| strings.add(&line)).collect(),
        strings: strings.values,
    }
}
