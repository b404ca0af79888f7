//! Whether a Workload without a reservation may be tried, and where in the pending queue it goes.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use by_address::ByAddress;
use kube::core::{Selector, SelectorExt};
use sluice_crds::{StopPolicy, keys};

use super::pending_queue::{ClassKey, Timing};
use super::{Entry, QueueState, Queueing, Rank, View};
use crate::catalog::{Catalog, TopologyUse};
use crate::model::{
    Demand, Length, PROTECTED, QueueId, Wait, WorkloadId, WorkloadRecord, false_condition,
};

/// Where a Workload without a reservation belongs. The reason is absent where its status has one.
pub(super) enum Eligibility {
    Excluded(Option<Wait>),
    Deferred(QueueId, Option<Wait>),
    Eligible(QueueId),
}

impl<'a> View<'a> {
    /// Where the Workload waits and for what, if it is in a pending queue with a valid demand.
    pub(crate) fn waiting(self, entry: &'a Entry) -> Option<(QueueId, &'a Rank, &'a Arc<Demand>)> {
        let QueueState::Waiting { queue, class, ref rank } = entry.queue_state else { return None };
        Some((queue, rank, self.queues[queue].pending_queue.class(class).demand.as_ref().ok()?))
    }

    pub(super) fn eligibility(&self, entry: &Entry) -> Eligibility {
        let record = &entry.record;
        let conditions = &record.status.conditions;
        let lacks_pods = record.is_true(keys::WAITING_FOR_REPLACEMENT_PODS);

        let has_ended = record.deleting || record.is_finished();
        if !record.active || has_ended || record.is_on_hold() || lacks_pods {
            return Eligibility::Excluded(None);
        }
        if let Some(gates) = &record.gates {
            return Eligibility::Excluded(Some(Wait::Gated(gates.clone())));
        }
        let name = || record.queue_name.clone();
        let queue = match self.catalog.local_queues[entry.local_queue].config {
            None if record.queue_name.is_empty() => {
                return Eligibility::Excluded(Some(Wait::NoQueueName));
            }
            None => return Eligibility::Excluded(Some(Wait::NoLocalQueue(name()))),
            Some(config) if config.stop_policy != StopPolicy::None => {
                return Eligibility::Excluded(Some(Wait::LocalQueueStopped(name())));
            }
            Some(config) => config.queue,
        };
        let settings = &self.catalog.queues[queue];
        let selector = settings.config.as_ref().and_then(|it| it.namespaces.as_ref());
        let labels = self.catalog.namespace_labels.get(&record.key.namespace);
        let selects = |it: &Selector| it.selects_all() || labels.is_some_and(|all| it.matches(all));

        if false_condition(conditions, keys::REQUEUED).is_some()
            || record.is_true(keys::DEACTIVATION_TARGET)
            || record.requeue_at().is_some_and(|due| due > self.now)
        {
            Eligibility::Deferred(queue, None)
        } else if self.lacks_base(entry, queue) {
            Eligibility::Deferred(queue, Some(Wait::Stranded))
        } else if let Some(check) = record.failed_check() {
            Eligibility::Deferred(queue, Some(Wait::CheckFailed(check.name.clone())))
        } else if let Some(message) = self.refusal(entry) {
            Eligibility::Deferred(queue, Some(Wait::Refused(message.clone())))
        } else if !selector.is_some_and(selects) {
            Eligibility::Deferred(queue, Some(Wait::NamespaceNotSelected))
        } else if let Some(wait) = self
            .catalog
            .pod_defaults
            .devices
            .shortage(record)
            .filter(|_| !self.catalog.provisions(queue, None))
        {
            Eligibility::Deferred(queue, Some(wait))
        } else if let Some(why) =
            settings.policy.as_ref().and_then(|it| it.objection(&settings.name, record))
        {
            Eligibility::Deferred(queue, Some(Wait::AbovePolicy(why)))
        } else {
            Eligibility::Eligible(queue)
        }
    }

    pub(crate) fn wait_message(self, entry: &Entry, wait: &Wait) -> String {
        let message = wait.message(&self.catalog.names);
        if self.is_protected(entry) { format!("{PROTECTED}{message}") } else { message }
    }

    /// Why the Workload waits. Absent where its status has the reason.
    pub(crate) fn wait(&self, entry: &Entry) -> Option<Wait> {
        let (id, verdict) = match (&entry.queue_state, self.eligibility(entry)) {
            (QueueState::Reserved(_), _) | (_, Eligibility::Deferred(_, None)) => return None,
            (_, Eligibility::Excluded(wait)) => return wait,
            (_, Eligibility::Deferred(queue, wait)) => (queue, wait),
            (QueueState::Waiting { queue, class, .. }, _) => {
                (*queue, self.queues[*queue].pending_queue.class(*class).verdict().cloned())
            }
            (_, Eligibility::Eligible(queue)) => (queue, None),
        };
        let verdict = match verdict {
            Some(Wait::Unassignable(causes)) if entry.chain.is_too_long() => {
                Some(Wait::ChainCut(causes))
            }
            other => other,
        };
        let queue = &self.catalog.queues[id];
        queue.inactive_wait().or(verdict).or_else(|| Some(Wait::Behind(queue.name.clone())))
    }
}

