//! Each queue reports the usage that a fresh sum over its Workloads gives.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::amount::{Amount, amount};
use super::snapshot::{
    Snapshot, entry, fields, holds_quota, is, is_in, items, name, named, namespace, pod_counts,
    quotas, text,
};

/// By flavor and resource.
pub(super) type Usage<'a> = BTreeMap<(&'a str, &'a str), Amount>;

pub(super) fn check(snapshot: &Snapshot) -> Result<()> {
    for queue in &snapshot.cluster_queues {
        check_queue(queue, queue, snapshot.reserving(queue).collect())
            .with_context(|| format!("the status of ClusterQueue {} is wrong", name(queue)))?;
    }
    for queue in &snapshot.local_queues {
        let parent = named(&snapshot.cluster_queues, text(&queue["spec"]["clusterQueue"]));
        let reserving = snapshot.workloads.iter().filter(|it| holds_quota(it) && is_in(it, queue));
        check_queue(queue, parent.unwrap_or(&Value::Null), reserving.collect()).with_context(
            || format!("the status of LocalQueue {}/{} is wrong", namespace(queue), name(queue)),
        )?;
    }
    Ok(())
}

fn check_queue(queue: &Value, cluster_queue: &Value, reserving: Vec<&Value>) -> Result<()> {
    let admitted = reserving.iter().copied().filter(|it| is(it, "Admitted")).collect();
    for (workloads, count_field, usage_field) in [
        (reserving, "reservingWorkloads", "flavorsReservation"),
        (admitted, "admittedWorkloads", "flavorsUsage"),
    ] {
        // A stored reservation that is negative or overflows has no right sum.
        let Some(usage) = sum(workloads.iter().copied()) else {
            continue;
        };
        let reported = queue["status"][count_field].as_u64().unwrap_or(0);
        let names: Vec<_> = workloads.iter().map(|workload| name(workload)).collect();
        ensure!(reported == names.len() as u64, "{count_field} is {reported}, for {names:?}");

        for ((flavor, resource), _) in quotas(cluster_queue) {
            let flavor_usage = entry(&queue["status"][usage_field], flavor);
            let total = &entry(&flavor_usage["resources"], resource)["total"];
            let reported = if total.is_null() { Some(0) } else { amount(resource, total) };
            let expected = usage.get(&(flavor, resource)).copied().unwrap_or(0);
            ensure!(
                reported == Some(expected),
                "{usage_field} has {total} of {resource} in {flavor}, but {names:?} hold {expected}m"
            );
        }
    }
    Ok(())
}

pub(super) fn sum<'a>(workloads: impl Iterator<Item = &'a Value>) -> Option<Usage<'a>> {
    let mut usage = Usage::new();
    for workload in workloads {
        for assignment in items(&workload["status"]["admission"]["podSetAssignments"]) {
            let (assigned, charged) = pod_counts(workload, assignment);
            for (resource, quantity) in fields(&assignment["resourceUsage"]) {
                let flavor = text(&assignment["flavors"][resource]);
                let charge = amount(resource, quantity)? * charged / assigned.max(1);
                *usage.entry((flavor, resource)).or_default() += charge;
            }
        }
    }
    Some(usage)
}
