//! Adds up weights: by stack, by function, and by call.
//!
//! Most nodes have no weight of their own and one child, which follows them. Such a node weighs
//! what the next *joint* does: a node where a stack ends or the tree forks. Only joints take memory.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use stackbeat_format::read::RankedSet;

use super::Profile;
use super::graft::Grafter;
use super::parts::Part;
use super::tree::{NodeId, ROOT, Tree, TreeBuilder};
use crate::progress;

/// A part is small if it has one stack for so many nodes of the profile.
const NODES_FOR_EACH_STACK: usize = 64;

/// The weight of a function, or of a node.
#[derive(Clone, Copy, Default)]
pub struct Weight {
    /// With it innermost.
    pub self_ns: u64,
    /// With it anywhere on the stack; a sample counts once, however deep the recursion.
    pub total_ns: u64,
}

/// Weighted stacks of items: of functions, say, or of locations.
pub struct CallTree<'a> {
    pub tree: Cow<'a, Tree>,
    joints: RankedSet,
    /// By the rank of a joint.
    weights: Vec<Weight>,
    /// The children of the joints, in runs of siblings, each run heaviest first.
    siblings: Vec<NodeId>,
    /// By the rank of a joint, where its children start in `siblings`; one more ends the last run.
    first_child: Vec<u32>,
}

impl<'a> CallTree<'a> {
    /// Stacks become one where `item_of` makes their locations equal.
    pub fn new(profile: &Profile, part: &Part, item_of: impl Fn(u32) -> u32) -> Self {
        let mut builder = TreeBuilder::default();
        let mut grafter = match part.totals.len() < profile.stacks.size() / NODES_FOR_EACH_STACK {
            true => Grafter::for_few_stacks(&profile.stacks),
            false => Grafter::new(&profile.stacks),
        };
        let leaves = progress::over("Joining stacks", part.totals.iter()).map(|total| {
            grafter.graft(ROOT, total.stack(), |parent, at| builder.child(parent, item_of(at)))
        });
        let leaves: Vec<NodeId> = leaves.collect();
        drop(grafter);
        let weights = part.totals.iter().map(|total| total.weight_ns);
        Self::weighed(Cow::Owned(builder.finish()), leaves.iter().copied().zip(weights))
    }

    pub fn of_functions(profile: &Profile, part: &Part) -> Self {
        Self::new(profile, part, |location| profile.function_at(location))
    }

    pub fn of_locations(profile: &'a Profile, part: &Part) -> Self {
        if !part.is_whole {
            return Self::new(profile, part, |location| location);
        }
        let leaves = part.totals.iter().map(|total| (total.stack(), total.weight_ns));
        Self::weighed(Cow::Borrowed(&profile.stacks), leaves)
    }

    pub fn weighed(
        tree: Cow<'a, Tree>,
        leaves: impl Iterator<Item = (NodeId, u64)> + Clone,
    ) -> Self {
        let joints = joints(&tree, leaves.clone().map(|(leaf, _)| leaf));
        let mut first_child = vec![0; joints.members() + 1];
        let children = tree.nodes().rev().filter(|&(id, _)| joints.holds(id - 1));
        children.clone().for_each(|(_, node)| first_child[joints.rank(node.parent)] += 1);
        // Each entry becomes the end of its run, and moves to the start as the run is filled.
        for joint in 1..first_child.len() {
            first_child[joint] += first_child[joint - 1];
        }
        let mut siblings = vec![ROOT; joints.members() - 1];
        for (id, node) in children {
            let first = &mut first_child[joints.rank(node.parent)];
            *first -= 1;
            siblings[*first as usize] = id;
        }
        let mut calls = Self { tree, joints, weights: Vec::new(), siblings, first_child };
        calls.reweigh(leaves);
        calls
    }

