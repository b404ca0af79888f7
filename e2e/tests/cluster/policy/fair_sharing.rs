//! Fair sharing between ClusterQueues, and between the LocalQueues of one.

use anyhow::Result;
use k8s_openapi::api::batch::v1::Job;
use serde_json::{Value, json};
use sluice_crds::{ClusterQueue, Cohort, LocalQueue};
use sluice_e2e::harness::Cluster;

use super::support::*;

const SHARE: &str = "/status/fairSharing/weightedShare";

#[test]
fn the_sample_splits_a_cohorts_quota_by_weight() -> Result<()> {
    let sample = Sample("fair-sharing");
    let weight = |weight| json!({"spec": {"fairSharing": {"weight": weight}}});
    sample.configured()?.run(async |cluster| {
        sample.apply(cluster, "1-queues.yaml").await?;
        let arts = cluster.object::<ClusterQueue>("arts").await?;
        let physics = cluster.object::<ClusterQueue>("physics").await?;
        let sciences = cluster.object::<Cohort>("sciences").await?;
        sample.apply(cluster, "2-arts.yaml").await?;
        for name in ["render-1", "render-2", "render-3"] {
            running(cluster, name, 1).await?;
        }
        arts.wait_for_field(SHARE, 1000).await?;
        sciences.wait_for_field(SHARE, 0).await?;

        sample.apply(cluster, "3-physics.yaml").await?;
        physics.wait_for_field(SHARE, 667).await?;
        physics.wait_for_field("/status/pendingWorkloads", 1).await?;
        sciences.wait_for_field(SHARE, 334).await?;
        arts.wait_for_field(SHARE, 334).await?;
        assert_eq!(preempted_renders(cluster).await?, 2);

        // Only the children of the common ancestor are compared, so this costs `physics` nothing.
        physics.patch(weight("0")).await?;
        physics.wait_for_field(SHARE, i64::MAX).await?;

        // 200 is more than `arts` would be left with but less than it has: the second strategy.
        sciences.patch(weight("5")).await?;
        for name in ["simulate-1", "simulate-2", "simulate-3"] {
            let job = running(cluster, name, 1).await?;
            assert_eq!(evictions(&job).await?, 0, "{job}");
        }
        sciences.wait_for_field(SHARE, 200).await?;
        arts.wait_for_field(SHARE, 0).await?;
        assert_eq!(preempted_renders(cluster).await?, 3);
        Ok(())
    })
}

/// How many evictions the Jobs of `arts` have had, all of which must be for fair sharing.
async fn preempted_renders(cluster: &Cluster) -> Result<u64> {
    let mut total = 0;
    for name in ["render-1", "render-2", "render-3"] {
        let job = cluster.object::<Job>(name).await?;
        let count = evictions(&job).await?;
        if count > 0 {
            wait_until_preempted(&job, "InCohortFairSharing").await?;
        }
        total += count;
    }
    Ok(total)
}

#[test]
fn the_local_queue_that_has_used_less_goes_first_even_after_a_crash() -> Result<()> {
    let sample = Sample("admission-fair-sharing");
    sample.configured()?.run(async |cluster| {
        sample.apply(cluster, "1-queues.yaml").await?;
        sample.apply(cluster, "2-running.yaml").await?;
        let first = running(cluster, "ingest-1", 1).await?;
        // 4 CPUs for one sampling interval come to 224m, and for two to 436m. The sample that is
        // taken on admission adds a little, depending on the age of the queue.
        let pipelines = cluster.object::<LocalQueue>("pipelines").await?;
        let consumed = "/status/fairSharing/admissionFairSharingStatus/consumedResources/cpu";
        let is_charged = |queue: &Value| {
            let amount = queue.pointer(consumed).and_then(Value::as_str);
            let millis = amount.and_then(|it| it.strip_suffix('m')?.parse::<u32>().ok());
            matches!(millis, Some(224..430))
        };
        pipelines.wait_until("be charged", is_charged).await?;

        sample.apply(cluster, "3-waiting.yaml").await?;
        let urgent = waiting(cluster, "ingest-2", "4 more needed").await?;
        let modest = waiting(cluster, "explore", "4 more needed").await?;
        cluster.restart_operator().await?;
        first.delete().await?;
        modest.wait_for_running_pods(1).await?;
        assert!(!urgent.workload().await?.is("QuotaReserved").await?);
        Ok(())
    })
}
