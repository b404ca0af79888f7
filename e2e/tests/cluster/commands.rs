//! `sluice explain`, `queues`, `list`, `stop` and `resume`.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::*;
use sluice_e2e::{Kubectl, OperatorConfig, eventually};

/// Spaces and line ends are compared as one space, since columns are as wide as their contents.
#[track_caller]
pub(crate) fn assert_says(output: &str, fragments: &[&str]) {
    let words = output.split_whitespace().collect::<Vec<_>>().join(" ");
    for fragment in fragments {
        assert!(words.contains(fragment), "{fragment:?} is not in:\n{output}");
    }
    assert!(!output.contains('\x1b'), "a pipe gets no colour: {output:?}");
}

pub(crate) async fn say(sluice: &Kubectl, command: &str) -> Result<String> {
    sluice.run(&command.split(' ').collect::<Vec<_>>()).await
}

pub(crate) async fn data(sluice: &Kubectl, command: &str) -> Result<Value> {
    Ok(serde_json::from_str(&say(sluice, &format!("{command} -o json")).await?)?)
}

pub(crate) async fn refusal(sluice: &Kubectl, command: &str) -> Result<String> {
    let line = sluice.run_refused(&command.split(' ').collect::<Vec<_>>()).await?;
    assert_eq!(line.lines().count(), 1, "{line}");
    Ok(line)
}

#[test]
fn a_waiting_job_is_explained_as_far_as_the_caller_may_read() -> Result<()> {
    scenario(async |cluster| {
        let (own, other) = (cluster.namespace(), cluster.new_namespace().await?);
        let queue = cluster.create_queue("team", "4").await?;
        cluster.create(local_queue("team", "team").namespace(&other)).await?;
        let (alice, bob) = (cluster.user("alice").await?, cluster.user("bob").await?);
        cluster.create(job("secret", "team").cpu("2").namespace(&other)).await?;
        bob.create(job("small", "team").cpu("1")).await?;
        queue.wait_for_reserved("3").await?;
        alice.create(job("train", "team").cpu("3")).await?.wait_until_waiting("2 more").await?;
        queue.wait_for_field("/status/pendingWorkloads", 1).await?;

        let admin = cluster.sluice(cluster.kubectl()).await;
        assert_says(
            &say(&admin, "explain job/train").await?,
            &[
                "waiting; submitted by alice",
                "number 1 of 1 in line",
                "default: cpu is 2 short: ClusterQueue team has a quota of 4, with 3 in use",
                &format!("Held by Job {other}/secret (2, admin), Job {own}/small (1, bob)"),
                "any of them: withinClusterQueue is Never",
                "To start 2 cpu of flavor default must be freed",
            ],
        );
        let answer = data(&admin, "explain job train").await?;
        assert_eq!(
            (&answer["workloads"][0]["obstacles"][0]["short"], &answer["leftOut"]),
            (&json!("2"), &json!([]))
        );
        assert_says(
            &say(&admin, "queues").await?,
            &["team 1 default cpu 4 3 0 1 ███████████████·····"],
        );
        assert_says(
            &say(&admin, "queues --by user").await?,
            &["team admin 1 0 cpu=2 team alice 0 1 team bob 1 0 cpu=1"],
        );
        assert_says(
            &say(&admin, "list").await?,
            &[
                "job train team team PENDING 1",
                "alice unknown insufficient unused quota for cpu in flavor default",
            ],
        );
        let admitted = data(&admin, "list workload -A --status admitted").await?;
        assert_eq!(admitted["items"].as_array().map(Vec::len), Some(2));
        assert_says(&say(&admin, "list cq").await?, &["team 1 2 true"]);

        let sluice = cluster.sluice(alice.kubectl()).await;
        let limited = say(&sluice, "explain job/train").await?;
        assert_says(
            &limited,
            &[
                "insufficient unused quota for cpu in flavor default, 2 more needed",
                "Left out you may not read",
                "workloads of other namespaces; ClusterQueues",
            ],
        );
        assert!(!limited.contains("secret") && !limited.contains("in line"), "{limited}");
        assert_says(&say(&sluice, "list --for job/train").await?, &["job train team team PENDING"]);
        assert_says(&refusal(&sluice, "queues").await?, &["alice", "cannot list"]);
        assert_says(&refusal(&sluice, "list -A").await?, &["leave out -A"]);
        assert_says(
            &refusal(&sluice, &format!("explain job/secret -n {other}")).await?,
            &["cannot list"],
        );
        assert_says(&refusal(&sluice, "stop cq team").await?, &["cannot patch"]);

        let kubectl = cluster.kubectl();
        say(kubectl, "create clusterrole queue-reader --verb=list --resource=clusterqueues,cohorts,resourceflavors").await?;
        say(
            kubectl,
            "create clusterrolebinding queue-reader --clusterrole=queue-reader --user=alice",
        )
        .await?;
        eventually("the role to take effect", async || say(&sluice, "queues").await).await?;
        let held = format!("Held by work that you may not see (2), Job {own}/small (1, bob)");
        assert_says(&say(&sluice, "explain job/train").await?, &["cpu is 2 short", &held]);
        say(kubectl, "delete clusterrolebinding,clusterrole queue-reader").await.map(drop)
    })
}

