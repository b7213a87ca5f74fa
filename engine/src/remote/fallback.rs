//! Takes a second look at a stack that a handler has unwound, for what only the maps and files tell.

use stackbeat_sampler::calls::generated_address;
use stackbeat_sampler::unwind::UnwindTarget;
use stackbeat_sampler::unwind::cfi::Registers;
use stackbeat_sampler::unwind::frame_word::NativeFrame;
use stackbeat_sampler::{Channel, Nanos, ensure};

use super::target::{CodeOwner, RemoteTarget};
use super::{RemoteUnwinder, ThreadImage, WalkedStack};
use crate::tracee::maps::Region;

/// What came of a copy that a handler made for a frame that it had no table for.
pub enum SecondLook {
    Walked(WalkedStack),
    /// There is no table for that code anywhere, so more copies would be wasted.
    Useless,
    /// The module has gone since, the maps are too old to tell, or memory could not be read just then.
    Undecided,
}

impl RemoteUnwinder {
    /// `is_listed` says whether the handler found a module at the frame's `address`.
    pub fn look_again(
        &mut self,
        channel: &Channel,
        thread: &ThreadImage,
        (address, is_listed): (u64, bool),
    ) -> SecondLook {
        self.tracee.source.set_chosen(false);
        let (look, is_sure) = self.look_at(channel, thread, |target, style| {
            let has_row = target.row_at(address).is_some();
            let may_help = match target.module().map(|module| module.image) {
                // Another frame of the module may have a row. A table that is damaged is counted.
                Some(image) if is_listed && !has_row => target
                    .debug_info()
                    .is_some_and(|info| info.map_or(true, |it| it.adds_to(&image))),
                None if is_listed || !target.tracee.knows_of(address, thread.time_ns) => {
                    return SecondLook::Undecided;
                }
                _ => has_row,
            };
            match may_help {
                true => SecondLook::Walked(style.walk(target, channel.depth())),
                false => SecondLook::Useless,
            }
        });
        if is_sure { look } else { SecondLook::Undecided }
    }

    /// Gives a module to the bare addresses that lie in a file which the loader knows nothing of. Unless
    /// it `searches`, only files that were found before count.
    pub fn place_bare_frames(
        &mut self,
        channel: &Channel,
        (words, time_ns): (&mut [u64], Nanos),
        searches: bool,
    ) {
        if !searches && self.tables.modules.unlisted().next().is_none() {
            return;
        }
        self.tracee.source.set_chosen(false);
        let thread = ThreadImage { time_ns, registers: Registers::all(&[]), copy: None };
        self.look_at(channel, &thread, |target, _| {
            words
                .iter_mut()
                .for_each(|word| *word = placed(target, *word, searches).unwrap_or(*word))
        });
    }
}

fn placed(target: &mut RemoteTarget, word: u64, searches: bool) -> Option<u64> {
    let address = generated_address(word)?;
    let is_in_file = |region: &Region| region.is_executable && region.inode != 0;
    let is_known = target.tables.modules.unlisted().any(|image| image.holds(address));
    ensure!(is_known || searches && target.tracee.maps.at(address).is_some_and(is_in_file));
    target.enter_module(address);
    let CodeOwner::Module(index) = target.code else { return None };
    target.tables.modules.mark_unlisted(index);
    let (_, pc, is_return) = NativeFrame(word).parts();
    Some(NativeFrame::new(pc, target.module()?.addend, is_return).0)
}
