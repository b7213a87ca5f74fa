//! Makes native methods of plain Rust functions.
//!
//! [`natives!`] converts each argument from its Java type and the result back, and turns an error or
//! a panic into an exception. So a body sees neither the environment nor a reference.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use jni_sys::{jint, jlong};
use stackbeat_sampler::{Nanos, Tid};

use crate::env::{ByteArray, Env, JavaType, Runnable, Thread, WeakRunnable};
use crate::exception::Exception;

/// Defines static native methods, each after its name in Java, and `methods`, which lists them. A
/// method's signature comes from its function's types, so the two cannot differ.
macro_rules! natives {
    ($($name:literal fn $function:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {
        pub fn methods() -> Vec<$crate::env::Method> {
            use $crate::calling::{FromJava, IntoJava, guarded};
            use $crate::env::{Class, Env, JavaType, Method};
            vec![$({
                fn $function($($argument: $type),*) $(-> $result)? $body

                #[allow(unused_parens, reason = "without a result, they are the unit type")]
                type Returned = <($($result)?) as IntoJava>::Java;

                extern "system" fn entry(env: &Env, _: Class, $($argument: <$type as FromJava>::Java),*) -> Returned {
                    guarded(env, || $function($(<$type>::from_java(env, $argument)?),*).into_java(env))
                }
                let arguments = [$(<$type as FromJava>::Java::SIGNATURE),*];
                // SAFETY: `entry` is declared with those very types.
                unsafe { Method::new::<Returned>($name, &arguments, entry as *mut _) }
            }),*]
        }
    };
}

pub(crate) use natives;

/// Runs the body of a native method. Java ignores the result of one that throws.
pub fn guarded<T: Default>(env: &Env, body: impl FnOnce() -> Result<T, Exception>) -> T {
    let panicked = |_| Err(Exception::Internal("Stackbeat panicked".into()));
    let outcome = catch_unwind(AssertUnwindSafe(body));
    outcome.unwrap_or_else(panicked).map_err(|exception| env.throw(exception)).unwrap_or_default()
}

/// What a native method can take.
pub trait FromJava: Sized {
    type Java: JavaType;
    fn from_java(env: &Env, java: Self::Java) -> Result<Self, Exception>;
}

/// What a native method can return.
pub trait IntoJava {
    type Java: JavaType + Default;
    fn into_java(self, env: &Env) -> Result<Self::Java, Exception>;
}

/// The address of HotSpot's own object for a `Thread`, which may be freed at any moment. It is 0
/// unless the thread is alive, and on a runtime that does not show it.
pub struct HotSpotPeer(pub jlong);
/// The same on ART.
pub struct ArtPeer(pub jlong);

macro_rules! from_java {
    ($($type:ty = |$env:pat_param, $value:ident: $java:ty| $conversion:expr;)*) => {$(
        impl FromJava for $type {
            type Java = $java;
            fn from_java($env: &Env, $value: $java) -> Result<Self, Exception> {
                $conversion
            }
        }
    )*};
}

from_java! {
    bool = |_, on: bool| Ok(on);
    jint = |_, number: jint| Ok(number);
    jlong = |_, number: jlong| Ok(number);
    f64 = |_, number: f64| Ok(number);
    Tid = |_, tid: jint| Ok(Tid(tid as u32));
    Nanos = |_, ns: jlong| Ok(Nanos(ns as u64));
    Duration = |_, ms: jlong| Ok(Duration::from_millis(ms.max(0) as u64));
    Vec<u8> = |env, array: ByteArray| env.read_bytes(array);
    List = |env, array: ByteArray| env.read_bytes(array).map(List);
    PathBuf = |env, array: ByteArray| Ok(OsString::from_vec(env.read_bytes(array)?).into());
    HotSpotPeer = |env, thread: Thread| env.thread_field(thread, c"eetop").map(HotSpotPeer);
    ArtPeer = |env, thread: Thread| env.thread_field(thread, c"nativePeer").map(ArtPeer);
    WeakRunnable = |env, action: Runnable| Ok(env.new_weak(action));
}

/// Numbers, booleans and nothing.
impl<T: JavaType + Default> IntoJava for T {
    type Java = T;

    fn into_java(self, _: &Env) -> Result<T, Exception> {
        Ok(self)
    }
}

impl<T: IntoJava, E: Into<Exception>> IntoJava for Result<T, E> {
    type Java = T::Java;

    fn into_java(self, env: &Env) -> Result<T::Java, Exception> {
        self.map_err(E::into)?.into_java(env)
    }
}

impl IntoJava for List {
    type Java = ByteArray;

    fn into_java(self, env: &Env) -> Result<ByteArray, Exception> {
        env.new_byte_array(&self.0)
    }
}

/// Items that cross in one `byte[]`, with a zero after each.
#[derive(Default)]
pub struct List(Vec<u8>);

impl List {
    /// A zero inside the item would split it, so it becomes the replacement character.
    pub fn push(&mut self, item: impl AsRef<[u8]>) {
        for &byte in item.as_ref() {
            match byte {
                0 => self.0.extend("\u{fffd}".bytes()),
                _ => self.0.push(byte),
            }
        }
        self.0.push(0);
    }

    pub fn items(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split_inclusive(|&byte| byte == 0).map(|item| &item[..item.len() - 1])
    }

    /// The items in groups of `N`, such as names with their values.
    pub fn rows<const N: usize>(&self) -> Vec<[&[u8]; N]> {
        Vec::from_iter(self.items()).as_chunks().0.to_vec()
    }
}

impl<T: AsRef<[u8]>> Extend<T> for List {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.push(item));
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for List {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::default();
        list.extend(items);
        list
    }
}

/// The number in an item of a list, or zero.
pub fn number<T: FromStr + Default>(item: &[u8]) -> T {
    String::from_utf8_lossy(item).parse().unwrap_or_default()
}
