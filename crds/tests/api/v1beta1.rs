use std::time::Duration;

use serde_json::{Value, json};
use sluice_crds::API_VERSION as NEW;
use sluice_crds::config::{Configuration, Error};
use sluice_crds::v1beta1::{API_VERSION as OLD, convert};

fn converted(mut object: Value, from: &str, to: &str) -> Value {
    object["apiVersion"] = from.into();
    convert(&mut object, to).unwrap();
    assert_eq!(object.as_object_mut().unwrap().remove("apiVersion").unwrap(), to);
    object
}

fn placed(assignment: Value) -> Value {
    let admission = json!({"podSetAssignments": [{"topologyAssignment": assignment}]});
    json!({"kind": "Workload", "status": {"admission": admission}})
}

#[test]
fn each_difference_converts_both_ways() {
    let class = json!({"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "a"});
    let domains = json!([{"values": ["r", "a"], "count": 1}, {"values": ["r", "b"], "count": 2}]);
    let slice = json!({
        "domainCount": 2,
        "valuesPerLevel": [{"universal": "r"}, {"individual": {"roots": ["a", "b"]}}],
        "podCounts": {"individual": [1, 2]},
    });
    let field = |kind: &str, parent: &str, fields: Value| json!({"kind": kind, parent: fields});
    let both = |kind, parent, old, new| (field(kind, parent, old), field(kind, parent, new));
    for (old, new) in [
        both(
            "ClusterQueue",
            "spec",
            json!({"cohort": "a", "x": 1}),
            json!({"cohortName": "a", "x": 1}),
        ),
        both("LocalQueue", "status", json!({"flavorUsage": []}), json!({"flavorsUsage": []})),
        both(
            "Workload",
            "status",
            json!({"accumulatedPastExexcutionTimeSeconds": 3}),
            json!({"accumulatedPastExecutionTimeSeconds": 3}),
        ),
        both(
            "Workload",
            "spec",
            json!({"priorityClassName": "a", "priorityClassSource": "kueue.x-k8s.io/workloadpriorityclass"}),
            json!({"priorityClassRef": class}),
        ),
        both(
            "MultiKueueCluster",
            "spec",
            json!({"kubeConfig": {}}),
            json!({"clusterSource": {"kubeConfig": {}}}),
        ),
        (
            placed(json!({"levels": ["rack", "host"], "domains": domains})),
            placed(json!({"levels": ["rack", "host"], "slices": [slice]})),
        ),
    ] {
        assert_eq!(converted(old.clone(), OLD, NEW), new);
        assert_eq!(converted(new, NEW, OLD), old);
    }
}

#[test]
fn what_only_v1beta1_has_is_restated_or_dropped() {
    let queue = json!({"kind": "ClusterQueue", "status": {"pendingWorkloadsStatus": {}}, "spec": {
        "admissionChecks": ["a"],
        "admissionChecksStrategy": {"admissionChecks": [{"name": "b"}]},
        "flavorFungibility": {"whenCanBorrow": "Borrow", "whenCanPreempt": "TryNextFlavor"},
    }});
    let expected = json!({"kind": "ClusterQueue", "status": {}, "spec": {
        "admissionChecksStrategy": {"admissionChecks": [{"name": "a"}]},
        "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "TryNextFlavor"},
    }});
    assert_eq!(converted(queue, OLD, NEW), expected);
    let workload =
        json!({"kind": "Workload", "spec": {"priorityClassName": "a", "priorityClassSource": ""}});
    assert_eq!(converted(workload, OLD, NEW)["spec"], json!({}));
}

#[test]
fn stored_and_odd_objects_survive_a_round_trip() {
    let stored = include_str!("stored_by_kueue.jsonl").lines();
    let stored = stored.map(|line| serde_json::from_str::<Value>(line).unwrap());
    let huge = json!({"domainCount": i32::MAX, "valuesPerLevel": [{"universal": "a"}], "podCounts": {"universal": 1}});
    let odd = [
        placed(json!({"levels": ["a"], "slices": [huge]})),
        placed(json!({"slices": [{"domainCount": 1, "valuesPerLevel": [], "podCounts": {}}]})),
        placed(json!("text")),
        json!({"kind": "ClusterQueue", "spec": 1, "status": []}),
    ];
    for mut object in stored.chain(odd) {
        object.as_object_mut().unwrap().remove("apiVersion");
        assert_eq!(converted(converted(object.clone(), NEW, OLD), OLD, NEW), object);
    }
}

#[test]
fn the_generated_component_is_current() {
    let generated = include_str!("../../../charts/sluice/files/workload-v1beta1/crd.yaml");
    assert!(generated == sluice_crds::workload_v1beta1_yaml(), "run `make generate`");
}

fn configuration(version: &str, body: &str) -> Result<Configuration, Error> {
    let header = format!("apiVersion: config.kueue.x-k8s.io/{version}\nkind: Configuration\n");
    Configuration::parse((header + body).as_bytes())
}

#[test]
fn a_configuration_needs_its_sections_enabled_and_has_its_own_defaults() {
    for off in ["", "waitForPodsReady: {timeout: 1m}\nfairSharing: {enable: false}", "fairSharing:"]
    {
        let config = configuration("v1beta1", off).unwrap();
        assert_eq!((config.wait_for_pods_ready(), config.fair_sharing), (None, None), "{off}");
    }
    let on = "waitForPodsReady: {enable: true}\nfairSharing: {enable: true}\nnamespace: own\n";
    let config = configuration("v1beta1", on).unwrap();
    let wait = config.wait_for_pods_ready().unwrap();
    assert_eq!((wait.timeout, wait.block_admission), (Duration::from_mins(5), true));
    assert_eq!(config.fair_sharing.unwrap().preemption_strategies.len(), 2);
    assert_eq!(config.namespace.as_deref(), Some("own"));
}

#[test]
fn a_configuration_warns_of_retired_fields_and_refuses_unknown_ones() {
    let retired = "queueVisibility: {updateIntervalSeconds: 5}\nintegrations: {frameworks: [pod], podOptions: {podSelector: {}}}";
    let config = configuration("v1beta1", retired).unwrap();
    assert_eq!(config.integrations.frameworks[0].name, "pod");
    assert!(
        matches!(&config.warnings()[..], [a, b] if a.contains("queueVis") && b.contains("podOptions"))
    );
    for body in [
        "namespace: a\nwebhok: {}",
        "waitForPodsReady:\n  timeout: 3",
        "fairSharing:\n  enable: perhaps",
    ] {
        let error = configuration("v1beta1", body).unwrap_err().to_string();
        assert!(error.contains("line 4"), "{error}");
    }
}
