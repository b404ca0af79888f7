//! What a Job is charged under the `resources` settings.

use anyhow::Result;
use serde_json::json;
use sluice_e2e::harness::{Scenario, job};

use super::support::*;

#[test]
fn the_sample_picks_flavors_and_charges_transformed_resources() -> Result<()> {
    let sample = Sample("quota");
    sample.configured()?.run(async |cluster| {
        sample.apply(cluster, "1-queues.yaml").await?;
        sample.apply(cluster, "2-running.yaml").await?;
        let train = running(cluster, "train", 2).await?;
        assert_eq!(
            assigned(&train, "flavors").await?,
            json!({"cpu": "reserved", "memory": "reserved", "example.com/credits": "budget"})
        );
        assert_eq!(
            assigned(&train, "resourceUsage").await?,
            json!({"cpu": "2", "memory": "8Gi", "example.com/credits": "22"})
        );
        let convert = running(cluster, "convert", 3).await?;
        assert_eq!(
            assigned(&convert, "resourceUsage").await?,
            json!({"cpu": "6", "memory": "3Gi", "example.com/credits": "6"})
        );
        for pod in convert.wait_for_running_pods(3).await? {
            assert_eq!(pod.field("/spec/nodeName").await?, "spot-1");
        }

        sample.apply(cluster, "3-waiting.yaml").await?;
        let cause =
            "insufficient unused quota for example.com/credits in flavor budget, 9 more needed";
        let tune = waiting(cluster, "tune", cause).await?;
        train.delete().await?;
        tune.wait_for_running_pods(1).await.map(drop)
    })
}

#[test]
fn undeclared_resources_can_be_ignored_while_declared_ones_still_count() -> Result<()> {
    let config = "resources: {quotaCheckStrategy: IgnoreUndeclared}";
    Scenario::default().config(config).run(async |cluster| {
        cluster.create_queue("team", "1").await?;
        let hungry = |name| job(name, "team").cpu("1").request("memory", "1Gi");
        let first = run(cluster, hungry("first")).await?;
        assert_eq!(assigned(&first, "resourceUsage").await?, json!({"cpu": "1"}));
        assert_eq!(assigned(&first, "flavors").await?, json!({"cpu": "default"}));
        let second = cluster.create(hungry("second")).await?;
        second.wait_until_waiting("cpu in flavor default, 1 more needed").await.map(drop)
    })
}
