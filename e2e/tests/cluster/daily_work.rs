//! What researchers and administrators get from kubectl and the commands, with the roles that are shipped.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use sluice_crds::keys;
use sluice_e2e::harness::*;
use sluice_e2e::{Kubectl, eventually, operator_binary};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::commands::{assert_says, data, refusal, say};

/// Returns the user's token and kubectl. The ClusterRoleBinding `readers` is the caller's to delete.
pub(crate) async fn researcher(cluster: &Cluster, name: &str) -> Result<(String, Kubectl)> {
    let (admin, (token, kubectl)) = (cluster.kubectl(), cluster.stranger(name).await?);
    say(
        admin,
        &format!("create rolebinding research --clusterrole=kueue-researcher-role --user={name}"),
    )
    .await?;
    say(
        admin,
        &format!(
            "create clusterrolebinding readers --clusterrole=kueue-queue-reader-role --user={name}"
        ),
    )
    .await?;
    for action in ["create jobs", "patch pods", "list cohorts -A"] {
        eventually("the roles to take effect", async || {
            say(&kubectl, &format!("auth can-i {action}")).await
        })
        .await?;
    }
    Ok((token, kubectl))
}

async fn warnings(kubectl: &Kubectl, manifest: String) -> Result<String> {
    let output = kubectl.output(&["create", "-f", "-"], &manifest).await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stderr)?)
}

#[test]
fn kubectl_alone_says_what_will_never_start_and_who_waits_why() -> Result<()> {
    scenario(async |cluster| {
        let kubectl = cluster.kubectl();
        let queue = cluster.create_queue("team", "4").await?;
        cluster.create(job("first", "team").cpu("3")).await?;
        queue.wait_for_reserved("3").await?;
        let alice = cluster.user("alice").await?;
        assert_eq!(warnings(alice.kubectl(), job("second", "team").cpu("2").text()).await?, "");
        for (name, manifest, reason, message) in [
            ("lost", job("lost", "typo"), "Inadmissible", "LocalQueue typo doesn't exist"),
            (
                "odd",
                job("odd", "team").label(keys::PRIORITY_CLASS, "gold"),
                "ErrWorkloadCompose",
                "WorkloadPriorityClass gold doesn't exist",
            ),
            (
                "huge",
                job("huge", "team").cpu("3").pods(2),
                "Inadmissible",
                "can never fit in ClusterQueue team: it needs 6 cpu",
            ),
        ] {
            assert_says(&warnings(kubectl, manifest.text()).await?, &["Warning:", message]);
            let job = cluster.object::<k8s_openapi::api::batch::v1::Job>(name).await?;
            assert_says(&job.wait_for_event(reason).await?, &[message]);
        }
        let broken = cluster_queue("broken")
            .quota("missing", "cpu", "1")
            .spec(json!({"namespaceSelector": null}));
        assert_says(
            &warnings(kubectl, broken.text()).await?,
            &["ResourceFlavor missing doesn't exist", "With no namespaceSelector"],
        );
        assert_says(
            &warnings(kubectl, local_queue("astray", "nowhere").text()).await?,
            &["ClusterQueue nowhere doesn't exist"],
        );

        eventually("the reason to be a column", async || {
            let table = say(kubectl, "get workloads -o wide").await?;
            let row =
                table.lines().find(|it| it.starts_with("job-second")).context("there is no row")?;
            ensure!(
                row.contains(" alice ") && row.contains("insufficient unused quota for cpu"),
                "{table}"
            );
            Ok(())
        })
        .await
    })
}

#[test]
fn a_researcher_is_told_the_real_rules_and_stops_her_own_work() -> Result<()> {
    let fair = "fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare]}";
    Scenario::default().config(fair).run(async |cluster| {
        let other = cluster.new_namespace().await?;
        cluster.create(flavor("default")).await?;
        let reclaims = json!({"preemption": {"reclaimWithinCohort": "Any"}});
        let theirs = cluster.create(cluster_queue("theirs").cpu("1").cohort("all")).await?;
        cluster.create(cluster_queue("ours").cpu("1").cohort("all").spec(reclaims)).await?;
        cluster.create(cohort("all").cpu("2")).await?;
        cluster.create(local_queue("q", "ours")).await?;
        cluster.create(local_queue("q", "theirs").namespace(&other)).await?;
        cluster.create(job("secret", "q").cpu("2").namespace(&other)).await?;
        theirs.wait_for_reserved("2").await?;
        let (_, alice) = researcher(cluster, "alice").await?;
        let (admin, sluice) =
            (cluster.sluice(cluster.kubectl()).await, cluster.sluice(&alice).await);
        alice.apply(&job("train", "q").cpu("3").text()).await?;
        let train = cluster.object::<k8s_openapi::api::batch::v1::Job>("train").await?;
        train.wait_until_waiting("1 more").await?;

        let full = say(&admin, "explain job/train").await?;
        assert_says(&full, &["fair sharing lets too little be taken"]);
        assert!(!full.contains("borrowWithinCohort") && !full.contains("Left out"), "{full}");
        let own = say(&sluice, "explain job/train").await?;
        assert_says(&own, &["cpu is 1 short", "Held by work that you may not see (2)"]);
        assert!(!own.contains("secret") && !own.contains("configuration"), "{own}");
        assert_says(
            &say(&sluice, "queues --resource cpu").await?,
            &["theirs 0 default cpu 1 2 1 0"],
        );
        assert_says(
            &refusal(&sluice, "queues --resource gpu").await?,
            &["there is quota for: cpu"],
        );

        let workload = train.workload().await?;
        assert_eq!(
            alice.output(&["auth", "can-i", "patch", "workloads"], "").await?.stdout,
            b"no\n"
        );
        for (command, is_active) in [("stop job/train", false), ("resume job train", true)] {
            say(&sluice, command).await?;
            workload.wait_for_field("/spec/active", is_active).await?;
        }
        say(&sluice, "stop --all").await?;
        workload.wait_for_field("/spec/active", false).await?;
        say(&admin, "stop --user alice").await?;
        assert_says(
            &refusal(&sluice, "resume job/train").await?,
            &["deactivated by an administrator"],
        );
        say(cluster.kubectl(), "delete clusterrolebinding readers").await.map(drop)
    })
}