#[test]
fn every_kind_is_found_and_can_be_stopped_and_resumed() -> Result<()> {
    Scenario::default().config(OperatorConfig::EVERY_KIND).run(async |cluster| {
        let queue = cluster.create_queue("team", "4").await?;
        let sluice = cluster.sluice(cluster.kubectl()).await;
        let batch = cluster.create(job("batch", "team").cpu("1")).await?;
        cluster.create(stateful_set("db", "team").cpu("1")).await?;
        queue.wait_for_reserved("2").await?;
        cluster.create(deployment("web", "team").cpu("2").pods(2)).await?;
        let [_, gated] = cluster.pods("web").wait_for([Running, Gated]).await?;
        gated.wait_until_waiting("2 more").await?;
        let pod = batch.wait_for_running_pods(1).await?.remove(0);
        let workload = batch.workload().await?;
        for target in [
            format!("pod/{}", pod.name()),
            format!("workload/{}", workload.name()),
            "sts/db".into(),
        ] {
            assert_says(&say(&sluice, &format!("explain {target}")).await?, &["State admitted"]);
        }
        let replicas = &data(&sluice, "explain deploy/web").await?["workloads"];
        assert_eq!([&replicas[0]["state"], &replicas[1]["state"]], ["Pending", "Admitted"]);

        cluster.create(plain_job("free")).await?;
        assert_says(&say(&sluice, "explain job/free").await?, &["lacks the label"]);
        let odd = cluster.create(job("odd", "team").label(keys::PRIORITY_CLASS, "gold")).await?;
        odd.wait_for_event("ErrWorkloadCompose").await?;
        assert_says(&say(&sluice, "explain job/odd").await?, &["gold doesn't exist"]);
        for command in ["explain job/typo", "stop lq typo", "resume cq/typo", "stop workload typo"]
        {
            assert_says(&refusal(&sluice, command).await?, &["typo does not exist"]);
        }

        say(&sluice, "stop job/batch --dry-run=server").await?;
        assert_eq!(workload.field("/spec/active").await?, true);
        assert_says(&say(&sluice, "stop job/batch").await?, &[workload.name(), "stopped"]);
        batch.wait_for_running_pods(0).await?;
        assert_says(
            &say(&sluice, "explain job/batch").await?,
            &["deactivated", "sluice resume workload"],
        );
        say(&sluice, &format!("resume workload {}", workload.name())).await?;
        batch.wait_for_running_pods(1).await?;
        for (command, policy) in
            [("stop cq team --keep-already-running", "Hold"), ("resume clusterqueue team", "None")]
        {
            say(&sluice, command).await?;
            assert_eq!(queue.field("/spec/stopPolicy").await?, policy);
        }
        say(&sluice, "stop localqueue team").await?;
        batch.wait_for_running_pods(0).await?;
        queue.wait_for_reserved("0").await
    })
}

#[test]
fn a_missing_crd_is_named() -> Result<()> {
    Scenario::default().operator_stopped().run(async |cluster| {
        let (kubectl, sluice) = (cluster.kubectl(), cluster.sluice(cluster.kubectl()).await);
        let serve = |is_served: bool| {
            let patch =
                json!([{"op": "replace", "path": "/spec/versions/0/served", "value": is_served}]);
            format!("patch crd cohorts.kueue.x-k8s.io --type=json -p {patch}")
        };
        say(kubectl, &serve(false)).await?;
        let line = eventually("the CRD to go", async || refusal(&sluice, "queues").await).await?;
        assert_says(&line, &["no CRD cohorts.kueue.x-k8s.io"]);
        say(kubectl, &serve(true)).await?;
        eventually("the CRD to return", async || say(&sluice, "queues").await).await.map(drop)
    })
}
