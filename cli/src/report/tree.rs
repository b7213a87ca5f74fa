//! `tree`: the call tree from the root down, heaviest branch first.

use std::io::{self, Write};

use super::PartView;
use crate::abridge::abridged;
use crate::health::stacks::UNSAMPLED;
use crate::profile::call_tree::CallTree;
use crate::profile::tree::{NodeId, ROOT};
use crate::text::{counted, heading, percent};

/// Branches under one part in this many are summed up in one row.
const SMALLEST_SHARE: u64 = 1000;
/// Deeper rows state their depth, as more indentation would not fit on any screen.
const MAX_INDENT: usize = 100;

enum TreeRow {
    Node(NodeId),
    Small { branches: u64, total_ns: u64 },
}

pub fn write(out: &mut dyn Write, view: PartView) -> io::Result<()> {
    let PartView { profile, part, paint, whole_ns, .. } = view;
    let calls = CallTree::of_functions(profile, part);
    let name = |node| &profile.functions[calls.tree.node(node).item as usize].name;
    let push_children = |pending: &mut Vec<(usize, TreeRow)>, depth, parent| {
        let (shown, small): (Vec<NodeId>, Vec<NodeId>) =
            calls.children(parent).partition(|&node| {
                calls.weight(node).total_ns >= whole_ns / SMALLEST_SHARE || name(node) == UNSAMPLED
            });
        if !small.is_empty() {
            let total_ns = small.iter().map(|&node| calls.weight(node).total_ns).sum();
            pending.push((depth, TreeRow::Small { branches: small.len() as u64, total_ns }));
        }
        pending.extend(shown.into_iter().rev().map(|node| (depth, TreeRow::Node(node))));
    };
    writeln!(out, "{}", paint.bold(&format!("{:>17}  {:>6}  Function", "Total", "Self")))?;
    let mut pending = Vec::new();
    push_children(&mut pending, 0, ROOT);
    while let Some((depth, row)) = pending.pop() {
        let (total_ns, self_ns, label) = match row {
            TreeRow::Node(node) => {
                push_children(&mut pending, depth + 1, node);
                let weight = calls.weight(node);
                let is_title = view.args.by_process && depth == 0;
                let label = if is_title { heading(name(node)) } else { abridged(name(node)) };
                (weight.total_ns, weight.self_ns, label.into())
            }
            TreeRow::Small { branches, total_ns } => {
                (total_ns, 0, paint.dim(&format!("... {}", counted(branches, "small call"))))
            }
        };
        let own = if self_ns > 0 { percent(self_ns, whole_ns) } else { String::new() };
        let total = view.figures(total_ns);
        write!(out, "{total}  {own:>6}  {:1$}", "", depth.min(MAX_INDENT))?;
        if depth > MAX_INDENT {
            write!(out, "({depth}) ")?;
        }
        writeln!(out, "{label}")?;
    }
    Ok(())
}
