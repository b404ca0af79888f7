//! Quota is held until the pods are gone, when each kind is orphaned or preempted.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use sluice_e2e::harness::{Cluster, Object, flavor, workload};
use sluice_e2e::nodes::{RUN_FOR, STOP_AFTER};

use super::work::{Kind, Order, Work};
use super::{create_queue, every_kind, side_by_side};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Orphaned,
    Preempted,
}

/// Work that fills a queue of its own, and a Workload that waits for all of that queue.
struct Case {
    kind: Kind,
    fate: Fate,
    queue: Object,
    work: Work,

    next: Object,
}

impl Case {
    /// One for each kind and fate.
    async fn start_all(cluster: &Cluster, fates: &[Fate], grace: u32) -> Result<Vec<Self>> {
        cluster.create(flavor("default")).await?;
        let mut cases = Vec::new();
        // A few at a time, or the webhooks of a busy machine would not answer in time.
        for &fate in fates {
            cases.extend(
                side_by_side(Kind::ALL.map(|kind| Self::start(cluster, kind, fate, grace))).await?,
            );
        }
        Ok(cases)
    }

    async fn start(cluster: &Cluster, kind: Kind, fate: Fate, grace: u32) -> Result<Self> {
        let name = &format!("{kind:?}-{fate:?}").to_lowercase();
        let queue = create_queue(cluster, name, "2").await?;

        let work = Order { kind, name, grace: Some(grace) }.run(cluster).await?;
        // Of a higher priority, so that it is ahead of whatever the work queues again.
        let next = workload(&format!("after-{name}"), name).cpu("2").priority(10);
        let next = cluster.create(next).await?;
        next.wait_until_waiting("2 more needed").await?;
        queue.wait_for_reserved("2").await?;
        Ok(Self { kind, fate, queue, work, next })
    }

    async fn meet_fate(&self) -> Result<()> {
        let owners = self.work.owners.iter();
        match self.fate {
            Fate::Orphaned => side_by_side(owners.map(Object::orphan)).await.map(drop),

            Fate::Preempted => {
                let preemption = json!({"withinClusterQueue": "LowerPriority"});
                self.queue.patch(json!({"spec": {"preemption": preemption}})).await
            }
        }
    }

    async fn ensure_next_waits(&self) -> Result<()> {
        ensure!(!self.next.is("QuotaReserved").await?, "{} starts beside a pod", self.next);
        Ok(())
    }

    async fn ensure_all_is_held(&self) -> Result<()> {
        self.ensure_next_waits().await?;
        let reserved = self.queue.field("/status/flavorsReservation/0/resources/0/total").await?;
        ensure!(reserved == "2", "{} reports {reserved}", self.queue);
        // The executors of a driver that is deleted are deleted too.
        if self.fate == Fate::Orphaned
            && !matches!(self.kind, Kind::Pod | Kind::Group | Kind::Spark)
        {
            for pod in &self.work.pods {
                let deleted = pod.field("/metadata/deletionTimestamp").await?;
                ensure!(deleted.is_null(), "the orphan {pod} is deleted");
            }
        }
        Ok(())
    }

    async fn end_pods(&self, chosen: impl Fn(&[Object]) -> &[Object]) -> Result<()> {
        for pod in chosen(&self.work.pods) {
            let annotations = json!({RUN_FOR: "0s", STOP_AFTER: null});
            pod.patch(json!({"metadata": {"annotations": annotations}})).await?;
        }
        Ok(())
    }
}

#[test]
fn the_next_work_starts_only_when_the_last_pod_has_ended() -> Result<()> {
    use Fate::*;
    every_kind().run(async |cluster| {
        let fates = [Orphaned, Preempted];
        let cases = Case::start_all(cluster, &fates, 3600).await?;
        side_by_side(cases.iter().map(Case::meet_fate)).await?;
        cluster.wait_for_rest().await?;
        side_by_side(cases.iter().map(Case::ensure_all_is_held)).await?;

        cluster.restart_operator().await?;
        cluster.wait_for_rest().await?;
        side_by_side(cases.iter().map(Case::ensure_all_is_held))
            .await
            .context("after a restart")?;

        side_by_side(cases.iter().map(|it| it.end_pods(|pods| &pods[..pods.len() - 1]))).await?;
        cluster.wait_for_rest().await?;
        side_by_side(cases.iter().map(Case::ensure_next_waits))
            .await
            .context("with one pod left")?;

        side_by_side(cases.iter().map(async |case| {
            case.end_pods(|pods| &pods[pods.len() - 1..]).await?;
            case.next.wait_for_condition("Admitted", "True").await?;

            Ok(())
        }))
        .await
        .map(drop)
    })
}
