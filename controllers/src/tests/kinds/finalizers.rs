//! Sluice's finalizer leaves a pod whatever did or did not happen to the pod's owner.

use super::*;
use crate::tests::harness::*;

const VERSION: &str = "/metadata/resourceVersion";

/// Gives a pod the finalizer, as an older Kueue would have left it.
fn plant(pod: &Object) {
    pod.patch(json!({"metadata": {"finalizers": [keys::MANAGED]}}))
}

fn running_set(cluster: &Cluster, name: &str) -> (Object, Object) {
    let set = cluster.create(stateful_set(name, "team").cpu("1"));
    let [pod] = cluster.pods(name).wait_for([Running]);
    set.wait_for_field("/status/availableReplicas", 1);
    assert_eq!(pod.field(FINALIZERS), Value::Null);
    (set, pod)
}

#[test]
fn it_leaves_a_sets_pod_when_only_the_pod_changed_the_set_is_gone_or_the_operator_was_down() {
    every_kind().run(|cluster| {
        let queue = cluster.create_queue("team", "3");
        let (set, pod) = running_set(cluster, "kept");
        let (orphaning, orphan) = running_set(cluster, "orphaning");
        let (deleted, dependent) = running_set(cluster, "deleted");

        // Only the pod changes.
        let (version, uid) = (set.field(VERSION), pod.field(UID));
        plant(&pod);
        pod.wait_for_field(FINALIZERS, Value::Null);
        assert_eq!(set.field(VERSION), version);
        assert_eq!(pod.field(UID), uid);

        // The set is already gone.
        orphaning.orphan();
        orphaning.wait_until_gone();
        plant(&orphan);
        orphan.wait_for_field(FINALIZERS, Value::Null);

        // The operator is down, while one pod is deleted by itself and one with its set.
        cluster.kill_operator();
        for (stuck, delete) in [(&pod, &pod), (&dependent, &deleted)] {
            plant(stuck);
            delete.delete();
            stuck.wait_for_field("/metadata/deletionGracePeriodSeconds", 0);
        }
        let old = cluster.pods("kept").uids();
        cluster.start_operator();
        dependent.wait_until_gone();
        cluster.pods("kept").wait_until_replaced(&old);
        cluster.pods("kept").wait_for([Running]);
        queue.wait_for_reserved("2")
    })
}
