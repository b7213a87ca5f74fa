//! The benchmark harness.

use serde_json::{Map, Value, json};
use support::{Folder, Output, assert_holds, weight_of};

use crate::compiled;

fn case(name: &str, jvm_options: &str) -> (Folder, Output) {
    let folder = compiled("$TESTS/java/programs/BenchmarkCases.java");
    let class = "dev.stackbeat.benchmark.BenchmarkCases";
    let outcome = folder.attempt(&format!("java {jvm_options} {class} {name}"));
    (folder, outcome)
}

fn passing(name: &str, jvm_options: &str) -> (Folder, String) {
    let (folder, outcome) = case(name, jvm_options);
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    (folder, outcome.stdout)
}

fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

/// The members and types that androidx.benchmark's `BenchmarkData` class declares.
fn androidx_shape() -> Value {
    let build = json!({ "brand": "", "device": "", "fingerprint": "", "id": "", "model": "",
        "type": "", "version": { "codename": "", "sdk": 0 } });
    let time = json!({ "minimum": 0.5, "maximum": 0.5, "median": 0.5,
        "coefficientOfVariation": 0.5, "runs": [0.5] });
    json!({
        "context": { "build": build, "cpuCoreCount": 0, "cpuLocked": false, "cpuMaxFreqHz": 0,
            "memTotalBytes": 0, "sustainedPerformanceModeEnabled": false, "artMainlineVersion": 0,
            "osCodenameAbbreviated": "", "compilationMode": "", "payload": {} },
        "benchmarks": [{ "name": "", "params": {}, "className": "", "totalRunTimeNs": 0,
            "metrics": { "timeNs": time, "allocatedBytes": time }, "sampledMetrics": {}, "warmupIterations": 0,
            "repeatIterations": 0, "thermalThrottleSleepSeconds": 0,
            "profilerOutputs": [{ "type": "", "label": "", "filename": "" }] }],
    })
}

fn has_shape(value: &Value, shape: &Value) -> bool {
    match (value, shape) {
        (Value::Object(_), Value::Object(members)) => {
            members.iter().all(|(name, shape)| has_shape(&value[name], shape))
        }
        (Value::Array(items), Value::Array(_)) => items.iter().all(|i| has_shape(i, &shape[0])),
        (Value::Number(_), Value::Number(_)) => value.is_f64() == shape.is_f64(),
        _ => std::mem::discriminant(value) == std::mem::discriminant(shape),
    }
}

#[test]
fn results_have_androidx_shape_and_traces_beside_them() {
    // A locale with other digits and a decimal comma.
    let (folder, printed) = passing("shape", "-Duser.language=ar -Duser.country=EG");
    assert_holds(&printed, "calls with the profiler on: 7\n");
    let data = folder.json("mv made/here moved; cat moved/benchmarkData.json");
    assert!(has_shape(&data, &androidx_shape()), "{data:#}");
    let benchmarks = &data["benchmarks"];
    assert_eq!(
        column(benchmarks, "name"),
        json!(["sleep", "../\"a\\b\"\né", "../'a/b'\tè", "sleep"])
    );
    assert_eq!(benchmarks[3]["className"], "java.lang.Long");
    assert_eq!(benchmarks[3]["profilerOutputs"], json!([]));

    let time = &benchmarks[0]["metrics"]["timeNs"];
    let mut runs: Vec<f64> = serde_json::from_value(time["runs"].clone()).unwrap();
    runs.sort_by(f64::total_cmp);
    assert_eq!(json!(runs), json!([time["minimum"], time["median"], time["maximum"]]));
    let measured_ns =
        runs.iter().sum::<f64>() * benchmarks[0]["repeatIterations"].as_f64().unwrap();
    assert!(
        runs[0] >= 2e6 && measured_ns < benchmarks[0]["totalRunTimeNs"].as_f64().unwrap(),
        "{data:#}"
    );
    assert_eq!(benchmarks[0]["warmupSettled"], false);

    for index in 0..3 {
        let name = benchmarks[index]["profilerOutputs"][0]["filename"].as_str().unwrap();
        folder.run(&format!("stackbeat info moved/{name}; rm moved/{name}"));
    }
    assert_eq!(folder.run("ls -A moved made").stdout, "made:\n\nmoved:\nbenchmarkData.json\n");
}

#[test]
fn the_optimiser_cannot_drop_the_work() {
    // Compiling in the foreground, so that the optimised loop is certain to be the one timed.
    let (folder, _) = passing("optimiser", "-Xbatch -XX:-TieredCompilation");
    for metrics in
        column(&folder.json("cat benchmarkData.json")["benchmarks"], "metrics").as_array().unwrap()
    {
        // A thousand dependent steps take at least 3,000 cycles.
        assert!(metrics["timeNs"]["minimum"].as_f64().unwrap() > 300.0, "{metrics}");
    }
}

