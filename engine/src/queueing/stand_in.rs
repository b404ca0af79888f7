//! Pods that were allowed to run, and that no reservation covers any more.
//!
//! They are charged to a stand-in Workload that exists only here. It counts as usage and not as a
//! Workload, and is never evicted. A preemptor waits for it if its pods are on their way out.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use sluice_crds::{
    Admission, PodSet, PodSetAssignment, Quantity, Submitter, Workload, WorkloadSpec,
};

use super::Requests;
use crate::capacity::limits::Identity;
use crate::{Engine, Name, ObjectKey, WorkloadRecord};

#[derive(Clone, Debug, Default)]
pub struct Leftover {
    /// The Workload that let them run. Its admission, if it still has one, says where they count.
    pub workload: Option<ObjectKey>,
    /// Read from the pods, and used where that admission is gone.
    pub local_queue: Name,
    pub node_selector: BTreeMap<String, String>,
    pub submitter: Option<Submitter>,
    pub pod_sets: BTreeMap<Name, Requests>,
    /// Set if they are being stopped.
    pub leaving_since: Option<Timestamp>,
}

/// What sets the record of a stand-in apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LeftoverMark {
    pub(crate) leaving_since: Option<Timestamp>,
}

impl Engine {
    /// `key` is the caller's to choose, in the pods' namespace. No real Workload may have it.
    pub fn set_leftover(&mut self, key: &ObjectKey, leftover: Option<&Leftover>) {
        let Some(mut record) = leftover.and_then(|leftover| self.stand_in(key, leftover)) else {
            return self.remove_workload(key);
        };
        if let Some(old) = self.workload(key) {
            if let Some(mark) = &mut record.leftover {
                let earlier = old.leftover.and_then(|old| old.leaving_since);
                mark.leaving_since = mark.leaving_since.map(|now| earlier.unwrap_or(now));
            }
            if old.status.admission == record.status.admission && old.leftover == record.leftover {
                return;
            }
            record.version = format!("{}", old.version.parse::<u64>().unwrap_or(0) + 1).into();
        }
        self.set_workload(record);
    }

    /// Lets a waiting Workload count what is charged for the `leftover` pods that its owner has
    /// adopted as paid, just as a slice counts what its predecessor holds.
    pub fn set_adopted(&mut self, key: &ObjectKey, leftover: Option<&ObjectKey>) {
        let Some(&id) = self.workload_ids.get(key) else {
            return;
        };
        let entry = &mut self.workloads[id];
        if entry.record.replaces.is_some() || entry.adopted.as_deref() == leftover {
            return;
        }
        if let Some(old) = std::mem::replace(&mut entry.adopted, leftover.cloned().map(Box::new)) {
            self.unindex_slice(id, &old);
        }
        self.index_slice(id);
        self.recharge(id);
    }

    /// `None` if there is no queue to charge.
    fn stand_in(&self, key: &ObjectKey, leftover: &Leftover) -> Option<WorkloadRecord> {
        let source = leftover.workload.as_ref().and_then(|key| self.workload(key));
        // A stand-in whose Workload has gone keeps what it copied from that Workload.
        let source = [source, self.workload(key)].into_iter().flatten();
        let source = source.filter_map(|record| Some((record, record.reservation()?))).next();
        let queue = match source {
            Some((_, admission)) => *self.queue_ids.get(admission.cluster_queue.as_deref()?)?,
            None => {
                let local = self.local_queue_ids.get(&key.sibling(&leftover.local_queue))?;
                self.local_queues[*local].config?.queue
            }
        };
        let given = source.map_or(&[][..], |(_, admission)| &admission.pod_set_assignments);
        let assign = |(name, requests): (&Name, &Requests)| {
            let given = given.iter().find(|it| it.name == **name).or(given.first());
            let mut assignment = PodSetAssignment {
                name: name.to_string(),
                count: Some(requests.pods),
                ..PodSetAssignment::default()
            };
            let flavors = given.map(|it| it.flavors.clone()).unwrap_or_default();
            for (resource, amount) in requests.with_pods() {
                if let Some(pair) =
                    self.pair_for(queue, &flavors, &leftover.node_selector, resource)
                {
                    let flavor = self.names.flavors.name(pair.flavor).to_string();
                    let quantity = Quantity::from_amount(resource, amount);
                    assignment.flavors.insert(resource.to_owned(), flavor);
                    assignment.resource_usage.insert(resource.to_owned(), quantity);
                }
            }
            assignment
        };
        let admission = Admission {
            cluster_queue: Some(self.queues[queue].name.to_string()),
            pod_set_assignments: leftover.pod_sets.iter().map(assign).collect(),
        };
        let pod_sets = leftover.pod_sets.iter().map(|(name, requests)| PodSet {
            name: name.to_string(),
            count: requests.pods,
            ..PodSet::default()
        });
        let spec = WorkloadSpec { pod_sets: pod_sets.collect(), ..WorkloadSpec::default() };
        let source = source.map(|(record, _)| record);
        let identity = || Arc::new(Identity::of(leftover.submitter.clone(), &key.namespace));
        Some(WorkloadRecord {
            key: key.clone(),
            queue_name: source.map_or(&leftover.local_queue, |it| &it.queue_name).clone(),
            priority: source.map_or(0, |it| it.priority),
            identity: source.map_or_else(identity, |it| it.identity.clone()),
            leftover: Some(LeftoverMark { leaving_since: leftover.leaving_since }),
            ..self.admitted_stand_in(Workload::new("", spec), admission)
        })
    }
}
