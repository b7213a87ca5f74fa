//! The compact forms in which a large trace is held.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use stackbeat_format::read::tree::{ROOT, TreeBuilder};
use stackbeat_format::read::{PackedTrace, RankedSet, Trace};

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
    fn a_ranked_set_agrees_with_a_plain_list(list in vec(prop::bool::weighted(0.05), 1..200)) {
        let set = RankedSet::from_iter(list.iter().copied());
        for (number, &is_member) in (0..).zip(&list) {
            let below = &list[..number as usize];
            prop_assert_eq!(set.holds(number), is_member);
            prop_assert_eq!(set.rank(number), below.iter().filter(|&&it| it).count());
            let last = list[..=number as usize].iter().rposition(|&it| it);
            prop_assert_eq!(set.last_up_to(number) as usize, last.unwrap_or(0));
        }
    }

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
