//! `sluice simulate`: runs manifests through the engine in virtual time, and prints what came of it.

mod comparison;
mod tables;

use std::io;
use std::path::PathBuf;

use sluice_crds::config::Configuration;
use sluice_simulator::{Files, Options, TraceOptions, simulate};
use sluice_views::{export, settings};

use self::comparison::Comparison;
use crate::terminal::{self, Output, PrintError};
use crate::{cluster, configuration};

#[derive(clap::Args)]
#[command(after_help = "On a job, the annotation sluice.dev/submit-after gives its arrival and \
    sluice.dev/run-for its length, as in 1h30m. Without them it arrives at once and runs for ever.\n\n\
    Examples:\n  sluice simulate queues.yaml jobs.yaml --plot use.svg\n  \
    sluice simulate --from-cluster --compare new-quota.yaml")]
pub(crate) struct Args {
    /// Manifests or traces (SWF, or from sacct --parsable2): files, folders of manifests, or - for standard input
    #[arg(value_name = "FILE", required_unless_present = "from_cluster")]
    files: Vec<PathBuf>,
    /// Begin with the cluster's policy, work and settings. The files are applied over them
    #[arg(long)]
    from_cluster: bool,
    /// Play everything again with these manifests or this Configuration applied, and show both
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
    /// Kueue's Configuration file [default: the cluster's with --from-cluster, else one that queues only Jobs]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Draw each queue's use against its quota over time, and the jobs that wait
    #[arg(long, value_name = "FILE.svg", value_parser = svg_file, conflicts_with = "compare")]
    plot: Option<PathBuf>,
    /// The LocalQueue of a trace's jobs [default: the only one, or that of each job's account or partition]
    #[arg(long, value_name = "NAME")]
    trace_queue: Option<String>,
    /// Submit a trace's jobs with no time limits
    #[arg(long)]
    trace_without_limits: bool,
    /// Estimate the start of each job that has to wait, and report the error
    #[arg(long)]
    estimates: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Configuration(#[from] configuration::Error),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error(transparent)]
    Simulation(#[from] sluice_simulator::Error),
    #[error("failed to write the plot {path:?}")]
    Plot { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Print(#[from] PrintError),
}

fn svg_file(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    let is_svg = path.extension().is_none_or(|it| it.eq_ignore_ascii_case("svg"));
    is_svg.then_some(path).ok_or("a plot is SVG, so end its name in .svg")
}

pub(crate) fn main(args: Args, cluster: &cluster::Args) -> Result<(), Error> {
    let (mut config, mut files) = (configuration::read(args.config.as_deref())?, Files::default());
    if args.from_cluster {
        let (live, documents) = read_cluster(cluster, config)?;
        config = Some(live);
        files.add("the cluster", documents)?;
    }
    args.files.iter().try_for_each(|it| files.read(it))?;
    let (is_configured, config) = (config.is_some(), config.unwrap_or_default());
    let other =
        args.compare.map(|path| with_change(files.clone(), config.clone(), path)).transpose()?;
    let traces =
        TraceOptions { queue: args.trace_queue, ignores_time_limits: args.trace_without_limits };
    let namespace = cluster.namespace().unwrap_or("default").into();
    let options = Options { namespace, traces, estimates: args.estimates };
    let simulated = simulate(files, config, &options)?;
    if simulated.has_exported_work && !is_configured {
        terminal::note(
            "An export has no settings, and only the kinds that it names; --from-cluster takes everything",
        );
    }
    if let Some((files, config)) = other {
        let changed = simulate(files, config, &options)?;
        let both = Comparison { before: simulated.report(), after: changed.report() };
        return Ok(args.output.print(&both, Comparison::text)?);
    }
    if let Some(path) = args.plot {
        let left_out = simulated.plot(&path).map_err(|source| Error::Plot { path, source })?;
        left_out.iter().for_each(|remark| terminal::note(remark));
    }
    Ok(args.output.print(&simulated.report(), tables::text)?)
}

fn read_cluster(
    cluster: &cluster::Args,
    given: Option<Configuration>,
) -> Result<(Configuration, Vec<u8>), cluster::Error> {
    let mut read = Default::default();
    cluster.run(async |cluster| {
        let config = if given.is_some() { given } else { settings::read(cluster).await? };
        let unknown = || {
            cluster::Error::Request(
                "the operator's settings cannot be read; give them with --config".into(),
            )
        };
        let config = config.ok_or_else(unknown)?;
        let documents = export::documents(cluster, &config).await?;
        read = (config, documents);
        Ok(())
    })?;
    Ok(read)
}

fn with_change(
    mut files: Files,
    mut config: Configuration,
    path: PathBuf,
) -> Result<(Files, Configuration), Error> {
    let mut change = Files::default();
    change.read(&path)?;
    for (path, bytes) in change.take_configurations() {
        let extensions = config.extensions;
        config = configuration::parse(&path, &bytes)?;
        config.extensions = extensions;
    }
    files.extend(change)?;
    Ok((files, config))
}
