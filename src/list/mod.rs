//! `sluice list`, with kueuectl's columns.

mod listing;
mod pods;
mod setup;
mod workloads;

use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use sluice_controllers::model::object::Kind as ApiKind;
use sluice_crds::{ClusterQueue, LocalQueue, ResourceFlavor};
use sluice_engine::{State, format_duration};
use sluice_views::{Live, Snapshot};

use self::listing::{Format, Listing, Printer};
use crate::cluster::{Cluster, Error};

/// A watch prints no more often.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sluice list --user alice --status pending --watch\n  sluice list pods --for job/train"
)]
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
    /// Only the Workloads or pods of this job
    #[arg(long = "for", value_name = "KIND/NAME", conflicts_with = "all_namespaces")]
    job: Option<String>,
    /// Only the Workloads in this state. It may be repeated
    #[arg(long, ignore_case = true, value_parser = ["all", "pending", "quotareserved", "admitted", "finished"])]
    status: Vec<String>,
    /// Only the Workloads of this submitter
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// After the list, print each row again when it changes
    #[arg(short, long)]
    watch: bool,
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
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
    #[value(aliases = ["pods", "po"])]
    Pod,
}

pub(crate) async fn main(cluster: &Cluster, args: Args) -> Result<(), Error> {
    args.check()?;
    let is_namespaced = matches!(args.kind, Kind::Workload | Kind::LocalQueue);
    let mut printer = Printer::new(args.output, args.all_namespaces && is_namespaced);
    let (kind, namespace) = match (args.kind, args.watch) {
        (Kind::Workload, false) => {
            let snapshot = Snapshot::take(cluster, None).await?;
            return Ok(printer.print(&workloads::list(cluster, &args, &snapshot, true).await?)?);
        }
        (Kind::Workload, true) => return watch_workloads(cluster, &args, printer).await,
        (_, false) => return Ok(printer.print(&list(cluster, &args).await?)?),
        (Kind::ClusterQueue, _) => (ApiKind::of::<ClusterQueue>(), None),
        (Kind::ResourceFlavor, _) => (ApiKind::of::<ResourceFlavor>(), None),
        (Kind::LocalQueue, _) => (ApiKind::of::<LocalQueue>(), args.namespace(cluster)),
        (Kind::Pod, _) => (ApiKind::of::<Pod>(), args.namespace(cluster)),
    };
    let mut changes = Live::changes(cluster, kind, namespace)?;
    while printer.print_changes(&list(cluster, &args).await?)? && changes.next().await.is_some() {
        let piled_up = async { while changes.next().await.is_some() {} };
        tokio::time::timeout(PAUSE, piled_up).await.ok();
    }
    Ok(())
}

/// For every kind but Workloads.
async fn list(cluster: &Cluster, args: &Args) -> Result<Listing, Error> {
    match args.kind {
        Kind::ClusterQueue => setup::cluster_queues(cluster, args).await,
        Kind::LocalQueue => setup::local_queues(cluster, args).await,
        Kind::Pod => pods::list(cluster, args).await,
        _ => setup::flavors(cluster, args).await,
    }
}

async fn watch_workloads(
    cluster: &Cluster,
    args: &Args,
    mut printer: Printer,
) -> Result<(), Error> {
    let (mut live, mut is_first) = (Live::start(cluster, None).await?, true);
    loop {
        let start = std::time::Instant::now();
        let listing =
            workloads::list(cluster, args, &live.snapshot(), std::mem::take(&mut is_first)).await?;
        if !printer.print_changes(&listing)? {
            return Ok(());
        }
        live.follow(PAUSE.max(start.elapsed() * 4), Duration::from_mins(1)).await?;
    }
}

impl Args {
    fn check(&self) -> Result<(), Error> {
        let (is, for_workloads) = (|kind| self.kind == kind, self.kind == Kind::Workload);
        let flags = [
            ("--localqueue", self.local_queue.is_some(), for_workloads),
            ("--status", !self.status.is_empty(), for_workloads),
            ("--user", self.user.is_some(), for_workloads),
            ("--for", self.job.is_some(), for_workloads || is(Kind::Pod)),
            ("--clusterqueue", self.cluster_queue.is_some(), for_workloads || is(Kind::LocalQueue)),
        ];
        let why = match flags.iter().find(|(_, is_given, applies)| *is_given && !applies) {
            Some((flag, ..)) => {
                format!("{flag} does not apply to this kind; see `sluice list --help`")
            }
            None if is(Kind::Pod) && self.job.is_none() => {
                "say whose pods, as in --for job/train".into()
            }
            None => return Ok(()),
        };
        Err(Error::Request(why))
    }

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
}

fn age(created: Timestamp) -> String {
    format_duration(Timestamp::now().duration_since(created).as_secs() as f64)
}
