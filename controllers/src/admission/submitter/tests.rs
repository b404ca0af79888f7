use k8s_openapi::api::authentication::v1::UserInfo;
use serde_json::Value;
use sluice_crds::keys::{MANAGED, QUEUE_NAME};

use super::*;
use crate::admission::testing::extended;
use crate::admission::testing::{
    Request, all, annotation, assert_refused, config, controlled_by, label, merged, patched, spec,
    user,
};

const ALICE: &str = r#"{"user":"alice","groups":["team"]}"#;
const BOB: &str = r#"{"user":"bob","groups":["team"]}"#;
const REPLICA_SETS: &str = "system:serviceaccount:kube-system:replicaset-controller";
const DEPLOYMENTS: &str = "system:serviceaccount:kube-system:deployment-controller";
const ACCOUNT: &str = "system:serviceaccount:ns:default";

/// Named as [`controlled_by`] expects.
fn object(kind: &str, changes: &[Value]) -> Value {
    let metadata = json!({"namespace": "ns", "name": "o", "uid": "1"});
    merged(&json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}), &all(changes))
}

fn stamped(stamp: &str) -> Value {
    annotation(SUBMITTER, stamp)
}

fn queued() -> Value {
    label(QUEUE_NAME, "q")
}

fn held() -> Value {
    label(MANAGED, "true")
}

fn template(template: Value) -> Value {
    spec(json!({"template": template}))
}

fn by<'a>(name: &str, stored: &'a [Value]) -> Request<'a> {
    let config = config(
        "integrations: {frameworks: [batch/job, pod, deployment, statefulset], externalFrameworks: [Flow.v1.example.com]}",
    );
    let config = extended(&config, |it| {
        (it.trusted_controllers, it.gateways) = (vec!["argo".into()], vec!["airflow".into()])
    });
    Request { config, user: user(name, &["team"]), stored }
}

/// The stamp that is stored. Every verdict must leave the spec alone, and be the last on reinvocation.
#[track_caller]
fn outcome(request: &Request<'_>, old: Option<&Value>, new: &Value) -> Option<String> {
    let verdict = request.review(stamp, old, new);
    assert_eq!(verdict.faults, []);
    let stored = patched(new, &verdict);
    assert_eq!(stored["spec"], new["spec"]);
    assert_eq!(request.review(stamp, old, &stored), Verdict::default());
    stored["metadata"]["annotations"][SUBMITTER].as_str().map(str::to_owned)
}

#[track_caller]
fn user_of(request: &Request<'_>, old: Option<&Value>, new: &Value) -> String {
    outcome(request, old, new).map(|it| Submitter::parse(&it).unwrap().user).unwrap_or_default()
}

#[test]
fn a_new_object_is_its_creators_whatever_it_claims() {
    let stored = [object("CronJob", &[stamped(BOB)])];
    for claim in [
        json!({}),
        stamped(BOB),
        stamped("{"),
        template(stamped(BOB)),
        controlled_by("batch/v1", "CronJob"),
    ] {
        let job = object("Job", &[queued(), claim]);
        assert_eq!(outcome(&by("alice", &stored), None, &job).unwrap(), ALICE);
    }
}

#[test]
fn only_a_trusted_controller_hands_down_its_owners_stamp() {
    let stored = [object("ReplicaSet", &[stamped(ALICE)])];
    let pod = object("Pod", &[held(), stamped(BOB), controlled_by("apps/v1", "ReplicaSet")]);
    for trusted in [REPLICA_SETS, "system:kube-controller-manager", "argo"] {
        assert_eq!(outcome(&by(trusted, &stored), None, &pod).unwrap(), ALICE);
    }
    for other in [
        "admin",
        "system:serviceaccount:kube-system:default",
        "system:serviceaccount:ns:replicaset-controller",
    ] {
        let request = Request { user: user(other, &["system:masters"]), ..by(other, &stored) };
        assert_eq!(user_of(&request, None, &pod), other);
    }
}

#[test]
fn an_owner_that_was_not_stamped_hands_down_nothing() {
    for (api_version, kind, marks) in [
        ("apps/v1", "ReplicaSet", json!({})),
        ("apps/v1", "ReplicaSet", stamped("alice")),
        ("example.com/v1", "ReplicaSet", stamped(ALICE)),
        ("v1", "Pod", stamped(ALICE)),
    ] {
        let pod = object("Pod", &[held(), stamped(BOB), controlled_by(api_version, kind)]);
        assert_eq!(outcome(&by("argo", &[object(kind, &[marks])]), None, &pod), None);
    }
}

#[test]
fn a_namesake_of_the_owner_is_not_the_owner() {
    let stored = [object("ReplicaSet", &[stamped(ALICE), json!({"metadata": {"uid": "2"}})])];
    let pod = object("Pod", &[held(), controlled_by("apps/v1", "ReplicaSet")]);
    assert_eq!(user_of(&by(REPLICA_SETS, &stored), None, &pod), REPLICA_SETS);
}

#[test]
fn a_held_pod_hands_down_its_stamp_by_its_own_token_alone() {
    let child = object("Pod", &[held(), stamped(BOB), controlled_by("v1", "Pod")]);
    let driver = all(&[held(), stamped(ALICE)]);
    for (name, bound_to, owner, expected) in [
        (ACCOUNT, json!(["1"]), &driver, "alice"),
        (ACCOUNT, json!(["1"]), &held(), ""),
        (ACCOUNT, json!(["1"]), &stamped(ALICE), ACCOUNT),
        (ACCOUNT, json!(["2"]), &driver, ACCOUNT),
        (ACCOUNT, json!([]), &driver, ACCOUNT),
        ("carol", json!(["1"]), &driver, "carol"),
    ] {
        let user =
            json!({"username": name, "extra": {"authentication.kubernetes.io/pod-uid": bound_to}});
        let user: UserInfo = serde_json::from_value(user).unwrap();
        let stored = [object("Pod", std::slice::from_ref(owner))];
        assert_eq!(user_of(&Request { user, ..by(name, &stored) }, None, &child), expected);
    }
}

