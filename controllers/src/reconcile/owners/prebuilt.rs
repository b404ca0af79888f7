//! Owners that name an existing Workload, in place of having one made.

use serde_json::json;
use sluice_crds::keys;
use sluice_engine::{Event, ObjectKey, Urgency};

use super::Owner;
use crate::cache::{Cache, Ownership, WorkloadView};
use crate::model::{Plan, Write};

/// Makes the Workload the owner's, or says why it cannot be.
pub(super) fn adopt(cache: &Cache, owner: &dyn Owner, key: &ObjectKey) -> Plan {
    let submission = owner.submission();
    let object = &submission.object;
    let warning = |why: &str| {
        Plan::warning(
            object,
            "ErrWorkloadCompose",
            format!("Waiting: the prebuilt Workload {key} {why}"),
        )
    };
    let Some(workload) = cache.workload(key).filter(|workload| !workload.record.deleting) else {
        return warning("doesn't exist");
    };
    let details = workload.details;
    if !matches!(details.ownership, Ownership::None)
        || details.references.iter().any(|other| other.controller == Some(true))
    {
        return warning("belongs to something else");
    }
    if let Some(user) = details.user.as_ref().filter(|&user| Some(user) != submission.user.as_ref())
    {
        return warning(&format!("was submitted by another user, {user:?}"));
    }
    let mut metadata = owner.ownership_metadata();
    metadata["annotations"][keys::ADOPTED] = json!("true");
    if let Some(references) = metadata["ownerReferences"].as_array_mut() {
        references.extend(details.references.iter().map(|other| json!(other)));
    }
    // The finalizer keeps the quota held until the owner has stopped, should the Workload be deleted.
    let theirs =
        details.finalizers.iter().map(String::as_str).filter(|name| *name != keys::RESOURCE_IN_USE);
    metadata["finalizers"] = theirs.chain([keys::RESOURCE_IN_USE]).collect();
    let patch = submission.with_submitter(json!({"metadata": metadata}));
    let write = Write::patch(workload.object(), patch, Urgency::Normal);
    Plan::of([write.about(object).with_events([Event::normal(
        "UpdatedWorkload",
        format!("Using the prebuilt Workload: {key}"),
    )])])
}

/// Undoes [`adopt`], for an owner that no longer wants the Workload.
pub(super) fn disown(owner: &dyn Owner, workload: WorkloadView<'_>) -> Write {
    let details = workload.details;
    let metadata = json!({
        "labels": {keys::JOB_UID: null},
        "annotations": {keys::ADOPTED: null, keys::IS_GROUP_WORKLOAD: null},
        "ownerReferences": details.references.iter().filter(|reference| reference.uid != owner.uid()).collect::<Vec<_>>(),
        "finalizers": details.finalizers.iter().filter(|name| *name != keys::RESOURCE_IN_USE).collect::<Vec<_>>(),
    });
    let event = Event::normal(
        "UpdatedWorkload",
        format!("No longer using the prebuilt Workload: {}", workload.record.key),
    );
    Write::patch(workload.object(), json!({"metadata": metadata}), Urgency::Normal)
        .about(&owner.submission().object)
        .with_events([event])
}
