//! The gates that change a decision, each in both of its positions.

use serde_json::{Value, json};

use super::fixture::*;

fn off_and_on<T>(gate: &str, mut settings: Value, body: impl Fn(&mut Cluster) -> T) -> [T; 2] {
    [false, true].map(|on| {
        settings["featureGates"] = json!({gate: on});
        body(&mut Cluster::configured(settings.clone(), []))
    })
}

#[test]
fn without_fungibility_the_first_flavor_that_fits_is_taken() {
    let flavors = off_and_on("FlavorFungibility", json!({}), |cluster| {
        let own = queue("a", 0).cohort("all").flavors(&[("one", 0), ("two", 2)]);
        let own = own.spec(json!({"flavorFungibility": {"whenCanBorrow": "TryNextFlavor"}}));
        cluster.apply_all([
            flavor("one"),
            flavor("two"),
            own,
            queue("b", 0).cohort("all").flavors(&[("one", 2)]),
        ]);
        cluster.apply(job("w", "a", 1));
        cluster.flavor("w")
    });
    assert_eq!(flavors, ["one", "two"]);
}

#[test]
fn without_priority_sorting_the_older_head_borrows_first() {
    let running = off_and_on("PrioritySortingWithinCohort", json!({}), |cluster| {
        cluster.apply_all([
            cohort("all", 1),
            queue("a", 0).cohort("all"),
            queue("b", 0).cohort("all"),
        ]);
        cluster.apply_in_turn([
            job("first", "a", 1),
            job("old", "a", 1),
            job("high", "b", 1).priority(9),
        ]);
        cluster.finish("first");
        cluster.running().concat()
    });
    assert_eq!(running, ["old", "high"]);
}

/// Queue `a` has the larger share, from memory that it borrows, and uses none of its own 4 CPUs.
fn with_borrowed_memory(cluster: &mut Cluster) {
    let member = |name, memory| {
        queue(name, 0)
            .cohort("all")
            .groups([group(&["cpu", "memory"], &[("default", &["4", memory])])])
    };
    cluster.apply_all([member("a", "0").reclaims("Any"), member("b", "10")]);
    cluster.apply(asking("cache", "a", json!({"memory": "10"})));
}

#[test]
fn a_queue_with_the_larger_share_takes_its_quota_back_only_under_the_gate() {
    let evicted =
        off_and_on("FairSharingPreemptWithinNominal", fair_sharing(BOTH_STRATEGIES), |cluster| {
            with_borrowed_memory(cluster);
            cluster.apply_in_turn([job("own", "b", 4), job("lent", "b", 4), job("w", "a", 4)]);
            cluster.evictions().concat()
        });
    assert_eq!(evicted, ["", "lent"]);
}

#[test]
fn a_head_that_need_not_borrow_is_served_first_only_under_the_gate() {
    let first =
        off_and_on("FairSharingPrioritizeNonBorrowing", fair_sharing(BOTH_STRATEGIES), |cluster| {
            with_borrowed_memory(cluster);
            cluster.apply(
                queue("a", 0)
                    .cohort("all")
                    .groups([group(&["cpu", "memory"], &[("default", &["4", "0"])])]),
            );
            cluster.apply(job("own", "b", 4));
            cluster.apply_all([job("borrows", "b", 2), job("within", "a", 4)]);
            cluster.running().contains(&"within")
        });
    assert_eq!(first, [false, true]);
}

#[test]
fn a_node_that_is_not_ready_is_replaced_under_a_live_pod_only_without_the_gate() {
    let places = off_and_on("TASReplaceNodeOnPodTermination", json!({}), |cluster| {
        cluster.apply_all([
            topology("default", &[BLOCK, RACK, HOST]),
            topology_flavor("default", "default"),
            queue("a", 9),
        ]);
        cluster.apply_all([node("b/r/n1", 1), node("b/r/n2", 1)]);
        cluster.apply(placed("w", "a", 1, 1, json!({"required": RACK})));
        cluster.apply(bound_pod("p", "n1", json!({"cpu": "1"})).of("w"));
        let before = cluster.places("w");
        cluster.apply(node("b/r/n1", 1).tainted());
        assert_eq!(cluster.places("w"), before);
        let unready =
            json!({"type": "Ready", "status": "False", "lastTransitionTime": cluster.now});
        cluster.apply(node("b/r/n1", 1).with(json!({"status": {"conditions": [unready]}})));
        cluster.advance(29);
        assert_eq!(cluster.places("w"), before);
        cluster.advance(1);
        cluster.places("w").contains("n2")
    });
    assert_eq!(places, [true, false]);
}
