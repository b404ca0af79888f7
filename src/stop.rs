//! `sluice stop` and `sluice resume`.

use std::collections::HashSet;
use std::ffi::OsString;

use kube::api::ListParams;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sluice_controllers::model::object::{Kind, key_of};
use sluice_crds::{ClusterQueue, GROUP, LocalQueue, StopPolicy, Workload};
use sluice_engine::ObjectKey;
use sluice_views::stop::{self, Change, Selection, Stopper};
use sluice_views::workloads::{self, Row};
use sluice_views::{Snapshot, Target, if_allowed};

use crate::cluster::{Cluster, Error};
use crate::terminal::{self, Output, Table, plain};

const WORKLOAD: &Kind = Kind::of::<Workload>();
const CLUSTER_QUEUE: &Kind = Kind::of::<ClusterQueue>();
const LOCAL_QUEUE: &Kind = Kind::of::<LocalQueue>();

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sluice resume job/train job/eval\n  sluice resume --user alice"
)]
pub(crate) struct Args {
    /// As in `job/a job/b` or `job a b`. KIND is clusterqueue, localqueue, workload, or a kind of work.
    /// With -l, --user or --all, give KIND alone, or nothing for all work
    #[arg(value_name = "KIND/NAME", required_unless_present_any = ["selector", "user", "all"])]
    words: Vec<String>,
    /// Those that match this label selector
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// The work of this submitter
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// All of the namespace
    #[arg(long, conflicts_with_all = ["selector", "user"])]
    all: bool,
    /// With -l, --user or --all, choose from every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Change nothing, and list what would be evicted. With `server`, have the API server check the change
    #[arg(long, default_value = "none", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: DryRun,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sluice stop job/train job/eval\n  sluice stop job -l sweep=7 --dry-run\n  \
    sluice stop clusterqueue research --keep-already-running"
)]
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
struct Outcome {
    items: Vec<Change>,
    /// Only in a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    evicted: Option<Vec<Row>>,
}

