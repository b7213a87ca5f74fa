//! Labels and markers.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use stackbeat::{Labels, Loss, Profiler, Span, mark, remove_label, set_label, thread_id};
use stackbeat_format::Clock;
use stackbeat_format::read::{Sample, Trace};
use support::{
    around, assert_at_most, assert_succeeds, forked, is_soak, isolated, monotonic_ns, quick, ring,
    samples_of, share_error, spin_until, trace_in, trace_of,
};

/// As `key=value,key=value`.
pub fn labels_of(trace: &Trace, sample: &Sample) -> String {
    let pairs = sample.labels.iter().flat_map(|id| &trace.label_sets[&id.get()].pairs);
    let pairs = Vec::from_iter(pairs.map(|(key, value)| [&key[..], value].join(&b'=')));
    String::from_utf8(pairs.join(&b',')).unwrap()
}

/// Returns when the calling thread has been sampled, if it is the only one.
fn be_sampled(profiler: &Profiler) {
    profiler.flush().unwrap();
    let so_far = profiler.counters().unwrap().samples();
    spin_until(|| profiler.flush().is_ok() && profiler.counters().unwrap().samples() > so_far);
}

pub fn sequence(trace: &Trace) -> Vec<String> {
    let mut samples = trace.samples.clone();
    samples.sort_by_key(|sample| sample.time_ns);
    let mut labels = Vec::from_iter(samples.iter().map(|sample| labels_of(trace, sample)));
    labels.dedup();
    labels
}

