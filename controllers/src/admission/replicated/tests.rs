use serde_json::{Value, json};
use sluice_crds::config::Framework;
use sluice_crds::keys::*;

use super::{LEADER_WORKER_SET, give_default_queue, mark, validate};
use crate::admission::Verdict;
use crate::admission::testing::{
    all, annotation, assert_refused, config, controlled_by, create, label, merged, patched, review,
    spec, update,
};
use crate::kinds::Config;

fn template(template: Value) -> Value {
    spec(json!({"template": template}))
}

fn container(image: &str, memory: &str) -> Value {
    let container = json!({"image": image, "resources": {"requests": {"memory": memory}}});
    template(spec(json!({"containers": [container]})))
}

fn unlabelled() -> Value {
    all(&[json!({"metadata": {"name": "a"}, "spec": {"replicas": 2}}), container("v1", "1Gi")])
}

fn labelled() -> Value {
    merged(&unlabelled(), &label(QUEUE_NAME, "q"))
}

fn ready(object: &Value) -> Value {
    merged(object, &json!({"status": {"readyReplicas": 1}}))
}

/// Runs a request through both phases, and returns what would be stored.
fn send(kind: Framework, config: &Config, old: Option<&Value>, asked: &Value) -> (Value, Verdict) {
    let new = patched(asked, &review(config, |it| mark(kind, it), old, asked));
    let verdict = review(config, |it| validate(kind, it), old, &new);
    (new, verdict)
}

fn submit(kind: Framework, asked: &Value) -> (Value, Verdict) {
    send(kind, &Config::default(), None, asked)
}

fn edit(kind: Framework, old: &Value, change: &Value) -> (Value, Verdict) {
    send(kind, &Config::default(), Some(old), &merged(old, change))
}

#[test]
fn each_kind_gets_its_marks_in_its_template() {
    let asked = merged(&labelled(), &label(PRIORITY_CLASS, "high"));
    let parent = |name| template(annotation(SUSPENDING_PARENT, name));
    assert_eq!(
        submit(Framework::STATEFUL_SET, &asked),
        (merged(&asked, &parent("statefulset")), Verdict::default())
    );
    let labels =
        all(&[label(MANAGED, "true"), label(QUEUE_NAME, "q"), label(PRIORITY_CLASS, "high")]);
    assert_eq!(
        submit(Framework::DEPLOYMENT, &asked),
        (all(&[asked.clone(), parent("deployment"), template(labels)]), Verdict::default())
    );
    assert_refused(&create(|it| validate(Framework::DEPLOYMENT, it), &asked), "another webhook");
}

#[test]
fn what_belongs_to_another_framework_is_left_alone() {
    let config = config("integrations: {externalFrameworks: [Run.v1.ci.example]}");
    for change in [
        controlled_by("ci.example/v1", "Run"),
        template(annotation(SUSPENDING_PARENT, LEADER_WORKER_SET)),
    ] {
        let asked = merged(&labelled(), &change);
        let (stored, verdict) = send(Framework::STATEFUL_SET, &config, None, &asked);
        assert_eq!((stored, verdict.faults), (asked, vec![]));
    }
}

fn the_queue_changes_only_while_no_replica_is_ready(kind: Framework) {
    let queued = submit(kind, &labelled()).0;
    let relabel = label(QUEUE_NAME, "other");
    let moved = submit(kind, &merged(&labelled(), &relabel));
    for old in [&queued, &unlabelled()] {
        assert_eq!(edit(kind, old, &relabel), moved);
        assert_refused(&edit(kind, &ready(old), &relabel).1, "scale it to 0");
    }
    for old in [ready(&queued), queued] {
        for nothing in [Value::Null, json!("")] {
            assert_refused(&edit(kind, &old, &label(QUEUE_NAME, nothing)).1, "cannot be removed");
        }
    }
}

fn the_original_manifest_and_any_size_keep_the_marks(kind: Framework) {
    let old = ready(&submit(kind, &labelled()).0);
    let replaced = send(kind, &Config::default(), Some(&old), &ready(&labelled()));
    assert_eq!(replaced, (old.clone(), Verdict::default()));
    let disguise = template(annotation(SUSPENDING_PARENT, LEADER_WORKER_SET));
    assert_eq!(edit(kind, &old, &disguise), replaced);
    for replicas in [0, 1, 9] {
        let change = spec(json!({"replicas": replicas}));
        assert_eq!(edit(kind, &old, &change), (merged(&old, &change), Verdict::default()));
    }
}

