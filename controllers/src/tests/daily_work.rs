//! What a user is told and can do with no right to a Workload.

use serde::Deserialize;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_engine::{Explanation, ObjectKey};

use super::fixture::*;
use crate::advice::Subject;
use crate::model::object::{Kind, group_of};
use crate::pending::{self, Page, Queue};

impl Cluster {
    fn advice(&self, object: Value) -> String {
        let cache = self.operator.as_ref().unwrap().cache();
        let [version, kind] = ["apiVersion", "kind"].map(|it| object[it].as_str().unwrap());
        let kind = Kind::named(
            kind,
            group_of(version),
            version.rsplit('/').next().unwrap(),
            &format!("{}s", kind.to_lowercase()),
        );
        let subject =
            Subject::of(cache.config(), kind, &Deserialize::deserialize(&object).unwrap(), true);
        Vec::from_iter(subject.iter().flat_map(|it| it.advice(cache)).map(|it| it.message))
            .join("; ")
    }

    fn key_of(&self, owner: &str) -> ObjectKey {
        crate::memory::key_of(&self.workload_of(owner)).1
    }

    fn explanation(&mut self, owner: &str) -> Explanation {
        let key = self.key_of(owner);
        self.operator
            .as_mut()
            .unwrap()
            .engine_mut()
            .explain(&key, &|it| Some(it.key.to_string()))
            .unwrap()
    }
}

fn pod_spec(spec: Value) -> Value {
    json!({"spec": {"template": {"spec": spec}}})
}

#[test]
fn an_annotation_stops_and_resumes_every_kind() {
    for object in [job("a", 2), stateful_set("a", 2)] {
        let mut cluster = Cluster::new(4);
        let owner = cluster.create(queued(object));
        for (value, pods) in [(json!("true"), 0), (Value::Null, 2)] {
            cluster.patch(&owner, &annotation(keys::STOP, value)).unwrap();
            assert_eq!((cluster.running_pods("a").len(), cluster.restart()), (pods, 0));
        }
    }
    for objects in [vec![pod("a")], vec![member("a", "x", 2), member("a", "y", 2)]] {
        let mut cluster = Cluster::new(4);
        let last =
            Vec::from_iter(objects.into_iter().map(|it| cluster.create(queued(it)))).pop().unwrap();
        cluster.patch(&last, &annotation(keys::STOP, "true")).unwrap();
        assert_eq!(cluster.running_pods("a").len(), 0);
    }
}

#[test]
fn a_job_that_is_submitted_stopped_never_starts() {
    let mut cluster = Cluster::new(4);
    cluster.create(with(queued(job("a", 1)), annotation(keys::STOP, "true")));
    assert_eq!(
        (cluster.said("Started").len(), &cluster.workload_of("a")["spec"]["active"]),
        (0, &json!(false))
    );
}

#[test]
fn the_annotation_does_not_undo_somebody_elses_stop() {
    let mut cluster = Cluster::new(4);
    let owner = cluster.create(queued(job("a", 1)));
    cluster.patch(&cluster.workload_of("a"), &json!({"spec": {"active": false}})).unwrap();
    for value in [json!("true"), Value::Null] {
        cluster.patch(&owner, &annotation(keys::STOP, value)).unwrap();
    }
    assert_eq!(cluster.running_pods("a").len(), 0);
}

#[test]
fn a_preempted_job_is_told_by_whom() {
    let mut cluster = Cluster::new(2);
    cluster.create(queued(job("low", 2)));
    cluster.create(workload("urgent", 2, 9));
    let told = cluster.said("Stopped").join("");
    assert!(told.contains("/urgent of alice, with priority 9 in ClusterQueue team. "), "{told}");
}

#[test]
fn the_submitters_name_on_a_workload_cannot_be_forged() {
    let mut cluster = Cluster::new(4);
    let forged = cluster.create(with(workload("w", 1, 0), annotation(keys::USER, "bob")));
    cluster.patch(&forged, &annotation(keys::USER, "carol")).unwrap();
    cluster.create(queued(job("a", 1)));
    assert!(
        cluster
            .all("Workload")
            .iter()
            .all(|it| it["metadata"]["annotations"][keys::USER] == "alice")
    );
}

