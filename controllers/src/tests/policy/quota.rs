//! What a Job is charged under the `resources` settings.

use super::support::*;
use crate::tests::harness::*;

#[test]
fn the_sample_picks_flavors_and_charges_transformed_resources() {
    let sample = Sample("quota");
    sample.configured().run(|cluster| {
        sample.apply(cluster, "1-queues.yaml");
        sample.apply(cluster, "2-running.yaml");
        let train = running(cluster, "train", 2);
        assert_eq!(
            assigned(&train, "flavors"),
            json!({"cpu": "reserved", "memory": "reserved", "example.com/credits": "budget"})
        );
        assert_eq!(
            assigned(&train, "resourceUsage"),
            json!({"cpu": "2", "memory": "8Gi", "example.com/credits": "22"})
        );
        let convert = running(cluster, "convert", 3);
        assert_eq!(
            assigned(&convert, "resourceUsage"),
            json!({"cpu": "6", "memory": "3Gi", "example.com/credits": "6"})
        );
        for pod in convert.wait_for_running_pods(3) {
            assert_eq!(pod.field("/spec/nodeName"), "spot-1");
        }

        sample.apply(cluster, "3-waiting.yaml");
        let cause =
            "insufficient unused quota for example.com/credits in flavor budget, 9 more needed";
        let tune = waiting(cluster, "tune", cause);
        train.delete();
        tune.wait_for_running_pods(1);
    })
}

#[test]
fn undeclared_resources_can_be_ignored_while_declared_ones_still_count() {
    let config = "resources: {quotaCheckStrategy: IgnoreUndeclared}";
    Scenario::default().config(config).run(|cluster| {
        cluster.create_queue("team", "1");
        let hungry = |name| job(name, "team").cpu("1").request("memory", "1Gi");
        let first = run(cluster, hungry("first"));
        assert_eq!(assigned(&first, "resourceUsage"), json!({"cpu": "1"}));
        assert_eq!(assigned(&first, "flavors"), json!({"cpu": "default"}));
        let second = cluster.create(hungry("second"));
        second.wait_until_waiting("cpu in flavor default, 1 more needed");
    })
}
