//! Takes this library out of `LD_PRELOAD` while a program runs, and puts it back for the next one.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;
use core::ptr::null;

use stackbeat_sampler::{Errno, Text, sys};

/// Terminated strings, ending in a null pointer. The list itself may be null.
pub type List = *const *const c_char;

const PREFIX: &[u8] = b"LD_PRELOAD=";
const WORD: usize = size_of::<usize>();

unsafe extern "C" {
    static mut environ: List;
}

pub fn current() -> List {
    // SAFETY: libc's own `exec` functions read it just so.
    unsafe { environ }
}

pub unsafe fn strings<'a>(list: List) -> impl Iterator<Item = &'a CStr> + Clone {
    // SAFETY: the caller passes a list, and reading stops at its end.
    let string = move |index| unsafe {
        list.as_ref().and_then(|_| list.add(index).read().as_ref()).map(|s| CStr::from_ptr(s))
    };
    (0..usize::MAX).map_while(string)
}

/// The value of `LD_PRELOAD`. Of several, the loader takes the last.
pub unsafe fn preloads<'a>(list: List) -> Option<&'a [u8]> {
    // SAFETY: the caller passes a list.
    unsafe { strings(list) }.filter_map(|variable| variable.to_bytes().strip_prefix(PREFIX)).last()
}

/// Writes into `room` a copy of `list` in which `LD_PRELOAD` is `paths` joined, or unset if there
/// are none. The variable keeps its place. `trailer` follows the list's null pointer.
unsafe fn copy<'a>(
    list: List,
    paths: impl Iterator<Item = &'a [u8]>,
    trailer: &[usize],
    room: &mut [usize],
) -> Option<List> {
    // SAFETY: the caller passes a list.
    let variables = unsafe { strings(list) };
    let (pointers, rest) =
        room.split_at_mut_checked(variables.clone().count() + 2 + trailer.len())?;
    // SAFETY: it is the same memory, as bytes.
    let mut text = Text::new(unsafe {
        core::slice::from_raw_parts_mut(rest.as_mut_ptr().cast(), rest.len() * WORD)
    });
    let mut is_set = false;
    for path in paths {
        text.push(if is_set { b":" } else { PREFIX }).push(path);
        is_set = true;
    }
    let mut replacement = is_set.then(|| text.as_c_str().as_ptr());
    let mut free = pointers.iter_mut();
    for variable in variables {
        let is_preload = variable.to_bytes().starts_with(PREFIX);
        if let Some(kept) = if is_preload { replacement.take() } else { Some(variable.as_ptr()) } {
            *free.next()? = kept as usize;
        }
    }
    let ending = replacement.into_iter().chain([null()]).map(|pointer| pointer as usize);
    for word in ending.chain(trailer.iter().copied()) {
        *free.next()? = word;
    }
    Some(pointers.as_ptr().cast())
}

unsafe fn words_for_copy(list: List, library: &CStr) -> usize {
    // SAFETY: the caller passes a list.
    let (count, preloads) = unsafe { (strings(list).count(), preloads(list).unwrap_or_default()) };
    count + 2 + (PREFIX.len() + library.count_bytes() + preloads.len() + 2).div_ceil(WORD)
}

/// The paths in a value of `LD_PRELOAD`, but for ours.
fn others<'a>(preloads: Option<&'a [u8]>, library: &'a CStr) -> impl Iterator<Item = &'a [u8]> {
    let paths = preloads.into_iter().flat_map(|value| value.split(|&byte| byte == b':'));
    paths.filter(move |path| *path != library.to_bytes())
}

/// What follows the kernel's own list. Some programs find it by walking past the environment.
fn auxiliary_vector() -> &'static [usize] {
    let list = current();
    // A list that `setenv` has moved lies below the main stack.
    if (list as usize) < &raw const list as usize {
        return &[];
    }
    // SAFETY: on the stack, pairs follow the list up to one that starts with 0. `unsetenv` leaves
    // further null pointers between the two.
    unsafe {
        let mut start = list.add(strings(list).count()).cast::<usize>();
        while start.read() == 0 {
            start = start.add(1);
        }
        let pairs = (0..usize::MAX).take_while(|pair| start.add(2 * pair).read() != 0).count();
        core::slice::from_raw_parts(start, 2 * pairs + 2)
    }
}

/// Takes the library out of the kernel's own list too. A runtime that bypasses libc, as Go's does,
/// would pass it on for ever, and once the recorder has ended its path may be anybody's file.
unsafe fn erase_from_original(original: List, library: &CStr) {
    // SAFETY: the caller passes a list.
    for variable in unsafe { strings(original) } {
        let Some(paths) = variable.to_bytes().strip_prefix(PREFIX) else { continue };
        let Some(rest) = paths.strip_prefix(library.to_bytes()) else { continue };
        let Some(others) = rest.strip_prefix(b":").or(rest.is_empty().then_some(rest)) else {
            continue;
        };
        let (start, length, kept) = (paths.as_ptr().cast_mut(), paths.len(), others.len());
        // SAFETY: only the kernel's list can name the library, and its strings are writable.
        unsafe {
            core::ptr::copy(start.add(length - kept), start, kept);
            start.add(kept).write_bytes(0, length - kept);
        }
    }
}

/// Points `environ` at a copy, since the original has no room to lose a variable.
pub fn hide(library: &CStr) -> Result<(), Errno> {
    // SAFETY: `environ` is a list, and no other thread runs yet. The memory is new and never freed.
    unsafe {
        let (original, vector) = (current(), auxiliary_vector());
        let words = words_for_copy(original, library) + vector.len();
        let memory = sys::map(words * WORD, None)?;
        // A debugger looks for the environment in a core dump.
        let _ = sys::call(libc::SYS_madvise, [memory, words * WORD, libc::MADV_DODUMP as usize]);
        let room = core::slice::from_raw_parts_mut(memory as *mut usize, words);
        let paths = others(preloads(original), library);
        environ = copy(original, paths, vector, room).ok_or(Errno(libc::E2BIG))?;
        erase_from_original(original, library);
    }
    Ok(())
}

/// Calls `run` with a copy of `list` that preloads `library`; `None` if the list is too long.
/// The copy is on the stack, since after `vfork` any other memory would be left to the parent.
pub unsafe fn with_library<R>(
    list: List,
    library: &CStr,
    run: &mut dyn FnMut(List) -> R,
) -> Option<R> {
    #[inline(never)]
    unsafe fn on_stack<R, const WORDS: usize>(
        list: List,
        library: &CStr,
        words: usize,
        run: &mut dyn FnMut(List) -> R,
    ) -> Option<R> {
        let mut room = [MaybeUninit::<usize>::uninit(); WORDS];
        let room = room.get_mut(..words)?;
        room.fill(MaybeUninit::new(0));
        // SAFETY: that part is now initialised, and the caller passes a list.
        let copy = unsafe {
            let room = core::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), words);
            let paths = [library.to_bytes()].into_iter().chain(others(preloads(list), library));
            copy(list, paths, &[], room)
        };
        copy.map(run)
    }
    // SAFETY: the caller passes a list.
    unsafe {
        match words_for_copy(list, library) {
            words @ ..=256 => on_stack::<R, 256>(list, library, words, run),
            words @ ..=1024 => on_stack::<R, 1024>(list, library, words, run),
            words => on_stack::<R, 8192>(list, library, words, run),
        }
    }
}
