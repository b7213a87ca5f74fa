//! `stackbeat record`: runs a command under the preload library and writes its trace.
//!
//! Each process samples into a channel of its own, which this process drains. Only it holds the file.

mod args;
mod attach;
mod audience;
mod call;
mod child;
mod cpu_time;
mod datagram;
mod delivery;
mod descendants;
mod destination;
mod door;
mod follow;
mod generated_code;
mod group_probe;
mod held_file;
mod notify;
mod output;
mod page;
mod perf_map;
mod pid_variables;
mod process_table;
mod recorder;
mod relay;
mod signals;
mod stand_in;
mod stop;
mod stored_names;
mod supervisor;
mod titles;
mod unreached;

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::{Context, Result};
use itertools::Itertools;
use stackbeat_launch::reach;
use stackbeat_sampler::Settings;
use stackbeat_sampler::calls::counter::Counter;

use crate::output::tell;
use crate::text::printable;
pub use args::Args;
use child::Child;
use delivery::Delivery;
use page::PageOpener;

/// Runs the command, and returns its exit status or dies of its signal.
pub fn run(args: Args) -> Result<ExitCode> {
    let opener = args.open.then(|| PageOpener::new(&args.output)).transpose()?;
    if let Some(pid) = args.pid {
        attach::run(&args, pid)?;
        opener.inspect(PageOpener::open);
        return Ok(ExitCode::SUCCESS);
    }
    let (mut settings, geometry) = args.config().check()?;
    if args.instrument {
        settings.set(Settings::CALLS, true);
        settings.set(Settings::PROCESSORS_COUNTER, Counter::choose().is_processors);
    }
    let file = args.destination.open(&args.output, geometry.depth)?;
    let (delivery, door) = Delivery::new(settings, geometry)?;
    let name = printable(args.command[0].as_bytes());

    let search_path = std::env::var_os("PATH");
    let words: Vec<_> = args.command.iter().map(|it| CString::new(it.as_bytes())).try_collect()?;
    let obstacle = reach::obstacle_in_path(
        &words[0],
        search_path.as_ref().map(|path| path.as_bytes()),
        &mut words[1..].iter().map(CString::as_c_str),
    )
    .filter(|&obstacle| obstacle != reach::UNREADABLE);
    match obstacle {
        Some(obstacle) => tell(&format!(
            "{name} {obstacle}, so preloading cannot reach it. It runs unprofiled, and no trace is \
             written; {}",
            unreached::remedy(obstacle)
        )),
        None => delivery.preload_in_children(),
    }

    let logger = recorder::begin(&args, &delivery, door, file);
    let channel = delivery.channel.clone();
    let child = match Child::spawn(&args.command, args.follow, move || channel.wake_logger()) {
        Ok(child) => child,
        Err(cause) => {
            tell(&format!("cannot run {name}: {cause}"));
            // As a shell does.
            let status = if cause.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 };
            return Ok(ExitCode::from(status));
        }
    };
    let has_trace = recorder::record(&args, logger, &child);
    if !has_trace && obstacle.is_none() {
        let cause = if child.has_ended() { &name } else { "the time" };
        tell(&format!("{cause} ended before sampling could start, so no trace is written"));
    }
    let mut opener = opener.filter(|_| has_trace);
    opener.take_if(|_| !child.has_ended()).inspect(|opener| opener.open_beside(&child));
    let ending = child.wait().context("cannot wait for the command")?;
    opener.inspect(PageOpener::open);
    Ok(ending.pass_on())
}
