//! A filter that matches nothing says what is there.

use stackbeat_format::{Clock, ThreadState};

use support::synthetic::{Recording, annotated, typical};

#[test]
fn the_filter_that_left_nothing_is_named_with_what_it_could_have_chosen() {
    let folder = typical().saved();
    for (filter, cause) in [
        ("--thread wrker", "no thread matches 'wrker'; the samples have 'worker', 'main'"),
        ("--process dmo", "no process matches 'dmo'; the samples have 'demo'"),
        ("--function Has", "no function matches 'Has'; the samples have 'hash', "),
        (
            "--thread worker --function parse",
            "no function matches 'parse'; the samples have 'hash', 'work'\n",
        ),
        ("--process demo --thread x --function hash", "no thread matches 'x'"),
        ("--label a=b", "no label matches 'a=b'; the samples have none"),
        ("--from 2", "the range has none; the last is at 99.0 ms"),
        ("--from 0.05 --to 0.01", "--to must be later than --from"),
    ] {
        folder.refuses(&format!("stackbeat report t.sbt {filter}"), cause);
    }
    annotated()
        .saved()
        .refuses("stackbeat report t.sbt --by-label scren", "the samples have 'screen', 'thread'");
}

#[test]
fn a_state_that_no_thread_was_in_gives_the_others() {
    let mut recording = Recording::new(&[Clock::Wall]);
    recording.state = ThreadState::Blocked { system_call: None };
    let folder = recording.samples(1, "main").saved();
    for state in ["running", "park"] {
        let cause = format!("no state matches '{state}'; the samples have 'blocked'");
        folder.refuses(&format!("stackbeat report t.sbt --state {state}"), &cause);
    }
}

#[test]
fn of_many_functions_the_nearest_come_first() {
    let mut recording = Recording::cpu();
    (0..500).for_each(|n| _ = recording.samples(1, &format!("main;shop::Stock::count{n}")));
    let folder = recording.samples(1, "main;shop::Cart::checkout(int)").saved();
    for pattern in ["checkout", "chekout", "cart", "shop::Cart::check_out"] {
        let cause = "the nearest of 502 are 'shop::Cart::checkout(int)', ";
        folder.refuses(&format!("stackbeat report t.sbt --function {pattern}"), cause);
    }
}
