use serde_json::{Value, json};
use sluice_crds::keys::*;

use crate::admission::testing::{
    Request, annotation, assert_refused, batch_job, config, create, label, merged, patched, review,
    spec, update,
};
use crate::admission::{Review, Verdict};

fn give_default_queue(review: &Review<'_>) -> Verdict {
    super::give_default_queue(batch_job(), review)
}

fn suspend(review: &Review<'_>) -> Verdict {
    super::suspend(batch_job(), review)
}

fn validate(review: &Review<'_>) -> Verdict {
    super::validate(batch_job(), review)
}

fn unlabelled() -> Value {
    json!({"metadata": {"name": "j", "namespace": "n"}, "spec": {"parallelism": 4, "completions": 8}})
}

fn running() -> Value {
    merged(&unlabelled(), &label(QUEUE_NAME, "q"))
}

fn waiting() -> Value {
    merged(&running(), &spec(json!({"suspend": true})))
}

/// Runs an edit through both phases, as the API server does, and returns what would be stored.
fn edit(old: &Value, change: &Value) -> (Value, Verdict) {
    let asked = merged(old, change);
    let mutation = update(suspend, old, &asked);
    let new = patched(&asked, &mutation);
    let verdict = update(validate, old, &new);
    (new, Verdict { warnings: mutation.warnings, ..verdict })
}

#[test]
fn a_labelled_job_is_suspended_by_a_patch_that_names_nothing_else() {
    let job = merged(&running(), &spec(json!({"fromTheFuture": {"a": 1}})));
    let verdict = create(suspend, &job);
    assert_eq!(
        json!(verdict.patch),
        json!([{"op": "add", "path": "/spec/suspend", "value": true}])
    );
    assert_eq!(verdict.warnings, [""; 0]);
    assert_eq!(patched(&job, &verdict)["spec"]["fromTheFuture"], json!({"a": 1}));
    assert_eq!(create(suspend, &waiting()), Verdict::default());
}

#[test]
fn an_unlabelled_job_is_suspended_only_when_all_jobs_are_managed() {
    let all = config("manageJobsWithoutQueueName: true");
    for job in [unlabelled(), merged(&unlabelled(), &label(QUEUE_NAME, ""))] {
        assert_eq!(create(suspend, &job), Verdict::default());
        assert_eq!(patched(&job, &review(&all, suspend, None, &job))["spec"]["suspend"], true);
    }
}

#[test]
fn the_default_queue_is_added_beside_other_labels() {
    for job in [unlabelled(), merged(&unlabelled(), &label("app", "a"))] {
        let wanted =
            merged(&merged(&job, &label(QUEUE_NAME, "default")), &spec(json!({"suspend": true})));
        assert_eq!(patched(&job, &create(give_default_queue, &job)), wanted);
    }
    assert_eq!(create(give_default_queue, &running()), Verdict::default());
}

#[test]
fn an_unlabelled_job_of_an_external_framework_is_left_alone() {
    let config = config(
        "manageJobsWithoutQueueName: true\nintegrations: {externalFrameworks: [Run.v1.ci.example]}",
    );
    for (api_version, controller, left_alone) in [
        ("ci.example/v2", true, true),
        ("ci.example/v1", false, false),
        ("other.example/v1", true, false),
    ] {
        let owner = json!({"apiVersion": api_version, "kind": "Run", "name": "r", "uid": "1", "controller": controller});
        let job = merged(&unlabelled(), &json!({"metadata": {"ownerReferences": [owner]}}));
        for decide in [suspend, give_default_queue] {
            assert_eq!(review(&config, decide, None, &job).patch.is_empty(), left_alone, "{owner}");
        }
    }
}

#[test]
fn a_queue_label_in_the_template_alone_draws_a_warning() {
    let in_template = spec(json!({"template": label(QUEUE_NAME, "q")}));
    let verdict = create(validate, &merged(&unlabelled(), &in_template));
    assert_eq!(verdict.faults, []);
    assert!(verdict.warnings[0].contains("belongs in the Job's own metadata.labels"));
    assert_eq!(create(validate, &merged(&waiting(), &in_template)), Verdict::default());
}

