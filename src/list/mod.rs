//! `sluice list`, with kueuectl's columns.

mod setup;
mod workloads;

use jiff::Timestamp;
use kube::api::ListParams;
use sluice_engine::{State, format_duration};

use crate::cluster::{Cluster, Error};
use crate::terminal::Output;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(default_value = "workload", ignore_case = true)]
    kind: Kind,
    /// List those of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only those that match this label selector
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// Only the Workloads or LocalQueues of this ClusterQueue
    #[arg(short, long = "clusterqueue", value_name = "NAME")]
    cluster_queue: Option<String>,
    /// Only the Workloads of this LocalQueue
    #[arg(short = 'q', long = "localqueue", value_name = "NAME")]
    local_queue: Option<String>,
    /// Only the Workloads of this job
    #[arg(long = "for", value_name = "KIND/NAME", conflicts_with = "all_namespaces")]
    job: Option<String>,
    /// Only the Workloads in this state. It may be repeated
    #[arg(long, ignore_case = true, value_parser = ["all", "pending", "quotareserved", "admitted", "finished"])]
    status: Vec<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "lower")]
enum Kind {
    #[value(aliases = ["workloads", "kwl", "kueueworkload", "kueueworkloads"])]
    Workload,
    #[value(aliases = ["clusterqueues", "cq"])]
    ClusterQueue,
    #[value(aliases = ["localqueues", "lq"])]
    LocalQueue,
    #[value(aliases = ["resourceflavors", "rf"])]
    ResourceFlavor,
}

pub(crate) async fn main(cluster: &Cluster, args: Args) -> Result<(), Error> {
    let filters_workloads =
        args.local_queue.is_some() || args.job.is_some() || !args.status.is_empty();
    match args.kind {
        Kind::Workload => workloads::main(cluster, &args).await,
        Kind::LocalQueue if !filters_workloads => setup::local_queues(cluster, &args).await,
        _ if filters_workloads || args.cluster_queue.is_some() => Err(Error::Request(
            "that filter does not apply to this kind; see `sluice list --help`".into(),
        )),
        Kind::ClusterQueue => setup::cluster_queues(cluster, &args).await,
        _ => setup::flavors(cluster, &args).await,
    }
}

impl Args {
    fn params(&self) -> ListParams {
        ListParams { label_selector: self.selector.clone(), ..ListParams::default() }
    }

    fn namespace<'a>(&self, cluster: &'a Cluster) -> Option<&'a str> {
        (!self.all_namespaces).then_some(&cluster.namespace)
    }

    fn shows(&self, state: State) -> bool {
        self.status.is_empty()
            || self.status.iter().any(|it| it.parse().ok().is_none_or(|it: State| it == state))
    }

    /// A row starts with its namespace, which is shown only if there can be several.
    fn columns<'a>(&self, row: &'a [&'a str]) -> &'a [&'a str] {
        &row[usize::from(!self.all_namespaces)..]
    }
}

fn age(created: Timestamp) -> String {
    format_duration(Timestamp::now().duration_since(created).as_secs() as f64)
}
