use super::*;
use crate::kinds::{Config, JobObject};

fn stored(suspend: bool) -> Value {
    json!({
        "metadata": {"namespace": "team", "name": "train", "uid": "u", "resourceVersion": "5", "labels": {keys::QUEUE_NAME: "q"}},
        "spec": {
            "suspend": suspend,
            "parallelism": 2,
            "futureField": true,
            "template": {
                "metadata": {"labels": {"app": "train", "job-name": "train"}},
                "spec": {
                    "futureField": 1,
                    "containers": [{"name": "main", "image": "busybox"}],
                    "nodeSelector": {"zone": "a"},
                    "tolerations": [{"key": "gpu", "operator": "Exists", "futureField": 2}],
                },
            },
        },
    })
}

fn job(object: &Value) -> Job {
    let config = Config::default();
    let kind = config.queued().next().unwrap();
    Job::new(kind, JobObject::decode(kind, &object.to_string()).unwrap(), &config)
}

fn workload() -> WorkloadRecord {
    WorkloadRecord::new(sluice_crds::Workload::default())
}

fn why() -> StopCause {
    StopCause { reason: "NotAdmitted".into(), message: "why".into() }
}

fn on_spot(zone: &str) -> [PodSetInfo; 1] {
    let flavor = json!({
        "metadata": {"annotations": {keys::WORKLOAD: "job-train-12345"}},
        "spec": {
            "nodeSelector": {"pool": "spot", "zone": zone},
            "tolerations": [{"key": "gpu", "operator": "Exists"}, {"key": "spot", "operator": "Exists"}],
        },
    });
    [PodSetInfo { count: 2, capacity: 2, additions: vec![Overlay::of(&flavor)] }]
}

#[test]
fn a_start_names_only_what_it_changes_and_keeps_unknown_fields() {
    let writes = job(&stored(true)).resume(&on_spot("a"), None).unwrap();
    let expected = json!({
        "metadata": {"resourceVersion": "5"},
        "spec": {
            "suspend": false,
            "template": {
                "metadata": {"annotations": {keys::WORKLOAD: "job-train-12345"}},
                "spec": {
                    "nodeSelector": {"pool": "spot"},
                    "tolerations": [{"key": "gpu", "operator": "Exists", "futureField": 2}, {"key": "spot", "operator": "Exists"}],
                },
            },
        },
    });
    assert_eq!(writes.iter().map(Write::body).collect::<Vec<_>>(), [expected]);
}

#[test]
fn the_workload_gets_fields_that_sluice_does_not_know() {
    let pod_set: Value =
        serde_json::from_str(job(&stored(true)).pod_sets().unwrap()[0].json.get()).unwrap();
    assert_eq!(pod_set["template"]["spec"]["futureField"], 1);
    assert_eq!(pod_set["template"]["metadata"]["labels"], json!({"app": "train"}));
}

#[test]
fn a_selector_that_contradicts_the_flavor_is_a_conflict() {
    let conflict = job(&stored(true)).resume(&on_spot("b"), None).unwrap_err();
    assert_eq!(
        conflict.to_string(),
        r#"the pod template's nodeSelector sets zone to "a", but the admission needs "b""#
    );
}

fn started(status: Value) -> Value {
    let mut object = stored(false);
    object["spec"]["template"]["metadata"]["annotations"] =
        json!({keys::WORKLOAD: "job-train-12345"});
    object["status"] = status;
    object
}

fn suspended(status: &str) -> Value {
    json!([{"type": "Suspended", "status": status}])
}

/// Applies the writes of a stop until there is none, and returns the phase in which each was chosen.
fn stop(object: &mut Value) -> Vec<Phase> {
    let mut phases = Vec::new();
    while matches!(job(object).phase(), Phase::Running | Phase::Stopping)
        && let Some(write) = job(object).stop(None, &why()).first()
    {
        assert!(!job(object).report(&workload()).stopped);
        phases.push(job(object).phase());
        json_patch::merge(object, &write.body());
    }
    phases
}

#[test]
fn a_stop_suspends_and_clears_the_start_time_and_restores_once_the_pods_are_gone() {
    let mut object = started(json!({"startTime": "2026-01-01T00:00:00Z", "active": 2}));
    assert_eq!(stop(&mut object), [Phase::Running, Phase::Stopping]);
    assert!(object["status"]["startTime"].is_null());
    object["status"]["conditions"] = suspended("True");
    assert_eq!(stop(&mut object), []);
    assert!(!job(&object).report(&workload()).stopped);
    object["status"]["active"] = json!(0);
    assert_eq!(stop(&mut object), [Phase::Stopping]);
    assert!(job(&object).report(&workload()).stopped);
}