#[test]
fn no_update_lets_a_managed_job_run_beyond_its_reservation() {
    let resume = spec(json!({"suspend": false}));
    let unqueued = merged(&waiting(), &label(QUEUE_NAME, Value::Null));
    let capped = merged(&running(), &spec(json!({"completions": 2})));
    for (old, change, warning) in [
        (waiting(), resume.clone(), "stays suspended"),
        (waiting(), spec(json!({"suspend": null})), "stays suspended"),
        (waiting(), merged(&resume, &label(QUEUE_NAME, "other")), "stays suspended"),
        (waiting(), merged(&label(QUEUE_NAME, Value::Null), &resume), "was in a queue"),
        (unqueued, merged(&resume, &label(QUEUE_NAME, "q")), "stays suspended"),
        (running(), spec(json!({"parallelism": 5})), "more pods"),
        (capped, spec(json!({"completions": 3})), "more pods"),
    ] {
        let (new, verdict) = edit(&old, &change);
        assert_eq!(new["spec"]["suspend"], true, "{change}");
        assert_eq!(verdict.faults, [], "{change}");
        assert!(verdict.warnings[0].contains(warning), "{verdict:?}");
        assert_refused(&update(validate, &old, &merged(&old, &change)), "spec.suspend");
    }
    assert_refused(&create(validate, &running()), "spec.suspend");
}

#[test]
fn harmless_updates_pass_unchanged() {
    let with_class = merged(&running(), &label(PRIORITY_CLASS, "low"));
    let gated = merged(&waiting(), &annotation(ADMISSION_GATED_BY, "a.example/x,a.example/y"));
    let stored_with_a_fault = merged(&waiting(), &label(MAX_EXEC_TIME, "0"));
    let capped = merged(&running(), &spec(json!({"completions": 4})));
    let unqueued = merged(&waiting(), &label(QUEUE_NAME, Value::Null));
    for (old, change) in [
        (running(), spec(json!({"parallelism": 3}))),
        (running(), spec(json!({"suspend": true}))),
        (capped, spec(json!({"parallelism": 9}))),
        (waiting(), spec(json!({"parallelism": 8}))),
        (waiting(), label(QUEUE_NAME, "other")),
        (waiting(), label(PRIORITY_CLASS, "high")),
        (waiting(), label(MAX_EXEC_TIME, "60")),
        (with_class, label(PRIORITY_CLASS, "high")),
        (gated, annotation(ADMISSION_GATED_BY, "a.example/y")),
        (stored_with_a_fault, label(QUEUE_NAME, "other")),
        (unqueued, spec(json!({"suspend": false}))),
    ] {
        assert_eq!(edit(&old, &change), (merged(&old, &change), Verdict::default()));
    }
}

#[test]
fn a_malformed_job_is_refused_with_the_fields_path() {
    let follow = annotation(JOB_COMPLETIONS_EQUAL_PARALLELISM, "true");
    for (change, fragment) in [
        (label(QUEUE_NAME, "Upper"), "metadata.labels[kueue.x-k8s.io/queue-name]"),
        (label(PREBUILT_WORKLOAD, "a_b"), "metadata.labels[kueue.x-k8s.io/prebuilt-workload-name]"),
        (
            annotation(PREBUILT_WORKLOAD, "a b"),
            "metadata.annotations[kueue.x-k8s.io/prebuilt-workload-name]",
        ),
        (label(MAX_EXEC_TIME, "0"), MAX_EXEC_TIME),
        (label(MAX_EXEC_TIME, "2147483648"), MAX_EXEC_TIME),
        (annotation(ELASTIC_JOB, "true"), "schedulingGates"),
        (
            merged(&annotation(ELASTIC_JOB, "true"), &annotation(JOB_MIN_PARALLELISM, "2")),
            "job-min-parallelism]: cannot be set on an elastic job",
        ),
        (
            merged(
                &annotation(ELASTIC_JOB, "true"),
                &spec(json!({"template": annotation(POD_SET_REQUIRED_TOPOLOGY, "rack")})),
            ),
            "topology]: cannot be set on an elastic job",
        ),
        (annotation(ADMISSION_GATED_BY, "no-domain"), ADMISSION_GATED_BY),
        (annotation(JOB_MIN_PARALLELISM, "4"), "below the pod count, 4"),
        (annotation(JOB_MIN_PARALLELISM, "0"), JOB_MIN_PARALLELISM),
        (annotation(JOB_COMPLETIONS_EQUAL_PARALLELISM, "yes"), "true or false"),
        (follow.clone(), "spec.completionMode"),
        (follow, "spec.completions"),
        (
            spec(json!({"template": annotation(POD_SET_SLICE_SIZE, "2")})),
            "spec.template.metadata.annotations[",
        ),
    ] {
        assert_refused(&create(validate, &merged(&waiting(), &change)), fragment);
    }
}

