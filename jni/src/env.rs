//! The few JNI calls that the natives make.

use std::ffi::{CStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use jni_sys::{JNIEnv, JNINativeInterface__1_2, JNINativeMethod, jobject, jsize};
use stackbeat::Error;

/// The calling thread's environment, as a native method gets it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Env(*mut JNIEnv);

/// A reference from the JVM that is not null, of the type that its use says.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Object(pub jobject);

impl Default for Object {
    /// Null, for a method that throws.
    fn default() -> Self {
        Self(std::ptr::null_mut())
    }
}

pub enum Exception {
    /// The JVM has thrown one already.
    Pending,
    New(&'static CStr, String),
}

impl Exception {
    pub fn illegal_state(message: impl Into<String>) -> Self {
        Self::New(c"java/lang/IllegalStateException", message.into())
    }
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        use Error::*;
        let class = match error {
            Output { .. } | RingFile { .. } => c"java/io/IOException",
            NoAnswer(_) | HiddenWait(_) => c"java/util/concurrent/TimeoutException",
            AlreadyRunning
            | NotRunning
            | RingInUse
            | InCallback
            | HangCaptureAttached
            | LoggerTaken
            | NoSuchBuffer
            | System { .. } => c"java/lang/IllegalStateException",
            _ => c"java/lang/IllegalArgumentException",
        };
        Self::New(class, error.to_string())
    }
}

/// JNI's encoding: each UTF-16 unit on its own, and no zero byte but the last.
fn modified_utf8(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for unit in text.encode_utf16() {
        let [high, middle, low] =
            [unit >> 12, unit >> 6 & 0x3f, unit & 0x3f].map(|bits| bits as u8);
        match unit {
            1..0x80 => bytes.push(unit as u8),
            0 | 0x80..0x800 => bytes.extend([0xc0 | middle, 0x80 | low]),
            _ => bytes.extend([0xe0 | high, 0x80 | middle, 0x80 | low]),
        }
    }
    bytes.push(0);
    bytes
}

impl Env {
    /// # Safety
    /// `raw` must be the calling thread's environment.
    pub unsafe fn from_raw(raw: *mut JNIEnv) -> Self {
        Self(raw)
    }

    fn table(&self) -> &JNINativeInterface__1_2 {
        // SAFETY: every JVM's table has this version's functions.
        unsafe { &(**self.0).v1_2 }
    }

    /// Runs the body of a native method. An error or a panic becomes an exception.
    pub fn guarded<T: Default>(self, body: impl FnOnce() -> Result<T, Exception>) -> T {
        let panicked =
            |_| Err(Exception::New(c"java/lang/InternalError", "Stackbeat panicked".into()));
        catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked).unwrap_or_else(|exception| {
            if let Exception::New(class, message) = exception
                && let Ok(class) = self.class(class)
            {
                // SAFETY: the class is a throwable, and the message is terminated.
                unsafe {
                    (self.table().ThrowNew)(
                        self.0,
                        class.0,
                        modified_utf8(&message).as_ptr().cast(),
                    )
                };
            }
            T::default()
        })
    }

    fn checked(self, object: jobject) -> Result<Object, Exception> {
        // SAFETY: it takes only the environment.
        let has_thrown = unsafe { (self.table().ExceptionCheck)(self.0) };
        if has_thrown { Err(Exception::Pending) } else { Ok(Object(object)) }
    }

    fn class(self, name: &CStr) -> Result<Object, Exception> {
        // SAFETY: the name is terminated.
        self.checked(unsafe { (self.table().FindClass)(self.0, name.as_ptr()) })
    }

    /// # Safety
    /// Each function must have its method's signature.
    pub unsafe fn register(
        self,
        class: &CStr,
        methods: &[JNINativeMethod],
    ) -> Result<(), Exception> {
        let class = self.class(class)?;
        // SAFETY: the caller vouches for the methods.
        unsafe {
            (self.table().RegisterNatives)(
                self.0,
                class.0,
                methods.as_ptr(),
                methods.len() as jsize,
            )
        };
        self.checked(class.0).map(drop)
    }

    /// # Safety
    /// `array` must be a `byte[]`.
    pub unsafe fn bytes(self, array: Object) -> Vec<u8> {
        // SAFETY: the caller vouches for the array, and the buffer has its length.
        unsafe {
            let length = (self.table().GetArrayLength)(self.0, array.0);
            let mut bytes = vec![0_u8; length as usize];
            (self.table().GetByteArrayRegion)(
                self.0,
                array.0,
                0,
                length,
                bytes.as_mut_ptr().cast(),
            );
            let _ = self.checked(array.0);
            bytes
        }
    }

    /// # Safety
    /// `array` must be a `byte[]`.
    pub unsafe fn path(self, array: Object) -> PathBuf {
        // SAFETY: the caller vouches for it.
        OsString::from_vec(unsafe { self.bytes(array) }).into()
    }

    /// A new `byte[]`.
    pub fn byte_array(self, bytes: &[u8]) -> Result<Object, Exception> {
        let length = bytes.len() as jsize;
        // SAFETY: the array is new, and has the length of the bytes.
        unsafe {
            let array = self.checked((self.table().NewByteArray)(self.0, length))?;
            (self.table().SetByteArrayRegion)(self.0, array.0, 0, length, bytes.as_ptr().cast());
            self.checked(array.0)
        }
    }
}
