//! Unwinds a thread from outside it, where code may allocate: a copy of its stack, the stack itself
//! while the thread is blocked, or a snapshot.
//!
//! The walk is the handler's. Its `target` reads a `tracee`, and finds the rules and frames.

mod art_unwinder;
mod fallback;
mod images;
mod java_threads;
mod modules;
pub mod process;
mod registry;
pub mod snapshot;
mod target;
#[cfg(test)]
mod tests;

use stackbeat_format::{ART_TRACER, HOTSPOT_TRACER, Loss, NATIVE_TRACER, Outcome};
use stackbeat_sampler::unwind::frame_word::keep_java_frames;
use stackbeat_sampler::unwind::hotspot::layout::Layout;
use stackbeat_sampler::unwind::hotspot::threads::JavaThread;
use stackbeat_sampler::unwind::hotspot::{Heap, Hotspot};
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::unwind::walk::{Strategy, walk};
use stackbeat_sampler::unwind::{Memory, RuntimeUnwinder};
use stackbeat_sampler::{Channel, Header, ProcessId};

use crate::art::stack::{self, MachineFrame, WALKED_PER_KEPT};
pub use crate::tracee::ThreadImage;
use crate::tracee::{Tracee, TraceeSource};
use art_unwinder::ArtUnwinder;
pub use fallback::SecondLook;
use java_threads::{JavaIdentity, JavaThreads};
pub use registry::Finding;
use registry::WalkRegistry;
use target::{CodeOwner, CodeTables, RemoteTarget};

pub struct WalkedStack {
    /// From the innermost frame.
    pub words: Vec<u64>,
    pub outcome: Outcome,
    /// What has cut it or cost it names. Only a stack that is used has these counted.
    losses: [Option<Loss>; 3],
}

impl WalkedStack {
    pub fn count_losses(&self, channel: &Channel) {
        self.losses.iter().flatten().for_each(|&loss| _ = channel.losses().count(loss));
    }
}

/// The unwinder of one process.
pub struct RemoteUnwinder {
    process: ProcessId,
    tracee: Tracee,
    tables: CodeTables,
    jvm: Option<Layout>,
    java_threads: JavaThreads,
    /// One word for each frame of the machine's stack, with no inlined methods.
    keeps_machine_frames: bool,
    /// What the trace must be told before it is given the last stack.
    pub found: Vec<Finding>,
}

impl RemoteUnwinder {
    fn new(process: ProcessId, isa: Isa, source: Box<dyn TraceeSource>) -> Self {
        let (tracee, tables) = (Tracee::new(isa, source), CodeTables::default());
        Self {
            process,
            tracee,
            tables,
            jvm: None,
            java_threads: JavaThreads::default(),
            keeps_machine_frames: false,
            found: Vec::new(),
        }
    }

    pub fn has_met_go(&self) -> bool {
        self.tables.modules.has_go()
    }

    /// Takes up to `depth` frames. Modules and methods are entered in the channel's catalog.
    pub fn walk(&mut self, channel: &Channel, thread: &ThreadImage, depth: usize) -> WalkedStack {
        self.tracee.source.set_chosen(true);
        let (stack, _) = self.look_at(channel, thread, |target, style| style.walk(target, depth));
        stack.count_losses(channel);
        stack
    }

    /// The same for the thread of that sample, which stands still.
    pub fn walk_blocked(
        &mut self,
        channel: &Channel,
        thread: &ThreadImage,
        header: &Header,
    ) -> (WalkedStack, JavaIdentity) {
        self.tracee.source.set_chosen(true);
        self.tracee.forget_copies();
        let java = self.jvm.as_ref().map_or_else(JavaIdentity::default, |layout| {
            let heap = &mut Heap { layout, process: self.process, memory: &mut self.tracee };
            self.java_threads.identify(heap, header)
        });
        let (stack, _) = self.look_at(channel, thread, |target, style| {
            WalkStyle { java_thread: java.thread, ..style }.walk(target, channel.depth())
        });
        stack.count_losses(channel);
        (stack, java)
    }

