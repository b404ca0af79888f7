use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sluice_crds::*;

fn decode<T: DeserializeOwned>(object: Value) -> T {
    serde_json::from_value(object).unwrap()
}

fn round_trip<T: DeserializeOwned + Serialize>(object: &Value) -> Value {
    serde_json::to_value(decode::<T>(object.clone())).unwrap()
}

fn stored_by_kueue() -> impl Iterator<Item = Value> {
    let lines = include_str!("stored_by_kueue.jsonl").lines();
    lines.map(|line| serde_json::from_str(line).unwrap())
}

#[test]
fn what_kueue_stored_is_written_back_unchanged() {
    for object in stored_by_kueue() {
        let written = match object["kind"].as_str().unwrap() {
            "ClusterQueue" => round_trip::<ClusterQueue>(&object),
            "LocalQueue" => round_trip::<LocalQueue>(&object),
            "ResourceFlavor" => round_trip::<ResourceFlavor>(&object),
            "Workload" => round_trip::<Workload>(&object),
            "WorkloadPriorityClass" => round_trip::<WorkloadPriorityClass>(&object),
            other => panic!("no type for {other}"),
        };
        assert_eq!(written, object);
    }
}

#[test]
fn the_workloads_that_kueue_stored_are_valid() {
    let workloads: Vec<Workload> =
        stored_by_kueue().filter(|object| object["kind"] == "Workload").map(decode).collect();
    assert!(!workloads.is_empty());
    for workload in &workloads {
        assert_eq!(validation::workload(workload, None), []);
    }
}

#[test]
fn an_object_without_a_spec_has_the_default_spec() {
    let bare = || json!({ "metadata": { "name": "a" } });
    assert_eq!(decode::<AdmissionCheck>(bare()), AdmissionCheck::new("a", Default::default()));
    assert_eq!(decode::<Topology>(bare()), Topology::new("a", Default::default()));
    assert_eq!(decode::<ClusterQueue>(bare()).spec, decode(json!({})));
    assert_eq!(decode::<Cohort>(bare()).spec, decode(json!({})));
    assert_eq!(decode::<LocalQueue>(bare()).spec, decode(json!({})));
    assert_eq!(decode::<ResourceFlavor>(bare()).spec, decode(json!({})));
    assert!(decode::<Workload>(bare()).spec.active);
}

#[test]
fn absent_fields_decode_to_the_schema_defaults() {
    let pod_set: PodSet = decode(json!({ "template": {} }));
    assert_eq!((pod_set.name.as_str(), pod_set.count), ("main", 1));
    assert_eq!(pod_set, PodSet::default());
    assert_eq!(decode::<PodSetAssignment>(json!({})).name, "main");
    assert_eq!(decode::<FairSharing>(json!({})).weight, Quantity::from_units(1));
}

#[test]
fn a_template_keeps_fields_that_are_not_known() {
    let pod_set = json!({ "name": "a", "count": 2, "template": { "spec": { "future": [1] } } });
    assert_eq!(round_trip::<PodSet>(&pod_set), pod_set);
}

#[test]
fn a_kind_knows_its_url() {
    assert_eq!(
        Workload::url_path(&(), Some("team")),
        "/apis/kueue.x-k8s.io/v1beta2/namespaces/team/workloads"
    );
    assert_eq!(Topology::url_path(&(), None), "/apis/kueue.x-k8s.io/v1beta2/topologies");
}
