//! Tells whether a program will load a preloaded library.

use core::ffi::{CStr, c_int};

use stackbeat_sampler::{Descriptor, Text, sys};

/// As many as the kernel follows.
const MAX_INTERPRETERS: usize = 5;
const ELF_64_BIT: &[u8] = b"\x7fELF\x02";
const MACHINE: u16 = if cfg!(target_arch = "aarch64") { libc::EM_AARCH64 } else { libc::EM_X86_64 };

/// The loader's options that take a value. With any other but `--inhibit-cache` it runs nothing.
const LOADER_OPTIONS: [&[u8]; 7] = [
    b"--library-path",
    b"--inhibit-rpath",
    b"--audit",
    b"--preload",
    b"--argv0",
    b"--glibc-hwcaps-prepend",
    b"--glibc-hwcaps-mask",
];

/// Most such programs are reached all the same, so this need not be an obstacle.
pub const UNREADABLE: &str = "cannot be read by its user";

pub type Arguments<'a, 'b> = &'a mut dyn Iterator<Item = &'b CStr>;

/// What an ELF file is, if it is no plain program of glibc's.
enum Linking {
    Loader,
    Unreachable(&'static str),
}

/// Why the program cannot be reached, worded to follow its name; `None` if nothing speaks against it.
/// An empty path means the descriptor itself. `arguments` are those after its name.
pub fn obstacle(directory: c_int, path: &CStr, arguments: Arguments) -> Option<&'static str> {
    let mut start = [0; 256];
    let mut interpreter = [0; 256];
    let (mut directory, mut path) = (directory, path);
    for _ in 0..MAX_INTERPRETERS {
        // Opening anything else could block, or have effects.
        let status = sys::status(directory, path).ok().filter(is_executable_file)?;
        let opened = if path.is_empty() {
            None
        } else {
            Descriptor::open(directory, path, libc::O_RDONLY).ok()
        };
        let borrowed = core::mem::ManuallyDrop::new(Descriptor(directory));
        let file = opened.as_ref().unwrap_or(&borrowed);
        if opened.is_none() && !path.is_empty() {
            return privilege(&status, file).or(Some(UNREADABLE));
        }
        let length = file.read_at(0, &mut start).unwrap_or(0);
        let Some(line) = start.get(..length)?.strip_prefix(b"#!") else {
            return privilege(&status, file).or_else(|| {
                match linking(start.get(..length)?, file)? {
                    Linking::Loader => obstacle_behind_loader(arguments),
                    Linking::Unreachable(obstacle) => Some(obstacle),
                }
            });
        };
        let word = line.split(|byte| b" \t\n".contains(byte)).find(|word| !word.is_empty())?;
        Text::new(&mut interpreter).push(word).as_c_str();
        (directory, path) = (libc::AT_FDCWD, CStr::from_bytes_until_nul(&interpreter).ok()?);
    }
    None
}

/// The [`obstacle`] for a name that `execvp` looks up in `search_path`.
pub fn obstacle_in_path(
    name: &CStr,
    search_path: Option<&[u8]>,
    arguments: Arguments,
) -> Option<&'static str> {
    if name.to_bytes().contains(&b'/') {
        return obstacle(libc::AT_FDCWD, name, arguments);
    }
    let mut buffer = [0; 1024];
    for folder in search_path.unwrap_or(b"/bin:/usr/bin").split(|&byte| byte == b':') {
        let mut path = Text::new(&mut buffer);
        path.push(if folder.is_empty() { b"." } else { folder }).push(b"/").push(name.to_bytes());
        if sys::status(libc::AT_FDCWD, path.as_c_str()).is_ok_and(|file| is_executable_file(&file))
        {
            return obstacle(libc::AT_FDCWD, path.as_c_str(), arguments);
        }
    }
    None
}

