use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::{Value, json};
use sluice_crds::keys;

use super::*;
use crate::model::object::{Kind, ObjectRef};

/// One owner, whose pod is replaced whenever another name is shown.
#[derive(Default)]
struct Owner {
    pod: (&'static str, PodHealth),
    history: Option<FailureHistory>,
    stored: Option<Condition>,
    has_succeeded: Option<bool>,
    /// Since when another pod has been healthy.
    sibling: Option<Timestamp>,
    now: Timestamp,
    writes: usize,
}

impl Owner {
    fn show(&mut self, name: &'static str, status: Value) -> &mut Self {
        self.show_with(json!({}), name, status)
    }

    fn show_with(&mut self, mut metadata: Value, name: &'static str, status: Value) -> &mut Self {
        (metadata["name"], metadata["uid"]) = (json!(name), json!(name));
        let metadata = serde_json::from_value(metadata).unwrap();
        let mut health = PodHealth::of(&serde_json::from_value(status).unwrap(), &metadata);
        let (known, before) = std::mem::take(&mut self.pod);
        let news = health
            .follow(&if known == name { before } else { PodHealth::default() }, Some(self.now));
        if news > 0 {
            let pod = ObjectRef::new(Kind::of::<Pod>(), &metadata);
            let history =
                self.history.take().or(FailureHistory::new("driver".into(), &pod, &health));
            let history = self.history.insert(history.unwrap());
            history.resume(self.stored.as_ref().map_or(0, stored_count));
            history.add(&pod, &health, news, self.now);
        }
        self.pod = (name, health);
        self.wait(0)
    }

    fn wait(&mut self, seconds: i64) -> &mut Self {
        self.now += SignedDuration::from_secs(seconds);
        let Some(due) = failing_condition(FailureFacts {
            history: self.history.as_ref(),
            stored: self.stored.as_ref(),
            is_unhealthy: self.pod.1.is_unhealthy(),
            healthy_since: self.pod.1.healthy_since().or(self.sibling).as_slice(),
            has_succeeded: self.has_succeeded,
            now: self.now,
        }) else {
            return self;
        };
        let status = if due.is_failing { "True" } else { "False" };
        let stored = json!({"type": "PodsFailing", "status": status, "reason": due.reason, "message": due.message, "lastTransitionTime": self.now});
        let stored = self.stored.insert(serde_json::from_value(stored).unwrap());
        if let Some(history) = self.history.as_mut().filter(|_| !due.is_failing) {
            history.close(stored_count(stored));
        }
        self.writes += 1;
        self
    }

    fn says(&self) -> String {
        self.stored.iter().map(|it| format!("{}: {}", it.reason, it.message)).collect()
    }
}

fn ended(code: i32, reason: &str, message: &str) -> Value {
    json!({"terminated": {"exitCode": code, "reason": reason, "message": message, "finishedAt": "2026-01-01T00:00:00Z"}})
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"waiting": {"reason": reason, "message": message}})
}

fn main_in(state: Value) -> Value {
    json!({"containerStatuses": [{"name": "main", "state": state}]})
}

fn crashed(restarts: u32, is_up: bool) -> Value {
    let state = if is_up { json!({"running": {}}) } else { waiting("CrashLoopBackOff", "") };
    json!({
        "conditions": [{"type": "Ready", "status": if is_up { "True" } else { "False" }}],
        "containerStatuses": [{"name": "main", "restartCount": restarts, "state": state, "lastState": ended(3, "Error", "no")}],
    })
}

#[test]
fn each_kind_of_failure_has_its_reason_and_its_evidence() {
    let unschedulable = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes"});
    for (status, expected) in [
        (
            json!({"initContainerStatuses": [{"name": "fetch", "state": ended(2, "Error", "denied\n")}]}),
            r#"InitContainerFailed: 1 failure: init container fetch of pod a ended with exit code 2 (Error): "denied""#,
        ),
        (
            main_in(ended(1, "Error", "one\n\x1b[2Jtwo")),
            r#"ContainerFailed: 1 failure: container main of pod a ended with exit code 1 (Error): "one\n\u{1b}[2Jtwo""#,
        ),
        (
            main_in(ended(137, "OOMKilled", "")),
            "OOMKilled: 1 failure: container main of pod a ended with exit code 137 (OOMKilled)",
        ),
        (
            main_in(waiting("ErrImagePull", "not found")),
            r#"ImagePullFailed: 1 failure: container main of pod a cannot pull its image (ErrImagePull): "not found""#,
        ),
        (
            main_in(waiting("CreateContainerConfigError", "no secret")),
            r#"ContainerFailed: 1 failure: container main of pod a cannot start (CreateContainerConfigError): "no secret""#,
        ),
        (
            json!({"conditions": [unschedulable]}),
            r#"Unschedulable: 1 failure: pod a cannot be scheduled: "0/3 nodes""#,
        ),
        (
            json!({"phase": "Failed", "reason": "Evicted", "message": "low on memory"}),
            r#"ContainerFailed: 1 failure: pod a failed; its node says (Evicted): "low on memory""#,
        ),
    ] {
        let mut owner = Owner::default();
        assert_eq!(owner.show("a", status.clone()).show("a", status).says(), expected);
        assert_eq!(owner.writes, 1);
    }
}

