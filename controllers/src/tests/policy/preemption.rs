//! Who makes way for whom.

use super::support::*;
use crate::tests::harness::*;

#[test]
fn a_queue_reclaims_for_its_subtree_and_borrows_by_preempting_up_to_a_threshold() {
    scenario(|cluster| {
        create_priority_classes(cluster);
        cluster.create(priority_class("top", 100));
        cluster.create(flavor("default"));
        cluster.create(cohort("root").cpu("2"));
        cluster.create(cohort("org").parent("root").cpu("2"));
        let inside = cluster_queue("inside").cohort("org").cpu("2");
        let policy = json!({"preemption": {
            "reclaimWithinCohort": "LowerPriority",
            "borrowWithinCohort": {"policy": "LowerPriority", "maxPriorityThreshold": 5},
        }});
        cluster.create(inside.spec(policy));
        let outside = cluster_queue("outside").cohort("root").cpu("0");
        cluster.create(outside.quota("default", "memory", "1Gi"));
        for name in ["inside", "outside"] {
            cluster.create(local_queue(name, name));
        }

        // These amounts are spelled otherwise in a Workload's status, which is no edit of it.
        let borrower =
            |class, cpu, memory| ranked_job(class, "outside", cpu, class).request("memory", memory);
        let low = run(cluster, borrower("low", "3", "1M"));
        let medium = run(cluster, borrower("medium", "2", "1500k"));
        let high = run(cluster, borrower("high", "1", "128000"));

        // More than the queue's own quota, but within that of `org`.
        run(cluster, ranked_job("first", "inside", "3", "top"));
        let message = wait_until_preempted(&low, "InCohortReclamation");
        let paths = "preemptor path: /root/org/inside; preemptee path: /root/outside";
        assert!(message.ends_with(paths), "{message}");
        assert_eq!(evictions(&medium), 0);

        run(cluster, ranked_job("second", "inside", "2", "top"));
        wait_until_preempted(&medium, "InCohortReclaimWhileBorrowing");

        let third = cluster.create(ranked_job("third", "inside", "1", "top"));
        third.wait_until_waiting("1 more needed");
        assert_eq!(evictions(&high), 0);
    })
}
