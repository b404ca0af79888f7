//! AdmissionChecks: outside controllers that must agree before a reservation becomes an admission.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use sluice_crds::{
    AdmissionCheckState, AdmissionCheckStrategyRule, CheckState, WorkloadStatus, keys,
};

use super::{Draft, Event, Urgency};
use crate::model::{ADMISSION_CHECK, QueueId, after, seconds, whole_seconds};

/// What the message of a `Retry` begins with if nothing has failed, so that it uses up no attempt.
pub const UNCOUNTED_RETRY: &str = "Making way for other work, since";

impl Draft<'_> {
    /// Lists the checks that apply: those on any assigned flavor, or before a reservation, those
    /// that will apply whichever flavor is assigned.
    pub(super) fn list_checks(&mut self, queue: QueueId) {
        let Some(config) = &self.catalog.queues[queue].config else { return };
        let offered = config.spec.resource_groups.iter().flat_map(|group| &group.flavors);
        let applies = |AdmissionCheckStrategyRule { on_flavors, .. }: &&_| {
            let covers = |flavor: &String| on_flavors.is_empty() || on_flavors.contains(flavor);
            match self.status.admission.as_ref().map(|admission| &admission.pod_set_assignments) {
                Some(given) => given.iter().flat_map(|set| set.flavors.values()).any(covers),
                None => offered.clone().all(|flavor| covers(&flavor.name)),
            }
        };
        let mut names = Vec::from_iter(config.checks().filter(applies).map(|rule| &rule.name));
        names.sort();
        let stored = &self.status.admission_checks;
        if stored.len() == names.len() && stored.iter().all(|check| names.contains(&&check.name)) {
            return;
        }
        let state = |name: &String| {
            let known = stored.iter().find(|check| check.name == *name);
            known.cloned().unwrap_or_else(|| pending(name, "", self.view.now))
        };
        self.status.admission_checks = names.into_iter().map(state).collect();
        if self.status.admission.is_some() {
            self.raise_urgency(Urgency::Normal);
        }
    }

    /// Acts on what the checks of a reserved Workload say.
    pub(super) fn apply_checks(&mut self) {
        let describe = |state| {
            let checks = self.status.admission_checks.iter().filter(|check| check.state == state);
            Vec::from_iter(checks.map(|it| format!("{} ({})", it.name, it.message))).join(", ")
        };
        let (rejected, retried) = (describe(CheckState::Rejected), describe(CheckState::Retry));
        if !rejected.is_empty() {
            let message = format!("Rejected by AdmissionCheck {rejected}");
            self.events.push(Event::warning("AdmissionCheckRejected", &message));
            self.deactivate(ADMISSION_CHECK, &message);
        } else if !retried.is_empty() {
            self.evict(ADMISSION_CHECK, "", &format!("AdmissionCheck {retried} asked for a retry"));
        } else {
            self.admit_if_cleared();
        }
    }

    pub(super) fn admit_if_cleared(&mut self) {
        let WorkloadStatus { admission, admission_checks, .. } = &self.status;
        let mut given = admission.iter().flat_map(|admission| &admission.pod_set_assignments);
        let is_cleared = admission_checks.iter().all(|check| check.state == CheckState::Ready)
            && given.all(|it| !it.awaits_places());
        if is_cleared && !self.is_true(keys::ADMITTED) {
            self.admit();
        }
    }

    /// A check's state applies only to the reservation that is ending.
    pub(super) fn reset_checks(&mut self) {
        self.postpone_for_retry();
        let checks = self.status.admission_checks.iter_mut();
        for check in checks.filter(|check| check.state != CheckState::Pending) {
            let AdmissionCheckState { state, requeue_after_seconds, .. } = *check;
            let is_counted = !check.message.starts_with(UNCOUNTED_RETRY);
            let retries = check.retry_count.unwrap_or(0).saturating_add(is_counted.into());
            let retry_count = (state == CheckState::Retry).then_some(retries);
            let message = format!("Reset to Pending after eviction. Previously: {state:?}");
            let reset = pending(&check.name, &message, self.view.now);
            *check = AdmissionCheckState { requeue_after_seconds, retry_count, ..reset };
        }
    }

    fn postpone_for_retry(&mut self) {
        let retried =
            self.status.admission_checks.iter().filter(|check| check.state == CheckState::Retry);
        let times = retried.filter_map(|check| {
            Some(after(check.last_transition_time.0, seconds(check.requeue_after_seconds?)))
        });
        if let Some(latest) = times.max() {
            let requeue_at = &mut self.status.requeue_state.get_or_insert_default().requeue_at;
            *requeue_at = requeue_at.take().max(Some(Time(latest)));
        }
    }
}

fn pending(name: &str, message: &str, now: Timestamp) -> AdmissionCheckState {
    AdmissionCheckState {
        name: name.to_owned(),
        state: CheckState::Pending,
        last_transition_time: Time(whole_seconds(now)),
        message: message.to_owned(),
        requeue_after_seconds: None,
        retry_count: None,
        pod_set_updates: Vec::new(),
    }
}
