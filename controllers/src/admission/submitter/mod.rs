//! Records who submitted an object, in the annotation [`SUBMITTER`] of its own metadata.
//!
//! That annotation, the stamp, can be inherited along a chain of owners because every kind in that
//! chain is a [`StampedKind`], and no request can write one on those kinds unseen, whether or not
//! the object is queued. Templates are never changed: a ReplicaSet whose template differs from its
//! Deployment's is made again without end.

mod kinds;
mod origin;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use crate::kinds::Config;
use json_patch::{PatchOperation, RemoveOperation};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use serde_json::json;
use sluice_crds::Submitter;
use sluice_crds::config::Framework;
use sluice_crds::keys::{SUBMITTER, SUSPENDING_PARENT, USER};
use sluice_crds::validation::FieldError;

use self::kinds::StampedKind;
use super::{CREATE, CREATE_AND_UPDATE, Hook, Phase, Review, Scope, Verdict, annotation, fault};
use crate::model::Rule;
use crate::model::field::Field;
use crate::model::object::{Kind, controller};

const WORKLOAD: &Kind = Kind::of::<sluice_crds::Workload>();

/// These hooks must be listed after every hook that gives a queue or holds a pod, and so see its labels.
pub(super) fn hooks(config: &Config) -> Vec<Hook> {
    let mut hooks = Vec::new();
    for kind in StampedKind::all(config) {
        let hook = |prefix, operations, scope, condition| {
            let decide = if kind.kind == WORKLOAD { stamp_workload } else { stamp };
            Hook::new(Phase::Mutating, kind.kind, operations, scope, condition, decide)
                .named(prefix)
        };
        let mut on_update = Field::annotation(SUBMITTER).changed() | kind.gains_queue();
        if kind.kind == WORKLOAD {
            on_update = on_update | Field::annotation(USER).changed();
        }
        let condition = Rule::on_create(kind.needs_stamp(), on_update);
        // A write to the status of a built-in kind also stores its annotations.
        let stamper = hook("submitter", CREATE_AND_UPDATE, kind.scope(), condition)
            .with_subresources(if kind.kind.is_custom() { &[] } else { &["status"] });
        hooks.push(Hook { was_missed: kind.lacks_stamp(), ..stamper });
        if let Some(unlabelled) = kind.runs_unlabelled().filter(|_| !kind.is_only_queued_itself()) {
            let condition = unlabelled & !kind.needs_stamp();
            hooks.push(hook("default-queue-submitter", CREATE, Scope::DefaultQueue, condition));
        }
    }
    hooks
}

/// The API server keeps `managedFields` up only on an object that has some, and they are about a quarter of what
/// each write of a Workload costs it. They matter only to server-side apply, which starts them again by itself.
fn stamp_workload(review: &Review<'_>) -> Verdict {
    let (mut verdict, entries) = (stamp(review), review.new.managed_fields());
    let is_plain = |it: &ManagedFieldsEntry| {
        it.operation.as_deref() == Some("Update")
            && it.api_version.as_deref() == Some(WORKLOAD.api_version)
    };
    if review.old.is_none() && !entries.is_empty() && entries.iter().all(is_plain) {
        let path = Field::at("metadata.managedFields").pointer();
        verdict.patch.push(PatchOperation::Remove(RemoveOperation { path }));
    }
    verdict
}

fn stamp(review: &Review<'_>) -> Verdict {
    let &Review { config, new, old, .. } = review;
    let gains_queue =
        || StampedKind::of(config, new).is_some_and(|it| review.meets(&it.gains_queue()));
    let due = match old {
        None => origin::of_new_object(review),
        // Any stamp that the object carried is dropped, since that may be from before Sluice was installed.
        Some(_) if gains_queue() => origin::of_request(review).map(Some),
        Some(_) if origin::follows_its_deployment(review) => return Verdict::default(),
        Some(old) => Ok(annotation(old, SUBMITTER).map(str::to_owned)),
    };
    let due = match due {
        Ok(due) => due,
        Err(why) => return Verdict::refusing(vec![fault(Field::annotation(SUBMITTER), why)]),
    };
    if let Some(fault) = other_submitter_fault(review, due.as_deref()) {
        return Verdict::refusing(vec![fault]);
    }
    let mut wanted = vec![(SUBMITTER, due.clone())];
    if new.types.as_ref().is_some_and(|it| WORKLOAD.is(&it.api_version, &it.kind)) {
        let user = match old.filter(|_| !gains_queue()) {
            Some(old) => annotation(old, USER).map(str::to_owned),
            None => due.as_deref().and_then(Submitter::parse).map(|it| it.user),
        };
        wanted.push((USER, user));
    }
    wanted.retain(|(key, due)| due.as_deref() != annotation(new, key));
    if wanted.is_empty() {
        return Verdict::default();
    }
    Verdict::merging(new, &json!({"metadata": {"annotations": BTreeMap::from_iter(wanted)}}))
}

/// A StatefulSet replaces any pod that is another user's. If its own controller were not trusted, that
/// would be every pod, without end, so such pods are refused with a message that gives the fix.
fn other_submitter_fault(review: &Review<'_>, stamp: Option<&str>) -> Option<FieldError> {
    let &Review { new, old, .. } = review;
    if old.is_some() || annotation(new, SUSPENDING_PARENT) != Some(Framework::STATEFUL_SET.name) {
        return None;
    }
    let set = review.owner(Kind::of::<StatefulSet>(), controller(&new.metadata)?)?;
    let (ours, theirs) = (Submitter::parse(stamp?)?.user, Submitter::of(&set.metadata)?.user);
    let message = format_args!(
        "a pod from {ours:?} cannot run on the quota of a StatefulSet that {theirs:?} submitted; a controller that makes such pods belongs in --trusted-controllers"
    );
    (ours != theirs).then(|| fault("metadata.ownerReferences", message))
}
