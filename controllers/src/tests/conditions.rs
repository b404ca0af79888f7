//! The `matchConditions` of every hook are evaluated beside its Rust, which the fixture holds against them.

use serde_json::{Value, json};
use sluice_crds::{API_VERSION, keys};

use super::fixture::*;
use super::lifecycle::KINDS;

/// Edits that some hook guards, for some kind, and some that none does.
fn edits() -> Vec<Value> {
    let in_template = |patch| json!({"spec": {"template": patch}});
    let larger =
        json!({"name": "main", "image": "busybox", "resources": {"requests": {"cpu": "2"}}});
    vec![
        label("note", "x"),
        label(keys::QUEUE_NAME, "other"),
        label(keys::QUEUE_NAME, Value::Null),
        label(keys::MANAGED, Value::Null),
        label(keys::PRIORITY_CLASS, "gold"),
        label(keys::MAX_EXEC_TIME, "0"),
        label(keys::PREBUILT_WORKLOAD, "other"),
        label(keys::POD_GROUP_NAME, "other"),
        annotation(keys::POD_GROUP_TOTAL_COUNT, "9"),
        annotation(keys::ELASTIC_JOB, "true"),
        annotation(keys::PREPARE, "{}"),
        annotation(keys::ADMISSION_GATED_BY, "example.com/x"),
        annotation(keys::SUBMITTER, r#"{"user":"mallory","groups":[]}"#),
        json!({"metadata": {"finalizers": null}}),
        json!({"spec": {"schedulingGates": null}}),
        json!({"spec": {"nodeSelector": null}}),
        json!({"spec": {"suspend": true}}),
        json!({"spec": {"suspend": false}}),
        json!({"spec": {"runPolicy": {"suspend": true}}}),
        json!({"spec": {"runPolicy": {"suspend": false}}}),
        json!({"spec": {"rayClusterConfig": {"suspend": false}}}),
        json!({"spec": {"runtimePatches": null}}),
        json!({"spec": {"leaderWorkerTemplate": {"size": 3}}}),
        json!({"spec": {"parallelism": 1}}),
        json!({"spec": job_set("work", 1)["spec"]}),
        json!({"spec": job_set("work", 2)["spec"]}),
        in_template(label(keys::QUEUE_NAME, "other")),
        in_template(annotation(keys::SUSPENDING_PARENT, Value::Null)),
        in_template(json!({"spec": {"containers": [larger]}})),
    ]
}

/// Whether the API server would take the edit for this kind.
fn applies(edit: &Value, object: &Value) -> bool {
    let mut fields = edit["spec"].as_object().into_iter().flatten();
    fields.all(|(field, _)| !object["spec"][field].is_null())
}

fn add(all: &mut Seen, cluster: &Cluster) {
    for (hook, results) in cluster.seen() {
        all.entry(hook.clone()).or_default().extend(results);
    }
}

fn edit_queued_work(seen: &mut Seen) {
    for (kind, quota) in KINDS.iter().flat_map(|kind| [(kind, 0), (kind, 2)]) {
        let mut cluster = Cluster::new(quota);
        let own = kind.submit(&mut cluster).pop().and_then(|it| cluster.get(&it));
        let made = ["Job", "StatefulSet", "ReplicaSet", "Pod", "Workload"];
        for object in
            made.iter().filter_map(|kind| cluster.all(kind).pop()).chain(own).collect::<Vec<_>>()
        {
            for edit in edits().iter().filter(|edit| applies(edit, &object)) {
                cluster.dry_run_patch(&object, edit).ok();
            }
        }
        add(seen, &cluster);
    }
}

fn create_other_work(seen: &mut Seen, settings: &str, rounds: &[&str]) {
    let mut cluster = Cluster::configured(settings, 99);
    let step = json!({"prepare": {"initContainers": [{"name": "fetch", "image": "busybox"}]}});
    let policy = cluster.create(cluster_scoped("sluice.dev/v1alpha1", "QueuePolicy", QUEUE, step));
    let cohort = cluster.create(cluster_scoped(API_VERSION, "Cohort", "all", json!({})));
    let bare = cluster.create(workload("bare", 1, 0));
    for object in [policy, cohort, bare, flavor(), cluster_queue(0)] {
        cluster.patch(&object, &label("note", "x")).unwrap();
    }
    for &round in rounds {
        if round == "defaulted" {
            cluster.create(local_queue("default"));
        }
        let name = |kind: &str| format!("{round}-{kind}");
        let chosen = |manifest| if round == "queued" { queued(manifest) } else { manifest };
        let template = chosen(with(job("", 1), json!({"metadata": {"name": null}})));
        cluster.create(object(
            "batch/v1",
            "CronJob",
            &name("cron"),
            json!({"jobTemplate": template}),
        ));
        let pods = json!({"template": chosen(pod("pod"))});
        cluster.create(object("apps/v1", "DaemonSet", &name("agent"), pods.clone()));
        cluster.create(object("v1", "ReplicationController", &name("old"), pods));
        let bare_set = json!({"replicas": 1, "template": chosen(pod("pod"))});
        cluster.create(object("apps/v1", "ReplicaSet", &name("bare"), bare_set));
        let all = [
            job(&name("job"), 1),
            job_set(&name("jobs"), 1),
            pod(&name("pod")),
            stateful_set(&name("set"), 1),
            deployment(&name("web"), 1),
        ];
        for manifest in all {
            let stored = cluster.create(chosen(manifest));
            edits()
                .iter()
                .filter(|edit| applies(edit, &stored))
                .for_each(|edit| drop(cluster.dry_run_patch(&stored, edit)));
        }
    }
    add(seen, &cluster);
}

fn create_defaulted_work(seen: &mut Seen) {
    for kind in KINDS {
        let mut cluster = Cluster::new(0);
        let submitted = kind.submit(&mut cluster).remove(0);
        cluster.create(local_queue("default"));
        let metadata = json!({"name": "copy", "uid": null, "labels": {keys::QUEUE_NAME: null}});
        cluster.try_create(with(submitted, json!({"metadata": metadata}))).ok();
        add(seen, &cluster);
    }
}

#[test]
fn no_condition_keeps_from_its_hook_a_request_that_the_hook_would_change_or_refuse() {
    let mut seen = Seen::new();
    edit_queued_work(&mut seen);
    create_defaulted_work(&mut seen);
    create_other_work(&mut seen, &every_kind(), &["queued", "unqueued", "defaulted"]);
    create_other_work(&mut seen, "integrations: {frameworks: [pod]}", &["defaulted"]);
    seen.retain(|_, results| !results.contains(&true));
    assert!(seen.is_empty(), "no request here meets the conditions of {seen:?}");
}
