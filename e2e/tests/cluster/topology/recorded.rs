//! Replays the first steps of some scenarios of `testdata/oracle/topology.jsonl` side by side. The engine's tests replay them all.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use jiff::Timestamp;
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_crds::{API_VERSION, TopologyAssignment, Workload, keys};
use sluice_e2e::eventually;
use sluice_e2e::harness::*;
use sluice_e2e::nodes::HANDS_OFF;

const RECORDING: &str = include_str!("../../../../testdata/oracle/topology.jsonl");
const ONE_SCENARIO_IN: usize = 13;
/// Each takes a second or more.
const STEPS: usize = 10;

#[test]
fn a_sample_of_the_recorded_decisions_is_reproduced() -> Result<()> {
    let sample = RECORDING.lines().step_by(ONE_SCENARIO_IN).map(serde_json::from_str);
    let sample: Vec<Value> = sample.collect::<Result<_, _>>()?;
    scenario(async |cluster| {
        // Nodes and their pods are all there before the first flavor has the operator list them.
        let nodes = sample.iter().flat_map(|it| items(&it["nodes"]));
        try_join_all(nodes.map(|node| create_node(cluster, node))).await?;
        try_join_all(sample.iter().map(|recorded| replay(cluster, recorded))).await.map(drop)
    })
}

async fn create_node(cluster: &Cluster, recorded: &Value) -> Result<()> {
    let name = text(&recorded["name"]);
    let ready = json!({"type": "Ready", "status": recorded.get("ready").unwrap_or(&json!("True"))});
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": recorded["labels"]},
        "spec": {"taints": recorded["taints"], "unschedulable": recorded["unschedulable"]},
        "status": {"allocatable": recorded["allocatable"], "conditions": [ready]},
    });
    cluster.create(node).await?;
    for (index, pod) in items(&recorded["pods"]).iter().enumerate() {
        let manifest = plain_pod(&format!("{name}-{index}")).annotation(HANDS_OFF, "true");
        let spec = json!({"nodeName": name, "containers": containers(&pod["requests"])});
        let created = cluster.create(manifest.pod_spec(spec)).await?;
        let phase = pod["phase"].as_str().unwrap_or("Running");
        created.patch_status(json!({"status": {"phase": phase}})).await?;
    }
    Ok(())
}

async fn replay(cluster: &Cluster, recorded: &Value) -> Result<()> {
    let namespace = cluster.new_namespace().await?;
    for object in items(&recorded["objects"]) {
        let mut object = object.clone();
        object["apiVersion"] = json!(API_VERSION);
        let is_queue = object["kind"] == "ClusterQueue";
        let created = cluster.create(object).await?;
        if is_queue {
            let queue = local_queue(created.name(), created.name()).namespace(&namespace);
            cluster.create(queue).await?.wait_for_condition("Active", "True").await?;
        }
    }
    let delete = async |name: &str| {
        let workload = cluster.object_in::<Workload>(&namespace, name).await?;
        workload.delete().await?;
        workload.wait_until_gone().await
    };
    let workloads = Api::namespaced(cluster.client(), &namespace);
    for step in items(&recorded["steps"]).iter().take(STEPS) {
        let (name, expected) = (text(&step["submit"]), &step["expect"]);
        try_join_all(items(&step["finish"]).iter().map(|it| delete(text(it)))).await?;
        cluster.create(submission(step).namespace(&namespace)).await?;
        // Victims are ordered by times in whole seconds, so the next step waits for the next second.
        let mut first_seen = None;
        eventually(&format!("{} {name} to be {expected}", recorded["name"]), async || {
            let decided = decision(&workloads.list(&Default::default()).await?.items, name)?;
            ensure!(decided == *expected, "it is {decided}");
            let now = Timestamp::now().as_second();
            ensure!(now > *first_seen.get_or_insert(now), "the second has not passed");
            Ok(())
        })
        .await?;
        if expected["admit"].is_null() {
            delete(name).await?;
            let victims = expected["preempt"].as_object().into_iter().flatten();
            try_join_all(victims.map(|(victim, _)| delete(victim))).await?;
        }
    }
    Ok(())
}

fn submission(step: &Value) -> Manifest<Workload> {
    let pod_set = |recorded: &Value| {
        let mut spec =
            json!({"restartPolicy": "Never", "containers": containers(&recorded["requests"])});
        let mut pod_set = recorded.clone();
        for key in ["nodeSelector", "tolerations", "affinity"] {
            spec[key] = pod_set[key].take();
        }
        let mut manifest = json!({});
        json_patch::merge(&mut pod_set, &json!({"requests": null, "template": {"spec": spec}}));
        json_patch::merge(&mut manifest, &pod_set);
        manifest
    };
    let pod_sets = Vec::from_iter(items(&step["podSets"]).iter().map(pod_set));
    workload(text(&step["submit"]), text(&step["queue"]))
        .spec(json!({"priority": step["priority"], "podSets": pod_sets}))
}

fn containers(requests: &Value) -> Value {
    json!([{"name": "main", "image": "busybox", "resources": {"requests": requests, "limits": requests}}])
}

/// In the form of a step's `expect`.
fn decision(workloads: &[Workload], name: &str) -> Result<Value> {
    let condition = |workload: &Workload, kind: &str| {
        items(&json!(workload.status)["conditions"]).iter().find(|it| it["type"] == kind).cloned()
    };
    let mut decided = json!({});
    for workload in workloads {
        if let Some(preempted) =
            condition(workload, keys::PREEMPTED).filter(|it| it["status"] == "True")
        {
            decided["preempt"][workload.name_any()] = preempted["reason"].clone();
        }
    }
    let workload = workloads.iter().find(|it| it.name_any() == name).context("it is not listed")?;
    condition(workload, keys::QUOTA_RESERVED).context("nothing is decided")?;
    for pod_set in items(&json!(workload.status)["admission"]["podSetAssignments"]) {
        let admitted = &mut decided["admit"][text(&pod_set["name"])];
        *admitted = json!({"count": pod_set["count"], "flavors": pod_set["flavors"]});
        if let Ok(places) = TopologyAssignment::deserialize(&pod_set["topologyAssignment"]) {
            admitted["levels"] = json!(places.levels);
            admitted["domains"] = json!(Vec::from_iter(places.domains()));
        }
    }
    Ok(if decided == json!({}) { json!({"wait": true}) } else { decided })
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
