//! Work of three sizes arrives in cohorts that borrow and preempt. The driver stands in for the jobs.

mod plan;
mod tracker;

use std::time::Instant;

use anyhow::Result;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use sluice_e2e::harness::{flavor, has_code};
use tokio::sync::Semaphore;
use tokio::time::{sleep, sleep_until};

use crate::api::{
    Api, CONCURRENT_REQUESTS, NODES, ObjectView, TOPOLOGIES, WORKLOADS, Watch, condition, for_each,
};
use crate::bare::Bare;
use crate::meters::peak_mebibytes;
use crate::report::{Figure, figure};
use crate::testbed::Testbed;
use crate::topology;
use plan::CLASSES;
pub(crate) use plan::Plan;
use tracker::{Action, Tracker};

/// The writes that every Workload needs: a create, an admission and a finish.
const LEAST_WRITES: f64 = 3.0;

pub(crate) async fn run(testbed: &mut Testbed, bare: &Bare, plan: Plan) -> Result<Vec<Figure>> {
    let mut flavor = flavor("default");
    if plan.racks > 0 {
        testbed.api.create(TOPOLOGIES, topology::blocks()).await?;
        for_each(plan.nodes(), async |node| testbed.api.create(NODES, node).await).await?;
        flavor = flavor.in_racks();
    }
    let writes = testbed.start_with_flavor(flavor.into(), plan.queues()).await?;
    let cpu_time = testbed.cpu_time()?;

    let count = plan.arrivals.len() as f64;
    eprintln!("  running {count} Workloads");
    let (watch, start) = (testbed.api.watch(WORKLOADS).await?, Instant::now());
    let mut tracker = Tracker::new(&plan, start);
    tokio::try_join!(
        submit(&testbed.api, &plan, start),
        simulate_jobs(&testbed.api, watch, &mut tracker)
    )?;
    let seconds = start.elapsed().as_secs_f64();
    let cpu_share = testbed.cpu_share_since(&cpu_time)?;
    let writes = testbed.wait_for_rest().await?.since(&writes, |it| it.contains("workloads"));

    let least_seconds = LEAST_WRITES * count / bare.writes_a_second;
    let mut figures = vec![
        figure("Wall time, s", seconds),
        figure("Wall time over 3 bare writes each", seconds / least_seconds).at_most(1.6),
        figure("Writes for each Workload, the driver's too", writes / count),
        figure("CPU time over the API server's", cpu_share).at_most(0.07),
        figure("Peak memory, MiB", peak_mebibytes(testbed.operator.pid()?)?),
        figure("Evictions", tracker.evictions as f64),
        figure("Share of quota in use", tracker.cpu_seconds / (plan.quota() * seconds)),
    ];
    figures.extend(
        CLASSES
            .iter()
            .map(|it| figure(format!("Mean wait, {}, s", it.name), tracker.mean_wait(it))),
    );
    Ok(figures)
}

async fn submit(api: &Api, plan: &Plan, start: Instant) -> Result<()> {
    let arrivals = stream::iter(plan.arrivals.iter().enumerate()).map(Ok);
    let create = async |(number, arrival): (usize, &plan::Arrival)| {
        sleep_until((start + arrival.at).into()).await;
        api.create(WORKLOADS, arrival.manifest(number)).await.map(drop)
    };
    arrivals.try_for_each_concurrent(CONCURRENT_REQUESTS, create).await
}

async fn simulate_jobs(api: &Api, mut watch: Watch, tracker: &mut Tracker<'_>) -> Result<()> {
    let permits = Semaphore::new(CONCURRENT_REQUESTS);
    let (mut timers, mut writes) = (FuturesUnordered::new(), FuturesUnordered::new());
    while !tracker.is_done() {
        let number = tokio::select! {
            seen = watch.next() => tracker.record(seen?, Instant::now())?,
            Some(number) = timers.next() => number,
            Some(outcome) = writes.next() => {
                outcome?;
                continue;
            }
        };
        match tracker.take_action(number, Instant::now()) {
            None => {}
            Some(Action::Wait(time)) => timers.push(async move {
                sleep(time).await;
                number
            }),
            Some(Action::Finish(seen)) => writes.push(report(api, &permits, seen, true)),
            Some(Action::Release(seen)) => writes.push(report(api, &permits, seen, false)),
        }
    }
    Ok(())
}

/// Marks a Workload finished, or else gives its quota back.
async fn report(
    api: &Api,
    permits: &Semaphore,
    seen: ObjectView,
    has_finished: bool,
) -> Result<()> {
    let mut conditions = seen.status.conditions;
    let status = if has_finished {
        conditions.push(condition("Finished", true, "Succeeded", "Its time is up"));
        json!({"conditions": conditions})
    } else {
        conditions.retain(|it| it.type_ != "QuotaReserved" && it.type_ != "Admitted");
        conditions.push(condition("QuotaReserved", false, "Pending", "It was evicted"));
        conditions.push(condition("Admitted", false, "NoReservation", "It was evicted"));
        json!({"conditions": conditions, "admission": null})
    };
    let _permit = permits.acquire().await?;
    match api.patch_status(&seen.metadata, status).await {
        // The watch brings the newer version, for which the action is picked again.
        Err(error) if has_code(&error, 409) => Ok(()),
        outcome => outcome,
    }
}
