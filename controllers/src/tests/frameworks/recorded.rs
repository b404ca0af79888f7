//! Replays what Kueue did with each kind. `testdata/oracle/README.md` has the format.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sluice_engine::PodShape;

use super::*;

#[test]
fn every_recorded_case_is_reproduced() {
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("../testdata/oracle");
    let folder = std::env::var_os("SLUICE_ORACLE").map_or(own, PathBuf::from);
    let text = std::fs::read_to_string(folder.join("frameworks.jsonl")).unwrap();
    let mut differences = Vec::new();
    for line in text.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let found = replay(&case);
        let mut expected = case["expect"].as_object().unwrap().clone();
        expected.extend(case["instead"].as_object().cloned().unwrap_or_default());
        for (key, wanted) in expected.iter().filter(|(key, it)| !it.is_null() && found[key] != **it)
        {
            differences
                .push(format!("{}: {key} is {}, and should be {wanted}", case["name"], found[key]));
        }
    }
    assert!(text.lines().count() > 0 && differences.is_empty(), "{}", differences.join("\n"));
}

/// Returns what happened, in the form of `expect`.
fn replay(case: &Value) -> Value {
    let mut cluster = recorded_cluster();
    let in_namespace = |object: &Value| {
        let is_namespaced =
            !matches!(object["kind"].as_str(), Some("ClusterTrainingRuntime" | "PriorityClass"));
        with(object.clone(), json!({"metadata": {"namespace": is_namespaced.then_some("default")}}))
    };
    items(&case["needs"]).iter().for_each(|it| _ = cluster.create(in_namespace(it)));
    let submitted = in_namespace(&case["submitted"]);
    let Ok(job) = cluster.try_create(submitted.clone()) else { return json!({"refused": true}) };
    let workloads = cluster.all("Workload");
    let mut found = json!({
        "refused": false,
        "stored.suspend": is_suspended(&job),
        "priority": Value::from_iter(workloads.iter().map(|it| it["spec"]["priority"].clone())),
        "podSets": Value::from_iter(workloads.iter().map(|it| sizes(&cluster, it))),
    });
    if job["kind"] == "LeaderWorkerSet" {
        group_pods(&job).into_iter().for_each(|pod| _ = cluster.create(pod));
    }
    cluster.patch(&cluster_queue(0), &spec(json!({"stopPolicy": "None"}))).unwrap();
    describe(&cluster, &job, "started", &mut found);

    let children = items(&case["children"])
        .iter()
        .map(|it| cluster.create(controlled_by(in_namespace(it), &job)));
    let children = Vec::from_iter(children);
    found["childrenSuspended"] =
        children.iter().map(|it| is_suspended(&cluster.get(it).unwrap())).collect();
    found["workloadsOfChildren"] = json!(cluster.all("Workload").len() - workloads.len());

    workloads.iter().for_each(|it| cluster.patch(it, &spec(json!({"active": false}))).unwrap());
    describe(&cluster, &job, "stopped", &mut found);
    let (mut before, mut after) = (BTreeMap::new(), BTreeMap::new());
    walk("spec", &submitted["spec"], &mut before);
    walk("spec", &cluster.get(&job).unwrap()["spec"], &mut after);
    let is_lost = |(path, it): &(String, Value)| {
        !it.is_object()
            && !it.is_array()
            && !path.ends_with("suspend")
            && after.get(path) != Some(it)
    };
    found["lost"] = before.into_iter().filter(is_lost).map(|(path, _)| path).collect();

    if !case["ending"].is_null() {
        workloads.iter().for_each(|it| cluster.patch(it, &spec(json!({"active": true}))).unwrap());
        assert!(
            !is_suspended(&cluster.get(&job).unwrap()),
            "{} does not start again",
            case["name"]
        );
        cluster.set_status(&job, case["ending"].clone());
        found["finished"] = cluster
            .all("Workload")
            .iter()
            .map(|it| condition(it, keys::FINISHED)["reason"].clone())
            .collect();
    }
    found
}

