//! What must hold in a cluster in which nothing is written any more: it is within quota with no
//! allowance for pods that are too large, and nothing is stuck or waits without a stated reason.
//!
//! A *unit* is what one Workload stands for. It is known by its owner's UID, or by the group's name.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::limits::{Limit, Limits};
use crate::harness::invariants::amount::{Amount, Amounts, amount, requests, total};
use crate::harness::invariants::charges::{Charge, Charges, sum, used_in_any_flavor};
use crate::harness::invariants::snapshot::{
    ADDED_REQUESTS, Snapshot, entry, has_ended, holds_quota, is, is_deleting, is_in, is_live,
    is_released, items, made_for, name, named, text, uid,
};
use crate::harness::objects::condition;

/// Returns the number of Workloads that wait. Fails if one of them should not.
pub(super) fn check(
    snapshot: &Snapshot,
    events: &[Value],
    charges: &Charges,
    limits: &Limits,
) -> Result<usize> {
    let Snapshot { workloads, pods, jobs, stateful_sets, .. } = snapshot;
    for object in [workloads, pods, jobs, stateful_sets].into_iter().flatten() {
        let finalizers = &object["metadata"]["finalizers"];
        ensure!(
            !is_deleting(object) || awaits_its_replacement(object, workloads),
            "{} does not go: it has {finalizers}",
            name(object)
        );
    }

    let mut by_queue = BTreeMap::<_, Amounts>::new();
    for queue in &snapshot.cluster_queues {
        let usage = sum(charges.to(queue)).unwrap_or_default().into_iter();
        by_queue.insert(name(queue), usage.map(|((_, resource), it)| (resource, it)).collect());
    }
    limits.check(&by_queue)?;

    let (holding, waiting): (Vec<_>, Vec<_>) =
        workloads.iter().filter(|it| is_live(it)).partition(|it| holds_quota(it));
    let owners =
        jobs.iter().chain(stateful_sets).filter(|it| !has_ended(it)).map(|it| uid(it).to_owned());
    let alive: BTreeSet<_> =
        pods.iter().filter(|it| !has_ended(it)).map(unit_of_pod).chain(owners).collect();
    for workload in &holding {
        let name = name(workload);
        ensure!(alive.contains(&unit_of_workload(workload)), "{name} holds quota for nothing");
        ensure!(is(workload, "Admitted"), "{name} holds quota, and is not admitted");
        ensure!(!is(workload, "Evicted"), "the eviction of {name} does not end");
    }

    for workload in &waiting {
        let reserved = condition(workload, "QuotaReserved");
        ensure!(!text(&reserved["message"]).is_empty(), "{} waits in silence", name(workload));
        if reserved["reason"] == "OnHold" {
            let set = stateful_sets.iter().find(|it| uid(it) == unit_of_workload(workload));
            let is_idle = set.is_some_and(|it| it["spec"]["replicas"] == 0);
            ensure!(is_idle, "{} is on hold, and has no set at zero", name(workload));
        } else if !is(workload, "WaitingForReplacementPods") {
            ensure_cannot_fit(workload, snapshot, charges, limits)
                .with_context(|| format!("{} is stuck, with {reserved}", name(workload)))?;
        }
    }

    let explained: BTreeSet<_> = waiting.iter().map(|it| unit_of_workload(it)).collect();
    for job in jobs.iter().filter(|job| job["spec"]["suspend"] == true && !has_ended(job)) {
        ensure!(
            explained.contains(uid(job)),
            "{} is held, and no Workload waits for it",
            name(job)
        );
    }
    let gated = pods.iter().filter(|pod| !has_ended(pod) && !is_released(pod));
    for pod in gated.filter(|pod| !explained.contains(&unit_of_pod(pod))) {
        let has_event = events.iter().any(|it| it["involvedObject"]["uid"] == uid(pod));
        ensure!(has_event, "{} is held, with no Workload that waits and no event", name(pod));
        let workload = holding.iter().find(|it| unit_of_workload(it) == unit_of_pod(pod));
        match workload {
            Some(workload) => ensure_cannot_grow(workload, snapshot, charges, limits)
                .with_context(|| format!("{} is held for no reason", name(pod)))?,
            None => ensure!(is_orphan(pod), "{} is held, and has no Workload", name(pod)),
        }
    }
    Ok(waiting.len())
}

/// Whether the pod has ended, and belongs to a preempted group that still lacks members.
fn awaits_its_replacement(pod: &Value, workloads: &[Value]) -> bool {
    let waits = |group: &Value| {
        let lacking = condition(group, "WaitingForReplacementPods");
        is_live(group) && lacking["status"] == "True" && lacking["reason"] == "Preempted"
    };
    let group = &pod["metadata"]["labels"]["kueue.x-k8s.io/pod-group-name"];
    let has_stopped = has_ended(pod) || pod["spec"]["nodeName"].is_null();
    has_stopped && workloads.iter().any(|it| group == name(it) && waits(it))
}

fn held_by(charges: &Charges, resource: &str, counts: impl Fn(&Charge) -> bool) -> Amount {
    used_in_any_flavor(&sum(charges.all().filter(|it| counts(it))).unwrap_or_default(), resource)
}

fn held_for_unit_of(workload: &Value, charges: &Charges, resource: &str) -> Amount {
    let unit = unit_of_workload(workload);
    held_by(charges, resource, |it| it.is_workload && unit_of_workload(it.object) == unit)
}

