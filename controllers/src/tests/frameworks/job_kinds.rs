//! The kinds that an administrator adds.

use super::*;
use crate::cache::Finding;

fn render_kind() -> Value {
    let spec = json!({
        "version": "v1",
        "suspend": {"path": "/spec/paused"},
        "podSets": [{"each": "/spec/stages", "name": "item.name", "count": "item.workers", "template": "/pod"}],
        "succeeded": r#"object.?status.phase.orValue("") == "Done""#,
    });
    cluster_scoped("sluice.dev/v1alpha1", "JobKind", "renders.example.com", spec)
}

fn with_rule(patch: Value) -> Value {
    let rule = with(render_kind()["spec"]["podSets"][0].take(), patch);
    with(render_kind(), spec(json!({"podSets": [rule]})))
}

fn render(name: &str, workers: impl Into<Value>) -> Value {
    let stage = json!({"name": "draw", "workers": workers.into(), "pod": template(name, "Never")});
    queued(object("example.com/v1", "Render", name, json!({"stages": [stage]})))
}

fn is_paused(cluster: &Cluster, render: &Value) -> bool {
    cluster.get(render).unwrap()["spec"]["paused"] == true
}

fn with_sample(folder: &str, kind: &str) -> (Cluster, Value) {
    let mut cluster = Cluster::new(4);
    let job_kind =
        cluster.add_job_kind(sample(&format!("job-kinds/{folder}/1-kind.yaml")).remove(0), kind);
    assert_eq!(state(&cluster.get(&job_kind).unwrap(), keys::ACTIVE), "True/Ready");
    let job = cluster.create(sample(&format!("job-kinds/{folder}/2-job.yaml")).remove(0));
    (cluster, job)
}

#[test]
fn one_document_has_a_kind_queued() {
    let mut cluster = Cluster::new(2);
    cluster.add_job_kind(render_kind(), "Render");
    let [first, second] = ["first", "second"].map(|name| cluster.create(render(name, 2)));
    assert_eq!([&first, &second].map(|it| is_paused(&cluster, it)), [false, true]);
    assert_eq!(
        cluster.get(&first).unwrap()["spec"]["stages"][0]["pod"]["spec"]["nodeSelector"],
        json!({"pool": "reserved"})
    );
    cluster.set_status(&first, json!({"phase": "Done"}));
    assert_eq!(
        (is_paused(&cluster, &second), cluster.reserved(), cluster.restart()),
        (false, json!("2"), 0)
    );
}

#[test]
fn the_status_says_what_is_missing() {
    let mut cluster = Cluster::new(0);
    let job_kind = cluster.create(render_kind());
    let forbidden =
        Finding::Served { kind: "Render".into(), forbidden_verbs: vec!["watch", "patch"] };
    for (finding, reason, words) in [
        (Finding::NotServed, "CRDNotFound", "renders.example.com is served in version v1"),
        (Finding::NotNamespaced, "NotNamespaced", "in no namespace"),
        (forbidden, "Forbidden", "may not watch, patch renders.example.com"),
    ] {
        cluster
            .operator
            .as_mut()
            .unwrap()
            .findings
            .insert(name(&job_kind).into(), ("v1".into(), finding));
        cluster.run_until_idle();
        let stored = cluster.get(&job_kind).unwrap();
        assert_eq!(state(&stored, keys::ACTIVE), format!("False/{reason}"));
        assert!(
            condition(&stored, keys::ACTIVE)["message"].to_string().contains(words),
            "{stored}"
        );
    }
}

