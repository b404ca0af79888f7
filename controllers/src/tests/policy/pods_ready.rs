//! `waitForPodsReady`.

use jiff::{SignedDuration, Timestamp};

use super::support::*;
use crate::tests::harness::*;

#[test]
fn pods_that_never_get_ready_back_off_longer_each_time_up_to_a_limit() {
    let config = "
waitForPodsReady:
  timeout: 2s
  requeuingStrategy: {backoffLimitCount: 2, backoffBaseSeconds: 600, backoffMaxSeconds: 1000}";
    Scenario::default().config(config).run(|cluster| {
        let queue = cluster.create_queue("team", "1");
        let job = job("stuck", "team").cpu("1").pod_annotation(UNREADY, "true");
        let job = cluster.create(job);
        let workload = job.workload();

        for (count, seconds) in [(1, 600), (2, 1000)] {
            workload.wait_for_field("/status/requeueState/count", count);
            let evicted = wait_until_evicted(&job, "PodsReadyTimeout");
            workload.wait_for_reason("Requeued", "False", "PodsReadyTimeout");
            queue.wait_for_reserved("0");
            let due = workload.field("/status/requeueState/requeueAt");
            let due: Timestamp = due.as_str().unwrap().parse().unwrap();
            let backoff = due.as_second() - evicted.last_transition_time.0.as_second();
            assert!((seconds..=seconds + 1).contains(&backoff), "{backoff}");

            // Brings the end of the backoff forward, rather than wait for it.
            let soon = cluster.now() + SignedDuration::from_secs(1);
            workload.patch_status(json!({"status": {"requeueState": {"requeueAt": soon}}}));
        }

        wait_until_evicted(&job, "DeactivatedDueToRequeuingLimitExceeded");
        assert_eq!(workload.field("/spec/active"), false);
        assert_eq!(workload.field("/status/requeueState"), Value::Null);
        assert_eq!(
            workload.field("/status/schedulingStats/evictions"),
            json!([
                {"reason": "PodsReadyTimeout", "underlyingCause": "WaitForStart", "count": 2},
                {"reason": "Deactivated", "underlyingCause": "RequeuingLimitExceeded", "count": 1},
            ])
        );

        set_active(&job, true);
        workload.wait_for_field("/status/requeueState/count", 1);
        wait_until_evicted(&job, "PodsReadyTimeout");
    })
}

#[test]
fn an_unready_job_blocks_every_queue_until_it_is_ready_or_times_out() {
    let config = "
waitForPodsReady:
  timeout: 30m
  recoveryTimeout: 2s
  blockAdmission: true
  requeuingStrategy: {backoffBaseSeconds: 600}";
    Scenario::default().config(config).run(|cluster| {
        cluster.create_queue("a", "1");
        cluster.create_queue("b", "2");
        let shaky = run(cluster, job("shaky", "a").cpu("1").pod_annotation(UNREADY, "true"));
        let workload = shaky.workload();
        workload.wait_for_reason("PodsReady", "False", "WaitForStart");
        let second = cluster.create(job("second", "b").cpu("1"));
        second.workload().wait_for_reason("QuotaReserved", "False", "Waiting");

        set_ready(&shaky, true);
        workload.wait_for_reason("PodsReady", "True", "Started");
        second.wait_for_running_pods(1);

        set_ready(&shaky, false);
        wait_until_evicted(&shaky, "PodsReadyTimeout");
        let cause = "/status/schedulingStats/evictions/0/underlyingCause";
        assert_eq!(workload.field(cause), "WaitForRecovery");
        run(cluster, job("third", "b").cpu("1"));
    })
}

#[test]
fn a_job_that_recovers_in_time_keeps_running() {
    scenario(|cluster| {
        cluster.create_queue("team", "1");
        let job = run(cluster, job("shaky", "team").cpu("1"));
        let workload = job.workload();
        workload.wait_for_reason("PodsReady", "True", "Started");
        set_ready(&job, false);
        workload.wait_for_reason("PodsReady", "False", "WaitForRecovery");
        set_ready(&job, true);
        workload.wait_for_reason("PodsReady", "True", "Recovered");
        assert_eq!(evictions(&job), 0);
    })
}

fn set_ready(job: &Object, is_ready: bool) {
    let annotations = json!({UNREADY: (!is_ready).then_some("true")});
    let pods = job.wait_for_running_pods(1);
    pods[0].patch(json!({"metadata": {"annotations": annotations}}))
}