#[test]
fn guarded_changes_are_refused() {
    let with_class = merged(&waiting(), &label(PRIORITY_CLASS, "low"));
    let partial = merged(&running(), &annotation(JOB_MIN_PARALLELISM, "2"));
    let indexed = merged(&running(), &spec(json!({"completions": 4, "completionMode": "Indexed"})));
    let stopping = merged(&waiting(), &annotation(STOPPING, "true"));
    for (old, change, fragment) in [
        (running(), label(QUEUE_NAME, "other"), "field is immutable"),
        (running(), label(QUEUE_NAME, Value::Null), "field is immutable"),
        (unlabelled(), label(QUEUE_NAME, "q"), "field is immutable"),
        (stopping, label(QUEUE_NAME, "other"), "field is immutable"),
        (with_class, label(PRIORITY_CLASS, Value::Null), "cannot be removed"),
        (running(), label(PRIORITY_CLASS, "high"), "cannot be added to a non-suspended workload"),
        (running(), annotation(PREBUILT_WORKLOAD, "w"), "field is immutable"),
        (
            running(),
            merged(&label(MAX_EXEC_TIME, "9"), &spec(json!({"suspend": true}))),
            "field is immutable",
        ),
        (waiting(), annotation(ELASTIC_JOB, "true"), "field is immutable"),
        (waiting(), annotation(ADMISSION_GATED_BY, "a.example/x"), ADMISSION_GATED_BY),
        (partial, spec(json!({"parallelism": 3})), "spec.parallelism"),
        (indexed, annotation(JOB_COMPLETIONS_EQUAL_PARALLELISM, "true"), "field is immutable"),
    ] {
        assert_refused(&edit(&old, &change).1, fragment);
    }
}

#[test]
fn the_queue_label_cannot_be_removed_beside_a_default_queue() {
    let unqueued = merged(&waiting(), &label(QUEUE_NAME, ""));
    let stored = &[json!({"kind": "LocalQueue", "metadata": {"name": "default"}})];
    let remove = |stored| {
        Request { stored, ..Request::default() }.review(validate, Some(&waiting()), &unqueued)
    };
    assert_refused(&remove(stored), "must not be empty in namespace with default queue");
    assert_eq!(remove(&[]).faults, []);
}

#[test]
fn a_labelled_job_of_an_external_framework_is_left_alone_with_a_warning() {
    let config = config("integrations: {externalFrameworks: [Run.v1.ci.example]}");
    let owner = json!({"apiVersion": "ci.example/v1", "kind": "Run", "name": "r", "uid": "1", "controller": true});
    let job = merged(&running(), &json!({"metadata": {"ownerReferences": [owner]}}));
    assert_eq!(review(&config, suspend, None, &job), Verdict::default());
    let verdict = review(&config, validate, None, &job);
    assert_eq!(verdict.faults, []);
    assert!(verdict.warnings[0].contains("externalFrameworks"));
}

#[test]
fn an_elastic_job_keeps_a_gate_and_grows_without_a_stop() {
    let gates = |gates: Value| spec(json!({"template": spec(json!({"schedulingGates": gates}))}));
    let asked = merged(&waiting(), &annotation(ELASTIC_JOB, "true"));
    let asked = merged(&asked, &gates(json!([{"name": "own"}])));
    let created = patched(&asked, &create(suspend, &asked));
    assert_eq!(created, merged(&asked, &gates(json!([{"name": "own"}, {"name": ELASTIC_JOB}]))));
    assert_eq!(create(suspend, &created), Verdict::default());
    assert_eq!(create(validate, &created), Verdict::default());
    assert_refused(&edit(&created, &gates(Value::Null)).1, "schedulingGates");

    let resume = spec(json!({"suspend": false}));
    assert_eq!(edit(&created, &resume).0, created);
    let started = merged(&created, &resume);
    let grow = spec(json!({"parallelism": 6}));
    assert_eq!(edit(&started, &grow), (merged(&started, &grow), Verdict::default()));
}
