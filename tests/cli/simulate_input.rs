//! `sluice simulate` takes what a cluster would, and its report does not mislead.

use serde_json::{Value, json};

use super::simulate::{QUEUE, annotated, with, work};
use super::*;

fn home(jobs: &[Value], more: &[(&str, &str)]) -> Home {
    let jobs = String::from_iter(jobs.iter().map(|it| format!("---\n{it}\n")));
    Home::with(&[&[("q.yaml", QUEUE), ("jobs.yaml", &*jobs)], more].concat())
}

fn report(home: &Home, flags: &str) -> Value {
    serde_json::from_str(&printed(&mut home.sluice(&format!("simulate q.yaml jobs.yaml {flags}"))))
        .unwrap()
}

fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn pods_are_queued_by_a_label_in_their_template_when_only_pods_are_listed() {
    let label = json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "q"}}});
    let patch = json!({"metadata": {"labels": null}, "spec": {"template": label}});
    let jobs = ["Deployment", "StatefulSet", "Job"]
        .map(|kind| with(work(kind, &kind.to_lowercase(), 1, "0s 1m"), patch.clone()));
    let home = home(&jobs, &[("c.yaml", &format!("{HEADER}integrations: {{frameworks: [pod]}}"))]);
    let report = report(&home, "--config c.yaml -o json");
    assert_eq!(
        (&report["queues"][0]["started"], &report["duration"], &report["skipped"]),
        (&json!(5), &json!(120), &json!([]))
    );
}

#[test]
fn days_and_empty_annotations_are_taken_and_a_misspelt_one_is_not() {
    let mut job = work("Job", "a", 1, "1w 2d");
    job["metadata"]["annotations"]["note"] = Value::Null;
    assert_eq!(report(&home(&[job], &[]), "-o json")["duration"], 9 * 86_400);
    for (key, meant) in [
        ("sluice.dev/runfor", "sluice.dev/run-for"),
        ("sluice.dev/submitAfter", "sluice.dev/submit-after"),
    ] {
        let home = home(&[annotated(work("Job", "a", 1, "0s 1m"), key, "1h")], &[]);
        assert_fails(&mut home.sluice("simulate q.yaml jobs.yaml"), &["jobs.yaml:2", key, meant]);
    }
}

#[test]
fn jobs_that_never_start_show_in_the_mean_wait_and_in_the_plot() {
    let home = home(
        &[work("Job", "a", 1, "0s 1m"), work("Job", "b", 9, "0s 1m"), work("Job", "c", 9, "0s 1m")],
        &[],
    );
    let text = words(&printed(&mut home.sluice("simulate q.yaml jobs.yaml --plot p.svg")));
    assert!(text.contains("q 3 1 for ever for 2, 0s for 1 for ever"), "{text}");
    assert!(fs::read_to_string(home.0.path().join("p.svg")).unwrap().contains("q: jobs that wait"));

    let refused = home.sluice("simulate q.yaml jobs.yaml --plot p.png").output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("end its name in .svg"));
    assert!(!home.0.path().join("p.png").exists());
}

#[test]
fn two_policies_are_compared_by_their_manifests_or_their_settings() {
    let (larger, pods) = (
        QUEUE.replace("'4'", "'8'"),
        format!("{HEADER}integrations: {{frameworks: [batch/job, pod]}}"),
    );
    let jobs =
        [work("Job", "a", 4, "0s 1h"), work("Job", "b", 4, "0s 1h"), work("Pod", "c", 1, "3h 1h")];
    let home = home(&jobs, &[("larger.yaml", &larger), ("pods.yaml", &pods)]);
    let text = words(&printed(&mut home.sluice("simulate q.yaml jobs.yaml --compare larger.yaml")));
    assert!(
        text.contains("mean wait 30m 0s") && text.contains("Job default/b 1h 0s 0 0"),
        "{text}"
    );
    let both = report(&home, "--compare pods.yaml -o json");
    assert_eq!(["before", "after"].map(|it| both[it]["queues"][0]["started"].clone()), [2, 3]);
}

#[test]
fn exported_work_that_runs_keeps_its_quota_against_a_higher_priority_that_may_not_preempt() {
    let exported = |name: &str, status: Value| {
        let patch = json!({"metadata": {"uid": name, "creationTimestamp": "2026-01-01T00:00:00Z"}, "status": status});
        with(work("Job", name, 4, "0s 1h"), patch)
    };
    let waiting = super::simulate::labelled(exported("waits", json!({})), "priority-class", "high");
    let jobs = [waiting, exported("runs", json!({"startTime": "2026-01-01T00:00:00Z"}))];
    let report =
        report(&home(&jobs, &[("q.yaml", &QUEUE.replace("LowerPriority", "Never"))]), "-o json");
    assert_eq!(
        [&report["workloads"][0]["name"], &report["workloads"][0]["admitted"]],
        [&json!("runs"), &json!(0)]
    );
}
