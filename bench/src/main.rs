//! What `make bench` runs. `docs/performance.md` has the method.

mod api;
mod bare;
mod dashboard;
mod drain;
mod driver;
mod engine;
mod jobs;
mod large;
mod meters;
mod mixed;
mod multi_kueue;
mod nodes;
mod pod_event;
mod report;
mod simulate;
mod testbed;
mod topology;
mod waiting;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use sluice_e2e::{Programs, operator_binary, workspace_path};

use mixed::Plan;
use report::{Figure, Report};
use testbed::{Testbed, TestbedPaths};

/// How many times larger the second size of a case is, where its growth is measured.
const GROWTH: usize = 10;

/// Measures Sluice on a local control plane, and prints the median of each figure.
#[derive(Parser)]
struct Args {
    /// The benchmarks to run [default: all]
    benchmarks: Vec<Benchmark>,
    /// How often to run each
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,
    /// Run at a size that only shows that the benchmarks work
    #[arg(long)]
    tiny: bool,
    /// The folder for `figures.json`, and for the logs of the last control plane
    #[arg(long, value_name = "FOLDER", default_value_os_t = workspace_path("target/bench"))]
    output: PathBuf,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Benchmark {
    Drain,
    LargeDrain,
    Jobs,
    Mixed,
    MixedOnNodes,
    Nodes,
    Placing,
    Waiting,
    Dashboard,
    MultiKueue,
    Templates,
    Largest,
    Engine,
    PodEvent,
    Simulate,
}

impl Benchmark {
    async fn run(self, paths: &TestbedPaths, is_tiny: bool) -> Result<Vec<Figure>> {
        let size = |full, tiny| if is_tiny { tiny } else { full };
        let mixed_plan = |new: fn(usize, usize) -> Plan| new(size(5, 1), size(50, 1));
        let settings = match self {
            Self::Placing => return nodes::placing::run(size(5000, 80)),
            Self::PodEvent => return pod_event::run(size(100, 3)),
            Self::Simulate => {
                return simulate::run(
                    &paths.operator,
                    &paths.state.with_file_name("simulate"),
                    size(1, 100),
                );
            }
            Self::Waiting => waiting::CONFIG,
            Self::Templates => large::TEMPLATES_CONFIG,
            Self::Largest => large::LARGEST_CONFIG,
            _ => "",
        };
        let mut testbed = Testbed::start(paths, settings).await?;
        let is_timed =
            !matches!(self, Self::Nodes | Self::Waiting | Self::Templates | Self::Largest);
        let bare = bare::measure(&testbed.api, if is_timed { size(2000, 20) } else { 20 }).await?;
        let mut figures = if is_timed { bare.figures() } else { Vec::new() };
        figures.extend(match self {
            Self::Drain => drain::run(&mut testbed, &bare, size(2000, 20), 35.0).await?,
            Self::LargeDrain => drain::run(&mut testbed, &bare, size(20_000, 40), 70.0).await?,
            Self::Jobs => jobs::run(&mut testbed, &bare, size(15, 2)).await?,
            Self::Mixed => mixed::run(&mut testbed, &bare, mixed_plan(Plan::new)).await?,
            Self::MixedOnNodes => {
                mixed::run(&mut testbed, &bare, mixed_plan(Plan::on_nodes)).await?
            }
            Self::Nodes => nodes::hold(&mut testbed, size(5000, 80)).await?,
            Self::Placing | Self::PodEvent | Self::Simulate => Vec::new(),
            Self::Templates => large::templates(&mut testbed, size(1000, 4)).await?,
            Self::Largest => large::largest(&mut testbed, paths, size(50_000, 600)).await?,
            Self::Waiting => waiting::run(&mut testbed, size(2000, 4)).await?,
            Self::Dashboard => {
                dashboard::run(&mut testbed, &paths.operator, size(20_000, 40)).await?
            }
            Self::MultiKueue => multi_kueue::run(&mut testbed, paths, size(15, 1)).await?,
            Self::Engine => {
                drop(testbed);
                engine::run(&bare, size(100, 10), size(1000, 30))?
            }
        });
        Ok(figures)
    }
}

// One thread, so that the driver cannot take more than a core from what it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Args { mut benchmarks, runs, tiny, output } = Args::parse();
    if benchmarks.is_empty() {
        benchmarks = Benchmark::value_variants().to_vec();
    }
    let (programs, operator) = (Programs::locate()?, operator_binary()?);
    let paths = TestbedPaths { programs, operator, state: output.join("sandbox") };

    std::fs::create_dir_all(&output)
        .with_context(|| format!("failed to create {}", output.display()))?;
    let mut report = Report::default();
    for run in 1..=runs.get() {
        for benchmark in &benchmarks {
            let name = format!("{benchmark:?}");
            eprintln!("{name}, run {run} of {runs}");
            let figures = benchmark.run(&paths, tiny).await;
            report.add(&name, figures.with_context(|| format!("{name} failed"))?);
        }
    }
    let json = output.join("figures.json");
    std::fs::write(&json, report.json().to_string())
        .with_context(|| format!("failed to write {}", json.display()))?;
    report.print(std::io::stdout())?;
    eprintln!("\nAs JSON, with every run: {}", json.display());
    Ok(())
}
