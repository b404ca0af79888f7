//! Preemptions whose victims are slow to stop, because the Job controller lags.

use super::support::*;
use crate::tests::harness::*;

const HELD: &str = "held for a preemptor";

#[test]
fn freed_quota_is_held_for_the_preemptor_even_across_a_crash() {
    scenario(|cluster| {
        create_priority_classes(cluster);
        cluster.create(flavor("default"));
        let reclaims = json!({"preemption": {"reclaimWithinCohort": "Any"}});
        let lender = cluster_queue("lender").cohort("all").cpu("4");
        cluster.create(lender.spec(reclaims));
        cluster.create(cluster_queue("borrower").cohort("all").cpu("1"));
        for name in ["lender", "borrower"] {
            cluster.create(local_queue(name, name));
        }
        let quick = run(cluster, ranked_job("quick", "borrower", "2", "high"));
        let slow = run(cluster, ranked_job("slow", "borrower", "2", "high"));

        cluster.hide_from_job_controller(&["slow"]);
        let preemptor = cluster.create(ranked_job("preemptor", "lender", "4", "low"));
        wait_until_preempted(&quick, "InCohortReclamation");
        quick.wait_until_waiting(HELD);
        preemptor.wait_until_waiting("Pending the preemption of");

        cluster.restart_operator();
        let newcomer = cluster.create(ranked_job("newcomer", "borrower", "3", "high"));
        newcomer.wait_until_waiting(HELD);
        let stopping = slow.workload();
        assert!(stopping.is("Evicted") && stopping.is("Admitted"));
        for job in [&quick, &preemptor] {
            assert!(!job.workload().is("QuotaReserved"), "{job}");
        }

        cluster.hide_from_job_controller(&[]);
        preemptor.wait_for_running_pods(1);
        for victim in [&quick, &slow] {
            victim.wait_until_waiting("1 more needed");
            assert_eq!(evictions(victim), 1, "{victim}");
        }
    })
}

#[test]
fn one_of_several_equals_is_evicted_once_however_many_passes_run() {
    scenario(|cluster| {
        create_priority_classes(cluster);
        let queue = cluster.create_queue("team", "0");
        let equals = ["a", "b", "c", "d"]
            .map(|name| cluster.create(ranked_job(name, "team", "1", "low")).workload());
        // All four are admitted in one go.
        let preempts = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
        queue.patch(cluster_queue("team").cpu("4").spec(preempts).into());
        for workload in &equals {
            workload.wait_for_condition("PodsReady", "True");
        }

        cluster.hide_from_job_controller(&["a", "b", "c", "d"]);
        let earlier = cluster.operator_writes().len();
        let preemptor = cluster.create(ranked_job("preemptor", "team", "1", "high"));
        preemptor.wait_until_waiting("Pending the preemption of 1 workload(s)");

        for (pass, quota) in ["4100m", "4200m", "4300m"].into_iter().enumerate() {
            queue.patch(cluster_queue("team").cpu(quota).into());
            let huge = cluster.create(job(&format!("huge-{pass}"), "team").cpu("9"));
            huge.wait_until_waiting(&format!("maximum capacity ({quota})"));
        }

        let mut writes = cluster.operator_writes().split_off(earlier);
        writes.retain(|(_, key)| equals.iter().any(|it| it.name() == &*key.name));
        assert_eq!(writes.len(), 1, "{writes:#?}");
        let victim = equals.iter().find(|it| it.name() == &*writes[0].1.name).unwrap();
        victim.wait_for_reason("Preempted", "True", "InClusterQueue");

        cluster.hide_from_job_controller(&[]);
        preemptor.wait_for_running_pods(1);
        victim.wait_for_event("Preempted");
        for workload in &equals {
            let mut events = workload.events();
            events.retain(|event| event.reason == "Preempted");
            let is_victim = workload.name() == victim.name();
            assert_eq!(events.len(), usize::from(is_victim), "{events:#?}");
            assert_eq!(workload.is("Evicted"), is_victim, "{workload}");
        }
    })
}
