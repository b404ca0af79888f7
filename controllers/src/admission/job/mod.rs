//! `batch/v1` Job.

#[cfg(test)]
mod tests;

use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::config::Framework;
use sluice_crds::keys::{
    JOB_COMPLETIONS_EQUAL_PARALLELISM as COMPLETIONS_FOLLOW, JOB_MIN_PARALLELISM,
};
use sluice_crds::validation::FieldError;

use super::owner::{IMMUTABLE, Owner, is_stopped};
use super::{annotation, annotation_path, fault, field, parse_bool, rules};

const PARALLELISM: &str = "spec.parallelism";
const COMPLETIONS: &str = "spec.completions";
const COMPLETION_MODE: &str = "spec.completionMode";

pub(super) struct Job;

impl Owner for Job {
    const FRAMEWORK: Framework = Framework::JOB;
    const SIZE_FIELDS: &[&str] = &[PARALLELISM, COMPLETIONS];
    const ANNOTATIONS: &[&str] = &[JOB_MIN_PARALLELISM, COMPLETIONS_FOLLOW];

    fn pod_count(job: &DynamicObject) -> i64 {
        parallelism(job).min(field(job, COMPLETIONS).as_i64().unwrap_or(i64::MAX))
    }

    fn faults(job: &DynamicObject) -> Vec<FieldError> {
        let mut faults = Vec::new();
        let count = Self::pod_count(job);
        let min_parallelism = annotation(job, JOB_MIN_PARALLELISM);
        if min_parallelism
            .is_some_and(|min| !min.parse().is_ok_and(|min| (1..count).contains(&min)))
        {
            faults.push(fault(
                annotation_path(JOB_MIN_PARALLELISM),
                format_args!("must be an integer of at least 1 and below the pod count, {count}"),
            ));
        }
        if min_parallelism.is_some() && rules::is_elastic(job) {
            faults.push(fault(
                annotation_path(JOB_MIN_PARALLELISM),
                "cannot be set on an elastic job",
            ));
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

    fn update_faults(new: &DynamicObject, old: &DynamicObject) -> Vec<FieldError> {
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
        if completions_follow(new) != completions_follow(old) && !is_stopped(new) {
            faults.push(fault(annotation_path(COMPLETIONS_FOLLOW), IMMUTABLE));
        }
        faults
    }

    fn admitted_size(new: &DynamicObject, old: &DynamicObject, submitted: i64) -> Option<Value> {
        annotation(old, JOB_MIN_PARALLELISM)?;
        let mut size = json!({"parallelism": field(old, PARALLELISM)});
        if completions_follow(old) {
            size["completions"] = field(old, COMPLETIONS).clone();
        }
        (Self::pod_count(old) < submitted && Self::pod_count(new) == submitted)
            .then(|| json!({"spec": size}))
    }
}

fn completions_follow(job: &DynamicObject) -> bool {
    annotation(job, COMPLETIONS_FOLLOW).and_then(parse_bool) == Some(true)
}

fn parallelism(job: &DynamicObject) -> i64 {
    field(job, PARALLELISM).as_i64().unwrap_or(1)
}
