//! `stackbeat info`: what a trace holds. It looks up no symbols but those that tell Java's waits apart.

mod activity;

use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::{Map, Value, json};
use stackbeat_format::Loss;
use stackbeat_format::read::PackedTrace;

use crate::health::Health;
use crate::text::{duration, hex, percent, printable, printable_path};
use crate::{input, output};

/// The options of `stackbeat info`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stackbeat info stackbeat.sbt
  stackbeat info stackbeat.sbt --json | jq .lost")]
pub struct Args {
    /// The trace
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (trace, _) = input::read_trace(&args.file)?;
    let mut health = Health::default();
    health.add(&printable_path(&args.file), &trace);
    output::print(|out| {
        if args.json {
            writeln!(out, "{:#}", as_json(&trace, &health))
        } else {
            write_text(out, &trace, &health)
        }
    })?;
    output::warn(&health.warnings());
    Ok(())
}

fn as_json(trace: &PackedTrace, health: &Health) -> Value {
    let count = |kind| health.lost.get(kind).copied().unwrap_or(0).into();
    let counters = |is_loss| {
        let kinds = Loss::ALL.iter().filter(|kind| kind.is_loss() == is_loss);
        Map::from_iter(kinds.map(|kind| (kind.key().into(), count(kind))))
    };
    let processes = trace.processes.values().map(|process| {
        json!({
            "id": process.id,
            "pid": process.pid,
            "parent_pid": process.parent_pid,
            "command": printable(&process.command),
        })
    });
    let threads = trace.threads.values().map(|thread| {
        json!({
            "id": thread.id,
            "process": thread.process,
            "tid": thread.tid,
            "name": printable(&thread.name),
        })
    });
    let modules = trace.modules.values().map(
        |module| json!({ "path": printable(&module.path), "build_id": hex(&module.build_id) }),
    );
    let mut info = json!({
        "samples": health.samples,
        "complete_stacks": health.complete_stacks,
        "cpu_ns": health.cpu_ns,
        "wall_ns": health.wall_ns,
        "process_cpu_ns": health.process_cpu_ns,
        "interval_ns": trace.session.interval_ns,
        "start_unix_ns": trace.session.start_unix_ns,
        "arch": printable(trace.session.arch.as_bytes()),
        "unwind": printable(trace.session.unwind.as_bytes()),
        "lost": counters(true),
        "statistics": counters(false),
        "notes": Value::from_iter(trace.notes.iter().map(|note| printable(&note.text))),
        "cut": trace.damage.cut,
        "damage": {
            "skipped_bytes": trace.damage.skipped_bytes,
            "bad_records": trace.damage.bad_records,
            "missing_definitions": trace.damage.missing_definitions,
            "unknown_records": trace.damage.unknown_records,
        },
        "processes": Value::from_iter(processes),
        "threads": Value::from_iter(threads),
        "modules": Value::from_iter(modules),
    });
    activity::add_to(&mut info, trace);
    info
}

fn write_text(out: &mut dyn Write, trace: &PackedTrace, health: &Health) -> io::Result<()> {
    let session = &trace.session;
    let clocks = match (session.cpu, session.wall) {
        (true, true) => "CPU and wall time",
        (true, false) => "CPU time",
        (false, true) => "wall time",
        (false, false) => "unknown clocks",
    };
    writeln!(
        out,
        "Recorded: {clocks} every {}, on {}, unwinding by {}",
        duration(session.interval_ns),
        printable(session.arch.as_bytes()),
        printable(session.unwind.as_bytes())
    )?;
    let times = || trace.samples.iter().map(|sample| sample.time_ns);
    let span = times().max().zip(times().min()).map_or(0, |(last, first)| last - first);
    write!(out, "Samples: {}", health.samples)?;
    if health.samples > 0 {
        let whole = percent(health.complete_stacks, health.samples);
        write!(out, " over {}, {whole} with whole stacks", duration(span))?;
    }
    writeln!(out, "\n{}", health.reconciliation())?;
    if health.wall_ns > 0 {
        writeln!(out, "Wall time: {} sampled, summed over threads", duration(health.wall_ns))?;
    }
    for (kind, count) in health.lost.iter().filter(|(kind, _)| !kind.is_loss()) {
        writeln!(out, "Statistic: {count} {}", kind.description())?;
    }
    activity::write(out, trace)?;
    writeln!(out, "\nProcesses: {}", trace.processes.len())?;
    for process in trace.processes.values() {
        writeln!(out, "  {:>7}  {}", process.pid, printable(&process.command))?;
    }
    writeln!(out, "\nThreads: {}", trace.threads.len())?;
    for thread in trace.threads.values() {
        let pid = trace.processes[&thread.process].pid;
        writeln!(out, "  {:>7}  {} (process {pid})", thread.tid, printable(&thread.name))?;
    }
    writeln!(out, "\nModules: {}", trace.modules.len())?;
    for module in trace.modules.values() {
        let id =
            if module.build_id.is_empty() { "no build id".into() } else { hex(&module.build_id) };
        writeln!(out, "  {id:<40}  {}", printable(&module.path))?;
    }
    Ok(())
}
