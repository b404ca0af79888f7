//! What a Job is charged.

use anyhow::Result;
use serde_json::json;
use sluice_e2e::harness::{Scenario, job};

const CHARGE: &str = "/status/admission/podSetAssignments/0/resourceUsage/cpu";

#[test]
fn a_job_is_charged_what_its_real_pods_request() -> Result<()> {
    Scenario::default().operator_stopped().run(async |cluster| {
        cluster.create_queue("team", "100").await?;
        cluster
            .create(json!({
                "apiVersion": "node.k8s.io/v1",
                "kind": "RuntimeClass",
                "metadata": {"name": "sandboxed"},
                "handler": "sandboxed",
                "overhead": {"podFixed": {"cpu": "250m"}},
            }))
            .await?;
        cluster.start_operator().await?;
        let container =
            |name, resources| json!({"name": name, "image": "busybox", "resources": resources});
        let mut sidecar = container("sidecar", json!({"requests": {"cpu": "2"}}));
        sidecar["restartPolicy"] = json!("Always");
        let with_sidecar = job("sidecar", "team")
            .cpu("1")
            .pod_spec(json!({"runtimeClassName": "sandboxed", "initContainers": [sidecar]}));
        let pod_level =
            job("pod-level", "team").pod_spec(json!({"resources": {"requests": {"cpu": "4"}}}));
        for (manifest, charge) in [(with_sidecar, "3250m"), (pod_level, "4")] {
            let job = cluster.create(manifest).await?;
            job.wait_for_running_pods(1).await?;
            assert_eq!(job.workload().await?.field(CHARGE).await?, charge, "{job}");
        }

        // The message shows when the operator has seen the LimitRange.
        let gauge = cluster.create(job("gauge", "team").cpu("200")).await?;
        cluster.create(json!({
            "apiVersion": "v1",
            "kind": "LimitRange",
            "metadata": {"name": "defaults"},
            "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "500m"}, "max": {"cpu": "8"}}]},
        })).await?;
        gauge.wait_until_waiting("resources").await?;
        let limited = json!({"containers": [container("main", json!({"limits": {"cpu": "3"}}))]});
        for (manifest, charge) in [
            (job("bare", "team"), "500m"),
            (job("limited", "team").pod_spec(limited), "3"),
        ] {
            let job = cluster.create(manifest).await?;
            let pods = job.wait_for_running_pods(1).await?;
            assert_eq!(
                pods[0]
                    .field("/spec/containers/0/resources/requests/cpu")
                    .await?,
                charge
            );
            assert_eq!(job.workload().await?.field(CHARGE).await?, charge, "{job}");
        }
        Ok(())
    })
}
