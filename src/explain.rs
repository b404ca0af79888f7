//! `sluice explain`: why a job waits or fails.

use std::path::PathBuf;

use sluice_views::Target;
use sluice_views::explain::{self, Answer, MAX_SHOWN};

use crate::cluster::{Cluster, Error};
use crate::configuration;
use crate::terminal::{BOLD, Output, Table, plain, styled};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  sluice explain job/train -n team-a")]
pub(crate) struct Args {
    /// For instance job/train. `job train` means the same
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, required = true)]
    words: Vec<String>,
    #[command(flatten)]
    output: Output,
    /// The operator's Configuration file [default: the settings that the operator runs with]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub(crate) async fn main(cluster: &Cluster, args: Args) -> Result<(), Error> {
    let [target] = &Target::split(&args.words)?[..] else {
        return Err(Error::Request(
            "explain takes one job; `sluice list` gives the reasons of many".into(),
        ));
    };
    let target = Target::resolve(cluster, target).await?;
    let answer =
        explain::answer(cluster, target, configuration::read(args.config.as_deref())?).await?;
    Ok(args.output.print(&answer, text)?)
}

fn text(answer: &Answer) -> String {
    let title = styled(BOLD, &format!("{} {}/{}", answer.kind, answer.namespace, answer.name));
    let mut table = Table::default();
    let mut line = |heading: &str, text: &str| {
        table.styled_row([format!("  {}", styled(BOLD, heading)), plain(text)]);
    };
    for (index, workload) in answer.workloads.iter().take(MAX_SHOWN).enumerate() {
        if index > 0 {
            line("", "");
        }
        workload.lines().iter().for_each(|(heading, text)| line(heading, text));
    }
    if let Some(more @ 1..) = answer.workloads.len().checked_sub(MAX_SHOWN) {
        line("More", &format!("{more} more Workloads, which -o json shows"));
    }
    for (index, text) in answer.logs.iter().flat_map(|log| log.lines().enumerate()) {
        line(if index == 0 { "Log" } else { "" }, text);
    }
    answer.note.iter().for_each(|note| line("Note", note));
    if !answer.left_out.is_empty() {
        line("Left out", &format!("you may not read {}", answer.left_out.join("; ")));
    }
    format!("{title}\n{}", table.text())
}
