//! `perfetto`: one sequence of packets. Its ids count from 1.
//!
//! Samples are `StackSample`s, which Perfetto reads from version 58. The older `PerfSample` is
//! counted and not weighed, which would give wrong shares.

mod messages;
mod tasks;

use std::io::{self, Write};

use prost::Message;
use rustc_hash::FxHashMap;

use self::messages::{
    Callstack, CounterDescriptor, EVENT_BEGIN, EVENT_END, EVENT_INSTANT, InternedData,
    InternedFrame, InternedMapping, InternedString, NEEDS_STATE, Packet, PacketDefaults,
    STATE_CLEARED, StackSample, StackSampleDefaults, TracePiece, TrackDescriptor, TrackEvent,
    UNIT_NANOSECONDS,
};
use self::tasks::Tasks;
use crate::interner::Interner;
use crate::profile::tracks::Track;
use crate::profile::{MergedMarker, Profile};

/// The tracks of processes and threads have their ids as theirs, and those are smaller. The tracks of
/// markers follow it.
const REMARKS_TRACK: u64 = 1 << 40;

pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let mut writer = PacketWriter { out, last_uuid: REMARKS_TRACK };
    writer.send(STATE_CLEARED, preamble(profile))?;
    let name = "Stackbeat notes".into();
    writer.describe(TrackDescriptor { uuid: REMARKS_TRACK, name, ..Default::default() })?;
    profile
        .remarks()
        .try_for_each(|remark| writer.event(REMARKS_TRACK, EVENT_INSTANT, 0, &remark))?;

    let mut tasks = Tasks::default();
    let label_names = profile.label_names();
    let mut is_interned = vec![false; profile.stacks.size()];
    for track in profile.tracks() {
        let (task, descriptors) = tasks.introduce(profile, &track);
        descriptors.into_iter().try_for_each(|descriptor| writer.describe(descriptor))?;
        writer.slices(&track, &track.label_spans(profile, &label_names), task.tid)?;
        for sample in track.samples.iter() {
            let is_new = !std::mem::replace(&mut is_interned[sample.stack as usize], true);
            let interned_data = is_new.then(|| {
                let frame_ids = profile.stacks.path(sample.stack).iter().map(|at| at + 1).collect();
                let callstacks = vec![Callstack { iid: sample.stack, frame_ids }];
                InternedData { callstacks, ..InternedData::default() }
            });
            let (callstack_iid, primary_weight) = (sample.stack, sample.weight_ns);
            let packet = Packet {
                timestamp: Some(sample.time_ns),
                stack_sample: Some(StackSample { task, callstack_iid, primary_weight }),
                interned_data,
                ..Packet::default()
            };
            writer.send(NEEDS_STATE, packet)?;
        }
    }
    Ok(())
}

struct PacketWriter<'a> {
    out: &'a mut dyn Write,
    /// The last id that was given to a track of markers.
    last_uuid: u64,
}

impl PacketWriter<'_> {
    fn send(&mut self, sequence_flags: u32, packet: Packet) -> io::Result<()> {
        let packet = Packet { sequence_id: 1, sequence_flags, ..packet };
        self.out.write_all(&TracePiece { packet }.encode_to_vec())
    }

    fn describe(&mut self, track: TrackDescriptor) -> io::Result<()> {
        self.send(0, Packet { track_descriptor: Some(track), ..Packet::default() })
    }

    fn event(&mut self, track_uuid: u64, kind: u32, time_ns: u64, name: &str) -> io::Result<()> {
        let track_event = Some(TrackEvent { kind, track_uuid, name: name.into() });
        self.send(
            NEEDS_STATE,
            Packet { timestamp: Some(time_ns), track_event, ..Packet::default() },
        )
    }

    /// Writes markers and labels on tracks under their thread. The slices of one track must nest,
    /// so each row of markers is a track. Perfetto shows sibling tracks of one name as one.
    fn slices(&mut self, track: &Track, label_spans: &[MergedMarker], tid: u32) -> io::Result<()> {
        let markers = track.markers.iter().zip(track.marker_rows());
        let markers = markers.map(|(&marker, row)| (marker, ("Markers", row)));
        let mut uuids = FxHashMap::default();
        for (marker, row) in markers.chain(label_spans.iter().map(|span| (span, ("Labels", 0)))) {
            let uuid = *uuids.entry(row).or_insert(self.last_uuid + 1);
            if uuid > self.last_uuid {
                self.last_uuid = uuid;
                let (name, parent_uuid) = (row.0.into(), tid.into());
                self.describe(TrackDescriptor { uuid, name, parent_uuid, ..Default::default() })?;
            }
            if marker.is_span {
                self.event(uuid, EVENT_BEGIN, marker.start_ns, &marker.name)?;
                self.event(uuid, EVENT_END, marker.end_ns, "")?;
            } else {
                self.event(uuid, EVENT_INSTANT, marker.start_ns, &marker.name)?;
            }
        }
        Ok(())
    }
}

/// What the weights measure, and all the frames.
fn preamble(profile: &Profile) -> Packet {
    let mut modules = Interner::default();
    let frames = (1..).zip(&profile.locations).map(|(iid, location)| {
        let module = profile.functions[location.function as usize].module.as_str();
        InternedFrame {
            iid,
            function_name_id: location.function + 1,
            mapping_id: if module.is_empty() { 0 } else { modules.intern(module) + 1 },
            // Not an address, but it keeps the lines of one function apart.
            rel_pc: iid,
            source_path_iid: location.place.file,
            line_number: location.place.line,
        }
    });
    let frames = frames.collect();
    let mappings = (1..)
        .zip(&modules.values)
        .map(|(iid, _)| InternedMapping { iid, path_string_ids: vec![iid] });
    let interned_data = InternedData {
        function_names: numbered(profile.function_names()),
        source_paths: numbered(profile.files[1..].iter().map(String::as_str)),
        // Perfetto puts a slash before each part of a path.
        mapping_paths: numbered(modules.values.iter().map(|path| path.trim_start_matches('/'))),
        mappings: mappings.collect(),
        frames,
        callstacks: Vec::new(),
    };
    let name = format!("{} time", profile.clock_name());
    let stack_sample = StackSampleDefaults {
        source: "stackbeat".into(),
        primary_descriptor: CounterDescriptor { name, unit: UNIT_NANOSECONDS },
    };
    Packet {
        interned_data: Some(interned_data),
        defaults: Some(PacketDefaults { stack_sample }),
        ..Packet::default()
    }
}

fn numbered<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<InternedString> {
    (1..).zip(texts).map(|(iid, text)| InternedString { iid, text: text.into() }).collect()
}
