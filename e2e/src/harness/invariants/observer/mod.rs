//! Checks the four promises while faults go on, in a cluster where all work is queued, and the
//! ClusterQueues form one cohort, have one flavor and do not change.

mod at_rest;
mod history;
mod limits;
mod places;
#[cfg(test)]
mod tests;
mod usage;
mod world;

use std::cell::RefCell;
use std::convert::Infallible;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::Client;
use sluice_crds::UsageRecord;

use super::charges::Charges;
use super::snapshot::{self, Snapshot};
use super::{QuietPeriod, recount};
use crate::eventually;
use crate::harness::{Cluster, StandIn};
use history::{Changes, Kinds, kinds, list};
use limits::Limits;
use usage::UsageLog;
use world::QuotaState;

/// Longer than any of the operator's timers that the cluster's objects do not show.
const QUIET_PERIOD: Duration = Duration::from_secs(6);

pub struct Observer {
    client: Client,
    kinds: Kinds,
    limits: Limits,
    usage: RefCell<UsageLog>,
    versions: AtomicUsize,
    lists: AtomicUsize,
    rests: AtomicUsize,
    waiting: AtomicUsize,
    preemptions: AtomicUsize,
    borrowing: AtomicUsize,
}

impl Cluster {
    /// Call it once the ClusterQueues exist. `stand_ins` are the kinds from CRDs that are submitted.
    pub async fn observer(&self, stand_ins: &[StandIn]) -> Result<Observer> {
        let client = self.client();
        Ok(Observer {
            limits: Limits::of(&Snapshot::take(&client).await?.cluster_queues),
            client,
            kinds: kinds(stand_ins),
            usage: RefCell::default(),
            versions: 0.into(),
            lists: 0.into(),
            rests: 0.into(),
            waiting: 0.into(),
            preemptions: 0.into(),
            borrowing: 0.into(),
        })
    }
}

impl Observer {
    /// Checks "never over quota" after every change, and returns only when it is broken. What
    /// happens between a broken watch and the next list goes unseen.
    pub async fn watch_quota(&self) -> Result<Infallible> {
        loop {
            let (version, mut world) = list(&self.client, &self.kinds, None).await?;
            self.lists.fetch_add(1, Ordering::Relaxed);
            let mut now = Timestamp::now();
            self.check_quota(&world, now)
                .with_context(|| format!("over quota at version {version}"))?;
            self.usage.borrow_mut().note(now, &world.held_cpu(now));
            let mut changes = Changes::after(&self.client, &self.kinds, version).await;
            while let Some(change) = changes.next().await {
                let is_preemption = world.apply(&change.object, change.is_gone);
                self.preemptions.fetch_add(is_preemption.into(), Ordering::Relaxed);
                now = now.max(change.seen);
                self.usage.borrow_mut().note(now, &world.held_cpu(now));
                if self.check_quota(&world, now).is_err() {
                    // One watch may have lagged behind another. A list at that version cannot.
                    let (_, exact) = list(&self.client, &self.kinds, Some(change.version)).await?;
                    self.check_quota(&exact, now)
                        .with_context(|| format!("over quota after {change}"))?;
                }
            }
        }
    }

    /// Waits for a period with no writes, at whose end nothing is stuck or waits without a stated reason. Call it
    /// with no fault in force.
    pub async fn wait_for_rest(&self, cluster: &Cluster) -> Result<()> {
        cluster.forget_writes()?;
        let mut rest = QuietPeriod::new();
        let waiting = eventually("the cluster to rest, with nothing stuck or silent", async || {
            rest.reached(cluster)?;
            ensure!(rest.since.elapsed() >= QUIET_PERIOD, "no quiet lasts for {QUIET_PERIOD:?}");
            let snapshot = Snapshot::take(&self.client).await?;
            recount(&snapshot, &cluster.config)?;
            places::check(&snapshot)?;
            let charges = Charges::of(&snapshot, &cluster.config);
            let events = snapshot::list::<Event>(&self.client).await?;
            let waiting = at_rest::check(&snapshot, &events, &charges, &self.limits)?;
            rest.reached(cluster)?;
            Ok(waiting)
        })
        .await?;
        self.rests.fetch_add(1, Ordering::Relaxed);
        self.waiting.fetch_add(waiting, Ordering::Relaxed);
        Ok(())
    }

    /// Fails unless the UsageRecords agree with what the observer has seen. Call it at rest.
    pub async fn check_usage(&self) -> Result<()> {
        let totals = async || {
            let records = snapshot::list::<UsageRecord>(&self.client).await?;
            self.usage.borrow().totals(&records)
        };
        let totals = eventually("every queue to have a UsageRecord", totals).await?;
        usage::check(totals, self.rests.load(Ordering::Relaxed))
    }

    /// Whether the observer has seen both preemption and borrowing, without which little was put to the test.
    pub fn saw_quota_contested(&self) -> bool {
        [&self.preemptions, &self.borrowing].iter().all(|it| it.load(Ordering::Relaxed) > 0)
    }

    fn check_quota(&self, world: &QuotaState, now: Timestamp) -> Result<()> {
        let is_borrowing = world.check(&self.limits, now)?;
        self.versions.fetch_add(1, Ordering::Relaxed);
        self.borrowing.fetch_add(is_borrowing.into(), Ordering::Relaxed);
        Ok(())
    }
}

impl fmt::Display for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            ("versions within quota", &self.versions),
            ("of them with borrowing", &self.borrowing),
            ("preemptions", &self.preemptions),
            ("lists", &self.lists),
            ("rests", &self.rests),
            ("waiting Workloads justified", &self.waiting),
        ];
        let counts =
            counts.map(|(what, count)| format!("{} {what}", count.load(Ordering::Relaxed)));
        f.write_str(&counts.join(", "))
    }
}
