//! Quota is held until the pods are gone, however their owner or its Workload went.

use k8s_openapi::api::core::v1::Pod;

use super::create_queue;
use super::work::{Kind, Order, Work};
use crate::tests::harness::*;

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
    /// Runs a scenario for each kind and fate.
    fn for_each(fates: &[Fate], grace: u32, test: impl Fn(&Cluster, &Self)) {
        for (&fate, kind) in fates.iter().flat_map(|fate| Kind::ALL.map(|kind| (fate, kind))) {
            every_kind().spark().run(|cluster| {
                cluster.create(flavor("default"));
                test(cluster, &Self::start(cluster, kind, fate, grace));
            });
        }
    }

    fn start(cluster: &Cluster, kind: Kind, fate: Fate, grace: u32) -> Self {
        let name = &format!("{kind:?}-{fate:?}").to_lowercase();
        let queue = create_queue(cluster, name, "2");
        let finalizer = (fate == Fate::Kept).then_some(FOREIGN);
        let work = Order { kind, name, grace: Some(grace), finalizer }.run(cluster);
        // Of a higher priority, so that it is ahead of whatever the work queues again.
        let next = workload(&format!("after-{name}"), name).cpu("2").priority(10);
        let next = cluster.create(next);
        next.wait_until_waiting("2 more needed");
        queue.wait_for_reserved("2");
        Self { kind, fate, queue, workload: work.workload(cluster), work, next }
    }

    fn meet_fate(&self) {
        let owners = self.work.owners.iter();
        match self.fate {
            Fate::Deleted | Fate::Kept => {
                self.queue.cluster.at_once(|| owners.for_each(Object::delete))
            }
            Fate::Orphaned => self.queue.cluster.at_once(|| owners.for_each(Object::orphan)),
            Fate::Deactivated => self.workload.patch(json!({"spec": {"active": false}})),
            Fate::Preempted => {
                let preemption = json!({"withinClusterQueue": "LowerPriority"});
                self.queue.patch(json!({"spec": {"preemption": preemption}}))
            }
            Fate::WorkloadDeleted => self.workload.delete(),
        }
    }

    fn ensure_next_waits(&self) {
        assert!(!self.next.is("QuotaReserved"), "{} starts beside a pod", self.next);
    }

    fn ensure_all_is_held(&self) {
        self.ensure_next_waits();
        let reserved = self.queue.field("/status/flavorsReservation/0/resources/0/total");
        assert!(reserved == "2", "{} reports {reserved}", self.queue);
        // The executors of a driver that is deleted are deleted too.
        if self.fate == Fate::Orphaned
            && !matches!(self.kind, Kind::Pod | Kind::Group | Kind::Spark)
        {
            for pod in &self.work.pods {
                let deleted = pod.field("/metadata/deletionTimestamp");
                assert!(deleted.is_null(), "the orphan {pod} is deleted");
            }
        }
    }

    fn end_pods(&self, chosen: impl Fn(&[Object]) -> &[Object]) {
        for pod in chosen(&self.work.pods) {
            let annotations = json!({RUN_FOR: "0s", STOP_AFTER: null});
            pod.patch(json!({"metadata": {"annotations": annotations}}));
        }
    }
}

#[test]
fn the_next_work_starts_only_when_the_last_pod_has_ended() {
    use Fate::*;
    let fates = [Deleted, Orphaned, Kept, Deactivated, Preempted, WorkloadDeleted];
    Case::for_each(&fates, 3600, |cluster, case| {
        case.meet_fate();
        cluster.advance(2);
        case.ensure_all_is_held();

        cluster.restart_operator();
        case.ensure_all_is_held();

        case.end_pods(|pods| &pods[..pods.len() - 1]);
        cluster.advance(2);
        case.ensure_next_waits();

        case.end_pods(|pods| &pods[pods.len() - 1..]);
        case.next.wait_for_condition("Admitted", "True");
        for owner in case.work.owners.iter().filter(|_| case.fate == Kept) {
            owner.wait_for_field("/metadata/finalizers", json!([FOREIGN]));
            owner.patch(json!({"metadata": {"finalizers": null}}));
        }
    });
}

#[test]
fn a_pod_that_never_stops_holds_quota_until_the_end_of_its_grace_period() {
    use Fate::*;
    Case::for_each(&[Deleted, Deactivated, Preempted], 4, |_, case| {
        case.meet_fate();
        let reserved = case.next.wait_for_condition("QuotaReserved", "True");
        let start = reserved.last_transition_time.0;
        for pod in &case.work.pods {
            let stored: Pod = pod.get();
            let end = stored.metadata.deletion_timestamp.map(|it| it.0);
            assert!(
                end.is_some_and(|end| end <= start),
                "{} starts at {start}, and the grace of {pod} ends at {end:?}",
                case.next
            );
            assert!(json!(stored.status)["phase"] == "Running", "{pod} has stopped");
        }
    });
}

#[test]
fn a_job_is_stopped_if_a_slow_pod_and_its_replacement_do_not_fit_together() {
    every_kind().spark().run(|cluster| {
        cluster.create(flavor("default"));
        let replace_a_pod = |name, quota| {
            let queue = create_queue(cluster, name, quota);
            let grace = json!({"terminationGracePeriodSeconds": 3600});
            let job = job(name, name).cpu("1").pod_spec(grace).spec(json!({"backoffLimit": 6}));
            let job = cluster.create(job);
            let [pod] = cluster.pods(name).wait_for([Running]);
            pod.patch(json!({"metadata": {"annotations": {STOP_AFTER: "1h"}}}));
            pod.delete();
            let reserved =
                cluster.record().values(&queue, "/status/flavorsReservation/0/resources/0/total");
            assert!(reserved.contains(&json!("2")), "{reserved:?}");
            (queue, job, pod)
        };
        let (roomy, tight) = (replace_a_pod("roomy", "2"), replace_a_pod("tight", "1"));

        let workload = tight.1.workload();
        workload.wait_for_message("Evicted", "True", "podReplacementPolicy");
        tight.0.wait_for_reserved("1");
        for (queue, job, pod) in [&tight, &roomy] {
            pod.patch(json!({"metadata": {"annotations": {STOP_AFTER: null}}}));
            pod.wait_until_gone();
            job.wait_for_running_pods(1);
            queue.wait_for_reserved("1");
        }
        assert_eq!(roomy.1.workload().field("/status/schedulingStats"), json!(null));
    })
}
