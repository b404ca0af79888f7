//! Each queue reports the sum of what is charged to it.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::amount::amount;
use super::charges::{Charge, Charges, sum, used};
use super::snapshot::{Snapshot, entry, name, named, namespace, quotas, text};

pub(super) fn check(snapshot: &Snapshot, charges: &Charges) -> Result<()> {
    for queue in &snapshot.cluster_queues {
        check_queue(queue, queue, charges.to(queue).collect())
            .with_context(|| format!("the status of ClusterQueue {} is wrong", name(queue)))?;
    }
    for queue in &snapshot.local_queues {
        let parent = named(&snapshot.cluster_queues, text(&queue["spec"]["clusterQueue"]));
        let reserving = charges
            .all()
            .filter(|it| namespace(it.object) == namespace(queue) && it.local_queue == name(queue));
        check_queue(queue, parent.unwrap_or(&Value::Null), reserving.collect()).with_context(
            || format!("the status of LocalQueue {}/{} is wrong", namespace(queue), name(queue)),
        )?;
    }
    Ok(())
}

fn check_queue(queue: &Value, cluster_queue: &Value, reserving: Vec<&Charge>) -> Result<()> {
    let admitted = reserving.iter().copied().filter(|it| it.is_admitted).collect();
    for (charges, count_field, usage_field) in [
        (reserving, "reservingWorkloads", "flavorsReservation"),
        (admitted, "admittedWorkloads", "flavorsUsage"),
    ] {
        let Some(usage) = sum(charges.iter().copied()) else {
            continue;
        };
        let reported = queue["status"][count_field].as_u64().unwrap_or(0);
        let names: Vec<_> = charges.iter().map(|it| name(it.object)).collect();
        let workloads = charges.iter().filter(|it| it.is_workload).count() as u64;
        ensure!(reported == workloads, "{count_field} is {reported}, for {names:?}");

        for ((flavor, resource), _) in quotas(cluster_queue) {
            let flavor_usage = entry(&queue["status"][usage_field], flavor);
            let total = &entry(&flavor_usage["resources"], resource)["total"];
            let reported = if total.is_null() { Some(0) } else { amount(resource, total) };
            let expected = used(&usage, flavor, resource);
            ensure!(
                reported == Some(expected),
                "{usage_field} has {total} of {resource} in {flavor}, but {names:?} hold {expected}m"
            );
        }
    }
    Ok(())
}
