//! `folded`: `a;b;c WEIGHT`, root first, in whole microseconds.

use std::io::{self, Write};

use crate::profile::Profile;
use crate::profile::calls::{CallTree, Visit};
use crate::profile::parts::Grouping;
use crate::profile::tree::Interner;

pub fn write(out: &mut dyn Write, profile: &Profile, division: Grouping) -> io::Result<()> {
    // Namesakes in two modules read the same here, so they must be one line.
    let mut names = Interner::default();
    let name_of: Vec<u32> =
        profile.functions.iter().map(|f| names.intern(field(&f.name))).collect();
    for part in profile.parts(division) {
        let calls =
            CallTree::new(profile, &part.totals, |at| name_of[profile.function_at(at) as usize]);
        let name = |node| &names.values[calls.tree.node(node).item as usize];
        let mut line = part.thread.map_or(String::new(), |title| field(&title) + ";");
        for visit in calls.walk() {
            match visit {
                Visit::Enter(node) => {
                    line += name(node);
                    let self_ns = calls.weight(node).self_ns;
                    if self_ns > 0 {
                        writeln!(out, "{line} {}", (self_ns + 500) / 1000)?;
                    }
                    line.push(';');
                }
                Visit::Leave(node) => line.truncate(line.len() - name(node).len() - 1),
            }
        }
    }
    Ok(())
}

/// The format has no way to quote its separator.
fn field(name: &str) -> String {
    name.replace(';', ":")
}
