//! `firefox`: the Firefox Profiler's processed format, whose tables are objects of columns.
//!
//! Version 60 is the first in which threads share their stacks; the viewer upgrades it.

use std::io::{self, Write};
use std::iter::repeat_n;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::interner::{Interner, count_in};
use crate::json::{self, Object};
use crate::profile::tracks::Track;
use crate::profile::tree::{NodeId, ROOT};
use crate::profile::{MergedMarker, Profile};
use crate::text::file_name;

const LIBRARY_RESOURCE: u8 = 1;
/// Only markers that have a type can show on the timeline.
const MARKER_TYPE: &str = "Marker";
const MARKER_CATEGORY: u8 = 1;
const LABEL_CATEGORY: u8 = 2;

struct MarkerRow<'a> {
    marker: &'a MergedMarker,
    /// A position among the strings.
    name: usize,
    category: u8,
}

pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let mut modules = Interner::default();
    let resources: Vec<i64> = (profile.functions.iter())
        .map(|f| if f.module.is_empty() { -1 } else { modules.intern(f.module.as_str()).into() })
        .collect();
    let libraries = modules.values.iter().map(|&path| {
        json!({
            "name": file_name(path), "path": path, "debugName": file_name(path), "debugPath": path,
            "breakpadId": "", "codeId": null, "arch": null,
        })
    });
    let (mut pids, mut tids) = (FxHashMap::default(), FxHashMap::default());
    let pids = Vec::from_iter(profile.processes.iter().map(|p| distinct_id(&mut pids, p.pid)));
    let tracks = profile.tracks();
    let names = profile.label_names();
    let label_spans = Vec::from_iter(tracks.iter().map(|track| track.label_spans(profile, &names)));
    let mut marker_names = Interner::default();
    let first_marker_name = profile.functions.len() + profile.files.len() + modules.values.len();
    let markers = tracks.iter().zip(&label_spans).map(|(track, label_spans)| {
        let markers = track.markers.iter().map(|&marker| (marker, MARKER_CATEGORY));
        let markers = markers.chain(label_spans.iter().map(|span| (span, LABEL_CATEGORY)));
        Vec::from_iter(markers.map(|(marker, category)| {
            let name = first_marker_name + marker_names.intern(&*marker.name) as usize;
            MarkerRow { marker, name, category }
        }))
    });
    let markers: Vec<_> = markers.collect();
    json::object(out, |file| {
        file.value("meta", meta(profile))?;
        file.list("libs", libraries)?;
        file.object("shared", |shared| {
            write_tables(shared, profile, &modules.values, &resources, &marker_names.values)
        })?;
        file.objects("threads", tracks.iter().zip(&markers), |entry, (track, markers)| {
            let (name, tid, pid, command, is_main) = match track.thread {
                None => (&track.title, "0".into(), "0", &track.title, true),
                Some(thread) => {
                    let process = &profile.processes[thread.process as usize];
                    let pid = pids[thread.process as usize].as_str();
                    let tid = distinct_id(&mut tids, thread.tid);
                    (&thread.name, tid, pid, &process.command, thread.tid == process.pid)
                }
            };
            entry.value("name", name)?;
            entry.value("tid", tid)?;
            entry.value("pid", pid)?;
            entry.value("processName", command)?;
            entry.value("isMainThread", is_main)?;
            write_thread(entry, track, markers)
        })
    })
}

/// The viewer joins what has one id, so an id that comes again becomes `7.1`, `7.2` and so on.
fn distinct_id(repeats: &mut FxHashMap<u32, u32>, id: u32) -> String {
    match count_in(repeats, id) {
        0 => id.to_string(),
        earlier => format!("{id}.{earlier}"),
    }
}

fn meta(profile: &Profile) -> Value {
    let entry = |line| json!({ "label": "Note", "format": "string", "value": line });
    let category =
        |name, color| json!({ "name": name, "color": color, "subcategories": ["Other"] });
    json!({
        "preprocessedProfileVersion": 60,
        "version": 24,
        "product": profile.title,
        "importedFrom": super::CREATOR,
        "startTime": milliseconds(profile.start_unix_ns),
        "interval": milliseconds(profile.interval_ns.max(1000)),
        "processType": 0,
        "stackwalk": 1,
        "symbolicated": true,
        "usesOnlyOneStackType": true,
        "sourceCodeIsNotOnSearchfox": true,
        "categories": [category("Code", "grey"), category("Markers", "blue"), category("Labels", "green")],
        "markerSchema": [{
            "name": MARKER_TYPE,
            "display": ["marker-chart", "marker-table", "timeline-overview"],
            "fields": [],
        }],
        "extra": [{ "label": "Stackbeat", "entries": Value::from_iter(profile.remarks().map(entry)) }],
    })
}

