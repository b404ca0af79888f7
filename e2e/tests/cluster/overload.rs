//! More to write than the API server takes.

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use sluice_e2e::harness::*;

/// With each admission held up for a second, it would take over half a minute.
const FLOOD: usize = 600;

#[test]
fn a_flood_into_one_queue_holds_up_no_start_stop_or_lease_elsewhere() -> Result<()> {
    let config = "leaderElection: {leaseDuration: 1m, renewDeadline: 50s, retryPeriod: 1s}";
    Scenario::default().config(config).replicas(1).proxied().run(async |cluster| {
        let operator = cluster.leader().await?;
        cluster.create_queue("calm", "1").await?;
        let flooded = cluster.create_queue("flooded", "0").await?;
        let submit = |n| cluster.create(workload(&format!("w-{n}"), "flooded").cpu("1"));
        stream::iter(0..FLOOD).map(submit).buffer_unordered(8).try_collect::<Vec<_>>().await?;
        flooded.wait_for_field("/status/pendingWorkloads", FLOOD).await?;

        let admissions =
            Requests::writes_to(&["workloads/status"]).containing(r#""clusterQueue":"flooded""#);
        let slow = operator.inject(Fault::Delay(Duration::from_secs(1)), admissions)?;
        flooded.patch(cluster_queue("flooded").cpu(&FLOOD.to_string()).into()).await?;
        slow.wait_for_hits(16).await?;
        let renewals =
            operator.inject(Fault::Delay(Duration::ZERO), Requests::writes_to(&["leases"]))?;

        let job = cluster.create(job("calm", "calm").cpu("1")).await?;
        job.wait_for_field("/spec/suspend", false).await?;
        job.workload().await?.patch(json!({"spec": {"active": false}})).await?;
        job.wait_for_field("/spec/suspend", true).await?;
        renewals.wait_for_hits(2).await?;
        let sent = slow.hits().len();
        assert!(sent < FLOOD, "all {sent} admissions went first");

        drop(slow);
        flooded.wait_for_field("/status/admittedWorkloads", FLOOD).await
    })
}

#[test]
fn after_a_429_fewer_writes_go_at_once_and_none_is_lost() -> Result<()> {
    const COUNT: usize = 40;
    Scenario::default().proxied().run(async |cluster| {
        let queue = cluster.create_queue("team", "0").await?;
        for n in 0..COUNT {
            cluster.create(workload(&format!("w-{n}"), "team").cpu("1")).await?;
        }
        queue.wait_for_field("/status/pendingWorkloads", COUNT).await?;

        let overload = cluster.inject(Fault::Fail(429), Requests::writes())?;
        queue.patch(cluster_queue("team").cpu(&COUNT.to_string()).into()).await?;
        overload.wait_for_hits(36).await?;
        // A few at a time, and then a pause. A slow machine only widens the gaps.
        for run in overload.hits()[20..].windows(8) {
            assert!(run[7].duration_since(run[0]).as_millis() >= 200, "{run:?}");
        }

        drop(overload);
        queue.wait_for_field("/status/admittedWorkloads", COUNT).await
    })
}
