//! Finds a copy of this library that was loaded earlier, such as the one that the jar unpacks.
//!
//! Each copy has a profiler, labels and a whitelist of its own. So an attach is handed to the copy
//! that the program talks to.

use std::ffi::{CStr, CString, c_int, c_void};

use super::EntryPoint;

/// `None` if this is the first copy.
pub(super) fn attach_entry_point() -> Option<EntryPoint> {
    let mut path: Option<CString> = None;
    // SAFETY: the callback takes that pointer for what it is, and keeps it no longer than the call.
    unsafe { libc::dl_iterate_phdr(Some(keep_path_of_copy), (&raw mut path).cast()) };
    // The loader knows a library by its path even after the jar has deleted the file.
    // SAFETY: the texts are terminated, and nothing is loaded. The handle is never closed, so the
    // function stays, and JVMTI fixes its signature.
    unsafe {
        let library = libc::dlopen(path?.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let find = || libc::dlsym(library, c"Agent_OnAttach".as_ptr());
        let function = (!library.is_null()).then(find).filter(|function| !function.is_null());
        libc::dlerror();
        function.map(|function| std::mem::transmute::<*mut c_void, EntryPoint>(function))
    }
}

/// Ends the search at the first copy, and keeps its path unless it is this one.
///
/// # Safety
/// `library` must come from the loader, and `path` point to an `Option<CString>`.
unsafe extern "C" fn keep_path_of_copy(
    library: *mut libc::dl_phdr_info,
    _: usize,
    path: *mut c_void,
) -> c_int {
    // SAFETY: the caller vouches for both. The loader's name is null or terminated, and it has that
    // many program headers.
    let (library, path, name, headers) = unsafe {
        let library = &*library;
        if library.dlpi_name.is_null() || library.dlpi_phdr.is_null() {
            return 0;
        }
        let headers = std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into());
        (library, &mut *path.cast::<Option<CString>>(), CStr::from_ptr(library.dlpi_name), headers)
    };
    let offset =
        (attach_entry_point as *const () as usize).wrapping_sub(library.dlpi_addr as usize);
    let is_this = headers.iter().any(|header| {
        header.p_type == libc::PT_LOAD
            && offset.wrapping_sub(header.p_vaddr as usize) < header.p_memsz as usize
    });
    if !is_this && name.to_bytes().ends_with(b"/libstackbeat.so") {
        *path = Some(name.into());
    }
    (is_this || path.is_some()).into()
}
