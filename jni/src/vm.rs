//! The process's JVM, which gives each thread its JNI and JVMTI environments.

use std::cell::Cell;
use std::sync::OnceLock;

use jni_sys::{JNI_OK, JNI_VERSION_1_6, JNIInvokeInterface__1_2, jint};

use crate::env::Env;

/// A `JavaVM`, which points to its functions. Only the JVM makes one, and it is never freed.
#[repr(transparent)]
pub struct Vm(Cell<&'static JNIInvokeInterface__1_2>);

// SAFETY: JNI lets any thread use the JVM, and nothing here writes to it.
unsafe impl Sync for Vm {}

/// An environment that the JVM gives out.
///
/// # Safety
/// `GetEnv` must give a pointer to a `Self` for `VERSION`.
pub unsafe trait Interface {
    const VERSION: jint;
}

// SAFETY: that is a version of JNI.
unsafe impl Interface for Env {
    const VERSION: jint = JNI_VERSION_1_6;
}

static VM: OnceLock<&Vm> = OnceLock::new();

impl Vm {
    /// Call first from each function that the JVM looks up in this library.
    pub fn remember(&'static self) {
        VM.get_or_init(|| self);
    }

    pub fn get() -> Option<&'static Self> {
        VM.get().copied()
    }

    /// Runs `action` with the calling thread's environment, if the JVM gives it one of that kind.
    pub fn with_interface<I: Interface, T>(&self, action: impl FnOnce(&I) -> T) -> Option<T> {
        let mut interface: Option<&I> = None;
        let (vm, room) = (self.0.as_ptr().cast(), (&raw mut interface).cast());
        // SAFETY: the call writes null or a pointer to an `I`, which lasts while the thread is attached.
        let code = unsafe { (self.0.get().GetEnv)(vm, room, I::VERSION) };
        interface.filter(|_| code == JNI_OK).map(action)
    }

    /// An address of code in the JVM's own library.
    pub fn address_in_library(&self) -> usize {
        self.0.get().GetEnv as usize
    }
}
