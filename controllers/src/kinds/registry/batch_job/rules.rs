//! What a Job's own annotations must satisfy.

use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::keys::{
    ELASTIC_JOB, JOB_COMPLETIONS_EQUAL_PARALLELISM as COMPLETIONS_FOLLOW, JOB_MIN_PARALLELISM,
};
use sluice_crds::validation::FieldError;

use super::BatchJob;
use crate::kinds::adapter::{IMMUTABLE, OwnRules};
use crate::model::field::{Faults, Field, Update, annotation, field};
use crate::model::object::parse_bool;

pub(super) const PARALLELISM: &str = "spec.parallelism";
pub(super) const COMPLETIONS: &str = "spec.completions";
const COMPLETION_MODE: &str = "spec.completionMode";

/// The most pods that the Job runs at once.
pub(super) fn pod_count(job: &DynamicObject) -> i64 {
    parallelism(job).min(field(job, COMPLETIONS).as_i64().unwrap_or(i64::MAX))
}

impl OwnRules for BatchJob {
    fn annotations(&self) -> &[&'static str] {
        &[JOB_MIN_PARALLELISM, COMPLETIONS_FOLLOW]
    }

    fn clean_copy(&self, job: &mut Value) {
        if job["spec"]["manualSelector"] == true {
            return;
        }
        let generated = json!({"labels": {"job-name": null, "controller-uid": null, "batch.kubernetes.io/controller-uid": null}});
        let patch = json!({"metadata": generated, "spec": {"selector": null, "template": {"metadata": generated}}});
        json_patch::merge(job, &patch);
    }

    fn faults(&self, job: &DynamicObject) -> Vec<FieldError> {
        let mut faults = Vec::new();
        let count = pod_count(job);
        if let Some(min) = annotation(job, JOB_MIN_PARALLELISM) {
            let path = Field::annotation(JOB_MIN_PARALLELISM);
            let message =
                format!("must be an integer of at least 1 and below the pod count, {count}");
            faults.add_if(!min.parse().is_ok_and(|min| (1..count).contains(&min)), &path, message);
            let is_elastic = annotation(job, ELASTIC_JOB) == Some("true");
            faults.add_if(is_elastic, path, "cannot be set on an elastic job");
        }
        let is_no_bool =
            annotation(job, COMPLETIONS_FOLLOW).is_some_and(|it| parse_bool(it).is_none());
        faults.add_if(is_no_bool, Field::annotation(COMPLETIONS_FOLLOW), "must be true or false");
        if completions_follow(job) {
            let message = format!("must be Indexed when {COMPLETIONS_FOLLOW} is true");
            faults.add_if(field(job, COMPLETION_MODE) != "Indexed", COMPLETION_MODE, message);
            let differs = field(job, COMPLETIONS).as_i64() != Some(parallelism(job));
            let message = format!("must equal parallelism when {COMPLETIONS_FOLLOW} is true");
            faults.add_if(differs, COMPLETIONS, message);
        }
        faults
    }

    fn update_faults(&self, Update { new, old }: Update<'_>, is_stopped: bool) -> Vec<FieldError> {
        let mut faults = Vec::new();
        let was_running = field(old, "spec.suspend") != true;
        let is_fixed = was_running && annotation(old, JOB_MIN_PARALLELISM).is_some();
        let message = format!("cannot change while a Job with {JOB_MIN_PARALLELISM} runs");
        faults.add_if(is_fixed && parallelism(new) != parallelism(old), PARALLELISM, message);
        let is_switched = completions_follow(new) != completions_follow(old);
        faults.add_if(is_switched && !is_stopped, Field::annotation(COMPLETIONS_FOLLOW), IMMUTABLE);
        faults
    }

    fn admitted_size(&self, Update { new, old }: Update<'_>, submitted: i64) -> Option<Value> {
        annotation(old, JOB_MIN_PARALLELISM)?;
        let mut size = json!({"parallelism": field(old, PARALLELISM)});
        if completions_follow(old) {
            size["completions"] = field(old, COMPLETIONS).clone();
        }
        (pod_count(old) < submitted && pod_count(new) == submitted).then(|| json!({"spec": size}))
    }
}

pub(super) fn completions_follow(job: &DynamicObject) -> bool {
    annotation(job, COMPLETIONS_FOLLOW).and_then(parse_bool) == Some(true)
}

fn parallelism(job: &DynamicObject) -> i64 {
    field(job, PARALLELISM).as_i64().unwrap_or(1)
}
