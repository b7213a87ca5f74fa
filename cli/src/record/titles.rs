//! With `--arguments`, follows the titles that servers give their processes, such as
//! `postgres: checkpointer`. A title is written over the first argument, some time after the fork.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use stackbeat_engine::EntryWriter;
use stackbeat_sampler::{Nanos, ProcessId, now_ns};

use super::held_file::maps_of;
use super::stop::folder_of;

/// As much as a process sends of its command line.
const MOST_BYTES: u64 = 511;

#[derive(Default)]
pub struct Titles(HashMap<ProcessId, Followed>);

#[derive(Default)]
struct Followed {
    /// When to look next.
    due_ns: Nanos,
    has_title: bool,
}

impl Titles {
    /// Call for a process that has run. It looks again whenever the process's age has doubled, so
    /// that a title which changes with each request costs little.
    pub fn follow(&mut self, id: ProcessId, out: &mut EntryWriter) {
        let (now_ns, Followed { due_ns, has_title }) = (now_ns(), self.0.entry(id).or_default());
        let Some(process) = out.state.process(id).filter(|_| *due_ns <= now_ns) else { return };
        *due_ns = now_ns + (now_ns - Nanos(process.start_ns));
        let Some(folder) = folder_of(process.pid as libc::pid_t) else { return };
        let Some(mut title) = first_argument(&folder) else { return };
        let is_new = match *has_title {
            true => {
                title = lasting_words(&process.command, title);
                !title.is_empty() && title != process.command
            }
            false => !process.command.starts_with(&title),
        };
        // After an `exec`, the pid has another program's arguments, and no longer has the channel.
        let has_channel = |inode| maps_of(process.pid).0.iter().any(|it| it.is_channel(inode));
        if is_new && out.state.channel_inode(id).is_some_and(has_channel) {
            *has_title = true;
            out.retitle(id, title);
        }
    }

    pub fn forget(&mut self, gone: &[ProcessId]) {
        gone.iter().for_each(|id| _ = self.0.remove(id));
    }
}

fn first_argument(folder: &Path) -> Option<Vec<u8>> {
    let list = BufReader::new(File::open(folder.join("cmdline")).ok()?.take(MOST_BYTES));
    Some(list.split(0).next()?.ok()?.trim_ascii_end().into())
}

/// A title can end with what the process does at the moment, such as `COMMIT`, which would mislabel
/// all its other time. So only the words that both titles begin with are kept, if there are any.
fn lasting_words(old: &[u8], new: Vec<u8>) -> Vec<u8> {
    let [old_words, new_words] = [old, &new].map(|title| title.split(|&byte| byte == b' '));
    let shared = Vec::from_iter(old_words.zip(new_words).map_while(|(a, b)| (a == b).then_some(a)));
    if shared.is_empty() { new } else { shared.join(&b' ') }
}
