//! The writes that make, rewrite and get rid of an owner's Workloads.

use std::sync::Arc;

use serde_json::json;
use sluice_crds::{Workload, keys};
use sluice_engine::{AddedRequests, Event, Urgency};

use super::act::Reconcile;
use super::{OwnedPodSet, prebuilt, slices, wrap};
use crate::cache::{Priority, WorkloadView};
use crate::model::object::{Kind, ObjectRef};
use crate::model::{Plan, Write};

impl Reconcile<'_> {
    /// Makes the owner's first Workload, or the slice that is to replace `current`.
    pub(super) fn create(&self, current: Option<WorkloadView<'_>>, priority: Priority) -> Plan {
        let object = &self.owner.submission().object;
        let names = self.owner.workload_names();
        let mut keys = names.iter().map(|name| object.key.sibling(name));
        // Reusing the name that `current` replaced would make each the other's slice.
        let replaced = current.and_then(|current| current.record.replaces.as_ref());
        let Some(key) =
            keys.find(|key| self.cache.workload(key).is_none() && replaced != Some(key))
        else {
            let message = format!(
                "Workload {} exists and belongs to something else",
                names.first().map_or("", String::as_str)
            );
            return Plan::warning(object, "WorkloadNameConflict", message);
        };
        self.with_pod_sets(current, |pod_sets| {
            let mut workload = wrap::workload(self.owner, &key.name, pod_sets, priority);
            if let Some(current) = current {
                json_patch::merge(
                    &mut workload["metadata"]["annotations"],
                    &slices::annotations(current),
                );
            }
            self.annotate_preparation(&mut workload);
            if let Some(added) = self.added_requests(pod_sets) {
                workload["metadata"]["annotations"][keys::ADDED_REQUESTS] = json!(added);
            }
            let event = Event::normal("CreatedWorkload", format!("Created Workload: {key}"));
            Write::create(
                ObjectRef::by_name(Kind::of::<Workload>(), key),
                &workload,
                Urgency::Normal,
            )
            .with_events([event])
        })
    }

    pub(super) fn rewrite(
        &self,
        workload: WorkloadView<'_>,
        current: Option<WorkloadView<'_>>,
        priority: Priority,
    ) -> Plan {
        // A priority that was edited by hand stands for as long as the class is the same.
        let priority =
            Some(priority).filter(|priority| priority.class != workload.details.priority_class);
        self.with_pod_sets(current, |pod_sets| {
            let mut patch =
                json!({"spec": wrap::spec(self.owner.submission(), pod_sets, priority)});
            self.annotate_preparation(&mut patch);
            let added = self.added_requests(pod_sets);
            if added.is_some() || workload.record.pod_sets().iter().any(|it| !it.added.is_zero()) {
                patch["metadata"]["annotations"][keys::ADDED_REQUESTS] = json!(added);
            }
            let event = Event::normal(
                "UpdatedWorkload",
                format!("Updated Workload: {}", workload.record.key),
            );
            // An owner that is first given a queue is given a submitter with it.
            let patch = self.owner.submission().with_submitter(patch);
            Write::patch(workload.object(), patch, Urgency::Normal).with_events([event])
        })
    }

    pub(super) fn delete(&self, workload: WorkloadView<'_>) -> Write {
        if workload.details.is_adopted {
            return prebuilt::disown(self.owner, workload);
        }
        let event = Event::normal(
            "DeletedWorkload",
            format!("Deleted Workload {}, which is no longer needed", workload.record.key),
        );
        Write::delete(workload.object(), Urgency::Normal)
            .about(&self.owner.submission().object)
            .with_events([event])
    }

    pub(super) fn discard(&self, workload: WorkloadView<'_>) -> Option<Write> {
        if workload.record.deleting { workload.release() } else { Some(self.delete(workload)) }
    }

    /// The value of the `ADDED_REQUESTS` annotation, if real pods request more than these pod sets say.
    fn added_requests(&self, pod_sets: &[Arc<OwnedPodSet>]) -> Option<String> {
        let added = pod_sets
            .iter()
            .map(|it| (it.shape.name.to_string(), self.owner.added_to(&it.shape).to_list()));
        let added: AddedRequests = added.filter(|(_, list)| !list.is_empty()).collect();
        (!added.is_empty()).then(|| json!(added).to_string())
    }

    /// A slice is made while the owner runs, and must not take in what the start of `current` added.
    fn with_pod_sets(
        &self,
        current: Option<WorkloadView<'_>>,
        write: impl FnOnce(&[Arc<OwnedPodSet>]) -> Write,
    ) -> Plan {
        let object = &self.owner.submission().object;
        let mut pod_sets = match self.owner.pod_sets().and_then(|pod_sets| self.prepare(pod_sets)) {
            Ok(pod_sets) => pod_sets,
            Err(why) => {
                return Plan::warning(object, "ErrWorkloadCompose", format!("Waiting: {why}"));
            }
        };
        for (pod_set, original) in
            pod_sets.iter_mut().zip(current.iter().flat_map(|current| &current.details.templates))
        {
            *pod_set = Arc::new(pod_set.with_overlay(&original.overlay));
        }
        Plan::of([write(&pod_sets).about(object)])
    }

    pub(super) fn with_priority(&self, plan: impl FnOnce(Priority) -> Plan) -> Plan {
        let submission = self.owner.submission();
        let pod_sets = self.owner.pod_sets().unwrap_or_default();
        let pod_class = pod_sets.iter().find_map(|pod_set| pod_set.priority_class.as_deref());
        match self.cache.priorities().resolve(submission.priority_class.as_deref(), pod_class) {
            Ok(priority) => plan(priority),
            Err(missing) => Plan::warning(
                &submission.object,
                "ErrWorkloadCompose",
                format!("Waiting: {missing}"),
            ),
        }
    }
}