/// Fails if the queue can give so much more of every resource.
fn ensure_not_free(needs: &Amounts, queue: &str, charges: &Charges, limits: &Limits) -> Result<()> {
    let mut free = Amounts::new();
    for (resource, limits) in &limits.0 {
        let most = limits.get(queue).context("it has no ClusterQueue")?.most;
        let quota: Amount = limits.values().map(|limit| limit.nominal).sum();
        let in_cohort = quota - held_by(charges, resource, |_| true);
        let in_queue = most - held_by(charges, resource, |it| it.cluster_queue == queue);
        free.insert(resource.clone(), in_cohort.min(in_queue));
    }
    ensure!(!fits(needs, &free), "it needs {needs:?}m, and {free:?}m are free");
    Ok(())
}

fn fits(needs: &Amounts, room: &Amounts) -> bool {
    room.iter().all(|(resource, room)| needs.get(resource).is_none_or(|need| need <= room))
}

/// Fails if there is free quota to enlarge a reservation that is too small for its owner's gated pods.
fn ensure_cannot_grow(
    workload: &Value,
    snapshot: &Snapshot,
    charges: &Charges,
    limits: &Limits,
) -> Result<()> {
    let pods = snapshot.pods.iter().filter(|it| unit_of_pod(it) == unit_of_workload(workload));
    let pods: Vec<_> = pods.filter(|it| !has_ended(it)).map(|it| requests(&it["spec"])).collect();
    let mut needs = total(&pods);
    for (resource, need) in &mut needs {
        *need -= held_for_unit_of(workload, charges, resource);
    }
    let queue = text(&workload["status"]["admission"]["clusterQueue"]);
    ensure_not_free(&needs, queue, charges, limits)
}

fn ensure_cannot_fit(
    workload: &Value,
    snapshot: &Snapshot,
    charges: &Charges,
    limits: &Limits,
) -> Result<()> {
    let local = snapshot.local_queues.iter().find(|queue| is_in(workload, queue));
    let queue = text(&local.context("it has no LocalQueue")?["spec"]["clusterQueue"]);
    // A slice needs only what its predecessor does not hold.
    let need = |resource: &String| {
        let credit = held_for_unit_of(workload, charges, resource);
        (resource.clone(), demand(workload, resource) - credit)
    };
    let needs: Amounts = limits.0.keys().map(need).collect();
    ensure_not_free(&needs, queue, charges, limits)?;

    let priority = |workload: &Value| workload["spec"]["priority"].as_i64().unwrap_or(0);
    let mut within_reach = Amounts::new();
    for (resource, limits) in &limits.0 {
        let reach = within_reach.entry(resource.clone()).or_default();
        // Orphans cannot be preempted, not even those that borrow.
        for (name, Limit { nominal, .. }) in limits {
            let safe = held_by(charges, resource, |it| {
                let outranks = name == queue && priority(it.object) >= priority(workload);
                it.cluster_queue == *name && (!it.is_workload || outranks)
            });
            *reach += if name == queue { nominal - safe } else { (nominal - safe).min(0) };
        }
    }
    let policy = named(&snapshot.cluster_queues, queue).map(|it| &it["spec"]["preemption"]);
    let may_preempt = policy.is_some_and(|it| {
        it["withinClusterQueue"] == "LowerPriority" && it["reclaimWithinCohort"] == "Any"
    });
    ensure!(
        !may_preempt || !fits(&needs, &within_reach),
        "it needs {needs:?}m, and can preempt for {within_reach:?}m"
    );
    Ok(())
}

fn demand(workload: &Value, resource: &str) -> Amount {
    let added = text(&workload["metadata"]["annotations"][ADDED_REQUESTS]);
    let added: Value = serde_json::from_str(added).unwrap_or_default();
    let count = |holder: &Value| Amount::from(holder["count"].as_i64().unwrap_or(0));
    let of_pod_set = |pod_set: &Value| {
        let (name, all) = (text(&pod_set["name"]), count(pod_set));
        let left = all - count(entry(&workload["status"]["reclaimablePods"], name));
        let each = requests(&pod_set["template"]["spec"]).get(resource).copied().unwrap_or(0);
        left * each + amount(resource, &added[name][resource]).unwrap_or(0) * left / all.max(1)
    };
    items(&workload["spec"]["podSets"]).iter().map(of_pod_set).sum()
}

/// Whether the pod has lost the owner that it was gated for, so that no Workload should wait for it.
fn is_orphan(pod: &Value) -> bool {
    let metadata = &pod["metadata"];
    let had_owner =
        metadata["generateName"].is_string() || metadata["labels"]["spark-role"] == "executor";
    had_owner && items(&metadata["ownerReferences"]).is_empty()
}

fn unit_of_pod(pod: &Value) -> String {
    // A Deployment's pods are queued one by one.
    let parent = items(&pod["metadata"]["ownerReferences"]).first();
    let parent = parent.filter(|it| it["kind"] != "ReplicaSet").map(|it| text(&it["uid"]));
    let group = pod["metadata"]["labels"]["kueue.x-k8s.io/pod-group-name"].as_str();
    made_for(pod).or(group).or(parent).unwrap_or(uid(pod)).to_owned()
}

fn unit_of_workload(workload: &Value) -> String {
    let owner = &workload["metadata"]["ownerReferences"][0];
    let is_marked =
        workload["metadata"]["annotations"]["kueue.x-k8s.io/is-group-workload"] == "true";
    if let Some(index) =
        workload["metadata"]["annotations"]["kueue.x-k8s.io/component-workload-index"].as_str()
    {
        return format!("{}/{index}", text(&owner["uid"]));
    }
    // A StatefulSet's Workload has the `is-group-workload` annotation too.
    if is_marked && owner["kind"] != "StatefulSet" { name(workload) } else { text(&owner["uid"]) }
        .to_owned()
}
