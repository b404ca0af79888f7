//! "Never stuck" and "never silent", for a cluster in which nothing is written any more.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::world::{Limits, cpu_of, has_ended, reserved_cpu, uid, unit_of_pod, unit_of_workload};
use crate::harness::invariants::amount::Amount;
use crate::harness::invariants::snapshot::{
    Snapshot, entry, holds_quota, is, is_deleting, is_in, is_live, items, name, named, text,
};
use crate::harness::objects::condition;

/// Returns the number of Workloads that wait, all of them rightly.
pub(super) fn check(snapshot: &Snapshot, limits: &Limits) -> Result<usize> {
    let Snapshot { workloads, pods, jobs, stateful_sets, .. } = snapshot;
    for object in [workloads, pods, jobs, stateful_sets].into_iter().flatten() {
        let finalizers = &object["metadata"]["finalizers"];
        ensure!(
            !is_deleting(object) || awaits_its_replacement(object, workloads),
            "{} does not go: it has {finalizers}",
            name(object)
        );
    }

    let (holding, waiting): (Vec<_>, Vec<_>) =
        workloads.iter().filter(|it| is_live(it)).partition(|it| holds_quota(it));
    let owners = jobs.iter().chain(stateful_sets).filter(|it| !has_ended(it)).map(uid);
    let alive: BTreeSet<_> =
        pods.iter().filter(|it| !has_ended(it)).map(unit_of_pod).chain(owners).collect();
    for workload in &holding {
        let name = name(workload);
        ensure!(alive.contains(unit_of_workload(workload)), "{name} holds quota for nothing");
        ensure!(is(workload, "Admitted"), "{name} holds quota, and is not admitted");
        ensure!(!is(workload, "Evicted"), "the eviction of {name} does not end");
    }

    for workload in &waiting {
        let reserved = condition(workload, "QuotaReserved");
        ensure!(!text(&reserved["message"]).is_empty(), "{} waits in silence", name(workload));
        if !is(workload, "WaitingForReplacementPods") {
            ensure_cannot_fit(workload, &holding, snapshot, limits)
                .with_context(|| format!("{} is stuck, with {reserved}", name(workload)))?;
        }
    }

    let explained: BTreeSet<_> = waiting.iter().map(|it| unit_of_workload(it)).collect();
    let gated = pods.iter().filter(|pod| !items(&pod["spec"]["schedulingGates"]).is_empty());
    let suspended = jobs.iter().filter(|job| job["spec"]["suspend"] == true);
    let held = gated.map(|it| (it, unit_of_pod(it))).chain(suspended.map(|it| (it, uid(it))));
    for (object, unit) in held.filter(|(object, _)| !has_ended(object)) {
        ensure!(explained.contains(unit), "{} is held, and no Workload waits for it", name(object));
    }
    Ok(waiting.len())
}

/// Whether it is a pod that has ended, of a preempted group that still lacks members.
fn awaits_its_replacement(pod: &Value, workloads: &[Value]) -> bool {
    let waits = |group: &Value| {
        let lacking = condition(group, "WaitingForReplacementPods");
        is_live(group) && lacking["status"] == "True" && lacking["reason"] == "Preempted"
    };
    let group = &pod["metadata"]["labels"]["kueue.x-k8s.io/pod-group-name"];
    let has_stopped = has_ended(pod) || pod["spec"]["nodeName"].is_null();
    has_stopped && workloads.iter().any(|it| group == name(it) && waits(it))
}

fn ensure_cannot_fit(
    workload: &Value,
    holding: &[&Value],
    snapshot: &Snapshot,
    limits: &Limits,
) -> Result<()> {
    let local = snapshot.local_queues.iter().find(|queue| is_in(workload, queue));
    let queue = text(&local.context("it has no LocalQueue")?["spec"]["clusterQueue"]);
    let limit = limits.0.get(queue).context("it has no ClusterQueue")?;
    let held_by = |counts: &dyn Fn(&Value) -> bool| -> Amount {
        holding.iter().filter(|it| counts(it)).map(|it| reserved_cpu(it)).sum()
    };
    let is_here = |other: &Value| other["status"]["admission"]["clusterQueue"] == queue;

    // A slice needs only what its predecessor does not hold.
    let credit = held_by(&|other| unit_of_workload(other) == unit_of_workload(workload));
    let need = demand(workload) - credit;
    let free = (limits.total() - held_by(&|_| true)).min(limit.most - held_by(&is_here));
    ensure!(need > free, "it needs {need}m, and {free}m are free");

    let policy = named(&snapshot.cluster_queues, queue).map(|it| &it["spec"]["preemption"]);
    let may_preempt = policy.is_some_and(|it| {
        it["withinClusterQueue"] == "LowerPriority" && it["reclaimWithinCohort"] == "Any"
    });
    let priority = |workload: &Value| workload["spec"]["priority"].as_i64().unwrap_or(0);
    let safe = held_by(&|other| is_here(other) && priority(other) >= priority(workload));
    let within_reach = limit.nominal - safe;
    ensure!(
        !may_preempt || need > within_reach,
        "it needs {need}m, and can preempt for {within_reach}m"
    );
    Ok(())
}

fn demand(workload: &Value) -> Amount {
    let count = |holder: &Value| Amount::from(holder["count"].as_i64().unwrap_or(0));
    let of_pod_set = |pod_set: &Value| {
        let done = entry(&workload["status"]["reclaimablePods"], text(&pod_set["name"]));
        (count(pod_set) - count(done)) * cpu_of(&pod_set["template"]["spec"])
    };
    items(&workload["spec"]["podSets"]).iter().map(of_pod_set).sum()
}
