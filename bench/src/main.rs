//! What `make bench` runs. `docs/internals/benchmarks.md` has the method.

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
    SimulateLimit,
}

impl Benchmark {
    async fn run(self, paths: &TestbedPaths, is_tiny: bool) -> Result<Vec<Figure>> {
        let size = |full, tiny| if is_tiny { tiny } else { full };
        let mixed_plan = |new: fn(usize, usize) -> Plan| new(size(5, 1), size(50, 1));
        let timed = async || {
            let testbed = Testbed::start(paths, "").await?;
            let bare = bare::measure(&testbed.api, size(2000, 20)).await?;
            anyhow::Ok((testbed, bare))
        };
        let untimed = async |settings| Testbed::start(paths, settings).await;
        let simulation = paths.state.with_file_name("simulate");
        match self {
            Self::Drain => {
                let (mut testbed, bare) = timed().await?;
                Ok(bare.with(drain::run(&mut testbed, &bare, size(2000, 20), 35.0).await?))
            }
            Self::LargeDrain => {
                let (mut testbed, bare) = timed().await?;
                Ok(bare.with(drain::run(&mut testbed, &bare, size(20_000, 40), 70.0).await?))
            }
            Self::Jobs => {
                let (mut testbed, bare) = timed().await?;
                Ok(bare.with(jobs::run(&mut testbed, &bare, size(15, 2)).await?))
            }
            Self::Mixed => {
                let (mut testbed, bare) = timed().await?;
                Ok(bare.with(mixed::run(&mut testbed, &bare, mixed_plan(Plan::new)).await?))
            }
            Self::MixedOnNodes => {
                let (mut testbed, bare) = timed().await?;
                Ok(bare.with(mixed::run(&mut testbed, &bare, mixed_plan(Plan::on_nodes)).await?))
            }
            Self::Engine => {
                let (testbed, bare) = timed().await?;
                drop(testbed);
                Ok(bare.with(engine::run(&bare, size(100, 10), size(1000, 30))?))
            }
            Self::Dashboard => {
                dashboard::run(&mut untimed("").await?, &paths.operator, size(20_000, 40)).await
            }
            Self::MultiKueue => multi_kueue::run(&mut untimed("").await?, paths, size(15, 1)).await,
            Self::Nodes => nodes::hold(&mut untimed("").await?, size(5000, 80)).await,
            Self::Waiting => {
                waiting::run(&mut untimed(waiting::CONFIG).await?, size(2000, 4)).await
            }
            Self::Templates => {
                large::templates(&mut untimed(large::TEMPLATES_CONFIG).await?, size(1000, 4)).await
            }
            Self::Largest => {
                large::largest(&mut untimed(large::LARGEST_CONFIG).await?, paths, size(50_000, 600))
                    .await
            }
            Self::Placing => nodes::placing::run(size(5000, 80)),
            Self::PodEvent => pod_event::run(size(100, 3)),
            Self::Simulate => simulate::run(&paths.operator, &simulation, size(1, 100)),
            Self::SimulateLimit => simulate::at_limit(&paths.operator, &simulation, size(1, 5000)),
        }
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
