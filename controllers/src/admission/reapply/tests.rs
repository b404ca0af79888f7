use serde_json::{Value, json};
use sluice_crds::keys::*;

use super::keep_placed;
use crate::admission::testing::{
    Request, all, annotation, batch_job, controlled_by, label, merged, patched, spec,
};
use crate::admission::{Review, Verdict, job};

fn template(template: Value) -> Value {
    spec(json!({"template": template}))
}

fn suspend(suspend: bool) -> Value {
    spec(json!({"suspend": suspend}))
}

fn own_pod() -> Value {
    let placement = json!({"nodeSelector": {"disk": "ssd"}, "tolerations": [{"key": "own"}]});
    all(&[label("app", "a"), spec(placement)])
}

fn started_pod() -> Value {
    let tolerations = json!([{"key": "own"}, {"key": "spot"}]);
    all(&[
        own_pod(),
        label(POD_SET, "main"),
        label(LOCAL_QUEUE_NAME, "q"),
        annotation(WORKLOAD, "w"),
        spec(json!({"nodeSelector": {"pool": "spot"}, "tolerations": tolerations})),
    ])
}

fn manifest() -> Value {
    let job = json!({"metadata": {"name": "j", "namespace": "n"}, "spec": {"parallelism": 4, "suspend": false}});
    all(&[job, label(QUEUE_NAME, "q"), template(own_pod())])
}

fn started() -> Value {
    let generated = spec(json!({"selector": {"matchLabels": {"controller-uid": "1"}}}));
    all(&[manifest(), template(started_pod()), template(label("controller-uid", "1")), generated])
}

fn keep_running(review: &Review<'_>) -> Verdict {
    super::keep_running(batch_job(), review)
}

fn hold(review: &Review<'_>) -> Verdict {
    job::suspend(batch_job(), review)
}

fn validate(review: &Review<'_>) -> Verdict {
    job::validate(batch_job(), review)
}

/// Runs an update through these hooks, beside the Workload. Returns the result and the warnings.
fn apply_with(hooks: &[fn(&Review<'_>) -> Verdict], old: &Value, asked: &Value) -> (Value, String) {
    let pod_set = json!({"name": "main", "count": 4, "template": own_pod()});
    let stored =
        &[json!({"kind": "Workload", "metadata": {"name": "w"}, "spec": {"podSets": [pod_set]}})];
    let (mut new, mut warnings) = (asked.clone(), String::new());
    for &hook in hooks {
        let verdict = Request { stored, ..Request::default() }.review(hook, Some(old), &new);
        assert_eq!(verdict.faults, []);
        new = patched(&new, &verdict);
        warnings.extend(verdict.warnings);
    }
    (new, warnings)
}

/// The first hook is called again when the second changes the Job.
fn apply(old: &Value, asked: &Value) -> (Value, String) {
    let hooks = [keep_running, hold, keep_running, validate];
    apply_with(&hooks, old, asked)
}

#[test]
fn the_manifest_of_a_running_job_changes_nothing() {
    let gate = template(spec(json!({"schedulingGates": [{"name": ELASTIC_JOB}]})));
    let (elastic, partial) =
        (annotation(ELASTIC_JOB, "true"), annotation(JOB_MIN_PARALLELISM, "2"));
    for (submitted, added) in [
        (json!({}), json!({})),
        (elastic, gate),
        (partial, spec(json!({"parallelism": 2}))),
        (label(QUEUE_NAME, Value::Null), label(QUEUE_NAME, "default")),
    ] {
        let old = all(&[started(), submitted.clone(), added]);
        let manifest = merged(&manifest(), &submitted);
        assert_eq!(apply(&old, &manifest), (old.clone(), String::new()));
        let (new, warning) = apply(&old, &merged(&manifest, &suspend(true)));
        assert_eq!(new, old);
        assert!(warning.contains("sluice stop job/j"), "{warning}");
    }
    let done = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    let old = merged(&started(), &done);
    assert_eq!(apply(&old, &all(&[manifest(), done, suspend(true)])), (old, String::new()));
}

#[test]
fn a_parent_or_an_edit_that_needs_a_stop_still_suspends_a_job() {
    for (old, change) in [
        (merged(&started(), &controlled_by("ci.example/v1", "Run")), json!({})),
        (started(), label(QUEUE_NAME, "other")),
        (started(), label(PRIORITY_CLASS, "high")),
        (started(), spec(json!({"parallelism": 5}))),
    ] {
        let asked = all(&[old.clone(), change, suspend(true)]);
        assert_eq!(apply(&old, &asked), (asked, String::new()));
    }
    let grown = merged(&started(), &spec(json!({"parallelism": 5})));
    assert_eq!(apply(&started(), &grown).0, merged(&grown, &suspend(true)));
}

#[test]
fn what_was_submitted_is_not_put_back() {
    let edit = all(&[label("app", "b"), spec(json!({"tolerations": [{"key": "new"}]}))]);
    let removal = template(spec(json!({"nodeSelector": null})));
    let (new, _) = apply(&started(), &all(&[manifest(), template(edit), removal]));
    let template = &new["spec"]["template"];
    assert_eq!(template["metadata"]["labels"]["app"], "b");
    assert_eq!(
        template["spec"],
        json!({"nodeSelector": {"pool": "spot"}, "tolerations": [{"key": "spot"}, {"key": "new"}]})
    );
}

#[test]
fn a_job_that_has_stopped_takes_any_template() {
    let stopping =
        all(&[started(), suspend(true), json!({"status": {"startTime": "2026-01-01T00:00:00Z"}})]);
    let manifest = merged(&manifest(), &suspend(true));
    assert_eq!(apply(&stopping, &manifest).0["spec"], stopping["spec"]);
    let stopped = merged(&started(), &suspend(true));
    assert_eq!(apply(&stopped, &manifest).0, manifest);
}

#[test]
fn the_manifest_of_a_running_pod_changes_nothing() {
    let old = merged(&started_pod(), &json!({"metadata": {"name": "p", "namespace": "n"}}));
    let mut asked = old.clone();
    asked["spec"] = own_pod()["spec"].take();
    assert_eq!(apply_with(&[keep_placed], &old, &asked), (old, String::new()));
}
