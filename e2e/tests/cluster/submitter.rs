//! Who is recorded as the submitter, whatever the manifests claim.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::batch::v1::Job;
use serde_json::{Value, json};
use sluice_crds::keys::{PREBUILT_WORKLOAD, QUEUE_NAME, SUBMITTER};
use sluice_e2e::harness::PodState::Running;
use sluice_e2e::harness::*;
use sluice_e2e::{OperatorConfig, eventually};

const FORGED: &str = r#"{"user":"carol","groups":["interns"]}"#;
const NOBODY: &str = "";

fn every_kind() -> Scenario {
    Scenario::default().config(OperatorConfig::EVERY_KIND)
}

fn stamp_in(object: &Value) -> Value {
    let text = object["metadata"]["annotations"][SUBMITTER].as_str();
    text.map_or(Value::Null, |text| {
        serde_json::from_str(text).unwrap_or_else(|_| json!({"user": text}))
    })
}

fn user_in(object: &Value) -> String {
    stamp_in(object)["user"].as_str().unwrap_or(NOBODY).to_owned()
}

async fn user_of(object: &Object) -> Result<String> {
    Ok(user_in(&object.get().await?))
}

/// The user whose limits the owner's Workload counts against.
async fn charged(owner: &Object) -> Result<String> {
    user_of(&owner.workload().await?).await
}

async fn list(cluster: &Cluster, kind: &str, selector: &str) -> Result<Vec<Value>> {
    let list = cluster.kubectl().run(&["get", kind, "--selector", selector, "-o=json"]).await?;
    Ok(serde_json::from_value(serde_json::from_str::<Value>(&list)?["items"].take())?)
}