isolated! {
    fn work_split_between_two_labels_in_one_function_reads_as_such() {
        let sets = ["big", "small"].map(|part| Labels::new([("part", part)]).unwrap());
        let (ring, wanted) = (ring(), if is_soak() { 5000 } else { 300 });
        let profiler = Profiler::builder().rate(1000).ring(&ring).start().unwrap();
        let mut random = 1_u64;
        // The parts are equal steps of one loop, far shorter than an interval, in random order.
        let mut steps = [0.0; 2];
        while profiler.counters().unwrap().samples() < wanted {
            for _ in 0..100 {
                random = random.wrapping_mul(6364136223846793005).wrapping_add(1);
                let part = usize::from((random >> 32) % 10 >= 7);
                sets[part].apply();
                (0..50_000).for_each(|i| _ = black_box(i));
                steps[part] += 1.0;
            }
        }
        profiler.stop().unwrap();

        let trace = trace_of(&ring);
        let weights = |label: &str| -> Vec<f64> {
            let samples = trace.samples.iter().filter(|s| labels_of(&trace, s).contains(label));
            samples.map(|sample| sample.weight_ns as f64).collect()
        };
        let total: f64 = weights("part=").iter().sum();
        let share = weights("part=big").iter().sum::<f64>() / total;
        let truth: f64 = steps[0] / (steps[0] + steps[1]);
        let squares: f64 = weights("part=").iter().map(|weight| weight * weight).sum();
        // Unequal weights count as fewer samples.
        let allowed = around(truth, share_error(truth, total * total / squares));
        assert!(allowed.contains(&share), "the big part has {share}, not {allowed:?}");
    }

    fn labels_are_set_replaced_and_restored_and_hold_from_before_the_start() {
        set_label("screen", "home").unwrap();
        let ring = ring();
        let profiler = quick().ring(&ring).start().unwrap();
        let (home, other) = (Labels::current(), Labels::new([("b", "1"), ("a", ""), ("b", "2")]));
        let steps: [&dyn Fn(); 5] = [
            &|| set_label("request", "7").unwrap(),
            &|| remove_label("screen").unwrap(),
            &|| other.as_ref().unwrap().clone().apply(),
            &|| Labels::default().apply(),
            &|| home.apply(),
        ];
        be_sampled(&profiler);
        for step in steps {
            step();
            be_sampled(&profiler);
        }
        profiler.stop().unwrap();
        let expected = ["screen=home", "request=7,screen=home", "request=7", "a=,b=2", "", "screen=home"];
        assert_eq!(sequence(&trace_of(&ring)), expected);
    }

    fn a_thread_has_its_own_labels_from_before_it_is_detected_and_a_child_inherits_them() {
        let ring = ring();
        let profiler = Profiler::builder().rate(1000).ring(&ring).start().unwrap();
        set_label("on", "main").unwrap();
        let tid = std::thread::scope(|scope| {
            let worker = scope.spawn(|| {
                set_label("on", "worker").unwrap();
                spin_until(|| sequence(&trace_of(&ring)).contains(&"on=worker".into()));
                thread_id()
            });
            worker.join().unwrap()
        });
        profiler.stop().unwrap();
        let trace = trace_of(&ring);
        assert!(samples_of(&trace, tid, Clock::Cpu).iter().any(|s| labels_of(&trace, s) == "on=worker"), "{:?}", sequence(&trace));
        assert!(samples_of(&trace, tid, Clock::Cpu).iter().all(|s| labels_of(&trace, s) != "on=main"), "{:?}", sequence(&trace));

        assert_succeeds(forked(|| {
            let profiler = quick().file("child").start().unwrap();
            be_sampled(&profiler);
            profiler.stop().unwrap();
        }));
        assert_eq!(sequence(&trace_in("child")), ["on=main"]);
    }

    fn values_that_never_repeat_reach_their_samples_and_spare_the_sets_in_use() {
        let kept = Labels::new([("kept", "yes")]).unwrap();
        let ring = ring();
        let profiler = quick().ring(&ring).start().unwrap();
        let began_ns = Vec::from_iter((0..100_000).map(|request: usize| {
            let time_ns = monotonic_ns();
            set_label("request", request.to_string()).unwrap();
            time_ns
        }));
        kept.apply();
        be_sampled(&profiler);
        // A handler that is stalled for long can outlast its set.
        assert_at_most(profiler.stop().unwrap().lost(Loss::DroppedLabels), 2);

        let trace = trace_of(&ring);
        let mut checked = 0;
        for sample in &trace.samples {
            if let Some(request) = labels_of(&trace, sample).strip_prefix("request=") {
                let begun = began_ns.partition_point(|&time_ns| time_ns <= sample.time_ns);
                assert!([1, 2].contains(&(begun - request.parse::<usize>().unwrap())), "{request}");
                checked += 1;
            }
        }
        assert!(checked > 0 && sequence(&trace).last().unwrap() == "kept=yes", "{checked} checked; the last is {:?}", sequence(&trace).last());
    }

    fn labels_past_the_limits_are_cut_or_dropped_and_counted_even_before_the_start() {
        let (long_key, long_value) = ("k".repeat(63) + "é", "v".repeat(253) + "🥁");
        set_label(&long_key, &long_value).unwrap();
        set_label("", "nameless").unwrap();
        let crowd = Labels::new((10..28).map(|key| (key.to_string(), ""))).unwrap();
        let (ring, profiler) = (ring(), quick().start().unwrap());
        profiler.attach_ring(&ring).unwrap();
        be_sampled(&profiler);
        remove_label(&long_key).unwrap();
        set_label("k".repeat(64), "é".repeat(128)).unwrap();
        be_sampled(&profiler);
        crowd.apply();
        set_label("more", "").unwrap();
        be_sampled(&profiler);
        profiler.stop().unwrap();

        let trace = trace_of(&ring);
        let mut labels = sequence(&trace);
        labels.retain(|labels| !labels.is_empty());
        let expected = [
            format!("{}={}", &long_key[..63], &long_value[..253]),
            format!("{}={}", "k".repeat(64), "é".repeat(128)),
            Vec::from_iter((10..26).map(|key| format!("{key}="))).join(","),
        ];
        assert_eq!(labels, expected);
        assert_eq!(trace.lost[&Loss::DroppedLabels], 5);
    }

    fn with_no_room_for_a_set_a_label_is_dropped_and_its_old_value_goes_too() {
        let screen = Labels::new([("screen", "home")]).unwrap();
        screen.apply();
        set_label("request", "old").unwrap();
        let make = |value: usize| Labels::new([("k", value.to_string())]).unwrap();
        let held = Vec::from_iter((0..8190).map(make));
        let unheld = make(9000);
        set_label("request", "new").unwrap();
        let ring = ring();
        let profiler = quick().ring(&ring).start().unwrap();
        be_sampled(&profiler);
        unheld.apply();
        be_sampled(&profiler);
        drop(held);
        make(9001).apply();
        be_sampled(&profiler);
        assert_eq!(profiler.stop().unwrap().lost(Loss::DroppedLabels), 2);
        assert_eq!(sequence(&trace_of(&ring)), ["screen=home", "", "k=9001"]);
    }

    fn a_marker_with_a_long_name_is_cut_and_one_with_none_is_dropped_and_both_are_counted() {
        let long = "n".repeat(254) + "€ and more";
        mark(&long).unwrap();
        let (ring, span) = (ring(), Span::begin(&long).unwrap());
        let profiler = Profiler::builder().ring(&ring).start().unwrap();
        drop((span, Span::begin("").unwrap()));
        for name in [&[0x80; 300][..], &[b'n'; 256], b""] {
            mark(name).unwrap();
        }
        profiler.stop().unwrap();
        let trace = trace_of(&ring);
        let lengths = trace.markers.iter().map(|(_, marker)| marker.name.len());
        assert_eq!(Vec::from_iter(lengths), [254, 256, 256]);
        assert_eq!(trace.lost[&Loss::DroppedMarkers], 4);
    }

    fn a_marker_that_meets_a_start_is_not_counted_as_lost() {
        let is_done = AtomicBool::new(false);
        let lost: u64 = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    mark("request").unwrap();
                    std::thread::sleep(Duration::from_micros(20));
                }
            });
            let profile = |_| Profiler::builder().start().unwrap().stop().unwrap();
            let lost = (0..200).map(profile).map(|it| it.lost(Loss::DroppedMarkers)).sum();
            is_done.store(true, Relaxed);
            lost
        });
        assert_eq!(lost, 0);
    }

    fn markers_keep_their_thread_and_times_and_a_flood_is_counted() {
        mark("unprofiled").unwrap();
        let ring = ring();
        let profiler = Profiler::builder().lend_logger_thread(true).ring(&ring).start().unwrap();
        let (clock, span) = (Instant::now(), Span::begin("frame").unwrap());
        let brief = std::thread::Builder::new().name("brief".into());
        brief.spawn(|| mark("tap").unwrap()).unwrap().join().unwrap();
        drop(span);
        let elapsed = clock.elapsed();
        profiler.flush().unwrap();
        (0..5000).for_each(|_| mark("flood").unwrap());
        let dropped = profiler.stop().unwrap().lost(Loss::DroppedMarkers);

        let trace = trace_of(&ring);
        let [(brief, tap), (main, frame), flood @ ..] = &trace.markers[..] else { panic!() };
        assert!(trace.threads[brief].name == b"brief" && trace.threads[main].tid == thread_id());
        assert!(tap.name == b"tap" && !tap.is_span && frame.name == b"frame" && frame.is_span);
        assert!((frame.start_ns..=frame.end_ns).contains(&tap.start_ns));
        assert_at_most(u128::from(frame.end_ns - frame.start_ns), elapsed.as_nanos());
        assert_eq!((flood.len(), dropped), (4096, 904));
    }
}
