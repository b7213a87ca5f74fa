//! One side of a comparison: a trace, or a folder of them. Only one trace is in memory at a time.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;
use itertools::Itertools;

use super::functions::SharedFunctions;
use super::measure::Measure;
use super::run::Run;
use crate::health::Health;
use crate::profile::tree::TreeBuilder;
use crate::profile::{Profile, Request};
use crate::progress;
use crate::text::{counted, duration, printable_path};

/// Each trace of a folder has warnings of its own.
const MAX_WARNINGS: usize = 20;

#[derive(Default)]
pub struct Side {
    pub traces: usize,
    pub clock_name: &'static str,
    /// By function, its own time and its total time. Functions past its end have none.
    pub functions: Vec<[Measure; 2]>,
    pub whole: Measure,
    /// For the page, by node of its tree: the time with that innermost.
    pub self_ns: Vec<f64>,
    pub summary: String,
    pub warnings: Vec<String>,
}

/// The path itself, or the traces in the folder that it names.
pub fn traces_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let name = printable_path(path);
    let entries = fs::read_dir(path).and_then(|entries| entries.map_ok(|it| it.path()).collect());
    let mut paths: Vec<PathBuf> = entries.with_context(|| format!("cannot read {name}"))?;
    paths.retain(|path| path.extension().is_some_and(|it| it == "sbt") && path.is_file());
    paths.sort();
    ensure!(!paths.is_empty(), "cannot compare: {name} has no .sbt files");
    Ok(paths)
}

impl Side {
    /// `stacks` is the page's tree, if there is to be a page.
    pub fn load(
        paths: &[PathBuf],
        request: Request,
        functions: &mut SharedFunctions,
        mut stacks: Option<&mut TreeBuilder>,
    ) -> Result<Self> {
        let mut side = Self { traces: paths.len(), ..Self::default() };
        let (mut times, mut health, mut warnings) =
            (Vec::new(), Health::default(), IndexSet::new());
        let bar = progress::bar("Comparing traces", paths.len() as u64);
        for path in bar.wrap_iter(paths.chunks(1)) {
            let name = printable_path(&path[0]);
            let mut profile = Profile::load(path, request)?.remove(0);
            let sampled_ns = profile.sampled_ns();
            ensure!(sampled_ns > 0, "cannot compare: {name} has no samples");
            let clock_name = std::mem::replace(&mut side.clock_name, profile.clock_name());
            ensure!(
                times.is_empty() || clock_name == side.clock_name,
                "cannot compare {clock_name} time with the {} time of {name}",
                side.clock_name
            );
            if side.traces == 1 {
                side.summary = profile.summary().join(". ");
            }
            times.push(sampled_ns);
            health.cpu_ns = health.cpu_ns.saturating_add(profile.health.cpu_ns);
            health.process_cpu_ns =
                health.process_cpu_ns.saturating_add(profile.health.process_cpu_ns);
            warnings.extend(profile.warnings.drain(..));
            functions.adopt(&mut profile);
            side.add(&Run::of(&profile, functions.list.len()));
            if let Some(stacks) = &mut stacks {
                side.add_stacks(&profile, stacks);
            }
        }
        if let (2.., Some((least, most))) = (times.len(), times.iter().minmax().into_option()) {
            side.summary = format!(
                "{} of {} time in the mean of {} traces, from {} to {}. {}, in all",
                duration(side.mean_ns(&side.whole)),
                side.clock_name,
                side.traces,
                duration(*least),
                duration(*most),
                health.reconciliation()
            );
            let left_out = warnings.split_off(MAX_WARNINGS.min(warnings.len())).len() as u64;
            warnings.extend((left_out > 0).then(|| {
                format!(
                    "{}; `stackbeat report` on the traces sums them up",
                    counted(left_out, "more warning")
                )
            }));
        }
        side.warnings.extend(warnings);
        Ok(side)
    }

    pub fn mean_ns(&self, measure: &Measure) -> u64 {
        (measure.ns / self.traces as f64).round() as u64
    }

    fn add(&mut self, run: &Run) {
        self.whole.add(run.whole, run.whole);
        self.functions.resize(run.functions.len(), Default::default());
        let parts = run.functions.iter().flatten();
        self.functions
            .iter_mut()
            .flatten()
            .zip(parts)
            .for_each(|(sum, &part)| sum.add(part, run.whole));
    }

    fn add_stacks(&mut self, profile: &Profile, stacks: &mut TreeBuilder) {
        let nodes = stacks.import(&profile.stacks, |function| function);
        self.self_ns.resize(stacks.tree.size(), 0.0);
        for sample in profile.samples.iter() {
            self.self_ns[nodes[sample.stack as usize] as usize] +=
                sample.weight_ns as f64 / self.traces as f64;
        }
    }
}
