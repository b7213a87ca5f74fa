//! Adds up weights: by stack, by function, and by call.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::Profile;
use super::parts::StackTotal;
use super::tree::{Grafter, NodeId, ROOT, Tree, TreeBuilder};

/// The weight of a function, or of a node.
#[derive(Clone, Copy, Default)]
pub struct Weight {
    /// With it innermost.
    pub self_ns: u64,
    /// With it anywhere on the stack; a sample counts once, however deep the recursion.
    pub total_ns: u64,
}

/// Weighted stacks of items: of functions, say, or of locations.
pub struct CallTree {
    pub tree: Tree,
    /// By node.
    pub weights: Vec<Weight>,
    /// The nodes but the root, in runs of siblings, each run heaviest first.
    siblings: Vec<NodeId>,
    /// By node, where its children start in `siblings`; one more entry ends the last run.
    first_child: Vec<u32>,
}

impl CallTree {
    /// Stacks become one where `item_of` makes their locations equal.
    pub fn new(
        profile: &Profile,
        totals: &[StackTotal],
        mut item_of: impl FnMut(u32) -> u32,
    ) -> Self {
        let mut builder = TreeBuilder::default();
        let mut grafter = Grafter::new(profile.stacks.size());
        let leaves: Vec<NodeId> = (totals.iter())
            .map(|total| {
                grafter.graft_from(&profile.stacks, ROOT, total.stack, |parent, location| {
                    builder.child(parent, item_of(location))
                })
            })
            .collect();
        drop(grafter);
        Self::weigh(builder.finish(), leaves.into_iter().zip(totals.iter().map(|t| t.weight_ns)))
    }

    pub fn of_functions(profile: &Profile, totals: &[StackTotal]) -> Self {
        Self::new(profile, totals, |location| profile.function_at(location))
    }

    pub fn weigh(tree: Tree, leaves: impl Iterator<Item = (NodeId, u64)>) -> Self {
        let mut weights = vec![Weight::default(); tree.size()];
        for (leaf, weight_ns) in leaves {
            weights[leaf as usize].self_ns += weight_ns;
            weights[leaf as usize].total_ns += weight_ns;
        }
        let mut first_child = vec![0; tree.size() + 1];
        for (id, node) in tree.nodes().rev() {
            weights[node.parent as usize].total_ns += weights[id as usize].total_ns;
            first_child[node.parent as usize] += 1;
        }
        // Each entry becomes the end of its run, and moves to the start as the run is filled.
        for node in 1..first_child.len() {
            first_child[node] += first_child[node - 1];
        }
        let mut siblings = vec![ROOT; tree.size() - 1];
        for (id, node) in tree.nodes().rev() {
            first_child[node.parent as usize] -= 1;
            siblings[first_child[node.parent as usize] as usize] = id;
        }
        for run in first_child.windows(2) {
            let run = &mut siblings[run[0] as usize..run[1] as usize];
            run.sort_by_key(|&id| Reverse(weights[id as usize].total_ns));
        }
        Self { tree, weights, siblings, first_child }
    }

    pub fn weight(&self, node: NodeId) -> Weight {
        self.weights[node as usize]
    }

    /// Heaviest first.
    pub fn children(&self, node: NodeId) -> &[NodeId] {
        let node = node as usize;
        &self.siblings[self.first_child[node] as usize..self.first_child[node + 1] as usize]
    }

    /// Every node but the root, depth first and heaviest first, with the number of its callers.
    pub fn walk(&self) -> impl Iterator<Item = (NodeId, usize)> {
        let children = |node, depth| self.children(node).iter().rev().map(move |&id| (id, depth));
        let mut pending = Vec::from_iter(children(ROOT, 0));
        std::iter::from_fn(move || {
            let (node, depth) = pending.pop()?;
            pending.extend(children(node, depth + 1));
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

    /// The weight of each item, the largest self weight first.
    pub fn by_item(&self) -> Vec<(u32, Weight)> {
        self.sum_by(|node| Some(self.tree.node(node).item))
    }
}
