//! Owners that name an existing Workload, in place of having one made.

use serde_json::json;
use sluice_crds::keys;
use sluice_engine::{Note, ObjectKey, Urgency};

use super::wrap::controller_reference;
use crate::cache::{Cache, Parentage};
use crate::object::ObjectRef;
use crate::reconcile::Plan;
use crate::writer::Write;

/// Makes `owner` the Workload's controller, or says why it cannot be.
pub(super) fn adopt(cache: &Cache, owner: &ObjectRef, key: &ObjectKey) -> Plan {
    let complain = |why: &str| {
        Plan::complain(
            owner,
            "ErrWorkloadCompose",
            format!("Waiting: the prebuilt Workload {key} {why}"),
        )
    };
    let Some(workload) = cache
        .workload(key)
        .filter(|workload| !workload.record.deleting)
    else {
        return complain("doesn't exist");
    };
    let others = match &workload.details.parentage {
        Parentage::None(others) if others.iter().all(|other| other.controller != Some(true)) => {
            others
        }
        _ => return complain("belongs to something else"),
    };
    let references: Vec<_> = others
        .iter()
        .map(|other| json!(other))
        .chain([controller_reference(owner)])
        .collect();
    // The finalizer keeps its quota held until the owner has stopped, should it be deleted.
    let theirs = workload
        .details
        .finalizers
        .iter()
        .map(String::as_str)
        .filter(|name| *name != keys::RESOURCE_IN_USE);
    let finalizers: Vec<_> = theirs.chain([keys::RESOURCE_IN_USE]).collect();
    let metadata = json!({"ownerReferences": references, "finalizers": finalizers, "labels": {keys::JOB_UID: owner.uid}});
    let write = Write::patch(
        workload.object(),
        json!({"metadata": metadata}),
        Urgency::Normal,
    );
    Plan::of([write.about(owner).noting([Note::normal(
        "UpdatedWorkload",
        format!("Using the prebuilt Workload: {key}"),
    )])])
}
