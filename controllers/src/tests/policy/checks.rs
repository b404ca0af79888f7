//! AdmissionChecks, with the test as their controller.

use sluice_crds::Workload;

use super::support::*;
use crate::tests::harness::*;

#[test]
fn a_queue_needs_its_check_to_be_active_and_keeps_it_from_being_deleted() {
    scenario(|cluster| {
        cluster.create_queue("other", "1");
        let queue = cluster_queue("team").cpu("2").spec(listing(&["budget"]));
        let queue = cluster.create(queue);
        cluster.create(local_queue("team", "team"));
        let checked = cluster.create(job("checked", "team").cpu("1"));
        let workload = checked.workload();
        queue.wait_for_reason("Active", "False", "AdmissionCheckNotFound");
        checked.wait_until_waiting("ClusterQueue team is inactive");
        run(cluster, job("unaffected", "other").cpu("1"));

        let check = create_check(cluster, "budget");
        set_check_active(&check, "False");
        queue.wait_for_reason("Active", "False", "AdmissionCheckInactive");
        assert!(!workload.is("QuotaReserved"));
        set_check_active(&check, "True");
        workload.wait_for_condition("QuotaReserved", "True");

        // A reservation that is not an admission yet is simply taken back.
        queue.patch(json!({"spec": {"stopPolicy": "Hold"}}));
        workload.wait_for_reason("QuotaReserved", "False", "Inadmissible");
        assert_eq!(evictions(&checked), 0);
        queue.patch(json!({"spec": {"stopPolicy": "None"}}));
        workload.wait_for_condition("QuotaReserved", "True");

        check.wait_for_field("/metadata/finalizers", json!(["kueue.x-k8s.io/resource-in-use"]));
        check.delete();
        let picky =
            job("picky", "team").cpu("1").pod_spec(json!({"nodeSelector": {"pool": "reserved"}}));
        let picky = cluster.create(picky).workload();
        picky.wait_for_condition("QuotaReserved", "True");
        let conflict = json!([{"name": "main", "nodeSelector": {"pool": "spot"}}]);
        answer(&picky, "budget", json!({"state": "Ready", "podSetUpdates": conflict}));
        picky.wait_for_reason("Finished", "True", "FailedToStart");
        assert!(check.exists());
        assert!(!workload.is("Admitted"));

        queue.patch(json!({"spec": {"admissionChecksStrategy": null}}));
        check.wait_until_gone();
        checked.wait_for_running_pods(1);
        assert!(states(&workload).is_empty());
    })
}

fn listing(checks: &[&str]) -> Value {
    let rules: Vec<_> = checks.iter().map(|name| json!({"name": name})).collect();
    json!({"admissionChecksStrategy": {"admissionChecks": rules}})
}

fn create_check(cluster: &Cluster, name: &str) -> Object {
    let check = json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "AdmissionCheck",
        "metadata": {"name": name},
        "spec": {"controllerName": "example.com/test"},
    });
    cluster.create(check)
}

fn set_check_active(check: &Object, status: &str) {
    let active = json!({
        "type": "Active",
        "status": status,
        "reason": "Test",
        "message": "",
        "lastTransitionTime": check.cluster.now(),
    });
    check.patch_status(json!({"status": {"conditions": [active]}}))
}

/// Writes the state of a Workload's only check, as its controller does.
fn answer(workload: &Object, check: &str, fields: Value) {
    let mut state =
        json!({"name": check, "message": "", "lastTransitionTime": workload.cluster.now()});
    json_patch::merge(&mut state, &fields);
    workload.patch_status(json!({"status": {"admissionChecks": [state]}}));
}

fn states(workload: &Object) -> Vec<String> {
    let checks = workload.get::<Workload>().status.unwrap_or_default().admission_checks;
    checks.iter().map(|it| format!("{}={:?}", it.name, it.state)).collect()
}
