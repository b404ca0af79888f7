//! What `make run` runs.

mod progress;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use sluice_e2e::{
    Dashboard, Operator, OperatorConfig, Programs, Sandbox, StateFolder, Worker, operator_binary,
    while_healthy, workspace_path,
};
use tokio::signal::unix::{SignalKind, signal};

/// Runs Sluice and its samples on a local control plane with simulated nodes, until Ctrl-C.
#[derive(Parser)]
struct Args {
    /// The folder for the kubeconfig, data and logs. Emptied at the start
    #[arg(long, value_name = "FOLDER", default_value_os_t = workspace_path("target/sandbox"))]
    state: PathBuf,
    /// Start only the cluster and the CRDs, with no operator and no samples
    #[arg(long)]
    no_operator: bool,
    /// Start the operator, and apply no samples
    #[arg(long, conflicts_with = "clusters")]
    no_samples: bool,
    /// With --no-operator, leave out the CRDs and the roles too, to try an install
    #[arg(long, requires = "no_operator")]
    empty: bool,
    /// With more than one, the first is a MultiKueue manager and the others are its workers
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=21), conflicts_with = "no_operator")]
    clusters: u8,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let binary = (!args.no_operator).then(operator_binary).transpose()?;
    let programs = Programs::locate()?;
    let state = StateFolder::claim(&args.state)?
        .with_context(|| format!("a sandbox is already running in {}", args.state.display()))?;

    tokio::runtime::Runtime::new()?.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            biased;
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            outcome = run(programs, state, binary.as_deref(), &args) => outcome?,
        }
        println!("\nStopped.");
        Ok(())
    })
}

async fn run(
    programs: Programs,
    state: StateFolder,
    binary: Option<&Path>,
    args: &Args,
) -> Result<()> {
    println!("Starting a control plane. Logs: {}", state.join("*.log").display());
    let mut sandbox = match args.empty {
        true => Sandbox::start_empty(programs.clone(), state).await?,
        false => Sandbox::start(programs.clone(), state).await?,
    };
    let kubectl = sandbox.kubectl("default")?;

    let (mut operator, mut dashboard, mut workers) = (None, None, Vec::new());
    if let Some(binary) = binary {
        println!("Starting Sluice.");
        let log = sandbox.state().join("sluice.log");
        let config = OperatorConfig::from_yaml(OperatorConfig::EVERY_KIND)?.flag("--spark");
        let new = Operator::new(&sandbox, binary, config, &log)?;
        operator.insert(new).start().await?;
        let mut samples = workspace_path("config/samples");
        for number in 1..usize::from(args.clusters) {
            println!("Starting worker-{number}.");
            workers.push(Worker::start(programs.clone(), binary, sandbox.state(), number).await?);
        }
        if !workers.is_empty() {
            Worker::set_up(&kubectl, &workers).await?;
            samples.push("multikueue/3-jobs.yaml");
        }
        if !args.no_samples {
            kubectl.run(&["apply", "-f", &samples.to_string_lossy()]).await?;
        }
        let log = sandbox.state().join("dashboard.log");
        dashboard = Some(Dashboard::start(binary, kubectl.kubeconfig(), &[], &log).await?);
    }

    println!("\nThe cluster is up until you press Ctrl-C. In another terminal, try:\n");
    println!("  {kubectl} get workloads -A\n");
    workers.iter().for_each(|it| println!("  {} get pods  # on {}\n", it.kubectl, it.link.name));
    dashboard.iter().for_each(|it| println!("The dashboard is at {}\n", it.url));
    let progress = progress::show(sandbox.client("default")?);
    let health = || {
        sandbox.ensure_running()?;
        workers.iter_mut().try_for_each(Worker::ensure_running)?;
        operator.iter_mut().try_for_each(Operator::ensure_running)
    };
    while_healthy(health, progress).await
}