#[test]
fn a_gateway_states_the_submitter_once_and_in_good_form() {
    let gateway = by("airflow", &[]);
    let job = |stamp: &str| object("Job", &[queued(), stamped(stamp)]);
    let spaced = job(r#"{ "groups": ["team"], "user": "bob" }"#);
    assert_eq!(outcome(&gateway, None, &spaced).unwrap(), BOB);
    assert_eq!(user_of(&gateway, None, &job(r#"{"user": "bob"}"#)), "bob");
    assert_eq!(user_of(&gateway, None, &object("Job", &[queued()])), "airflow");
    assert_eq!(user_of(&gateway, Some(&job(ALICE)), &job(BOB)), "alice");
    assert_eq!(user_of(&gateway, Some(&object("Job", &[])), &job(BOB)), "bob");

    let crowded = json!({"user": "bob", "groups": vec!["g".repeat(100); 400]}).to_string();
    for (bad, why) in [
        ("", "must be JSON"),
        ("bob", "must be JSON"),
        (r#"["bob", []]"#, "must be JSON"),
        (r#"{"user": ""}"#, "must be JSON"),
        (r#"{"user": "bob", "group": ["team"]}"#, "no other field"),
        (r#"{"user": "bob", "groups": "team"}"#, "must be JSON"),
        (r#"{"user": "bob\u001b[2J"}"#, "no control character"),
        (r#"{"user": "bob", "groups": [""]}"#, "1 to 1024 bytes"),
        (&crowded, "the limit is 32768"),
    ] {
        assert_refused(&gateway.review(stamp, None, &job(bad)), why);
    }
}

#[test]
fn an_update_gets_the_stored_stamp_back_or_the_lack_of_one() {
    let stored = [object("CronJob", &[stamped(BOB)])];
    for (before, expected) in [(stamped(ALICE), Some(ALICE)), (json!({}), None)] {
        let old = object("Job", &[queued(), before]);
        for change in [
            annotation(SUBMITTER, Value::Null),
            stamped(BOB),
            all(&[stamped(BOB), controlled_by("batch/v1", "CronJob")]),
            label(QUEUE_NAME, "another"),
            label(QUEUE_NAME, Value::Null),
            template(queued()),
        ] {
            for name in ["bob", "argo", "airflow"] {
                let after = outcome(&by(name, &stored), Some(&old), &merged(&old, &change));
                assert_eq!(after.as_deref(), expected, "{name}: {change}");
            }
        }
    }
}

#[test]
fn whoever_first_gives_a_queue_is_the_submitter() {
    let job_template = |template| spec(json!({"jobTemplate": template}));
    let delegated = all(&[queued(), controlled_by("example.com/v1", "Flow")]);
    for (kind, before, change) in [
        ("Job", json!({}), queued()),
        ("Job", template(queued()), queued()),
        ("Job", delegated, json!({"metadata": {"ownerReferences": null}})),
        ("CronJob", queued(), job_template(queued())),
        ("CronJob", json!({}), job_template(template(queued()))),
        ("Deployment", json!({}), template(queued())),
        ("ReplicaSet", queued(), template(queued())),
        ("StatefulSet", json!({}), queued()),
        ("DaemonSet", json!({}), template(queued())),
        ("Pod", held(), queued()),
        ("Pod", json!({}), held()),
        ("Workload", json!({}), spec(json!({"queueName": "q"}))),
    ] {
        let old = object(kind, &[stamped(BOB), before]);
        let after = outcome(&by("alice", &[]), Some(&old), &merged(&old, &change));
        assert_eq!(after.unwrap(), ALICE, "{kind}: {change}");
    }
}

#[test]
fn a_template_of_spark_drivers_is_queued_where_other_pods_are_not() {
    let request =
        Request { config: extended(&config(""), |it| it.spark = true), ..by("alice", &[]) };
    let old = object("Deployment", &[template(queued())]);
    for (role, expected) in [("driver", "alice"), ("other", "")] {
        let new = merged(&old, &template(label("spark-role", role)));
        assert_eq!(user_of(&request, Some(&old), &new), expected);
    }
}

#[test]
fn a_replica_set_takes_its_deployments_stamp_from_the_controller_alone() {
    let stored = [object("Deployment", &[stamped(ALICE)])];
    let old = object("ReplicaSet", &[stamped(BOB), controlled_by("apps/v1", "Deployment")]);
    let copy = merged(&old, &stamped(ALICE));
    assert_eq!(user_of(&by(DEPLOYMENTS, &stored), Some(&old), &copy), "alice");
    assert_eq!(user_of(&by("bob", &stored), Some(&old), &copy), "bob");
    let other = merged(&old, &stamped(r#"{"user":"carol"}"#));
    assert_eq!(user_of(&by(DEPLOYMENTS, &stored), Some(&old), &other), "bob");
}

#[test]
fn a_pod_cannot_claim_another_users_stateful_set() {
    let stored = [object("StatefulSet", &[stamped(ALICE)])];
    let parent = annotation(SUSPENDING_PARENT, "statefulset");
    let pod = object("Pod", &[held(), parent, controlled_by("apps/v1", "StatefulSet")]);
    assert_refused(&by("bob", &stored).review(stamp, None, &pod), "that \"alice\" submitted");
    for name in ["alice", "system:serviceaccount:kube-system:statefulset-controller"] {
        assert_eq!(user_of(&by(name, &stored), None, &pod), "alice");
    }
}
