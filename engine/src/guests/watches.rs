//! Copies a guest's watches into the recorder's own table, where quiet mode reads them.

use stackbeat_format::Loss;
use stackbeat_sampler::{Channel, ThreadId, Watch};

use super::guest::{Guest, thread_id};

#[derive(Clone, Copy)]
pub struct CopiedWatch {
    /// The thread's id, as the guest has it.
    thread: ThreadId,
    /// In our table; `None` if that was full.
    index: Option<usize>,
}

impl Guest {
    pub fn copy_watches(&mut self, channel: &Channel) {
        let mut copies = std::mem::take(&mut self.watches);
        let (mut is_sound, mut live) = (true, 0);
        for (index, watch) in self.memory.watches(&self.geometry).in_use() {
            if watch.process() != self.own_id() {
                is_sound = false;
                watch.free();
                continue;
            }
            copies.resize(copies.len().max(index + 1), None);
            let thread = watch.thread();
            let copy =
                *copies[index].get_or_insert_with(|| self.begin_copy(channel, watch, thread));
            is_sound &= copy.thread == thread;
            let Some(ended_ns) = watch.ended_ns() else {
                live += 1;
                continue;
            };
            let ours = copy.index.and_then(|index| channel.watches().get(index));
            // Quiet mode may have ended ours, and given it to another thread.
            let is_the_same = |it: &&Watch| it.thread() == thread_id(self.id, copy.thread);
            ours.filter(is_the_same).inspect(|ours| ours.end_at(self.plausible_time(ended_ns)));
            copies[index] = None;
            watch.free();
        }
        // A watch that was erased stays in our table until its process ends.
        self.is_damaged |= !is_sound || copies.iter().flatten().count() != live;
        self.watches = copies;
    }

    fn begin_copy(&self, channel: &Channel, watch: &Watch, thread: ThreadId) -> CopiedWatch {
        let (tid, began_ns) = (watch.tid(), self.plausible_time(watch.began_ns()));
        let index = channel.watches().begin_at(self.id, tid, thread_id(self.id, thread), began_ns);
        channel.losses().add(Loss::UntimedThreads, index.is_none().into());
        CopiedWatch { thread, index }
    }
}
