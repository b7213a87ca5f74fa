//! A sample has its thread's Java name, whole, as it was at that moment.

use stackbeat_format::read::Event;

use crate::jvms::{self, compiled_by, share_of};

#[test]
fn running_and_waiting_threads_have_their_java_names() {
    let folder = compiled_by(8, "Names.java");
    let endless = "é".repeat(127);
    for jvm in jvms::all() {
        let java = format!("{} -XX:+UseSerialGC Names", jvm.java);
        folder.run(&format!("stackbeat record --quiet --clock both --rate 200 -- {java}"));
        let [cpu, wall] = ["cpu", "wall"]
            .map(|clock| folder.folded(&format!("--by-thread --clock {clock} stackbeat.sbt")));
        for (folded, method, name) in [
            (&cpu, "inMain", "main"),
            (&cpu, "inFirstTask", "order-service-pool-first"),
            (&cpu, "inSecondTask", "order-service-pool-second"),
            (&cpu, "inUnicode", "größer-als-15-bytes-注文-𝒰"),
            (&cpu, "inEndless", &endless),
            (&cpu, "inRenamed", "named-by-another-thread"),
            (&wall, "inSecondTask", "order-service-pool-second"),
            (&wall, "inWait", "order-service-pool-waiting"),
        ] {
            let stacks = folded.iter().filter(|line| line.contains(&format!("Names.{method};")));
            let stacks = Vec::from_iter(stacks.cloned());
            let share = share_of(&stacks, |stack| stack.starts_with(&format!("{name};")));
            assert!(share > 0.9, "JDK {}: {method} is not in {name}: {stacks:#?}", jvm.release);
        }
    }
}

#[test]
fn a_marker_has_the_name_that_its_thread_has_just_taken() {
    let folder = compiled_by(8, "Names.java");
    folder.run("java -agentpath:$LIB/libstackbeat.so=file=stackbeat.sbt Names marking");
    let trace = folder.trace("stackbeat.sbt");
    let [(thread, _)] = trace.markers[..] else { panic!("{:?}", trace.markers) };
    let name = trace.earlier_name(thread, Event::Marker(0)).unwrap_or(&trace.threads[&thread].name);
    assert_eq!(String::from_utf8_lossy(name), "order-service-pool-marking");
}
