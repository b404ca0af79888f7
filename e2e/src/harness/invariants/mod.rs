//! What must hold at the end of every scenario:
//!
//! 1. Each queue reports the sum of what its Workloads are charged for their real pods (`usage`).
//! 2. No queued Job is started without an admitted Workload that covers it (`jobs`), and no pod of
//!    queued work lives without a reservation (`pods`).
//! 3. Writes stop, and nothing waits that would be admitted (`waiting`, and the restart below).
//! 4. Everything can be deleted with no finalizer removed by hand (`wipe`).
//!
//! The recount reads plain JSON and has its own arithmetic, so it shares no mistake with the operator.

mod amount;
mod charges;
mod jobs;
mod observer;
mod pods;
mod recording;
mod reservation;
mod snapshot;
#[cfg(test)]
mod tests;
mod usage;
mod waiting;

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::objects::condition;
use super::{Cluster, wipe};
use crate::{OperatorConfig, Write, eventually};
use charges::Charges;
pub use observer::Observer;
pub use recording::Recording;
use snapshot::Snapshot;

/// Longer than the second for which the operator and the Job controller may each hold a write back.
const QUIET: Duration = Duration::from_millis(1500);
/// How long a pod must be healthy before `PodsFailing` turns False.
const RECOVERY_DELAY: Duration = Duration::from_secs(5);
/// How long a deleted member of a pod group keeps its finalizer, for a replacement to come.
const MEMBER_FINALIZER_DELAY: Duration = Duration::from_secs(10);
const RESTARTS: usize = 10;

/// What is written at rest too.
const PERIODIC_WRITES: [&str; 2] = ["leases", "usagerecords"];

/// What the operator may write at any start, having no bearing on queued work.
const STARTUP_WRITES: [&str; 5] = [
    "customresourcedefinitions",
    "leases",
    "mutatingwebhookconfigurations",
    "secrets",
    "validatingwebhookconfigurations",
];

pub(super) async fn check(cluster: &Cluster, config: &OperatorConfig) -> Result<()> {
    // A restarted operator decides everything again. If it finds something to write, the
    // previous process had missed that write.
    for _ in 0..RESTARTS {
        let at_rest = wait_for_consistent_rest(cluster, config).await?;
        cluster.restart_all_replicas().await?;
        let mut writes = cluster.wait_for_rest().await?.split_off(at_rest);
        writes.retain(|write| !STARTUP_WRITES.contains(&write.resource.as_str()));
        // A warning that still applies is sent again under the same name. The 409 shows that the event was stored.
        writes.retain(|write| !(write.resource == "events" && write.code == 409));
        match writes.first() {
            None => return wipe::delete_everything(cluster).await,
            Some(first) if first.is_operators() => {
                bail!("a restarted operator still found work to do:\n{}", list(&writes))
            }
            // Someone else wrote first, perhaps for a pod that ended, so the operator may have been reacting.
            Some(_) => {}
        }
    }
    bail!("the cluster keeps changing; end the test with nothing left to happen")
}

/// Waits for a period with no writes at whose end the recount holds. Returns the number of writes until then.
async fn wait_for_consistent_rest(cluster: &Cluster, config: &OperatorConfig) -> Result<usize> {
    let mut rest = QuietPeriod::new();
    eventually("the cluster to come to rest with every recount in order", async || {
        rest.reached(cluster)?;
        let snapshot = Snapshot::take(&cluster.client()).await?;
        recount(&snapshot, config)?;
        let may_recover = |it| {
            condition(it, "PodsFailing")["status"] == "True" && condition(it, "Finished").is_null()
        };
        ensure!(
            rest.since.elapsed() >= QUIET + RECOVERY_DELAY
                || !snapshot.workloads.iter().any(may_recover),
            "failing pods may be about to count as recovered"
        );
        ensure!(!snapshot.pods.iter().any(is_about_to_go), "a deleted member is about to go");
        // Checked again, since the snapshot may include a write that came after the first check.
        Ok(rest.reached(cluster)?.len())
    })
    .await
}

impl Cluster {
    /// Waits until nobody has written for a while, and returns all of the test's writes.
    pub async fn wait_for_rest(&self) -> Result<Vec<Write>> {
        let mut rest = QuietPeriod::new();
        eventually("writes to stop", async || rest.reached(self)).await
    }
}

fn is_about_to_go(pod: &Value) -> bool {
    let metadata = &pod["metadata"];
    let deleted =
        metadata["deletionTimestamp"].as_str().and_then(|it| it.parse::<Timestamp>().ok());
    let is_member = metadata["annotations"]["kueue.x-k8s.io/pod-group-total-count"].is_string();
    is_member
        && metadata["finalizers"].is_array()
        && deleted.is_some_and(|it| {
            it.duration_until(Timestamp::now()).unsigned_abs() < MEMBER_FINALIZER_DELAY + QUIET
        })
}

fn recount(snapshot: &Snapshot, config: &OperatorConfig) -> Result<()> {
    let charges = Charges::of(snapshot, config);
    usage::check(snapshot, &charges)?;
    jobs::check(snapshot, config)?;
    pods::check(snapshot, config)?;
    waiting::check(snapshot, &charges, config)
}

/// Watches the audit log for a period with no writes.
struct QuietPeriod {
    writes: usize,
    since: Instant,
}

impl QuietPeriod {
    fn new() -> Self {
        Self { writes: 0, since: Instant::now() }
    }

    /// All of the test's writes but the periodic ones, if none of them is recent.
    fn reached(&mut self, cluster: &Cluster) -> Result<Vec<Write>> {
        let mut writes = cluster.writes()?;
        writes.retain(|write| !PERIODIC_WRITES.contains(&write.resource.as_str()));
        if writes.len() != self.writes {
            *self = Self { writes: writes.len(), since: Instant::now() };
        }
        let latest = &writes[writes.len().saturating_sub(20)..];
        ensure!(self.since.elapsed() >= QUIET, "writes go on:\n{}", list(latest));
        Ok(writes)
    }
}

fn list(writes: &[Write]) -> String {
    writes.iter().map(|write| format!("{write}\n")).collect()
}
