//! The benchmark harness on a live ART.

use support::{Folder, assert_holds, weight_of};

use crate::live::{App, Mode};

#[test]
fn the_harness_times_and_profiles_a_release_app() {
    let app = App::build(&["Harness.java"]);
    let dumpable = app.on(14, Mode::Jit);
    for launch in app.everywhere().map(|launch| launch.release()).chain([dumpable]) {
        let folder = Folder::new();
        let iterations = if launch.mode == Mode::Interpreter { 100 } else { 1000 };
        let outcome = launch.run(&folder, &format!("Harness {iterations}"));
        assert_holds(&outcome.stdout, " iterations profiled");
        assert_holds(&outcome.stdout, "benchmarks of Harness failed: [broken]");
        assert!(!outcome.stderr.contains(" E "), "{launch}: {}", outcome.stderr);

        let data = folder.json("cat results/benchmarkData.json");
        let [small, large] = [0, 1].map(|index| &data["benchmarks"][index]);
        let [small_ns, large_ns] =
            [small, large].map(|result| result["metrics"]["timeNs"]["minimum"].as_f64().unwrap());
        // Each step waits for a multiplication, so less time means that work was optimised away.
        assert!(small_ns > 200.0 && large_ns > 20_000.0, "{launch}: {data:#}");
        assert_eq!(large["profiledIterations"], iterations, "{launch}");
        assert_eq!(data["failures"][0]["name"], "broken", "{launch}");

        let trace = large["profilerOutputs"][0]["filename"].as_str().unwrap();
        let mut stacks = folder.folded(&format!("results/{trace}"));
        stacks.retain(|stack| stack.contains("Measurement.profile;"));
        let is_right = weight_of(&stacks, ";Harness.mix") > 0.8 * weight_of(&stacks, "")
            && weight_of(&stacks, ";Harness.main;") > 0.8 * weight_of(&stacks, "");
        assert!(is_right, "{launch}:\n{}", stacks.join("\n"));
    }
}

#[test]
fn allocations_are_counted_with_and_without_the_framework() {
    let bare = App::build(&["Allocating.java"]);
    let framework = App::build(&["Allocating.java", "Debug.java"]);
    let launches = bare.everywhere().map(|launch| (launch, 0));
    for (launch, countings) in launches.chain([(framework.on(14, Mode::Jit), 4)]) {
        let folder = Folder::new();
        let printed = launch.run(&folder, "Allocating").stdout;
        assert_eq!(printed.matches("counting starts\ncounting stops\n").count(), countings);
        let data = folder.json("cat results/benchmarkData.json");
        for (index, objects) in [0.0, 0.0, 1.0, 1.0].into_iter().enumerate() {
            let metrics = &data["benchmarks"][index]["metrics"];
            assert_eq!(metrics["allocationCount"]["median"], objects, "{launch}: {data:#}");
            let bytes = &metrics["allocatedBytes"];
            assert_eq!(bytes["median"], objects * 1040.0, "{launch}: {data:#}");
            assert!(bytes["minimum"].as_f64().unwrap() >= 0.0, "{launch}: {data:#}");
        }
    }
}
