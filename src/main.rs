//! The `sluice` command.

mod cluster;
mod crds;
mod report;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A job queue for Kubernetes that replaces Kueue in place.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operator
    Run(run::Args),
    /// Print every CustomResourceDefinition, for `kubectl apply -f -`
    Crds,
}

fn main() -> ExitCode {
    match Cli::parse().command {
        Command::Run(args) => report::exit_code(run::main(args)),
        Command::Crds => report::exit_code(crds::main()),
    }
}