/// The results, by name, of benchmarks whose clock is simulated.
fn simulated(group: &str) -> Map<String, Value> {
    let folder = compiled("$TESTS/java/programs/SimulatedBenchmarks.java");
    let results = folder.json(&format!("java dev.stackbeat.benchmark.SimulatedBenchmarks {group}"));
    serde_json::from_value(results).unwrap()
}

#[test]
fn warm_up_lasts_until_times_settle() {
    let results = simulated("settled");
    assert_eq!(results.len(), 4);
    for (name, result) in results {
        let seconds = if name == "falls" { 2.5..4.5 } else { 1.0..1.2 };
        assert!(seconds.contains(&result["seconds"].as_f64().unwrap()), "{result}");
        assert_eq!(result["metrics"]["timeNs"]["median"], 100e3, "{result}");
        assert_eq!(result["warmupSettled"], true, "{result}");
    }
}

#[test]
fn a_cost_that_steps_after_a_level_warm_up_is_measured_anew() {
    let results = simulated("steps");
    assert_eq!(results.len(), 58);
    for (name, result) in results {
        let final_ns = if name.starts_with("halves") { 50e3 } else { 150e3 };
        assert_eq!(result["metrics"]["timeNs"]["median"], final_ns, "{result}");
        assert_eq!(result["warmupSettled"], true, "{result}");
    }
}

#[test]
fn times_that_move_until_the_limit_are_not_called_settled() {
    let results = simulated("unsettled");
    assert_eq!(results.len(), 4);
    for result in results.values() {
        assert_eq!(result["warmupSettled"], false, "{result}");
        assert_holds(result["summary"].as_str().unwrap(), "the times did not settle");
        assert!(result["seconds"].as_f64().unwrap() < 8.8, "{result}");
    }
}

#[test]
fn a_slow_set_up_is_not_timed_and_does_not_prolong_the_benchmark() {
    let results = simulated("setUp");
    for result in [&results["number"], &results["object"]] {
        assert_eq!(result["metrics"]["timeNs"]["maximum"], 1e3, "{result}");
        assert_eq!(result["repeatIterations"], 10, "{result}");
        assert_eq!(result["profiledIterations"], 1000, "{result}");
        assert!(result["seconds"].as_f64().unwrap() < 2.1, "{result}");
    }
}

#[test]
fn a_set_up_precedes_each_call_and_can_be_filtered_from_the_profile() {
    let (folder, outcome) = case("setUp", "");
    assert_holds(&outcome.stderr, "set-up throws FAILED: java.lang.NumberFormatException");
    let data = folder.json("cat benchmarkData.json");
    assert_eq!(column(&data["failures"], "name"), json!(["set-up throws"]));
    assert_eq!(column(&data["benchmarks"], "name"), json!(["shared input", "profiled"]));
    let stacks = folder.folded("*_profiled.sbt --function '*.operate'");
    let is_right = weight_of(&stacks, ".parse") > 0.0 && weight_of(&stacks, ".render") == 0.0;
    assert!(is_right, "{}", stacks.join("\n"));
}

#[test]
fn only_the_operations_own_allocations_count() {
    for jvm_options in ["", "-Xint", "-Xbatch -XX:-TieredCompilation"] {
        let (folder, printed) = passing("allocations", jvm_options);
        let metrics = column(&folder.json("cat benchmarkData.json")["benchmarks"], "metrics");
        let medians = column(&column(&metrics, "allocatedBytes"), "median");
        assert_eq!(medians, json!([0.0, 0.0, 0.0, 1040.0, 1040.0]), "{jvm_options}: {metrics}");
        assert_eq!(printed.matches("), 0 B allocated").count(), 3, "{printed}");
        assert_eq!(printed.matches("), 1,040 B allocated").count(), 2, "{printed}");
    }
}

#[test]
fn allocations_that_the_runtime_cannot_count_are_unknown() {
    let without_counter = "--limit-modules java.base,java.management";
    for (name, jvm_options, cause) in [
        ("counterOff", "", "the runtime does not count them"),
        ("allocations", without_counter, "the runtime offers no counter"),
    ] {
        let (folder, printed) = passing(name, jvm_options);
        assert_eq!(printed.matches(&format!("allocations unknown ({cause}")).count(), 5);
        for result in folder.json("cat benchmarkData.json")["benchmarks"].as_array().unwrap() {
            assert!(result["metrics"].get("allocatedBytes").is_none(), "{result}");
            assert_holds(result["allocationsUnknown"].as_str().unwrap(), cause);
        }
    }
}

