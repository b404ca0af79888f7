//! From the conditions of a request to the state of its check.

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use sluice_crds::{
    AdmissionCheckState, CheckState, PodSetUpdate, ProvisioningRequestConfigSpec,
    ProvisioningRetryStrategy, WorkloadStatus,
};
use sluice_engine::UNCOUNTED_RETRY;

use super::{Order, ProvisioningRequest};

/// An autoscaler that knows the class accepts a request within a few of its ten-second rounds.
const PATIENCE: SignedDuration = SignedDuration::from_mins(5);
const CONSUMED_REQUEST: &str = "autoscaling.x-k8s.io/consume-provisioning-request";
const CLASS_NAME: &str = "autoscaling.x-k8s.io/provisioning-class-name";

/// When a request that has no answer yet is given up.
pub(crate) fn unanswered_at(request: &ProvisioningRequest) -> Option<Timestamp> {
    let created = request
        .metadata
        .creation_timestamp
        .as_ref()
        .filter(|_| request.status.conditions.is_empty())?;
    created.0.checked_add(PATIENCE).ok()
}

/// When a Workload is given up whose checks are all `Ready`, and whose pods have found no places.
pub(crate) fn unplaced_at(status: &WorkloadStatus) -> Option<Timestamp> {
    let checks = &status.admission_checks;
    let awaits_places =
        status.admission.as_ref()?.pod_set_assignments.iter().any(|it| it.awaits_places());
    let since = checks
        .iter()
        .map(|it| it.last_transition_time.0)
        .max()
        .filter(|_| awaits_places && checks.iter().all(|it| it.state == CheckState::Ready))?;
    let are_nodes_coming = checks
        .iter()
        .flat_map(|it| &it.pod_set_updates)
        .any(|it| it.annotations.contains_key(CONSUMED_REQUEST));
    since.checked_add(SignedDuration::from_mins(if are_nodes_coming { 30 } else { 1 })).ok()
}

/// Frees the quota for a while. It is never the last attempt, so the work goes on when the cause is mended.
pub(crate) fn make_way(check: &AdmissionCheckState, why: &str) -> AdmissionCheckState {
    AdmissionCheckState {
        state: CheckState::Retry,
        message: format!("{UNCOUNTED_RETRY} {why}"),
        requeue_after_seconds: PATIENCE.as_secs().try_into().ok(),
        pod_set_updates: Vec::new(),
        ..check.clone()
    }
}

/// `None` leaves the check as it is. `order` is absent once the check is `Ready`.
pub(crate) fn answer(
    check: &AdmissionCheckState,
    (attempt, request): (i32, &ProvisioningRequest),
    order: Option<&Order>,
    config: &ProvisioningRequestConfigSpec,
    is_admitted: bool,
    now: Timestamp,
) -> Option<AdmissionCheckState> {
    let condition = |kind: &str| request.status.conditions.iter().find(|it| it.r#type == kind);
    let holds =
        |kind| condition(kind).filter(|it| it.status == "True").map(|it| it.message.clone());
    let with = |state, message| AdmissionCheckState {
        state,
        message,
        pod_set_updates: Vec::new(),
        ..check.clone()
    };
    let retry = |message| AdmissionCheckState {
        requeue_after_seconds: Some(backoff(config.retry_strategy, check.retry_count.unwrap_or(0))),
        ..with(CheckState::Retry, message)
    };
    let fail = |what: &str, why: String| match attempt <= config.retry_strategy.backoff_limit_count
    {
        true => retry(format!("Retrying after {what}: {why}")),
        false => with(CheckState::Rejected, why),
    };
    let name = request.name_any();
    if let Some(why) = holds("Failed") {
        Some(fail("failure", why))
    } else if let Some(why) = holds("CapacityRevoked") {
        Some(with(CheckState::Rejected, why))
    } else if let Some(why) = holds("BookingExpired") {
        (!is_admitted).then(|| fail("booking expired", why))
    } else if let Some(message) = holds("Provisioned") {
        Some(AdmissionCheckState {
            pod_set_updates: updates(order?, request, config),
            ..with(CheckState::Ready, message)
        })
    } else if check.state == CheckState::Ready {
        None
    } else if unanswered_at(request).is_some_and(|due| due <= now) {
        Some(make_way(
            check,
            &format!("no autoscaler has accepted ProvisioningRequest {name} within {PATIENCE:#}"),
        ))
    } else {
        let said = condition("Provisioned").or(condition("Accepted")).map(|it| it.message.clone());
        let class = &request.spec.provisioning_class_name;
        let silence = || {
            format!("No autoscaler has accepted ProvisioningRequest {name}, of class {class}, yet")
        };
        Some(with(CheckState::Pending, said.unwrap_or_else(silence)))
    }
}

fn backoff(strategy: ProvisioningRetryStrategy, retries: i32) -> i32 {
    let factor = 2_i32.saturating_pow(retries.try_into().unwrap_or(0));
    strategy.backoff_base_seconds.saturating_mul(factor).min(strategy.backoff_max_seconds).max(0)
}

fn updates(
    order: &Order,
    request: &ProvisioningRequest,
    config: &ProvisioningRequestConfigSpec,
) -> Vec<PodSetUpdate> {
    let details = &request.status.provisioning_class_details;
    let entries = config.pod_set_updates.iter().flat_map(|it| &it.node_selector);
    let update = PodSetUpdate {
        annotations: [
            (CONSUMED_REQUEST.into(), request.name_any()),
            (CLASS_NAME.into(), request.spec.provisioning_class_name.clone()),
        ]
        .into(),
        node_selector: entries
            .filter_map(|it| {
                Some((
                    it.key.clone(),
                    details.get(&it.value_from_provisioning_class_detail)?.clone(),
                ))
            })
            .collect(),
        ..PodSetUpdate::default()
    };
    order.members.iter().map(|name| PodSetUpdate { name: name.clone(), ..update.clone() }).collect()
}
