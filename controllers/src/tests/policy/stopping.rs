//! Stop policies.

use sluice_crds::LocalQueue;

use super::support::*;
use crate::tests::harness::*;

#[test]
fn either_kind_of_queue_can_be_held_drained_and_resumed() {
    scenario(|cluster| {
        let whole = cluster.create_queue("whole", "2");
        cluster.create_queue("local", "2");
        let local = cluster.object::<LocalQueue>("local");
        hold_drain_and_resume(cluster, &whole, "ClusterQueue");
        hold_drain_and_resume(cluster, &local, "LocalQueue");
    })
}

fn hold_drain_and_resume(cluster: &Cluster, queue: &Object, kind: &str) {
    let name = queue.name();
    let set = |policy| queue.patch(json!({"spec": {"stopPolicy": policy}}));
    let early = run(cluster, job(&format!("{name}-early"), name).cpu("1"));
    let workload = early.workload();

    set("Hold");
    queue.wait_for_reason("Active", "False", "Stopped");
    let late = cluster.create(job(&format!("{name}-late"), name).cpu("1"));
    let held = late.wait_until_waiting(&format!("{kind} {name} is inactive"));
    assert_eq!(held.reason, "Inadmissible");
    assert_eq!(evictions(&early), 0);

    set("HoldAndDrain");
    let stopped = format!("{kind}Stopped");
    wait_until_evicted(&early, &stopped);
    workload.wait_for_reason("Requeued", "False", &stopped);
    workload.wait_for_event(&format!("EvictedDueTo{stopped}"));
    queue.wait_for_reserved("0");

    set("None");
    workload.wait_for_reason("Requeued", "True", &format!("{kind}Restarted"));
    early.wait_for_running_pods(1);
    late.wait_for_running_pods(1);
}
