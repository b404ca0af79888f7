//! ClusterQueue, LocalQueue, ResourceFlavor, Cohort, QueuePolicy, JobKind and Workload.
//!
//! Edits of finalizers and labels are never sent to these hooks, so whatever is stored can always be deleted.

use k8s_openapi::Resource;
use kube::ResourceExt;
use kube::core::DynamicObject;
use serde::de::DeserializeOwned;
use serde_json::json;
use sluice_crds::validation::{self, FieldError};
use sluice_crds::{
    ClusterQueue, Cohort, JobKind, LocalQueue, QueuePolicy, ResourceFlavor, Workload, keys,
};

use super::{CREATE, Hook, Phase, Review, Scope, Verdict, fault, field};
use crate::kinds::registry::job_kind_faults;
use crate::model::Rule;
use crate::model::field::Field;
use crate::model::object::Kind;

const FINALIZERS: &str = "metadata.finalizers";
const PARENT_NAME_PATH: &str = "spec.parentName";

pub(super) fn hooks() -> Vec<Hook> {
    vec![
        finalizer::<ClusterQueue>(),
        finalizer::<ResourceFlavor>(),
        validator::<ClusterQueue>(Rule::NEVER, cluster_queue),
        validator::<ResourceFlavor>(Rule::NEVER, resource_flavor),
        Hook { is_optional: true, ..validator::<LocalQueue>(Rule::NEVER, |_| Verdict::default()) },
        validator::<Cohort>(Rule::NEVER, cohort),
        validator::<QueuePolicy>(Rule::NEVER, queue_policy),
        validator::<JobKind>(Rule::NEVER, job_kind),
        validator::<Workload>(workload_guards(), workload).with_subresources(&["status"]),
    ]
}

/// Labels a flavor of this name, so that a dry run shows whether the API server has this entry yet.
pub fn probe(name: &str) -> Hook {
    let probed = json!({"metadata": {"labels": {"sluice.dev/probed": "true"}}});
    let label = move |review: &Review<'_>| Verdict::merging(review.new, &probed);
    let (flavors, condition) = (Kind::of::<ResourceFlavor>(), Field::at("metadata.name").is(name));
    Hook::new(Phase::Mutating, flavors, CREATE, Scope::Everywhere, condition, label).named("probe")
}

fn finalizer<K: Resource>() -> Hook {
    let condition = !Field::at(FINALIZERS).lists(keys::RESOURCE_IN_USE);
    Hook::new(Phase::Mutating, Kind::of::<K>(), CREATE, Scope::Everywhere, condition, add_finalizer)
}

