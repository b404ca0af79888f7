//! What a Workload's own status says, which is all that some users may read.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Serialize;
use sluice_crds::{CheckState, keys};

use super::Explanation;
use crate::model::{ON_HOLD, WorkloadRecord, false_condition};
use crate::queueing::preemptor_uid;

/// The states that kueuectl shows.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display, strum::EnumString,
)]
#[strum(ascii_case_insensitive)]
#[non_exhaustive]
pub enum State {
    #[default]
    Pending,
    QuotaReserved,
    Admitted,
    Finished,
}

impl WorkloadRecord {
    pub fn state(&self) -> State {
        if self.is_finished() {
            State::Finished
        } else if self.true_condition(keys::ADMITTED).is_some() {
            State::Admitted
        } else if self.reservation().is_some() {
            State::QuotaReserved
        } else {
            State::Pending
        }
    }
}

/// A cause, its message and what would end it.
type StatusReason = (Option<&'static str>, String, Option<String>);

impl Explanation {
    pub fn of_status(record: &WorkloadRecord) -> Self {
        let (cause, reason, remedy) = match status_reason(record) {
            Some((cause, reason, remedy)) => (cause, Some(reason), remedy),
            None => (None, None, None),
        };
        let preempted_by = preemption(record, None);
        Self {
            workload: record.key.name.to_string(),
            state: record.state(),
            submitter: record.submitter().map(|submitter| submitter.user.clone()),
            local_queue: record.queue_name.to_string(),
            cluster_queue: record.reservation().and_then(|it| it.cluster_queue.clone()),
            priority: record.priority,
            cause,
            reason,
            preempted_by,
            pods_failing: record
                .true_condition(keys::PODS_FAILING)
                .map(|it| format!("{}: {}", it.reason, it.message)),
            remedies: Vec::from_iter(remedy),
            ..Self::default()
        }
    }

    /// The first clause of what is most worth knowing, for a column of a table.
    pub fn summary(&self) -> &str {
        let failure = self.pods_failing.as_deref().and_then(|text| text.split(':').next());
        let reason = self.reason.as_deref().map(|text| {
            let flavors =
                text.strip_prefix("couldn't assign flavors").and_then(|it| it.split_once(": "));
            let text = flavors.map_or(text, |(_, obstacles)| obstacles);
            [", ", ". ", "; ", ": "]
                .iter()
                .fold(text, |text, end| text.split(end).next().unwrap_or(text))
        });
        match self.state {
            State::Admitted | State::Finished => failure.or(reason),
            _ => reason,
        }
        .unwrap_or_default()
    }
}

/// Who preempted the Workload, why and when. `name` is the preemptor's, if that is known.
pub(super) fn preemption(record: &WorkloadRecord, name: Option<String>) -> Option<String> {
    let Condition { message, last_transition_time, .. } = record.true_condition(keys::PREEMPTED)?;
    let name = name.unwrap_or_else(|| {
        format!("the Workload with the UID {}", preemptor_uid(message).unwrap_or("unknown"))
    });
    let why = message.split_once(") due to ").map_or(&**message, |(_, why)| why);
    Some(format!(
        "{name} at {}, for {}",
        last_transition_time.0,
        why.split(';').next().unwrap_or(why)
    ))
}

fn status_reason(record: &WorkloadRecord) -> Option<StatusReason> {
    let conditions = &record.status.conditions;
    let evicted = record.true_condition(keys::EVICTED);
    if let Some(finished) = record.true_condition(keys::FINISHED) {
        let text = format!("{}: {}", finished.reason, finished.message);
        return Some((None, text.trim_end_matches([':', ' ']).to_owned(), None));
    }
    if !record.active {
        let why = evicted.filter(|it| it.reason.starts_with("Deactivated"));
        let why = why.map_or("The workload is deactivated", |it| &it.message);
        let resume =
            format!("sluice resume workload {} -n {}", record.key.name, record.key.namespace);
        return Some((Some("Deactivated"), why.to_owned(), Some(resume)));
    }
    match (record.state(), evicted) {
        (State::Admitted | State::QuotaReserved, Some(evicted)) => {
            let why = format!("Evicted ({}), and its pods are stopping", evicted.reason);
            return Some((Some("Evicted"), why, None));
        }
        (State::Admitted, None) => return None,
        (State::QuotaReserved, None) => return Some(pending_checks(record)),
        _ => {}
    }
    if record.is_on_hold() {
        let remedy = "scale it up".to_owned();
        return Some((Some(ON_HOLD), "Its owner is scaled to zero".to_owned(), Some(remedy)));
    }
    if let Some(lacking) = record.true_condition(keys::WAITING_FOR_REPLACEMENT_PODS) {
        let remedy = "create the pods that the group lacks".to_owned();
        return Some((
            Some("WaitingForReplacementPods"),
            format!("Its group lacks pods: {}", lacking.message),
            Some(remedy),
        ));
    }
    if let Some(due) = record.requeue_at() {
        let why = evicted.map_or("an admission check asked for it", |it| &it.message);
        return Some((Some("Backoff"), format!("Out of line until {due}: {why}"), None));
    }
    let why = false_condition(conditions, keys::QUOTA_RESERVED)
        .map_or("Sluice has not yet said why it waits", |it| &it.message);
    Some((None, why.to_owned(), None))
}

fn pending_checks(record: &WorkloadRecord) -> StatusReason {
    let open = record.status.admission_checks.iter().filter(|it| it.state != CheckState::Ready);
    let open: Vec<_> = open
        .map(|check| match check.message.as_str() {
            "" => format!("{} is {:?}", check.name, check.state),
            message => format!("{} is {:?} ({message})", check.name, check.state),
        })
        .collect();
    let why = format!("Waiting for admission checks: {}", open.join(", "));
    (Some("AdmissionChecks"), why, Some("the controller of each check must set it to Ready".into()))
}
