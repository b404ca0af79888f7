//! Replays decisions recorded from Kueue. `testdata/oracle/README.md` describes the files.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use serde::Deserialize;
use serde_json::Value;
use sluice_crds::TopologyAssignment;

use super::fixture::*;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scenario {
    name: String,
    #[serde(default)]
    fair_sharing: bool,
    #[serde(default)]
    nodes: Vec<Value>,
    objects: Vec<Value>,
    steps: Vec<Submission>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Submission {
    finish: Vec<String>,
    submit: String,
    queue: String,
    priority: i32,
    pod_sets: Vec<Value>,
    expect: Value,
}

#[test]
fn every_recorded_classic_decision_is_reproduced() {
    replay_file("classic.jsonl");
}

#[test]
fn every_recorded_fair_sharing_decision_is_reproduced() {
    replay_file("fair.jsonl");
}

#[test]
fn every_recorded_topology_decision_is_reproduced() {
    replay_file("topology.jsonl");
}

fn replay_file(name: &str) {
    let ours = || concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/oracle").into();
    let path = PathBuf::from(env::var_os("SLUICE_ORACLE").unwrap_or_else(ours)).join(name);
    let text = fs::read_to_string(&path)
        .unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
    let scenarios = serde_json::Deserializer::from_str(&text).into_iter();
    let scenarios: Vec<Scenario> = scenarios.collect::<Result<_, _>>().unwrap();
    assert!(scenarios.iter().any(|scenario| !scenario.steps.is_empty()));
    let mismatches: Vec<_> = scenarios.iter().filter_map(first_mismatch).collect();
    assert!(
        mismatches.is_empty(),
        "{} of {} scenarios differ:\n{}",
        mismatches.len(),
        scenarios.len(),
        mismatches.join("\n")
    );
}

/// The steps after a mismatch start from another state, so they say nothing.
fn first_mismatch(scenario: &Scenario) -> Option<String> {
    let mut cluster = scenario.cluster();
    for step in &scenario.steps {
        cluster.advance(2);
        for name in &step.finish {
            cluster.delete(name);
        }
        cluster.run();
        cluster.apply(step.workload());
        cluster.stop_takes(&step.submit, NEVER);
        cluster.run();

        let victims = cluster.preempted();
        let decided = decision(&cluster, &step.submit, &victims);
        if decided != step.expect {
            let (name, submit, expect) = (&scenario.name, &step.submit, &step.expect);
            return Some(format!("{name} {submit}: recorded {expect}, got {decided}"));
        }
        if decided.get("admit").is_none() {
            cluster.delete(&step.submit);
            cluster.run();
            victims.keys().for_each(|victim| cluster.delete(victim));
        }
    }
    cluster.settle();
    None
}

fn decision(cluster: &Cluster, name: &str, victims: &BTreeMap<String, String>) -> Value {
    let mut decided = json!({});
    if let Some(given) = cluster.status(name)["admission"]["podSetAssignments"].as_array() {
        for pod_set in given {
            let admitted = &mut decided["admit"][pod_set["name"].as_str().unwrap()];
            *admitted = json!({"count": pod_set["count"], "flavors": pod_set["flavors"]});
            if let Ok(places) = TopologyAssignment::deserialize(&pod_set["topologyAssignment"]) {
                admitted["levels"] = json!(places.levels);
                admitted["domains"] = json!(Vec::from_iter(places.domains()));
            }
        }
    } else if victims.is_empty() {
        decided["wait"] = json!(true);
    }
    if !victims.is_empty() {
        decided["preempt"] = json!(victims);
    }
    decided
}

impl Scenario {
    fn cluster(&self) -> Cluster {
        let taint = json!({"key": "spot", "value": "true", "effect": "NoSchedule"});
        let flavors = [
            pool("reserved"),
            pool("on-demand"),
            pool("spot").spec(json!({"nodeTaints": [taint]})),
            flavor("gpu-a"),
            flavor("gpu-b"),
        ];
        let config = if self.fair_sharing { fair_sharing(BOTH_STRATEGIES) } else { json!({}) };
        let objects = self.objects.iter().cloned().map(Object);
        let mut cluster = Cluster::configured(
            config,
            objects.chain(flavors).chain(self.nodes.iter().flat_map(node_and_pods)),
        );
        cluster.manual = true;
        cluster
    }
}

fn node_and_pods(recorded: &Value) -> Vec<Object> {
    let name = recorded["name"].as_str().unwrap();
    let ready = json!({"type": "Ready", "status": recorded.get("ready").unwrap_or(&json!("True"))});
    let node = object("Node", name).with(json!({
        "metadata": {"labels": recorded["labels"]},
        "spec": {"taints": recorded["taints"], "unschedulable": recorded["unschedulable"]},
        "status": {"allocatable": recorded["allocatable"], "conditions": [ready]},
    }));
    let has_ended = |pod: &Value| matches!(pod["phase"].as_str(), Some("Succeeded" | "Failed"));
    let pods = recorded["pods"].as_array().into_iter().flatten().filter(|pod| !has_ended(pod));
    let pods = pods
        .enumerate()
        .map(|(index, pod)| bound_pod(&format!("{name}-{index}"), name, pod["requests"].clone()));
    pods.chain([node]).collect()
}

impl Submission {
    fn workload(&self) -> Object {
        let pod_sets = self.pod_sets.iter().map(|recorded| {
            let [name, count, min_count] = ["name", "count", "minCount"].map(|key| &recorded[key]);
            let pod = json!({"nodeSelector": recorded["nodeSelector"], "tolerations": recorded["tolerations"], "affinity": recorded["affinity"]});
            Object(pod_set("", 0, recorded["requests"].clone()))
                .with(json!({"name": name, "count": count, "minCount": min_count, "topologyRequest": recorded["topologyRequest"], "template": {"spec": pod}}))
                .0
        });
        workload(&self.submit, &self.queue, pod_sets.collect()).priority(self.priority)
    }
}
