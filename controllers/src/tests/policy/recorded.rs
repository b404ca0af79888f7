//! A few of the scenarios in `testdata/oracle`, through the hooks and reconcilers. The engine's tests replay all.

use std::collections::BTreeMap;
use std::fs;

use crate::tests::fixture::{condition, name};
use serde::Deserialize;
use sluice_crds::Workload;

use crate::tests::harness::*;

/// How many scenarios are taken from each file, at even distances.
const SAMPLES: usize = 3;

#[derive(Deserialize)]
struct Recorded {
    objects: Vec<Value>,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    finish: Vec<String>,
    submit: String,
    queue: String,
    priority: i32,
    pod_sets: Vec<Value>,
    expect: Decision,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Decision {
    Admit(Value),
    Preempt(BTreeMap<String, String>),
    Wait(serde::de::IgnoredAny),
}

#[test]
fn classic_decisions_are_those_recorded_from_kueue() {
    replay_sample("classic.jsonl", "")
}

#[test]
fn fair_sharing_decisions_are_those_recorded_from_kueue() {
    let config =
        "fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}";
    replay_sample("fair.jsonl", config)
}

fn replay_sample(file: &str, config: &str) {
    let text = fs::read_to_string(workspace_path("testdata/oracle").join(file)).unwrap();
    let distance = text.lines().count().div_ceil(SAMPLES);
    let lines = Vec::from_iter(text.lines().skip(distance / 2).step_by(distance));
    assert_eq!(lines.len(), SAMPLES);

    for line in lines {
        let Recorded { objects, steps } = serde_json::from_str(line).unwrap();
        Scenario::default().config(config).run(|cluster| {
            create_flavors(cluster);
            objects.into_iter().for_each(|object| create_with_local_queue(cluster, object));
            steps.iter().for_each(|step| take(cluster, step));
        });
    }
}

fn create_flavors(cluster: &Cluster) {
    let pool = |name| flavor(name).node_label("pool", name);
    let taint = json!({"key": "spot", "value": "true", "effect": "NoSchedule"});
    let spot = pool("spot").spec(json!({"nodeTaints": [taint]}));
    for flavor in [pool("reserved"), pool("on-demand"), spot, flavor("gpu-a"), flavor("gpu-b")] {
        cluster.create(flavor);
    }
}

fn create_with_local_queue(cluster: &Cluster, mut object: Value) {
    object["apiVersion"] = json!(sluice_crds::API_VERSION);
    let is_queue = object["kind"] == "ClusterQueue";
    let created = cluster.create(object);
    if is_queue {
        cluster.create(local_queue(created.name(), created.name()));
    }
}

fn take(cluster: &Cluster, step: &Step) {
    delete(cluster, &step.finish);
    let pod_sets: Vec<_> = step.pod_sets.iter().map(pod_set).collect();
    let manifest = workload(&step.submit, &step.queue).priority(step.priority);
    let submitted = cluster.create(manifest.spec(json!({"podSets": pod_sets})));
    let judged = submitted.wait_until("be judged", |it| !condition(it, "QuotaReserved").is_null());

    let no_victims = BTreeMap::new();
    let (admission, victims) = match &step.expect {
        Decision::Admit(admission) => (admission, &no_victims),
        Decision::Preempt(victims) => (&Value::Null, victims),
        Decision::Wait(_) => (&Value::Null, &no_victims),
    };
    assert_eq!(assignments(&submitted), *admission, "{judged}");
    assert_eq!(preempted(cluster), *victims, "{judged}");

    if admission.is_null() {
        delete(cluster, [&step.submit].into_iter().chain(victims.keys()));
    } else {
        // No two recorded reservations share a second.
        cluster.advance(1);
    }
}

fn delete<'a>(cluster: &Cluster, names: impl IntoIterator<Item = &'a String>) {
    let workloads = Vec::from_iter(names.into_iter().map(|name| cluster.object::<Workload>(name)));
    cluster.at_once(|| workloads.iter().for_each(Object::delete));
    workloads.iter().for_each(Object::wait_until_gone);
}

/// The preempted Workloads, each with its reason.
fn preempted(cluster: &Cluster) -> BTreeMap<String, String> {
    let reason = |it: &Value| {
        Some((name(it).to_owned(), condition(it, "Preempted")["reason"].as_str()?.to_owned()))
    };
    cluster.list("Workload").iter().filter_map(reason).collect()
}

fn pod_set(recorded: &Value) -> Value {
    let container = json!({"name": "main", "image": "busybox", "resources": {"requests": recorded["requests"]}});
    let mut pod_set = json!({});
    // Merging leaves out the fields that were not recorded.
    let fields = json!({
        "name": recorded["name"],
        "count": recorded["count"],
        "minCount": recorded["minCount"],
        "template": {"spec": {
            "containers": [container],
            "nodeSelector": recorded["nodeSelector"],
            "tolerations": recorded["tolerations"],
        }},
    });
    json_patch::merge(&mut pod_set, &fields);
    pod_set
}

/// The Workload's admission in the recordings' form, or null.
fn assignments(workload: &Object) -> Value {
    let stored = workload.field("/status/admission/podSetAssignments");
    let mut recorded = Value::Null;
    for it in stored.as_array().into_iter().flatten() {
        let name = it["name"].as_str().unwrap();
        recorded[name] = json!({"count": it["count"], "flavors": it["flavors"]});
    }
    recorded
}
