//! Which flavor each pod set gets.

use serde_json::Value;

use super::fixture::*;

fn pools() -> Cluster {
    let quotas = queue("a", 0).flavors(&[("first", 4), ("second", 4)]);
    Cluster::new([pool("first"), pool("second"), quotas])
}

fn tainted(effect: &str) -> Object {
    flavor("first")
        .spec(json!({"nodeTaints": [{"key": "spot", "value": "true", "effect": effect}]}))
}

fn flavor_for(cluster: &mut Cluster, pod: Value) -> Value {
    cluster.apply(job("w", "a", 1).pod(pod));
    let flavor = cluster.flavor("w");
    cluster.delete("w");
    flavor
}

#[test]
fn the_first_flavor_that_fits_wins_and_a_pod_set_is_never_split() {
    let mut cluster = pools();
    cluster.apply_all([job("x", "a", 3), job("y", "a", 3), job("z", "a", 1).count(2)]);
    assert_eq!(["x", "y"].map(|w| cluster.flavor(w)), ["first", "second"]);
    assert_eq!(cluster.holders(), ["x", "y"]);
}

#[test]
fn hard_taints_must_be_tolerated_by_the_pod_or_the_flavor() {
    let mut cluster = pools();
    for (effect, expected) in
        [("PreferNoSchedule", "first"), ("NoExecute", "second"), ("NoSchedule", "second")]
    {
        cluster.apply(tainted(effect));
        assert_eq!(flavor_for(&mut cluster, json!({})), expected, "{effect}");
    }
    for (toleration, expected) in [
        (json!({"key": "spot", "value": "true"}), "first"),
        (json!({"key": "spot", "operator": "Exists"}), "first"),
        (json!({"operator": "Exists"}), "first"),
        (json!({"key": "spot", "value": "false"}), "second"),
        (json!({"operator": "Exists", "effect": "NoExecute"}), "second"),
    ] {
        let pod = json!({"tolerations": [toleration]});
        assert_eq!(flavor_for(&mut cluster, pod), expected, "{toleration}");
    }
    cluster.apply(tainted("NoSchedule").spec(json!({"tolerations": [{"operator": "Exists"}]})));
    assert_eq!(flavor_for(&mut cluster, json!({})), "first");
}

#[test]
fn a_node_selector_counts_only_for_keys_that_the_flavor_defines() {
    let mut cluster = pools();
    let pod = json!({"nodeSelector": {"pool": "second", "zone": "east"}});
    assert_eq!(flavor_for(&mut cluster, pod.clone()), "second");
    cluster.apply(flavor("first"));
    assert_eq!(flavor_for(&mut cluster, pod), "first");
}

#[test]
fn required_affinity_terms_are_alternatives() {
    let term = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let second = term("pool", "In", &["second"]);
    for (terms, expected) in [
        (json!([second]), json!("second")),
        (json!([term("pool", "NotIn", &["first"])]), json!("second")),
        (json!([second, term("pool", "Exists", &[])]), json!("first")),
        (json!([second, term("zone", "In", &["east"])]), json!("first")),
        (json!([term("pool", "DoesNotExist", &[])]), Value::Null),
    ] {
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        let pod = json!({"affinity": {"nodeAffinity": required}});
        assert_eq!(flavor_for(&mut pools(), pod), expected, "{terms}");
    }
}

#[test]
fn resources_of_one_group_share_a_flavor_and_groups_are_independent() {
    let mut cluster = pools();
    cluster.apply(queue("a", 0).groups([
        group(&["cpu", "memory"], &[("first", &["4", "1Gi"]), ("second", &["4", "4Gi"])]),
        group(&["example.com/gpu"], &[("default", &["1"])]),
    ]));
    cluster.apply(asking("w", "a", json!({"cpu": 1, "memory": "2Gi", "example.com/gpu": 1})));
    let expected = json!({"cpu": "second", "memory": "second", "example.com/gpu": "default"});
    assert_eq!(cluster.assignment("w")["flavors"], expected);
}

#[test]
fn pod_sets_are_assigned_in_order_and_those_of_a_group_together() {
    let flavors = |request: Value| {
        let mut cluster = pools();
        cluster.apply(job("old", "a", 1));
        let sets = ["x", "y"]
            .map(|name| Object(pod_set(name, 1, json!({"cpu": 2}))).with(request.clone()).0);
        cluster.apply(workload("w", "a", json!(sets)));
        let given = &cluster.status("w")["admission"]["podSetAssignments"];
        [0, 1].map(|index| given[index]["flavors"]["cpu"].clone())
    };
    assert_eq!(flavors(json!({})), ["first", "second"]);
    let grouped = json!({"topologyRequest": {"podSetGroupName": "both"}});
    assert_eq!(flavors(grouped), ["second", "second"]);
}

#[test]
fn an_uncovered_resource_does_not_fit_unless_none_of_it_is_asked() {
    let mut cluster = pools();
    cluster.apply_all([
        asking("some", "a", json!({"cpu": 1, "memory": 1})),
        asking("zero", "a", json!({"cpu": 0, "memory": 0})),
        asking("nothing", "a", json!({})),
    ]);
    cluster.assert_waits("some", "Pending", "resource memory unavailable in ClusterQueue");
    assert_eq!(cluster.holders(), ["nothing", "zero"]);
    assert_eq!(cluster.assignment("zero")["flavors"], json!({"cpu": "first"}));
    assert_eq!(cluster.assignment("nothing")["flavors"], Value::Null);
}

#[test]
fn nothing_is_booked_for_a_workload_that_a_second_limit_turns_down() {
    let groups =
        [group(&["cpu"], &[("first", &["4"])]), group(&["memory"], &[("second", &["1Gi"])])];
    let mut cluster = pools();
    cluster.apply(queue("a", 0).groups(groups));
    cluster.apply_all([asking("x", "a", json!({"cpu": 3, "memory": "2Gi"})), job("y", "a", 3)]);
    assert_eq!(cluster.holders(), ["y"]);
    assert_eq!(cluster.reserved("a"), "3");
}

#[test]
fn editing_a_flavor_wakes_what_it_kept_out() {
    let tolerant = tainted("NoSchedule").spec(json!({"tolerations": [{"operator": "Exists"}]}));
    let labelled = |pool| flavor("first").spec(json!({"nodeLabels": {"pool": pool}}));
    for (before, cause, after) in [
        (tainted("NoSchedule"), "untolerated taint", flavor("first")),
        (tainted("NoSchedule"), "untolerated taint", tolerant),
        (labelled("x"), "doesn't match node affinity", labelled("y")),
    ] {
        let mut cluster = Cluster::new([before, queue("a", 0).flavors(&[("first", 4)])]);
        cluster.apply(job("w", "a", 1).pod(json!({"nodeSelector": {"pool": "y"}})));
        cluster.assert_waits("w", "Pending", cause);
        cluster.apply(after);
        assert_eq!(cluster.holders(), ["w"]);
    }
}
