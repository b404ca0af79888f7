//! What must hold at the end of every scenario:
//!
//! 1. The recount holds: queues report what is charged, nothing runs that is not admitted, and nothing
//!    waits that plainly fits.
//! 2. A restarted operator writes nothing.
//! 3. Everything can be deleted with no finalizer removed by hand.

use serde_json::json;

use super::Cluster;
use super::recount::Snapshot;
use crate::memory::key_of;
use crate::model::{Task, Write};
use crate::reconcile;
use crate::tests::fixture::with;

pub(super) fn check(cluster: &Cluster) {
    cluster.write(|api| api.webhooks.for_pods = None);
    if cluster.state().operator.is_none() {
        cluster.start_operator();
    }
    recount(cluster);

    let before = cluster.operator_writes().len();
    cluster.restart_operator();
    let writes = cluster.operator_writes().split_off(before);
    assert!(writes.is_empty(), "a restarted operator still found work to do: {writes:?}");
    assert_nothing_is_planned(cluster);

    delete_everything(cluster);
}

fn recount(cluster: &Cluster) {
    let api = &cluster.state().api;
    let snapshot = Snapshot::new(api.objects(), &cluster.config, api.now);
    assert_eq!(snapshot.check_usage(), Ok(()));
    assert_eq!(snapshot.check_jobs(), Ok(()));
    assert_eq!(snapshot.check_pods(), Ok(()));
    assert_eq!(snapshot.check_waiting(), Ok(()));
}

/// A write that changes nothing leaves no trace in the API, so the plans are looked at too.
fn assert_nothing_is_planned(cluster: &Cluster) {
    let state = cluster.state();
    let cache = state.operator.as_ref().unwrap().cache();
    let of_objects = state.api.objects().map(key_of).filter_map(|(kind, key)| match &*kind {
        "Workload" => Some(Task::Workload(key)),
        "LocalQueue" => Some(Task::LocalQueue(key)),
        "ClusterQueue" => Some(Task::ClusterQueue(key.name)),
        "Cohort" => Some(Task::Cohort(key.name)),
        _ => None,
    });
    for task in cache.owner_keys().map(Task::Owner).chain(of_objects) {
        let mut writes = reconcile::plan(cache, &task).writes;
        writes.retain(|it: &Write| it.request().unwrap().method() != http::Method::GET);
        assert!(writes.is_empty(), "a restarted operator still plans {writes:?}");
    }
}

/// With no grace period, so that a pod that was told to stop slowly holds nothing up.
fn delete_everything(cluster: &Cluster) {
    let left = || {
        let api = &cluster.state().api;
        Vec::from_iter(api.objects().filter(|it| it["kind"] != "Namespace").cloned())
    };
    cluster.eventually("everything to be deleted", || {
        let objects = left();
        cluster.write(|api| {
            let deleted = json!({"deletionTimestamp": api.now, "deletionGracePeriodSeconds": 0});
            for object in
                objects.into_iter().filter(|it| it["metadata"]["deletionGracePeriodSeconds"] != 0)
            {
                api.store(with(object, json!({"metadata": deleted})));
            }
        });
        let left = Vec::from_iter(left().into_iter().map(|mut it| it["metadata"].take()));
        if left.is_empty() { Ok(()) } else { Err(format!("these are left: {}", json!(left))) }
    });
}

mod tests {
    use super::super::*;

    /// Makes a change that the operator never sees, and recounts.
    fn recount_after(change: impl Fn(&Cluster)) {
        every_kind().run(|cluster| {
            cluster.create_queue("team", "2");
            cluster.create(pod("runs", "team").cpu("1"));
            cluster.uninstall_operator();
            change(cluster);
            super::recount(cluster);
        });
    }

    #[test]
    #[should_panic(expected = "1000m of cpu are charged")]
    fn a_queue_that_reports_too_much_is_found() {
        let usage = json!([{"name": "default", "resources": [{"name": "cpu", "total": "2"}]}]);
        recount_after(|cluster| {
            cluster
                .object::<sluice_crds::ClusterQueue>("team")
                .patch_status(json!({"status": {"flavorsUsage": usage}}));
        });
    }

    #[test]
    #[should_panic(expected = "Pod unseen runs with no admitted Workload")]
    fn a_pod_that_runs_without_admission_is_found() {
        recount_after(|cluster| _ = cluster.create(pod("unseen", "team")));
    }

    #[test]
    #[should_panic(expected = "Workload unseen waits, but fits")]
    fn a_workload_that_waits_beside_free_quota_is_found() {
        recount_after(|cluster| _ = cluster.create(workload("unseen", "team").cpu("1")));
    }

    #[test]
    #[should_panic(expected = "Job unseen is not admitted")]
    fn a_job_that_starts_without_admission_is_found() {
        recount_after(|cluster| _ = cluster.create(job("unseen", "team")));
    }
}
