//! `spec.active`, the limit on execution time, and what becomes of work that is over.

use super::support::*;
use crate::tests::harness::*;

const MAX_SECONDS: &str = "kueue.x-k8s.io/max-exec-time-seconds";

#[test]
fn finished_deactivated_and_overdue_work_holds_neither_quota_nor_its_queue() {
    scenario(|cluster| {
        let queue = cluster.create_queue("team", "4");
        let whole = |name| job(name, "team").cpu("4");
        let finished = cluster.create(whole("finished").run_for("0s"));
        let finished = finished.workload();
        finished.wait_for_condition("Finished", "True");
        finished.wait_for_field("/metadata/finalizers", Value::Null);
        assert_eq!(finished.field("/status/admission/clusterQueue"), "team");

        let paused = run(cluster, whole("paused"));
        set_active(&paused, false);
        wait_until_evicted(&paused, "Deactivated");
        let paused = paused.workload();
        paused.wait_for_reason("Requeued", "False", "Deactivated");

        let overdue = cluster.create(whole("overdue").label(MAX_SECONDS, "2"));
        wait_until_evicted(&overdue, "DeactivatedDueToMaximumExecutionTimeExceeded");
        let overdue = overdue.workload();
        overdue.wait_for_event("MaximumExecutionTimeExceeded");
        assert_eq!(overdue.field("/spec/active"), false);
        assert!(!overdue.is("DeactivationTarget"));
        let ran = overdue.field("/status/accumulatedPastExecutionTimeSeconds");
        assert!(ran.as_u64() >= Some(2), "{ran}");
        for stopped in [&paused, &overdue] {
            stopped.wait_for_condition("PodsReady", "False");
        }

        cluster.uninstall_operator();
        let earlier = cluster.operator_writes().len();
        let next = cluster.create(whole("next").spec(json!({"suspend": true})));
        cluster.start_operator();
        next.wait_for_running_pods(1);
        queue.wait_for_reserved("4");

        next.delete();
        queue.delete();
        queue.wait_until_gone();
        let over = [finished.name(), paused.name(), overdue.name()];
        let mut writes = cluster.operator_writes().split_off(earlier);
        writes.retain(|(_, key)| over.contains(&&*key.name));
        assert!(writes.is_empty(), "{writes:#?}");
    })
}

#[test]
fn retention_deletes_finished_workloads_and_the_jobs_that_sluice_deactivated() {
    let config =
        "objectRetentionPolicies: {workloads: {afterFinished: 3s, afterDeactivatedByKueue: 2s}}";
    Scenario::default().config(config).run(|cluster| {
        cluster.create_queue("team", "3");
        let paused = run(cluster, job("paused", "team").cpu("1"));
        let done = run(cluster, job("done", "team").cpu("1"));
        set_active(&paused, false);
        wait_until_evicted(&paused, "Deactivated");

        let workload = done.workload();

        done.succeed();
        let overdue = job("overdue", "team").cpu("1").label(MAX_SECONDS, "1");
        let overdue = cluster.create(overdue);
        // One is kept for 3 seconds. The other runs for 1 and is kept for 2.
        cluster.advance(2);
        assert!(workload.exists() && overdue.exists());
        workload.wait_until_gone();
        overdue.wait_until_gone();

        assert!(done.is("Complete"));
        assert!(done.workloads().is_empty());
        assert_eq!(paused.workloads().len(), 1);
    })
}