#[test]
fn what_is_told_to_stop_or_only_waits_has_not_failed() {
    let deleted = |time| json!({"deletionTimestamp": time, "deletionGracePeriodSeconds": 30});
    let mut killed = main_in(ended(143, "Error", ""));
    killed["phase"] = json!("Failed");
    let mut with_sidecar = main_in(ended(0, "Completed", ""));
    with_sidecar["initContainerStatuses"] =
        json!([{"name": "proxy", "state": ended(137, "Error", "")}]);
    let gated = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}]});

    let mut owner = Owner::default();
    owner.show_with(deleted("2026-01-01T00:00:30Z"), "a", killed.clone());
    owner
        .show("b", with_sidecar)
        .show("c", gated)
        .show("d", main_in(waiting("PodInitializing", "")));
    let removed =
        json!({"deletionTimestamp": "2026-01-01T00:00:01Z", "deletionGracePeriodSeconds": 0});
    owner.show_with(removed, "a", killed.clone());
    assert_eq!(owner.says(), "");
    owner.show_with(deleted("2026-01-01T00:00:31Z"), "e", killed);
    assert!(owner.says().contains("pod e ended with exit code 143"));
}

#[test]
fn only_the_end_of_a_long_message_is_kept() {
    let message = format!("{}the end", "é".repeat(50_000));
    let said = Owner::default().show("a", main_in(ended(1, "", &message))).says();
    assert!(said.len() < 2200 && said.contains("...\"éé") && said.ends_with("the end\""), "{said}");
}

#[test]
fn a_crash_loop_costs_few_writes_however_long_each_run_is() {
    for seconds_up in [0, 30, 3600] {
        let mut owner = Owner::default();
        for restarts in 0..1000 {
            owner.show("a", crashed(restarts, false)).wait(300);
            owner.show("a", crashed(restarts + 1, true)).wait(seconds_up);
        }
        assert!(owner.writes < 30, "{} writes at {seconds_up} s", owner.writes);
        owner.has_succeeded = Some(false);
        assert!(owner.wait(0).says().starts_with("ContainerFailed: 1000 failures. The latest:"));
    }
}

#[test]
fn a_recovery_keeps_the_evidence_and_a_restart_keeps_the_count() {
    let mut owner = Owner::default();
    owner.show("a", crashed(1, false)).show("a", crashed(2, true));
    assert!(owner.wait(4).says().starts_with("ContainerFailed: 2 failures."));
    let recovered = owner.wait(1).says();
    assert!(
        recovered.starts_with("Recovered: The pods have recovered. 2 failures."),
        "{recovered}"
    );

    let mut restarted = Owner { stored: owner.stored, ..Owner::default() };
    assert_eq!(restarted.wait(60).writes, 0);
    let said = restarted.show("b", main_in(ended(9, "", ""))).says();
    assert_eq!(
        said,
        "ContainerFailed: 3 failures. The latest: container main of pod b ended with exit code 9"
    );
}

#[test]
fn a_new_cause_is_told_even_between_two_counts() {
    let mut owner = Owner::default();
    owner.show("a", crashed(19, false)).show("b", main_in(waiting("InvalidImageName", "")));
    assert!(owner.says().starts_with("ContainerFailed: 20 or more failures."));
    assert!(owner.wait(5).says().starts_with("ImagePullFailed: 21 or more failures."));
}

#[test]
fn a_driver_that_fails_does_not_hide_why_its_executors_did() {
    let mut owner = Owner::default();
    owner
        .show("executor", main_in(ended(3, "", "bad jar")))
        .show("driver", main_in(ended(11, "", "")));
    assert!(owner.says().ends_with(
        r#"pod executor ended with exit code 3: "bad jar". Then container main of pod driver ended with exit code 11"#
    ));
}

#[test]
fn executors_that_die_with_their_driver_do_not_hide_why_it_did() {
    let mut owner = Owner::default();
    owner
        .show("driver", main_in(ended(137, "OOMKilled", "")))
        .show("executor", main_in(ended(1, "", "lost the driver")));
    assert!(owner.says().starts_with("OOMKilled: 2 failures."), "{}", owner.says());
}

