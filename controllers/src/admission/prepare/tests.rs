use serde_json::{Value, json};
use sluice_crds::keys::*;

use super::{guard_pod, guard_workload, inject};
use crate::admission::Verdict;
use crate::admission::testing::{
    Request, all, annotation, assert_refused, config, controlled_by, create, label, merged,
    patched, spec, update,
};
use crate::prepare::Preparation;

fn step(image: &str) -> Value {
    json!({
        "initContainers": [{
            "name": "fetch",
            "image": image,
            "resources": {"requests": {"cpu": 0.5}},
            "envFrom": [{"secretRef": {"name": "token"}}, {"configMapRef": {"name": "proxy"}}],
            "volumeMounts": [{"name": "key", "mountPath": "/key", "readOnly": false}],
        }],
        "volumes": [
            {"name": "key", "secret": {"secretName": "store"}},
            {"name": "cache", "persistentVolumeClaim": {"claimName": "cache"}},
            {"name": "settings", "projected": {"sources": [
                {"configMap": {"name": "settings"}},
                {"configMap": {"name": "kube-root-ca.crt"}},
            ]}},
        ],
        "sharedPath": "/deps",
    })
}

fn copy(image: &str) -> String {
    Preparation::new("cq", Some(&serde_json::from_value(step(image)).unwrap())).text()
}

/// An object of the cluster that `controlled_by` refers to.
fn other(kind: &str, changes: &[Value]) -> Value {
    merged(&json!({"kind": kind, "metadata": {"name": "o", "uid": "1"}}), &all(changes))
}

fn pod(changes: &[Value]) -> Value {
    let plain = json!({"metadata": {"name": "p", "namespace": "n"}});
    all(&[plain, main(json!({})), all(changes)])
}

fn main(fields: Value) -> Value {
    spec(json!({"containers": [merged(&json!({"name": "main"}), &fields)]}))
}

fn held() -> Value {
    let gate = spec(json!({"schedulingGates": [{"name": ADMISSION_GATE}]}));
    all(&[label(QUEUE_NAME, "q"), label(MANAGED, "true"), gate])
}

fn cluster(others: &[Value]) -> Vec<Value> {
    let queue =
        json!({"kind": "LocalQueue", "metadata": {"name": "q"}, "spec": {"clusterQueue": "cq"}});
    let policy = json!({"kind": "QueuePolicy", "metadata": {"name": "cq"}, "spec": {"prepare": step("today")}});
    [&[queue, policy][..], others].concat()
}

/// Runs a create through both phases, and returns what would be stored.
fn submit(others: &[Value], asked: &Value) -> (Value, Verdict) {
    let stored = cluster(others);
    let config = config("integrations: {frameworks: [batch/job, pod, statefulset]}");
    let request = Request { config, stored: &stored, ..Request::default() };
    let mutation = request.review(inject, None, asked);
    let new = patched(asked, &mutation);
    let verdict = if mutation.faults.is_empty() { create(guard_pod, &new) } else { mutation };
    (new, verdict)
}

#[track_caller]
fn image_given(others: &[Value], asked: &Value) -> Value {
    let (stored, verdict) = submit(others, asked);
    assert_eq!(verdict, Verdict::default());
    stored["spec"]["initContainers"][0]["image"].clone()
}

