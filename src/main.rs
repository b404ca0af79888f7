//! The `sluice` command.

mod check;
mod cluster;
mod completion;
mod configuration;
mod crds;
mod explain;
mod list;
mod queues;
mod run;
mod simulate;
mod stop;
mod terminal;
mod usage;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use self::terminal::exit_code;

/// A job queue for Kubernetes that replaces Kueue in place.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: cluster::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Say why a job waits or fails, and what would let it start
    Explain(explain::Args),
    /// Show the cohort tree, with what each queue uses
    Queues(queues::Args),
    /// List Workloads, queues or flavors
    List(list::Args),
    /// Show the resource-hours that queues, users or namespaces have used
    Usage(usage::Args),
    /// Stop a job or a queue
    Stop(stop::StopArgs),
    /// Let a stopped job or queue go on
    Resume(stop::Args),
    /// Play manifests through the engine in virtual time, with no cluster
    Simulate(simulate::Args),
    /// Say what would stand in the way of replacing Kueue, and change nothing
    Check(check::Args),
    /// Run the operator
    Run(run::Args),
    /// Print every CustomResourceDefinition, for `kubectl apply -f -`
    Crds(crds::Args),
    /// Print the completions for a shell
    #[command(alias = "completions")]
    Completion(completion::Args),
}

fn main() -> ExitCode {
    let Cli { command, cluster } =
        Cli::parse_from(run::normalize_args(std::env::args_os().collect()));
    match command {
        Command::Explain(args) => exit_code(cluster.run(async |it| explain::main(it, args).await)),
        Command::Queues(args) => exit_code(cluster.run(async |it| queues::main(it, args).await)),
        Command::List(args) => exit_code(cluster.run(async |it| list::main(it, args).await)),
        Command::Usage(args) => exit_code(cluster.run(async |it| usage::main(it, args).await)),
        Command::Stop(args) => exit_code(cluster.run(async |it| stop::stop(it, args).await)),
        Command::Resume(args) => exit_code(cluster.run(async |it| stop::resume(it, args).await)),
        Command::Check(args) => exit_code(cluster.run(async |it| check::main(it, args).await)),
        Command::Simulate(args) => exit_code(simulate::main(args, cluster.namespace())),
        Command::Run(_) if cluster.namespace().is_some() => {
            let message = "the operator takes its namespace from the configuration file, not from --namespace";
            Cli::command().error(ErrorKind::ArgumentConflict, message).exit()
        }
        Command::Run(args) => exit_code(run::main(args, &cluster)),
        Command::Crds(args) => exit_code(crds::main(&args)),
        Command::Completion(args) => exit_code(completion::main(&args, Cli::command())),
    }
}
