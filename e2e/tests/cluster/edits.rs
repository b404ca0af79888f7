//! Changes to a Job or its Workload after submission.

use anyhow::Result;
use serde_json::json;
use sluice_e2e::harness::{job, scenario};

#[test]
fn an_edited_job_runs_only_as_far_as_its_workload_covers_it() -> Result<()> {
    scenario(async |cluster| {
        cluster.create_queue("small", "1").await?;
        let large = cluster.create_queue("large", "3").await?;
        let job = cluster.create(job("edited", "small").cpu("1").pods(5)).await?;
        job.wait_until_waiting("request (5) > maximum capacity (1)").await?;
        let workload = job.workload().await?;
        let uid = workload.field("/metadata/uid").await?;
        let resize = async |pods: i32| job.patch(json!({"spec": {"parallelism": pods}})).await;

        // While it waits, the same Workload follows each edit.
        job.patch(json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "large"}}})).await?;
        job.wait_until_waiting("request (5) > maximum capacity (3)").await?;
        resize(2).await?;
        job.wait_for_running_pods(2).await?;
        assert_eq!(workload.field("/metadata/uid").await?, uid);
        job.wait_for_event("UpdatedWorkload").await?;

        // Once it runs, growing means queueing again.
        resize(4).await?;
        assert_eq!(job.field("/spec/suspend").await?, true);
        job.wait_until_waiting("request (4) > maximum capacity (3)").await?;
        job.wait_for_running_pods(0).await?;
        large.wait_for_reserved("0").await?;
        resize(3).await?;
        let pods = job.wait_for_running_pods(3).await?;
        large.wait_for_reserved("3").await?;

        // So does losing the Workload.
        let uid = workload.field("/metadata/uid").await?;
        workload.delete().await?;
        for pod in pods {
            pod.wait_until_gone().await?;
        }
        job.wait_for_running_pods(3).await?;
        assert_ne!(job.workload().await?.field("/metadata/uid").await?, uid);
        assert!(!job.is("Failed").await?);
        Ok(())
    })
}
