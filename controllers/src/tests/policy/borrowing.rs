//! Limits in a cohort tree, and the choice between borrowing, preempting and the next flavor.

use sluice_crds::{ClusterQueue, Cohort};

use super::support::*;
use crate::tests::harness::*;

#[test]
fn the_sample_borrows_through_the_tree_up_to_both_limits() {
    let sample = Sample("borrowing");
    scenario(|cluster| {
        sample.apply(cluster, "1-queues.yaml");
        sample.apply(cluster, "2-borrow.yaml");
        running(cluster, "transcribe", 6);
        let speech = cluster.object::<ClusterQueue>("speech");
        speech.wait_for_field("/status/flavorsReservation/0/resources/0/borrowed", "8");

        sample.apply(cluster, "3-others.yaml");
        running(cluster, "detect", 1);
        running(cluster, "report", 1);
        let align = waiting(cluster, "align", "cpu in flavor default, 1 more needed");

        // The company has 2 CPUs to spare, so only the limit is in the way.
        let unlimited = cohort("science").cpu("2");
        cluster.object::<Cohort>("science").patch(unlimited.into());
        align.wait_for_running_pods(1);
    })
}

#[test]
fn fungibility_chooses_between_preempting_borrowing_and_a_later_flavor() {
    let prefer = |preference| json!({"whenCanBorrow": "TryNextFlavor", "preference": preference});
    let cases = [
        ("defaults", json!({}), "1", "lent"),
        ("no-borrowing", json!({"whenCanBorrow": "TryNextFlavor"}), "1", "free"),
        ("preempting", json!({"whenCanPreempt": "MayStopSearch"}), "1", "taken"),
        ("rather-borrow", prefer("BorrowingOverPreemption"), "0", "lent"),
        ("rather-preempt", prefer("PreemptionOverBorrowing"), "0", "taken"),
    ];
    scenario(|cluster| {
        create_priority_classes(cluster);
        for name in ["taken", "lent", "free"] {
            cluster.create(flavor(name));
        }
        for (name, fungibility, free, expected) in cases {
            let (flavor, evicted) = contest(cluster, name, fungibility, free);
            assert_eq!(flavor, expected, "{name}");
            assert_eq!(evicted, u64::from(expected == "taken"), "{name}");
        }
    })
}

/// Offers an urgent Job one flavor to preempt in, one to borrow, and `free` CPUs of a third.
/// Returns the flavor that it gets, and how often the Job in its way is evicted.
fn contest(cluster: &Cluster, name: &str, fungibility: Value, free: &str) -> (Value, u64) {
    cluster.create(cohort(name).quota("lent", "cpu", "1"));
    let queue = cluster_queue(name)
        .cohort(name)
        .quota("taken", "cpu", "1")
        .quota("lent", "cpu", "0")
        .quota("free", "cpu", free)
        .spec(json!({
            "flavorFungibility": fungibility,
            "preemption": {"withinClusterQueue": "LowerPriority"},
        }));
    cluster.create(queue);
    cluster.create(local_queue(name, name));
    let ranked = |class| ranked_job(&format!("{name}-{class}"), name, "1", class);
    let low = run(cluster, ranked("low"));
    assert_eq!(assigned(&low, "flavors/cpu"), "taken");
    let high = run(cluster, ranked("high"));
    low.wait_for_running_pods(1);
    (assigned(&high, "flavors/cpu"), evictions(&low))
}
