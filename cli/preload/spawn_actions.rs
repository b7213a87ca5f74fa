//! Has `posix_spawn` give a loan to its own child alone, whatever descriptors the host has it close.
//!
//! glibc has no function that reads or copies a list of file actions, so this knows their layout. It
//! has not changed since 2.2, and a kind of action that is newer than this file is refused.

use core::ffi::{c_int, c_void};

use stackbeat_sampler::sys;

use crate::loan::Loan;

/// A `posix_spawn_file_actions_t`, or null.
pub type FileActions = *const c_void;

const CLOSE: c_int = 0;
const DUP2: c_int = 1;
const OPEN: c_int = 2;
const CLOSE_FROM: c_int = 5;
const LAST_KNOWN: c_int = 6;

#[repr(C)]
struct List {
    capacity: c_int,
    length: c_int,
    actions: *const Action,
    spare: [c_int; 16],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Action {
    kind: c_int,
    /// `dup2` has two descriptors here, and each other kind that matters has one.
    operands: Operands,
}

#[derive(Clone, Copy)]
#[repr(C)]
union Operands {
    descriptors: [c_int; 2],
    largest: core::mem::MaybeUninit<[usize; 3]>,
}

impl Action {
    fn new(kind: c_int, descriptors: [c_int; 2]) -> Self {
        Self { kind, operands: Operands { descriptors } }
    }

    /// The descriptor that it closes or replaces, or the lowest of them.
    fn target(&self) -> Option<c_int> {
        // SAFETY: glibc has written that operand for those kinds.
        unsafe {
            match self.kind {
                CLOSE | OPEN | CLOSE_FROM => Some(self.operands.descriptors[0]),
                DUP2 => Some(self.operands.descriptors[1]),
                _ => None,
            }
        }
    }
}

/// Gives `add` the actions that put the loan in place, and then those of the host, made to spare it.
fn combine(hosts: &[Action], loan: &Loan, add: &mut dyn FnMut(Action)) -> Result<(), &'static str> {
    let ours = loan.numbers();
    loan.moves().for_each(|(from, to)| add(Action::new(DUP2, [from, to])));
    for action in hosts {
        match (action.kind, action.target()) {
            (CLOSE_FROM, Some(lowest)) if lowest < ours.end => {
                (lowest..ours.start).for_each(|number| add(Action::new(CLOSE, [number, 0])));
                add(Action::new(CLOSE_FROM, [ours.end, 0]));
            }
            (CLOSE, Some(number)) if ours.contains(&number) => {}
            (0..=LAST_KNOWN, target) if !target.is_some_and(|it| ours.contains(&it)) => {
                add(*action)
            }
            _ => return Err("is spawned with file actions that leave no room for the library"),
        }
    }
    Ok(())
}

/// Calls `spawn` with actions that do what the host's do, and leave the loan open.
pub unsafe fn with_loan<R>(
    hosts: FileActions,
    loan: &Loan,
    spawn: &dyn Fn(FileActions) -> R,
) -> Result<R, &'static str> {
    // SAFETY: the caller passes null or a list, which has that many actions.
    let hosts = unsafe {
        let list = hosts.cast::<List>().as_ref().filter(|list| list.length > 0);
        list.map_or(&[][..], |list| core::slice::from_raw_parts(list.actions, list.length as usize))
    };
    let mut length: c_int = 0;
    combine(hosts, loan, &mut |_| length += 1)?;
    let bytes = length as usize * size_of::<Action>();
    let memory = sys::map(bytes, None).map_err(|_| "was started with no memory left")?;
    // SAFETY: the memory is new and of that size, and zeros are an action.
    let room = unsafe { core::slice::from_raw_parts_mut(memory as *mut Action, length as usize) };
    let mut free = room.iter_mut();
    let filled =
        combine(hosts, loan, &mut |action| free.next().into_iter().for_each(|it| *it = action));
    let list = List { capacity: length, length, actions: room.as_ptr(), spare: [0; 16] };
    let result = filled.map(|()| spawn((&raw const list).cast()));
    // SAFETY: the child has done with it by the time that `posix_spawn` returns.
    unsafe { sys::unmap(memory, bytes) };
    result
}
