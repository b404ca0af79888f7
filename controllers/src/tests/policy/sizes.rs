//! Jobs that are charged for fewer pods than they asked for.

use super::support::*;
use crate::tests::harness::*;

#[test]
fn the_quota_of_pods_that_are_done_goes_to_the_next_job() {
    scenario(|cluster| {
        let queue = cluster.create_queue("team", "3");
        let wide = cluster.create(job("wide", "team").cpu("1").pods(3));
        let pods = wide.wait_for_running_pods(3);
        let next = cluster.create(job("next", "team").cpu("2"));
        next.wait_until_waiting("2 more needed");

        pods[0].succeed();
        queue.wait_for_reserved("2");
        assert!(!next.workload().is("QuotaReserved"));
        pods[1].succeed();
        next.wait_for_running_pods(1);
        assert_eq!(
            wide.workload().field("/status/reclaimablePods"),
            json!([{"name": "main", "count": 2}])
        );
        assert_eq!(assigned(&wide, "count"), 3);

        // After a stop it asks only for the pod that it still needs.
        set_active(&wide, false);
        wait_until_evicted(&wide, "Deactivated");
        set_active(&wide, true);
        wide.wait_for_running_pods(1);
        queue.wait_for_reserved("3")
    })
}