#[test]
fn each_value_of_a_parameter_has_its_own_name_result_and_trace() {
    let (folder, outcome) = case("parameters", "");
    assert_eq!(outcome.code, Some(1));
    assert_holds(&outcome.stderr, "[size=-1] FAILED: java.lang.NegativeArraySizeException");
    assert_holds(&outcome.stdout, "String.odd[text=../\"a\"\\u000a]: ");
    let data = folder.json("cat results/benchmarkData.json");
    assert_eq!(column(&data["failures"], "params"), json!([{ "size": "-1" }]));

    let expected = [
        ("copy[size=8,copies=1]", json!({ "size": "8", "copies": "1" }), "copy_size_8_copies_1"),
        ("copy[size=8,copies=2]", json!({ "size": "8", "copies": "2" }), "copy_size_8_copies_2"),
        ("copy[size=16,copies=1]", json!({ "size": "16", "copies": "1" }), "copy_size_16_copies_1"),
        ("copy[size=16,copies=2]", json!({ "size": "16", "copies": "2" }), "copy_size_16_copies_2"),
        ("odd[text=../\"a\"\n]", json!({ "text": "../\"a\"\n" }), "odd_text_..__a__"),
        ("odd[text=../'a'\t]", json!({ "text": "../'a'\t" }), "odd_text_..__a__-2"),
        ("odd[text=null]", json!({ "text": "null" }), "odd_text_null"),
        ("odd[text=[1, 2]]", json!({ "text": "[1, 2]" }), "odd_text__1__2_"),
        ("plain", json!({}), "plain"),
    ];
    let results = data["benchmarks"].as_array().unwrap();
    assert_eq!([results.len(), outcome.stdout.lines().count()], [expected.len(); 2]);
    for (result, (name, params, stem)) in results.iter().zip(expected) {
        assert_eq!((&result["name"], &result["params"]), (&json!(name), &params));
        let trace = format!("java.lang.String_{stem}.sbt");
        assert_eq!(result["profilerOutputs"][0]["filename"], trace);
        folder.run(&format!("stackbeat info results/{trace}"));
    }
    // Each array has a header of 16 bytes.
    let bytes = results[..4].iter().map(|result| &result["metrics"]["allocatedBytes"]["median"]);
    assert_eq!(bytes.cloned().collect::<Value>(), json!([24.0, 32.0, 32.0, 48.0]));
}

#[test]
fn a_benchmark_that_throws_is_reported_and_the_others_are_kept() {
    let (folder, outcome) = case("failures", "");
    assert_eq!(outcome.code, Some(1));
    assert_holds(&outcome.stderr, "throws FAILED: java.lang.NumberFormatException");
    assert_holds(&outcome.stderr, "Suppressed: java.lang.StackOverflowError");
    assert_holds(&outcome.stderr, "the profiler is on");
    let data = folder.json("cat benchmarkData.json");
    let failed = json!(["throws", "overflows", "throws when profiled", "profiler is on"]);
    assert_eq!(column(&data["failures"], "name"), failed);
    assert_eq!(
        column(&data["benchmarks"], "name"),
        json!(["first", "throws when profiled", "last"])
    );
    assert_eq!(column(&data["benchmarks"], "profiledIterations"), json!([7, 0, 7]));
}

#[test]
fn times_outlive_a_dead_process_and_a_missing_library() {
    let (folder, outcome) = case("halts", "-Dstackbeat.library=absent.so");
    assert_eq!(outcome.code, Some(3));
    let data = folder.json("cat benchmarkData.json");
    assert_eq!(column(&data["benchmarks"], "name"), json!(["first"]));
    assert_holds(data["failures"][0]["error"].as_str().unwrap(), "absent.so");
}

#[test]
fn bad_arguments_are_refused_with_the_cause() {
    let expected = "cannot make the folder benchmarkData.json\n\
        the runs must be from 1 to 100,000, not 0\n\
        the warm-up must be at least 1 ms, not 0\n\
        the profiled iterations must be 0 or more, not -1\n\
        a benchmark needs a name\n\
        java.lang.String has a benchmark named \"once\" already\n\
        a parameter needs a name\n\
        the values of the parameter \"size\" are null\n\
        the parameter \"size\" has no values\n\
        the parameter \"size\" has two values that read \"1\"\n\
        an enclosing forEach has the parameter \"size\" already\n\
        the set-up is null\n\
        the benchmarks are closed\n";
    assert_holds(&passing("refusals", "").1, expected);
}

#[test]
fn earlier_results_are_replaced_and_another_file_of_their_name_is_not() {
    let (folder, _) = passing("refusals", "");
    let again = "java dev.stackbeat.benchmark.BenchmarkCases refusals";
    folder.run(again);
    let mine = r#"{"context": "my own notes"}"#;
    folder.write("benchmarkData.json", mine);
    folder.refuses(again, "holds no benchmark results");
    assert_eq!(folder.read("benchmarkData.json"), mine.as_bytes());
}

#[test]
fn diff_names_a_planted_regression_of_a_fifth() {
    let (folder, _) = passing("regression", "");
    let diff =
        folder.run("stackbeat diff before/*.sbt after/*.sbt --function '*.regression'").stdout;
    let first = diff.lines().skip_while(|line| !line.contains("Verdict")).nth(1).unwrap_or("");
    println!("{first}");
    assert!(first.ends_with("BenchmarkCases.parse") && first.contains(" +"), "{diff}");
}
