//! Admission fair sharing: what each LocalQueue has used lately, as a decaying average.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use sluice_crds::config::AdmissionFairSharing;
use sluice_crds::{AdmissionFairSharingStatus, LocalQueue, Quantity, ResourceList};

use super::Queueing;
use crate::capacity::Totals;
use crate::model::{LocalQueueId, Name, Names, Usage, after, whole_seconds};

/// Plain units, such as cores and bytes, by resource.
type Units = BTreeMap<Name, f64>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Consumption {
    consumed: Units,
    sampled: Option<Timestamp>,
}

impl Consumption {
    pub(super) fn restore(queue: &LocalQueue) -> Option<Self> {
        let stored = stored_status(queue)?;
        let amounts = stored.consumed_resources.iter();
        let consumed = amounts.map(|(name, it)| (name.as_str().into(), it.to_f64().max(0.0)));
        Some(Self { consumed: consumed.collect(), sampled: Some(stored.last_update.0) })
    }

    /// An idle queue keeps its `lastUpdate`, so that it is not written to.
    pub(crate) fn status(&self, queue: &LocalQueue, now: Timestamp) -> AdmissionFairSharingStatus {
        let quantity = |(name, it): (&Name, &f64)| (name.to_string(), Quantity::from_f64(*it));
        let consumed: ResourceList = self.consumed.iter().map(quantity).collect();
        let unchanged = stored_status(queue).filter(|stored| stored.consumed_resources == consumed);
        let sampled = whole_seconds(self.sampled.unwrap_or(now));
        let last_update = Time(unchanged.map_or(sampled, |stored| stored.last_update.0));
        AdmissionFairSharingStatus { consumed_resources: consumed, last_update }
    }

    fn sample(&mut self, in_use: &Units, now: Timestamp, policy: &AdmissionFairSharing) {
        let last = self.sampled.replace(now);
        let elapsed = last.and_then(|last| Duration::try_from(now.duration_since(last)).ok());
        let alpha = alpha(elapsed.unwrap_or_default(), policy);
        let kept = if policy.usage_half_life_time.is_zero() { 0.0 } else { 1.0 - alpha };
        self.consumed.values_mut().for_each(|amount| *amount *= kept);
        add(&mut self.consumed, in_use, alpha);
    }
}

impl Queueing {
    /// Samples every LocalQueue, once per interval.
    pub(super) fn sample_consumption(&mut self) {
        let Some(policy) = &self.catalog.settings.admission_fair_sharing else { return };
        if self.next_sample.is_some_and(|due| due > self.now) {
            return;
        }
        // The stored usage is kept at startup, so that a restart alone changes nothing.
        if self.next_sample.replace(after(self.now, policy.usage_sampling_interval)).is_some() {
            for id in self.catalog.local_queues.ids_where(|queue| queue.config.is_some()) {
                self.consume(id, &Usage::default());
            }
        }
    }

    /// Samples the LocalQueue, and charges it up front for `admitted`, so that one queue cannot fill
    /// the ClusterQueue between two samples.
    pub(super) fn consume(&mut self, id: LocalQueueId, admitted: &Usage) {
        let Some(policy) = &self.catalog.settings.admission_fair_sharing else { return };
        let (consumption, names) = (&mut self.local_queues[id].consumption, &self.catalog.names);
        let in_use = units(&self.capacity.local_totals(id).admitted.usage, names);
        consumption.sample(&in_use, self.now, policy);
        let share = alpha(policy.usage_sampling_interval, policy);
        add(&mut consumption.consumed, &units(admitted, names), share);
        self.touched.local_queues.insert(id);
        self.rank_local_queue(id);
    }

    /// Tells the pending queue how much the LocalQueue has used, counting reservations that await admission.
    pub(super) fn rank_local_queue(&mut self, id: LocalQueueId) {
        let Some(policy) = &self.catalog.settings.admission_fair_sharing else { return };
        let Some(config) = self.catalog.local_queues[id].config else { return };
        let consumption = &mut self.local_queues[id].consumption;
        if self.started {
            consumption.sampled.get_or_insert(self.now);
        }
        let Totals { reserved, admitted } = self.capacity.local_totals(id);
        let reserved_only = units(&reserved.usage.beyond(&admitted.usage), &self.catalog.names);
        let mut used = consumption.consumed.clone();
        add(&mut used, &reserved_only, alpha(policy.usage_sampling_interval, policy));
        let weight = |name: &str| policy.resource_weights.get(name).unwrap_or(&1.0);
        let weighted = used.iter().map(|(name, amount)| amount * weight(name));
        let sum = weighted.fold(0.0, |sum, amount| sum + amount);
        let usage = if config.weight > 0.0 { sum / config.weight } else { f64::INFINITY };
        self.queues[config.queue].pending_queue.usage.insert(id, usage);
        self.notify(config.queue);
    }
}

fn stored_status(queue: &LocalQueue) -> Option<&AdmissionFairSharingStatus> {
    queue.status.as_ref()?.fair_sharing.as_ref()?.admission_fair_sharing_status.as_ref()
}

/// The weight that a sample gets, when it stands for `elapsed`.
fn alpha(elapsed: Duration, policy: &AdmissionFairSharing) -> f64 {
    if policy.usage_half_life_time.is_zero() {
        return 0.0;
    }
    1.0 - 0.5_f64.powf(elapsed.div_duration_f64(policy.usage_half_life_time))
}

fn units(usage: &Usage, names: &Names) -> Units {
    let mut units = Units::new();
    for (pair, amount) in usage.iter().filter(|&(_, amount)| amount > 0) {
        let name = names.resources.name(pair.resource);
        *units.entry(name.clone()).or_default() += Quantity::from_amount(name, amount).to_f64();
    }
    units
}

fn add(total: &mut Units, amounts: &Units, factor: f64) {
    for (name, amount) in amounts {
        *total.entry(name.clone()).or_default() += amount * factor;
    }
}
