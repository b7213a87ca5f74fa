//! R8 and ProGuard mapping files, which hold the names that Java code had before it was shrunk.
//!
//! The `proguard` crate parses the lines. Its own lookup is not used: for a frame with no line it
//! picks the first of the methods that share a name, and a profile must not guess.

mod read;

use std::iter::once;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::java::signature;
use crate::text::ELLIPSIS;

/// How many methods an ambiguous frame is named after.
const MAX_CANDIDATES: usize = 4;

#[derive(Default)]
pub struct R8Mapping {
    /// The wanted classes, by their new names.
    classes: FxHashMap<String, MappedClass>,
    /// The original names of all classes by their new ones, as any may be the type of a parameter.
    original_names: FxHashMap<String, Rc<str>>,
    /// The stated source files, by the original names of all classes, as any may have been inlined.
    files: FxHashMap<String, String>,
    pub file_bytes: u64,
}

struct MappedClass {
    original: String,
    /// By their new names, in the file's order.
    methods: FxHashMap<String, Vec<MappedMethod>>,
}

/// One line of the file: some lines of a method of the source.
struct MappedMethod {
    class: Rc<str>,
    name: String,
    parameters: String,
    /// Its descriptor in the shrunk code, if R8 did more to that than to rename types.
    residual_descriptor: Option<String>,
    /// The first and last line in the shrunk code.
    lines: Option<[usize; 2]>,
    original_first: Option<usize>,
    original_last: Option<usize>,
    /// The compiler made it, as it does for a lambda's class or an accessor.
    is_synthesized: bool,
    /// It holds instructions that R8 moved out of several methods.
    is_outline: bool,
    /// If these lines call an outline: for each line of that, a line of this method that maps to
    /// where the instructions came from.
    outline_lines: Vec<(u32, u32)>,
}

/// The methods that one range of shrunk lines is from. Each was inlined into the next.
type Chain<'a> = &'a [MappedMethod];

/// A frame as the trace has it.
#[derive(Clone, Copy)]
pub struct ShrunkFrame<'a> {
    pub class: &'a str,
    method: &'a str,
    descriptor: &'a str,
    line: u32,
}

impl<'a> ShrunkFrame<'a> {
    /// `name` is `package.Class.method`, and where they are unknown `descriptor` is empty and `line` 0.
    pub fn new(name: &'a str, descriptor: &'a str, line: u32) -> Option<Self> {
        name.rsplit_once('.').map(|(class, method)| Self { class, method, descriptor, line })
    }
}

/// A frame as the source has it.
pub struct OriginalFrame {
    /// `package.Class.method`, or several of them with `|` between.
    pub name: String,
    /// Their types with commas between, if they are certain.
    pub parameters: Option<String>,
    pub file: String,
    pub line: u32,
    /// The source has no such method.
    pub is_synthesized: bool,
}

/// Whether reports show the methods that the compiler made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Synthesized {
    Hidden,
    Shown,
}

