//! Two series of faults that overlap freely. Each fault is undone before the next of its series.

use std::cell::Cell;
use std::time::Instant;

use anyhow::{Result, ensure};
use sluice_e2e::harness::{Cluster, Fault, Requests};
use tokio::time::sleep;

use super::Tally;
use super::random::Random;

#[derive(Clone, Copy, Debug)]
enum Process {
    LeaderKilled,
    LeaderTerminated,
    LeaderPausedBriefly,
    LeaderPausedPastItsLease,
    ApiServerRestarted,
}

#[derive(Clone, Copy, Debug)]
enum Network {
    RequestsDropped,
    RequestsDelayed,
    RequestsFailed,
    RepliesLost,
    WatchEventsHeld,
    WatchesExpired,
}

/// Causes each fault once, and goes on until the given time.
pub(super) async fn upset_processes(
    cluster: &Cluster,
    random: &mut Random,
    until: Instant,
    tally: &Tally,
) -> Result<()> {
    use Process::*;
    let once = [
        LeaderKilled,
        LeaderTerminated,
        LeaderPausedBriefly,
        LeaderPausedPastItsLease,
        ApiServerRestarted,
    ];
    let mut series = random.shuffled(once).to_vec();
    while !series.is_empty() || Instant::now() < until {
        let fault = series.pop().unwrap_or_else(|| random.pick(&once[..4]));
        cluster.leader().await?;
        sleep(random.millis(2000..=6000)).await;
        strike(cluster, fault, random).await?;
        tally.add(format!("{fault:?}"), 1);
    }
    Ok(())
}

async fn strike(cluster: &Cluster, fault: Process, random: &mut Random) -> Result<()> {
    let leader = cluster.leader().await?;
    let outage = random.millis(500..=3000);
    match fault {
        Process::LeaderKilled => {
            leader.process().await.kill();
            sleep(outage).await;
            leader.process().await.start().await
        }
        Process::LeaderTerminated => {
            let status = leader.process().await.terminate().await?;
            ensure!(status.success(), "SIGTERM ended the leader with {status}");
            leader.process().await.start().await
        }
        Process::LeaderPausedBriefly => {
            leader.process().await.pause()?;
            sleep(outage).await;
            leader.process().await.resume()
        }
        Process::LeaderPausedPastItsLease => {
            leader.process().await.pause()?;
            cluster.successor_of(leader).await?;
            sleep(outage).await;
            leader.process().await.resume()
        }
        Process::ApiServerRestarted => {
            cluster.stop_api_server().await;
            cluster.start_api_server().await
        }
    }
}

/// Strikes every replica alike, so that a change of leader is no way out. Counts what was hit.
pub(super) async fn upset_network(
    cluster: &Cluster,
    random: &mut Random,
    is_over: &Cell<bool>,
    tally: &Tally,
) -> Result<()> {
    use Network::*;
    let series = [
        RequestsDropped,
        RequestsDelayed,
        RequestsFailed,
        RepliesLost,
        WatchEventsHeld,
        WatchesExpired,
    ];
    loop {
        for kind in random.shuffled(series) {
            if is_over.get() {
                return Ok(());
            }
            tally.add(format!("{kind:?}"), disturb(cluster, kind, random).await?);
            sleep(random.millis(0..=1000)).await;
        }
    }
}

async fn disturb(cluster: &Cluster, kind: Network, random: &mut Random) -> Result<usize> {
    let replicas = cluster.replicas().iter();
    let period = random.pick(&[1, 2, 3, 5]);
    let (fault, requests) = match kind {
        Network::RequestsDropped => (Fault::Drop, Requests::all().one_in(period)),
        Network::RequestsDelayed => {
            (Fault::Delay(random.millis(100..=1500)), Requests::all().one_in(period))
        }
        Network::RequestsFailed => {
            (Fault::Fail(random.pick(&[429, 500, 503, 504])), Requests::all().one_in(period))
        }
        Network::RepliesLost => (Fault::LoseReply, Requests::writes().one_in(period)),
        Network::WatchEventsHeld => {
            let resource = random.pick(&["workloads", "pods", "jobs", "statefulsets"]);
            (Fault::HoldReply, Requests::watches_of(resource))
        }
        Network::WatchesExpired => return replicas.map(|it| it.expire_watches()).sum(),
    };
    let injections = replicas.map(|replica| replica.inject(fault, requests.clone()));
    let injections = injections.collect::<Result<Vec<_>>>()?;
    sleep(random.millis(1000..=3000)).await;
    Ok(injections.iter().map(|injection| injection.hits().len()).sum())
}
