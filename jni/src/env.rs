//! The few JNI calls that the natives make.
//!
//! Only the JVM makes an [`Env`], or a reference that is passed with one. Each reference has a Rust
//! type for its class, which the JVM checks as a [`Method`] is registered. So holding one is proof
//! enough for the calls here, and the natives are safe code.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_void};
use std::ptr::{NonNull, null};

use jni_sys::{
    _jobject, JNI_OK, JNIEnv, JNINativeInterface__1_2, JNINativeMethod, jint, jlong, jobject, jsize,
};

use crate::exception::Exception;

/// The calling thread's `JNIEnv`, which points to the JVM's functions. The JVM may change that pointer.
#[repr(transparent)]
pub struct Env(Cell<&'static JNINativeInterface__1_2>);

/// The class that a static method is called on.
#[repr(transparent)]
pub struct Class(NonNull<_jobject>);

/// A `byte[]` or null, valid until the native method returns.
#[derive(Default)]
#[repr(transparent)]
pub struct ByteArray(Option<NonNull<_jobject>>);

/// A `Runnable` or null, valid until the native method returns.
#[repr(transparent)]
pub struct Runnable(jobject);

/// A `Thread` or null, valid until the native method returns.
#[repr(transparent)]
pub struct Thread(Option<NonNull<_jobject>>);

/// A reference to a `Runnable` that does not keep it, or its class loader, alive. It is never deleted.
pub struct WeakRunnable(jobject);

// SAFETY: JNI lets any thread use a weak global reference.
unsafe impl Send for WeakRunnable {}

/// A type that the JVM passes to native methods, or takes from them.
///
/// # Safety
/// `Self` must be how JNI represents the Java type that `SIGNATURE` names.
pub unsafe trait JavaType {
    const SIGNATURE: &str;
}

macro_rules! java_types {
    ($($type:ty = $signature:literal),*) => {$(
        // SAFETY: these are the pairs of JNI's specification.
        unsafe impl JavaType for $type {
            const SIGNATURE: &str = $signature;
        }
    )*};
}

java_types! {
    () = "V", bool = "Z", jint = "I", jlong = "J", f64 = "D", ByteArray = "[B",
    Runnable = "Ljava/lang/Runnable;", Thread = "Ljava/lang/Thread;"
}

/// A static native method.
pub struct Method {
    name: &'static CStr,
    signature: CString,
    function: *mut c_void,
}

impl Method {
    /// # Safety
    /// `function` must take an `&Env`, a [`Class`] and the types that `arguments` name, and return `R`.
    pub unsafe fn new<R: JavaType>(
        name: &'static CStr,
        arguments: &[&str],
        function: *mut c_void,
    ) -> Self {
        let signature = CString::new(format!("({}){}", arguments.concat(), R::SIGNATURE));
        Self { name, signature: signature.unwrap_or_default(), function }
    }
}

impl Env {
    fn table(&self) -> &'static JNINativeInterface__1_2 {
        self.0.get()
    }

    fn raw(&self) -> *mut JNIEnv {
        self.0.as_ptr().cast()
    }

    /// Checked JNI complains of a call that follows another without this.
    fn check_exception(&self) -> Result<(), Exception> {
        // SAFETY: the call takes only the environment.
        let has_thrown = unsafe { (self.table().ExceptionCheck)(self.raw()) };
        if has_thrown { Err(Exception::Pending) } else { Ok(()) }
    }

    fn find_class(&self, name: &CStr) -> Result<jobject, Exception> {
        // SAFETY: the name is terminated.
        let class = unsafe { (self.table().FindClass)(self.raw(), name.as_ptr()) };
        self.check_exception().map(|()| class)
    }

    /// Makes the exception pending, unless one is already.
    pub fn throw(&self, exception: Exception) {
        let (class, message) = match exception {
            Exception::Pending => return,
            Exception::IllegalArgument(message) => (c"java/lang/IllegalArgumentException", message),
            Exception::IllegalState(message) => (c"java/lang/IllegalStateException", message),
            Exception::Io(message) => (c"java/io/IOException", message),
            Exception::Timeout(message) => (c"java/util/concurrent/TimeoutException", message),
            Exception::Internal(message) => (c"java/lang/InternalError", message),
        };
        let Ok(class) = self.find_class(class) else { return };
        let message = modified_utf8(&message);
        // SAFETY: each of those classes is a throwable, and the message is terminated.
        unsafe { (self.table().ThrowNew)(self.raw(), class, message.as_ptr().cast()) };
    }

    /// Fails unless the class declares each method, with the same signature.
    pub fn register(&self, class: &CStr, methods: &[Method]) -> Result<(), Exception> {
        let class = self.find_class(class)?;
        let methods = Vec::from_iter(methods.iter().map(|method| JNINativeMethod {
            name: method.name.as_ptr().cast_mut(),
            signature: method.signature.as_ptr().cast_mut(),
            fnPtr: method.function,
        }));
        let (first, count) = (methods.as_ptr(), methods.len() as jsize);
        // SAFETY: each `Method` has its function's signature, and its strings outlive the call.
        let code = unsafe { (self.table().RegisterNatives)(self.raw(), class, first, count) };
        self.check_exception()?;
        let refusal = || Exception::IllegalState("a native is refused".into());
        if code == JNI_OK { Ok(()) } else { Err(refusal()) }
    }

    /// A copy of the array's contents. Null is empty.
    pub fn read_bytes(&self, array: ByteArray) -> Result<Vec<u8>, Exception> {
        let Some(array) = array.0.map(NonNull::as_ptr) else { return Ok(Vec::new()) };
        // SAFETY: the array is a live `byte[]`, and the buffer has its length.
        let bytes = unsafe {
            let length = (self.table().GetArrayLength)(self.raw(), array);
            let mut bytes = vec![0_u8; length as usize];
            let buffer = bytes.as_mut_ptr().cast();
            (self.table().GetByteArrayRegion)(self.raw(), array, 0, length, buffer);
            bytes
        };
        self.check_exception().map(|()| bytes)
    }

    pub fn new_byte_array(&self, bytes: &[u8]) -> Result<ByteArray, Exception> {
        let length = bytes.len() as jsize;
        // SAFETY: the array is new, and has the length of the bytes.
        let array = unsafe {
            let array = (self.table().NewByteArray)(self.raw(), length);
            self.check_exception()?;
            (self.table().SetByteArrayRegion)(self.raw(), array, 0, length, bytes.as_ptr().cast());
            array
        };
        self.check_exception().map(|()| ByteArray(NonNull::new(array)))
    }

    /// Reads a `long` that `Thread` itself declares. It is 0 if there is no such field, or no thread.
    pub fn thread_field(&self, thread: Thread, name: &CStr) -> Result<jlong, Exception> {
        let (table, env) = (self.table(), self.raw());
        let class = self.find_class(c"java/lang/Thread")?;
        // SAFETY: the object is a live `Thread`, and the field a `long` of that class. The error for a
        // field that is missing is cleared before the next call.
        unsafe {
            let field = (table.GetFieldID)(env, class, name.as_ptr(), c"J".as_ptr());
            (table.ExceptionClear)(env);
            let thread = thread.0.filter(|_| !field.is_null());
            Ok(thread.map_or(0, |thread| (table.GetLongField)(env, thread.as_ptr(), field)))
        }
    }

    pub fn new_weak(&self, action: Runnable) -> WeakRunnable {
        // SAFETY: the reference is live, or null, which gives null.
        WeakRunnable(unsafe { (self.table().NewWeakGlobalRef)(self.raw(), action.0) })
    }

    /// Runs the action unless it has been collected, and discards what it throws.
    pub fn run(&self, action: &WeakRunnable) {
        let (table, env) = (self.table(), self.raw());
        // SAFETY: the reference is to a `Runnable`, and each result is checked before it is used.
        unsafe {
            let action = (table.NewLocalRef)(env, action.0);
            if action.is_null() {
                return;
            }
            let class = (table.GetObjectClass)(env, action);
            let run = (table.GetMethodID)(env, class, c"run".as_ptr(), c"()V".as_ptr());
            if !run.is_null() {
                (table.CallVoidMethodA)(env, action, run, null());
            }
            (table.ExceptionClear)(env);
        }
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
