//! `--java`: leaves out the frames of the JVM itself. Their time goes to the nearest frame that
//! stays, or else to a row for the JVM's thread, so none is lost.

use rustc_hash::{FxHashMap, FxHashSet};

use super::details::NamedState;
use super::sources::SourceKind;
use super::tree::{NodeId, ROOT, TreeBuilder};
use super::{Function, MergedThread, Profile};
use crate::interner::Interner;
use crate::java::runtime::{self, RuntimeModules};
use crate::text::{file_name, program_of};

/// What a function is to the view.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    OwnJava,
    ClassLibrary,
    /// A method of the class library that only blocks or wakes a thread.
    Blocking,
    OwnNative,
    /// With the task of a thread that is in it, if it tells one.
    Runtime(Option<&'static str>),
    /// A library that the JVM and the program both call, or code in no module.
    System,
    /// It casts doubt on the frame inside it, and so stays or goes with that.
    Doubt,
    /// A mark, a root of `--by-thread` or `--by-label`, or a frame of another language.
    Remark,
}

/// What is left of a stack, as nodes of the new tree.
#[derive(Clone, Copy, Default)]
struct Folded {
    whole: NodeId,
    /// Without the `Blocking` methods at its inner end.
    before_blocking: NodeId,
    /// Without all of the class library at its inner end, if the program's own code called that.
    before_library: Option<NodeId>,
    /// The location of a `Doubt` that waits for the next frame.
    doubt: Option<u32>,
    task: Option<&'static str>,
    has_jvm: bool,
    /// Whether any code stays, and not only remarks.
    has_code: bool,
    is_in_own_native: bool,
}

/// `kinds` are by function.
pub fn apply(profile: &mut Profile, kinds: &[SourceKind]) {
    let roles = roles(profile, kinds);
    let mut stacks = TreeBuilder::default();
    let folded = profile.stacks.fold(Folded::default(), |outer, location| {
        outer.with(location, roles[profile.function_at(location) as usize], &mut stacks)
    });
    if !folded.iter().any(|stack| stack.has_jvm) {
        profile.warnings.push("--java changes nothing, as no stack is from a JVM".into());
        return;
    }
    let unchanged = stacks.import(&profile.stacks, |location| location);
    let (mut rows, mut row_of) = (Interner::default(), FxHashMap::default());
    let mut is_idle = Vec::with_capacity(profile.samples.len());
    profile.samples.update(|sample| {
        let stack = folded[sample.stack as usize];
        let state = &profile.details[sample.details as usize].state;
        let is_blocked = matches!(state, NamedState::Blocked { .. });
        is_idle.push(is_blocked && stack.has_jvm && stack.before_library.is_none());
        sample.stack = if !stack.has_jvm {
            unchanged[sample.stack as usize]
        } else if stack.has_code {
            stack.end(is_blocked)
        } else {
            let row = *row_of.entry((sample.thread, stack.task)).or_insert_with(|| {
                let thread = &profile.threads[sample.thread as usize];
                let command = &profile.processes[thread.process as usize].command;
                rows.intern(thread_row(thread, command, stack.task))
            });
            stacks.child(stack.whole, profile.locations.len() as u32 + row)
        };
    });
    drop(folded);
    for name in rows.values {
        profile.add_row(name);
    }
    profile.unsampled = profile.unsampled.map(|(stack, ns)| (unchanged[stack as usize], ns));
    profile.stacks = stacks.finish();
    // The page and `diff` show every node of the tree, even one with no time.
    profile.rebuild_stacks(TreeBuilder::child);
    profile.idle_functions = idle_functions(profile, &is_idle);
}