impl Queueing {
    /// All that counts as pending in the queue, whether or not it may be tried yet, in the queue's order.
    pub(crate) fn pending_in(&self, queue: QueueId) -> Vec<&WorkloadRecord> {
        let (state, settings) = (&self.queues[queue], &self.catalog.queues[queue]);
        let members = settings.local_queues.iter().flat_map(|&id| &self.local_queues[id].members);
        let mut all = Vec::from_iter(members.filter_map(|&id| {
            let Entry { record, queue_state, local_queue, hold, .. } = &self.workloads[id];
            let rank = match queue_state {
                QueueState::Waiting { rank, .. } => rank.clone(),
                QueueState::Deferred(_) => Rank {
                    is_sticky: Reverse(false),
                    priority: Reverse(record.priority),
                    seconds: 0,
                    since: record.queued_since(&self.catalog.settings),
                    uid: record.uid.clone(),
                    workload: id,
                },
                QueueState::Idle | QueueState::Reserved(_) => return None,
            };
            let usage = settings.orders_by_usage().then(|| state.pending_queue.usage(*local_queue));
            Some((usage.unwrap_or(0.0), (hold.is_none(), rank), record))
        }));
        all.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)));
        all.into_iter().map(|(.., record)| record).collect()
    }

    /// Leaves a Workload that is already at the right rank in the pending queue, with the verdict on its class.
    pub(super) fn enqueue(&mut self, id: WorkloadId, queue: QueueId) {
        let entry = &self.workloads[id];
        if matches!(entry.queue_state, QueueState::Waiting { queue: at, .. } if at != queue) {
            self.end_preempting(id);
        } else if entry.hold.as_ref().is_some_and(|hold| hold.until <= self.now) {
            self.end_hold(id);
        }
        let Entry { record, local_queue, queue_state, hold, chain, .. } = &self.workloads[id];
        let base = self.view().base(&self.workloads[id], queue);
        let limits = self.catalog.queues[queue].applied_limits(&record.identity).map(Arc::new);
        let settings = &self.catalog.queues[queue];
        let (backfills, is_in_front) =
            (settings.protect_after().is_some(), self.queues[queue].front.has(id));
        let reads_length = settings.reads_lengths();
        let length = reads_length.then(|| self.view().length(&self.workloads[id], queue));
        let key = ClassKey {
            timing: length.map(|length| {
                let is_predicted = matches!(length, Length::Predicted(_) | Length::Unknown);
                Box::new(Timing {
                    length,
                    user: is_predicted.then(|| record.user().into()),
                    backfills,
                })
            }),
            limits: limits.clone(),
            shape: ByAddress(record.shape.clone()),
            priority: record.priority,
            local_queue: *local_queue,
            has_own_sub_queue: self.catalog.queues[queue].orders_by_usage(),
            only_member: (hold.is_some() || base.is_some() || chain.is_too_long() || is_in_front)
                .then_some(id),
        };
        let rank = Rank {
            is_sticky: Reverse(self.queues[queue].sticky == Some(id)),
            priority: Reverse(record.priority),
            seconds: length.filter(|_| backfills && !is_in_front).map_or(0, |it| {
                it.expected().unwrap_or(Duration::MAX).as_secs().try_into().unwrap_or(u32::MAX)
            }),
            since: record.queued_since(&self.catalog.settings),
            uid: record.uid.clone(),
            workload: id,
        };
        if let QueueState::Waiting { queue: at, class, rank: held } = queue_state
            && (*at, held) == (queue, &rank)
            && let class = self.queues[queue].pending_queue.class(*class)
            && class.key == key
            && class.demand.iter().all(|demand| demand.base == base)
        {
            return;
        }
        self.leave_state(id);
        let record = &self.workloads[id].record;
        let Catalog { pod_defaults, names, queues, settings, .. } = &mut self.catalog;
        let demand = || {
            let demand = Demand::new(record, base, limits, pod_defaults, &mut names.resources)?;
            let demand = Demand { may_shrink: settings.features.admits_partially, ..demand };
            Ok(match queues[queue].topology {
                TopologyUse::None => demand,
                _ => demand.with_node_sizes(
                    &record.key.namespace,
                    pod_defaults,
                    &mut names.resources,
                ),
            })
        };
        let class = self.queues[queue].pending_queue.insert(key, rank.clone(), demand);
        self.enter_state(id, QueueState::Waiting { queue, class, rank });
    }
}
