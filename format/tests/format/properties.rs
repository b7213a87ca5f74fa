//! Seeded property tests.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stackbeat_format::read::{Damage, Frame, Trace};

use crate::script::{self, Sample};

fn any_sample() -> impl Strategy<Value = Sample> {
    let address = prop_oneof![0..4u64, any::<u64>()];
    (any::<u64>(), prop_oneof![0..2u64, any::<u64>()], 1..4u64, vec(address, 0..12)).prop_map(
        |(time_ns, weight_ns, thread, addresses)| Sample { time_ns, weight_ns, thread, addresses },
    )
}

/// Well-framed nonsense. Small numbers make its ids meet.
fn any_record() -> impl Strategy<Value = Vec<u8>> {
    (0..23u8, vec(prop_oneof![9 => 0..6u8, 1 => any::<u8>()], 0..12))
        .prop_map(|(tag, fields)| [vec![tag, fields.len() as u8], fields].concat())
}

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_samples_are_read_back(samples in vec(any_sample(), 0..40), per_chunk in 1..10usize) {
        let trace = Trace::read(&*script::pieces(&samples, per_chunk).concat()).unwrap();
        prop_assert_eq!(script::samples_in(&trace), samples);
        prop_assert_eq!(trace.damage, Damage::default());
    }

    #[test]
    fn junk_between_chunks_costs_no_sample(junk in vec(any::<u8>(), 1..99), at in 1..6usize) {
        let samples = script::samples(20);
        let mut pieces = script::pieces(&samples, 5);
        pieces.insert(at, junk.clone());
        let trace = Trace::read(&*pieces.concat()).unwrap();
        prop_assert_eq!(script::samples_in(&trace), samples);
        prop_assert_eq!(trace.damage.skipped_bytes, junk.len() as u64);
    }

    #[test]
    fn every_reference_resolves_whatever_the_records(records in vec(any_record(), 1..80)) {
        let mut pieces = script::pieces(&script::samples(4), 2);
        pieces.insert(2, script::chunk(&records.concat()));
        let trace = Trace::read(&*pieces.concat()).unwrap();
        for (id, node) in trace.nodes.nodes() {
            prop_assert!(node.parent < id);
        }
        for edge in &trace.calls {
            prop_assert!(trace.threads.contains_key(&edge.thread));
            let mut frames = [edge.caller, edge.call_site, Some(edge.callee)].into_iter().flatten();
            prop_assert!(frames.all(|frame| (frame as usize) < trace.frames.len()));
        }
        prop_assert!(trace.markers.iter().all(|(thread, _)| trace.threads.contains_key(thread)));
        for sample in &trace.samples {
            prop_assert!(sample.labels.is_none_or(|id| trace.label_sets.contains_key(&id.get())));
            prop_assert!(trace.processes.contains_key(&trace.threads[&sample.thread].process));
            for frame in trace.stacks(sample).iter().flat_map(|stack| trace.frames_of(stack)) {
                let is_defined = match frame {
                    Frame::Native { module: Some(id), .. } => trace.modules.contains_key(id),
                    Frame::Foreign { name: Some(id), .. } => trace.names.contains_key(id),
                    _ => true,
                };
                prop_assert!(is_defined, "{:?} refers to nothing", frame);
            }
        }
    }
}
