//! Finds a HotSpot JVM in this process, and learns its layout from the tables that it exports for
//! debuggers.

mod layout;
mod tables;

use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use stackbeat_sampler::unwind::hotspot::layout::Layout;
use stackbeat_sampler::unwind::hotspot::threads;
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::unwind::{OwnMemory, loader};
use stackbeat_sampler::{Notice, Sampler, sys};

use tables::{Library, VmStructs};

/// Whether the JVM may have compiled code already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AttachTime {
    Early,
    Late,
}

/// What [`attach`] found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attached {
    NoJvm,
    /// It is another JVM, or a release that we do not know.
    UnknownLayout,
    Exact,
    /// Some code has, or will have, lines and inlined methods only at its safepoints.
    Coarse,
}

impl Attached {
    /// What the trace's reader should be told.
    pub fn warning(self) -> Option<&'static str> {
        match self {
            Self::NoJvm | Self::Exact => None,
            Self::UnknownLayout => Some(
                "this JVM's frames cannot be read in a handler, so its generated code has no names; \
                 that needs HotSpot 8, or 11 to 25, on x86_64 or arm64",
            ),
            Self::Coarse => Some(
                "Java code compiled before Stackbeat attached, or with -XX:-DebugNonSafepoints, has \
                 coarser lines and may lack inlined methods",
            ),
        }
    }
}

static CHECKS_HANDLERS: AtomicBool = AtomicBool::new(false);

/// Whether a HotSpot of any release has been found that complains of any fault handler but its own.
pub(crate) fn checks_handlers() -> bool {
    CHECKS_HANDLERS.load(Relaxed)
}

/// Lets walks go through Java frames, if `address` lies in a HotSpot JVM that has read its options.
/// `launch::learn_process` comes first.
pub fn attach(address: u64, when: AttachTime) -> Attached {
    static IS_COARSE: AtomicBool = AtomicBool::new(false);
    if Layout::get().is_none() {
        let buffer = &mut [0; 1024];
        let Some(path) = jvm_library_at(address, buffer) else { return Attached::NoJvm };
        let library = Library::loaded(path).filter(|_| Isa::HOST != Isa::Arm);
        let tables = library.and_then(|library| VmStructs::of(&library));
        CHECKS_HANDLERS.store(tables.as_ref().is_some_and(VmStructs::checks_jni), Relaxed);
        let Some(is_coarse) = tables.and_then(|tables| learn(&tables, when)) else {
            return Attached::UnknownLayout;
        };
        IS_COARSE.fetch_or(is_coarse, Relaxed);
    }
    // SAFETY: it only looks up a limit.
    threads::learn_key(unsafe { libc::sysconf(libc::_SC_THREAD_KEYS_MAX) }.clamp(0, 1024) as u32);
    if IS_COARSE.load(Relaxed) { Attached::Coarse } else { Attached::Exact }
}

/// The path of the library that holds `address`, if that is HotSpot or a part of OpenJ9.
fn jvm_library_at(address: u64, buffer: &mut [u8]) -> Option<&CStr> {
    // Unlike `dladdr`, this takes no lock in the many processes that have no JVM.
    let memory = &mut OwnMemory::default();
    let length = loader::find(memory, address)?.name(memory, buffer)?.len();
    let path = CStr::from_bytes_until_nul(buffer.get(..=length)?).ok()?;
    let name = path.to_bytes().rsplit(|&byte| byte == b'/').next()?;
    (!cfg!(target_os = "android") && (name == b"libjvm.so" || name.starts_with(b"libj9")))
        .then_some(path)
}

/// Returns whether lines are coarse.
fn learn(tables: &VmStructs, when: AttachTime) -> Option<bool> {
    let layout = tables.layout()?;
    let (records_all_places, is_default) = tables.flag("DebugNonSafepoints")?;
    if let Some(sampler) = Sampler::enter().filter(|sampler| sampler.is_read_by_recorder()) {
        sampler.post(Notice::Jvm, layout.words(), b"");
    }
    let memory = sys::map(size_of::<Layout>(), None).ok()? as *mut Layout;
    // SAFETY: the memory is new and never freed, and the library is never closed. The option is a
    // boolean that each compilation reads once, as it begins.
    unsafe {
        memory.write(layout);
        (*memory).publish();
        let was_on = records_all_places.read_volatile();
        if is_default {
            records_all_places.write_volatile(true);
        }
        Some(!was_on && (when == AttachTime::Late || !is_default))
    }
}