type Subject = (&'static Kind, ObjectKey);

/// kueuectl takes `--dry-run server`, and here the flag may also stand alone before a name.
pub(crate) fn join_dry_run(mut words: Vec<OsString>) -> Vec<OsString> {
    let is_pair = |it: &[OsString]| {
        it[0] == "--dry-run" && ["none", "server", "client"].iter().any(|mode| it[1] == *mode)
    };
    if let Some(at) = words.windows(2).position(is_pair) {
        let mode = words.remove(at + 1);
        words[at].extend([OsString::from("="), mode]);
    }
    words
}

pub(crate) async fn stop(cluster: &Cluster, args: StopArgs) -> Result<(), Error> {
    let policy =
        if args.keep_already_running { StopPolicy::Hold } else { StopPolicy::HoldAndDrain };
    set_policy(cluster, &args.common, policy).await
}

pub(crate) async fn resume(cluster: &Cluster, args: Args) -> Result<(), Error> {
    set_policy(cluster, &args, StopPolicy::None).await
}

/// Nothing is changed unless every name is found. After that, one that fails does not hold up the rest.
async fn set_policy(cluster: &Cluster, args: &Args, policy: StopPolicy) -> Result<(), Error> {
    let dry_run = match args.dry_run {
        DryRun::None => stop::DryRun::None,
        DryRun::Server => stop::DryRun::Server,
        DryRun::Client => stop::DryRun::Client,
    };
    let is_selection = args.selector.is_some() || args.user.is_some() || args.all;
    let (mut subjects, names_parts) =
        if is_selection { Default::default() } else { named(cluster, args, policy).await? };
    let stopper = Stopper::new(cluster, policy, dry_run).await?;
    if is_selection {
        subjects = selected(cluster, &stopper, args, policy).await?;
    }
    if subjects.is_empty() {
        terminal::note("Nothing matches that is left to change");
    }
    let (mut items, mut failures) = (Vec::new(), Vec::new());
    for (kind, key) in &subjects {
        let change = match *kind == WORKLOAD {
            true => stopper.workload(key, !names_parts).await,
            false => {
                stopper
                    .queue(kind, Some(&*key.namespace).filter(|it| !it.is_empty()), &key.name)
                    .await
            }
        };
        change.map_or_else(|error| failures.push(error), |it| items.push(it));
    }
    let lists_evictions = args.dry_run != DryRun::None && policy == StopPolicy::HoldAndDrain;
    let evicted = if lists_evictions && failures.is_empty() {
        evicted(cluster, &subjects).await?
    } else {
        None
    };
    if !items.is_empty() || failures.is_empty() {
        args.output.print(&Outcome { items, evicted }, |it| text(it, policy))?;
    }
    let last = failures.pop();
    failures.iter().for_each(|it| terminal::note(&format!("error: {it}")));
    last.map_or(Ok(()), |it| Err(it.into()))
}

fn check_kind(kind: &Kind, policy: StopPolicy) -> Result<(), Error> {
    let why = match kind.name {
        _ if [CLUSTER_QUEUE, LOCAL_QUEUE].contains(&kind) => return Ok(()),
        "Deployment" => "would replace every pod that is stopped; use `kubectl scale`",
        _ if policy == StopPolicy::Hold => "is no queue, so --keep-already-running does not apply",
        _ => return Ok(()),
    };
    Err(Error::Request(format!("a {} {why}", kind.name)))
}

/// Also returns whether a Workload or a pod is named, which may be only a part of its job.
async fn named(
    cluster: &Cluster,
    args: &Args,
    policy: StopPolicy,
) -> Result<(Vec<Subject>, bool), Error> {
    if args.all_namespaces {
        return Err(Error::Request(
            "a name is of one namespace; use -n, or -A with -l, --user or --all".into(),
        ));
    }
    let (mut subjects, mut names_parts) = (Vec::new(), false);
    for text in Target::split(&args.words)? {
        let target = Target::resolve(cluster, &text).await?;
        check_kind(target.kind, policy)?;
        names_parts |= matches!(target.kind.name, "Workload" | "Pod");
        let namespace = if target.kind == CLUSTER_QUEUE { "" } else { &cluster.namespace };
        if [CLUSTER_QUEUE, LOCAL_QUEUE].contains(&target.kind) {
            if_allowed(
                cluster
                    .get_json(
                        target.kind,
                        Some(namespace).filter(|it| !it.is_empty()),
                        &target.name,
                    )
                    .await,
            )?;
            subjects.push((target.kind, ObjectKey::new(namespace, &target.name)));
            continue;
        }
        let workloads = target.find(cluster).await?.workloads;
        if workloads.is_empty() {
            return Err(Error::Request(format!(
                "{target} has no Workload; `sluice explain` says why"
            )));
        }
        subjects.extend(workloads.iter().map(|name| (WORKLOAD, ObjectKey::new(namespace, name))));
    }
    Ok((subjects, names_parts))
}

async fn selected(
    cluster: &Cluster,
    stopper: &Stopper<'_>,
    args: &Args,
    policy: StopPolicy,
) -> Result<Vec<Subject>, Error> {
    let kind = match &args.words[..] {
        [] => WORKLOAD,
        [kind] if !kind.contains('/') => {
            Target::resolve(cluster, &format!("{kind}/any")).await?.kind
        }
        _ => {
            return Err(Error::Request(
                "give names, or else -l, --user or --all, but not both".into(),
            ));
        }
    };
    check_kind(kind, policy)?;
    let namespace =
        Some(&*cluster.namespace).filter(|_| !args.all_namespaces && kind != CLUSTER_QUEUE);
    let (labels, user) = (args.selector.as_deref(), args.user.as_deref());
    if ![CLUSTER_QUEUE, LOCAL_QUEUE].contains(&kind) {
        let keys = stopper.select(&Selection { namespace, kind: Some(kind), labels, user }).await?;
        return Ok(keys.into_iter().map(|key| (WORKLOAD, key)).collect());
    } else if user.is_some() {
        return Err(Error::Request("--user chooses work, and not queues".into()));
    }
    let mut queues = Vec::new();
    let add = &mut |it: &Value| {
        queues.extend(ObjectMeta::deserialize(&it["metadata"]).map(|it| (kind, key_of(&it))))
    };
    cluster
        .visit_json(kind, namespace, ListParams::default().labels(labels.unwrap_or_default()), add)
        .await?;
    Ok(queues)
}

/// `None` if the caller may read no Workloads.
async fn evicted(cluster: &Cluster, subjects: &[Subject]) -> Result<Option<Vec<Row>>, Error> {
    let Some(snapshot) = if_allowed(Snapshot::take(cluster, None).await)? else { return Ok(None) };
    if !snapshot.sees_every_workload && subjects.iter().any(|it| it.0 == CLUSTER_QUEUE) {
        terminal::note("Work in other namespaces would be evicted too, and you may not list it");
    }
    let subjects = HashSet::<_>::from_iter(subjects.iter().cloned());
    let mut rows = workloads::rows(&snapshot, |_| true);
    rows.retain(|it| {
        let queue = ObjectKey::new("", it.cluster_queue.as_deref().unwrap_or_default());
        let above = [
            (WORKLOAD, it.key()),
            (LOCAL_QUEUE, it.key().sibling(&it.local_queue)),
            (CLUSTER_QUEUE, queue),
        ];
        it.holds_quota() && above.iter().any(|it| subjects.contains(it))
    });
    Ok(Some(rows))
}

fn text(Outcome { items, evicted }: &Outcome, policy: StopPolicy) -> String {
    let verb = if policy == StopPolicy::None { "resumed" } else { "stopped" };
    let line = |it: &Change| {
        let suffix = if it.dry_run { " (dry run)" } else { "" };
        format!("{}.{GROUP}/{} {verb}{suffix}\n", it.kind.to_lowercase(), plain(&it.name))
    };
    let mut table = Table::new(&["WOULD BE EVICTED", "SUBMITTER", "HOLDS"]);
    for it in evicted.iter().flatten() {
        table.row(&[
            &it.title(),
            it.submitter.as_deref().unwrap_or_default(),
            &terminal::amounts(&it.resources),
        ]);
    }
    let evictions = match evicted.as_deref() {
        None => String::new(),
        Some([]) => "Nothing would be evicted\n".into(),
        Some(_) => format!("\n{}", table.text()),
    };
    items.iter().map(line).collect::<String>() + &evictions
}
