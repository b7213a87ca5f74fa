//! Our Java frames beside those of HotSpot's own `AsyncGetCallTrace`, in the same signals.

use std::collections::HashMap;

use stackbeat_format::Outcome;
use stackbeat_format::read::Frame;
use support::Folder;

#[test]
fn methods_and_lines_match_async_get_call_trace() {
    let folder = Folder::new();
    // Bound lazily, the tracer's first call into the JVM would allocate, in the signal handler.
    folder.run("jni_library $TESTS/java/programs/oracle.c -lstackbeat -Wl,-z,now -o oracle.so
        compile_java $TESTS/java/programs/Recompile.java
        java -agentpath:$LIB/libstackbeat.so -agentpath:$PWD/oracle.so Recompile 4 $ROOT/java/src/dev/stackbeat/*.java");
    let trace = folder.trace("both.sbt");
    let places = String::from_utf8(folder.read("places")).unwrap();
    let places: HashMap<u64, (String, u64)> = HashMap::from_iter(places.lines().map(|line| {
        let [id, method, line] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        (id.parse().unwrap(), (method.into(), line.parse().unwrap()))
    }));

    let [mut total, mut ours_whole, mut theirs_whole, mut both, mut same_methods, mut same_callers] =
        [0.0; 6];
    let mut example = None;
    for sample in &trace.samples {
        let [ours, theirs] = trace.stacks(sample) else { continue };
        let is_whole = [ours, theirs].map(|stack| stack.outcome == Outcome::Complete);
        total += 1.0;
        ours_whole += f64::from(is_whole[0]);
        theirs_whole += f64::from(is_whole[1]);
        if is_whole != [true, true] {
            continue;
        }
        let ours = Vec::from_iter(trace.frames_of(ours).filter_map(|frame| match *frame {
            Frame::Foreign { id, name: Some(name), .. } if !trace.names[&name].class.is_empty() => {
                Some((String::from_utf8_lossy(&trace.names[&name].method).into_owned(), id))
            }
            _ => None,
        }));
        let theirs = Vec::from_iter(trace.frames_of(theirs).map(|frame| match frame {
            Frame::Foreign { id, .. } => places[id].clone(),
            other => panic!("{other:?}"),
        }));
        both += 1.0;
        let methods =
            |stack: &[(String, u64)]| Vec::from_iter(stack.iter().map(|frame| frame.0.clone()));
        same_methods += f64::from(methods(&ours) == methods(&theirs));
        // In the interpreter theirs has the innermost line as of the last call, and ours as of now.
        if ours.get(1..) == theirs.get(1..) {
            same_callers += 1.0;
        } else {
            example = Some((ours, theirs));
        }
    }
    println!(
        "{total} samples; whole: ours {:.4}, theirs {:.4}",
        ours_whole / total,
        theirs_whole / total
    );
    println!(
        "same methods {:.4}, same callers' lines {:.4}",
        same_methods / both,
        same_callers / both
    );
    assert!(
        both > 300.0 && ours_whole >= theirs_whole,
        "whole: {ours_whole} of ours, {theirs_whole} of theirs, {both} of both"
    );
    assert!(same_methods > 0.95 * both && same_callers > 0.95 * both, "{example:#?}");
}
