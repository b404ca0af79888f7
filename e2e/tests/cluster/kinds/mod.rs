//! The kinds that are queued by their pods' gates: Pods, pod groups, StatefulSets, Deployments and
//! elastic Jobs.

mod deletion;
mod deployments;
mod finalizers;
mod groups;
mod pods;
mod resizing;
mod scope;
mod stateful_sets;

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::harness::{Cluster, Object, Scenario};
use sluice_e2e::{OperatorConfig, eventually};

const FINALIZERS: &str = "/metadata/finalizers";
const UID: &str = "/metadata/uid";
/// A StatefulSet's pod management policies, each with a name for a set that has it.
const POLICIES: [(&str, &str); 2] = [("ordered", "OrderedReady"), ("parallel", "Parallel")];

fn every_kind() -> Scenario {
    every_kind_and("")
}

fn every_kind_and(config: &str) -> Scenario {
    Scenario::default().config(&format!("{}{config}", OperatorConfig::EVERY_KIND))
}

/// A Workload of an owner that can grow, with its number of pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Slice {
    Replaced,
    Admitted(u64),
    Waiting(u64),
    Ended,
}

/// Waits until these, in the order of [`Slice`], are all of the owner's Workloads.
async fn wait_for_slices<const N: usize>(
    owner: &Object,
    wanted: [Slice; N],
) -> Result<[Object; N]> {
    eventually(&format!("{owner} to have {wanted:?}"), async || {
        let mut found = Vec::new();
        for workload in owner.workloads().await? {
            found.push((slice(&workload.get().await?), workload));
        }
        found.sort_by_key(|(slice, _)| *slice);
        ensure!(found.iter().map(|it| it.0).eq(wanted), "it has {found:?}");
        let workloads: Vec<_> = found.into_iter().map(|(_, workload)| workload).collect();
        workloads.try_into().map_err(|it| anyhow!("it has {it:?}"))
    })
    .await
}

fn slice(workload: &Value) -> Slice {
    let reason = |name| {
        let mut conditions = workload["status"]["conditions"].as_array()?.iter();
        conditions.find(|it| it["type"] == name && it["status"] == "True")?["reason"].as_str()
    };
    let count = workload["spec"]["podSets"][0]["count"].as_u64();
    match (reason("Finished"), reason("Admitted")) {
        (Some("WorkloadSliceReplaced"), _) => Slice::Replaced,
        (Some(_), _) => Slice::Ended,
        (None, Some(_)) => Slice::Admitted(count.unwrap_or_default()),
        (None, None) => Slice::Waiting(count.unwrap_or_default()),
    }
}

/// The JSON pointer of an annotation.
fn annotation(key: &str) -> String {
    format!("/metadata/annotations/{}", key.replace('/', "~1"))
}

async fn set_queue(owner: &Object, queue: &str) -> Result<()> {
    let labels = json!({keys::QUEUE_NAME: queue});
    owner.patch(json!({"metadata": {"labels": labels}})).await
}

async fn set_active(workload: &Object, active: bool) -> Result<()> {
    workload.patch(json!({"spec": {"active": active}})).await
}

/// Takes one of the simulated nodes' annotations off a pod.
async fn remove_annotation(pod: &Object, key: &str) -> Result<()> {
    pod.patch(json!({"metadata": {"annotations": {key: null}}})).await
}

/// Runs a kubectl command line none of whose arguments has a space.
async fn kubectl(cluster: &Cluster, line: &str) -> Result<String> {
    let args: Vec<_> = line.split(' ').collect();
    cluster.kubectl().run(&args).await
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, fragment: &str) {
    assert!(outcome.is_err(), "expected {fragment:?}, got {outcome:?}");
    if let Err(refusal) = outcome {
        assert_contains(&format!("{refusal:#}"), fragment);
    }
}

#[track_caller]
fn assert_contains(text: &str, fragment: &str) {
    assert!(text.contains(fragment), "{fragment:?} is not in {text:?}");
}
