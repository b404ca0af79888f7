//! Charging for fewer pods than the spec has: partial admission and reclaimable pods.

use sluice_crds::ReclaimablePod;

use super::fixture::*;

fn shrinkable(count: i32, min_count: i32) -> Object {
    (job("w", "a", 2).count(count)).at("/spec/podSets/0", json!({"minCount": min_count}))
}

fn reclaim(cluster: &mut Cluster, name: &str, count: i32) {
    let pods = ReclaimablePod { name: "main".into(), count };
    cluster.owner(name, |owner| owner.report.reclaimable = vec![pods]);
}

#[test]
fn the_largest_count_that_fits_is_admitted_down_to_the_minimum() {
    for (quota, count) in [(30, Some(10)), (19, Some(9)), (11, Some(5)), (6, Some(3)), (5, None)] {
        let cluster = Cluster::new([queue("a", quota), shrinkable(10, 3)]);
        let given = cluster.assignment("w");
        assert_eq!(given["count"], json!(count), "quota {quota}");
        assert_eq!(given["resourceUsage"]["cpu"], json!(count.map(|n| (2 * n).to_string())));
    }
}

#[test]
fn a_partial_admission_never_grows_but_starts_afresh_after_an_eviction() {
    let mut cluster = Cluster::new([queue("a", 6), shrinkable(10, 1)]);
    cluster.apply(queue("a", 20));
    assert_eq!(cluster.assignment("w")["count"], 3);
    cluster.set_active("w", false);
    cluster.set_active("w", true);
    assert_eq!(cluster.assignment("w")["count"], 10);
}

#[test]
fn preempting_for_more_pods_wins_over_shrinking_to_what_is_free() {
    for (count, admitted) in [(4, 4), (10, 4)] {
        let mut cluster = Cluster::new([queue("a", 8).preempts("LowerPriority"), job("v", "a", 4)]);
        cluster.stop_takes("v", 10);
        cluster.apply(shrinkable(count, 1).priority(1));
        cluster.advance(10);
        assert_eq!(cluster.assignment("w")["count"], admitted);
    }
}

#[test]
fn reclaimable_pods_free_quota_at_once_and_leave_the_admission_as_written() {
    let mut cluster = Cluster::new([queue("a", 4), job("w", "a", 1).count(4), job("next", "a", 2)]);
    let written = cluster.assignment("w");
    reclaim(&mut cluster, "w", 1);
    assert_eq!(cluster.reserved("a"), "3");
    reclaim(&mut cluster, "w", 2);
    cluster.restart();
    assert_eq!(cluster.running(), ["next", "w"]);
    assert_eq!(cluster.assignment("w"), written);
}

#[test]
fn quota_that_was_given_back_is_not_taken_again_while_reserved() {
    let mut cluster = Cluster::new([queue("a", 4), job("w", "a", 1).count(4)]);
    reclaim(&mut cluster, "w", 2);
    reclaim(&mut cluster, "w", 1);
    assert_eq!(cluster.reserved("a"), "2");
}

#[test]
fn reclaimable_pods_reduce_what_a_pending_workload_asks_for() {
    let mut cluster = Cluster::new([queue("a", 3), job("w", "a", 1).count(5)]);
    reclaim(&mut cluster, "w", 2);
    assert_eq!(cluster.running(), ["w"]);
    assert_eq!(cluster.reserved("a"), "3");
    reclaim(&mut cluster, "w", 3);
    assert_eq!(cluster.reserved("a"), "2");
}

#[test]
fn a_partial_admission_is_charged_the_lesser_of_its_count_and_the_pods_left() {
    let mut cluster = Cluster::new([queue("a", 6), shrinkable(5, 1)]);
    reclaim(&mut cluster, "w", 2);
    assert_eq!(cluster.reserved("a"), "6");
    reclaim(&mut cluster, "w", 4);
    assert_eq!(cluster.reserved("a"), "2");
}

#[test]
fn fewer_pods_left_than_the_minimum_are_admitted_as_they_are() {
    let mut cluster = Cluster::new([queue("a", 2), shrinkable(5, 3)]);
    reclaim(&mut cluster, "w", 4);
    assert_eq!(cluster.running(), ["w"]);
    assert_eq!(cluster.reserved("a"), "2");
}
