//! `sluice completion`.

use clap_complete::Shell;

use crate::terminal::{self, PrintError};

#[derive(clap::Args)]
#[command(after_help = "Example, for ~/.bashrc:\n  source <(sluice completion bash)")]
pub(crate) struct Args {
    shell: Shell,
}

pub(crate) fn main(args: &Args, mut command: clap::Command) -> Result<(), PrintError> {
    // Not straight to standard output, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "sluice", &mut script);
    terminal::print(&String::from_utf8_lossy(&script))
}