#[test]
fn only_what_can_never_start_draws_a_warning() {
    let mut cluster = Cluster::new(4);
    cluster.create(queued(job("full", 4)));
    let held = |it| with(queued(it), json!({"spec": {"suspend": true}}));
    let gpu =
        json!({"containers": [{"name": "c", "resources": {"limits": {"example.com/gpu": "1"}}}]});
    for (object, warning) in [
        (held(job("a", 4)), ""),
        (with(held(job("a", 9)), annotation(keys::JOB_MIN_PARALLELISM, "2")), ""),
        (queued(deployment("a", 9)), ""),
        (job("a", 9), ""),
        (held(job("a", 5)), "it needs 5 cpu, and the queue can have at most 4 of flavor default"),
        (queued(stateful_set("a", 5)), "it needs 5 cpu"),
        (workload("a", 5, 0), "it needs 5 cpu"),
        (with(held(job("a", 1)), pod_spec(gpu)), "has no quota for example.com/gpu"),
        (
            with(held(job("a", 1)), pod_spec(json!({"nodeSelector": {"pool": "spot"}}))),
            "may run on no flavor",
        ),
        (with(pod("a"), label(keys::QUEUE_NAME, "typo")), "LocalQueue typo doesn't exist"),
        (
            with(held(job("a", 1)), pod_spec(json!({"priorityClassName": "gold"}))),
            "PriorityClass gold doesn't exist",
        ),
        (
            with(
                deployment("a", 1),
                json!({"spec": {"template": label(keys::QUEUE_NAME, "typo")}}),
            ),
            "LocalQueue typo",
        ),
        (cluster_queue(1), ""),
        (with(cluster_queue(1), json!({"spec": {"resourceGroups": []}})), "has no quota"),
        (with(cluster_queue(1), json!({"spec": {"resourceGroups": [], "stopPolicy": "Hold"}})), ""),
    ] {
        let advice = cluster.advice(object.clone());
        assert!(
            advice.contains(warning) && advice.is_empty() == warning.is_empty(),
            "{advice:?} for {object}"
        );
    }
}

#[test]
fn what_can_never_fit_says_so_first_and_takes_no_place_in_line() {
    let mut cluster = Cluster::new(4);
    for (name, pods) in [("full", 4), ("huge", 5), ("next", 1)] {
        cluster.create(queued(job(name, pods)));
    }
    assert_eq!(cluster.explanation("huge").lines()[0].0, "Outlook");
    assert_eq!(json!(cluster.explanation("next"))["place"], json!({"position": 1, "of": 1}));
    assert!(cluster.warnings_about("huge").contains("can never fit"));
    assert_eq!(cluster.warnings_about("next"), "");

    cluster.patch(&cluster_queue(0), &json!({"spec": {"queueingStrategy": "StrictFIFO"}})).unwrap();
    assert_eq!(
        json!(cluster.explanation("next"))["place"]["position"],
        2,
        "it does hold up a strict queue"
    );
    cluster.patch(&cluster_queue(0), &cluster_queue(5)).unwrap();
    assert_eq!(cluster.warnings_about("huge"), "");
}

#[test]
fn the_short_reason_is_about_the_flavor_that_the_job_waits_for() {
    let mut cluster = Cluster::new(1);
    let spot = json!({"metadata": {"name": "a-spot"}, "spec": {"nodeLabels": {"pool": "spot"}}});
    cluster.create(with(flavor(), spot));
    let mut queue = cluster_queue(1);
    let flavors = queue["spec"]["resourceGroups"][0]["flavors"].as_array_mut().unwrap();
    flavors.push(with(flavors[0].clone(), json!({"name": "a-spot"})));
    cluster.patch(&queue, &queue).unwrap();
    for name in ["first", "second"] {
        cluster.create(with(
            queued(job(name, 1)),
            pod_spec(json!({"nodeSelector": {"pool": "reserved"}})),
        ));
    }
    assert_eq!(
        cluster.explanation("second").summary(),
        "insufficient unused quota for cpu in flavor default"
    );
}

