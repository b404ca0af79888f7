//! The writes that make, edit and get rid of an owner's Workloads.

use std::fmt::Display;
use std::sync::Arc;

use serde_json::{Value, json};
use sluice_crds::{PriorityClassKind, Workload, keys};
use sluice_engine::{AddedRequests, Event, Urgency};

use super::act::Reconcile;
use super::{OwnedPodSet, wrap};
use crate::cache::{Priority, WorkloadView};
use crate::model::object::{Kind, ObjectRef};
use crate::model::{Plan, Write};

impl Reconcile<'_> {
    /// Makes the owner's first Workload, or the slice that is to replace `current`.
    pub(super) fn create(&self, current: Option<WorkloadView<'_>>, priority: Priority) -> Plan {
        let object = &self.submission.object;
        let names = self.owner.workload_names();
        let mut keys = names.iter().map(|name| object.key.sibling(name));
        // Reusing the name that `current` replaced would make each the other's slice.
        let replaced = current.and_then(|current| current.record.replaces.as_ref());
        let Some(key) =
            keys.find(|key| self.cache.workload(key).is_none() && replaced != Some(key))
        else {
            let name = names.first().map_or("", String::as_str);
            let message = format!("Workload {name} exists and belongs to something else");
            return Plan::warning(object, "WorkloadNameConflict", message);
        };
        self.with_pod_sets(current, |pod_sets| {
            let mut workload = wrap::workload(self.owner, &key.name, pod_sets, priority);
            if let Some(current) = current {
                let annotations = &mut workload["metadata"]["annotations"];
                annotations[keys::SLICE_REPLACES] = json!(current.record.key.to_string());
                annotations[keys::SLICE_NAME] = json!(current.first_slice().name);
            }
            self.annotate_preparation(&mut workload);
            if let Some(added) = self.added_requests(pod_sets) {
                workload["metadata"]["annotations"][keys::ADDED_REQUESTS] = json!(added);
            }
            let message = format!("Created Workload: {key}");
            let target = ObjectRef::by_name(Kind::of::<Workload>(), key);
            let write = Write::create(target, &workload, Urgency::Normal);
            self.with_event(write, "CreatedWorkload", message)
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
            let mut patch = json!({"spec": wrap::spec(self.submission, pod_sets, priority)});
            self.annotate_preparation(&mut patch);
            let added = self.added_requests(pod_sets);
            if added.is_some() || workload.record.pod_sets().iter().any(|it| !it.added.is_zero()) {
                patch["metadata"]["annotations"][keys::ADDED_REQUESTS] = json!(added);
            }
            // An owner that is first given a queue is given a submitter with it.
            let patch = self.submission.with_submitter(patch);
            self.update(workload, patch, "Updated Workload")
        })
    }

    /// An owner's annotation undoes only its own stop, and so never an administrator's or a time limit's.
    pub(super) fn follow_stop(&self) -> Option<Write> {
        let workload = self.workload.filter(|it| it.is_alive() && self.submission.wants_queue)?;
        let (is_stopped, what) = match self.submission.stop == Some(true) {
            true if workload.record.active => (true, "Deactivated Workload"),
            false if workload.details.is_stopped_by_owner => (false, "Reactivated Workload"),
            _ => return None,
        };
        Some(self.update(workload, wrap::stop(is_stopped), what))
    }

    /// The edits to an owner that its Workload follows in place, even while it holds quota.
    pub(super) fn amend(&self, workload: WorkloadView<'_>) -> Plan {
        let (submission, record) = (self.submission, workload.record);
        if submission.prebuilt.is_some() || !submission.wants_queue || record.is_finished() {
            return Plan::default();
        }
        let patch = if record.gates != submission.gates {
            json!({"metadata": {"annotations": {keys::ADMISSION_GATED_BY: submission.gates}}})
        } else if let Some(annotations) = self.new_deadline(workload) {
            json!({"metadata": {"annotations": annotations}})
        } else if let Some(class) = self.new_priority_class(workload) {
            match self.cache.priorities().resolve(Some(class), None) {
                Ok(Priority { value, class }) => {
                    json!({"spec": {"priority": value, "priorityClassRef": class}})
                }
                Err(missing) => {
                    let message = format!("The priority is unchanged: {missing}");
                    return Plan::warning(&submission.object, "ErrWorkloadCompose", message);
                }
            }
        } else {
            return Plan::default();
        };
        Plan::of([self.update(workload, patch, "Updated Workload")])
    }

    /// Work that was let in on the strength of its deadline cannot raise it while it holds quota.
    fn new_deadline(&self, WorkloadView { record, .. }: WorkloadView<'_>) -> Option<Value> {
        let stored = record.active_deadline_seconds;
        let owners =
            self.submission.annotations.get(keys::ACTIVE_DEADLINE).and_then(|it| it.parse().ok());
        let is_raised = stored.is_some_and(|stored| owners.is_none_or(|it| it > stored));
        let is_enforced = is_raised && self.cache.engine().relies_on_time_limit(&record.key);
        let wanted = if is_enforced { stored } else { owners };
        ((wanted, is_enforced) != (stored, record.is_deadline_enforced)).then(|| {
            json!({keys::ACTIVE_DEADLINE: wanted.map(|it| it.to_string()), keys::DEADLINE_ENFORCED: is_enforced.then_some("true")})
        })
    }

    /// Under a reservation, the API allows a change only from one WorkloadPriorityClass to another.
    fn new_priority_class(&self, workload: WorkloadView<'_>) -> Option<&str> {
        let wanted = self.submission.priority_class.as_deref()?;
        let current = workload.details.priority_class.as_ref();
        let current = current.filter(|it| it.kind == PriorityClassKind::WorkloadPriorityClass);
        current.map_or(!workload.is_reserved(), |it| it.name != wanted).then_some(wanted)
    }

    pub(super) fn delete(&self, workload: WorkloadView<'_>) -> Write {
        if workload.details.is_adopted {
            return self.disown(workload);
        }
        let message =
            format!("Deleted Workload {}, which is no longer needed", workload.record.key);
        let write = Write::delete(workload.object(), Urgency::Normal);
        self.with_event(write, "DeletedWorkload", message)
    }

    pub(super) fn discard(&self, workload: WorkloadView<'_>) -> Option<Write> {
        if workload.record.deleting { workload.release() } else { Some(self.delete(workload)) }
    }

    /// Patches the Workload, with an Event on the owner that begins with `what`.
    pub(super) fn update(&self, workload: WorkloadView<'_>, patch: Value, what: &str) -> Write {
        let message = format!("{what}: {}", workload.record.key);
        self.with_event(workload.patch(patch), "UpdatedWorkload", message)
    }

    /// Gives the write a normal Event, on the owner.
    pub(super) fn with_event(&self, write: Write, reason: &str, message: String) -> Write {
        write.about(&self.submission.object).with_events([Event::normal(reason, message)])
    }

    /// Tells the owner why no Workload can be made for it yet.
    pub(super) fn waiting(&self, why: impl Display) -> Plan {
        Plan::warning(&self.submission.object, "ErrWorkloadCompose", format!("Waiting: {why}"))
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
        let pod_sets = self.owner.pod_sets();
        if pod_sets.iter().flatten().any(|it| !it.is_whole) {
            return Plan::of([Write::read(self.submission.object.clone())]);
        }
        let mut pod_sets = match pod_sets.and_then(|pod_sets| self.prepare(pod_sets)) {
            Ok(pod_sets) => pod_sets,
            Err(why) => return self.waiting(why),
        };
        let originals = current.iter().flat_map(|current| &current.details.templates);
        for (pod_set, original) in pod_sets.iter_mut().zip(originals) {
            *pod_set = Arc::new(pod_set.with_overlay(&original.overlay));
        }
        Plan::of([write(&pod_sets)])
    }

    pub(super) fn with_priority(&self, plan: impl FnOnce(Priority) -> Plan) -> Plan {
        let pod_sets = self.owner.pod_sets().unwrap_or_default();
        let pod_class = pod_sets.iter().find_map(|pod_set| pod_set.priority_class.as_deref());
        let workload_class = self.submission.priority_class.as_deref();
        match self.cache.priorities().resolve(workload_class, pod_class) {
            Ok(priority) => plan(priority),
            Err(missing) => self.waiting(missing),
        }
    }
}