impl Folded {
    fn with(mut self, location: u32, role: Role, stacks: &mut TreeBuilder) -> Self {
        let doubt = self.doubt.take();
        // The function that the program's native code calls says what it does, and its callees do not.
        let stays = match role {
            Role::Doubt => return Self { doubt: Some(location), ..self },
            Role::Runtime(task) => {
                (self.has_jvm, self.task) = (true, self.task.or(task));
                false
            }
            Role::System => self.is_in_own_native,
            _ => true,
        };
        self.is_in_own_native = role == Role::OwnNative;
        if !stays {
            return self;
        }
        let items = doubt.into_iter().chain([location]);
        self.whole = items.fold(self.whole, |node, item| stacks.child(node, item));
        if role != Role::Blocking || !self.has_code {
            self.before_blocking = self.whole;
        }
        self.before_library = match role {
            Role::ClassLibrary | Role::Blocking => self.before_library,
            Role::Remark => self.before_library.map(|_| self.whole),
            _ => Some(self.whole),
        };
        self.has_jvm |= matches!(role, Role::OwnJava | Role::ClassLibrary | Role::Blocking);
        self.has_code |= role != Role::Remark;
        self
    }

    /// A wait belongs to the method of the program that asked for it.
    fn end(self, is_blocked: bool) -> NodeId {
        let waits = is_blocked || self.before_blocking != self.whole;
        self.before_library.filter(|_| waits).unwrap_or(self.before_blocking)
    }
}

/// By function.
fn roles(profile: &Profile, kinds: &[SourceKind]) -> Vec<Role> {
    let runtime = RuntimeModules::among(profile.functions.iter().map(|it| it.module.as_str()));
    let launchers = launchers(profile);
    let roles =
        profile.functions.iter().zip(kinds).map(|(Function { name, module }, kind)| match kind {
            SourceKind::Java if runtime::only_blocks_or_wakes(name) => Role::Blocking,
            SourceKind::Java if runtime::is_class_library(name) => Role::ClassLibrary,
            SourceKind::Java => Role::OwnJava,
            SourceKind::JavaStub => Role::Runtime(None),
            SourceKind::Address => Role::System,
            SourceKind::Other if name == "[caller may be missing]" => Role::Doubt,
            SourceKind::Other => Role::Remark,
            _ if runtime::is_system_library(module) || name == "[stackbeat]" => Role::System,
            _ if runtime.hold(module) || launchers.contains(module.as_str()) => {
                Role::Runtime(runtime::task_of(name))
            }
            SourceKind::Native => Role::OwnNative,
        });
    roles.collect()
}

/// The JDK's commands, such as `java` and `javac`, are the programs that call its launcher.
fn launchers(profile: &Profile) -> FxHashSet<&str> {
    let module = |location| &*profile.functions[profile.function_at(location) as usize].module;
    let calls = profile.stacks.nodes().filter(|(_, node)| node.parent != ROOT);
    let into_launcher = calls.filter(|(_, node)| runtime::is_launcher_library(module(node.item)));
    into_launcher.map(|(_, node)| module(profile.stacks.node(node.parent).item)).collect()
}

/// The threads of a pool share a row, because chance decides which of them gets the work.
fn thread_row(thread: &MergedThread, command: &str, task: Option<&str>) -> String {
    let program = file_name(program_of(command));
    let pool = thread.name.trim_end_matches(|it: char| it.is_ascii_digit() || "#- ".contains(it));
    let is_unnamed = program.starts_with(&thread.name) || pool.is_empty();
    format!("[JVM: {}]", task.filter(|_| is_unnamed).unwrap_or(pool))
}

/// The functions whose own time is mostly in the samples that `is_idle` marks.
fn idle_functions(profile: &Profile, is_idle: &[bool]) -> FxHashSet<u32> {
    let mut idle_lead_ns = FxHashMap::<u32, i128>::default();
    for (sample, &is_idle) in profile.samples.iter().zip(is_idle) {
        let function = profile.function_at(profile.stacks.node(sample.stack).item);
        let weight_ns = i128::from(sample.weight_ns);
        *idle_lead_ns.entry(function).or_default() += if is_idle { weight_ns } else { -weight_ns };
    }
    idle_lead_ns.into_iter().filter(|&(_, ns)| ns > 0).map(|(function, _)| function).collect()
}
