//! Priorities that change after a Job is submitted.

use sluice_crds::WorkloadPriorityClass;

use super::support::*;
use crate::tests::harness::*;

#[test]
fn a_raised_label_or_class_preempts_even_if_raised_while_the_operator_was_down() {
    scenario(|cluster| {
        create_priority_classes(cluster);
        let queue = cluster.create_queue("team", "1");
        let preempts = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
        queue.patch(json!({"spec": preempts}));
        let first = run(cluster, ranked_job("first", "team", "1", "medium"));
        let second = cluster.create(ranked_job("second", "team", "1", "low"));
        second.wait_until_waiting("1 more needed");
        let relabel = |job: &Object, class| {
            job.patch(json!({"metadata": {"labels": {keys::PRIORITY_CLASS: class}}}));
            job.workload().wait_for_field("/spec/priorityClassRef/name", class)
        };
        let revalue = |class, value| {
            let class = cluster.object::<WorkloadPriorityClass>(class);
            class.patch(json!({"value": value}))
        };

        relabel(&second, "high");
        displaces(&second, 10, &first);

        revalue("medium", 20);
        displaces(&first, 20, &second);

        cluster.kill_operator();
        revalue("high", 30);
        cluster.start_operator();
        displaces(&second, 30, &first);

        // Lowering the one that runs has the same effect.
        relabel(&second, "low");
        displaces(&first, 20, &second)
    })
}

fn displaces(winner: &Object, priority: i32, loser: &Object) {
    winner.workload().wait_for_field("/spec/priority", priority);
    wait_until_preempted(loser, "InClusterQueue");
    winner.wait_for_running_pods(1);
}
