//! One pass over all that handlers and hooks have left for the logger.

mod own_slots;

use stackbeat_format::PORTABLE_JAVA_TRACER;
use stackbeat_sampler::Sampler;

use crate::calls::CallLog;
use crate::deferred;
use crate::entries::EntryWriter;
use crate::guests::Guests;
use crate::os::headroom;

#[derive(Default)]
pub(crate) struct Collector {
    pub calls: CallLog,
    pub guests: Guests,
}

impl Collector {
    /// Returns whether any slot was full.
    pub fn drain(&mut self, out: &mut EntryWriter) -> bool {
        let channel = out.channel;
        channel.slots().restart_claims();
        if channel.settings().traces(PORTABLE_JAVA_TRACER) && Sampler::enter().is_none() {
            // Sampling has stopped, and no helper will come for these.
            deferred::abandon_all(channel);
        }
        let found = match headroom::has(0) {
            true => own_slots::drain(out) | self.guests.drain(out),
            false => own_slots::shed(channel),
        };
        self.calls.log_due(out, &mut self.guests);
        out.state.definitions.code_names.take_notes().into_iter().for_each(|note| out.note(note));
        out.log_losses();
        found
    }
}
