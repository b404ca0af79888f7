//! Fair sharing between ClusterQueues, and between the LocalQueues of one.

use k8s_openapi::api::batch::v1::Job;
use sluice_crds::{ClusterQueue, Cohort, LocalQueue};

use super::support::*;
use crate::tests::harness::*;

const SHARE: &str = "/status/fairSharing/weightedShare";

#[test]
fn the_sample_splits_a_cohorts_quota_by_weight() {
    let sample = Sample("fair-sharing");
    let weight = |weight| json!({"spec": {"fairSharing": {"weight": weight}}});
    sample.configured().run(|cluster| {
        sample.apply(cluster, "1-queues.yaml");
        let arts = cluster.object::<ClusterQueue>("arts");
        let physics = cluster.object::<ClusterQueue>("physics");
        let sciences = cluster.object::<Cohort>("sciences");
        sample.apply(cluster, "2-arts.yaml");
        for name in ["render-1", "render-2", "render-3"] {
            running(cluster, name, 1);
        }
        arts.wait_for_field(SHARE, 1000);
        sciences.wait_for_field(SHARE, 0);

        sample.apply(cluster, "3-physics.yaml");
        physics.wait_for_field(SHARE, 667);
        physics.wait_for_field("/status/pendingWorkloads", 1);
        sciences.wait_for_field(SHARE, 334);
        arts.wait_for_field(SHARE, 334);
        assert_eq!(preempted_renders(cluster), 2);

        // Only the children of the common ancestor are compared, so this costs `physics` nothing.
        physics.patch(weight("0"));
        physics.wait_for_field(SHARE, i64::MAX);

        // 200 is more than `arts` would be left with but less than it has: the second strategy.
        sciences.patch(weight("5"));
        for name in ["simulate-1", "simulate-2", "simulate-3"] {
            let job = running(cluster, name, 1);
            assert_eq!(evictions(&job), 0, "{job}");
        }
        sciences.wait_for_field(SHARE, 200);
        arts.wait_for_field(SHARE, 0);
        assert_eq!(preempted_renders(cluster), 3);
    })
}

/// How many evictions the Jobs of `arts` have had, all of which must be for fair sharing.
fn preempted_renders(cluster: &Cluster) -> u64 {
    let mut total = 0;
    for name in ["render-1", "render-2", "render-3"] {
        let job = cluster.object::<Job>(name);
        let count = evictions(&job);
        if count > 0 {
            wait_until_preempted(&job, "InCohortFairSharing");
        }
        total += count;
    }
    total
}

#[test]
fn the_local_queue_that_has_used_less_goes_first_even_after_a_crash() {
    let sample = Sample("admission-fair-sharing");
    sample.configured().run(|cluster| {
        sample.apply(cluster, "1-queues.yaml");
        sample.apply(cluster, "2-running.yaml");
        let first = running(cluster, "ingest-1", 1);
        // 4 CPUs for one sampling interval come to 224m, and for two to 436m. The sample that is
        // taken on admission adds a little, depending on the age of the queue.
        let pipelines = cluster.object::<LocalQueue>("pipelines");
        let consumed = "/status/fairSharing/admissionFairSharingStatus/consumedResources/cpu";
        let is_charged = |queue: &Value| {
            let amount = queue.pointer(consumed).and_then(Value::as_str);
            let millis = amount.and_then(|it| it.strip_suffix('m')?.parse::<u32>().ok());
            matches!(millis, Some(224..430))
        };
        pipelines.wait_until("be charged", is_charged);

        sample.apply(cluster, "3-waiting.yaml");
        let urgent = waiting(cluster, "ingest-2", "4 more needed");
        let modest = waiting(cluster, "explore", "4 more needed");
        cluster.restart_operator();
        first.delete();
        modest.wait_for_running_pods(1);
        assert!(!urgent.workload().is("QuotaReserved"));
    })
}