/// The strings are the functions' names, then the source files, the modules' names and the markers'.
fn write_tables(
    shared: &mut Object,
    profile: &Profile,
    modules: &[&str],
    resources: &[i64],
    marker_names: &[&str],
) -> io::Result<()> {
    let Profile { functions, files, locations, stacks, .. } = profile;
    let strings = profile.function_names().chain(files.iter().map(String::as_str));
    let strings = strings.chain(modules.iter().map(|path| file_name(path)));
    shared.list("stringArray", strings.chain(marker_names.iter().copied()))?;
    let first_module = functions.len() + files.len();
    table(shared, "sources", files.len(), &["uuid"], |table| {
        table.list("filename", functions.len()..first_module)
    })?;
    table(shared, "resourceTable", modules.len(), &["host"], |table| {
        table.list("name", first_module..first_module + modules.len())?;
        table.list("lib", 0..modules.len())?;
        table.list("type", repeat_n(LIBRARY_RESOURCE, modules.len()))
    })?;
    table(shared, "funcTable", functions.len(), &["lineNumber", "columnNumber"], |table| {
        table.list("name", 0..functions.len())?;
        table.list("isJS", repeat_n(false, functions.len()))?;
        table.list("relevantForJS", repeat_n(false, functions.len()))?;
        table.list("resource", resources)?;
        table.list("source", profile.first_lines().iter().map(|first_line| known(first_line.file)))
    })?;
    let unused = ["nativeSymbol", "innerWindowID", "column"];
    table(shared, "frameTable", locations.len(), &unused, |table| {
        table.list("func", locations.iter().map(|location| location.function))?;
        table.list("line", locations.iter().map(|location| known(location.place.line)))?;
        table.list("inlineDepth", locations.iter().map(|at| u8::from(at.is_inlined)))?;
        table.list("address", repeat_n(-1, locations.len()))?;
        table.list("category", repeat_n(0, locations.len()))?;
        table.list("subcategory", repeat_n(0, locations.len()))
    })?;
    table(shared, "stackTable", stacks.size() - 1, &[], |table| {
        table.list("frame", stacks.nodes().map(|(_, node)| node.item))?;
        table.list("prefix", stacks.nodes().map(|(_, node)| stack_row(node.parent)))
    })?;
    table(shared, "nativeSymbols", 0, &["libIndex", "address", "name", "functionSize"], |_| Ok(()))
}

fn write_thread(entry: &mut Object, track: &Track, markers: &[MarkerRow]) -> io::Result<()> {
    let samples = &track.samples;
    entry.value("processType", "default")?;
    entry.value("processStartupTime", 0)?;
    entry.value("processShutdownTime", ())?;
    let starts = markers.iter().map(|row| row.marker.start_ns);
    let first_ns = starts.chain(samples.iter().next().map(|sample| sample.time_ns)).min();
    entry.value("registerTime", milliseconds(first_ns.unwrap_or(0)))?;
    entry.value("unregisterTime", ())?;
    entry.value("pausedRanges", json!([]))?;
    table(entry, "markers", markers.len(), &[], |table| {
        let data = |row: &MarkerRow| {
            (row.category == MARKER_CATEGORY).then(|| json!({ "type": MARKER_TYPE }))
        };
        let end = |marker: &MergedMarker| marker.is_span.then(|| milliseconds(marker.end_ns));
        table.list("data", markers.iter().map(data))?;
        table.list("name", markers.iter().map(|row| row.name))?;
        table.list("startTime", markers.iter().map(|row| milliseconds(row.marker.start_ns)))?;
        table.list("endTime", markers.iter().map(|row| end(row.marker)))?;
        table.list("phase", markers.iter().map(|row| u8::from(row.marker.is_span)))?;
        table.list("category", markers.iter().map(|row| row.category))
    })?;
    table(entry, "samples", samples.len(), &[], |table| {
        table.value("weightType", "tracing-ms")?;
        table.list("stack", samples.iter().map(|sample| stack_row(sample.stack)))?;
        table.list("time", samples.iter().map(|sample| milliseconds(sample.time_ns)))?;
        table.list("weight", samples.iter().map(|sample| milliseconds(sample.weight_ns)))
    })
}

fn table(
    parent: &mut Object,
    name: &'static str,
    length: usize,
    null_columns: &[&'static str],
    fill: impl FnOnce(&mut Object) -> io::Result<()>,
) -> io::Result<()> {
    parent.object(name, |table| {
        table.value("length", length)?;
        null_columns.iter().try_for_each(|column| table.list(column, repeat_n((), length)))?;
        fill(table)
    })
}

/// The format has no row for the root.
fn stack_row(node: NodeId) -> Option<u32> {
    (node != ROOT).then(|| node - 1)
}

fn known(number: u32) -> Option<u32> {
    (number != 0).then_some(number)
}

fn milliseconds(ns: u64) -> f64 {
    ns as f64 / 1e6
}
