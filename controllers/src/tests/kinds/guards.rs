//! Ways round the queue, and what stops them.

use super::*;
use crate::tests::harness::*;

#[test]
fn a_lifted_gate_a_forged_mark_or_a_resize_in_place_gets_nothing_past_the_quota() {
    every_kind().checking_conditions().run(|cluster| {
        let queue = cluster.create_queue("team", "3");
        let recording = cluster.record();
        let elastic = job("elastic", "team").annotation(keys::ELASTIC_JOB, "true");
        let elastic = cluster.create(elastic.cpu("1").spec(json!({"completions": 2})));
        let set = cluster.create(stateful_set("set", "team").policy("Parallel").cpu("1"));
        let first = cluster.create(pod("first", "team").cpu("1"));
        let running = cluster.pods("").wait_for([Running; 3]);
        for pod in &running {
            assert_refused(pod.try_resize("2"), "cannot grow");
        }
        first.try_resize("500m").unwrap();

        elastic.patch(json!({"spec": {"parallelism": 2}}));
        set.patch(json!({"spec": {"replicas": 2}}));
        let second = cluster.create(pod("second", "team").cpu("1"));
        let [_, _, _, gated @ ..] =
            cluster.pods("").wait_for([Running, Running, Running, Gated, Gated, Gated]);
        for pod in &gated {
            let lifted = pod.try_patch(json!({"spec": {"schedulingGates": null}}));
            assert_refused(lifted, "cannot be removed by hand");
        }
        let unmarked = first.try_patch(json!({"metadata": {"labels": {keys::MANAGED: null}}}));
        assert_refused(unmarked, keys::MANAGED);

        let forged = || plain_pod("forged").cpu("1");
        for (manifest, key) in [
            (forged().label(keys::MANAGED, "true"), keys::MANAGED),
            (forged().queue("team").label(keys::MANAGED, "false"), keys::MANAGED),
            (forged().annotation(keys::SUSPENDING_PARENT, "statefulset"), keys::SUSPENDING_PARENT),
            (forged().annotation(keys::SUSPENDING_PARENT, "deployment"), keys::SUSPENDING_PARENT),
            (forged().queue("team").group("group", 0), keys::POD_GROUP_TOTAL_COUNT),
        ] {
            assert_refused(cluster.try_create(manifest), key);
        }

        // A gated pod may grow, and is then charged its new size.
        second.try_resize("2").unwrap();
        elastic.patch(json!({"spec": {"parallelism": 1}}));
        set.patch(json!({"spec": {"replicas": 0}}));
        wait_for_slices(&elastic, [Slice::Admitted(1)]);
        first.wait_for_field("/status/phase", "Running");
        first.succeed();
        second.wait_for_field("/status/phase", "Running");
        queue.wait_for_reserved("3");
        recording.ensure_always_covered()
    })
}
