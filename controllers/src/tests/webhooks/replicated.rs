use sluice_crds::keys::QUEUE_NAME;

use super::{checked, queue_label};
use crate::tests::harness::*;

const CONFIG: &str = "integrations: {frameworks: [batch/job, deployment, statefulset]}";

#[test]
fn the_gated_pods_of_a_stateful_set_carry_its_queue() {
    checked().config(CONFIG).run(|cluster| {
        let set = cluster.create(stateful_set("db", "missing").cpu("1").pods(0));
        set.patch(json!({"spec": {"replicas": 1}}));
        let [pod] = cluster.pods("db-").wait_for([Gated]);
        assert_eq!(pod.field("/metadata/labels")[QUEUE_NAME], "missing");

        cluster.create_queue("full", "0");
        set.patch(json!({"metadata": queue_label("full")}));
        pod.wait_for_field("/metadata/labels/kueue.x-k8s.io~1queue-name", "full");
        cluster.pods("db-").wait_for([Gated]);
    })
}
