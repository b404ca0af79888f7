//! The operator is killed in the middle of its work.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::pin;

use anyhow::{Result, bail, ensure};
use futures::TryStreamExt;
use kube::api::{WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use sluice_crds::Workload;
use sluice_e2e::harness::{Cluster, Fault, Requests, Scenario, job};

const JOBS: usize = 40;
const ROOM: usize = 6;
const SEED: u64 = 1;
const MAX_WRITES_PER_LIFE: u64 = 16;

#[test]
fn forty_jobs_pass_through_room_for_six_while_the_operator_keeps_being_killed() -> Result<()> {
    Scenario::default().operator_stopped().proxied().run(async |cluster| {
        cluster.create_queue("team", &ROOM.to_string()).await?;
        let mut jobs = Vec::new();
        for number in 0..JOBS {
            let job = job(&format!("job-{number}"), "team").cpu("1").run_for("0s");
            jobs.push(cluster.create(job.spec(json!({"suspend": true}))).await?);
        }

        let workloads = Api::<Workload>::default_namespaced(cluster.client());
        let before = workloads.list(&Default::default()).await?.metadata.resource_version;
        let mut kills = 0;
        let history = tokio::select! {
            history = watch_until_all_finish(&workloads, before.unwrap_or_default()) => history?,
            Err(error) = keep_killing(cluster, &mut kills) => return Err(error),
        };
        cluster.restart_operator().await?;

        assert!(kills >= 5, "the operator was killed only {kills} times");
        assert_eq!(history.most_holders, ROOM);
        for job in jobs {
            assert_eq!(history.workloads[job.name()].len(), 1, "{job}");
            assert!(job.is("Complete").await?, "{job}");
        }
        Ok(())
    })
}

/// Each life ends after a seeded number of writes, with one more sent and never answered.
async fn keep_killing(cluster: &Cluster, kills: &mut u64) -> Result<()> {
    loop {
        let mut hasher = DefaultHasher::new();
        (SEED, *kills).hash(&mut hasher);
        let answered = usize::try_from(hasher.finish() % MAX_WRITES_PER_LIFE)?;
        let writes = Requests::writes_to(&["jobs", "jobs/status", "workloads", "workloads/status"]);
        let mut operator = cluster.operator().await;
        let unanswered = cluster.inject(Fault::HoldReply, writes.after(answered))?;
        operator.spawn()?;
        drop(operator);
        unanswered.wait_for_hits(1).await?;
        cluster.kill_operator().await;
        *kills += 1;
    }
}

#[derive(Default)]
struct History {
    /// The UIDs of the Workloads that each Job has had.
    workloads: BTreeMap<String, BTreeSet<String>>,
    most_holders: usize,
}

/// Sees every version of every Workload, so that no moment over quota can go unnoticed.
async fn watch_until_all_finish(api: &Api<Workload>, from: String) -> Result<History> {
    let mut events = pin!(api.watch(&WatchParams::default(), &from).await?);
    let mut history = History::default();
    let (mut holders, mut finished) = (BTreeSet::new(), BTreeSet::new());
    while finished.len() < JOBS {
        let workload = match events.try_next().await? {
            Some(WatchEvent::Added(workload) | WatchEvent::Modified(workload)) => workload,
            Some(WatchEvent::Bookmark(_)) => continue,
            other => bail!("the watch gave {other:?} with {} Jobs finished", finished.len()),
        };
        let job = workload.owner_references()[0].name.clone();
        history.workloads.entry(job).or_default().extend(workload.uid());
        let name = workload.name_any();
        if workload.has_condition("Finished") {
            holders.remove(&name);
            finished.insert(name);
        } else if workload.has_condition("QuotaReserved") {
            holders.insert(name);
        } else {
            ensure!(!holders.contains(&name), "{name} lost its reservation");
        }
        ensure!(holders.len() <= ROOM, "all of these hold quota: {holders:?}");
        history.most_holders = history.most_holders.max(holders.len());
    }
    Ok(history)
}
