use std::time::Duration;

use stackbeat::{Builder, Profiler, Ring, Tracers};

use crate::support::*;

#[track_caller]
fn assert_refused(builder: Builder, cause: &str) {
    let message = builder.start().err().expect("it started").to_string();
    assert!(message.contains(cause), "{message}");
}

isolated! {
    fn bad_options_name_their_cause_and_leave_earlier_traces_whole() {
        let ring = ring();
        ring.save("earlier").unwrap();
        let earlier = std::fs::read("earlier").unwrap();
        let good = || Profiler::builder().file("earlier").file("new").ring(&ring);
        assert_refused(good().rate(0), "rate must be from 1 to 10000 Hz, not 0");
        assert_refused(good().rate(10_001), "not 10001");
        assert_refused(good().interval(Duration::ZERO), "sampling interval");
        assert_refused(good().cpu_clock(false), "no clock");
        assert_refused(good().tracers(Tracers::from_bits(0)), "no tracer");
        assert_refused(good().tracers(Tracers::from_bits(1 << 9)), "tracer 9");
        assert_refused(good().max_depth(0), "depth");
        assert_refused(good().slots(1 << 20), "slots");
        assert_refused(good().signal(libc::SIGKILL), "signal 9");
        assert_refused(good().signal(libc::SIGRTMIN()).precise(true), "unless sampling is precise");
        assert_refused(good().thread_detect_interval(Duration::ZERO), "interval");
        assert_refused(good().file("missing/trace"), "missing/trace\": No such file");
        assert_refused(good().file("."), "Is a directory");
        assert_refused(good().file("./earlier"), "another recording");
        assert_refused(good().ring(&ring), "attached already");
        assert_eq!(std::fs::read("earlier").unwrap(), earlier);
        assert!(!std::fs::exists("new").unwrap());
        assert!(Ring::new(100).unwrap_err().to_string().contains("65536"));
        good().start().unwrap().stop().unwrap();
    }

    fn a_second_start_leaves_the_first_running() {
        let profiler = Profiler::builder().file("trace").start().unwrap();
        assert_refused(Profiler::builder().file("trace"), "already on");
        assert!(profiler.attach_file("trace").unwrap_err().to_string().contains("another recording"));
        assert!(profiler.add_to_whitelist(1).unwrap_err().to_string().contains("no thread 1"));
        spin_for_samples(&profiler, 10);
        drop(profiler);
        assert!(trace_in("trace").samples.len() >= 10);
    }
}
