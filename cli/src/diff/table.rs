//! The comparison as text: every change, and the largest of what is not one.

use std::io::{self, Write};

use super::comparison::{Change, Comparison};
use super::noise::Verdict;
use crate::abridge::abridged;
use crate::output::Paint;
use crate::text::{counted, duration, relative_change};

/// How many functions that did not change are listed.
const MAX_UNCHANGED: usize = 15;

pub fn write(out: &mut dyn Write, comparison: &Comparison, paint: Paint) -> io::Result<()> {
    let changed = |changes: &[Change]| changes.partition_point(|c| c.verdict.is_change());
    let write_rows = |out: &mut dyn Write, heading: &str, changes: &[Change]| {
        let columns = ["Before", "After", "Change", "", "Noise", "Verdict", heading];
        writeln!(out, "\n{}", paint.bold(&row(columns.map(Into::into))))?;
        for change in changes {
            let [before, after] = change.ns;
            let sign = if after < before { "-" } else { "+" };
            let text = row([
                duration(before),
                duration(after),
                format!("{sign}{}", duration(before.abs_diff(after))),
                relative_change(change.ns),
                duration(change.noise_ns),
                change.verdict.label().into(),
                abridged(&comparison.functions[change.function as usize].name).into(),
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
    let own = &comparison.own;
    let (shown, hidden) = own.split_at(own.len().min(changed(own) + MAX_UNCHANGED));
    write_rows(out, "Function, by its own time", shown)?;
    if !hidden.is_empty() {
        let rest = format!("... {}, none changed", counted(hidden.len() as u64, "more function"));
        writeln!(out, "{}", paint.dim(&rest))?;
    }
    match &comparison.total[..changed(&comparison.total)] {
        [] => Ok(()),
        changes => write_rows(out, "Function, with all that it calls", changes),
    }
}

fn row([before, after, change, relative, noise, verdict, name]: [String; 7]) -> String {
    format!(
        "{before:>10} {after:>10} {change:>10} {relative:>8} {noise:>10}  {verdict:<12}  {name}"
    )
}
