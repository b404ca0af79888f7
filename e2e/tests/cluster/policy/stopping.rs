//! Stops that are interrupted.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_e2e::harness::*;

use super::support::*;

#[test]
fn a_half_stopped_job_is_restored_and_can_start_on_another_flavor() -> Result<()> {
    Scenario::default().proxied().run(async |cluster| {
        let tolerations = json!({"tolerations": [{"key": "spot", "operator": "Exists"}]});
        cluster.create(flavor("spot").node_label("pool", "spot").spec(tolerations)).await?;
        cluster.create(flavor("reserved").node_label("pool", "reserved")).await?;
        let queue_of = |flavor| cluster_queue("team").quota(flavor, "cpu", "1");
        let queue = cluster.create(queue_of("spot")).await?;
        let job = cluster.create(job("mover", "team").cpu("1")).await?;
        let submitted = job.field("/spec/template").await?;
        cluster.create(local_queue("team", "team")).await?;
        job.wait_for_running_pods(1).await?;
        let workload = job.workload().await?;

        for (from, to, crashes) in [("spot", "reserved", false), ("reserved", "spot", true)] {
            let restore = Requests::writes_to(&["jobs"]).containing("nodeSelector");
            let failure = cluster.inject(Fault::Fail(500), restore)?;
            set_active(&job, false).await?;
            failure.wait_for_hits(1).await?;
            let half_stopped: Value = job.get().await?;
            assert_eq!(half_stopped["spec"]["suspend"], true);
            assert_eq!(half_stopped["spec"]["template"]["spec"]["nodeSelector"]["pool"], from);
            if crashes {
                cluster.kill_operator().await;
                drop(failure);
                cluster.start_operator().await?;
            } else {
                drop(failure);
            }
            wait_until_evicted(&job, "Deactivated").await?;
            assert_eq!(job.field("/spec/template").await?, submitted);

            queue.patch(queue_of(to).into()).await?;
            queue.wait_for_field("/status/flavorsReservation/0/name", to).await?;
            set_active(&job, true).await?;
            let pods = job.wait_for_running_pods(1).await?;
            assert_eq!(pods[0].field("/spec/nodeName").await?, format!("{to}-1"));
            wait_for_reason(&workload, "Requeued", "True", "Reactivated").await?;
        }
        Ok(())
    })
}
