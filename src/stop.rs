//! `sluice stop` and `sluice resume`.

use serde::Serialize;
use serde_json::{Value, json};
use sluice_controllers::model::object::Kind;
use sluice_crds::{ClusterQueue, GROUP, LocalQueue, StopPolicy, Workload};

use crate::cluster::{Cluster, Error, TargetArgs, Typed};
use crate::terminal::{Items, Output, plain};

#[derive(clap::Args)]
#[command(
    after_help = "KIND is clusterqueue, localqueue, workload, or a kind of work such as job, statefulset or pod."
)]
pub(crate) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Change nothing. With `server`, have the API server check the change
    #[arg(long, default_value = "none")]
    dry_run: DryRun,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub(crate) struct StopArgs {
    #[command(flatten)]
    common: Args,
    /// Have a queue admit nothing more, and evict nothing
    #[arg(long)]
    keep_already_running: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum DryRun {
    None,
    Server,
    Client,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    kind: &'static str,
    name: String,
    namespace: Option<String>,
    spec: Value,
    dry_run: bool,
}

pub(crate) async fn stop(cluster: &Cluster, args: StopArgs) -> Result<(), Error> {
    let policy =
        if args.keep_already_running { StopPolicy::Hold } else { StopPolicy::HoldAndDrain };
    set_policy(cluster, &args.common, policy).await
}

pub(crate) async fn resume(cluster: &Cluster, args: Args) -> Result<(), Error> {
    set_policy(cluster, &args, StopPolicy::None).await
}

async fn set_policy(cluster: &Cluster, args: &Args, policy: StopPolicy) -> Result<(), Error> {
    let (target, namespace) =
        (args.target.resolve(cluster).await?, Some(cluster.namespace.as_str()));
    let refuse = |why: &str| Err(Error::Request(format!("{target} {why}")));
    let of_queue = json!({"stopPolicy": policy});
    let mut items = Vec::new();
    match &*target.kind.unique_name() {
        "ClusterQueue" => {
            items.push(change::<ClusterQueue>(cluster, args, None, &target.name, of_queue).await?)
        }
        "LocalQueue" => items
            .push(change::<LocalQueue>(cluster, args, namespace, &target.name, of_queue).await?),
        "Deployment" => {
            return refuse("would replace every pod that is stopped; use `kubectl scale`");
        }
        _ if policy == StopPolicy::Hold => {
            return refuse("is no queue, so --keep-already-running does not apply");
        }
        _ => {
            for name in target.find(cluster).await?.workloads {
                let spec = json!({"active": policy == StopPolicy::None});
                items.push(change::<Workload>(cluster, args, namespace, &name, spec).await?);
            }
        }
    }
    if items.is_empty() {
        return refuse("has no Workload; `sluice explain` says why");
    }
    let verb = if policy == StopPolicy::None { "resumed" } else { "stopped" };
    let line = |it: &Change| {
        let suffix = if it.dry_run { " (dry run)" } else { "" };
        format!("{}.{GROUP}/{} {verb}{suffix}\n", it.kind.to_lowercase(), plain(&it.name))
    };
    Ok(args.output.print(&Items { items }, |list| list.items.iter().map(line).collect())?)
}

async fn change<K: Typed>(
    cluster: &Cluster,
    args: &Args,
    namespace: Option<&str>,
    name: &str,
    spec: Value,
) -> Result<Change, Error> {
    let kind = Kind::of::<K>();
    let dry_run = args.dry_run != DryRun::None;
    match args.dry_run {
        DryRun::Client => drop(cluster.get::<K>(namespace, name).await?),
        _ => cluster.patch(kind, namespace, name, &json!({"spec": spec}), dry_run).await?,
    }
    let namespace = namespace.map(str::to_owned);
    Ok(Change { kind: kind.name, name: name.to_owned(), namespace, spec, dry_run })
}
