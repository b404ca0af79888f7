//! Tells the accounts what is reserved.

use sluice_crds::{UsageRecord, keys};

use super::{Entry, Queueing};
use crate::accounting::{Accounting, Counting, Holder};
use crate::capacity::{Reservation, ReservationPhase, stored_usage};
use crate::model::WorkloadId;

impl Queueing {
    pub(crate) fn accounting(&self) -> &Accounting {
        &self.accounting
    }

    pub(crate) fn accounting_mut(&mut self) -> &mut Accounting {
        &mut self.accounting
    }

    /// An edit or a deletion can give a budget room again.
    pub(crate) fn set_usage_record(&mut self, name: &str, record: Option<UsageRecord>) {
        let queue = self.accounting.queue_of(name).and_then(|it| self.catalog.queues.id(it));
        self.accounting.set_record(name, record);
        if let Some(queue) = queue
            .filter(|&it| self.catalog.queues[it].policy.as_ref().is_some_and(|it| it.has_budget))
        {
            self.wake(queue);
        }
    }

    /// Also counts what the stored Workloads show to have been held while nobody counted.
    pub(crate) fn begin_counting(&mut self, mode: Counting) {
        if !self.accounting.begin(mode) {
            return;
        }
        let names = &mut self.catalog.names;
        for (_, entry @ Entry { record, .. }) in
            self.workloads.iter().filter(|(_, it)| !it.record.is_unseen())
        {
            let (namespace, who) = (&record.key.namespace, &record.identity);
            if let Some(held) = entry
                .reservation()
                .filter(|it| is_counted(it) && !self.catalog.queues[it.queue].name.is_empty())
            {
                let holder =
                    Holder { queue: &self.catalog.queues[held.queue].name, namespace, who };
                let since = record.leftover.map_or(Some(held.since), |mark| mark.left_at);
                since.into_iter().for_each(|since| {
                    self.accounting.add_past(holder, &held.usage, names, (since, None))
                });
                self.accounting.charge(holder, &held.usage, names, 1);
            } else if let Some(admission) = record.reservation()
                && let (Some(since), finished @ Some(_)) =
                    (record.true_since(keys::QUOTA_RESERVED), record.true_since(keys::FINISHED))
                && let Some(queue) = admission.cluster_queue.as_deref()
            {
                for (resource, flavor) in
                    admission.pod_set_assignments.iter().flat_map(|it| &it.flavors)
                {
                    names.intern_pair(flavor, resource);
                }
                let usage = stored_usage(names, record, admission);
                self.accounting.add_past(
                    Holder { queue: &queue.into(), namespace, who },
                    &usage,
                    names,
                    (since, finished),
                );
            }
        }
        self.accounting.plan_writes();
    }

    pub(super) fn count_usage(&mut self, id: WorkloadId, held: &Reservation, sign: i32) {
        let (record, queue) = (&self.workloads[id].record, &self.catalog.queues[held.queue].name);
        if is_counted(held) && !record.is_unseen() && !queue.is_empty() {
            let holder = Holder { queue, namespace: &record.key.namespace, who: &held.identity };
            self.accounting.charge(holder, &held.usage, &self.catalog.names, sign);
        }
    }
}

/// An admission counts once it is stored, which a standby sees too.
fn is_counted(held: &Reservation) -> bool {
    matches!(held.phase, ReservationPhase::Confirmed | ReservationPhase::Unverified)
}
