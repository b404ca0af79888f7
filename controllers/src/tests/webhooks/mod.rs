//! What the hooks change and refuse. Every request also goes through the CEL of their conditions.

mod jobs;
mod own_kinds;
mod pods;
mod replicated;

use super::harness::*;

fn checked() -> Scenario {
    Scenario::default().checking_conditions()
}

fn queue_label(queue: impl Into<Value>) -> Value {
    json!({"labels": {keys::QUEUE_NAME: queue.into()}})
}
