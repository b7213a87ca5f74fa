//! Turns one frame of compiled Java code into its methods, and finds its caller where there is no CFI.
//!
//! The method is the one that the frame itself points to, never the one that owns the address. That
//! stays right where methods share their code, and where the JIT has since reused the address.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use stackbeat_sampler::unwind::cfi::Row;
use stackbeat_sampler::unwind::{CallFrame, Registry};
use stackbeat_sampler::{Nanos, ensure, now_ns};

use super::art_method::ArtMethod;
use super::code_info::{Bounds, CodeInfo, MethodRef, Scope};
use super::code_search::code_before;
use super::inlining::{DexFiles, name_hash};
use super::quick_frame::{self, FrameStage};
use super::{JavaMethod, position};
use crate::tracee::ThreadImage;

/// Past this many entries, a cache starts again.
const MAX_CACHED: usize = 7000;
const MAX_RECENT: usize = 128;
/// The most that a call of a C function puts below a frame.
const LONGEST_ARGUMENTS: u64 = 512;

/// What is known of a frame's code before its `CodeInfo` is read.
pub struct CodeOrigin {
    /// Tells the code from all other that has been at its address. The JIT's has none unless ART
    /// listed it before the stack was taken.
    pub owner: Option<u64>,
    pub is_jit: bool,
    /// Holds the `CodeInfo`.
    pub data: Range<u64>,
    /// From CFI: where the method's code starts, and the size of the frame at this instruction.
    pub cfi: Option<(u64, u64)>,
}

/// A frame of compiled code that a walk asks about.
#[derive(Clone, Copy)]
pub struct FrameQuery<'a> {
    pub registry: &'a dyn Registry,
    pub thread: &'a ThreadImage<'a>,
    pub frame: CallFrame,
    pub origin: &'a CodeOrigin,
}

/// One method at one address.
pub struct CompiledSite {
    /// The innermost first.
    pub frames: Vec<u64>,
    /// Hashes of the outermost method's name, and of the name that the innermost is calling.
    pub name: u64,
    pub calls: Option<u64>,
    /// Nothing proves that the code is still what ran, so the caller must agree.
    pub caller_must_agree: bool,
    /// The interpreter began this call of the method, and may still have a frame for it.
    pub has_taken_over: bool,
    /// It lacks a line or inlined methods that its stack map should have given.
    pub is_damaged: bool,
    code: Option<CodeInfo>,
    owner: Option<u64>,
    dex_listed_ns: Nanos,
}

#[derive(Default)]
pub struct CompiledFrame {
    /// `None` if nothing tells the method.
    pub site: Option<Arc<CompiledSite>>,
    /// The way to the caller, where there is no CFI.
    pub row: Option<Row>,
    /// The code is no method, and has no frame.
    pub is_trampoline: bool,
    /// The code is gone, and the row is from an earlier look at it.
    pub has_vanished: bool,
}

#[derive(Clone, Copy)]
enum CompiledCode {
    Method(CodeInfo, FrameStage),
    /// Between two methods, where ART's linker puts jumps and read barriers.
    Trampoline,
    Unreadable,
}

/// A value that may be the `ArtMethod` of the frame's code.
#[derive(Clone, Copy)]
struct Candidate {
    address: u64,
    /// Otherwise it may be stale, and counts only if calls of it go to this code.
    is_certain: bool,
    /// `None` if it cannot be read.
    code: Option<CodeInfo>,
}

#[derive(Default)]
pub struct CompiledFrames {
    /// By address: the owner, when it was read, and what.
    code: HashMap<u64, (Option<u64>, Nanos, CompiledCode)>,
    /// By address and `ArtMethod`.
    sites: HashMap<(u64, u64), Arc<CompiledSite>>,
    /// An `ArtMethod` keeps its meaning only while no dex file comes or goes.
    dex_changes: u64,
    /// The JIT code that was last named, the newest last, and for each its `ArtMethod`.
    recent: VecDeque<(CodeInfo, u64)>,
    /// New code was met that serves only to take over a running loop. ART frees that first.
    pub has_met_passing_code: bool,
}

