//! `folded`: `a;b;c WEIGHT`, root first, in whole microseconds.

use std::io::{self, Write};

use crate::interner::Interner;
use crate::output::folded_name;
use crate::profile::Profile;
use crate::profile::call_tree::CallTree;
use crate::profile::parts::Grouping;

pub fn write(out: &mut dyn Write, profile: &Profile, division: Grouping) -> io::Result<()> {
    // Namesakes in two modules read the same here, so they must be one line.
    let mut names = Interner::default();
    let name_of: Vec<u32> =
        profile.function_names().map(|name| names.intern(folded_name(name))).collect();
    for part in profile.parts(division) {
        let calls = CallTree::new(profile, &part, |at| name_of[profile.function_at(at) as usize]);
        let name = |node| &names.values[calls.tree.node(node).item as usize];
        let title = part.thread.map(|title| folded_name(&title));
        // A deep stack of long names makes a line too long to hold.
        let mut callers = Vec::new();
        for (node, depth) in calls.walk() {
            callers.truncate(depth);
            let self_ns = calls.weight(node).self_ns;
            if self_ns > 0 {
                for caller in title.iter().chain(callers.iter().copied()) {
                    out.write_all(caller.as_bytes())?;
                    out.write_all(b";")?;
                }
                writeln!(out, "{} {}", name(node), (self_ns + 500) / 1000)?;
            }
            callers.push(name(node));
        }
    }
    Ok(())
}
