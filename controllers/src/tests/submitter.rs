//! Who is recorded as the submitter, whatever the manifests claim.

use k8s_openapi::api::batch::v1::Job;
use sluice_crds::keys::{QUEUE_NAME, SUBMITTER, SUSPENDING_PARENT};

use crate::tests::harness::*;

const FORGED: &str = r#"{"user":"carol","groups":["interns"]}"#;
const NOBODY: &str = "";

fn stamp_in(object: &Value) -> Value {
    let text = object["metadata"]["annotations"][SUBMITTER].as_str();
    text.map_or(Value::Null, |text| {
        serde_json::from_str(text).unwrap_or_else(|_| json!({"user": text}))
    })
}

fn user_in(object: &Value) -> String {
    stamp_in(object)["user"].as_str().unwrap_or(NOBODY).to_owned()
}

fn user_of(object: &Object) -> String {
    user_in(&object.get())
}

/// The user whose limits the owner's Workload counts against.
fn charged(owner: &Object) -> String {
    user_of(&owner.workload())
}

fn forgery() -> Value {
    json!({"metadata": {"annotations": {SUBMITTER: FORGED}}})
}

fn owned_by(owner: &Object) -> Value {
    let owner: Value = owner.get();
    json!({"metadata": {"ownerReferences": [{
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    }]}})
}

/// It and both of its templates carry a forged stamp. It runs only when told to.
fn cron_job(name: &str, queue: Option<&str>) -> Value {
    let job = Value::from(plain_job(name).pod_annotation(SUBMITTER, FORGED));
    let mut template = forgery();
    template["metadata"]["labels"] = json!({"cron": name});
    template["spec"] = job["spec"].clone();
    if let Some(queue) = queue {
        template["metadata"]["labels"][QUEUE_NAME] = json!(queue);
    }
    json!({
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"name": name, "annotations": {SUBMITTER: FORGED}},
        "spec": {"schedule": "* * * * *", "suspend": true, "concurrencyPolicy": "Forbid", "jobTemplate": template},
    })
}

/// Has the controller make up for a run that it believes it has missed, and returns that Job.
fn fire(cluster: &Cluster, cron_job: &Object) -> Object {
    let past = cluster.now() - jiff::SignedDuration::from_mins(5);
    cron_job.patch_status(json!({"status": {"lastScheduleTime": format!("{past:.0}")}}));
    cron_job.patch(json!({"spec": {"suspend": false}}));
    let has_job = |it: &Value| it["status"]["active"][0].is_object();
    let fired = cron_job.wait_until("make a Job", has_job);
    cron_job.patch(json!({"spec": {"suspend": true}}));
    cluster.object::<Job>(fired["status"]["active"][0]["name"].as_str().unwrap())
}

#[test]
fn a_pod_inherits_by_its_owners_token_and_runs_on_no_other_users_quota() {
    every_kind().checking_conditions().run(|cluster| {
        cluster.create_queue("team", "8");
        let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
        let account = cluster.service_account("default");
        let driver = alice.create(pod("driver", "team"));
        let neighbour = bob.create(pod("neighbour", "team"));
        let (in_driver, in_neighbour) = (cluster.inside(&driver), cluster.inside(&neighbour));
        for (name, actor, expected) in [
            ("by-driver", &in_driver, "alice"),
            ("by-neighbour", &in_neighbour, account.name()),
            ("by-account", &account, account.name()),
            ("by-bob", &bob, "bob"),
        ] {
            let child = pod(name, "team").merge(owned_by(&driver)).merge(forgery());
            assert_eq!(charged(&actor.create(child)), expected, "{name}");
        }

        let first = alice.create(pod("member-a", "team").group("pair", 2));
        crate::tests::prepare::set_step(cluster, "other", "tool");
        cluster.create_queue("other", "8");
        let stranger = bob.create(pod("member-b", "other").group("pair", 2).merge(forgery()));
        let event = stranger.wait_for_event("PodNotCovered");
        assert!(event.contains("belongs to another user, \"alice\""), "{event}");
        alice.create(pod("member-c", "team").group("pair", 2));
        let [.., gated] = cluster.pods("member-").wait_for([Running, Running, Gated]);
        assert_eq!((gated.name(), &*charged(&first)), ("member-b", "alice"));
        stranger.delete();
        stranger.wait_until_gone();

        let set = alice.create(stateful_set("db", "team").pod_annotation(SUBMITTER, FORGED));
        let [replica] = cluster.pods("db-").wait_for([Running]);
        assert_eq!([user_of(&replica), charged(&set)], ["alice"; 2]);
        let claimant =
            || plain_pod("db-1").label("app", "db").annotation(SUSPENDING_PARENT, "statefulset");
        let refusal = bob.try_create(claimant().merge(owned_by(&set))).unwrap_err();
        assert!(refusal.contains("a StatefulSet that \"alice\" submitted"), "{refusal}");

        // The reference is forged after the pod was made, for a place that the set wants filled.
        let decoy = bob.create(plain_stateful_set("decoy").pods(0));
        let late = claimant().label("app", "decoy").merge(owned_by(&decoy));
        let late = bob.create(late);
        set.scale(2);
        let mut claim = owned_by(&set);
        claim["metadata"]["labels"] = json!({"app": "db"});
        bob.patch(&late, claim);
        let event = late.wait_for_event("Stopped");
        assert!(event.contains("submitted by another user"), "{event}");
        for replica in cluster.pods("db-").wait_for([Running, Running]) {
            assert_eq!(user_of(&replica), "alice");
        }
        let slices = set.workloads();
        assert_eq!(slices.len(), 2);
        for slice in slices {
            assert_eq!(user_of(&slice), "alice");
        }
    })
}

#[test]
fn work_that_is_queued_later_is_never_charged_to_a_stamp_that_it_brought() {
    every_kind().checking_conditions().operator_stopped().run(|cluster| {
        let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
        let old = alice.create(job("old", "team").spec(json!({"suspend": true})));
        let idle = plain_job("idle").merge(forgery()).spec(json!({"suspend": true}));
        let idle = alice.create(idle);
        let old_cron = alice.create(cron_job("old-cron", None));
        let web = alice.create(plain_deployment("web").pods(0).merge(forgery()));
        cluster.start_operator();
        cluster.create_queue("team", "8");

        bob.patch(&old, forgery());
        assert_eq!([user_of(&old), charged(&old)], [NOBODY; 2]);

        let queued = json!({"metadata": {"labels": {QUEUE_NAME: "team"}}});
        bob.patch(&idle, queued.clone());
        assert_eq!(charged(&idle), "bob");
        bob.patch(&old_cron, json!({"spec": {"jobTemplate": queued}}));
        assert_eq!(charged(&fire(cluster, &old_cron)), "bob");
        bob.patch(&web, json!({"spec": {"template": queued}}));
        web.scale(1);
        let [replica] = cluster.pods("web-").wait_for([Running]);
        assert_eq!(user_of(&replica), "bob");

        let forged = alice.create(cron_job("forged", None));
        let unstamped = |name| {
            let mut manifest = cron_job(name, None);
            manifest["metadata"] = json!({"name": name});
            manifest
        };
        let unseen = alice.create(unstamped("unseen"));
        alice.patch(&unseen, forgery());
        let default = cluster.create(local_queue("default", "team"));
        default.wait_for_condition("Active", "True");
        let seen = bob.create(unstamped("seen"));
        for (cron_job, expected) in [(forged, "alice"), (unseen, NOBODY), (seen, "bob")] {
            assert_eq!(charged(&fire(cluster, &cron_job)), expected);
        }
    })
}