impl R8Mapping {
    /// Whether it has none of the wanted classes.
    pub fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    /// What a frame stands for, outermost first, and never nothing. So a hidden method remains
    /// where the frame has no other.
    pub fn originals(
        &self,
        frame: ShrunkFrame,
        synthesized: Synthesized,
    ) -> Option<Box<dyn Iterator<Item = OriginalFrame> + '_>> {
        let host = &self.classes.get(frame.class)?.original;
        let line = frame.line;
        Some(match self.candidates(frame) {
            Candidates::Unlisted => Box::new(once(OriginalFrame {
                parameters: self.restored_parameters(frame),
                ..self.original(host, frame.method, line, host)
            })),
            Candidates::One(chain) => {
                let restore = move |method: &MappedMethod| OriginalFrame {
                    is_synthesized: method.is_synthesized,
                    parameters: Some(method.parameters.clone()),
                    ..self.original(&method.class, &method.name, method.line_for(line), host)
                };
                Box::new(shown(chain.iter().rev(), synthesized).into_iter().map(restore))
            }
            Candidates::Unknown(chains) => {
                Box::new(once(self.any_of(frame, &chains, synthesized, host)))
            }
        })
    }

    /// The name and parameters of a frame whose class is not in the mapping. It may still take the
    /// program's types, and a class that the JVM makes for a lambda is named after its host.
    pub fn of_unmapped_class(&self, frame: ShrunkFrame) -> (String, Option<String>) {
        let (host, rest) = frame.class.split_at(frame.class.find("$$").unwrap_or(0));
        let host = self.original_names.get(host).map_or(host, |original| original);
        (format!("{host}{rest}.{}", frame.method), self.restored_parameters(frame))
    }

    fn restored_parameters(&self, frame: ShrunkFrame) -> Option<String> {
        signature::parameters(frame.descriptor, |class| Some(self.original_names.get(class)?))
    }

    /// The parameters of the one among these overloads that the frame is in.
    fn parameters_among(&self, frame: ShrunkFrame, overloads: &[&MappedMethod]) -> Option<String> {
        if let Ok(only) = overloads.iter().map(|it| &it.parameters).all_equal_value() {
            return Some(only.clone());
        }
        // R8 states a changed descriptor at only one of a method's ranges of lines.
        let changed = || overloads.iter().filter(|it| it.residual_descriptor.is_some());
        let stated =
            changed().find(|it| it.residual_descriptor.as_deref() == Some(frame.descriptor));
        stated.map(|it| it.parameters.clone()).or_else(|| {
            self.restored_parameters(frame).filter(|restored| {
                overloads.iter().any(|it| it.parameters == *restored)
                    && changed().all(|it| it.parameters != *restored)
            })
        })
    }

    /// Whether the frame may be in an inlined method that its line does not reveal.
    pub fn may_hide_inlined(&self, frame: ShrunkFrame) -> bool {
        let has_inlined = |chain: &Chain| chain.iter().filter(|m| !m.is_synthesized).count() > 1;
        matches!(self.candidates(frame), Candidates::Unknown(all) if all.iter().any(has_inlined))
    }

    /// If `callee` is an outline, the line that `caller` would be at had R8 left the code in it.
    pub fn line_without_outline(&self, caller: ShrunkFrame, callee: ShrunkFrame) -> Option<u32> {
        let outline = self.candidates(callee);
        let is_outline = |chain: &Chain| chain.iter().any(|method| method.is_outline);
        let first_line = match &outline {
            Candidates::One(chain) if is_outline(chain) => chain[0].lines.map(|[first, _]| first),
            Candidates::Unknown(chains) if chains.iter().all(is_outline) => None,
            _ => return None,
        };
        let Candidates::One(call) = self.candidates(caller) else { return Some(caller.line) };
        let line_at = |wanted: usize| {
            let mut lines = call.iter().flat_map(|method| &method.outline_lines);
            lines.find(|(line, _)| *line as usize == wanted).map(|&(_, own)| own)
        };
        // Where lines are dex pcs, R8 lists only the first of each range.
        let exact = (callee.line != 0).then(|| line_at(callee.line as usize)).flatten();
        Some(exact.or_else(|| line_at(first_line?)).unwrap_or(caller.line))
    }

    fn candidates(&self, ShrunkFrame { class, method, line, .. }: ShrunkFrame) -> Candidates<'_> {
        let Some(methods) = self.classes.get(class).and_then(|class| class.methods.get(method))
        else {
            return Candidates::Unlisted;
        };
        // Inlined calls share their lines with their callers, which follow them.
        let is_inlined = |inner: &MappedMethod, outer: &MappedMethod| {
            inner.lines.is_some() && inner.lines == outer.lines && outer.original_first.is_some()
        };
        let chains = Vec::from_iter(methods.chunk_by(is_inlined));
        if line == 0 {
            return Candidates::Unknown(chains);
        }
        let covers = |[first, last]: [usize; 2]| (first..=last).contains(&(line as usize));
        let covering = chains.iter().copied().filter(|chain| chain[0].lines.is_some_and(covers));
        let unnumbered = chains.iter().copied().filter(|chain| chain[0].lines.is_none());
        let mut choices = [covering.collect(), unnumbered.collect::<Vec<_>>()].into_iter();
        match choices.find(|choice| !choice.is_empty()) {
            Some(only) if only.len() == 1 => Candidates::One(only[0]),
            several => Candidates::Unknown(several.unwrap_or(chains)),
        }
    }

    /// One frame for all that it could be. Inlined calls are unknown then.
    fn any_of(
        &self,
        frame: ShrunkFrame,
        chains: &[Chain],
        synthesized: Synthesized,
        host: &str,
    ) -> OriginalFrame {
        let outermost = chains.iter().map(|chain| shown(chain.iter().rev(), synthesized)[0]);
        let methods = shown(outermost, synthesized);
        let names = methods.iter().map(|m| (&*m.class, &*m.name)).sorted().dedup().collect_vec();
        let mut original = self.original(names[0].0, names[0].1, 0, host);
        original.is_synthesized = methods.iter().all(|method| method.is_synthesized);
        if names.len() == 1 {
            original.parameters = self.parameters_among(frame, &methods);
        }
        if names.iter().any(|(class, _)| self.file_of(class, host) != original.file) {
            original.file.clear();
        }
        for pair in names.windows(2).take(MAX_CANDIDATES - 1) {
            let ((last_class, _), (class, name)) = (pair[0], pair[1]);
            original.name +=
                &if class == last_class { format!("|{name}") } else { format!("|{class}.{name}") };
        }
        if names.len() > MAX_CANDIDATES {
            original.name.extend(['|', ELLIPSIS]);
        }
        original
    }

    fn original(&self, class: &str, method: &str, line: u32, host: &str) -> OriginalFrame {
        let (name, file) = (format!("{class}.{method}"), self.file_of(class, host));
        OriginalFrame { name, parameters: None, file, line, is_synthesized: false }
    }

    /// The source file of `class`, or empty for none. `host` is the class that now holds the code.
    fn file_of(&self, class: &str, host: &str) -> String {
        let (package, name) = class.split_at(class.rfind('.').map_or(0, |dot| dot + 1));
        // The Compose compiler keeps a file's constant lambdas in a class of this name.
        let name = name.strip_prefix("ComposableSingletons$").unwrap_or(name);
        let outer = name.split('$').find(|part| !part.is_empty()).unwrap_or(name);
        if let Some(file) =
            self.files.get(class).or_else(|| self.files.get(&format!("{package}{outer}")))
        {
            return file.clone();
        }
        // Kotlin puts the functions of `Name.kt` in the class `NameKt`.
        if let Some(stem) = outer.strip_suffix("Kt").filter(|stem| !stem.is_empty()) {
            return format!("{stem}.kt");
        }
        let host_is_kotlin = self.files.get(host).is_some_and(|file| file.ends_with(".kt"));
        format!("{outer}.{}", if host_is_kotlin { "kt" } else { "java" })
    }
}

enum Candidates<'a> {
    /// The method kept its name and its lines.
    Unlisted,
    One(Chain<'a>),
    /// The frame's line does not choose among these, of which there is at least one.
    Unknown(Vec<Chain<'a>>),
}

/// Leaves out hidden methods, unless there are no others.
fn shown<'a>(
    methods: impl Iterator<Item = &'a MappedMethod>,
    how: Synthesized,
) -> Vec<&'a MappedMethod> {
    let mut methods = Vec::from_iter(methods);
    if how == Synthesized::Hidden && methods.iter().any(|method| !method.is_synthesized) {
        methods.retain(|method| !method.is_synthesized);
    }
    methods
}

impl MappedMethod {
    /// `line` is in `self.lines`, if there are any.
    fn line_for(&self, line: u32) -> u32 {
        let original = match (self.original_first, self.original_last, self.lines) {
            (None, ..) => return line,
            (Some(first), Some(last), Some([start, _])) => {
                first.saturating_add(line as usize - start).min(last)
            }
            (Some(first), ..) => first,
        };
        original.try_into().unwrap_or(0)
    }
}
