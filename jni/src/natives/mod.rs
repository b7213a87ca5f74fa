//! The methods of `dev.stackbeat.Native`, which are registered as Java loads the library.

mod always_on;
mod buffers;
mod portable;
mod session;
mod stacks;
mod threads;

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use jni_sys::{JNI_ERR, JNI_VERSION_1_6, jint};

use crate::crashes;
use crate::env::Env;
use crate::vm::Vm;

#[unsafe(no_mangle)]
extern "system" fn JNI_OnLoad(vm: &'static Vm, _: *mut c_void) -> jint {
    let registered = catch_unwind(AssertUnwindSafe(|| {
        vm.remember();
        let groups = [
            always_on::methods(),
            buffers::methods(),
            crashes::methods(),
            portable::methods(),
            session::methods(),
            stacks::methods(),
            threads::methods(),
        ];
        let methods = Vec::from_iter(groups.into_iter().flatten());
        vm.with_interface(|env: &Env| env.register(c"dev/stackbeat/Native", &methods))
    }));
    if matches!(registered, Ok(Some(Ok(())))) { JNI_VERSION_1_6 } else { JNI_ERR }
}
