//! When `PodsFailing` is written, and what it says.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::History;
use super::symptom::{Course, Reason};

/// Up to this count each failure is written, and each change of reason. Beyond it, only a count that has doubled.
const EXACT_COUNTS: u32 = 4;
const RECOVERED: &str = "Recovered";
const RECOVERY: &str = "The pods have recovered. ";

/// The current state of an owner and its Workload.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub(crate) history: Option<&'a History>,
    pub(crate) stored: Option<&'a Condition>,
    /// A pod that has not ended is blocked, or has a container down.
    pub(crate) is_ill: bool,
    /// Since when each healthy pod has been so. Empty while the owner is short of ready pods.
    pub(crate) well_since: &'a [Timestamp],
    /// Set once the Workload has finished.
    pub(crate) has_succeeded: Option<bool>,
    pub(crate) now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Verdict {
    pub(crate) is_failing: bool,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

impl Verdict {
    pub(crate) fn recovery(past: &str) -> Self {
        Self { is_failing: false, reason: RECOVERED, message: format!("{RECOVERY}{past}") }
    }
}

/// The condition to write, if one is due.
pub(crate) fn verdict(facts: Facts<'_>) -> Option<Verdict> {
    let Facts { history, stored, is_ill, well_since, has_succeeded, now } = facts;
    let has_lasted = |since| History::probation_end(history, since) <= now;
    let (told, failing) = (stored.map_or(0, stored_count), stored.filter(|it| it.status == "True"));
    // After a restart the condition is all that is known, and its time is cut to a whole second.
    let told_by = failing
        .and_then(|it| it.last_transition_time.0.checked_add(SignedDuration::from_secs(1)).ok());
    let seen = history.map(|history| history.last_failure).filter(|&time| time > Timestamp::MIN);
    let last_failure = seen.or(told_by).unwrap_or(Timestamp::MIN);
    // A pod that cannot start may be dealt with by removing it, which makes no other pod newly healthy.
    let blocks = [Reason::Unschedulable, Reason::ImagePullFailed].map(Reason::name);
    let was_blocked = history
        .map_or(failing.is_some_and(|it| blocks.contains(&it.reason.as_str())), |it| {
            it.evidence.course == Course::Blocked
        });
    let shows_recovery = |&since: &Timestamp| {
        (was_blocked || since >= last_failure) && has_lasted(since.max(last_failure))
    };
    let has_recovered =
        has_succeeded.unwrap_or_else(|| !is_ill && well_since.iter().any(shows_recovery));
    let news = history.filter(|history| history.count > told && !history.is_over);
    if has_recovered {
        let past = news.map_or_else(
            || failing.map(|it| it.message.clone()),
            |news| failing.map(|_| describe(news, news.count, true)),
        )?;
        return Some(Verdict::recovery(&past));
    }

    let history =
        news.or(history.filter(|_| is_ill && failing.is_none() && has_succeeded.is_none()))?;
    let (reason, count) = (history.evidence.reason.name(), history.count.max(told));
    let is_due = failing.is_none_or(|stored| {
        count <= EXACT_COUNTS
            || count >= told.saturating_mul(2)
            || has_succeeded.is_some()
            || (stored.reason != reason
                && history.turns <= EXACT_COUNTS
                && has_lasted(last_failure))
    });
    let message = describe(history, count, count < EXACT_COUNTS || has_succeeded.is_some());
    is_due.then_some(Verdict { is_failing: true, reason, message })
}

/// The count comes first, so that [`stored_count`] never reads a number from a pod's own message.
fn describe(history: &History, count: u32, is_exact: bool) -> String {
    let failures = match (count, is_exact) {
        (1, _) => "failure:",
        (_, true) => "failures. The latest:",
        (_, false) => "or more failures. A recent one:",
    };
    let aftermath = history.aftermath.as_ref().map(|text| format!(". Then {text}"));
    format!("{count} {failures} {}{}", history.evidence.text, aftermath.unwrap_or_default())
}

/// The condition is the only place where the count is kept, so a restart reads it back.
pub(crate) fn stored_count(stored: &Condition) -> u32 {
    let first_word = stored.message.trim_start_matches(RECOVERY).split(' ').next();
    first_word.and_then(|count| count.parse().ok()).unwrap_or(0)
}
