"""Prints a Perfetto trace's samples and slices as JSON, decoded by Perfetto's own classes.

It follows the rules of Perfetto's importer: ids count from 1, and are defined on the same sequence
before their use; a thread is known by its tid.
"""

import json
import sys
from pathlib import Path

from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import (
    StackSample,
    Trace,
    TracePacket,
    TrackEvent,
)


def assert_known(message):
    assert len(UnknownFieldSet(message)) == 0, f"unknown fields in {message.DESCRIPTOR.name}"
    for field, value in message.ListFields():
        if field.message_type:
            for child in value if field.is_repeated else [value]:
                assert_known(child)


trace = Trace.FromString(Path(sys.argv[1]).read_bytes())
assert_known(trace)
first = trace.packet[0]
assert first.sequence_flags == TracePacket.SEQ_INCREMENTAL_STATE_CLEARED
counter = first.trace_packet_defaults.stack_sample_defaults.primary_descriptor
assert counter.unit == StackSample.UNIT_NANOSECONDS

interned, processes, threads, samples, notes = {}, {}, {}, [], []
tracks, open_slices, slices = {}, {}, []


def describe(frame):
    path = interned["mappings", frame.mapping_id].path_string_ids if frame.mapping_id else []
    return {
        "function": interned["function_names", frame.function_name_id].str.decode(),
        "module": "".join("/" + interned["mapping_paths", iid].str.decode() for iid in path),
        "file": frame.source_path_iid
        and interned["source_paths", frame.source_path_iid].str.decode(),
        "line": frame.line_number,
    }


def add_event(time: int, event: TrackEvent) -> None:
    """An end closes the newest open slice of its track."""
    track = tracks[event.track_uuid]
    if not track.parent_uuid:
        notes.append(event.name)
    elif event.type == TrackEvent.TYPE_SLICE_END:
        open_slices[track.uuid].pop()["end"] = time
    else:
        thread = tracks[track.parent_uuid].thread.thread_name
        slices.append({"thread": thread, "track": track.name, "name": event.name, "start": time})
        if event.type == TrackEvent.TYPE_SLICE_BEGIN:
            open_slices.setdefault(track.uuid, []).append(slices[-1])


for packet in trace.packet:
    assert packet.trusted_packet_sequence_id == first.trusted_packet_sequence_id != 0
    for table, entries in packet.interned_data.ListFields():
        for entry in entries:
            assert entry.iid > 0 and (table.name, entry.iid) not in interned
            interned[table.name, entry.iid] = entry
    track = packet.track_descriptor
    if packet.HasField("track_descriptor"):
        assert track.uuid not in tracks
        tracks[track.uuid] = track
    if track.HasField("process"):
        assert track.process.pid not in processes
        processes[track.process.pid] = track.process.process_name
    if track.HasField("thread"):
        assert track.thread.tid not in threads
        threads[track.thread.tid] = track.thread
    if packet.HasField("stack_sample"):
        assert packet.sequence_flags == TracePacket.SEQ_NEEDS_INCREMENTAL_STATE
        sample = packet.stack_sample
        thread = threads[sample.task_context.tid]
        assert thread.pid == sample.task_context.pid
        frame_ids = interned["callstacks", sample.callstack_iid].frame_ids
        samples.append(
            {
                "time": packet.timestamp,
                "weight": sample.primary_weight,
                "process": processes[thread.pid],
                "thread": thread.thread_name,
                "tid": thread.tid,
                "frames": [describe(interned["frames", iid]) for iid in frame_ids],
            }
        )

# The importer sorts events by time before it pairs them.
for packet in sorted(trace.packet, key=lambda packet: packet.timestamp):
    if packet.HasField("track_event"):
        add_event(packet.timestamp, packet.track_event)

json.dump({"samples": samples, "slices": slices, "notes": notes}, sys.stdout)