    /// Also returns whether all could be read that is there to read.
    fn look_at<R>(
        &mut self,
        channel: &Channel,
        thread: &ThreadImage,
        look: impl FnOnce(&mut RemoteTarget, WalkStyle) -> R,
    ) -> (R, bool) {
        let Self { process, ref mut tracee, ref mut tables, keeps_machine_frames, .. } = *self;
        let registry = &WalkRegistry { channel, found: std::mem::take(&mut self.found).into() };
        if channel.settings().traces(ART_TRACER) {
            tables.art.get_or_insert_default();
        }
        tracee.forget_copies();
        tables.begin_walk(tracee, thread.time_ns);
        let target = &mut RemoteTarget {
            registry,
            thread,
            tracee,
            tables,
            address: 0,
            code: CodeOwner::Unknown,
            has_met_damage: false,
            ran_past_copy: false,
            frames: Vec::new(),
        };
        let jvm = self.jvm.as_ref().filter(|_| channel.settings().traces(HOTSPOT_TRACER));
        let seen =
            look(target, WalkStyle { process, jvm, java_thread: None, keeps_machine_frames });
        channel.losses().add(Loss::MapRereads, std::mem::take(&mut self.tracee.rereads));
        self.found = registry.found.take();
        let has_missed = self.tracee.source.take_missed();
        if has_missed {
            self.tables.forget_findings();
        }
        (seen, !has_missed)
    }
}

/// What a walk needs of its [`RemoteUnwinder`], beside the target.
struct WalkStyle<'a> {
    process: ProcessId,
    /// The JVM whose frames are followed.
    jvm: Option<&'a Layout>,
    java_thread: Option<JavaThread>,
    keeps_machine_frames: bool,
}

impl WalkStyle<'_> {
    fn walk(self, target: &mut RemoteTarget, depth: usize) -> WalkedStack {
        let (process, registry) = (self.process, target.registry);
        let (settings, mut words) = (registry.channel.settings(), vec![0; depth]);
        let [follows_art, keeps_native] = [ART_TRACER, NATIVE_TRACER].map(|it| settings.traces(it));
        let runtimes: &[&dyn RuntimeUnwinder<_>] = match self.jvm {
            Some(layout) if !follows_art => {
                &[&Hotspot { layout, registry, process, thread: self.java_thread }, &ArtUnwinder]
            }
            _ => &[&ArtUnwinder],
        };
        let mut indexes = vec![0; if follows_art { depth * WALKED_PER_KEPT } else { 0 }];
        let output = if follows_art { &mut indexes } else { &mut words };
        let (mut count, mut outcome) = walk(target, runtimes, Strategy::CachedRules, output);
        if follows_art {
            let frames = Vec::from_iter(
                indexes[..count].iter().filter_map(|&at| target.frames.get(at as usize)),
            );
            target.has_met_damage |= frames.iter().any(|it| matches!(it, MachineFrame::Unnamed(_)));
            (count, outcome) = match self.keeps_machine_frames {
                true => (stack::machine_frames(&frames, &mut words), outcome),
                false => stack::assemble(&frames, outcome, keeps_native, &mut words),
            };
        }
        target.report_java();
        let losses = losses_of(target, outcome);
        if !keeps_native {
            count = keep_java_frames(&mut words[..count]);
        }
        WalkedStack { words: words[..count].into(), outcome, losses }
    }
}

/// What a walk has lost, once and under its real cause.
fn losses_of(target: &RemoteTarget, outcome: Outcome) -> [Option<Loss>; 3] {
    let (is_cut, has_met_damage) = (outcome == Outcome::Truncated, target.has_met_damage);
    let too_deep = (outcome == Outcome::StackOverflow).then_some(Loss::StackOverflows);
    if target.tracee.shortage.lasts() && (is_cut || has_met_damage) {
        return [Some(Loss::OutOfMemory), None, too_deep];
    }
    let lacked_memory = target.thread.copy_lacked_memory();
    let short_copy = if lacked_memory { Loss::OutOfMemory } else { Loss::CopyOverflows };
    let damage = has_met_damage.then_some(Loss::UnreadableRuntimeData);
    [(is_cut && target.ran_past_copy).then_some(short_copy), damage, too_deep]
}
