//! Pods that the API server refuses to create. Only their controller's Events report them.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde::Deserialize;

use super::failing_condition::{FailingCondition, stored_count};
use super::symptom::detail;

const CREATE_REFUSED: &str = "CreateRefused";
const PREFACE: &str = "A pod cannot be created";
/// What a controller's event recorder puts before a message that it has sent often.
const COMBINED: &str = "(combined from similar events): ";
/// Enough words to tell one refuser from another.
const CAUSE_WORDS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Refusal {
    pub(crate) time: Timestamp,
    text: String,
}

impl Refusal {
    /// The latest in a list of `FailedCreate` Events.
    pub(crate) fn latest(list: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Event>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Event {
            message: Option<String>,
            last_timestamp: Option<Time>,
        }
        let events = serde_json::from_str::<List>(list).ok()?.items.into_iter();
        let dated = events.filter_map(|event| Some((event.last_timestamp?.0, event.message?)));
        let (time, message) = dated.max_by_key(|(time, _)| *time)?;
        let message = message.trim_start_matches(COMBINED);
        Some(Self { time, text: format!("{PREFACE}{}", detail(None, Some(message))) })
    }

    /// Whether a Workload's `PodsFailing` is about a refusal that has not ended.
    pub(crate) fn is_reported_by(stored: &Condition) -> bool {
        stored.status == "True" && stored.reason == CREATE_REFUSED
    }

    /// The condition to write, unless the stored one says the same. The message keeps the count of crashes.
    pub(crate) fn failing_condition(&self, stored: Option<&Condition>) -> Option<FailingCondition> {
        let message = match stored.map_or(0, stored_count) {
            0 => self.text.clone(),
            count => format!("{count} failed earlier. {}", self.text),
        };
        let is_reported = stored.is_some_and(|it| {
            Self::is_reported_by(it) && cause_words(&it.message).eq(cause_words(&message))
        });
        let condition = FailingCondition { is_failing: true, reason: CREATE_REFUSED, message };
        (!is_reported).then_some(condition)
    }
}

/// Each attempt is refused with another pod name and other amounts, which are not worth a write.
fn cause_words(message: &str) -> impl Iterator<Item = &str> {
    let words = message.split(' ').map(|word| word.trim_end_matches([':', ',']));
    words.filter(|word| word.chars().all(char::is_alphabetic)).take(CAUSE_WORDS)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(message: &str) -> Refusal {
        let items = json!([
            {"message": message, "lastTimestamp": "2026-01-01T00:00:05Z"},
            {"message": "older", "lastTimestamp": "2026-01-01T00:00:01Z"},
            {"message": "undated", "lastTimestamp": null},
        ]);
        Refusal::latest(&json!({"items": items}).to_string()).unwrap()
    }

    fn stored(reason: &str, message: &str) -> Condition {
        let time = Timestamp::UNIX_EPOCH;
        let condition = json!({"type": "PodsFailing", "status": "True", "reason": reason, "message": message, "lastTransitionTime": time});
        serde_json::from_value(condition).unwrap()
    }

    #[test]
    fn a_refusal_is_told_once_for_each_cause() {
        let over_quota = |pod, used| {
            format!(
                "Error creating: pods \"a-{pod}\" is forbidden: exceeded quota: q, used: pods={used}"
            )
        };
        let first = refusal(&over_quota("x7k2p", 1)).failing_condition(None).unwrap();
        let reported = stored(first.reason, &first.message);
        let again = refusal(&format!("{COMBINED}{}", over_quota("bcdfg", 2)));
        assert_eq!(again.failing_condition(Some(&reported)), None);

        let other = refusal("Error creating: the webhook said\nno")
            .failing_condition(Some(&reported))
            .unwrap();
        assert_eq!(
            other.message,
            r#"A pod cannot be created: "Error creating: the webhook said\nno""#
        );
    }

    #[test]
    fn a_refusal_keeps_the_count_of_earlier_failures() {
        let crashed = stored("OOMKilled", "3 failures. The latest: so and so");
        let reported = refusal("no").failing_condition(Some(&crashed)).unwrap();
        let reported = stored(reported.reason, &reported.message);
        assert_eq!(stored_count(&reported), 3);
        assert_eq!(refusal("no").failing_condition(Some(&reported)), None);
    }
}
