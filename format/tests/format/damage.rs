//! Files that are cut, damaged, newer or no traces at all.

use stackbeat_format::read::{Error, Trace};
use stackbeat_format::write::file_header;

use crate::script::{self, chunk, chunk_claiming};

const PER_CHUNK: usize = 5;

#[test]
fn every_cut_keeps_the_whole_chunks_before_it() {
    let samples = script::samples(30);
    let pieces = script::pieces(&samples, PER_CHUNK);
    let bytes = pieces.concat();
    let ends: Vec<usize> = (2..=pieces.len()).map(|count| pieces[..count].concat().len()).collect();
    for length in 1..bytes.len() {
        let whole_chunks = ends.iter().filter(|&&end| end <= length).count();
        match Trace::read(&bytes[..length]) {
            Err(Error::NothingReadable) => assert_eq!(whole_chunks, 0, "cut at {length}"),
            Err(error) => panic!("cut at {length}: {error}"),
            Ok(trace) => {
                let expected = &samples[..whole_chunks * PER_CHUNK];
                assert_eq!(script::samples_in(&trace), expected, "cut at {length}");
                assert!(trace.damage.cut, "the cut at {length} went unnoticed");
                assert_eq!(trace.damage.skipped_bytes as usize, length - ends[whole_chunks - 1]);
            }
        }
    }
}

#[test]
fn a_cut_inside_one_large_write_costs_about_4_kib() {
    let samples = script::samples(10_000);
    let bytes = script::pieces(&samples, samples.len()).concat();
    for length in (8 << 10..bytes.len()).step_by(1000) {
        let trace = Trace::read(&bytes[..length]).unwrap();
        let (kept, skipped) = (script::samples_in(&trace), trace.damage.skipped_bytes);
        assert!(skipped < 4200, "the cut at {length} cost {skipped} bytes");
        assert!(!kept.is_empty() && samples.starts_with(&kept), "cut at {length}");
    }
}

#[test]
fn a_damaged_byte_costs_its_own_chunk_and_no_other_weight() {
    let samples = script::samples(30);
    let pieces = script::pieces(&samples, PER_CHUNK);
    for piece in 1..pieces.len() - 1 {
        let kept = samples.iter().enumerate().filter(|(n, _)| n / PER_CHUNK != piece - 1);
        let expected: Vec<_> = kept.map(|(_, s)| (s.time_ns, s.weight_ns)).collect();
        for byte in 0..pieces[piece].len() {
            let mut damaged = pieces.clone();
            damaged[piece][byte] ^= 0x10;
            let trace = Trace::read(&*damaged.concat()).unwrap();
            let found: Vec<_> = trace.samples.iter().map(|s| (s.time_ns, s.weight_ns)).collect();
            assert_eq!(found, expected, "byte {byte} of chunk {piece}");
            assert_eq!(trace.damage.skipped_bytes as usize, pieces[piece].len());
        }
    }
}

#[test]
fn lost_definitions_become_counted_placeholders() {
    let mut pieces = script::pieces(&script::samples(10), PER_CHUNK);
    pieces.remove(1);
    let trace = Trace::read(&*pieces.concat()).unwrap();
    assert!(trace.damage.missing_definitions > 0);
    for sample in script::samples_in(&trace) {
        assert_eq!(sample.addresses.last(), Some(&u64::MAX), "{sample:?}");
        assert!(trace.processes.contains_key(&trace.threads[&sample.thread].process));
    }
}

#[test]
fn files_that_cannot_be_read_say_why() {
    let error = |bytes: &[u8]| Trace::read(bytes).unwrap_err().to_string();
    assert!(error(b"").contains("empty"));
    assert!(error(b"\x7fELF and so on, at some length").contains("not a Stackbeat trace"));
    assert!(error(&file_header()).contains("before any content"));
    assert!(error(b"\x89STACKBEAT\r\n\x02\0\0\0").contains("version 2"));
}

#[test]
fn huge_lengths_and_counts_are_damage_and_reserve_no_memory() {
    let huge = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    let record = |tag: u8, before: &[u8]| {
        chunk(&[&[tag, (before.len() + huge.len()) as u8], before, &huge].concat())
    };
    let (text, nodes, stacks, frames) =
        (record(13, &[0]), record(9, &[1, 0]), record(10, &[0, 1, 1]), record(15, &[1, 1]));
    let bytes =
        [file_header(), chunk_claiming(u32::MAX, &[]), text, nodes, stacks, frames].concat();
    let damage = Trace::read(&*bytes).unwrap().damage;
    assert_eq!((damage.skipped_bytes, damage.bad_records), (16, 4));
}

#[test]
fn records_and_fields_of_a_later_release_are_stepped_over() {
    let (unknown_tag, longer_note) = ([99, 2, 7, 7], [13, 6, 0, 2, b'h', b'i', 7, 7]);
    let bytes = [file_header(), chunk(&[&unknown_tag[..], &longer_note].concat())].concat();
    let trace = Trace::read(&*bytes).unwrap();
    assert_eq!((trace.damage.unknown_records, trace.damage.bad_records), (1, 0));
    assert_eq!(trace.notes[0].text, b"hi");
}
