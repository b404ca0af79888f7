//! A Job's way through a queue.

use anyhow::{Result, ensure};
use serde_json::json;
use sluice_e2e::eventually;
use sluice_e2e::harness::{cluster_queue, flavor, job, local_queue, plain_job, scenario};

#[test]
fn a_job_runs_on_its_flavors_nodes_and_is_as_submitted_again_after_a_stop() -> Result<()> {
    scenario(async |cluster| {
        let toleration = json!({"key": "spot", "operator": "Exists", "effect": "NoSchedule"});
        let spot = flavor("spot").node_label("pool", "spot");
        cluster.create(spot.spec(json!({"tolerations": [toleration]}))).await?;
        cluster.create(flavor("reserved").node_label("pool", "reserved")).await?;
        let queue = cluster_queue("team").quota("reserved", "cpu", "1").quota("spot", "cpu", "1");
        cluster.create(queue).await?;
        let first = cluster.create(job("first", "team").cpu("1")).await?;
        let second = job("second", "later")
            .cpu("1")
            .pod_annotation("example.com/note", "mine")
            .pod_spec(json!({
                "nodeSelector": {"kubernetes.io/os": "linux"},
                "tolerations": [{"key": "mine", "operator": "Exists"}],
            }));
        // Its LocalQueue comes later, so that the template is read before any start.
        let second = cluster.create(second).await?;
        let submitted = second.field("/spec/template").await?;

        cluster.create(local_queue("team", "team")).await?;
        let pods = first.wait_for_running_pods(1).await?;
        assert_eq!(pods[0].field("/spec/nodeName").await?, "reserved-1");
        cluster.create(local_queue("later", "team")).await?;
        let pods = second.wait_for_running_pods(1).await?;
        assert_eq!(pods[0].field("/spec/nodeName").await?, "spot-1");
        let labels = pods[0].field("/metadata/labels").await?;
        assert_eq!(labels["kueue.x-k8s.io/cluster-queue-name"], "team");
        assert_eq!(labels["kueue.x-k8s.io/local-queue-name"], "later");

        let workload = second.workload().await?;
        workload.patch(json!({"spec": {"active": false}})).await?;
        workload.wait_for_condition("QuotaReserved", "False").await?;
        assert_eq!(workload.wait_for_condition("Evicted", "True").await?.reason, "Deactivated");
        assert_eq!(second.field("/spec/suspend").await?, true);
        assert_eq!(second.field("/spec/template").await?, submitted);
        second.wait_for_running_pods(0).await?;

        first.succeed().await?;
        first.workload().await?.wait_for_condition("Finished", "True").await?;
        workload.patch(json!({"spec": {"active": true}})).await?;
        let pods = second.wait_for_running_pods(1).await?;
        assert_eq!(pods[0].field("/spec/nodeName").await?, "reserved-1");
        assert_eq!(second.wait_for_event("Stopped").await?, "The workload is deactivated");
        Ok(())
    })
}

/// The rule of Kubernetes 1.36.0, which is stricter than that of the API server here.
const EARLY_1_36: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: templates}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [batch], apiVersions: [v1], operations: [UPDATE], resources: [jobs]}]
  validations:
    - expression: >-
        object.spec.template == oldObject.spec.template || (oldObject.spec.suspend
        && oldObject.status.?active.orValue(0) == 0
        && oldObject.status.?conditions.orValue([]).exists(it, it.type == 'Suspended' && it.status == 'True'))
      message: the template is immutable
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: templates}
spec: {policyName: templates, validationActions: [Deny]}
";

#[test]
fn no_start_or_stop_is_refused_under_the_rule_of_kubernetes_1_36() -> Result<()> {
    scenario(async |cluster| {
        cluster.kubectl().apply(EARLY_1_36).await?;
        let unreported = json!({"suspend": true, "managedBy": "example.com/nobody"});
        let probe = cluster.create(plain_job("probe").spec(unreported)).await?;
        let mut tries = 0;
        eventually("the policy to be in force", async || {
            tries += 1;
            let edit = json!({"spec": {"template": {"metadata": {"annotations": {"try": tries.to_string()}}}}});
            ensure!(probe.patch(edit).await.is_err(), "an edit of a template is accepted");
            Ok(())
        })
        .await?;

        cluster.create_queue("a", "4").await?;
        let job = cluster.create(job("train", "a").cpu("1").pods(2)).await?;
        let workload = job.workload().await?;
        for _ in 0..2 {
            job.wait_for_running_pods(2).await?;
            workload.patch(json!({"spec": {"active": false}})).await?;
            workload.wait_for_condition("QuotaReserved", "False").await?;
            workload.patch(json!({"spec": {"active": true}})).await?;
        }
        job.wait_for_running_pods(2).await?;
        let mut refused = cluster.operator_writes()?;
        refused.retain(|it| it.resource == "jobs" && it.code == 422);
        assert!(refused.is_empty(), "{refused:?}");
        Ok(())
    })
}
