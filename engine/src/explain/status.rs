//! What a Workload's own status says, which is all that some users may read.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Serialize;
use sluice_crds::{CheckState, keys};

use super::Explanation;
use crate::model::{ON_HOLD, ObjectKey, WorkloadRecord, false_condition};
use crate::queueing::preemptor_uid;

/// How the clauses on a flavor begin that matter most, in that order.
const DECISIVE: [&str; 3] = ["insufficient unused quota", "topology \"", "insufficient quota"];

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
        } else if self.is_true(keys::ADMITTED) {
            State::Admitted
        } else if self.reservation().is_some() {
            State::QuotaReserved
        } else {
            State::Pending
        }
    }
}

impl Explanation {
    pub fn of_status(record: &WorkloadRecord) -> Self {
        let failing = record.true_condition(keys::PODS_FAILING);
        Self {
            workload: record.key.name.to_string(),
            state: record.state(),
            submitter: record.submitter().map(|submitter| submitter.user.clone()),
            local_queue: record.queue_name.to_string(),
            cluster_queue: record.reservation().and_then(|it| it.cluster_queue.clone()),
            worker_cluster: record.status.cluster_name.clone(),
            priority: record.priority,
            preempted_by: preemption(record, None),
            pods_failing: failing.map(|it| format!("{}: {}", it.reason, it.message)),
            ..status_reason(record)
        }
    }

    /// The first clause of what is most worth knowing, for a column of a table.
    pub fn summary(&self) -> &str {
        let failure = self.pods_failing.as_deref().and_then(|text| text.split(':').next());
        let reason = self.reason.as_deref().map(|text| {
            let flavors = text.strip_prefix("couldn't assign flavors");
            let text = flavors.and_then(|it| it.split_once(": ")).map_or(text, |(_, why)| why);
            // A flavor that the pods cannot use says less than one that they wait for.
            let text = flavors
                .and_then(|_| DECISIVE.iter().find_map(|it| text.find(it)))
                .map_or(text, |at| &text[at..]);
            let clause_ends = [", ", ". ", "; ", ": "];
            clause_ends.iter().fold(text, |text, end| text.split(end).next().unwrap_or(text))
        });
        let has_started = matches!(self.state, State::Admitted | State::Finished);
        failure.filter(|_| has_started).or(reason).unwrap_or_default()
    }
}

/// Who preempted the Workload, why and when. `name` is the preemptor's, if that is known.
pub(super) fn preemption(record: &WorkloadRecord, name: Option<String>) -> Option<String> {
    let Condition { message, last_transition_time, .. } = record.true_condition(keys::PREEMPTED)?;
    let name = name.unwrap_or_else(|| {
        format!("the Workload with the UID {}", preemptor_uid(message).unwrap_or("unknown"))
    });
    let why = message.split_once(") due to ").map_or(&**message, |(_, why)| why);
    let why = why.split(';').next().unwrap_or(why);
    Some(format!("{name} at {}, for {why}", last_transition_time.0))
}

/// An explanation with nothing but a cause, its message and what would end it.
fn status_reason(record: &WorkloadRecord) -> Explanation {
    let evicted = record.true_condition(keys::EVICTED);
    let (cause, why, remedy) = if let Some(finished) = record.true_condition(keys::FINISHED) {
        let text = format!("{}: {}", finished.reason, finished.message);
        (None, text.trim_end_matches([':', ' ']).to_owned(), None)
    } else if !record.active {
        let why = evicted.filter(|it| it.reason.starts_with("Deactivated"));
        let why = why.map_or("The workload is deactivated", |it| &it.message);
        let ObjectKey { name, namespace } = &record.key;
        let resume = format!("sluice resume workload {name} -n {namespace}");
        (Some("Deactivated"), why.to_owned(), Some(resume))
    } else if let Some(evicted) = evicted.filter(|_| record.state() != State::Pending) {
        (Some("Evicted"), format!("Evicted ({}), and its pods are stopping", evicted.reason), None)
    } else if record.state() == State::Admitted {
        return Explanation::default();
    } else if record.state() == State::QuotaReserved {
        let remedy = "the controller of each check must set it to Ready".to_owned();
        (Some("AdmissionChecks"), pending_checks(record), Some(remedy))
    } else if record.is_on_hold() {
        (Some(ON_HOLD), "Its owner is scaled to zero".to_owned(), Some("scale it up".to_owned()))
    } else if let Some(lacking) = record.true_condition(keys::WAITING_FOR_REPLACEMENT_PODS) {
        let why = format!("Its group lacks pods: {}", lacking.message);
        let remedy = "create the pods that the group lacks".to_owned();
        (Some("WaitingForReplacementPods"), why, Some(remedy))
    } else if let Some(due) = record.requeue_at() {
        let why = evicted.map_or("an admission check asked for it", |it| &it.message);
        (Some("Backoff"), format!("Out of line until {due}: {why}"), None)
    } else {
        let stored = false_condition(&record.status.conditions, keys::QUOTA_RESERVED);
        let why = stored.map_or("Sluice has not yet said why it waits", |it| &it.message);
        (None, why.to_owned(), None)
    };
    Explanation { cause, reason: Some(why), remedies: Vec::from_iter(remedy), ..Default::default() }
}

fn pending_checks(record: &WorkloadRecord) -> String {
    let open = record.status.admission_checks.iter().filter(|it| it.state != CheckState::Ready);
    let open = open.map(|check| match check.message.as_str() {
        "" => format!("{} is {:?}", check.name, check.state),
        message => format!("{} is {:?} ({message})", check.name, check.state),
    });
    format!("Waiting for admission checks: {}", Vec::from_iter(open).join(", "))
}
