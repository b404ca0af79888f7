//! Quota that queues share.

use anyhow::Result;
use sluice_e2e::harness::{
    Scenario, cluster_queue, cohort, flavor, job, local_queue, scenario, workload,
};

#[test]
fn the_quota_of_a_deleted_queue_or_child_cohort_can_no_longer_be_borrowed() -> Result<()> {
    scenario(async |cluster| {
        cluster.create(flavor("default")).await?;
        cluster.create(cluster_queue("a").cpu("2").cohort("org")).await?;
        cluster.create(local_queue("a", "a")).await?;
        let sibling = cluster.create(cluster_queue("b").cpu("6").cohort("org")).await?;
        let child = cluster.create(cohort("lab").cpu("6").parent("org")).await?;
        // What this one is told shows when the operator has seen each deletion.
        let gauge = cluster.create(workload("gauge", "a").cpu("100")).await?;
        gauge.wait_until_waiting("maximum capacity (14)").await?;
        sibling.delete().await?;
        gauge.wait_until_waiting("maximum capacity (8)").await?;
        child.delete().await?;
        gauge.wait_until_waiting("maximum capacity (2)").await?;

        let job = cluster.create(job("five", "a").cpu("5")).await?;
        job.wait_until_waiting("request (5) > maximum capacity (2)").await?;
        cluster.create(cohort("org").cpu("3")).await?;
        job.wait_for_running_pods(1).await.map(drop)
    })
}

#[test]
fn two_queues_cannot_borrow_the_same_spare_quota_in_one_pass() -> Result<()> {
    Scenario::default().operator_stopped().run(async |cluster| {
        cluster.create(flavor("default")).await?;
        cluster.create(cluster_queue("idle").cpu("4").cohort("org")).await?;
        let mut rivals = Vec::new();
        for (name, priority) in [("a", 1), ("b", 0)] {
            let queue = cluster.create(cluster_queue(name).cpu("0").cohort("org")).await?;
            cluster.create(local_queue(name, name)).await?;
            rivals.push((
                queue,
                cluster.create(workload(name, name).cpu("3").priority(priority)).await?,
            ));
        }
        cluster.start_operator().await?;

        let [(queue, winner), (_, loser)] = &rivals[..] else { unreachable!() };
        winner.wait_for_condition("Admitted", "True").await?;
        loser.wait_until_waiting("2 more needed").await?;
        queue.wait_for_field("/status/flavorsUsage/0/resources/0/borrowed", "3").await?;
        winner.delete().await?;
        loser.wait_for_condition("Admitted", "True").await.map(drop)
    })
}
