//! Runs manifests through the operator in virtual time.
//!
//! ```text
//! input ─► objects ─► schema, scenario (the operator's hooks) ─► simulation (its reconcilers) ─► report, plot
//! ```

mod annotations;
mod document;
mod input;
mod job_kinds;
mod locate;
mod objects;
mod plot;
mod pods;
pub mod report;
mod scenario;
mod schema;
mod simulation;
mod traces;
mod uids;

use std::io;
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sluice_crds::config::Configuration;

pub use self::input::Files;
use self::input::Input;
use self::report::Report;
use self::simulation::Outcome;
pub use self::traces::TraceOptions;

const MAX_MIB: u64 = 256;
const MAX_BYTES: u64 = MAX_MIB << 20;
const MAX_OBJECTS: usize = 500_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("failed to read {path:?}")]
    Read { path: PathBuf, source: io::Error },
    #[error("{0:?} has no .yaml, .yml or .json file; folders inside it are not read")]
    EmptyFolder(PathBuf),
    /// `place` is `FILE:LINE`.
    #[error("{place}: {message}")]
    Manifest { place: String, message: String },
    #[error("the input is above the limit of {MAX_MIB} MiB, with its aliases expanded")]
    TooLarge,
    #[error("the input is above the limit of {MAX_OBJECTS} objects and replicas")]
    TooMany,
    #[error("the input has no objects")]
    Empty,
    #[error(transparent)]
    Selector(#[from] sluice_controllers::scope::InvalidSelector),
}

/// What came of a simulation.
pub struct Simulated {
    outcome: Outcome,
    /// Some of the work was exported from a cluster.
    pub has_exported_work: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Of the objects that name none.
    pub namespace: String,
    pub traces: TraceOptions,
    /// Whether each job that has to wait is given an expected start as it arrives.
    pub estimates: bool,
}

pub fn simulate(
    files: Files,
    config: Configuration,
    options: &Options,
) -> Result<Simulated, Error> {
    let input = Input::new(files)?;
    let objects = objects::collect(&input, &options.namespace, &options.traces)?;
    let has_exported_work = objects.has_exported_work;
    let outcome = simulation::run(scenario::assemble(&input, objects, config)?, options.estimates);
    Ok(Simulated { outcome, has_exported_work })
}

impl Simulated {
    pub fn report(&self) -> Report<'_> {
        Report::new(&self.outcome)
    }

    /// Draws each queue's use against its quota, and the jobs that wait, as SVG. Returns a remark for whatever is left out.
    pub fn plot(&self, path: &Path) -> io::Result<Vec<String>> {
        plot::draw(path, &self.outcome).map(Vec::from_iter)
    }
}

/// The progress bar is drawn on standard error, and only if that is a terminal.
fn progress(stage: &'static str, total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:8} {wide_bar} {percent:>3}% {elapsed}");
    (ProgressBar::new(total as u64).with_message(stage).with_finish(ProgressFinish::AndClear))
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
