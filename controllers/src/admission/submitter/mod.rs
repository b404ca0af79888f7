//! Records who submitted an object, in the annotation [`SUBMITTER`] of its own metadata.
//!
//! That annotation, the stamp, can be inherited along a chain of owners because every kind in that
//! chain is in [`STAMPED_KINDS`], and no request can write one on those kinds unseen, whether or not
//! the object is queued. Templates are never changed: a ReplicaSet whose template differs from its
//! Deployment's is made again without end.

mod kinds;
mod origin;
#[cfg(test)]
mod tests;

use k8s_openapi::api::apps::v1::StatefulSet;
use serde_json::json;
use sluice_crds::Submitter;
use sluice_crds::config::{Configuration, Framework};
use sluice_crds::keys::{SUBMITTER, SUSPENDING_PARENT};
use sluice_crds::validation::FieldError;

use self::kinds::{STAMPED_KINDS, StampedKind};
use super::cel::{Field, IS_CREATE};
use super::{
    CREATE, CREATE_AND_UPDATE, Hook, Phase, Review, Scope, Verdict, annotation, annotation_path,
    fault,
};
use crate::model::object::{Kind, controller};

/// These hooks must be listed after every hook that gives a queue or holds a pod, and so see its labels.
pub(super) fn hooks(config: &Configuration) -> Vec<Hook> {
    let mut hooks = Vec::new();
    for stamped_kind in &STAMPED_KINDS {
        let hook = |prefix: &str, operations, scope, condition| {
            Hook::new(
                Phase::Mutating,
                &stamped_kind.resource(),
                operations,
                scope,
                condition,
                stamp,
            )
            .named(prefix)
        };
        let on_create = stamped_kind.needs_stamp_in_cel(config);
        let condition = format!(
            "{IS_CREATE} ? {on_create} : ({} || {})",
            Field::annotation(SUBMITTER).changed(),
            stamped_kind.gains_queue_in_cel(config),
        );
        let mut stamper = hook("submitter", CREATE_AND_UPDATE, stamped_kind.scope, condition);
        // A write to the status of a built-in kind also stores its annotations.
        stamper
            .rule
            .resources
            .get_or_insert_default()
            .push(format!("{}/status", stamped_kind.kind.plural));
        stamper.was_missed = stamped_kind.lacks_stamp_in_cel(config);
        hooks.push(stamper);
        hooks.extend(stamped_kind.runs_unlabelled_in_cel(config).map(|unlabelled| {
            let condition = format!("{unlabelled} && !{on_create}");
            hook("default-queue-submitter", CREATE, Scope::DefaultQueue, condition)
        }));
    }
    hooks
}

fn stamp(review: &Review<'_>) -> Verdict {
    let &Review { config, new, old, .. } = review;
    let due = match old {
        None => origin::of_new_object(review),
        // Any stamp that the object carried is dropped, since that may be from before Sluice was installed.
        Some(old)
            if StampedKind::of(new)
                .is_some_and(|stamped_kind| stamped_kind.gains_queue(config, new, old)) =>
        {
            origin::of_request(review).map(Some)
        }
        Some(_) if origin::follows_its_deployment(review) => return Verdict::default(),
        Some(old) => Ok(annotation(old, SUBMITTER).map(str::to_owned)),
    };
    let due = match due {
        Ok(due) => due,
        Err(why) => return Verdict::refusing(vec![fault(annotation_path(SUBMITTER), why)]),
    };
    if let Some(fault) = other_submitter_fault(review, due.as_deref()) {
        return Verdict::refusing(vec![fault]);
    }
    if due.as_deref() == annotation(new, SUBMITTER) {
        return Verdict::default();
    }
    Verdict::merging(new, &json!({"metadata": {"annotations": {SUBMITTER: due}}}))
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
    (ours != theirs).then(|| {
        fault(
            "metadata.ownerReferences",
            format_args!(
                "a pod from {ours:?} cannot run on the quota of a StatefulSet that {theirs:?} submitted; a controller that makes such pods belongs in --trusted-controllers"
            ),
        )
    })
}
