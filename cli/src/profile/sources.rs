//! Says what each frame is in the source: one function, and one more for each inlined call.

use super::Function;
use super::merge::{MergedTraces, RawFrame};
use crate::java::{signature, stable_names};
use crate::symbols::Binaries;
use crate::symbols::mapping::ShrunkFrame;
use crate::text::{file_name, printable};

#[derive(Clone)]
pub struct Source {
    pub function: Function,
    pub file: String,
    pub line: u32,
    pub kind: SourceKind,
    /// A Java method's, as the trace has it; empty if unknown.
    descriptor: String,
    /// The types that a Java method takes, as in `java.lang.String,int[]`.
    parameters: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SourceKind {
    /// In a module.
    Native,
    /// In no module, and with no name.
    Address,
    /// A Java method, even one whose name is unknown.
    Java,
    /// Code that the JVM generated, and that is no method.
    JavaStub,
    /// A remark on the stack, or a frame that another tracer named.
    Other,
}

impl Source {
    pub fn bare(name: String, module: &str) -> Self {
        let kind = if module.is_empty() { SourceKind::Other } else { SourceKind::Native };
        let function = Function { name, module: module.into() };
        let (file, line, descriptor, parameters) = Default::default();
        Self { function, file, line, kind, descriptor, parameters }
    }

    /// A Java method is in no module, so that it is one function however it was run.
    pub fn java(name: String, parameters: Option<String>, file: String, line: u32) -> Self {
        Self { file, line, kind: kind_among_java(&name), parameters, ..Self::bare(name, "") }
    }

    /// What to look up in a mapping, if this is Java.
    pub fn shrunk(&self) -> Option<ShrunkFrame<'_>> {
        ShrunkFrame::new(&self.function.name, &self.descriptor, self.line)
            .filter(|_| self.kind == SourceKind::Java)
    }

    /// Gives a Java method the name that reports show, which a mapping would no longer know.
    pub fn settle_java_name(&mut self, shows_parameters: bool) {
        let parts = self.function.name.rsplit_once('.').filter(|_| self.kind == SourceKind::Java);
        let Some((class, method)) = parts else { return };
        let stable_class = stable_names::class(class);
        if stable_class != class {
            self.file = stable_names::file(&self.file, &stable_class);
        }
        let parameters = self.parameters.as_deref().filter(|_| shows_parameters);
        let parameters =
            parameters.map(|it| signature::shown(it, &stable_class)).unwrap_or_default();
        self.function.name = format!("{stable_class}.{}{parameters}", stable_names::method(method));
    }
}

/// The tracers of Java put in brackets what is not a method's name.
fn kind_among_java(name: &str) -> SourceKind {
    match name {
        "[unnamed Java method]" | "[unknown Java stack]" | "[DEDUPED]" => SourceKind::Java,
        _ if name.starts_with("[Java walk failed") => SourceKind::Other,
        // ART's stubs have plain symbols.
        _ if name.starts_with('[') || !name.contains('.') => SourceKind::JavaStub,
        _ => SourceKind::Java,
    }
}

/// By frame.
pub fn of_all(merged: &MergedTraces) -> Vec<Vec<Source>> {
    merged.frames.values.iter().map(|frame| of(frame, &merged.binaries)).collect()
}

/// Outermost first, and never none.
fn of(frame: &RawFrame, binaries: &Binaries) -> Vec<Source> {
    let (binary, address, probe) = match frame {
        RawFrame::Named(name) => return vec![Source::bare(name.clone(), "")],
        RawFrame::Address(address) => {
            let bare = Source::bare(format!("{address:#x}"), "");
            return vec![Source { kind: SourceKind::Address, ..bare }];
        }
        RawFrame::Java { method, descriptor, file, line } => {
            let parameters = signature::parameters(descriptor, |_| None);
            let source = Source::java(method.clone(), parameters, file.clone(), *line);
            return vec![Source { descriptor: descriptor.clone(), ..source }];
        }
        RawFrame::Code { binary, address, probe } => (&binaries.list[*binary], address, probe),
    };
    let module = printable(&binary.module.path);
    let found = binary.symbols[probe].as_deref().unwrap_or_default();
    if found.is_empty() {
        let start = binary.module.function_at(*probe).unwrap_or(*address);
        return vec![Source::bare(format!("{}+{start:#x}", file_name(&module)), &module)];
    }
    let sources = found.iter().map(|found| {
        let (name, file, line) = (printable(&found.function), printable(&found.file), found.line);
        if binary.holds_java() && name.contains('.') {
            Source::java(name, None, file, line)
        } else {
            Source { file, line, ..Source::bare(name, &module) }
        }
    });
    sources.collect()
}
