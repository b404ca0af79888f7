//! What a Job's own annotations must satisfy.

use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::keys::{
    ELASTIC_JOB, JOB_COMPLETIONS_EQUAL_PARALLELISM as COMPLETIONS_FOLLOW, JOB_MIN_PARALLELISM,
};
use sluice_crds::validation::FieldError;

use crate::kinds::adapter::IMMUTABLE;
use crate::model::field::{annotation_path, fault, field};
use crate::model::object::parse_bool;

pub(super) const PARALLELISM: &str = "spec.parallelism";
pub(super) const COMPLETIONS: &str = "spec.completions";
const COMPLETION_MODE: &str = "spec.completionMode";

/// The most pods that the Job runs at once.
pub(super) fn pod_count(job: &DynamicObject) -> i64 {
    parallelism(job).min(field(job, COMPLETIONS).as_i64().unwrap_or(i64::MAX))
}

pub(super) fn faults(job: &DynamicObject) -> Vec<FieldError> {
    let mut faults = Vec::new();
    let count = pod_count(job);
    let min_parallelism = annotation(job, JOB_MIN_PARALLELISM);
    if min_parallelism.is_some_and(|min| !min.parse().is_ok_and(|min| (1..count).contains(&min))) {
        faults.push(fault(
            annotation_path(JOB_MIN_PARALLELISM),
            format_args!("must be an integer of at least 1 and below the pod count, {count}"),
        ));
    }
    if min_parallelism.is_some() && annotation(job, ELASTIC_JOB) == Some("true") {
        faults.push(fault(annotation_path(JOB_MIN_PARALLELISM), "cannot be set on an elastic job"));
    }
    match annotation(job, COMPLETIONS_FOLLOW).map(parse_bool) {
        Some(None) => {
            faults.push(fault(annotation_path(COMPLETIONS_FOLLOW), "must be true or false"))
        }
        Some(Some(true)) => {
            if field(job, COMPLETION_MODE) != "Indexed" {
                faults.push(fault(
                    COMPLETION_MODE,
                    format_args!("must be Indexed when {COMPLETIONS_FOLLOW} is true"),
                ));
            }
            if field(job, COMPLETIONS).as_i64() != Some(parallelism(job)) {
                faults.push(fault(
                    COMPLETIONS,
                    format_args!("must equal parallelism when {COMPLETIONS_FOLLOW} is true"),
                ));
            }
        }
        Some(Some(false)) | None => {}
    }
    faults
}

pub(super) fn update_faults(
    new: &DynamicObject,
    old: &DynamicObject,
    is_stopped: bool,
) -> Vec<FieldError> {
    let mut faults = Vec::new();
    let was_running = field(old, "spec.suspend") != true;
    if was_running
        && annotation(old, JOB_MIN_PARALLELISM).is_some()
        && parallelism(new) != parallelism(old)
    {
        faults.push(fault(
            PARALLELISM,
            format_args!("cannot change while a Job with {JOB_MIN_PARALLELISM} runs"),
        ));
    }
    if completions_follow(new) != completions_follow(old) && !is_stopped {
        faults.push(fault(annotation_path(COMPLETIONS_FOLLOW), IMMUTABLE));
    }
    faults
}

pub(super) fn admitted_size(
    new: &DynamicObject,
    old: &DynamicObject,
    submitted: i64,
) -> Option<Value> {
    annotation(old, JOB_MIN_PARALLELISM)?;
    let mut size = json!({"parallelism": field(old, PARALLELISM)});
    if completions_follow(old) {
        size["completions"] = field(old, COMPLETIONS).clone();
    }
    (pod_count(old) < submitted && pod_count(new) == submitted).then(|| json!({"spec": size}))
}

pub(super) fn completions_follow(job: &DynamicObject) -> bool {
    annotation(job, COMPLETIONS_FOLLOW).and_then(parse_bool) == Some(true)
}

fn parallelism(job: &DynamicObject) -> i64 {
    field(job, PARALLELISM).as_i64().unwrap_or(1)
}

/// An empty annotation is not absent here, but malformed.
fn annotation<'a>(job: &'a DynamicObject, key: &str) -> Option<&'a str> {
    job.annotations().get(key).map(String::as_str)
}