/// Sees creates, and updates that change the spec or meet `guard`.
fn validator<K: Resource>(guard: Rule, decide: fn(&Review<'_>) -> Verdict) -> Hook {
    let condition = Rule::on_create(Rule::ALWAYS, Field::at("spec").changed() | guard);
    Hook::validating(Kind::of::<K>(), Scope::Everywhere, condition, decide)
}

fn workload_guards() -> Rule {
    let condition = [("type", keys::QUOTA_RESERVED), ("status", "True")];
    let reserved = || Field::at("status.conditions").has_item(&condition);
    let annotations = [keys::ADMISSION_GATED_BY, keys::ELASTIC_JOB].map(Field::annotation);
    let status = ["admission", "admissionChecks", "reclaimablePods", "clusterName"]
        .map(|it| Field::at("status").key(it));
    Rule::any_changed(annotations) | Rule::any_changed(status) | (reserved() & !reserved().before())
}

fn add_finalizer(review: &Review<'_>) -> Verdict {
    let mut verdict = Verdict::default();
    match review.new.finalizers() {
        [] => verdict.set(&Field::at(FINALIZERS), json!([keys::RESOURCE_IN_USE])),
        present if present.iter().any(|finalizer| finalizer == keys::RESOURCE_IN_USE) => {}
        _ => verdict.set(&Field::at(FINALIZERS).key("-"), keys::RESOURCE_IN_USE),
    }
    verdict
}

fn cluster_queue(review: &Review<'_>) -> Verdict {
    typed(review, |new, old| Verdict::refusing(validation::cluster_queue(new, old)))
}

fn resource_flavor(review: &Review<'_>) -> Verdict {
    typed(review, |new, _| Verdict::refusing(validation::resource_flavor(new)))
}

fn queue_policy(review: &Review<'_>) -> Verdict {
    typed(review, |new, _| Verdict::refusing(validation::queue_policy(new)))
}

fn job_kind(review: &Review<'_>) -> Verdict {
    typed(review, |new, old| Verdict::refusing(job_kind_faults(new, old)))
}

fn cohort(review: &Review<'_>) -> Verdict {
    let new_parent =
        parent_name(review.new).filter(|&parent| review.old.and_then(parent_name) != Some(parent));
    typed(review, |new, _| {
        let mut faults = validation::cohort(new);
        faults.extend(new_parent.and_then(|parent| cycle(review, parent)));
        Verdict::refusing(faults)
    })
}

fn cycle(review: &Review<'_>, parent: &str) -> Option<FieldError> {
    let name = review.new.name_any();
    let (mut chain, mut next) = (vec![name.as_str()], parent);
    while !chain.contains(&next) {
        chain.push(next);
        next = parent_name(review.stored.get(Kind::of::<Cohort>(), "", next)?)?;
    }
    // A cycle higher up is already stored, and is not this Cohort's doing.
    let message = || format!("would form a cycle: {} -> {next}", chain.join(" -> "));
    (next == name).then(|| fault(PARENT_NAME_PATH, message()))
}

fn workload(review: &Review<'_>) -> Verdict {
    let features = review.config.features();
    // The engine sets such a Workload aside, with the reason.
    let is_let_in = |FieldError { path, message }: &FieldError| {
        let is_negative =
            path.contains(".template.spec") && message.contains("greater than or equal to 0");
        (is_negative && !features.refuses_negative_requests)
            || (path.contains(".template.metadata") && !features.checks_template_metadata)
    };
    typed(review, |new, old| Verdict {
        warnings: validation::workload_warnings(new).iter().map(ToString::to_string).collect(),
        ..Verdict::refusing(
            validation::workload(new, old).into_iter().filter(|it| !is_let_in(it)).collect(),
        )
    })
}

fn parent_name(cohort: &DynamicObject) -> Option<&str> {
    field(cohort, PARENT_NAME_PATH).as_str().filter(|name| !name.is_empty())
}

/// An old object that does not decode is left out, so that the update that repairs it is judged
/// like a create.
fn typed<K: DeserializeOwned>(
    review: &Review<'_>,
    judge: impl FnOnce(&K, Option<&K>) -> Verdict,
) -> Verdict {
    match decode(review.new) {
        Ok(new) => judge(&new, review.old.and_then(|old| decode(old).ok()).as_ref()),
        Err(fault) => Verdict::refusing(vec![fault]),
    }
}

fn decode<K: DeserializeOwned>(object: &DynamicObject) -> Result<K, FieldError> {
    let json = serde_json::to_value(object).map_err(|error| fault("metadata", error))?;
    serde_path_to_error::deserialize(json).map_err(|error| fault(error.path(), error.inner()))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::admission::testing::{assert_refused, create, patched, update};

    fn queue(quota: &str) -> Value {
        json!({"metadata": {"name": "a"}, "spec": {"resourceGroups": [{
            "coveredResources": ["cpu"],
            "flavors": [{"name": "f", "resources": [{"name": "cpu", "nominalQuota": quota}]}],
        }]}})
    }

    #[test]
    fn the_finalizer_is_added_once_beside_any_others() {
        let ours = keys::RESOURCE_IN_USE;
        for (before, after) in [
            (json!(null), json!([ours])),
            (json!(["other"]), json!(["other", ours])),
            (json!([ours]), json!([ours])),
        ] {
            let object = json!({"metadata": {"finalizers": before}});
            let verdict = create(add_finalizer, &object);
            assert_eq!(patched(&object, &verdict)["metadata"]["finalizers"], after);
        }
    }

    #[test]
    fn an_invalid_or_undecodable_object_is_refused_with_the_fields_path() {
        let path = "spec.resourceGroups[0].flavors[0].resources[0].nominalQuota";
        assert_refused(&create(cluster_queue, &queue("-1")), path);
        assert_refused(&create(cluster_queue, &queue("lots")), path);
    }

    #[test]
    fn a_stored_object_that_does_not_decode_can_be_repaired() {
        assert_eq!(update(cluster_queue, &queue("lots"), &queue("1")), Verdict::default());
    }

    #[test]
    fn only_a_new_parent_is_checked_for_a_cycle() {
        let child = |name, parent| json!({"kind": "Cohort", "metadata": {"name": name}, "spec": {"parentName": parent}});
        let request = crate::admission::testing::Request {
            stored: &[child("b", "a"), child("c", "b")],
            ..Default::default()
        };
        let edit = |parent| request.review(cohort, Some(&child("a", "b")), &child("a", parent));
        assert_refused(&edit("c"), "would form a cycle: a -> c -> b -> a");
        assert_eq!(edit("b"), Verdict::default());
    }
}
