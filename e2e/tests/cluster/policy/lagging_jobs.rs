//! Jobs that are stopped while their status lags behind their pods.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sluice_e2e::eventually;
use sluice_e2e::harness::{Cluster, Object, cluster_queue, job, scenario};

use super::support::{create_priority_classes, ranked_job, set_active};

#[test]
fn a_job_keeps_its_quota_until_the_job_controller_has_seen_the_stop() -> Result<()> {
    scenario(async |cluster| {
        create_priority_classes(cluster).await?;
        let queue = cluster.create_queue("team", "0").await?;
        let submit = async |name| cluster.create(ranked_job(name, "team", "1", "low")).await;
        let (seen_suspended, paused) = (submit("seen").await?, submit("paused").await?);
        seen_suspended.wait_for_condition("Suspended", "True").await?;
        paused.wait_for_condition("Suspended", "True").await?;
        let freeze = Freeze::begin(cluster, &seen_suspended).await?;
        let never_seen = submit("unseen").await?;
        let victims = [&seen_suspended, &paused, &never_seen];

        let preemption = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
        queue.patch(cluster_queue("team").cpu("3").spec(preemption).into()).await?;
        for job in victims {
            job.wait_for_running_pods(1).await?;
        }
        // Only a parent can suspend a Job that runs.
        let uid = queue.field("/metadata/uid").await?;
        let parent = json!({"apiVersion": sluice_crds::API_VERSION, "kind": "ClusterQueue", "name": "team", "uid": uid, "controller": true});
        paused.patch(json!({"metadata": {"ownerReferences": [parent]}})).await?;
        paused.patch(json!({"spec": {"suspend": true}})).await?;
        paused.wait_for_condition("Suspended", "False").await?;

        let preemptor = cluster.create(ranked_job("urgent", "team", "3", "high")).await?;
        for job in victims {
            job.wait_for_field("/spec/suspend", true).await?;
            job.wait_for_condition("Suspended", "False").await?;
        }
        cluster.wait_for_rest().await?;
        for job in victims {
            assert!(job.workload().await?.is("QuotaReserved").await?, "{job}");
            let stopping = job.field("/metadata/annotations/kueue.x-k8s.io~1stopping").await?;
            assert_eq!(stopping, "true", "{job} has its template restored while it has pods");
        }
        assert_eq!(preemptor.field("/spec/suspend").await?, true);

        freeze.end(&victims).await?;
        preemptor.wait_for_running_pods(1).await.map(drop)
    })
}

#[test]
fn a_job_that_is_stopped_just_as_its_last_pod_ends_still_finishes() -> Result<()> {
    scenario(async |cluster| {
        let queue = cluster.create_queue("team", "2").await?;
        let start = async |name| {
            let job = cluster.create(job(name, "team").cpu("1")).await?;
            let pod = job.wait_for_running_pods(1).await?.remove(0);
            job.wait_for_field("/status/active", 1).await?;
            anyhow::Ok((job, pod))
        };
        let ((good, good_pod), (bad, bad_pod)) = (start("good").await?, start("bad").await?);

        let freeze = Freeze::begin(cluster, &good).await?;
        good_pod.succeed().await?;
        bad_pod.fail().await?;
        good_pod.wait_for_field("/status/phase", "Succeeded").await?;
        bad_pod.wait_for_field("/status/phase", "Failed").await?;
        for job in [&good, &bad] {
            set_active(job, false).await?;
            job.wait_for_field("/status/startTime", Value::Null).await?;
        }
        freeze.end(&[&good, &bad]).await?;

        good.wait_for_condition("Complete", "True").await?;
        bad.wait_for_condition("Failed", "True").await?;
        queue.wait_for_reserved("0").await
    })
}

/// A time in which only the operator may write a Job's status. The Job controller does all else.
struct Freeze<'a> {
    binding: Object,
    /// Any Job. A write to it shows whether the policy is in force.
    probe: &'a Object,
}

impl<'a> Freeze<'a> {
    async fn begin(cluster: &Cluster, probe: &'a Object) -> Result<Self> {
        let manifest = |kind: &str, spec: Value| {
            json!({
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": kind,
                "metadata": {"name": "freeze"},
                "spec": spec,
            })
        };
        let rule = json!({
            "apiGroups": ["batch"],
            "apiVersions": ["v1"],
            "operations": ["UPDATE"],
            "resources": ["jobs/status"],
        });
        let is_operator = "request.userInfo.username.endsWith(':kueue-controller-manager')";
        let policy = json!({
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": is_operator}],
        });
        cluster.create(manifest("ValidatingAdmissionPolicy", policy)).await?;
        let binding = json!({"policyName": "freeze", "validationActions": ["Deny"]});
        let binding = cluster.create(manifest("ValidatingAdmissionPolicyBinding", binding)).await?;
        let freeze = Self { binding, probe };
        freeze.wait_until_in_force(true).await?;
        Ok(freeze)
    }

    async fn end(self, jobs: &[&Object]) -> Result<()> {
        self.binding.delete().await?;
        self.wait_until_in_force(false).await?;
        // Any edit ends the Job controller's backoff.
        for job in jobs {
            job.patch(json!({"metadata": {"annotations": {"edited": "yes"}}})).await?;
        }
        Ok(())
    }

    async fn wait_until_in_force(&self, wanted: bool) -> Result<()> {
        eventually("the API server to see the policy's change", async || {
            let outcome = self.probe.patch_status(json!({})).await;
            ensure!(outcome.is_err() == wanted, "a write gives {outcome:?}");
            Ok(())
        })
        .await
    }
}
