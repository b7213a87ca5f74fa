//! Where an address finds its module, its row of CFI, and the frames that it stands for.

use super::modules::{Audience, Module, Modules};
use super::target::Target;
use crate::payload::NativeFrame;
use crate::unwind::Memory;
use crate::unwind::cfi::Row;
use crate::unwind::rule::Rule;
use crate::unwind::space::Frame;

const CACHE_BITS: u32 = 11;

/// What is known of one process's code. One module is the current.
pub struct Tables {
    modules: Modules,
    current: Option<usize>,
    /// When the stack was taken that is being walked.
    time_ns: u64,
    /// An address, its module's serial, and its rule.
    rules: Vec<(u64, u64, u64)>,
}

impl Tables {
    pub fn new() -> Self {
        let rules = vec![(0, 0, 0); 1 << CACHE_BITS];
        Self { modules: Modules::default(), current: None, time_ns: 0, rules }
    }

    pub fn begin_walk(&mut self, time_ns: u64) {
        (self.current, self.time_ns) = (None, time_ns);
        self.modules.begin_walk();
    }

    fn module(&self) -> Option<&Module> {
        self.modules.get(self.current?)
    }

    pub fn holds(&self, address: u64) -> bool {
        self.module().is_some_and(|module| module.image.holds(address))
    }

    pub fn enter(&mut self, target: &mut Target, audience: Audience, address: u64) {
        if !self.holds(address) {
            self.current = self.modules.find(target, audience, (address, self.time_ns));
        }
    }

    /// In the current module.
    pub fn row(&mut self, target: &mut Target, address: u64) -> Option<Row> {
        let header = self.module()?.image.eh_frame_header;
        Row::find(&mut (target as &mut dyn Memory), header, address)
    }

    /// In the current module.
    pub fn rule(&mut self, target: &mut Target, address: u64) -> Rule {
        let serial = self.module().map_or(0, |module| module.serial.into());
        let index = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS)) as usize;
        match self.rules[index] {
            (key, owner, rule) if (key, owner) == (address, serial) && serial != 0 => Rule(rule),
            _ => {
                let row = self.row(target, address);
                let rule = Rule::learn(target.isa, target, address, row.as_ref());
                self.rules[index] = (address, serial, rule.0);
                rule
            }
        }
    }

    /// In the current module.
    pub fn word_for(&mut self, frame: Frame) -> u64 {
        NativeFrame::new(frame.pc, self.module().map_or(0, |module| module.addend), frame.is_return)
            .0
    }
}
