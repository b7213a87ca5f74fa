//! The compact forms in which a large trace is held.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use stackbeat_format::read::tree::{ROOT, TreeBuilder};
use stackbeat_format::read::{PackedTrace, Trace};

use crate::script;

#[test]
fn a_packed_trace_has_the_same_samples() {
    let bytes = script::pieces(&script::samples(200), 7).concat();
    let (plain, packed) =
        (Trace::read(&*bytes).unwrap(), PackedTrace::read_packed(&*bytes).unwrap());
    assert_eq!(packed.samples.len(), 200);
    assert_eq!(format!("{:?}", packed.samples), format!("{:?}", plain.samples));
}

proptest! {
    #![proptest_config(crate::properties::seeded())]

    #[test]
    fn a_tree_has_one_node_for_each_distinct_stack(stacks in vec(vec(0..3_u32, 0..8), 0..60)) {
        let mut builder = TreeBuilder::default();
        let add = |stack: &Vec<u32>| stack.iter().fold(ROOT, |node, &item| builder.child(node, item));
        let leaves = Vec::from_iter(stacks.iter().map(add));
        let tree = builder.finish();
        prop_assert_eq!(&Vec::from_iter(leaves.iter().map(|&leaf| tree.path(leaf))), &stacks);
        let prefixes = stacks.iter().flat_map(|stack| (1..=stack.len()).map(|end| &stack[..end]));
        prop_assert_eq!(tree.nodes().count(), BTreeSet::from_iter(prefixes).len());
    }
}