#[test]
fn a_bad_pointer_or_expression_is_refused_with_its_field() {
    let named = |name| with(render_kind(), json!({"metadata": {"name": name}}));
    let mut cluster = Cluster::new(0);
    for (job_kind, fault) in [
        (with_rule(json!({"each": "spec.stages"})), "spec.podSets[0].each: must be a JSON pointer"),
        (with_rule(json!({"template": "pod"})), "spec.podSets[0].template: must be a JSON pointer"),
        (with_rule(json!({"count": "item.workers +"})), "spec.podSets[0].count: is not valid CEL"),
        (with_rule(json!({"name": "draw"})), "spec.podSets[0].name: uses \"draw\""),
        (with_rule(json!({"count": "workers(item)"})), "calls \"workers\""),
        (
            with_rule(json!({"count": format!("{}1{}", "(".repeat(2000), ")".repeat(2000))})),
            "spec.podSets[0].count",
        ),
        (
            with(render_kind(), spec(json!({"succeeded": "item.done"}))),
            "spec.succeeded: uses \"item\"",
        ),
        (
            with(render_kind(), spec(json!({"suspend": {"path": "/status/paused"}}))),
            "spec.suspend.path",
        ),
        (
            with(render_kind(), spec(json!({"suspend": {"held": "yes", "released": 0}}))),
            "spec.suspend.released",
        ),
        (named("renders"), "metadata.name"),
        (named("workloads.kueue.x-k8s.io"), "metadata.name"),
    ] {
        assert_refused(cluster.try_create(job_kind), fault);
    }
    let job_kind = cluster.create(render_kind());
    assert_refused(
        cluster.patch(&job_kind, &spec(json!({"suspend": {"path": "/spec/held"}}))),
        "spec.suspend: field is immutable",
    );
}

#[test]
fn an_expression_that_fails_or_costs_too_much_holds_that_object_and_no_other() {
    let mut cluster = Cluster::new(9);
    let count =
        "item.workers + size(item.?frames.orValue([]).filter(a, item.frames.exists(b, b < 0)))";
    cluster.add_job_kind(with_rule(json!({"count": count})), "Render");
    let mut costly = render("costly", 1);
    costly["spec"]["stages"][0]["frames"] = (0..1000).collect();
    let [failing, costly, good] =
        [render("failing", "many"), costly, render("good", 1)].map(|it| cluster.create(it));
    assert_eq!([&failing, &costly, &good].map(|it| is_paused(&cluster, it)), [true, true, false]);
    assert!(
        cluster
            .warnings_about("failing")
            .contains("spec.stages[0]: the JobKind's spec.podSets[0].count fails")
    );
    assert!(cluster.warnings_about("costly").contains("costs too much"));
    assert_eq!(pod_sets(&cluster), "draw:1");

    cluster.patch(&failing, &render("failing", 2)).unwrap();
    assert_eq!((is_paused(&cluster, &failing), cluster.reserved()), (false, json!("3")));
}

#[test]
fn an_edit_of_a_job_kind_loses_no_charge() {
    let mut cluster = Cluster::new(4);
    let job_kind = cluster.add_job_kind(render_kind(), "Render");
    let [running, waiting] =
        [render("running", 2), render("waiting", 3)].map(|it| cluster.create(it));
    cluster.patch(&job_kind, &with_rule(json!({"count": "item.absent"}))).unwrap();
    assert_eq!((is_paused(&cluster, &running), cluster.reserved()), (false, json!("2")));
    cluster.delete(&running);
    assert_eq!((is_paused(&cluster, &waiting), cluster.reserved()), (true, json!("0")));
    cluster.patch(&job_kind, &with_rule(json!({"count": "item.workers + 1"}))).unwrap();
    assert_eq!((is_paused(&cluster, &waiting), cluster.reserved()), (false, json!("4")));
}

#[test]
fn a_version_that_is_not_served_changes_nothing_but_the_status() {
    let mut cluster = Cluster::new(2);
    let job_kind = cluster.add_job_kind(render_kind(), "Render");
    cluster.create(render("running", 2));
    cluster
        .operator
        .as_mut()
        .unwrap()
        .findings
        .insert(name(&job_kind).into(), ("v2".into(), Finding::NotServed));
    cluster.patch(&job_kind, &spec(json!({"version": "v2"}))).unwrap();
    assert_eq!(state(&cluster.get(&job_kind).unwrap(), keys::ACTIVE), "False/CRDNotFound");
    assert!(cluster.api.config().queued().any(|it| it.api.api_version == "example.com/v1"));
    assert_eq!(cluster.reserved(), "2");
}

#[test]
fn a_job_that_seemed_to_be_gone_is_queued_again() {
    let mut cluster = Cluster::new(2);
    cluster.add_job_kind(render_kind(), "Render");
    let waiting = cluster.create(render("waiting", 3));
    let finished = json!({"type": keys::FINISHED, "status": "True", "reason": "OwnerNotFound", "message": "", "lastTransitionTime": cluster.api.now});
    cluster.set_status(&only_workload(&cluster), json!({"conditions": [finished]}));
    cluster.patch(&cluster_queue(3), &cluster_queue(3)).unwrap();
    assert_eq!((is_paused(&cluster, &waiting), cluster.reserved()), (false, json!("3")));
}

