//! A Job's way through a queue.

use crate::tests::harness::*;

#[test]
fn a_job_waits_for_quota_and_then_runs() {
    scenario(|cluster| {
        let queue = cluster.create_queue("team", "4");
        let first = cluster.create(job("first", "team").cpu("1").pods(3));
        first.wait_for_running_pods(3);

        let second = cluster.create(job("second", "team").cpu("3"));
        let waiting = second.workload();
        let shortfall = "insufficient unused quota for cpu in flavor default, 2 more needed";
        waiting.wait_for_message("QuotaReserved", "False", shortfall);
        second.wait_for_field("/spec/suspend", true);
        queue.wait_for_field("/status/pendingWorkloads", 1);

        let finished = first.workload();
        first.succeed();
        assert_eq!(finished.wait_for_condition("Finished", "True").reason, "Succeeded");
        second.wait_for_running_pods(1);
        assert_eq!(second.wait_for_event("Started"), "Admitted by clusterQueue team");
    })
}