/// Its queue `q` is on hold.
fn recorded_cluster() -> Cluster {
    let mut cluster = by_hand(0);
    (cluster.api.webhooks.check_conditions, cluster.api.webhooks.check_uncalled_hooks) =
        (false, false);
    for (name, key, value) in
        [("reserved", "pool", "reserved"), ("spot", "pool", "spot"), ("gpu", "accelerator", "a1")]
    {
        let spec = json!({"nodeLabels": {key: value}, "tolerations": [{"key": name, "operator": "Exists", "effect": "NoSchedule"}]});
        cluster.create(cluster_scoped(sluice_crds::API_VERSION, "ResourceFlavor", name, spec));
    }
    let group = |resources: &[&str], flavors: &[&str]| {
        let quotas =
            Value::from_iter(resources.iter().map(|it| json!({"name": it, "nominalQuota": "1P"})));
        json!({"coveredResources": resources, "flavors": Value::from_iter(flavors.iter().map(|it| json!({"name": it, "resources": quotas})))})
    };
    let groups =
        [group(&["cpu", "memory"], &["reserved", "spot"]), group(&["example.com/gpu"], &["gpu"])];
    cluster
        .patch(&cluster_queue(0), &spec(json!({"stopPolicy": "Hold", "resourceGroups": groups})))
        .unwrap();
    cluster.create(local_queue("q"));
    cluster
}

fn is_suspended(job: &Value) -> bool {
    let spec = &job["spec"];
    [&spec["runPolicy"], &spec["rayClusterConfig"], spec]
        .iter()
        .find_map(|it| it["suspend"].as_bool())
        == Some(true)
}

fn sizes(cluster: &Cluster, workload: &Value) -> Value {
    let engine = cluster.operator.as_ref().unwrap().cache().engine();
    let size = |pod_set: &Value| {
        let requests = engine
            .estimate("default", &PodShape::from_spec(&pod_set["template"]["spec"]).unwrap())
            .unwrap();
        let amounts =
            requests.to_list().into_iter().filter(|(name, _)| name != "pods").map(|(name, it)| {
                let amount = it.ceil_millis() / if name == "cpu" { 1 } else { 1000 };
                (name, json!(amount))
            });
        json!({"name": pod_set["name"], "count": pod_set["count"], "requests": Value::from_iter(amounts)})
    };
    items(&workload["spec"]["podSets"]).iter().map(size).collect()
}

fn describe(cluster: &Cluster, job: &Value, stage: &str, found: &mut Value) {
    let (job, mut fields) = (cluster.get(job).unwrap(), BTreeMap::new());
    walk("spec", &job["spec"], &mut fields);
    let named = |name: &'static str| {
        fields.iter().filter(move |(path, it)| {
            path.ends_with(name) && **it != json!({}) && **it != json!([])
        })
    };
    let keys = |list: &Value| {
        Value::from_iter(std::collections::BTreeSet::from_iter(
            items(list).iter().map(|it| it["key"].as_str()),
        ))
    };
    found[format!("{stage}.suspend")] = json!(is_suspended(&job));
    found[format!("{stage}.selectors")] =
        named(".nodeSelector").map(|(path, it)| (path, it.clone())).collect();
    found[format!("{stage}.tolerations")] =
        named(".tolerations").map(|(path, it)| (path, keys(it))).collect();
    let pods = cluster.running_pods("");
    found[format!("{stage}.pods")] =
        pods.iter().map(|it| (name(it), it["spec"]["nodeSelector"].clone())).collect();
}

/// Every value, by its path.
fn walk(path: &str, value: &Value, all: &mut BTreeMap<String, Value>) {
    all.insert(path.to_owned(), value.clone());
    items(value)
        .iter()
        .enumerate()
        .for_each(|(index, it)| walk(&format!("{path}[{index}]"), it, all));
    value
        .as_object()
        .into_iter()
        .flatten()
        .for_each(|(key, it)| walk(&format!("{path}.{key}"), it, all));
}

/// The pods of a LeaderWorkerSet, which nothing makes again.
fn group_pods(set: &Value) -> Vec<Value> {
    let (templates, key) =
        (&set["spec"]["leaderWorkerTemplate"], |it| format!("leaderworkerset.sigs.k8s.io/{it}"));
    let pod = |group: u64, index: u64| {
        let own = templates
            .get("leaderTemplate")
            .filter(|_| index == 0)
            .unwrap_or(&templates["workerTemplate"]);
        let suffix = if index == 0 { String::new() } else { format!("-{index}") };
        let labels = json!({key("name"): name(set), key("group-index"): group.to_string(), key("worker-index"): index.to_string()});
        let pod = with(
            own.clone(),
            object("v1", "Pod", &format!("{}-{group}{suffix}", name(set)), json!({})),
        );
        controlled_by(with(pod, json!({"metadata": {"labels": labels}})), set)
    };
    let [groups, size] =
        [&set["spec"]["replicas"], &templates["size"]].map(|it| it.as_u64().unwrap_or(1));
    (0..groups * size).map(|it| pod(it / size, it % size)).collect()
}
