//! `--no-inline` and `--hide`: leave frames out, and give their time to the nearest caller that stays.

use super::Profile;
use super::filter::names_function;
use super::rejections::suggest;
use super::tree::{ROOT, Tree, TreeBuilder};
use crate::text::printable;

/// The row of a stack that has no frame left.
const HIDDEN: &str = "[hidden]";

#[derive(clap::Args)]
pub struct Hiding {
    /// Count inlined calls as part of the function that holds them
    #[arg(long)]
    no_inline: bool,
    /// Leave out this function, and count its time for its caller; may be repeated
    #[arg(long, value_name = "NAME")]
    hide: Vec<String>,
}

impl Hiding {
    /// `is_group` tells whether a location names a process, a thread or a label. Those stay.
    pub fn apply(&self, profile: &mut Profile, is_group: impl Fn(u32) -> bool) {
        if !self.no_inline && self.hide.is_empty() {
            return;
        }
        for pattern in self.hide.chunks(1) {
            if !profile.function_names().any(|name| names_function(pattern, name)) {
                let shown = printable(pattern[0].as_bytes());
                let advice = suggest(pattern, profile.function_names());
                profile.warnings.push(format!("--hide '{shown}' matches no function; {advice}"));
            }
        }
        let is_hidden = self.hidden_locations(profile, &is_group);
        profile.rebuild_stacks(|stacks, parent, at| {
            if is_hidden[at as usize] { parent } else { stacks.child(parent, at) }
        });
        let is_bare = |stacks: &Tree, stack| stack == ROOT || is_group(stacks.node(stack).item);
        if profile.samples.iter().any(|sample| is_bare(&profile.stacks, sample.stack)) {
            let (row, mut stacks) = (profile.add_row(HIDDEN.into()), TreeBuilder::default());
            // Every node keeps its number.
            stacks.import(&profile.stacks, |location| location);
            profile.samples.update(|sample| {
                if is_bare(&profile.stacks, sample.stack) {
                    sample.stack = stacks.child(sample.stack, row);
                }
            });
            profile.stacks = stacks.finish();
        }
    }

    fn hidden_locations(&self, profile: &Profile, is_group: impl Fn(u32) -> bool) -> Vec<bool> {
        // Marks such as `[truncated]` tell of losses, which no pattern may hide.
        let is_named = |name: &str| !name.starts_with('[') && names_function(&self.hide, name);
        let is_named = Vec::from_iter(profile.function_names().map(is_named));
        let hidden = (0..).zip(&profile.locations).map(|(at, location)| {
            let is_folded = self.no_inline && location.is_inlined;
            is_folded || is_named[location.function as usize] && !is_group(at)
        });
        hidden.collect()
    }
}
