//! Watches that lag, and writes that fail or lose their reply.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_e2e::harness::{
    Cluster, Fault, Object, Requests, Scenario, cluster_queue, job, workload,
};

#[test]
fn a_workload_that_is_seen_before_its_job_is_not_taken_for_an_orphan() -> Result<()> {
    Scenario::default().proxied().run(async |cluster| {
        cluster.create_queue("team", "1").await?;
        let lag = cluster.inject(Fault::HoldReply, Requests::watches_of("jobs"))?;
        let job = cluster.create(job("late", "team").cpu("1")).await?;
        let owned = |name: &str, uid: Value| {
            let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid, "controller": true});
            workload(name, "team").cpu("1").merge(json!({"metadata": {
                "ownerReferences": [owner],
                "finalizers": ["kueue.x-k8s.io/resource-in-use"],
            }}))
        };
        let early = cluster.create(owned("late", job.field("/metadata/uid").await?)).await?;
        early.wait_for_condition("Admitted", "True").await?;

        // By the time that a true orphan is let go, the other has been judged too.
        let orphan = cluster.create(owned("never", json!("no-such-uid"))).await?;
        orphan.wait_until_gone().await?;
        lag.wait_for_hits(1).await?;
        assert_eq!(job.field("/spec/suspend").await?, true);
        assert!(!early.is("Finished").await?);

        drop(lag);
        job.wait_for_running_pods(1).await?;
        assert_eq!(job.workload().await?.name(), early.name());
        Ok(())
    })
}

#[test]
fn an_admission_whose_reply_is_lost_stays_charged() -> Result<()> {
    Scenario::default().proxied().run(async |cluster| {
        let rivals = Rivals::wait_for_quota(cluster).await?;
        let lag = cluster.inject(Fault::HoldReply, Requests::watches_of("workloads"))?;
        let lost = cluster.inject(Fault::LoseReply, rivals.first_admission().await?)?;
        rivals.make_room_for_one().await?;
        rivals.first.workload().await?.wait_for_condition("Admitted", "True").await?;
        lost.wait_for_hits(2).await?;

        // That a repeat is refused says nothing about the first attempt.
        let refused = cluster.inject(Fault::Fail(403), rivals.first_admission().await?)?;
        refused.wait_for_hits(2).await?;
        assert!(!rivals.second.workload().await?.is("QuotaReserved").await?);

        drop((lag, lost, refused));
        rivals.first.wait_for_running_pods(1).await?;
        rivals.second.wait_until_waiting("4 more needed").await.map(drop)
    })
}

#[test]
fn an_admission_that_is_refused_frees_its_quota_and_is_tried_again() -> Result<()> {
    Scenario::default().proxied().run(async |cluster| {
        let rivals = Rivals::wait_for_quota(cluster).await?;
        let refused = cluster.inject(Fault::Fail(403), rivals.first_admission().await?)?;
        rivals.make_room_for_one().await?;
        rivals.second.wait_for_running_pods(1).await?;
        let event = rivals.first.workload().await?.wait_for_event("WriteRefused").await?;
        assert!(event.contains("injected fault"), "{event}");

        drop(refused);
        rivals.second.delete().await?;
        rivals.first.wait_for_running_pods(1).await.map(drop)
    })
}

/// Two Jobs of 4 CPUs, in this order, in a queue that has none yet.
struct Rivals {
    queue: Object,
    first: Object,
    second: Object,
}

impl Rivals {
    async fn wait_for_quota(cluster: &Cluster) -> Result<Self> {
        let submit = async |name| {
            let job = cluster.create(job(name, "team").cpu("4")).await?;
            job.wait_until_waiting("maximum capacity (0)").await?;
            anyhow::Ok(job)
        };
        Ok(Self {
            queue: cluster.create_queue("team", "0").await?,
            first: submit("first").await?,
            second: submit("second").await?,
        })
    }

    async fn first_admission(&self) -> Result<Requests> {
        let writes = Requests::writes_to(&["workloads/status"]);
        Ok(writes.named(self.first.workload().await?.name()).containing("podSetAssignments"))
    }

    async fn make_room_for_one(&self) -> Result<()> {
        self.queue.patch(cluster_queue("team").cpu("4").into()).await
    }
}
