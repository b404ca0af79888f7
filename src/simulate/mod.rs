//! `sluice simulate`: runs manifests through the engine in virtual time.
//!
//! ```text
//! input ─► objects ─► schema, scenario (the operator's hooks and reconcile) ─► simulation ─► report, plot
//! ```

mod input;
mod locate;
mod objects;
mod plot;
mod report;
mod scenario;
mod schema;
mod simulation;

use std::io;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sluice_controllers::DryRun;

use self::input::Input;
use self::report::Report;
use crate::configuration;
use crate::terminal::{self, Output, PrintError};

const MAX_MIB: u64 = 256;
const MAX_OBJECTS: usize = 500_000;

#[derive(clap::Args)]
#[command(after_help = "On a job, the annotation sluice.dev/submit-after gives its arrival and \
    sluice.dev/run-for its length, as in 1h30m. Without them it arrives at once and runs for ever.")]
pub(crate) struct Args {
    /// Manifests: files, folders of .yaml, .yml and .json files, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Kueue's Configuration file [default: every setting at its default, which queues only Jobs]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Draw each queue's use against its quota over time
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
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
    #[error("failed to write the plot {path:?}")]
    Plot { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Configuration(#[from] configuration::Error),
    #[error(transparent)]
    DryRun(#[from] sluice_controllers::InvalidSelector),
    #[error(transparent)]
    Print(#[from] PrintError),
}

pub(crate) fn main(args: Args, namespace: Option<&str>) -> Result<(), Error> {
    let config = configuration::read(args.config.as_deref())?.unwrap_or_default();
    let input = Input::read(&args.files)?;
    let objects = objects::collect(&input, namespace.unwrap_or("default"))?;
    let scenario = scenario::assemble(&input, objects, DryRun::new(config)?)?;
    let skipped = scenario.skipped;
    let outcome = simulation::run(scenario.engine, scenario.queues, scenario.jobs);
    if let Some(path) = args.plot {
        let left_out =
            plot::draw(&path, &outcome).map_err(|source| Error::Plot { path, source })?;
        left_out.iter().for_each(|remark| terminal::note(remark));
    }
    Ok(args.output.print(&Report::new(&outcome, skipped), Report::text)?)
}

/// The progress bar is drawn on standard error, and only if that is a terminal.
fn progress(stage: &'static str, total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:8} {wide_bar} {percent:>3}%");
    (ProgressBar::new(total as u64).with_message(stage).with_finish(ProgressFinish::AndClear))
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
