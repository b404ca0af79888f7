//! AdmissionChecks, with the test as their controller.

use anyhow::Result;
use jiff::Timestamp;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use sluice_crds::Workload;
use sluice_e2e::harness::{Cluster, Object, cluster_queue, flavor, job, local_queue, scenario};

use super::support::*;

#[test]
fn checks_admit_with_their_updates_and_can_retry_or_reject() -> Result<()> {
    scenario(async |cluster| {
        for name in ["budget", "capacity"] {
            set_check_active(&create_check(cluster, name).await?, "True").await?;
        }
        cluster.create(flavor("default")).await?;
        let queue = cluster_queue("team").cpu("1").spec(listing(&["capacity", "budget"]));
        let queue = cluster.create(queue).await?;
        let job = cluster.create(job("checked", "team").cpu("1")).await?;
        let submitted = job.field("/spec/template").await?;
        cluster.create(local_queue("team", "team")).await?;
        let workload = job.workload().await?;
        let say = async |check, state| answer(cluster, &workload, check, state).await;
        workload.wait_for_condition("QuotaReserved", "True").await?;
        assert_eq!(states(&workload).await?, ["budget=Pending", "capacity=Pending"]);

        let updates = json!([{
            "name": "main",
            "labels": {"example.com/booked": "yes"},
            "annotations": {"example.com/booking": "17"},
            "nodeSelector": {"pool": "spot"},
            "tolerations": [{"key": "spot", "operator": "Exists"}],
        }]);
        say("capacity", json!({"state": "Ready", "podSetUpdates": updates})).await?;
        queue.wait_for_reserved("1").await?;
        assert!(!workload.is("Admitted").await?);
        assert_eq!(job.field("/spec/suspend").await?, true);
        say("budget", json!({"state": "Ready"})).await?;
        let pod: Value = job.wait_for_running_pods(1).await?[0].get().await?;
        assert_eq!(pod["metadata"]["labels"]["example.com/booked"], "yes");
        assert_eq!(pod["metadata"]["annotations"]["example.com/booking"], "17");
        assert_eq!(pod["spec"]["nodeName"], "spot-1");

        let asked = say("budget", json!({"state": "Retry", "requeueAfterSeconds": 3})).await?;
        wait_for_reason(&workload, "Requeued", "True", "BackoffFinished").await?;
        let reserved = workload.wait_for_condition("QuotaReserved", "True").await?;
        assert!(reserved.last_transition_time.0.as_second() >= asked + 3);
        workload.wait_for_event("EvictedDueToAdmissionCheck").await?;
        assert_eq!(states(&workload).await?, ["budget=Pending", "capacity=Pending"]);
        let checks = workload.field("/status/admissionChecks").await?;
        assert_eq!(checks[0]["retryCount"], 1);
        assert_eq!(checks[1]["podSetUpdates"], Value::Null);
        assert_eq!(job.field("/spec/template").await?, submitted);
        job.wait_for_running_pods(0).await?;

        for check in ["budget", "capacity"] {
            say(check, json!({"state": "Ready"})).await?;
        }
        job.wait_for_running_pods(1).await?;
        say("budget", json!({"state": "Rejected", "message": "overspent"})).await?;
        wait_until_evicted(&job, "DeactivatedDueToAdmissionCheck").await?;
        assert_eq!(workload.field("/spec/active").await?, false);
        let event = workload.wait_for_event("AdmissionCheckRejected").await?;
        assert!(event.contains("overspent"), "{event}");
        queue.wait_for_reserved("0").await
    })
}

fn listing(checks: &[&str]) -> Value {
    let rules: Vec<_> = checks.iter().map(|name| json!({"name": name})).collect();
    json!({"admissionChecksStrategy": {"admissionChecks": rules}})
}

async fn create_check(cluster: &Cluster, name: &str) -> Result<Object> {
    let check = json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "AdmissionCheck",
        "metadata": {"name": name},
        "spec": {"controllerName": "example.com/test"},
    });
    cluster.create(check).await
}

async fn set_check_active(check: &Object, status: &str) -> Result<()> {
    let active = json!({
        "type": "Active",
        "status": status,
        "reason": "Test",
        "message": "",
        "lastTransitionTime": Timestamp::from_second(Timestamp::now().as_second())?.to_string(),
    });
    check.patch_status(json!({"status": {"conditions": [active]}})).await
}

/// Writes a check's state by server-side apply, as a controller does. Returns its transition time.
async fn answer(cluster: &Cluster, workload: &Object, check: &str, fields: Value) -> Result<i64> {
    let now = Timestamp::now().as_second();
    let time = Timestamp::from_second(now)?.to_string();
    let mut state = json!({"name": check, "message": "", "lastTransitionTime": time});
    json_patch::merge(&mut state, &fields);
    let patch = json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "status": {"admissionChecks": [state]},
    });
    Api::<Workload>::default_namespaced(cluster.client())
        .patch_status(workload.name(), &PatchParams::apply(check).force(), &Patch::Apply(patch))
        .await?;
    Ok(now)
}

async fn states(workload: &Object) -> Result<Vec<String>> {
    let checks = workload.get::<Workload>().await?.status.unwrap_or_default().admission_checks;
    Ok(checks.iter().map(|it| format!("{}={:?}", it.name, it.state)).collect())
}
