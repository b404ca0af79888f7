//! No live pod of queued work runs without a reservation that counts it. A terminating pod
//! is still counted. Only such a pod, or an orphan, may outlive its reservation, and `usage` checks
//! that it is charged.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::Value;

use super::reservation::{LivePod, Reservation};
use super::snapshot::{Snapshot, is_deleting, owns, text};
use crate::OperatorConfig;

const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";

pub(super) fn check(snapshot: &Snapshot, config: &OperatorConfig) -> Result<()> {
    let (reservations, live) = (snapshot.reservations(), snapshot.live_pods());
    let reservations: Vec<_> = reservations.iter().map(|(_, reservation)| reservation).collect();
    let mut pods_of = BTreeMap::<_, Vec<_>>::new();
    for (object, pod) in &live {
        // A pod that was let run may outlive its reservation, and is then charged by itself.
        let may_be_left = |owner| pod.was_admitted() && (is_deleting(object) || is_deleting(owner));
        let is_wanted =
            queued_as(object, snapshot, config).is_some_and(|owner| !may_be_left(owner));
        let index = pod.runs_on(&reservations).filter(|&index| reservations[index].is_held);
        if index.is_none() && !is_wanted {
            continue;
        }
        let LivePod { namespace, name, .. } = pod;
        let index = index
            .with_context(|| format!("Pod {namespace}/{name} runs with no admitted Workload"))?;
        pods_of.entry(index).or_default().push(pod);
    }
    for (index, pods) in pods_of {
        let reservation @ Reservation { namespace, name, .. } = reservations[index];
        let context = || format!("Workload {namespace}/{name} does not cover its pods");
        reservation.ensure_room_for(&pods).with_context(context)?;
        // These settings exclude and rename resources.
        if config.settings["resources"].is_null() {
            reservation.ensure_enough_for(&pods).with_context(context)?;
        }
    }
    Ok(())
}

/// The object that should own a Workload for this pod, if any should.
fn queued_as<'a>(
    pod: &'a Value,
    snapshot: &'a Snapshot,
    config: &OperatorConfig,
) -> Option<&'a Value> {
    let namespace = snapshot.namespace_of(pod)?;
    let is_queued = |framework, owner: &Value| {
        config.manages(framework, namespace)
            && (owner["metadata"]["labels"][QUEUE_NAME].is_string()
                || config.settings["manageJobsWithoutQueueName"] == true)
    };
    let parent = |owners: &'a [Value]| owners.iter().find(|owner| owns(owner, pod));
    if let Some(set) = parent(&snapshot.stateful_sets).filter(|it| is_queued("statefulset", it)) {
        return Some(set);
    }
    if let Some(job) = parent(&snapshot.jobs).filter(|it| is_queued("batch/job", it)) {
        return Some(job);
    }

    // A Spark executor runs on the Workload of its driver.
    if pod["metadata"]["labels"]["spark-role"] == "executor"
        && let Some(driver) = parent(&snapshot.pods)
        && driver["metadata"]["annotations"]["sluice.dev/spark-role"] == "driver"
    {
        return Some(driver);
    }

    let metadata = &pod["metadata"];
    let is_queued = match text(&metadata["annotations"]["kueue.x-k8s.io/pod-suspending-parent"]) {
        "deployment" => config.manages("deployment", namespace),
        "" if metadata["labels"]["kueue.x-k8s.io/managed"] == "true" => true,
        "" => metadata["ownerReferences"].is_null() && is_queued("pod", pod),
        _orphan => false,
    };
    let is_orphaned_executor = metadata["annotations"]["sluice.dev/spark-role"] == "executor";
    (is_queued && !is_orphaned_executor).then_some(pod)
}
