//! The one place that merges conditions and sets their transition times.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

/// The API server refuses a longer message.
const MAX_MESSAGE_BYTES: usize = 32_768;

/// When a condition is written, and for which generation of its object.
#[derive(Clone, Copy, Debug)]
pub struct ConditionSetter {
    pub now: Timestamp,
    pub generation: Option<i64>,
}

impl ConditionSetter {
    pub fn set(
        self,
        conditions: &mut Vec<Condition>,
        kind: &str,
        holds: bool,
        reason: &str,
        message: &str,
    ) {
        let mut condition = Condition {
            type_: kind.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            reason: reason.to_owned(),
            message: shortened(message).to_owned(),
            observed_generation: self.generation,
            last_transition_time: Time(whole_seconds(self.now)),
        };
        let Some(stored) = conditions.iter_mut().find(|stored| stored.type_ == kind) else {
            return conditions.push(condition);
        };
        if stored.status == condition.status {
            condition.last_transition_time = stored.last_transition_time.clone();
        }
        *stored = condition;
    }
}

pub fn shortened(message: &str) -> &str {
    &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]
}

/// Times are stored in whole seconds. Rounding first makes what is read back equal what was decided.
pub(crate) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

pub(crate) fn find_condition<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

pub(crate) fn true_condition<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    find_condition(conditions, kind).filter(|condition| condition.status == "True")
}

pub(crate) fn false_condition<'a>(
    conditions: &'a [Condition],
    kind: &str,
) -> Option<&'a Condition> {
    find_condition(conditions, kind).filter(|condition| condition.status == "False")
}
