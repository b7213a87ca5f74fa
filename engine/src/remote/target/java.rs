//! The frames of a process that runs ART, and what the trace should say of how they were found.

use stackbeat_sampler::unwind::CallFrame;
use stackbeat_sampler::unwind::cfi::Row;
use stackbeat_sampler::unwind::frame_word::JavaFrame;
use stackbeat_sampler::{Mode, Nanos, now_ns};

use super::RemoteTarget;
use super::tables::{CodeOwner, LISTED_BY_ART};
use crate::art::stack::MachineFrame;
use crate::art::{CodeOrigin, FrameQuery, JavaMethod};
use crate::remote::registry::Finding;

/// A process that has just loaded a dex file, or made or lost passing code, may drop code within this time.
const URGENT_FOR_NS: Nanos = Nanos::from_secs(3);

const NO_DEBUG_INFO_NOTE: &str =
    "some compiled Java code has no mini debug info, so its frames were found by ART's stack maps";

#[derive(Default)]
pub struct JavaState {
    /// The last frame's address and rules, if they came from its stack map.
    pub row: Option<(u64, Row)>,
    /// This walk has met a frame whose JIT code was gone.
    has_met_vanished: bool,
    /// Once it is known, what the reader is to be told.
    note: Option<String>,
    is_noted: bool,
}

fn unknown_version_note(version: u32) -> String {
    format!(
        "this release cannot read the stack maps of ART's oat version {version}, so compiled Java \
         frames have no lines, inlined methods count as their callers, and code with no mini debug \
         info cuts the stack"
    )
}

impl RemoteTarget<'_> {
    /// Whether the current address is in ART's own native code.
    pub(super) fn is_in_art(&self) -> bool {
        self.tables.art.as_ref().is_some_and(|art| art.is_runtime(self.address))
    }

    pub(super) fn frame_in_art(&mut self, frame: CallFrame) -> MachineFrame {
        self.tables.java.row = None;
        if let Some(walked) = self.compiled_frame(frame) {
            return walked;
        }
        self.tables.java.has_met_vanished |= matches!(self.code, CodeOwner::LostJit);
        let word = self.plain_word(frame);
        if self.is_in_art() { MachineFrame::Runtime(word) } else { MachineFrame::Plain(word) }
    }

    /// `None` for other code, and where stack maps cannot be read.
    fn compiled_frame(&mut self, frame: CallFrame) -> Option<MachineFrame> {
        let Self { registry, thread, .. } = *self;
        let (owner, image_start) = match (&self.code, self.module()) {
            (_, Some(module)) if module.is_compiled_java() => {
                (Some(module.serial.into()), Some(module.image.start))
            }
            (CodeOwner::Jit(code), _) => (Some(code.id | LISTED_BY_ART), None),
            (CodeOwner::LostJit, _) => (None, None),
            _ => return None,
        };
        // The JIT keeps its data just below its code, in about as much room.
        let code = self.tracee.maps.at(self.address).map(|region| region.addresses.clone());
        let data = code.map_or(0..0, |code| {
            image_start.unwrap_or(code.start.saturating_sub(2 * (code.end - code.start)))
                ..code.start
        });
        let facts = self.facts();
        let cfi = self.tables.cache.row(&facts).map(|row| (row.function, row.cfa.offset as u64));
        let origin = CodeOrigin { owner, is_jit: image_start.is_none(), data, cfi };
        let (art, java) = (self.tables.art.as_mut()?, &mut self.tables.java);
        if let Some(version) = art.unknown_version() {
            java.note.get_or_insert_with(|| unknown_version_note(version));
            self.has_met_damage = true;
        }
        let found =
            art.describe(self.tracee, FrameQuery { registry, thread, frame, origin: &origin })?;

        // An oat file that came after the sample may lie where another did.
        let has_symbol = JavaFrame::parts(facts.java_frame).is_some()
            && (origin.is_jit || !art.has_loaded_code_since_sample());
        java.row = found.row.map(|row| (self.address, row));
        if found.is_trampoline {
            let stand_in =
                || JavaMethod { name: b"[ART trampoline]".into(), ..JavaMethod::default() };
            let word = if has_symbol { facts.java_frame } else { stand_in().frame(registry) };
            return Some(MachineFrame::Runtime(word));
        }
        if found.row.is_some()
            && !found.has_vanished
            && java.note.is_none()
            && (owner.is_some() || !art.lists_jit_code())
        {
            java.note = Some(NO_DEBUG_INFO_NOTE.into());
        }
        let is_cut = cfi.is_none() && found.row.is_none();
        java.has_met_vanished |= found.has_vanished;
        // Only a small leaf has a good reason not to name its method.
        self.has_met_damage |= is_cut
            || found.has_vanished
            || found.site.as_ref().map_or(frame.is_return || !has_symbol, |site| site.is_damaged);
        Some(match found.site {
            Some(site) => MachineFrame::Compiled(site),
            None if has_symbol => MachineFrame::Plain(facts.java_frame),
            None => MachineFrame::unnamed(registry),
        })
    }

    /// Call after each walk. Tells the handlers whether code may soon vanish, and the trace any note.
    pub fn report_java(&mut self) {
        let Some(art) = &mut self.tables.art else { return };
        let (registry, java) = (self.registry, &mut self.tables.java);
        let mut changed_ns = Nanos::ZERO;
        let has_lost = std::mem::take(&mut java.has_met_vanished) && art.can_follow_jit_code();
        if art.take_passing_code() || has_lost {
            changed_ns = now_ns();
        }
        if let Some((address, value)) = art.take_dex_change(self.tracee) {
            // The address is in our own process only if the sampler is embedded.
            if registry.channel.settings().mode() == Mode::Embedded {
                registry.channel.urgency().watch(address, value);
            }
            changed_ns = changed_ns.max(art.newest_dex_ns().min(now_ns()));
        }
        registry.channel.urgency().extend_to(changed_ns + URGENT_FOR_NS);
        if let Some(note) = java.note.as_ref().filter(|_| !java.is_noted) {
            registry.found.borrow_mut().push(Finding::Note(note.clone()));
            java.is_noted = true;
        }
    }
}