#[test]
fn a_template_is_changed_only_under_a_true_suspended_condition_with_no_active_pod() {
    let with = |managed_by: &str, status: Value| {
        let mut object = stored(true);
        (object["spec"]["managedBy"], object["status"]) = (json!(managed_by), status);
        let job = job(&object);
        let before = job.view.before_start(job.submission.object.clone());
        let before = before.map(|it| it.body()["status"]["conditions"][0]["status"].clone());
        job.resume(&on_spot("a"), None).unwrap().map(|_| before)
    };
    for controller in ["kubernetes.io/job-controller", sluice_crds::MULTI_KUEUE_CONTROLLER] {
        assert_eq!(with(controller, json!({})), Some(Some(json!("True"))));
        assert_eq!(with(controller, json!({"conditions": suspended("True")})), Some(None));
        assert_eq!(with(controller, json!({"conditions": suspended("False")})), None);
        assert_eq!(with(controller, json!({"conditions": suspended("True"), "active": 1})), None);
    }
    assert_eq!(with("example.com/other", json!({})), Some(None), "its status is not Sluice's");
}

#[test]
fn a_job_that_shows_no_pods_drains_until_the_job_controller_has_seen_the_stop() {
    for status in [
        json!({}),
        json!({"conditions": suspended("True")}),
        json!({"startTime": "2026-01-01T00:00:00Z"}),
        json!({"startTime": "2026-01-01T00:00:00Z", "conditions": suspended("False")}),
    ] {
        for (is_suspended_by_another, writes) in [(false, 2), (true, 1)] {
            let mut object = started(status.clone());
            object["spec"]["suspend"] = json!(is_suspended_by_another);
            assert_eq!(stop(&mut object).len(), writes, "{status}");
            assert!(!job(&object).report(&workload()).stopped, "{status}");
            object["status"]["conditions"] = suspended("True");
            assert_eq!(stop(&mut object).len(), 1, "{status}");
            assert!(job(&object).report(&workload()).stopped, "{status}");
        }
    }
}

#[test]
fn a_stopped_job_that_is_ending_is_given_a_start_time_and_keeps_it() {
    let time = "2026-01-01T00:00:00Z";
    for ending in ["SuccessCriteriaMet", "FailureTarget"] {
        let mut object = stored(true);
        object["status"] =
            json!({"conditions": [{"type": ending, "status": "True", "lastTransitionTime": time}]});
        assert_eq!(job(&object).phase(), Phase::Stopping);
        let repair = job(&object).stop(None, &why())[0].body();
        assert_eq!(repair["status"], json!({"startTime": time}));
        json_patch::merge(&mut object, &repair);
        assert!(job(&object).stop(None, &why()).is_empty());
    }
}

#[test]
fn a_job_that_another_controller_runs_need_not_confirm_a_stop() {
    let mut object = started(json!({}));
    object["spec"]["managedBy"] = json!("example.com/runner");
    stop(&mut object);
    assert!(job(&object).report(&workload()).stopped);
}

#[test]
fn a_job_whose_start_may_have_landed_is_not_stopped() {
    let mut job = job(&stored(true));
    job.set_starting(&"4".into(), true);
    assert!(job.report(&workload()).stopped);
    job.set_starting(&"5".into(), true);
    assert!(!job.report(&workload()).stopped);
    assert_eq!(job.stop(None, &why())[0].body()["metadata"]["annotations"][keys::STOPPING], "true");
}

#[test]
fn a_start_replaces_whatever_the_template_says_about_a_prepare_step() {
    let step = sluice_crds::PrepareStep { shared_path: Some("/deps".into()), ..Default::default() };
    let (with, without) = (Preparation::new("a", Some(&step)), Preparation::new("a", None));
    for (copy, mark) in [(&with, json!(with.text())), (&without, Value::Null)] {
        let mut object = stored(true);
        object["spec"]["template"]["metadata"]["annotations"] = json!({keys::PREPARE: "forged"});
        let start = job(&object).resume(&on_spot("a"), Some(copy)).unwrap().unwrap();
        json_patch::merge(&mut object, &start.body());
        let template = &object["spec"]["template"];
        assert_eq!(template["metadata"]["annotations"][keys::PREPARE], mark);
        assert_eq!(template["spec"]["volumes"], Value::Null);
    }
}