#[test]
fn removing_a_pod_that_cannot_start_is_a_recovery_and_removing_one_that_crashed_is_not() {
    for (state, reason) in
        [(waiting("ErrImagePull", ""), "Recovered"), (ended(1, "", ""), "ContainerFailed")]
    {
        let mut owner = Owner { sibling: Some(Timestamp::UNIX_EPOCH), ..Owner::default() };
        owner.wait(60).show("a", main_in(state)).show("gated", json!({}));
        assert!(owner.wait(5).says().starts_with(reason), "{}", owner.says());
    }
}

#[test]
fn a_pod_that_was_well_all_along_shows_no_recovery_after_a_restart() {
    let mut owner = Owner::default();
    owner.wait(60).show("executor", main_in(ended(1, "", "")));
    let sibling = Some(Timestamp::UNIX_EPOCH);
    let mut restarted = Owner { stored: owner.stored, sibling, ..Owner::default() };
    assert_eq!(restarted.wait(600).writes, 0);
}

#[test]
fn a_loop_whose_reason_alternates_costs_few_writes() {
    let mut owner = Owner::default();
    for _ in 0..500 {
        owner.show("a", main_in(ended(137, "OOMKilled", ""))).wait(300);
        owner.show("b", main_in(ended(1, "Error", ""))).wait(300);
    }
    assert!(owner.writes < 20, "{} writes", owner.writes);
}

#[test]
fn progress_is_a_step_that_a_pod_takes_without_crashing() {
    let time = "2026-01-01T00:00:00Z";
    let ready = |status| json!([{"type": "Ready", "status": status, "lastTransitionTime": time}]);
    let done = json!([{"name": "a", "state": ended(0, "Completed", "")}]);
    let mut up_again = crashed(1, true);
    up_again["conditions"] = ready("True");
    for (status, is_progress) in [
        (json!({"conditions": ready("True")}), true),
        (json!({"initContainerStatuses": done}), true),
        (json!({"phase": "Succeeded", "containerStatuses": done}), true),
        (json!({"conditions": ready("False")}), false),
        (main_in(ended(1, "Error", "")), false),
        (up_again, false),
    ] {
        let health =
            PodHealth::of(&serde_json::from_value(status.clone()).unwrap(), &Default::default());
        assert_eq!(health.last_progress(), is_progress.then(|| time.parse().unwrap()), "{status}");
    }
}

#[test]
fn text_that_sluice_had_taken_from_a_log_stays_on_a_pod() {
    let step = json!({"clusterQueue": "q", "step": {"initContainers": [{"name": "fetch"}]}});
    let prepared = json!({"annotations": {keys::PREPARE: step.to_string()}});
    let parent = json!({"apiVersion": "v1", "kind": "Pod", "name": "driver", "uid": "driver", "controller": true});
    let executor =
        json!({"annotations": {keys::SPARK_ROLE: "executor"}, "ownerReferences": [parent]});
    let failure = || ended(2, "Error", "secret\n");
    let init = |name| json!({"initContainerStatuses": [{"name": name, "state": failure()}]});
    for (metadata, status, log_holder) in [
        (&prepared, init("fetch"), Some("a")),
        (&executor, main_in(failure()), Some("driver")),
        (&prepared, init("own"), None),
        (&prepared, main_in(failure()), None),
    ] {
        let message = Owner::default().show_with(metadata.clone(), "a", status.clone()).says();
        assert_eq!(message.contains("secret"), log_holder.is_none(), "{message}");
        assert_eq!(pods_with_log_lines(&message), log_holder.as_slice(), "{message}");
        let lines = log_lines(&json!({"metadata": metadata, "status": status})).concat();
        assert_eq!(
            lines.ends_with("exit code 2 (Error):\nsecret"),
            log_holder.is_some(),
            "{lines}"
        );
    }

    // The driver's own failure takes the place of neither the message nor the lines.
    let (mut owner, driver) =
        (Owner::default(), json!({"annotations": {keys::SPARK_ROLE: "driver"}}));
    owner.show_with(executor, "a", main_in(failure()));
    let message = owner.show_with(driver, "driver", main_in(ended(1, "Error", "gave up"))).says();
    assert!(!message.contains("gave up") && message.contains("exit code 1"), "{message}");
    assert_eq!(pods_with_log_lines(&message), ["driver"]);
    let history = owner.history.unwrap();
    let log = history.newer_log(Some("older"));
    assert_eq!(log, Some("container main of pod a ended with exit code 2 (Error):\nsecret"));
    assert_eq!(history.newer_log(log), None);
}
