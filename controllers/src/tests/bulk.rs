//! What comes by the thousand is put off or taken in batches, unless quota depends on it.

use serde_json::{Value, json};
use sluice_crds::keys;

use super::fixture::*;
use crate::cache::{Cache, Feed};
use crate::model::Task;
use crate::reconcile;

#[test]
fn readiness_waits_for_the_shared_reconcile_and_an_end_does_not() {
    let mut cluster =
        Cluster::configured(&format!("{}\nwaitForPodsReady: {{timeout: 1h}}", every_kind()), 60);
    let spec =
        json!({"podManagementPolicy": "Parallel", "template": annotation(node::HANDS_OFF, "true")});
    let set = cluster.create(queued(with(stateful_set("db", 60), json!({"spec": spec}))));
    cluster.create(workload("next", 1, 0));
    let is_ready = |cluster: &Cluster| is_true(&cluster.workload_of("db"), keys::PODS_READY);
    assert!(!is_ready(&cluster));

    cluster.operator.as_mut().unwrap().holds_debounced_tasks = true;
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": cluster.api.now});
    for pod in cluster.all("Pod") {
        cluster.set_status(&pod, json!({"phase": "Running", "conditions": [ready]}));
    }
    assert!(!is_ready(&cluster));
    cluster.operator.as_mut().unwrap().holds_debounced_tasks = false;
    cluster.run_until_idle();
    assert!(is_ready(&cluster));

    cluster.operator.as_mut().unwrap().holds_debounced_tasks = true;
    cluster.patch(&set, &json!({"spec": {"replicas": 59}})).unwrap();
    let next = cluster.get(&workload("next", 1, 0)).unwrap();
    assert!(is_true(&next, keys::ADMITTED), "{next}");
}

fn insert(cache: &mut Cache, object: &Value) {
    let feeds = Feed::all(cache.config());
    let feed = feeds.iter().find(|it| object["kind"] == *it.kind.name).unwrap();
    cache.insert(feed, object).unwrap();
}

/// The cache of a standby, in which the Workloads `a` to `d` wait.
fn standby(cluster: &mut Cluster) -> Cache {
    ["a", "b", "c", "d"].into_iter().for_each(|name| _ = cluster.create(workload(name, 1, 0)));
    let mut cache = Cache::new(cluster.cache().config().clone(), Default::default());
    for kind in ["Namespace", "ResourceFlavor", "ClusterQueue", "LocalQueue", "Workload"] {
        cluster.all(kind).iter().for_each(|it| insert(&mut cache, it));
    }
    cache.set_listed();
    reconcile::decide(&mut cache);
    cache.stand_by();
    cache
}

/// The names of the Workloads among the next tasks.
fn take(cache: &mut Cache, batch: usize) -> String {
    let name =
        |task| if let Task::Workload(key) = task { Some(key.name.to_string()) } else { None };
    cache.take_tasks(batch).into_keys().filter_map(name).collect()
}

#[test]
fn a_new_leader_reconciles_a_batch_at_a_time_and_new_work_first() {
    let mut cluster = Cluster::new(0);
    let mut cache = standby(&mut cluster);
    cache.enqueue_everything();
    assert_eq!(take(&mut cache, 2), "cd");
    let new = cluster.create(workload("e", 1, 0));
    insert(&mut cache, &new);
    reconcile::decide(&mut cache);
    assert_eq!((take(&mut cache, 0), cache.has_tasks()), ("e".into(), true));
    assert_eq!((take(&mut cache, 2), cache.has_tasks()), ("ab".into(), false));
}

#[test]
fn edits_of_a_queue_do_not_keep_its_waiting_workloads_from_their_turn() {
    let mut cluster = Cluster::new(0);
    let mut cache = standby(&mut cluster);
    let queue = cluster.all("ClusterQueue").remove(0);
    let taken = ["Hold", "None", "Hold", "None"].map(|policy| {
        insert(&mut cache, &with(queue.clone(), json!({"spec": {"stopPolicy": policy}})));
        reconcile::decide(&mut cache);
        take(&mut cache, 1)
    });
    assert_eq!(taken, ["a", "b", "c", "d"]);
}