#[test]
fn a_deleted_job_kind_stays_until_its_work_is_done() {
    let mut cluster = Cluster::new(2);
    let job_kind = cluster.add_job_kind(render_kind(), "Render");
    let [first, second] = ["first", "second"].map(|name| cluster.create(render(name, 2)));
    cluster.delete(&job_kind);
    cluster.set_status(&first, json!({"phase": "Done"}));
    assert_eq!((is_paused(&cluster, &second), cluster.reserved()), (false, json!("2")));
    cluster.delete(&second);
    assert_eq!((cluster.get(&job_kind), cluster.reserved()), (None, json!("0")));
    assert!(cluster.all("Workload").iter().all(|it| it["metadata"]["finalizers"][0].is_null()));
    let later = cluster.create(render("later", 9));
    assert!(!is_paused(&cluster, &later));
}

#[test]
fn a_notebook_that_is_culled_frees_its_quota_and_waits_for_it_when_it_is_started_again() {
    let stopped = |value: Value| annotation("kubeflow-resource-stopped", value);
    let (mut cluster, notebook) = with_sample("notebook", "Notebook");
    assert_runs(&cluster, 1, "1");
    assert!(is_true(&only_workload(&cluster), keys::PODS_READY));
    cluster.patch(&notebook, &stopped(json!("2026-01-01T00:00:00Z"))).unwrap();
    assert_runs(&cluster, 0, "0");
    assert_eq!(state(&only_workload(&cluster), keys::QUOTA_RESERVED), "False/OnHold");
    assert_eq!(cluster.restart(), 0);

    let blocker = cluster.create(workload("blocker", 4, 0));
    cluster.patch(&notebook, &stopped(Value::Null)).unwrap();
    assert_runs(&cluster, 0, "4");
    cluster.delete(&blocker);
    assert_runs(&cluster, 1, "1");
}

#[test]
fn a_volcano_job_is_held_by_gates_beside_a_job_of_the_same_name() {
    let (mut cluster, _) = with_sample("volcano-job", "Job");
    assert_eq!(pod_sets(&cluster), "master:1 worker:2");
    cluster.create(queued(job("allreduce", 1)));
    assert_runs(&cluster, 4, "2500m");
    cluster.succeed("allreduce");
    assert_runs(&cluster, 0, "0");
}

#[test]
fn a_flink_deployment_is_charged_its_resources_and_stopped_by_its_state() {
    let (mut cluster, flink) = with_sample("flink-deployment", "FlinkDeployment");
    assert_eq!(pod_sets(&cluster), "jobmanager:1 taskmanager:2");
    assert_runs(&cluster, 3, "2500m");
    assert_eq!(
        cluster.all("ClusterQueue")[0]["status"]["flavorsReservation"][0]["resources"][1]["total"],
        "5Gi"
    );
    set_active(&mut cluster, false);
    assert_runs(&cluster, 0, "0");
    let session = with(flink, json!({"metadata": {"name": "session"}, "spec": {"job": null}}));
    assert_refused(cluster.try_create(session), "a session cluster cannot be suspended");
}

#[test]
fn a_stop_undoes_a_start_whatever_the_crd_does_with_a_templates_metadata() {
    let edits: [fn(&mut Value); 2] =
        [|it| *it = Value::Null, |it| it["annotations"]["port"] = json!(8080)];
    for edit in edits {
        let mut cluster = Cluster::new(2);
        cluster.add_job_kind(render_kind(), "Render");
        let job = cluster.create(render("first", 2));
        let mut started = cluster.get(&job).unwrap();
        edit(&mut started["spec"]["stages"][0]["pod"]["metadata"]);
        cluster.api.store(started);
        cluster.run_until_idle();
        assert!(!is_paused(&cluster, &job));
        set_active(&mut cluster, false);
        let stopped = cluster.get(&job).unwrap()["spec"].to_string();
        assert!(!stopped.contains("reserved") && !stopped.contains("kueue"), "{stopped}");
        assert_eq!((is_paused(&cluster, &job), cluster.reserved()), (true, json!("0")));
    }
}
