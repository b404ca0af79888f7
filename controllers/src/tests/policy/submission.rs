//! Jobs that wait for someone else first: admission gates and prebuilt Workloads.

use super::support::*;
use crate::tests::harness::*;

const GATED_BY: &str = "kueue.x-k8s.io/admission-gated-by";
const PREBUILT: &str = "kueue.x-k8s.io/prebuilt-workload-name";

#[test]
fn a_gated_job_holds_up_nobody_and_starts_when_its_last_gate_is_lifted() {
    scenario(|cluster| {
        let queue = cluster.create_queue("team", "2");
        queue.patch(json!({"spec": {"queueingStrategy": "StrictFIFO"}}));
        let gated =
            job("gated", "team").cpu("1").annotation(GATED_BY, "example.com/a,example.com/b");
        let gated = cluster.create(gated);
        let workload = gated.workload();
        workload.wait_for_reason("QuotaReserved", "False", "AdmissionGated");
        workload.wait_for_event("AdmissionGated");

        let leave =
            |gates: Value| gated.patch(json!({"metadata": {"annotations": {GATED_BY: gates}}}));
        leave(json!("example.com/b"));
        gated.wait_until_waiting("gated by: example.com/b");
        run(cluster, job("later", "team").cpu("1"));
        assert!(!workload.is("QuotaReserved"));

        leave(Value::Null);
        gated.wait_for_running_pods(1);
        workload.wait_for_event("AdmissionGateCleared");
    })
}

#[test]
fn a_job_waits_for_its_prebuilt_workload_and_runs_only_if_that_matches() {
    scenario(|cluster| {
        cluster.create_queue("team", "4");
        let fitting = job("fitting", "team").cpu("1").label(PREBUILT, "for-fitting");
        let fitting = cluster.create(fitting);
        let event = fitting.wait_for_event("ErrWorkloadCompose");
        assert!(event.contains("for-fitting"), "{event}");
        assert!(fitting.workloads().is_empty());

        let prebuilt = prebuild(cluster, "for-fitting", &fitting);
        fitting.wait_for_running_pods(1);
        assert_eq!(fitting.workload().name(), prebuilt.name());
        assert_eq!(
            prebuilt.field("/metadata/labels/kueue.x-k8s.io~1job-uid"),
            fitting.field("/metadata/uid")
        );

        set_active(&fitting, false);
        wait_until_evicted(&fitting, "Deactivated");
        set_active(&fitting, true);
        fitting.succeed();
        prebuilt.wait_for_reason("Finished", "True", "Succeeded");

        let early = prebuild(cluster, "early", &fitting);
        early.wait_for_condition("Admitted", "True");
        let late = run(cluster, job("late", "team").cpu("1").label(PREBUILT, "early"));
        assert_eq!(late.workload().name(), "early");

        let larger = job("larger", "team").cpu("1").pods(2).annotation(PREBUILT, "for-larger");
        let larger = cluster.create(larger);
        let prebuilt = prebuild(cluster, "for-larger", &larger);
        prebuilt.wait_for_reason("Finished", "True", "OutOfSync");
        assert_eq!(prebuilt.field("/spec/podSets/0/count"), 1);
        assert_eq!(larger.field("/metadata/generation"), 1, "it was started");
    })
}

/// Creates a Workload for one pod like the Job's.
fn prebuild(cluster: &Cluster, name: &str, job: &Object) -> Object {
    let template = json!({"spec": job.field("/spec/template/spec")});
    let pod_sets = json!({"podSets": [{"name": "main", "count": 1, "template": template}]});
    cluster.create(workload(name, "team").spec(pod_sets))
}
