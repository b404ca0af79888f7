//! `sluice crds`.

use crate::terminal::{self, PrintError};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  sluice crds | kubectl apply -f -")]
pub(crate) struct Args {
    /// Print only the Workload CRD, with v1beta1 served too. That costs a webhook call for each write
    #[arg(long)]
    workload_v1beta1: bool,
}

pub(crate) fn main(args: &Args) -> Result<(), PrintError> {
    terminal::print(&if args.workload_v1beta1 {
        sluice_crds::workload_v1beta1_yaml()
    } else {
        sluice_crds::definitions_yaml()
    })
}
