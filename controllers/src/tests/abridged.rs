//! What the cache does not keep of an object still reaches its Workload, and is never lost.

use serde_json::{Value, json};
use sluice_crds::keys;

use super::fixture::*;
use crate::model::OwnerKey;

fn note() -> String {
    "long ".repeat(1000)
}

fn large(job: Value) -> Value {
    let mut job = with(job, json!({"spec": {"template": annotation("note", note())}}));
    let container = &mut job["spec"]["template"]["spec"]["containers"][0];
    (container["args"], container["env"]) =
        (json!([note()]), json!([{"name": "A", "value": note()}]));
    job
}

#[track_caller]
fn assert_has_the_template(cluster: &Cluster, job: &Value) {
    let (workload, job) = (cluster.workload_of("train"), cluster.get(job).unwrap());
    let [ours, theirs] = [&workload["spec"]["podSets"][0]["template"], &job["spec"]["template"]];
    assert_eq!(
        (&ours["spec"], &ours["metadata"]["annotations"]["note"]),
        (&theirs["spec"], &json!(note()))
    );
}

fn kept_bytes(cluster: &Cluster) -> usize {
    let cache = cluster.cache();
    let size = |key: OwnerKey| format!("{:?}", cache.owner(&key)).len();
    cache.owner_keys().map(size).sum()
}

#[test]
fn a_large_template_is_not_kept_and_is_read_again_for_each_workload() {
    let mut cluster = Cluster::new(0);
    let train = cluster.create(queued(large(job("train", 1))));
    assert_has_the_template(&cluster, &train);
    assert!(kept_bytes(&cluster) < note().len());

    cluster.patch(&train, &json!({"spec": {"parallelism": 2, "completions": 2}})).unwrap();
    assert_eq!(cluster.workload_of("train")["spec"]["podSets"][0]["count"], 2);
    assert_has_the_template(&cluster, &train);

    let version = cluster.api.version();
    cluster.start_operator();
    cluster.run_until_idle();
    assert_eq!(cluster.api.version(), version);
    assert!(kept_bytes(&cluster) < note().len());
    cluster.delete(&cluster.workload_of("train"));
    assert_has_the_template(&cluster, &train);
}

#[test]
fn a_start_and_a_stop_leave_a_long_annotation_as_it_is() {
    let mut cluster = Cluster::new(1);
    let train = cluster.create(queued(large(job("train", 1))));
    assert_eq!(cluster.running_pods("train")[0]["metadata"]["annotations"]["note"], note());
    let mut workload = cluster.workload_of("train");
    workload["spec"]["podSets"][0]["template"]["metadata"]["annotations"]["note"] =
        json!(note() + "er");
    workload["spec"]["active"] = json!(false);
    cluster.api.store(workload);
    cluster.run_until_idle();
    assert_eq!(cluster.get(&train).unwrap()["spec"]["suspend"], true);
    assert_has_the_template(&cluster, &train);
}

#[test]
fn the_pods_of_a_stateful_set_are_kept_only_once_it_is_queued() {
    let mut cluster = Cluster::new(2);
    let spec =
        json!({"podManagementPolicy": "Parallel", "template": annotation(node::UNREADY, "true")});
    let set = cluster.create(with(stateful_set("db", 2), json!({"spec": spec})));
    let kept = |cluster: &Cluster| {
        let cache = cluster.cache();
        cache.owner_keys().map(|it| cache.pods().of(&it).count()).max()
    };
    assert_eq!((cluster.running_pods("db").len(), kept(&cluster)), (2, Some(0)));
    cluster.patch(&set, &label(keys::QUEUE_NAME, QUEUE)).unwrap();
    let pods = cluster.running_pods("db");
    assert!(pods.iter().all(|it| it["metadata"]["annotations"][keys::WORKLOAD].is_string()));
    assert_eq!((pods.len(), kept(&cluster), cluster.reserved()), (2, Some(2), json!("2")));
}
