//! The modules and names that frames refer to, each kept once.

use std::collections::HashMap;

use stackbeat_format::write::Frame;
use stackbeat_format::{FrameName, Module, NATIVE_TRACER};

use crate::catalog::Catalog;
use crate::payload::{self, NativeFrame};

/// Past this the table starts afresh, which bounds its memory. Tracers give names again.
const MAX_NAMES: usize = 100_000;

#[derive(Default)]
pub struct Definitions {
    modules: HashMap<u32, Module>,
    /// By tracer and frame id.
    names: HashMap<(u8, u64), FrameName>,
    last_name: u64,
}

impl Definitions {
    pub fn module(&mut self, catalog: &Catalog, id: u32) -> Option<&Module> {
        if let std::collections::hash_map::Entry::Vacant(vacant) = self.modules.entry(id) {
            let identity = catalog.get(id)?;
            let mut module = Module::default();
            module.id = id.into();
            module.path = identity.path.strip_suffix(b" (deleted)").unwrap_or(identity.path).into();
            module.build_id = identity.build_id.into();
            module.modified_unix_ns = identity.modified_unix_ns;
            vacant.insert(module);
        }
        self.modules.get(&id)
    }

    pub fn known_module(&self, id: u64) -> Option<&Module> {
        self.modules.get(&u32::try_from(id).ok()?)
    }

    pub fn forget_names(&mut self) {
        self.names.clear();
    }

    /// Call between samples.
    pub fn limit_names(&mut self) {
        if self.names.len() > MAX_NAMES {
            self.forget_names();
        }
    }

    /// Takes in what one slot's frames need.
    pub fn learn(&mut self, catalog: &Catalog, tracer: u8, words: &[u64], text: &[u8]) {
        if tracer == NATIVE_TRACER {
            for id in words.iter().filter_map(|&word| NativeFrame(word).parts().0) {
                self.module(catalog, id);
            }
        }
        for (id, class, method) in payload::names(text) {
            let name = self.names.entry((tracer, id)).or_default();
            // An engine may reuse an id for another function.
            if name.id == 0 || name.class != class || name.method != method {
                self.last_name += 1;
                (name.id, name.class, name.method) = (self.last_name, class.into(), method.into());
            }
        }
    }

    pub fn frame(&self, tracer: u8, word: u64) -> Frame<'_> {
        if tracer != NATIVE_TRACER {
            return Frame::Foreign { tracer, id: word, name: self.names.get(&(tracer, word)) };
        }
        let (module, address, is_return) = NativeFrame(word).parts();
        Frame::Native { module: module.and_then(|id| self.modules.get(&id)), address, is_return }
    }
}
