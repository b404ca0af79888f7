//! Jobs go on while the links are cut and the operators are killed. None runs twice at once, or again once it has finished.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures::{StreamExt, stream};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::wait::Condition;
use kube::runtime::wait::conditions::is_job_completed;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;
use sluice_e2e::eventually;
use sluice_e2e::harness::*;
use tokio::time::sleep;

use super::wait_until_empty;
use crate::soak::random::Random;
use crate::soak::setting;

/// More than the clusters have room for.
const UNFINISHED_JOBS: usize = 6;
const JOB_NAME: &str = "batch.kubernetes.io/job-name";

type Counts = RefCell<BTreeMap<&'static str, usize>>;

#[derive(Clone, Copy)]
enum Trouble {
    CutLink(usize),
    /// The manager's is the first.
    KillOperator(usize),
    StopOnManager,
    DrainWorker(usize),
}

fn count(counts: &Counts, what: &'static str) {
    *counts.borrow_mut().entry(what).or_default() += 1;
}

#[test]
fn no_job_runs_twice_under_faults() -> Result<()> {
    let seed = setting("SLUICE_SOAK_SEED")?.unwrap_or(1);
    let length = Duration::from_secs(setting("SLUICE_SOAK_MINUTES")?.map_or(20, |it| it * 60));
    Fleet::run("", async |fleet| {
        let (mut seeds, counts, jobs) = (Random::new(seed), Counts::default(), RefCell::default());
        let (mut of_work, mut of_faults) = (seeds.split(), seeds.split());
        let run = async {
            let start = Instant::now();
            let faults = async {
                while start.elapsed() < length {
                    inject(fleet, &mut of_faults, &jobs, &counts).await?;
                }
                anyhow::Ok(())
            };
            tokio::select! {
                outcome = faults => outcome?,
                Err(error) = submit(&fleet.manager, &mut of_work, &jobs, &counts) => return Err(error),
            }
            for job in jobs.take() {
                job.wait_for_condition("Complete", "True").await?;
            }
            futures::future::try_join_all(fleet.workers.iter().map(wait_until_empty)).await?;
            fleet
                .manager
                .object::<sluice_crds::ClusterQueue>("fleet")
                .await?
                .wait_for_reserved("0")
                .await
        };
        let outcome = tokio::select! {
            outcome = run => outcome,
            Err(error) = observe(fleet, &counts) => Err(error),
        };
        println!("seed {seed}: {:?}", counts.borrow());
        ensure!(
            counts.borrow().contains_key("copies that completed"),
            "the observer has seen nothing"
        );
        outcome
    })
}

async fn submit(
    manager: &Cluster,
    random: &mut Random,
    jobs: &RefCell<Vec<Object>>,
    counts: &Counts,
) -> Result<Infallible> {
    let mut number = 0;
    loop {
        for job in jobs.clone().into_inner() {
            if job.is("Complete").await? {
                jobs.borrow_mut().retain(|it| it.name() != job.name());
                job.delete().await?;
            }
        }
        if jobs.borrow().len() < UNFINISHED_JOBS {
            number += 1;
            let run_for = format!("{}ms", random.among(200..=4000));
            let manifest = job(&format!("job-{number}"), "batch")
                .cpu("1")
                .pods(random.pick(&[1, 2]))
                .run_for(&run_for);
            // A create fails while the operator's webhooks are down.
            if let Ok(job) =
                manager.create(manifest.pod_annotation("sluice.dev/stop-after", "1s")).await
            {
                jobs.borrow_mut().push(job);
                count(counts, "jobs");
            }
        }
        sleep(Duration::from_millis(300)).await;
    }
}

