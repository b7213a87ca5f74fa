//! Says which of Java's waits each blocked sample is, from its frames and its system call.

use rustc_hash::FxHashMap;

use super::details::{Details, NamedState};
use super::filter::Filter;
use super::merge::MergedTraces;
use super::rejections::FilterKind;
use super::sources::{Source, SourceKind};
use crate::java::runtime::{is_system_library, is_virtual_machine};
use crate::java::waits::{self, JavaWait};

/// What one function says of a thread that is blocked in it.
#[derive(Clone, Copy)]
enum Clue {
    JavaMethod(Option<JavaWait>),
    RuntimeWait(JavaWait),
    Safepoint,
    IoFunction,
}

/// What a stack says. Inner frames overrule outer ones.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Evidence {
    is_java: bool,
    wait: Option<JavaWait>,
    is_in_io_function: bool,
}

/// `sources` are by frame.
pub fn name(merged: &mut MergedTraces, sources: &[Vec<Source>]) {
    if !merged.is_wall {
        return;
    }
    let clues = Vec::from_iter(sources.iter().map(|it| Vec::from_iter(it.iter().filter_map(clue))));
    let evidence = merged.stacks.tree.fold(Evidence::default(), |outer, frame| {
        clues[frame as usize].iter().copied().fold(outer, Evidence::with)
    });
    let mut renamed = FxHashMap::default();
    merged.samples.update(|sample| {
        let (position, evidence) = (sample.details, evidence[sample.stack as usize]);
        sample.details = *renamed.entry((position, evidence)).or_insert_with(|| {
            let details = &merged.details.values[position as usize];
            let NamedState::Blocked { system_call, .. } = &details.state else { return position };
            let Some(wait) = evidence.wait_in(system_call.as_deref()) else { return position };
            let state = NamedState::Blocked { system_call: system_call.clone(), wait: Some(wait) };
            merged.details.intern(Details { state, labels: details.labels.clone() })
        });
    });
}

/// The part of `--state` that needs the waits' names.
pub fn choose(merged: &mut MergedTraces, filter: &Filter) {
    if !filter.chooses_state() {
        return;
    }
    merged.samples.retain_mut(|sample| {
        let details = &merged.details.values[sample.details as usize];
        let is_kept = filter.keeps_wait(details);
        if !is_kept {
            let name = details.state.wait().map_or(details.state.word(), JavaWait::key);
            merged.rejections.add(FilterKind::JavaWait, [name.into()]);
        }
        is_kept
    });
}

fn clue(source: &Source) -> Option<Clue> {
    let (name, module) = (source.function.name.as_str(), source.function.module.as_str());
    match source.kind {
        // These lie between the wait that was asked for and the one that carries it out.
        SourceKind::Java if name.starts_with("java.lang.VirtualThread.") => None,
        SourceKind::Java => Some(Clue::JavaMethod(waits::of_method(name))),
        SourceKind::Native if is_virtual_machine(module) => waits::of_runtime_function(name)
            .map(Clue::RuntimeWait)
            .or(waits::is_safepoint(name).then_some(Clue::Safepoint)),
        SourceKind::Native if is_system_library(module) => {
            waits::is_io_call(name).then_some(Clue::IoFunction)
        }
        // A native method shows that the thread runs Java, even in a stack with no Java frames.
        SourceKind::Native if name.starts_with("Java_") => Some(Clue::JavaMethod(None)),
        _ => None,
    }
}

impl Evidence {
    fn with(self, clue: Clue) -> Self {
        let java = |wait| Self { is_java: true, wait, is_in_io_function: false };
        match clue {
            Clue::JavaMethod(Some(inner)) | Clue::RuntimeWait(inner)
                if self.wait.is_some_and(|outer| outer.is_built_on(inner)) =>
            {
                self
            }
            Clue::JavaMethod(wait) => java(wait),
            Clue::RuntimeWait(wait) => java(Some(wait)),
            Clue::Safepoint => Self { wait: None, ..self },
            Clue::IoFunction => Self { is_in_io_function: true, ..self },
        }
    }

    /// Wall timers do not learn the system call.
    fn wait_in(self, system_call: Option<&str>) -> Option<JavaWait> {
        let is_io = system_call.map_or(self.is_in_io_function, waits::is_io_call);
        if is_io && self.is_java { Some(JavaWait::Io) } else { self.wait }
    }
}
