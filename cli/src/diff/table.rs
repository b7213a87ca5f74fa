//! The comparison as text: every change, and the largest of what is not one.

use std::cmp::Reverse;
use std::io::{self, Write};

use itertools::Itertools;

use super::comparison::{Change, Comparison, Row};
use super::noise::Verdict;
use crate::abridge::abridged;
use crate::output::Paint;
use crate::text::{counted, duration, relative_change};

/// How many functions that did not change are listed.
const MAX_UNCHANGED: usize = 15;

pub fn write(out: &mut dyn Write, comparison: &Comparison, paint: Paint) -> io::Result<()> {
    let ranked = |pick: fn(&Row) -> &Change| {
        let changes = comparison.rows.iter().map(|row| (row.function, pick(row)));
        let changes = changes.filter(|(_, change)| change.ns != [0, 0]);
        Vec::from_iter(changes.sorted_by_key(|(_, change)| Reverse(change.rank())))
    };
    let changed =
        |changes: &[(u32, &Change)]| changes.partition_point(|it| it.1.verdict.is_change());
    let write_rows = |out: &mut dyn Write, heading: &str, changes: &[(u32, &Change)]| {
        let columns = ["Before", "After", "Change", "", "Noise", "Verdict", heading];
        writeln!(out, "\n{}", paint.bold(&row(columns.map(Into::into))))?;
        for &(function, change) in changes {
            let [before, after] = change.ns;
            let sign = if after < before { "-" } else { "+" };
            let text = row([
                duration(before),
                duration(after),
                format!("{sign}{}", duration(before.abs_diff(after))),
                relative_change(change.ns),
                duration(change.noise_ns),
                change.verdict.label().into(),
                abridged(&comparison.functions[function as usize].name).into(),
            ]);
            match change.verdict {
                Verdict::Slower => writeln!(out, "{}", paint.red(&text))?,
                Verdict::Faster => writeln!(out, "{}", paint.blue(&text))?,
                Verdict::MaybeSlower | Verdict::MaybeFaster => writeln!(out, "{text}")?,
                _ => writeln!(out, "{}", paint.dim(&text))?,
            }
        }
        io::Result::Ok(())
    };
    let (own, total) = (ranked(|row| &row.own), ranked(|row| &row.total));
    let (shown, hidden) = own.split_at(own.len().min(changed(&own) + MAX_UNCHANGED));
    write_rows(out, "Function, by its own time", shown)?;
    if !hidden.is_empty() {
        let rest =
            format!("... {}, none slower or faster", counted(hidden.len() as u64, "more function"));
        writeln!(out, "{}", paint.dim(&rest))?;
    }
    // Where nothing stands out, the totals at least show where the run moved.
    let moved = total.iter().filter(|(_, change)| change.verdict == Verdict::WithTheRun);
    let shown = match changed(&own) + changed(&total) {
        0 => Vec::from_iter(moved.take(MAX_UNCHANGED).copied()),
        _ => total[..changed(&total)].to_vec(),
    };
    if shown.is_empty() {
        Ok(())
    } else {
        write_rows(out, "Function, with all that it calls", &shown)
    }
}

fn row([before, after, change, relative, noise, verdict, name]: [String; 7]) -> String {
    format!(
        "{before:>10} {after:>10} {change:>10} {relative:>8} {noise:>10}  {verdict:<12}  {name}"
    )
}