    /// Replaces the weights. Each of the nodes is one that had a weight, or where the tree forks.
    pub fn reweigh(&mut self, nodes: impl Iterator<Item = (NodeId, u64)>) {
        let Self { joints, weights, siblings, first_child, .. } = self;
        weights.clear();
        weights.resize(joints.members(), Weight::default());
        nodes.for_each(|(node, ns)| weights[joints.rank(node)].self_ns += ns);
        for joint in (0..weights.len()).rev() {
            let children =
                &mut siblings[first_child[joint] as usize..first_child[joint + 1] as usize];
            let total_ns = |&child: &NodeId| weights[joints.rank(child)].total_ns;
            children.sort_by_key(|child| Reverse(total_ns(child)));
            let callees_ns: u64 = children.iter().map(total_ns).sum();
            weights[joint].total_ns = weights[joint].self_ns + callees_ns;
        }
    }

    pub fn weight(&self, node: NodeId) -> Weight {
        let next_joint = self.weights[self.joints.rank(node)];
        if self.joints.holds(node) { next_joint } else { Weight { self_ns: 0, ..next_joint } }
    }

    /// Heaviest first.
    pub fn children(&self, node: NodeId) -> impl DoubleEndedIterator<Item = NodeId> {
        let (only_child, run) = match (self.joints.holds(node), self.joints.rank(node)) {
            (true, joint) => (None, self.first_child[joint]..self.first_child[joint + 1]),
            (false, _) => (Some(node + 1), 0..0),
        };
        only_child.into_iter().chain(run.map(|at| self.siblings[at as usize]))
    }

    /// Every node but the root, depth first and heaviest first, with the number of its callers.
    pub fn walk(&self) -> impl Iterator<Item = (NodeId, usize)> {
        let mut pending = Vec::from_iter(self.children(ROOT).rev().map(|id| (id, 0)));
        progress::over("Adding up", 1..self.tree.size()).map_while(move |_| {
            let (node, depth) = pending.pop()?;
            self.children(node).rev().for_each(|id| pending.push((id, depth + 1)));
            Some((node, depth))
        })
    }

    /// The nodes that have a key, with their weights. A node has no total of its own if a caller
    /// has the same key, so that recursion counts once.
    pub fn keyed<K: Copy + Eq + Hash>(
        &self,
        key_of: impl Fn(NodeId) -> Option<K>,
    ) -> impl Iterator<Item = (NodeId, K, Weight)> {
        // By key, the last node that kept its total, and its depth.
        let mut outermost = FxHashMap::<K, (NodeId, usize)>::default();
        let mut stack = Vec::new();
        self.walk().filter_map(move |(node, depth)| {
            stack.truncate(depth);
            stack.push(node);
            let (key, weight) = (key_of(node)?, self.weight(node));
            if outermost.get(&key).is_some_and(|(outer, depth)| stack.get(*depth) == Some(outer)) {
                return Some((node, key, Weight { total_ns: 0, ..weight }));
            }
            outermost.insert(key, (node, depth));
            Some((node, key, weight))
        })
    }

    /// Sums the nodes by `key_of`, leaving out those that have no key.
    pub fn sum_by<K: Copy + Ord + Hash>(
        &self,
        key_of: impl Fn(NodeId) -> Option<K>,
    ) -> Vec<(K, Weight)> {
        let mut sums = FxHashMap::<K, Weight>::default();
        for (_, key, weight) in self.keyed(key_of) {
            let sum = sums.entry(key).or_default();
            sum.self_ns += weight.self_ns;
            sum.total_ns += weight.total_ns;
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_unstable_by_key(|&(key, sum)| (Reverse((sum.self_ns, sum.total_ns)), key));
        sums
    }
}

/// The root, the ends of stacks, and every node whose children are not just the one that follows it.
fn joints(tree: &Tree, leaves: impl Iterator<Item = NodeId>) -> RankedSet {
    let mut is_joint = vec![false; tree.size()];
    let offshoots = tree.nodes().filter(|&(id, _)| tree.offshoots().holds(id));
    let forks = offshoots.flat_map(|(id, node)| [node.parent, id - 1]);
    for node in leaves.chain(forks).chain([ROOT, tree.size() as NodeId - 1]) {
        is_joint[node as usize] = true;
    }
    is_joint.into_iter().collect()
}
