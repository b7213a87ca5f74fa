//! The optional fields of a frame's name.

use stackbeat_format::read::{Damage, Trace};
use stackbeat_format::write::{Encoder, Entry, Frame, SampleDetails, Stack, file_header};
use stackbeat_format::{Clock, FrameName, HOTSPOT_TRACER, Outcome, Process, Thread};

#[test]
fn a_file_and_a_descriptor_are_kept_with_or_without_each_other() {
    for (file, descriptor) in [("", ""), ("Cart.java", ""), ("", "(I)V"), ("Cart.java", "(I)V")] {
        let mut name = FrameName::new(5, b"Cart".into(), b"add".into());
        (name.file, name.descriptor) = (file.into(), descriptor.into());
        let frames = &[Frame::Foreign { tracer: HOTSPOT_TRACER, id: 9, name: Some(&name) }];
        let mut encoder = Encoder::default();
        encoder.write(&Entry::Sample {
            process: &Process::new(1, 40, 39, 0, Vec::new()),
            thread: &Thread::new(1, 1, 40, b"main"),
            time_ns: 1,
            weight_ns: 1,
            clock: Clock::Cpu,
            stacks: &[Stack { tracer: 0, outcome: Outcome::Complete, frames }],
            details: SampleDetails::default(),
        });
        encoder.write(&Entry::End { time_ns: 2 });
        let trace = Trace::read(&*[file_header(), encoder.take_chunks()].concat()).unwrap();
        assert_eq!((trace.damage, &trace.names[&5]), (Damage::default(), &name));
    }
}
