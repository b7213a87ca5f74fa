//! The functions of all the traces. They match by name, as two builds share no addresses or paths.

use crate::interner::Interner;
use crate::profile::{Function, Profile};

#[derive(Default)]
pub struct SharedFunctions {
    /// One of each name.
    pub list: Vec<Function>,
    names: Interner<String>,
}

impl SharedFunctions {
    /// Takes the profile's functions, and makes the items of its stacks positions in `list`.
    pub fn adopt(&mut self, profile: &mut Profile) {
        let shared = profile.functions.drain(..).map(|function| {
            let position = self.names.add(&function.name);
            self.list.extend((position as usize == self.list.len()).then_some(function));
            position
        });
        let shared: Vec<u32> = shared.collect();
        let items = Vec::from_iter(profile.locations.iter().map(|it| shared[it.function as usize]));
        profile.rebuild_stacks(|stacks, parent, at| stacks.child(parent, items[at as usize]));
    }
}
