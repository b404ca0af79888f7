//! Quota that is in use with no Workload to show for it: by pods that no reservation covers any more,
//! or by Workloads that the caller may not read.
//!
//! It is charged to a stand-in Workload that exists only here. One for pods counts as usage and not as a
//! Workload, and is never evicted. A preemptor waits for it if its pods are on their way out.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use sluice_crds::{
    Admission, ClusterQueue, PodSet, Submitter, Workload, WorkloadSpec, WorkloadStatus, keys,
};

use super::{Entry, Queueing};
use crate::capacity::pair_for;
use crate::model::{
    ConditionSetter, Identity, LeftoverMark, Name, ObjectKey, Requests, WorkloadRecord,
    pod_set_assignment, stored_amount,
};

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

impl Queueing {
    pub(crate) fn set_leftover(&mut self, key: &ObjectKey, leftover: Option<&Leftover>) {
        let Some(mut record) = leftover.and_then(|leftover| self.stand_in(key, leftover)) else {
            return self.remove_workload(key);
        };
        if let Some(Entry { record: old, .. }) = self.workloads.find(key) {
            if let Some(mark) = &mut record.leftover {
                let earlier = old.leftover.and_then(|old| old.leaving_since);
                mark.left_at = old.leftover.and_then(|old| old.left_at);
                mark.leaving_since = mark.leaving_since.map(|now| earlier.unwrap_or(now));
            }
            if old.status.admission == record.status.admission && old.leftover == record.leftover {
                return;
            }
            record.version = format!("{}", old.version.parse::<u64>().unwrap_or(0) + 1).into();
        }
        self.set_workload(record);
    }

    pub(crate) fn set_adopted(&mut self, key: &ObjectKey, leftover: Option<&ObjectKey>) {
        let Some(id) = self.workloads.id(key) else { return };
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

    pub(crate) fn charge_unseen(&mut self, queue: &ClusterQueue, has_every_workload: bool) {
        let name = queue.metadata.name.clone().unwrap_or_default();
        let id = self.queue_id(&name);
        let pending = &mut self.queues[id].pending;
        let reported = queue.status.iter().filter(|_| !has_every_workload);
        *pending = reported.map(|status| status.pending_workloads).fold(*pending, i32::max);
        let (names, seen) = (&mut self.catalog.names, &self.capacity.totals(id).reserved.usage);
        let mut pod_set_assignments = Vec::new();
        for flavor in queue.status.iter().flat_map(|status| &status.flavors_reservation) {
            let rest = Vec::from_iter(flavor.resources.iter().map(|usage| {
                let pair = names.intern_pair(&flavor.name, &usage.name);
                (pair, (stored_amount(&usage.name, usage.total) - seen.get(pair)).max(0))
            }));
            pod_set_assignments.push(pod_set_assignment("", 0, rest.into_iter(), names));
        }
        let admission = Admission { cluster_queue: Some(name.clone()), pod_set_assignments };
        let stand_in =
            admitted_stand_in(Workload::new(&name, Default::default()), admission, self.now);
        let leftover =
            has_every_workload.then_some(LeftoverMark { leaving_since: None, left_at: None });
        self.set_workload(WorkloadRecord { priority: i32::MAX, leftover, ..stand_in });
    }

    /// `None` if there is no queue to charge.
    fn stand_in(&self, key: &ObjectKey, leftover: &Leftover) -> Option<WorkloadRecord> {
        // A stand-in whose Workload has gone keeps what it copied from that Workload.
        let mut sources =
            leftover.workload.iter().chain([key]).filter_map(|it| self.workloads.find(it));
        let source = sources.find_map(|it| Some((&it.record, it.record.reservation()?)));
        let catalog = &self.catalog;
        let local_queue = || catalog.local_queues.id(&key.sibling(&leftover.local_queue));
        let queue = match source {
            Some((_, admission)) => catalog.queues.id(admission.cluster_queue.as_deref()?)?,
            None => catalog.queue_of(local_queue()?)?,
        };
        let given = source.map_or(&[][..], |(_, admission)| &admission.pod_set_assignments);
        let assign = |(name, requests): (&Name, &Requests)| {
            let given = given.iter().find(|it| it.name == **name).or(given.first());
            let flavors = given.map(|it| it.flavors.clone()).unwrap_or_default();
            let selector = Some(&leftover.node_selector);
            let usage = requests.with_pods().filter_map(|(resource, amount)| {
                Some((pair_for(catalog, queue, &flavors, selector, resource)?, amount))
            });
            pod_set_assignment(name, requests.pods, usage, &catalog.names)
        };
        let admission = Admission {
            cluster_queue: Some(self.catalog.queues[queue].name.to_string()),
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
            leftover: Some(LeftoverMark {
                leaving_since: leftover.leaving_since,
                left_at: source.and_then(|it| it.true_since(keys::FINISHED)),
            }),
            ..admitted_stand_in(Workload::new("", spec), admission, self.now)
        })
    }
}

/// The record of a Workload that is stored nowhere, and is only there to be charged.
fn admitted_stand_in(workload: Workload, admission: Admission, now: Timestamp) -> WorkloadRecord {
    let mut status =
        WorkloadStatus { admission: Some(admission.into()), ..WorkloadStatus::default() };
    for kind in [keys::QUOTA_RESERVED, keys::ADMITTED, keys::PODS_READY] {
        ConditionSetter { now, generation: None }.set(&mut status.conditions, kind, true, kind, "");
    }
    let record = WorkloadRecord::new(Workload { status: Some(status), ..workload });
    WorkloadRecord { active: true, ..record }
}