#[test]
fn work_is_chosen_by_name_label_and_user_and_listed_in_each_format() -> Result<()> {
    scenario(async |cluster| {
        let queue = cluster.create_queue("team", "2").await?;
        let (sluice, bob) = (cluster.sluice(cluster.kubectl()).await, cluster.user("bob").await?);
        let a = cluster.create(job("a", "team").cpu("1").label("sweep", "7")).await?;
        bob.create(job("b", "team").cpu("1")).await?;
        queue.wait_for_reserved("2").await?;
        cluster
            .create(job("c", "team").cpu("1").label("sweep", "7"))
            .await?
            .wait_until_waiting("1 more")
            .await?;
        let (pod, name) =
            (a.wait_for_running_pods(1).await?.remove(0), a.workload().await?.name().to_owned());

        assert_says(
            &say(&sluice, "list pods --for job/a -o wide").await?,
            &["NODE", pod.name(), "Running"],
        );
        assert_eq!(
            say(&sluice, &format!("list po --for workload/{name} -o name")).await?,
            format!("pod/{}\n", pod.name())
        );
        assert_eq!(
            say(&sluice, "list --for job/a -o name").await?,
            format!("workload.kueue.x-k8s.io/{name}\n")
        );
        assert_says(
            &say(&sluice, "list --user bob -o wide").await?,
            &["RESOURCES job-b-", "bob 0 default cpu=1"],
        );
        assert_says(&say(&sluice, "list cq -o yaml").await?, &["items:", "name: team"]);

        let preview = say(&sluice, "stop --dry-run cq/team").await?;
        assert_says(
            &preview,
            &["stopped (dry run)", "WOULD BE EVICTED", "/a admin cpu=1", "/b bob cpu=1"],
        );
        let preview = data(&sluice, "stop job -l sweep=7 --dry-run server").await?;
        assert_eq!(
            [&preview["items"], &preview["evicted"]].map(|it| it.as_array().map(Vec::len)),
            [Some(2), Some(1)]
        );
        assert_says(&refusal(&sluice, "stop job/a job/typo").await?, &["typo does not exist"]);
        assert_eq!(a.workload().await?.field("/spec/active").await?, true);

        let mut watch = tokio::process::Command::new(operator_binary()?);
        watch
            .arg("--kubeconfig")
            .arg(sluice.kubeconfig())
            .args(["list", "--watch"])
            .stdout(Stdio::piped());
        let mut watch = watch.kill_on_drop(true).spawn()?;
        let mut lines = BufReader::new(watch.stdout.take().context("it has no output")?).lines();
        let mut until = async |name: &str, word: &str| {
            let find = async || loop {
                let line = lines.next_line().await?.context("the watch has ended")?;
                if line.starts_with(name) && line.contains(word) {
                    return Ok(());
                }
            };
            eventually(&format!("{name} to be shown as {word}"), find).await
        };
        until("job-c", "PENDING").await?;
        assert_says(&say(&sluice, "stop --user bob").await?, &["job-b-"]);
        until("job-c", "ADMITTED").await?;
        assert_eq!(say(&sluice, "stop job/a job/c").await?.lines().count(), 2);
        queue.wait_for_reserved("0").await?;
        assert_eq!(say(&sluice, "resume --all").await?.lines().count(), 3);
        queue.wait_for_reserved("2").await
    })
}

#[test]
fn a_simulation_takes_the_policy_the_work_and_the_settings_from_the_cluster() -> Result<()> {
    Scenario::default().config(sluice_e2e::OperatorConfig::EVERY_KIND).run(async |cluster| {
        let queue = cluster.create_queue("team", "8").await?;
        let policy = |most: u32| {
            let spec = json!({"limits": [{"users": ["*"], "maxWorkloads": most}]});
            json!({"apiVersion": "sluice.dev/v1alpha1", "kind": "QueuePolicy", "metadata": {"name": "team"}, "spec": spec})
        };
        cluster.create(policy(3)).await?.wait_for_condition("Active", "True").await?;
        cluster.create(stateful_set("db", "team").cpu("1")).await?;
        cluster.create(deployment("web", "team").cpu("1").pods(2)).await?;
        queue.wait_for_reserved("3").await?;
        cluster.create(job("late", "team").cpu("1")).await?;
        queue.wait_for_field("/status/pendingWorkloads", 1).await?;

        let (sluice, change) = (cluster.sluice(cluster.kubectl()).await, tempfile::NamedTempFile::new()?);
        std::fs::write(&change, policy(4).to_string())?;
        let command = format!("simulate --from-cluster --compare {}", change.path().display());
        assert_says(&say(&sluice, &command).await?, &["jobs started 3 of 4 4 of 4", "/late never 0s"]);
        Ok(())
    })
}