#[test]
fn a_pod_gets_the_copy_of_its_workload_or_parent_and_else_the_policys_step() {
    let old = annotation(PREPARE, copy("old"));
    let workload = |change: Value| {
        let own = [old.clone(), label(JOB_UID, "1"), spec(json!({"queueName": "q"})), change];
        other("Workload", &own)
    };
    let finished = json!({"status": {"conditions": [{"type": FINISHED, "status": "True"}]}});
    let member = pod(&[held(), label(POD_GROUP_NAME, "o")]);
    let of_set = all(&[
        controlled_by("apps/v1", "StatefulSet"),
        annotation(SUSPENDING_PARENT, "statefulset"),
    ]);
    let of_set = merged(&pod(&[held(), of_set]), &label(QUEUE_NAME, Value::Null));
    let set = || other("StatefulSet", &[label(QUEUE_NAME, "q")]);
    let executor = pod(&[held(), controlled_by("v1", "Pod"), annotation(SPARK_ROLE, "executor")]);
    let job = other("Job", &[label(QUEUE_NAME, "q"), spec(json!({"template": old}))]);
    let of_job = pod(&[controlled_by("batch/v1", "Job"), annotation(PREPARE, copy("forged"))]);
    for (others, asked, image) in [
        (vec![], &pod(&[held()]), "today"),
        (vec![], &pod(&[held(), annotation(PREPARE, copy("forged"))]), "today"),
        (vec![], &pod(&[held(), annotation(PREPARE, r#"{"step": {"volumes": [1]}}"#)]), "today"),
        (vec![], &member, "today"),
        (vec![workload(json!({}))], &member, "old"),
        (vec![workload(finished)], &member, "today"),
        (vec![workload(spec(json!({"queueName": "other"})))], &member, "today"),
        (vec![set()], &of_set, "today"),
        (vec![set(), workload(json!({}))], &of_set, "old"),
        (vec![other("Pod", std::slice::from_ref(&old))], &executor, "old"),
        (vec![job.clone()], &of_job, "old"),
    ] {
        assert_eq!(image_given(&others, asked), image, "{asked}");
    }
    let suspended = merged(&job, &spec(json!({"suspend": true})));
    assert_refused(&submit(&[suspended], &of_job).1, "suspended or gone");
    let (unqueued, _) = submit(&[merged(&job, &label(QUEUE_NAME, Value::Null))], &of_job);
    assert_eq!(unqueued["spec"], of_job["spec"]);
    assert_eq!(unqueued["metadata"]["annotations"], json!({}));
}

#[test]
fn where_no_pod_is_held_a_job_cannot_skip_its_step_by_looking_held() {
    let template = spec(json!({"template": annotation(PREPARE, copy("old"))}));
    let stored = cluster(&[other("Job", &[label(QUEUE_NAME, "q"), template])]);
    let asked = pod(&[held(), controlled_by("batch/v1", "Job")]);
    let verdict = Request { stored: &stored, ..Request::default() }.review(inject, None, &asked);
    assert_eq!(patched(&asked, &verdict)["spec"]["initContainers"][0]["image"], "old");
}

#[test]
fn an_exported_pod_gets_todays_step_unless_its_own_was_altered() {
    let workload =
        other("Workload", &[annotation(PREPARE, copy("old")), spec(json!({"queueName": "q"}))]);
    let (mut exported, _) = submit(&[workload], &pod(&[held(), label(POD_GROUP_NAME, "o")]));
    let fetch = &mut exported["spec"]["initContainers"][0];
    fetch["imagePullPolicy"] = json!("Always");
    fetch["resources"] =
        json!({"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"cpu": "1"}});
    fetch["volumeMounts"][0] = json!({"name": "key", "mountPath": "/key"});
    fetch["volumeMounts"].as_array_mut().unwrap().push(json!({"name": "kube-api-access-x"}));
    assert_eq!(submit(&[], &exported).0["spec"], submit(&[], &pod(&[held()])).0["spec"]);

    for (field, value) in [("image", json!("mine")), ("command", json!(["cat", "/key/a"]))] {
        let mut altered = exported.clone();
        altered["spec"]["initContainers"][0][field] = value;
        assert_refused(&submit(&[], &altered).1, "cannot be supplied or altered");
    }
}

#[test]
fn nothing_else_reaches_what_is_the_steps() {
    let volume =
        |source: Value| spec(json!({"volumes": [merged(&json!({"name": "own"}), &source)]}));
    let variable = |source: Value| main(json!({"env": [{"name": "A", "valueFrom": source}]}));
    let mount = |name, path| json!([{"name": name, "mountPath": path}]);
    for (change, fragment) in [
        (
            main(json!({"volumeMounts": mount("key", "/a")})),
            r#"spec.containers["main"].volumeMounts[0]"#,
        ),
        (main(json!({"volumeDevices": [{"name": "cache"}]})), r#"volume "cache""#),
        (main(json!({"volumeMounts": mount("own", "/deps/")})), "puts its files"),
        (main(json!({"envFrom": [{"secretRef": {"name": "token"}}]})), r#"Secret "token""#),
        (variable(json!({"secretKeyRef": {"name": "store"}})), r#"Secret "store""#),
        (variable(json!({"configMapKeyRef": {"name": "settings"}})), "ConfigMap"),
        (variable(json!({"fileKeyRef": {"volumeName": "key"}})), r#"volume "key""#),
        (volume(json!({"secret": {"secretName": "store"}})), r#"Secret "store""#),
        (volume(json!({"projected": {"sources": [{"secret": {"name": "store"}}]}})), "Secret"),
        (volume(json!({"persistentVolumeClaim": {"claimName": "cache"}})), "Claim"),
        (volume(json!({"name": "key", "emptyDir": {}})), "cannot be supplied"),
        (volume(json!({"name": "sluice-shared", "hostPath": {"path": "/"}})), "cannot be supplied"),
        (main(json!({"name": "fetch"})), "cannot be supplied"),
        (
            spec(json!({"initContainers": [{"name": "fetch", "image": "mine"}]})),
            "cannot be supplied",
        ),
        (
            spec(json!({"initContainers": [{"name": "own", "volumeMounts": mount("key", "/a")}]})),
            "only for",
        ),
    ] {
        assert_refused(&submit(&[], &pod(&[held(), change])).1, fragment);
    }
    for harmless in [
        volume(json!({"configMap": {"name": "kube-root-ca.crt"}})),
        volume(json!({"configMap": {"name": "store"}})),
        main(json!({"envFrom": [{"configMapRef": {"name": "proxy"}}]})),
    ] {
        assert_eq!(image_given(&[], &pod(&[held(), harmless])), "today");
    }
}

#[test]
fn an_update_cannot_alter_the_step_or_look_into_it() {
    let (old, _) = submit(&[], &pod(&[held()]));
    let edit = |old: &Value, change: &Value| update(guard_pod, old, &merged(old, change));
    let debugger = |fields: Value| {
        spec(json!({"ephemeralContainers": [merged(&json!({"name": "debug"}), &fields)]}))
    };
    for (change, fragment) in [
        (annotation(PREPARE, Value::Null), "immutable"),
        (
            spec(json!({"initContainers": [{"name": "fetch", "image": "mine"}]})),
            "cannot be changed",
        ),
        (debugger(json!({"volumeMounts": [{"name": "key"}]})), "only for"),
        (
            debugger(json!({"name": "fetch", "envFrom": [{"secretRef": {"name": "store"}}]})),
            "only for",
        ),
        (debugger(json!({"targetContainerName": "fetch"})), "process namespace"),
    ] {
        assert_refused(&edit(&old, &change), fragment);
    }
    let of_main = debugger(json!({"targetContainerName": "main"}));
    assert_eq!(edit(&old, &of_main), Verdict::default());
    let sharing = merged(&old, &spec(json!({"shareProcessNamespace": true})));
    assert_refused(&edit(&sharing, &of_main), "process namespace");
    let done = json!({"status": {"conditions": [{"type": "Initialized", "status": "True"}]}});
    assert_eq!(edit(&merged(&sharing, &done), &of_main), Verdict::default());
}

#[test]
fn a_workload_has_no_copy_but_its_queues() {
    let stored = cluster(&[]);
    let request = Request { stored: &stored, ..Request::default() };
    let plain = json!({"metadata": {"namespace": "n"}, "spec": {"queueName": "q"}});
    let with = |image| merged(&plain, &annotation(PREPARE, copy(image)));
    assert_eq!(request.review(guard_workload, None, &with("today")), Verdict::default());
    assert_refused(&request.review(guard_workload, None, &with("mine")), "set by Sluice");
    for new in [with("today"), plain.clone()] {
        assert_refused(&request.review(guard_workload, Some(&with("old")), &new), "immutable");
    }
}