#[test]
fn both_kinds_follow_the_same_rules() {
    the_queue_changes_only_while_no_replica_is_ready(Framework::DEPLOYMENT);
    the_queue_changes_only_while_no_replica_is_ready(Framework::STATEFUL_SET);
    the_original_manifest_and_any_size_keep_the_marks(Framework::DEPLOYMENT);
    the_original_manifest_and_any_size_keep_the_marks(Framework::STATEFUL_SET);
}

#[test]
fn an_unlabelled_object_is_taken_in_only_when_it_is_created() {
    let everything = config("manageJobsWithoutQueueName: true");
    assert_ne!(send(Framework::STATEFUL_SET, &everything, None, &unlabelled()).0, unlabelled());
    let defaulted = patched(&unlabelled(), &create(give_default_queue, &unlabelled()));
    assert_eq!(defaulted["metadata"]["labels"][QUEUE_NAME], "default");
    let replaced = update(give_default_queue, &defaulted, &unlabelled());
    assert_eq!(patched(&unlabelled(), &replaced), defaulted);

    for old in [unlabelled(), ready(&unlabelled())] {
        let new = merged(&old, &container("v2", "2Gi"));
        assert_eq!(update(give_default_queue, &old, &new), Verdict::default());
        assert_eq!(
            send(Framework::STATEFUL_SET, &everything, Some(&old), &new),
            (new, Verdict::default())
        );
    }
}

#[test]
fn a_stateful_set_keeps_its_shape_by_value() {
    let old = submit(Framework::STATEFUL_SET, &labelled()).0;
    let same = container("v2", "1073741824");
    assert_eq!(edit(Framework::STATEFUL_SET, &old, &same).1, Verdict::default());
    let deployment = submit(Framework::DEPLOYMENT, &labelled()).0;
    for (change, fragment) in [
        (container("v1", "2Gi"), "spec.containers: field is immutable"),
        (template(spec(json!({"initContainers": [{}]}))), "spec.initContainers"),
        (template(spec(json!({"nodeSelector": {"a": "b"}}))), "spec.nodeSelector"),
    ] {
        assert_refused(&edit(Framework::STATEFUL_SET, &old, &change).1, fragment);
        assert_eq!(edit(Framework::DEPLOYMENT, &deployment, &change).1, Verdict::default());
    }
}

#[test]
fn a_partition_is_refused_only_where_old_pods_would_escape() {
    let partition = spec(json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}));
    let old = merged(&unlabelled(), &partition);
    assert_refused(&edit(Framework::STATEFUL_SET, &old, &label(QUEUE_NAME, "q")).1, "partition");
    let (created, verdict) = submit(Framework::STATEFUL_SET, &merged(&labelled(), &partition));
    assert_eq!(verdict, Verdict::default());
    assert_eq!(edit(Framework::STATEFUL_SET, &created, &label(QUEUE_NAME, "other")).1, verdict);
}

#[test]
fn a_malformed_or_forged_object_is_refused() {
    for (change, fragment) in [
        (label(QUEUE_NAME, "Q"), "subdomain"),
        (annotation(ELASTIC_JOB, "true"), "not supported for a StatefulSet"),
        (template(spec(json!({"nodeName": "a"}))), "spec.template.spec.nodeName"),
        (template(label(POD_GROUP_NAME, "g")), POD_GROUP_NAME),
    ] {
        assert_refused(&submit(Framework::STATEFUL_SET, &merged(&labelled(), &change)).1, fragment);
    }
    let forged = merged(&unlabelled(), &template(annotation(SUSPENDING_PARENT, "statefulset")));
    assert_refused(&submit(Framework::STATEFUL_SET, &forged).1, "this is not one");
    let running = ready(&submit(Framework::DEPLOYMENT, &labelled()).0);
    assert_refused(
        &edit(Framework::DEPLOYMENT, &running, &label(PRIORITY_CLASS, "high")).1,
        "cannot be added",
    );
}
