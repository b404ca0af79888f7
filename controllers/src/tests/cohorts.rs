//! Quota that queues share.

use crate::tests::harness::*;

#[test]
fn the_quota_of_a_deleted_queue_or_child_cohort_can_no_longer_be_borrowed() {
    scenario(|cluster| {
        cluster.create(flavor("default"));
        cluster.create(cluster_queue("a").cpu("2").cohort("org"));
        cluster.create(local_queue("a", "a"));
        let sibling = cluster.create(cluster_queue("b").cpu("6").cohort("org"));
        let child = cluster.create(cohort("lab").cpu("6").parent("org"));
        // What this one is told shows when the operator has seen each deletion.
        let gauge = cluster.create(workload("gauge", "a").cpu("100"));
        gauge.wait_until_waiting("maximum capacity (14)");
        sibling.delete();
        gauge.wait_until_waiting("maximum capacity (8)");
        child.delete();
        gauge.wait_until_waiting("maximum capacity (2)");

        let job = cluster.create(job("five", "a").cpu("5"));
        job.wait_until_waiting("request (5) > maximum capacity (2)");
        cluster.create(cohort("org").cpu("3"));
        job.wait_for_running_pods(1);
    })
}

#[test]
fn two_queues_cannot_borrow_the_same_spare_quota_in_one_pass() {
    Scenario::default().operator_stopped().run(|cluster| {
        cluster.create(flavor("default"));
        cluster.create(cluster_queue("idle").cpu("4").cohort("org"));
        let mut rivals = Vec::new();
        for (name, priority) in [("a", 1), ("b", 0)] {
            let queue = cluster.create(cluster_queue(name).cpu("0").cohort("org"));
            cluster.create(local_queue(name, name));
            rivals.push((queue, cluster.create(workload(name, name).cpu("3").priority(priority))));
        }
        cluster.start_operator();

        let [(queue, winner), (_, loser)] = &rivals[..] else { unreachable!() };
        winner.wait_for_condition("Admitted", "True");
        loser.wait_until_waiting("2 more needed");
        queue.wait_for_field("/status/flavorsUsage/0/resources/0/borrowed", "3");
        winner.delete();
        loser.wait_for_condition("Admitted", "True");
    })
}
