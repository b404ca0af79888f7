//! The `sluice` command.

mod check;
mod cluster;
mod completion;
mod configuration;
mod crds;
mod dashboard;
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
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::terminal::exit_code;

/// A job queue for Kubernetes that replaces Kueue in place.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  sluice explain job/train")]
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
    /// List Workloads, queues, flavors or a job's pods
    List(list::Args),
    /// Show the resource-hours that queues, users or namespaces have used
    Usage(usage::Args),
    /// Show the same answers in a browser
    Dashboard(dashboard::Args),
    /// Stop jobs or queues
    Stop(stop::StopArgs),
    /// Let stopped jobs or queues go on
    Resume(stop::Args),
    /// Play manifests through the engine in virtual time
    Simulate(simulate::Args),
    /// Say what stands in the way of replacing Kueue and what would change, with no write
    Check(check::Args),
    /// Run the operator
    Run(run::Args),
    /// Print every CustomResourceDefinition, for `kubectl apply -f -`
    Crds(crds::Args),
    /// Print the completions for a shell
    #[command(alias = "completions")]
    Completion(completion::Args),
}

/// The flags that name a cluster may stand before any command, so each command takes them. Its help has those that apply.
fn command_line() -> clap::Command {
    const ALL: &[&str] = &["kubeconfig", "context", "namespace"];
    let unused =
        [("crds", ALL), ("completion", ALL), ("run", &["namespace"]), ("check", &["namespace"])];
    unused.into_iter().fold(Cli::command(), |cli, (name, flags)| {
        let hidden = cli.get_arguments().filter(|it| flags.contains(&it.get_id().as_str()));
        let hidden = Vec::from_iter(hidden.map(|it| it.clone().hide(true)));
        cli.mut_subcommand(name, |it| it.args(hidden))
    })
}

fn main() -> ExitCode {
    let words = stop::join_dry_run(run::normalize_args(std::env::args_os().collect()));
    let parsed = Cli::from_arg_matches(&command_line().get_matches_from(words));
    let Cli { command, cluster } = parsed.unwrap_or_else(|error| error.exit());
    match command {
        Command::Explain(args) => exit_code(cluster.run(async |it| explain::main(it, args).await)),
        Command::Queues(args) => exit_code(cluster.run(async |it| queues::main(it, args).await)),
        Command::List(args) => exit_code(cluster.run(async |it| list::main(it, args).await)),
        Command::Usage(args) => exit_code(cluster.run(async |it| usage::main(it, args).await)),
        Command::Dashboard(args) => {
            exit_code(cluster.run(async |it| dashboard::main(it, args).await))
        }
        Command::Stop(args) => exit_code(cluster.run(async |it| stop::stop(it, args).await)),
        Command::Resume(args) => exit_code(cluster.run(async |it| stop::resume(it, args).await)),
        Command::Check(args) => exit_code(cluster.run(async |it| check::main(it, args).await)),
        Command::Simulate(args) => exit_code(simulate::main(args, &cluster)),
        Command::Run(_) if cluster.namespace().is_some() => {
            let message = "the operator takes its namespace from the configuration file, not from --namespace";
            Cli::command().error(ErrorKind::ArgumentConflict, message).exit()
        }
        Command::Run(args) => exit_code(run::main(args, &cluster)),
        Command::Crds(args) => exit_code(crds::main(&args)),
        Command::Completion(args) => exit_code(completion::main(&args, command_line())),
    }
}
