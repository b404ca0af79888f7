//! Jobs that wait for someone else first: admission gates and prebuilt Workloads.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_e2e::harness::{Cluster, Object, job, scenario, workload};

use super::support::*;

const GATED_BY: &str = "kueue.x-k8s.io/admission-gated-by";
const PREBUILT: &str = "kueue.x-k8s.io/prebuilt-workload-name";

#[test]
fn a_gated_job_holds_up_nobody_and_starts_when_its_last_gate_is_lifted() -> Result<()> {
    scenario(async |cluster| {
        let queue = cluster.create_queue("team", "2").await?;
        queue.patch(json!({"spec": {"queueingStrategy": "StrictFIFO"}})).await?;
        let gated =
            job("gated", "team").cpu("1").annotation(GATED_BY, "example.com/a,example.com/b");
        let gated = cluster.create(gated).await?;
        let workload = gated.workload().await?;
        wait_for_reason(&workload, "QuotaReserved", "False", "AdmissionGated").await?;
        workload.wait_for_event("AdmissionGated").await?;

        let leave = async |gates: Value| {
            gated.patch(json!({"metadata": {"annotations": {GATED_BY: gates}}})).await
        };
        leave(json!("example.com/b")).await?;
        gated.wait_until_waiting("gated by: example.com/b").await?;
        run(cluster, job("later", "team").cpu("1")).await?;
        assert!(!workload.is("QuotaReserved").await?);

        leave(Value::Null).await?;
        gated.wait_for_running_pods(1).await?;
        workload.wait_for_event("AdmissionGateCleared").await.map(drop)
    })
}

#[test]
fn a_job_waits_for_its_prebuilt_workload_and_runs_only_if_that_matches() -> Result<()> {
    scenario(async |cluster| {
        cluster.create_queue("team", "4").await?;
        let fitting = job("fitting", "team").cpu("1").label(PREBUILT, "for-fitting");
        let fitting = cluster.create(fitting).await?;
        let event = fitting.wait_for_event("ErrWorkloadCompose").await?;
        assert!(event.contains("for-fitting"), "{event}");
        assert!(fitting.workloads().await?.is_empty());

        let prebuilt = prebuild(cluster, "for-fitting", &fitting).await?;
        fitting.wait_for_running_pods(1).await?;
        assert_eq!(fitting.workload().await?.name(), prebuilt.name());
        assert_eq!(
            prebuilt.field("/metadata/labels/kueue.x-k8s.io~1job-uid").await?,
            fitting.field("/metadata/uid").await?
        );

        set_active(&fitting, false).await?;
        wait_until_evicted(&fitting, "Deactivated").await?;
        set_active(&fitting, true).await?;
        fitting.succeed().await?;
        wait_for_reason(&prebuilt, "Finished", "True", "Succeeded").await?;

        let early = prebuild(cluster, "early", &fitting).await?;
        early.wait_for_condition("Admitted", "True").await?;
        let late = run(cluster, job("late", "team").cpu("1").label(PREBUILT, "early")).await?;
        assert_eq!(late.workload().await?.name(), "early");

        let larger = job("larger", "team").cpu("1").pods(2).annotation(PREBUILT, "for-larger");
        let larger = cluster.create(larger).await?;
        let prebuilt = prebuild(cluster, "for-larger", &larger).await?;
        wait_for_reason(&prebuilt, "Finished", "True", "OutOfSync").await?;
        assert_eq!(prebuilt.field("/spec/podSets/0/count").await?, 1);
        assert_eq!(larger.field("/metadata/generation").await?, 1, "it was started");
        Ok(())
    })
}

/// Creates a Workload for one pod like the Job's.
async fn prebuild(cluster: &Cluster, name: &str, job: &Object) -> Result<Object> {
    let template = json!({"spec": job.field("/spec/template/spec").await?});
    let pod_sets = json!({"podSets": [{"name": "main", "count": 1, "template": template}]});
    cluster.create(workload(name, "team").spec(pod_sets)).await
}
