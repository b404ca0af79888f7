use sluice_crds::keys::RESOURCE_IN_USE;

use super::checked;
use crate::tests::harness::*;

const QUOTA_PATH: &str = "spec.resourceGroups[0].flavors[0].resources[0].nominalQuota";

#[test]
fn a_new_object_gets_its_finalizer_or_is_refused_with_a_path() {
    checked().run(|cluster| {
        for manifest in [Value::from(flavor("f")), cluster_queue("q").cpu("1").into()] {
            let (created, _) = cluster.dry_run(manifest).unwrap();
            assert_eq!(created["metadata"]["finalizers"], json!([RESOURCE_IN_USE]));
        }
        let undecodable =
            json!({"podSets": [{"template": {"spec": {"containers": [{"name": 7}]}}}]});
        for (manifest, path) in [
            (Value::from(cluster_queue("q").cpu("-1")), QUOTA_PATH),
            (cohort("c").cpu("-1").into(), QUOTA_PATH),
            (flavor("f").node_label("a b", "c").into(), "spec.nodeLabels"),
            (
                workload("w", "q").cpu("-4").into(),
                "spec.podSets[0].template.spec.containers[0].resources.requests",
            ),
            (workload("w", "q").spec(undecodable).into(), "spec.podSets[0].template"),
        ] {
            assert_refused(cluster.dry_run(manifest), path);
        }
    })
}

#[test]
fn a_cohort_cycle_is_refused_and_named() {
    checked().run(|cluster| {
        cluster.create(cohort("a").parent("b"));
        let middle = cluster.create(cohort("b").parent("c"));
        assert_refused(cluster.dry_run(cohort("c").parent("a")), "c -> a -> b -> c");
        assert_refused(middle.dry_run_patch(json!({"spec": {"parentName": "b"}})), "b -> b");
        cluster.dry_run(cohort("d").parent("a")).unwrap();
    })
}

#[test]
fn a_stored_invalid_object_can_be_labelled_and_repaired() {
    checked().operator_stopped().run(|cluster| {
        let queue = cluster.create(cluster_queue("q").cpu("-1"));
        cluster.create(cohort("a").parent("b"));
        let looped = cluster.create(cohort("b").parent("a"));
        cluster.start_operator();

        queue.patch(json!({"metadata": {"labels": {"team": "a"}}}));
        assert_refused(queue.try_patch(cluster_queue("q").cpu("-2").into()), QUOTA_PATH);
        queue.patch(cluster_queue("q").cpu("1").into());
        looped.patch(json!({"spec": {"parentName": null}}))
    })
}