/// For `ld.so [OPTION]... PROGRAM`, which grants no privilege, and needs no permission to execute.
fn obstacle_behind_loader(arguments: Arguments) -> Option<&'static str> {
    while let Some(argument) = arguments.next() {
        match argument.to_bytes() {
            b"--inhibit-cache" => {}
            option if LOADER_OPTIONS.contains(&option) => _ = arguments.next(),
            [b'-', b'-', ..] => break,
            _ => {
                let is_file = |it: &libc::stat| it.st_mode & libc::S_IFMT == libc::S_IFREG;
                sys::status(libc::AT_FDCWD, argument).ok().filter(is_file)?;
                let file = Descriptor::open(libc::AT_FDCWD, argument, libc::O_RDONLY).ok()?;
                let mut header = [0; 64];
                file.read_at(0, &mut header).ok()?;
                return linking(&header, &file).map(|_| "is given no dynamic program of glibc's");
            }
        }
    }
    Some("is given no program to run")
}

fn is_executable_file(file: &libc::stat) -> bool {
    file.st_mode & libc::S_IFMT == libc::S_IFREG && file.st_mode & 0o111 != 0
}

/// The loader ignores preloading in a program that gains privileges.
fn privilege(status: &libc::stat, file: &Descriptor) -> Option<&'static str> {
    // SAFETY: they have no preconditions.
    let (user, group) = unsafe { (libc::getuid(), libc::getgid()) };
    let has_mode = |bits| status.st_mode & bits == bits;
    let has_capabilities = || {
        let arguments = [file.0 as usize, c"security.capability".as_ptr() as usize, 0, 0];
        // SAFETY: with a size of 0 the kernel only reads the name.
        unsafe { sys::call(libc::SYS_fgetxattr, arguments) }.is_ok()
    };
    if has_mode(libc::S_ISUID) && status.st_uid != user {
        Some("is setuid")
    } else if has_mode(libc::S_ISGID | libc::S_IXGRP) && status.st_gid != group {
        Some("is setgid")
    } else {
        (user != 0 && has_capabilities()).then_some("has file capabilities")
    }
}

fn field(bytes: &[u8], at: usize, length: usize) -> Option<u64> {
    let bytes = bytes.get(at..at + length)?;
    Some(bytes.iter().rfold(0, |value: u64, &byte| value << 8 | u64::from(byte)))
}

fn linking(header: &[u8], file: &Descriptor) -> Option<Linking> {
    if !header.starts_with(b"\x7fELF") {
        return None;
    }
    if !header.starts_with(ELF_64_BIT) || field(header, 18, 2)? != u64::from(MACHINE) {
        return Some(Linking::Unreachable("is built for another architecture"));
    }
    let (mut segment, mut dynamic) = ([0; 56], None);
    for index in 0..field(header, 56, 2)? {
        file.read_at(field(header, 32, 8)?.wrapping_add(index * 56), &mut segment).ok()?;
        if field(&segment, 0, 4)? == u64::from(libc::PT_INTERP) {
            let mut loader = [0; 256];
            file.read_at(field(&segment, 8, 8)?, &mut loader).ok()?;
            let is_glibc = (0..loader.len())
                .any(|at| loader.get(at..).is_some_and(|rest| rest.starts_with(b"ld-linux")));
            return (!is_glibc).then_some(Linking::Unreachable("does not use glibc"));
        }
        if field(&segment, 0, 4)? == u64::from(libc::PT_DYNAMIC) {
            dynamic = field(&segment, 8, 8);
        }
    }
    Some(match dynamic.and_then(|offset| library_name(file, offset)) {
        Some(name) if name == *b"ld-linux" => Linking::Loader,
        _ => Linking::Unreachable("is statically linked"),
    })
}

/// The start of the name in the dynamic section at that offset. The loader's strings lie at their addresses.
fn library_name(file: &Descriptor, dynamic: u64) -> Option<[u8; 8]> {
    const DT_STRTAB: u64 = 5;
    const DT_SONAME: u64 = 14;
    let (mut entries, mut name) = ([[0; 16]; 32], [0; 8]);
    file.read_at(dynamic, entries.as_flattened_mut()).ok()?;
    let value = |tag| field(entries.iter().find(|it| field(*it, 0, 8) == Some(tag))?, 8, 8);
    file.read_at(value(DT_STRTAB)?.wrapping_add(value(DT_SONAME)?), &mut name).ok()?;
    Some(name)
}
