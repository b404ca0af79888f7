//! Keeping each reservation at the size of its real pods.

use std::mem;

use sluice_crds::Admission;

use super::{Entry, Queueing};
use crate::capacity::{
    Concession, Excess, RealPods, RealPodsState, Reservation, Running, SizeVerdict, TooLarge,
    stored_usage,
};
use crate::model::{ObjectKey, Usage, WorkloadId};

impl Entry {
    pub(crate) fn verdict(&self) -> Option<&SizeVerdict> {
        self.real.as_ref()?.verdict.as_ref()
    }

    pub(crate) fn too_large(&self) -> Option<&TooLarge> {
        match self.verdict()? {
            SizeVerdict::TooLarge(too_large) => Some(too_large),
            _ => None,
        }
    }

    /// The admission that the engine goes by: the stored one, or the larger one that is to be stored.
    pub(super) fn accepted(&self) -> Option<&Admission> {
        match self.verdict() {
            Some(SizeVerdict::Grown(admission)) => Some(admission),
            _ => self.record.reservation(),
        }
    }
}

impl Queueing {
    pub(crate) fn set_real_pods(&mut self, key: &ObjectKey, pods: Option<RealPods>) {
        let Some(id) = self.workloads.id(key) else { return };
        let entry = &mut self.workloads[id];
        if entry.real.as_ref().map(|real| &real.pods) == pods.as_ref() {
            return;
        }
        let verdict = entry.real.take().and_then(|it| it.verdict);
        let is_from_before = !self.started;
        entry.real = pods.map(|pods| Box::new(RealPodsState { pods, verdict, is_from_before }));
        if entry.record.reservation().is_some() {
            self.update_state(id);
            self.relink_slices(key);
        }
    }

    /// Judges the reservations whose pods have changed, and those that still wait to grow.
    pub(super) fn resize_reservations(&mut self) {
        let mut due = Vec::from_iter(mem::take(&mut self.to_resize));
        due.retain(|&id| self.workloads.get(id).is_some_and(|it| it.real.is_some()));
        due.sort_by_key(|&id| self.workloads[id].reservation().map(|held| held.since));
        let mut excesses: Vec<_> = due.iter().filter_map(|&id| self.excess(id)).collect();
        let mut waiting = Vec::new();
        for id in due {
            let (verdict, must_wait) = match self.running(id) {
                Some(running) => running.judge(&excesses),
                None => (self.workloads[id].real.as_ref().and_then(|real| real.standing()), false),
            };
            if self.set_size_verdict(id, verdict) {
                excesses.retain(|excess| excess.id != id);
                // The verdict may have ended a slice's hold.
                for excess in &mut excesses {
                    excess.is_promised = self.workloads[excess.id].promised_to.is_some();
                }
                excesses.extend(self.excess(id));
            }
            waiting.extend(must_wait.then_some(id));
        }
        let mut stalled = waiting.iter().filter_map(|&id| self.running(id)?.stalled()).collect();
        while let Some(concession) = self.capacity.next_concession(&self.catalog, &mut stalled) {
            let (id, verdict) = match concession {
                Concession::Shrink(id, least) => (id, Some(SizeVerdict::Shrunk(least))),
                Concession::End(id) => (id, self.running(id).map(|running| running.too_large())),
            };
            self.set_size_verdict(id, verdict);
        }
        self.to_resize = waiting.into_iter().chain(excesses.iter().map(|it| it.id)).collect();
    }

    /// Returns whether the verdict changed.
    pub(super) fn set_size_verdict(
        &mut self,
        id: WorkloadId,
        verdict: Option<SizeVerdict>,
    ) -> bool {
        let real = self.workloads[id].real.as_mut().filter(|real| real.verdict != verdict);
        let Some(real) = real else { return false };
        real.verdict = verdict;
        self.update_state(id);
        self.relink_slices(&self.workloads[id].record.key.clone());
        true
    }

    pub(super) fn running(&self, id: WorkloadId) -> Option<Running<'_>> {
        let Self { ref catalog, ref capacity, now, .. } = *self;
        let entry = &self.workloads[id];
        let held = entry.reservation().filter(|held| held.admitted && held.is_sound())?;
        let (record, real, accepted) = (&entry.record, entry.real.as_ref()?, entry.accepted()?);
        let is_promised = entry.promised_to.is_some();
        Some(Running { catalog, capacity, now, id, record, held, is_promised, accepted, real })
    }

    fn excess(&self, id: WorkloadId) -> Option<Excess> {
        let entry @ Entry { record, promised_to, .. } = &self.workloads[id];
        let Reservation { queue, ref usage, .. } = *entry.reservation()?;
        let usage = usage.beyond(&stored_usage(&self.catalog.names, record, entry.accepted()?));
        let (identity, is_promised) = (record.identity.clone(), promised_to.is_some());
        (usage != Usage::default()).then_some(Excess { id, queue, identity, is_promised, usage })
    }
}