async fn send(actor: &Actor<'_>, args: &[&str], manifest: &str) -> Result<()> {
    let output = actor.kubectl().output(&[args, &["-f", "-"]].concat(), manifest).await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

async fn patch(actor: &Actor<'_>, object: &[&str], patch: Value) -> Result<()> {
    let patch = patch.to_string();
    let args = [&["patch", "--type=merge", "--patch", &patch], object].concat();
    actor.kubectl().run(&args).await.map(drop)
}

fn forgery() -> Value {
    json!({"metadata": {"annotations": {SUBMITTER: FORGED}}})
}

async fn owned_by(owner: &Object) -> Result<Value> {
    let owner: Value = owner.get().await?;
    Ok(json!({"metadata": {"ownerReferences": [{
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    }]}}))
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
async fn fire(cluster: &Cluster, cron_job: &Object) -> Result<Object> {
    let past = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(5);
    cron_job.patch_status(json!({"status": {"lastScheduleTime": format!("{past:.0}")}})).await?;
    cron_job.patch(json!({"spec": {"suspend": false}})).await?;
    let name = eventually("the CronJob to make a Job", async || {
        let active = cron_job.field("/status/active/0/name").await?;
        Ok(active.as_str().context("it has none")?.to_owned())
    })
    .await?;
    cron_job.patch(json!({"spec": {"suspend": true}})).await?;
    cluster.object::<Job>(&name).await
}

#[test]
fn jobs_and_workloads_are_their_creators_unless_a_gateway_says_otherwise() -> Result<()> {
    Scenario::default().flag("--spark").flag("--trusted-gateways=carol").run(async |cluster| {
        cluster.create_queue("team", "8").await?;
        let (alice, bob) = (cluster.user("alice").await?, cluster.user("bob").await?);
        let manifest = job("forged", "team").annotation(SUBMITTER, FORGED);
        let forged = alice.create(manifest.pod_annotation(SUBMITTER, FORGED)).await?;
        let its_workload = forged.workload().await?;
        assert_eq!(
            stamp_in(&its_workload.get().await?),
            json!({"user": "alice", "groups": ["research", "system:authenticated"]})
        );

        let workload_name = format!("workload/{}", its_workload.name());
        let removal = json!({"metadata": {"annotations": {SUBMITTER: null}}});
        for change in [forgery(), removal] {
            patch(&bob, &["job/forged"], change.clone()).await?;
            patch(&bob, &["job/forged", "--subresource=status"], change.clone()).await?;
            patch(&bob, &[&workload_name], change).await?;
            assert_eq!([user_of(&forged).await?, charged(&forged).await?], ["alice"; 2]);
        }

        let nightly = alice.create(cron_job("nightly", Some("team"))).await?;
        assert_eq!(charged(&fire(cluster, &nightly).await?).await?, "alice");
        bob.kubectl().run(&["create", "job", "by-hand", "--from=cronjob/nightly"]).await?;
        assert_eq!(charged(&cluster.object::<Job>("by-hand").await?).await?, "bob");

        let robot = cluster.service_account("robot").await?;
        let direct = robot.create(workload("direct", "team").annotation(SUBMITTER, FORGED)).await?;
        assert_eq!(user_of(&direct).await?, robot.name());
        let squatter =
            bob.create(job("squatter", "team").label(PREBUILT_WORKLOAD, "direct")).await?;
        let event = squatter.wait_for_event("ErrWorkloadCompose").await?;
        assert!(event.contains("submitted by another user"), "{event}");
        direct.wait_for_condition("Admitted", "True").await?;
        patch(&bob, &["workload/direct"], owned_by(&squatter).await?).await?;
        direct.wait_until_gone().await?;
        assert_eq!(squatter.field("/spec/suspend").await?, true);

        let heir = bob.create(job("heir", "team").merge(owned_by(&nightly).await?)).await?;
        assert_eq!(charged(&heir).await?, "bob");
        let again = job("again", "team").text();
        for args in
            [&["apply"][..], &["apply"], &["apply", "--server-side"], &["replace", "--force"]]
        {
            send(&alice, args, &again).await?;
        }
        assert_eq!(charged(&cluster.object::<Job>("again").await?).await?, "alice");

        let gateway = cluster.user("carol").await?;
        let stating = |stamp| job("stated", "team").annotation(SUBMITTER, stamp);
        let refusal = gateway.kubectl().apply_refused(&stating("dave").text()).await?;
        assert!(refusal.contains("[sluice.dev/submitter]: must be JSON"), "{refusal}");
        let stated = gateway.create(stating(r#"{"user": "dave"}"#)).await?;
        assert_eq!(charged(&stated).await?, "dave");
        Ok(())
    })
}

#[test]
fn a_named_controller_hands_a_stamp_down_and_an_outside_owner_hides_none() -> Result<()> {
    let outside =
        "integrations: {frameworks: [batch/job], externalFrameworks: [Flow.v1.example.com]}";
    Scenario::default().config(outside).flag("--trusted-controllers=carol").run(async |cluster| {
        cluster.create_queue("team", "8").await?;
        let (alice, carol) = (cluster.user("alice").await?, cluster.user("carol").await?);
        let mut nightly = cron_job("nightly", Some("team"));
        let flow = json!({"apiVersion": "example.com/v1", "kind": "Flow", "name": "f", "uid": "1", "controller": true});
        nightly["metadata"] = json!({"name": "nightly", "ownerReferences": [flow]});
        let nightly = alice.create(nightly).await?;
        let child = carol.create(job("child", "team").merge(owned_by(&nightly).await?)).await?;
        assert_eq!(charged(&child).await?, "alice");
        Ok(())
    })
}

#[test]
fn a_deployment_keeps_its_submitter_and_one_replica_set_for_each_template() -> Result<()> {
    every_kind().run(async |cluster| {
        cluster.create_queue("team", "8").await?;
        let (alice, bob) = (cluster.user("alice").await?, cluster.user("bob").await?);
        let manifest = deployment("web", "team").pods(2).pod_annotation(SUBMITTER, FORGED).text();
        let ensure_alices = async |revision: &str, replica_sets: usize| -> Result<()> {
            let web = cluster.object::<k8s_openapi::api::apps::v1::Deployment>("web").await?;
            web.wait_for_field(
                "/metadata/annotations/deployment.kubernetes.io~1revision",
                revision,
            )
            .await?;
            cluster
                .kubectl()
                .run(&["rollout", "status", "deployment/web", "--timeout=60s"])
                .await?;
            for pod in cluster.pods("web-").wait_for([Running, Running]).await? {
                assert_eq!(charged(&pod).await?, "alice");
            }
            let users: Vec<_> =
                list(cluster, "replicasets", "app=web").await?.iter().map(user_in).collect();
            assert_eq!(users, vec!["alice"; replica_sets]);
            assert_eq!(user_of(&web).await?, "alice");
            Ok(())
        };
        alice.kubectl().apply(&manifest).await?;
        for args in [&["apply"][..], &["apply", "--server-side"], &["replace"]] {
            send(&alice, args, &manifest).await?;
        }
        ensure_alices("1", 1).await?;

        bob.kubectl().run(&["rollout", "restart", "deployment/web"]).await?;
        ensure_alices("2", 2).await?;
        bob.kubectl().run(&["rollout", "undo", "deployment/web"]).await?;
        ensure_alices("3", 2).await?;

        // Bob's copy adopts the ReplicaSets, and the one that has its template follows it.
        let copy = bob.kubectl().run(&["get", "deployment/web", "-o=yaml"]).await?;
        alice.kubectl().run(&["delete", "deployment/web", "--cascade=orphan"]).await?;
        send(&bob, &["create"], &copy).await?;
        eventually("one ReplicaSet to become Bob's", async || {
            let mut users: Vec<_> =
                list(cluster, "replicasets", "app=web").await?.iter().map(user_in).collect();
            users.sort();
            ensure!(users == ["alice", "bob"], "they are {users:?}");
            Ok(())
        })
        .await
    })
}

#[test]
fn unqueued_work_and_the_pods_of_a_started_job_do_not_need_the_operator() -> Result<()> {
    every_kind().run(async |cluster| {
        cluster.create_queue("team", "8").await?;
        let alice = cluster.user("alice").await?;
        let manifest = job("started", "team").pod_annotation(SUBMITTER, FORGED);
        let started = alice.create(manifest.spec(json!({"completions": 2}))).await?;
        let first = started.wait_for_running_pods(1).await?.remove(0);
        cluster.kill_operator().await;

        first.succeed().await?;
        started.wait_for_field("/status/succeeded", 1).await?;
        started.wait_for_running_pods(1).await?;
        alice.kubectl().run(&["annotate", "job/started", "note=kept"]).await?;
        alice.create(plain_deployment("free-web")).await?;
        alice.create(plain_stateful_set("free-db")).await?;
        alice
            .kubectl()
            .run(&["create", "cronjob", "free", "--image=app", "--schedule=@yearly"])
            .await?;
        alice.create(plain_job("free-job")).await?;
        cluster.pods("free-").wait_for([Running; 3]).await?;

        let refusal = alice.kubectl().apply_refused(&cron_job("forged", None).to_string()).await?;
        assert!(refusal.contains("failed calling webhook"), "{refusal}");
        cluster.start_operator().await
    })
}