/// One of each, in a random order. Each is over before the next begins.
async fn inject(
    fleet: &Fleet,
    random: &mut Random,
    jobs: &RefCell<Vec<Object>>,
    counts: &Counts,
) -> Result<()> {
    use Trouble::*;

    let drained = DrainWorker(random.index(2));
    for fault in random.shuffled([
        CutLink(0),
        CutLink(1),
        KillOperator(0),
        KillOperator(1),
        KillOperator(2),
        StopOnManager,
        drained,
    ]) {
        sleep(random.millis(200..=1500)).await;
        let outage = sleep(random.millis(100..=3000));
        let job = jobs.borrow().first().cloned();
        let set_active = async |active: bool| {
            let (Some(job), patch) = (&job, json!({"spec": {"active": active}})) else {
                return Ok(());
            };
            eventually("a change of spec.active", async || {
                for workload in
                    if job.exists().await? { job.workloads().await? } else { Vec::new() }
                {
                    workload.patch(patch.clone()).await?;
                }
                Ok(())
            })
            .await
        };
        match fault {
            // The stop has the manager take work back from a worker that it cannot reach.
            CutLink(index) => {
                fleet.links[index].cut();
                set_active(false).await?;
                set_active(true).await?;
                outage.await;
                fleet.links[index].restore();
                count(counts, "cut links");
            }
            KillOperator(index) => {
                let cluster = if index == 0 { &fleet.manager } else { &fleet.workers[index - 1] };
                cluster.kill_operator().await;
                outage.await;
                cluster.start_operator().await?;
                count(
                    counts,
                    if index == 0 { "kills of the manager" } else { "kills of a worker" },
                );
            }
            StopOnManager => {
                set_active(false).await?;
                outage.await;
                set_active(true).await?;
                count(counts, "stops on the manager");
            }
            DrainWorker(index) => {
                let queue =
                    fleet.workers[index].object::<sluice_crds::ClusterQueue>("fleet").await?;
                queue.patch(json!({"spec": {"stopPolicy": "HoldAndDrain"}})).await?;
                outage.await;
                queue.patch(json!({"spec": {"stopPolicy": "None"}})).await?;
                count(counts, "drains of a worker");
            }
        }
    }
    Ok(())
}

enum Change {
    Pod(usize, Box<Pod>),
    Job(Box<Job>),
}

/// Watches the workers by itself, past the links.
async fn observe(fleet: &Fleet, counts: &Counts) -> Result<Infallible> {
    let pods = fleet.workers.each_ref().map(|it| Api::<Pod>::default_namespaced(it.client()));
    let mut changes =
        stream::select_all(fleet.workers.iter().enumerate().flat_map(|(index, worker)| {
            let of_pods = watcher(pods[index].clone(), Default::default())
                .default_backoff()
                .touched_objects();
            let jobs = Api::<Job>::default_namespaced(worker.client());
            let of_jobs = watcher(jobs, Default::default()).default_backoff().touched_objects();
            [
                of_pods.map(move |it| it.map(|pod| Change::Pod(index, pod.into()))).boxed(),
                of_jobs.map(|it| it.map(|job| Change::Job(job.into()))).boxed(),
            ]
        }));
    let runs =
        |pod: &Pod| pod.status.as_ref().is_some_and(|it| it.phase.as_deref() == Some("Running"));
    let mut running = HashMap::<String, BTreeSet<(usize, String)>>::new();
    let (mut copies, mut completed) = (BTreeSet::new(), HashMap::new());
    while let Some(change) = changes.next().await {
        match change {
            Ok(Change::Pod(index, pod)) => {
                let name = pod.labels().get(JOB_NAME).cloned().unwrap_or_default();
                let all = running.entry(name.clone()).or_default();
                if !runs(&pod) {
                    all.remove(&(index, pod.name_any()));
                } else if all.insert((index, pod.name_any())) {
                    count(counts, "pods that ran");
                    // The watch of the other worker may be behind.
                    for (other, rival) in all.iter().filter(|(other, _)| *other != index) {
                        let rival = pods[*other].get_opt(rival).await?;
                        ensure!(
                            !rival.is_some_and(|it| runs(&it))
                                || pods[index]
                                    .get_opt(&pod.name_any())
                                    .await?
                                    .is_none_or(|it| !runs(&it)),
                            "{name} runs on both workers"
                        );
                    }
                }
            }
            Ok(Change::Job(job)) => {
                let (name, uid) = (job.name_any(), job.uid());
                if copies.insert(uid.clone()) {
                    count(counts, "copies");
                    ensure!(
                        !completed.contains_key(&name),
                        "{name} was copied again after it had completed"
                    );
                }
                if is_job_completed().matches_object(Some(&*job)) {
                    match completed.insert(name.clone(), uid.clone()) {
                        None => count(counts, "copies that completed"),
                        Some(other) => ensure!(other == uid, "{name} has completed twice"),
                    }
                }
            }
            Err(_) => {}
        }
    }
    bail!("the watches have ended")
}
