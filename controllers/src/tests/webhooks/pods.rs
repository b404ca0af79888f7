use crate::tests::harness::*;
use sluice_crds::keys::{
    ADMISSION_GATE, CLUSTER_QUEUE_NAME, LOCAL_QUEUE_NAME, MANAGED, POD_GROUP_NAME,
    POD_GROUP_TOTAL_COUNT, QUEUE_NAME, ROLE_HASH, SUSPENDING_PARENT,
};

fn pod(name: &str, mut metadata: Value) -> Value {
    metadata["name"] = json!(name);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [
        {"name": "main", "image": "busybox", "resources": {"requests": {"cpu": "1"}}},
    ]}})
}

fn is_gated(pod: &Value) -> bool {
    pod["spec"]["schedulingGates"] == json!([{"name": ADMISSION_GATE}])
}

#[test]
fn a_pod_that_another_controller_gated_is_admitted_once_it_is_given_a_group() {
    every_kind().checking_conditions().run(|cluster| {
        let queue = cluster.create_queue("q", "1");
        let mut manifest = pod("p", json!({"annotations": {SUSPENDING_PARENT: "OtherController"}}));
        assert!(is_gated(&cluster.dry_run(manifest.clone()).unwrap().0));
        manifest["spec"]["schedulingGates"] = json!([{"name": ADMISSION_GATE}]);
        manifest["spec"]["restartPolicy"] = json!("Never");
        let member = cluster.create(manifest);
        assert_eq!(member.field("/metadata/annotations")[ROLE_HASH], "4b0469f7");
        assert!(member.wait_for_event("PodNotCovered").contains("pod-suspending-parent"));
        let lift = json!({"spec": {"schedulingGates": null}});
        assert_refused(member.dry_run_patch(lift), "by hand");

        let labels = json!({QUEUE_NAME: "q", MANAGED: "true"});
        let annotations = json!({POD_GROUP_NAME: "g", POD_GROUP_TOTAL_COUNT: "1"});
        member.patch(json!({"metadata": {"labels": labels, "annotations": annotations}}));
        member.wait_for_field("/status/phase", "Running");
        let labels = member.field("/metadata/labels");
        assert_eq!([&labels[LOCAL_QUEUE_NAME], &labels[CLUSTER_QUEUE_NAME]], ["q", "q"]);
        queue.wait_for_reserved("1");
        let workload = member.workload();
        assert_eq!(workload.name(), "g");
        member.succeed();
        assert_eq!(workload.wait_for_condition("Finished", "True").reason, "Succeeded");
    })
}
