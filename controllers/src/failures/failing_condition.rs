//! When `PodsFailing` is written, and what it says.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::FailureHistory;
use super::symptom::{Reason, Severity};

/// Up to this count each failure is written, and each change of reason. Beyond it, only a count that has doubled.
const EXACT_COUNTS: u32 = 4;
const RECOVERED: &str = "Recovered";
const RECOVERY: &str = "The pods have recovered. ";

/// The current state of an owner and its Workload.
#[derive(Clone, Copy)]
pub(crate) struct FailureFacts<'a> {
    pub(crate) history: Option<&'a FailureHistory>,
    pub(crate) stored: Option<&'a Condition>,
    /// A pod that has not ended is blocked, or has a container down.
    pub(crate) is_unhealthy: bool,
    /// Since when each healthy pod has been so. Empty while the owner is short of ready pods.
    pub(crate) healthy_since: &'a [Timestamp],
    /// Set once the Workload has finished.
    pub(crate) has_succeeded: Option<bool>,
    pub(crate) now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub(crate) struct FailingCondition {
    pub(crate) is_failing: bool,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

impl FailingCondition {
    pub(crate) fn recovery(past: &str) -> Self {
        Self { is_failing: false, reason: RECOVERED, message: format!("{RECOVERY}{past}") }
    }
}

/// The condition to write, if one is due.
pub(crate) fn failing_condition(facts: FailureFacts<'_>) -> Option<FailingCondition> {
    let FailureFacts { history, stored, is_unhealthy, healthy_since, has_succeeded, now } = facts;
    let has_lasted = |since| FailureHistory::recovery_wait_end(history, since) <= now;
    let (reported, failing) =
        (stored.map_or(0, stored_count), stored.filter(|it| it.status == "True"));
    // After a restart the condition is all that is known, and its time is cut to a whole second.
    let reported_by = failing
        .and_then(|it| it.last_transition_time.0.checked_add(SignedDuration::from_secs(1)).ok());
    let seen = history.map(|history| history.last_failure).filter(|&time| time > Timestamp::MIN);
    let last_failure = seen.or(reported_by).unwrap_or(Timestamp::MIN);
    // A pod that cannot start may be dealt with by removing it, which makes no other pod newly healthy.
    let blocks = [Reason::Unschedulable, Reason::ImagePullFailed].map(Reason::name);
    let was_blocked = history
        .map_or(failing.is_some_and(|it| blocks.contains(&it.reason.as_str())), |it| {
            it.evidence.severity == Severity::Blocked
        });
    let shows_recovery = |&since: &Timestamp| {
        (was_blocked || since >= last_failure) && has_lasted(since.max(last_failure))
    };
    let has_recovered =
        has_succeeded.unwrap_or_else(|| !is_unhealthy && healthy_since.iter().any(shows_recovery));
    let new_failures = history.filter(|history| history.count > reported && !history.is_over);
    if has_recovered {
        let stored = &failing?.message;
        let past = new_failures.map(|history| describe(history, history.count, true));
        return Some(FailingCondition::recovery(past.as_ref().unwrap_or(stored)));
    }

    let history = new_failures
        .or(history.filter(|_| is_unhealthy && failing.is_none() && has_succeeded.is_none()))?;
    let (reason, count) = (history.evidence.reason.name(), history.count.max(reported));
    let is_due = failing.is_none_or(|stored| {
        count <= EXACT_COUNTS
            || count >= reported.saturating_mul(2)
            || has_succeeded.is_some()
            || (stored.reason != reason
                && history.reason_changes <= EXACT_COUNTS
                && has_lasted(last_failure))
    });
    let message = describe(history, count, count < EXACT_COUNTS || has_succeeded.is_some());
    is_due.then_some(FailingCondition { is_failing: true, reason, message })
}

/// The count comes first, so that [`stored_count`] never reads a number from a pod's own message.
fn describe(history: &FailureHistory, count: u32, is_exact: bool) -> String {
    let failures = match (count, is_exact) {
        (1, _) => "failure:",
        (_, true) => "failures. The latest:",
        (_, false) => "or more failures. A recent one:",
    };
    let owner_failure = history.owner_failure.as_ref().map(|text| format!(". Then {text}"));
    format!("{count} {failures} {}{}", history.evidence.text, owner_failure.unwrap_or_default())
}

/// The condition is the only place where the count is kept, so a restart reads it back.
pub(crate) fn stored_count(stored: &Condition) -> u32 {
    let first_word = stored.message.trim_start_matches(RECOVERY).split(' ').next();
    first_word.and_then(|count| count.parse().ok()).unwrap_or(0)
}