#[test]
fn a_stopped_local_queue_exists_and_lists_nothing() {
    let mut cluster = Cluster::new(1);
    cluster.create(workload("w", 2, 0));
    let listed = |cluster: &Cluster| {
        let queue = Queue::Local(crate::memory::key_of(&local_queue(QUEUE)).1);
        pending::list(cluster.operator.as_ref().unwrap().cache(), &queue, Page::new(0, 0))
            .map(|it| it.len())
    };
    assert_eq!(listed(&cluster), Some(1));
    cluster.patch(&local_queue(QUEUE), &json!({"spec": {"stopPolicy": "Hold"}})).unwrap();
    assert_eq!(listed(&cluster), Some(0));
}

#[test]
fn a_start_on_a_topology_is_foreseen_from_the_end_of_the_pods_that_run() {
    let mut cluster = Cluster::with_hosts([host("a", "r", 2)]);
    for name in ["first", "second"] {
        cluster.create(with(queued(job(name, 2)), label(keys::MAX_EXEC_TIME, "600")));
    }
    assert_eq!(cluster.running_pods("first").len(), 2);
    let (key, engine) =
        (cluster.key_of("second"), cluster.operator.as_ref().unwrap().cache().engine());
    let start = engine.expected_starts([&key])[&key].time;
    assert_eq!(start, Some(cluster.api.now + std::time::Duration::from_mins(10)));
}

#[test]
fn a_policy_or_the_nodes_that_rule_work_out_draw_a_warning_too() {
    let mut cluster = Cluster::with_hosts([host("a", "r", 2)]);
    cluster.create(queue_policy(
        json!({"maxRuntime": "1h", "limits": [{"users": ["*"], "maxResources": {"cpu": "4"}}]}),
    ));
    let held = |pods| with(queued(job("a", pods)), json!({"spec": {"suspend": true}}));
    let large = json!({"containers": [{"name": "c", "resources": {"requests": {"cpu": "3"}}}]});
    assert_eq!(cluster.advice(held(2)), "");
    assert!(cluster.advice(held(5)).contains("so a request for 5 cpu can never fit"));
    assert!(
        cluster
            .advice(with(held(1), label(keys::MAX_EXEC_TIME, "7200")))
            .contains("above the maxRuntime of 1h")
    );
    assert!(cluster.advice(with(held(1), pod_spec(large))).contains("the largest node has 2"));
}

#[test]
fn a_group_stays_stopped_when_its_pods_are_replaced() {
    let mut cluster = Cluster::new(4);
    let first = cluster.create(queued(member("a", "x", 1)));
    cluster.patch(&first, &annotation(keys::STOP, "true")).unwrap();
    let second = cluster.create(queued(member("a", "y", 1)));
    cluster.jump(jiff::SignedDuration::from_mins(1));
    assert_eq!(cluster.running_pods("a").len(), 0);
    cluster.patch(&second, &annotation(keys::STOP, "false")).unwrap();
    assert_eq!(cluster.running_pods("a").len(), 1);
}

#[test]
fn a_job_that_has_failed_leaves_no_timer() {
    let mut cluster = Cluster::new(4);
    cluster.create(with(queued(job("a", 1)), json!({"spec": {"backoffLimit": 0}})));
    let pod = cluster.running_pods("a").remove(0);
    node::end(&mut cluster.api, &pod, 1);
    cluster.run_until_idle();
    cluster.jump(jiff::SignedDuration::from_hours(2));
    cluster.create(with(queued(job("huge", 9)), label(keys::MAX_EXEC_TIME, "600")));
    let (key, engine) =
        (cluster.key_of("huge"), cluster.operator.as_ref().unwrap().cache().engine());
    let reason = engine.expected_starts([&key])[&key].reason.clone().unwrap();
    assert!(is_finished(&cluster.workload_of("a")) && reason.starts_with("time alone"), "{reason}");
}