impl CompiledFrames {
    pub fn describe(&mut self, dex: &mut DexFiles, query: FrameQuery) -> CompiledFrame {
        let FrameQuery { thread, frame, origin, .. } = query;
        let mut found = self.read(dex, query);
        // A class loader takes its code and its names along, but the frame's size may be known.
        if origin.owner.is_none() && found.site.is_none() && found.row.is_none() {
            let (address, method) = (frame.address_in_code(), thread.slot(dex.tracee, frame.sp));
            let mut known =
                self.recent.iter().filter(|(code, _)| (code.start..code.end).contains(&address));
            let code = known.rfind(|(_, known_method)| Some(*known_method) == method);
            found.row = code.map(|(code, _)| quick_frame::row(code, FrameStage::Whole, 0));
            found.has_vanished = true;
        }
        found
    }

    fn read(&mut self, dex: &mut DexFiles, query: FrameQuery) -> CompiledFrame {
        let FrameQuery { thread, frame, origin, .. } = query;
        if std::mem::replace(&mut self.dex_changes, dex.list.changes) != dex.list.changes {
            self.sites.clear();
        }
        let isa = dex.tracee.isa;
        let try_slot = |this: &mut Self, dex: &mut DexFiles, code, slot, is_certain| {
            let address = thread.slot(dex.tracee, slot)?;
            this.site(dex, query, Candidate { address, is_certain, code })
        };
        let (code, stage) = match self.code_at(dex, query) {
            CompiledCode::Method(code, stage) => (code, stage),
            CompiledCode::Trampoline if !frame.is_return && origin.owner.is_some() => {
                let row = Some(quick_frame::frameless_row(isa, frame.pc));
                return CompiledFrame { row, is_trampoline: true, ..CompiledFrame::default() };
            }
            // Whatever became of its code, a caller's frame begins with its method.
            _ if frame.is_return => {
                let site = try_slot(self, dex, None, frame.sp, true);
                return CompiledFrame { site, ..CompiledFrame::default() };
            }
            _ => return CompiledFrame::default(),
        };

        let keeps_method = frame.is_return || code.has_safepoints() || code.is_jni_stub();
        let is_certain = stage == FrameStage::Whole && keeps_method;
        let mut extra_bytes = 0;
        let mut site = match (stage, origin.cfi) {
            (FrameStage::Entering(_), _) => None,
            _ if code.frame_bytes == 0 => None,
            (_, Some((_, bytes))) | (FrameStage::Leaving(bytes), None) => {
                let slot = frame.sp.wrapping_add(bytes).wrapping_sub(code.frame_bytes);
                try_slot(self, dex, Some(code), slot, is_certain)
            }
            (_, None) => {
                let reach = if is_certain { LONGEST_ARGUMENTS } else { 0 };
                (0..=reach).step_by(isa.word_bytes() as usize).find_map(|bytes| {
                    let is_certain = is_certain && (bytes == 0 || code.is_jni_stub());
                    let slot = frame.sp.wrapping_add(bytes);
                    let site = try_slot(self, dex, Some(code), slot, is_certain)?;
                    extra_bytes = bytes;
                    Some(site)
                })
            }
        };
        // Only a frame that was found whole shows the stage, or that unlisted code is what ran.
        let is_in_doubt = match stage {
            FrameStage::Unknown => site.is_none(),
            _ => site.is_none() && is_certain && (origin.owner.is_none() || code.is_jni_stub()),
        };
        if site.is_none()
            && let Some(address) = thread.register_in(frame, isa, quick_frame::method_register(isa))
        {
            let is_certain = matches!(stage, FrameStage::Entering(_)) && origin.owner.is_some();
            site = self.site(dex, query, Candidate { address, is_certain, code: Some(code) });
        }
        let needs_row = origin.cfi.is_none() && !is_in_doubt;
        let row = needs_row.then(|| quick_frame::row(&code, stage, extra_bytes));
        CompiledFrame { site, row, ..CompiledFrame::default() }
    }

