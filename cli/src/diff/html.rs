//! The comparison as a page.

use std::io::{self, Write};

use super::comparison::{Change, Comparison};
use crate::json::Object;
use crate::output::ReportHeader;
use crate::page::Page;
use crate::profile::tree::Tree;

pub fn write(
    out: &mut dyn Write,
    comparison: &Comparison,
    stacks: &Tree,
    header: &ReportHeader,
) -> io::Result<()> {
    let functions = comparison.functions.iter().map(|function| (function, "")).collect();
    let page = Page { header, functions, stacks, weights: 2 * stacks.size() };
    page.write(out, |data| {
        data.object("comparison", |entry| {
            let self_weights = comparison.sides.iter().map(|side| {
                let weights = side.self_ns.iter().map(|ns| ns.round() as u64);
                Vec::from_iter(weights.chain(std::iter::repeat(0)).take(stacks.size()))
            });
            entry.list("selfWeights", self_weights)?;
            entry.objects("changes", &comparison.rows, |entry, row| {
                entry.value("func", row.function)?;
                entry.value("verdict", row.finding().verdict.label())?;
                entry.object("own", |entry| write_change(entry, &row.own))?;
                entry.object("total", |entry| write_change(entry, &row.total))
            })
        })
    })
}

fn write_change(entry: &mut Object, change: &Change) -> io::Result<()> {
    entry.value("before", change.ns[0])?;
    entry.value("after", change.ns[1])?;
    entry.value("noise", change.noise_ns)?;
    entry.value("verdict", change.verdict.label())
}
