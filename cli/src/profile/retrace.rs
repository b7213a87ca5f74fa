//! Gives Java frames the methods, files and lines that they had before R8 or ProGuard.

use std::path::Path;

use anyhow::{Context, Result};

use super::merge::{MergedTraces, RawFrame};
use super::sources::{self, Source};
use super::tree::{ROOT, TreeBuilder};
use crate::input::allowance::{Allowance, SYMBOL_TEXT};
use crate::symbols::mapping::{R8Mapping, ShrunkFrame, Synthesized};
use crate::text::{counted, printable, printable_path};

/// A mapping file, and how to apply it.
#[derive(Clone, Copy)]
pub struct Retrace<'a> {
    pub mapping: &'a Path,
    pub synthesized: Synthesized,
}

impl Retrace<'_> {
    /// Changes the stacks and adds warnings. Returns the sources of each frame.
    pub fn apply(self, merged: &mut MergedTraces) -> Result<Vec<Vec<Source>>> {
        let mut frames = sources::of_all(merged);
        let shrunk = frames.iter().flatten().filter_map(Source::shrunk);
        let mapping = R8Mapping::read(self.mapping, &shrunk.clone().map(|f| f.class).collect())?;
        let unclear = shrunk.filter(|&frame| mapping.may_hide_inlined(frame)).count();
        if mapping.is_empty() {
            let name = printable_path(self.mapping);
            merged.warnings.push(format!("{name} names none of the sampled Java classes"));
        } else if unclear > 0 {
            merged.warnings.push(format!(
                "the mapping has no line for {}, so methods that R8 inlined there count as their callers",
                counted(unclear as u64, "Java frame")
            ));
        }

        undo_outlines(merged, &mapping);
        frames = sources::of_all(merged);
        let mut allowance = SYMBOL_TEXT.for_input(merged.input_bytes + mapping.file_bytes);
        let is_hidden =
            frames.iter_mut().map(|frame| self.restore(frame, &mapping, &mut allowance));
        let is_hidden: Vec<bool> = (is_hidden.collect::<Result<_>>())
            .with_context(|| format!("cannot apply {}", printable_path(self.mapping)))?;
        rebuild_stacks(merged, |stacks, parent, frame| {
            // A stack keeps its outermost frame, so that its time is not lost.
            let is_left_out = is_hidden[frame as usize] && parent != ROOT;
            if is_left_out { parent } else { stacks.child(parent, frame) }
        });
        Ok(frames)
    }

    /// Returns whether the whole frame is to be hidden.
    fn restore(
        self,
        frame: &mut Vec<Source>,
        mapping: &R8Mapping,
        text: &mut Allowance,
    ) -> Result<bool> {
        let (mut hidden, mut shown) = (Vec::new(), Vec::new());
        for mut source in frame.drain(..) {
            let originals = source.shrunk().and_then(|it| mapping.originals(it, self.synthesized));
            let Some(originals) = originals else {
                let restored = source.shrunk().map(|it| mapping.of_unmapped_class(it));
                if let Some((name, parameters)) = restored {
                    text.spend(name.len() + parameters.as_ref().map_or(0, String::len))?;
                    let parameters = parameters.map(|it| printable(it.as_bytes()));
                    source = Source::java(
                        printable(name.as_bytes()),
                        parameters,
                        source.file,
                        source.line,
                    );
                }
                shown.push(source);
                continue;
            };
            for original in originals {
                let parameters = original.parameters.map(|it| printable(it.as_bytes()));
                let names = original.name.len() + parameters.as_ref().map_or(0, String::len);
                text.spend(size_of::<Source>() + names + original.file.len())?;
                let hides = original.is_synthesized && self.synthesized == Synthesized::Hidden;
                let [name, file] = [original.name, original.file].map(|t| printable(t.as_bytes()));
                let list = if hides { &mut hidden } else { &mut shown };
                list.push(Source::java(name, parameters, file, original.line));
            }
        }
        let is_hidden = shown.is_empty();
        *frame = if is_hidden { hidden } else { shown };
        Ok(is_hidden)
    }
}

/// Replaces each outline and its caller by one frame: the caller, where the code came from.
fn undo_outlines(merged: &mut MergedTraces, mapping: &R8Mapping) {
    let mut frames = std::mem::take(&mut merged.frames);
    rebuild_stacks(merged, |stacks, parent, frame| {
        let call = stacks.tree.node(parent);
        let joined = (frames.values.get(call.item as usize))
            .and_then(|caller| without_outline(caller, &frames.values[frame as usize], mapping));
        match joined {
            Some(joined) => stacks.child(call.parent, frames.intern(joined)),
            None => stacks.child(parent, frame),
        }
    });
    merged.frames = frames;
}

fn without_outline(caller: &RawFrame, callee: &RawFrame, mapping: &R8Mapping) -> Option<RawFrame> {
    let restored = mapping.line_without_outline(shrunk(caller)?, shrunk(callee)?)?;
    let mut joined = caller.clone();
    if let RawFrame::Java { line, .. } = &mut joined {
        *line = restored;
    }
    Some(joined)
}

fn shrunk(frame: &RawFrame) -> Option<ShrunkFrame<'_>> {
    let RawFrame::Java { method, descriptor, line, .. } = frame else { return None };
    ShrunkFrame::new(method, descriptor, *line)
}

/// `extend` takes the new tree, a stack of it and the next frame, and returns the longer stack.
fn rebuild_stacks(
    merged: &mut MergedTraces,
    mut extend: impl FnMut(&mut TreeBuilder, u32, u32) -> u32,
) {
    let old = std::mem::take(&mut merged.stacks).finish();
    let copies = old.fold(ROOT, |parent, frame| extend(&mut merged.stacks, parent, frame));
    merged.samples.update(|sample| sample.stack = copies[sample.stack as usize]);
}
