//! Quota is held until the pods are gone, however their owner or its Workload went.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use sluice_e2e::harness::PodState::Running;
use sluice_e2e::harness::{Cluster, Object, flavor, job, workload};
use sluice_e2e::nodes::{RUN_FOR, STOP_AFTER};

use super::work::{Kind, Order, Work};
use super::{create_queue, every_kind, side_by_side};

const FOREIGN: &str = "example.com/keep";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Deleted,
    Orphaned,
    /// Deleted while it has someone's finalizer.
    Kept,
    Deactivated,
    Preempted,
    WorkloadDeleted,
}

/// Work that fills a queue of its own, and a Workload that waits for all of that queue.
struct Case {
    kind: Kind,
    fate: Fate,
    queue: Object,
    work: Work,
    workload: Object,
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
        let finalizer = (fate == Fate::Kept).then_some(FOREIGN);
        let work = Order { kind, name, grace: Some(grace), finalizer }.run(cluster).await?;
        // Of a higher priority, so that it is ahead of whatever the work queues again.
        let next = workload(&format!("after-{name}"), name).cpu("2").priority(10);
        let next = cluster.create(next).await?;
        next.wait_until_waiting("2 more needed").await?;
        queue.wait_for_reserved("2").await?;
        Ok(Self { kind, fate, queue, workload: work.workload(cluster).await?, work, next })
    }

    async fn meet_fate(&self) -> Result<()> {
        let owners = self.work.owners.iter();
        match self.fate {
            Fate::Deleted | Fate::Kept => side_by_side(owners.map(Object::delete)).await.map(drop),
            Fate::Orphaned => side_by_side(owners.map(Object::orphan)).await.map(drop),
            Fate::Deactivated => self.workload.patch(json!({"spec": {"active": false}})).await,
            Fate::Preempted => {
                let preemption = json!({"withinClusterQueue": "LowerPriority"});
                self.queue.patch(json!({"spec": {"preemption": preemption}})).await
            }
            Fate::WorkloadDeleted => self.workload.delete().await,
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
        let fates = [Deleted, Orphaned, Kept, Deactivated, Preempted, WorkloadDeleted];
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
            for owner in case.work.owners.iter().filter(|_| case.fate == Kept) {
                owner.wait_for_field("/metadata/finalizers", json!([FOREIGN])).await?;
                owner.patch(json!({"metadata": {"finalizers": null}})).await?;
            }
            Ok(())
        }))
        .await
        .map(drop)
    })
}

#[test]
fn a_pod_that_never_stops_holds_quota_until_the_end_of_its_grace_period() -> Result<()> {
    use Fate::*;
    every_kind().run(async |cluster| {
        let cases = Case::start_all(cluster, &[Deleted, Deactivated, Preempted], 4).await?;
        side_by_side(cases.iter().map(async |case| {
            case.meet_fate().await?;
            let reserved = case.next.wait_for_condition("QuotaReserved", "True").await?;
            let start = reserved.last_transition_time.0;
            for pod in &case.work.pods {
                let stored: Pod = pod.get().await?;
                let end = stored.metadata.deletion_timestamp.map(|it| it.0);
                ensure!(
                    end.is_some_and(|end| end <= start),
                    "{} starts at {start}, and the grace of {pod} ends at {end:?}",
                    case.next
                );
                ensure!(json!(stored.status)["phase"] == "Running", "{pod} has stopped");
            }
            Ok(())
        }))
        .await
        .map(drop)
    })
}

#[test]
fn a_job_is_stopped_if_a_slow_pod_and_its_replacement_do_not_fit_together() -> Result<()> {
    every_kind().run(async |cluster| {
        cluster.create(flavor("default")).await?;
        let replace_a_pod = async |name, quota| {
            let queue = create_queue(cluster, name, quota).await?;
            let grace = json!({"terminationGracePeriodSeconds": 3600});
            let job = job(name, name).cpu("1").pod_spec(grace).spec(json!({"backoffLimit": 6}));
            let job = cluster.create(job).await?;
            let [pod] = cluster.pods(name).wait_for([Running]).await?;
            pod.patch(json!({"metadata": {"annotations": {STOP_AFTER: "1h"}}})).await?;
            pod.delete().await?;
            queue.wait_for_reserved("2").await?;
            anyhow::Ok((queue, job, pod))
        };
        let (roomy, tight) =
            tokio::try_join!(replace_a_pod("roomy", "2"), replace_a_pod("tight", "1"))?;

        let workload = tight.1.workload().await?;
        workload.wait_for_message("Evicted", "True", "podReplacementPolicy").await?;
        tight.0.wait_for_reserved("1").await?;
        for (queue, job, pod) in [&tight, &roomy] {
            pod.patch(json!({"metadata": {"annotations": {STOP_AFTER: null}}})).await?;
            pod.wait_until_gone().await?;
            job.wait_for_running_pods(1).await?;
            queue.wait_for_reserved("1").await?;
        }
        assert_eq!(roomy.1.workload().await?.field("/status/schedulingStats").await?, json!(null));
        Ok(())
    })
}
