//! What a pod on a simulated node does next.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{FAIL, HANDS_OFF, RUN_FOR, STOP_AFTER, UNREADY};

/// The exit code of a process that SIGTERM ended.
const TERMINATED: i32 = 143;

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Report(State),
    Remove,
}

#[derive(Debug, PartialEq)]
pub(super) enum State {
    Running { ready: bool },
    Ended { exit_code: i32, message: Option<String> },
}

/// `elapsed` counts from the pod's start or, once it has been deleted, from then.
pub(super) fn next_step(pod: &Pod, run_for: Option<&str>, elapsed: Duration) -> Option<Step> {
    let status = pod.status.as_ref();
    let phase = status.and_then(|status| status.phase.as_deref());
    let annotation = |key| pod.annotations().get(key).map(String::as_str);
    let deleted = pod.metadata.deletion_timestamp.is_some();
    let forced = pod.metadata.deletion_grace_period_seconds == Some(0);

    if matches!(phase, Some("Succeeded" | "Failed")) {
        // An API server that dies in a forced deletion leaves the pod marked, with nothing to wait for.
        let waits_for_finalizers = forced && !pod.finalizers().is_empty();
        return (deleted && !waits_for_finalizers).then_some(Step::Remove);
    }
    if deleted {
        let delay = annotation(STOP_AFTER).filter(|_| !forced);
        return end_after(STOP_AFTER, delay.unwrap_or("0s"), elapsed, TERMINATED);
    }

    if annotation(HANDS_OFF).is_some() {
        return None;
    }
    let ready = annotation(UNREADY).is_none();
    let mut conditions = status.into_iter().flat_map(|status| status.conditions.iter().flatten());
    let was_ready = conditions.any(|it| it.type_ == "Ready" && it.status == "True");
    if phase != Some("Running") || ready != was_ready {
        return Some(Step::Report(State::Running { ready }));
    }
    end_after(RUN_FOR, run_for?, elapsed, annotation(FAIL).is_some().into())
}

fn end_after(key: &str, duration: &str, elapsed: Duration, exit_code: i32) -> Option<Step> {
    let state = match duration.parse::<kube::core::Duration>() {
        Ok(limit) if !limit.is_negative() && elapsed < Duration::from(limit) => return None,
        Ok(_) => State::Ended { exit_code, message: None },
        Err(error) => State::Ended {
            exit_code: 1,
            message: Some(format!("{key}: {duration:?} is not a duration: {error}")),
        },
    };
    Some(Step::Report(state))
}

impl State {
    /// This state as a strategic merge patch of the pod's status.
    pub(super) fn status(&self, pod: &Pod, now: jiff::Timestamp) -> Value {
        let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
        let started = started.map_or(now, |time| time.0);
        let (phase, ready, message, state) = match self {
            Self::Running { ready } => {
                ("Running", *ready, &None, json!({"running": {"startedAt": started}}))
            }
            Self::Ended { exit_code, message } => {
                let (phase, reason) = match exit_code {
                    0 => ("Succeeded", "Completed"),
                    _ => ("Failed", "Error"),
                };
                let terminated = json!({
                    "exitCode": exit_code,
                    "reason": reason,
                    "startedAt": started,
                    "finishedAt": now,
                });
                (phase, false, message, json!({"terminated": terminated}))
            }
        };
        let condition = |name, holds| {
            let status = if holds { "True" } else { "False" };
            json!({"type": name, "status": status, "lastTransitionTime": now})
        };
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| {
            json!({
                "name": container.name,
                "image": container.image,
                "imageID": "",
                "ready": ready,
                // Without `resources` the API server takes the node for one that cannot resize pods.
                "resources": container.resources,
                "restartCount": 0,
                "state": state,
            })
        });
        json!({
            "phase": phase,
            "message": message,
            "startTime": started,
            "conditions": [
                condition("Initialized", true),
                condition("ContainersReady", ready),
                condition("Ready", ready),
            ],
            "containerStatuses": containers.collect::<Vec<_>>(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn running(metadata: Value) -> Pod {
        let status =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap()
    }

    fn ends(exit_code: i32) -> Option<Step> {
        Some(Step::Report(State::Ended { exit_code, message: None }))
    }

    #[test]
    fn a_pod_runs_for_its_duration_or_else_for_ever() {
        let pod = running(json!({}));
        assert_eq!(next_step(&pod, Some("1m30s"), 89 * SECOND), None);
        assert_eq!(next_step(&pod, Some("1m30s"), 90 * SECOND), ends(0));
        assert_eq!(next_step(&pod, None, Duration::MAX), None);
    }

    #[test]
    fn a_bad_duration_fails_the_pod_and_is_named() {
        let step = next_step(&running(json!({})), Some("soon"), SECOND);
        let Some(Step::Report(State::Ended { exit_code: 1, message: Some(message) })) = step else {
            panic!("{step:?}");
        };
        assert!(message.starts_with(r#"sluice.dev/run-for: "soon""#), "{message}");
    }

    #[test]
    fn a_forced_deletion_that_stopped_halfway_is_repeated() {
        let step = |finalizers: &[&str]| {
            let metadata = json!({
                "finalizers": finalizers,
                "deletionTimestamp": "2026-01-01T00:00:00Z",
                "deletionGracePeriodSeconds": 0,
            });
            let pod = json!({"metadata": metadata, "status": {"phase": "Failed"}});
            next_step(&serde_json::from_value(pod).unwrap(), None, SECOND)
        };
        assert_eq!(step(&[]), Some(Step::Remove));
        assert_eq!(step(&["example.com/keep"]), None);
    }

    #[test]
    fn a_slow_pod_takes_its_time_to_stop_unless_deleted_by_force() {
        let deleted = |grace| {
            running(json!({
                "annotations": {STOP_AFTER: "10s"},
                "deletionTimestamp": "2026-01-01T00:00:00Z",
                "deletionGracePeriodSeconds": grace,
            }))
        };
        assert_eq!(next_step(&deleted(30), None, 9 * SECOND), None);
        assert_eq!(next_step(&deleted(30), None, 10 * SECOND), ends(TERMINATED));
        assert_eq!(next_step(&deleted(0), None, Duration::ZERO), ends(TERMINATED));
    }
}
