//! Where a remote walk puts what it meets: modules and methods go into the channel's catalog, and
//! what the trace must be told is handed back. Nothing is posted, as the caller drains that channel.

use std::cell::RefCell;

use stackbeat_format::Loss;
use stackbeat_sampler::Channel;
use stackbeat_sampler::unwind::frame_word::FunctionStart;
use stackbeat_sampler::unwind::{Image, Registry};

/// Something that a walk has learnt, and that the trace must be told.
pub enum Finding {
    /// A module's id in the catalog, and its start, end and bias.
    Mapping(u32, [u64; 3]),
    FunctionStart(FunctionStart),
    Note(String),
}

pub struct WalkRegistry<'a> {
    pub channel: &'a Channel,
    pub found: RefCell<Vec<Finding>>,
}

impl Registry for WalkRegistry<'_> {
    fn add_module(&self, identity: [&[u8]; 3], image: &Image) -> Option<u32> {
        let Image { start, end, bias, .. } = *image;
        let id = self.channel.catalog().intern_module(identity);
        match id {
            Some(id) => self.found.borrow_mut().push(Finding::Mapping(id, [start, end, bias])),
            None => _ = self.channel.losses().count(Loss::DroppedModules),
        }
        id
    }

    fn java_frame(&self, names: [&[u8]; 3], line: u32) -> u64 {
        self.channel.intern_java_frame(names, line)
    }
}
