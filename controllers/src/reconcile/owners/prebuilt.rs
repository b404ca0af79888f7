//! Owners that name an existing Workload, in place of having one made.

use serde_json::json;
use sluice_crds::keys;
use sluice_engine::ObjectKey;

use super::act::Reconcile;
use crate::cache::{Ownership, WorkloadView};
use crate::model::{Plan, Write};

impl Reconcile<'_> {
    /// Makes the Workload the owner's, or says why it cannot be.
    pub(super) fn adopt(&self, key: &ObjectKey) -> Plan {
        let warning = |why: &str| self.waiting(format!("the prebuilt Workload {key} {why}"));
        let Some(workload) = self.cache.workload(key).filter(|it| !it.record.deleting) else {
            return warning("doesn't exist");
        };
        let details = workload.details;
        if !matches!(details.ownership, Ownership::None)
            || details.references.iter().any(|other| other.controller == Some(true))
        {
            return warning("belongs to something else");
        }
        if let Some(user) = details.user.as_ref().filter(|_| details.user != self.submission.user) {
            return warning(&format!("was submitted by another user, {user:?}"));
        }
        let mut metadata = self.owner.ownership_metadata();
        metadata["annotations"][keys::ADOPTED] = json!("true");
        if let Some(references) = metadata["ownerReferences"].as_array_mut() {
            references.extend(details.references.iter().map(|other| json!(other)));
        }
        // The finalizer keeps the quota held until the owner has stopped, should the Workload be deleted.
        metadata["finalizers"] =
            other_finalizers(workload).chain([keys::RESOURCE_IN_USE]).collect();
        let patch = self.submission.with_submitter(json!({"metadata": metadata}));
        Plan::of([self.update(workload, patch, "Using the prebuilt Workload")])
    }

    /// Undoes [`Self::adopt`], for an owner that no longer wants the Workload.
    pub(super) fn disown(&self, workload: WorkloadView<'_>) -> Write {
        let others = workload.details.references.iter().filter(|it| it.uid != self.owner.uid());
        let metadata = json!({
            "labels": {keys::JOB_UID: null},
            "annotations": {keys::ADOPTED: null, keys::IS_GROUP_WORKLOAD: null},
            "ownerReferences": Vec::from_iter(others),
            "finalizers": Vec::from_iter(other_finalizers(workload)),
        });
        let patch = json!({"metadata": metadata});
        self.update(workload, patch, "No longer using the prebuilt Workload")
    }
}

fn other_finalizers(workload: WorkloadView<'_>) -> impl Iterator<Item = &str> {
    workload.details.finalizers.iter().map(String::as_str).filter(|it| *it != keys::RESOURCE_IN_USE)
}
