//! Ties the unwinder to this process's sampler, and runs it in a handler.

use stackbeat_format::{HOTSPOT_TRACER, Loss, NATIVE_TRACER, Outcome};

use super::Sample;
use crate::channel::payload::{Notice, Payload};
use crate::channel::settings::Settings;
use crate::sampler::Sampler;
use crate::unwind::frame_word::{FunctionStart, keep_java_frames};
use crate::unwind::hotspot::Hotspot;
use crate::unwind::hotspot::layout::Layout;
use crate::unwind::hotspot::threads::{JavaThread, LONGEST_NAME};
use crate::unwind::isa::Isa;
use crate::unwind::walk::{Strategy, walk};
use crate::unwind::{Findings, Image, OwnTarget, Registry, RuntimeUnwinder};

impl Registry for Sampler {
    fn add_module(&self, identity: [&[u8]; 3], image: &Image) -> Option<u32> {
        let id = self.channel.catalog().intern_module(identity);
        match id {
            Some(id) => {
                self.post(Notice::Mapping, &[id.into(), image.start, image.end, image.bias], b"")
            }
            None => _ = self.channel.losses().count(Loss::DroppedModules),
        }
        id
    }

    fn java_frame(&self, names: [&[u8]; 3], line: u32) -> u64 {
        self.channel.intern_java_frame(names, line)
    }
}

/// Fills the slot's words from the innermost frame, and its text with where new functions start.
#[inline]
pub fn unwind(
    sampler: &Sampler,
    (sample, java): (&Sample, Option<JavaThread>),
    payload: &mut Payload,
) -> Outcome {
    let Payload { header, words, text } = payload;
    let (settings, thread) = (sampler.settings(), sample.thread);
    let by_frame_pointers = Isa::HOST != Isa::Arm && settings.has(Settings::FRAME_POINTERS);
    let strategy = if by_frame_pointers { Strategy::FramePointers } else { Strategy::CachedRules };
    // Many threads are sampled just once or twice, and are not worth a page for their rules.
    let last_stack =
        (!by_frame_pointers && thread.sample_count() > 2).then_some(&thread.last_stack);
    let hints = settings.falls_back_on_copies().then(|| sampler.channel.copy_hints());
    let room = text.len().saturating_sub(if java.is_some() { LONGEST_NAME } else { 0 });
    let starts = text.get_mut(..room).unwrap_or_default().as_chunks_mut().0;
    let findings = Findings { starts, hints, ..Findings::default() };
    let mut target = OwnTarget::new(sampler, sample.context, &thread.stack, last_stack, findings);

    let layout = settings.traces(HOTSPOT_TRACER).then(Layout::get).flatten();
    let jvm = layout.map(|layout| Hotspot {
        layout,
        registry: sampler,
        process: sampler.process(),
        thread: java,
    });
    let runtime = jvm.as_ref().map(|jvm| jvm as &dyn RuntimeUnwinder<_>);
    let (mut count, outcome) = walk(&mut target, runtime.as_slice(), strategy, words);
    target.finish(outcome, &thread.stack);
    if !settings.traces(NATIVE_TRACER) {
        count = keep_java_frames(words.get_mut(..count).unwrap_or_default());
    }
    header.word_count = count as u32;
    header.text_length = (target.findings.start_count * FunctionStart::BYTES) as u32;
    if outcome != Outcome::StackOverflow {
        header.undescribed = target.findings.undescribed;
    }
    outcome
}