    fn code_at(&mut self, dex: &mut DexFiles, query: FrameQuery) -> CompiledCode {
        let FrameQuery { frame, origin, .. } = query;
        let address = frame.address_in_code();
        if let Some(&(owner, read_ns, code)) = self.code.get(&address)
            && owner == origin.owner
            && (owner.is_some() || read_ns > dex.time_ns)
        {
            return code;
        }
        let (memory, read_ns) = (&mut *dex.tracee, now_ns());
        let bounds = Bounds { layout: dex.layout, isa: memory.isa, data: origin.data.clone() };
        let found = match origin.cfi {
            Some((start, _)) => CodeInfo::at(memory, &bounds, start).filter(|it| address < it.end),
            None => code_before(memory, &bounds, address),
        };
        let code = match found {
            Some(code) if address < code.end && frame.is_return => {
                CompiledCode::Method(code, FrameStage::Whole)
            }
            Some(code) if address < code.end => {
                CompiledCode::Method(code, FrameStage::at(memory, &code, address))
            }
            _ if quick_frame::is_trampoline(memory, bounds.isa, address) => {
                CompiledCode::Trampoline
            }
            _ => CompiledCode::Unreadable,
        };
        if self.code.len() == MAX_CACHED {
            self.code.clear();
        }
        self.code.insert(address, (origin.owner, read_ns, code));
        code
    }

    fn site(
        &mut self,
        dex: &mut DexFiles,
        query: FrameQuery,
        candidate: Candidate,
    ) -> Option<Arc<CompiledSite>> {
        let (origin, code) = (query.origin, candidate.code);
        let key = (query.frame.address_in_code(), candidate.address);
        let known =
            self.sites.get(&key).filter(|site| (site.code, site.owner) == (code, origin.owner));
        if let Some(site) = known {
            return (site.dex_listed_ns <= dex.time_ns).then(|| Arc::clone(site));
        }
        let site = Arc::new(CompiledSite::read(dex, query, candidate)?);
        if self.sites.len() == MAX_CACHED {
            self.sites.clear();
        }
        if let Some(code) = code.filter(|code| origin.is_jit && code.has_safepoints())
            && !self.recent.contains(&(code, candidate.address))
        {
            self.recent.drain(..self.recent.len().saturating_sub(MAX_RECENT - 1));
            self.recent.push_back((code, candidate.address));
            self.has_met_passing_code |= site.has_taken_over;
        }
        // The collector may have been moving a class, so a failure need not last.
        if !site.is_damaged {
            self.sites.insert(key, Arc::clone(&site));
        }
        Some(site)
    }
}

impl CompiledSite {
    /// `None` if the candidate is not the method of this code.
    #[inline(never)]
    fn read(dex: &mut DexFiles, query: FrameQuery, candidate: Candidate) -> Option<Self> {
        const NOWHERE: Scope = Scope { method: MethodRef::Compiled, dex_pc: None };
        let (FrameQuery { registry, frame, origin, .. }, code) = (query, candidate.code);
        let outer = ArtMethod::at(dex.tracee, dex.layout, candidate.address)?;
        let is_entry = code.is_some_and(|code| code.start == outer.entry);
        let is_of_kind = code.is_none_or(|code| code.is_jni_stub() == outer.is_native);
        ensure!(is_entry || (candidate.is_certain && is_of_kind));

        dex.newest_ns = Nanos::ZERO;
        let scopes = code.and_then(|code| position::scopes_at(dex.tracee, &code, frame));
        let mut is_damaged = scopes.is_none();
        let scopes = scopes.unwrap_or_else(|| vec![NOWHERE]);
        let mut running = dex.running(outer.dex, outer.index, scopes[0].dex_pc).or_else(|| {
            is_damaged = true;
            dex.running(outer.dex, outer.index, None)
        })?;
        let counts = running.registers.zip(code.map(|code| code.dex_registers));
        ensure!(is_entry || counts.is_none_or(|(wanted, found)| wanted == found));

        let (name, mut frames) = (name_hash(&running.method), vec![running.method.frame(registry)]);
        for &scope in &scopes[1..] {
            let inlined = dex.inlined(&outer, &running, scope).filter(|_| !is_damaged);
            let Some(inlined) = inlined else {
                frames.push(JavaMethod::unnamed().frame(registry));
                (is_damaged, running.calls) = (true, None);
                break;
            };
            running = inlined;
            frames.push(running.method.frame(registry));
        }
        frames.reverse();
        let caller_must_agree = origin.owner.is_none() && !is_entry;
        // Damage in code that nothing vouches for most likely means that the code is another method's.
        (!(caller_must_agree && is_damaged && code.is_some())).then_some(Self {
            frames,
            name,
            calls: running.calls.as_ref().map(name_hash),
            caller_must_agree,
            has_taken_over: code.is_some_and(|code| origin.is_jit && code.takes_over(dex.tracee)),
            is_damaged,
            code,
            owner: origin.owner,
            dex_listed_ns: dex.newest_ns,
        })
    }
}
