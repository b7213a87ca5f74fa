//! Weights match the threads' own clocks.

use crate::support::Folder;
use crate::weight_of;

#[test]
fn shares_are_within_a_point_and_the_total_within_three_percent() {
    let folder = Folder::new();
    folder.run(r#"make -sC "$TESTS/../../tests/workloads" OUT="$PWD" "$PWD/shares""#);
    for rate in [100, 1000] {
        let output = folder.run(&format!("stackbeat record --rate {rate} -- ./shares")).stdout;
        let folded = folder.folded("stackbeat.sbt");
        let threads = Vec::from_iter(output.lines().map(|line| {
            let [_, name, seconds] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            (seconds.parse::<f64>().unwrap(), weight_of(&folded, &format!(";{name};")) / 1e6)
        }));
        let (truth, found) =
            threads.iter().fold((0.0, 0.0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
        let worst =
            threads.iter().map(|one| (one.0 / truth - one.1 / found).abs()).fold(0.0, f64::max);
        println!("{rate} Hz: worst share off by {worst:.4}, total {:.4}", found / truth);
        assert_eq!(threads.len(), 4);
        assert!(worst < 0.01 && (found / truth - 1.0).abs() < 0.03, "{rate} Hz: {threads:?}");
    }
}
