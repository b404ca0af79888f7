//! Backfill, estimates, usage and budgets, as the commands show them.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::eventually;
use sluice_e2e::harness::*;

use crate::commands::{assert_says, data, say};

fn policy(spec: Value) -> Value {
    json!({"apiVersion": "sluice.dev/v1alpha1", "kind": "QueuePolicy", "metadata": {"name": "team"}, "spec": spec})
}

fn time(value: &Value) -> Result<Timestamp> {
    Ok(serde_json::from_value(value.clone())?)
}

#[test]
fn a_protected_job_is_promised_its_start_through_a_restart() -> Result<()> {
    scenario(async |cluster| {
        cluster.create_queue("team", "4").await?;
        cluster
            .create(policy(json!({"backfill": {"protectAfter": "1s"}, "maxRuntime": "10h"})))
            .await?
            .wait_for_condition("Active", "True")
            .await?;
        let hours = |name, cpu, hours: u32| {
            job(name, "team").cpu(cpu).label(keys::MAX_EXEC_TIME, &(hours * 3600).to_string())
        };
        let first = cluster.create(hours("first", "2", 2)).await?;
        let admitted = first.workload().await?.wait_for_condition("Admitted", "True").await?;
        let wide = cluster.create(hours("wide", "4", 1)).await?;
        wide.wait_until_waiting("It is protected").await?;
        cluster
            .create(job("long", "team").cpu("1"))
            .await?
            .wait_until_waiting("would delay")
            .await?;
        cluster
            .create(job("lost", "nowhere").cpu("1"))
            .await?
            .wait_until_waiting("nowhere")
            .await?;
        cluster.restart_operator().await?;
        let short = cluster.create(hours("short", "1", 1)).await?;
        short.wait_for_running_pods(1).await?;

        let sluice = cluster.sluice(cluster.kubectl()).await;
        for (name, after, kind) in [("wide", 2, "promise"), ("long", 3, "guess")] {
            let answer = &data(&sluice, &format!("explain job/{name}")).await?["workloads"][0];
            let start = admitted.last_transition_time.0 + Duration::from_hours(after);
            assert_eq!(
                (time(&answer["expectedStart"])?, &answer["expectedStartKind"]),
                (start, &json!(kind))
            );
        }
        let lost = &data(&sluice, "explain job/lost").await?["workloads"][0];
        assert_eq!(lost.get("expectedStart"), Some(&Value::Null));
        assert_says(&lost["expectedStartReason"].to_string(), &["nowhere"]);
        assert_says(
            &say(&sluice, "list").await?,
            &["EXPECTED START", "(promise)", "(guess)", "unknown"],
        );

        first.delete().await?;
        short.delete().await?;
        wide.wait_for_running_pods(1).await.map(drop)
    })
}

#[test]
fn usage_outlives_the_work_and_spends_the_budget() -> Result<()> {
    scenario(async |cluster| {
        cluster.create_queue("team", "4").await?;
        let train = cluster.user("alice").await?.create(job("train", "team").cpu("2")).await?;
        let workload = train.workload().await?;
        workload.wait_for_condition("PodsReady", "True").await?;
        // A new operator counts what ran while there was none.
        let mut conditions = workload.field("/status/conditions").await?;
        for condition in conditions.as_array_mut().into_iter().flatten() {
            condition["lastTransitionTime"] =
                json!(format!("{:.0}", Timestamp::now() - Duration::from_hours(3)));
        }
        workload.patch_status(json!({"status": {"conditions": conditions}})).await?;
        cluster.restart_operator().await?;

        let sluice = cluster.sluice(cluster.kubectl()).await;
        let recorded = async || {
            let mut row = data(&sluice, "usage --by user --since 2d").await?["rows"][0].take();
            let hours = row["hours"].take().as_f64();
            ensure!(hours.is_some_and(|it| (6.0..6.2).contains(&it)), "{hours:?} hours");
            ensure!(
                row == json!({"user": "alice", "resource": "cpu", "flavor": "default", "hours": null}),
                "{row}"
            );
            Ok(())
        };
        eventually("the use to be recorded", recorded).await?;
        train.delete().await?;
        workload.wait_until_gone().await?;
        cluster.restart_operator().await?;
        recorded().await?;
        assert_says(
            &say(&sluice, "usage").await?,
            &["QUEUE RESOURCE FLAVOR HOURS team cpu default 6."],
        );
        let csv = format!("namespace,resource,flavor,hours {},cpu,default,6", cluster.namespace());
        assert_says(&say(&sluice, "usage --by namespace -o csv").await?, &[&csv]);
        assert_eq!(data(&sluice, "usage --until 2d").await?, json!({"rows": []}));

        let budget =
            |hours| policy(json!({"budget": {"period": "Month", "resourceHours": {"cpu": hours}}}));
        let policy = cluster.create(budget("1u")).await?;
        policy.wait_for_condition("Active", "True").await?;
        let next = cluster.create(job("next", "team").cpu("1")).await?;
        next.wait_until_waiting("The budget renews on").await?;
        assert_says(&say(&sluice, "explain job/next").await?, &["Over budget", "Starts"]);
        policy.patch(budget("7")).await?;
        next.wait_for_running_pods(1).await.map(drop)
    })
}
