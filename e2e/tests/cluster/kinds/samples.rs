//! The samples that the manual's pages refer to.

use anyhow::Result;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::workspace_path;

use super::*;

#[test]
fn the_sample_of_each_kind_runs() -> Result<()> {
    every_kind().run(async |cluster| {
        let apply = async |sample| {
            let path = workspace_path("config/samples").join(sample);
            cluster.kubectl().run(&["apply", "-f", &path.to_string_lossy()]).await
        };
        apply("1-namespaces.yaml").await?;
        apply("2-queues.yaml").await?;
        eventually("the namespace to take pods", async || {
            kubectl(cluster, "get serviceaccount default -n team-a").await
        })
        .await?;
        for folder in ["pods", "statefulsets", "deployments", "elastic-jobs"] {
            apply(folder).await?;
        }
        cluster.pods_in("team-a", "notebook").wait_for([Running]).await?;
        cluster.pods_in("team-a", "solver").wait_for([Running; 3]).await?;
        cluster.pods_in("team-b", "cache").wait_for([Running; 2]).await?;
        cluster.pods_in("team-b", "inference").wait_for([Running; 2]).await?;
        cluster.pods_in("team-a", "crawl").wait_for([Running; 2]).await?;
        let admitted = "get workloads -A -o jsonpath={..admission.clusterQueue}";
        assert_eq!(kubectl(cluster, admitted).await?, "team-a team-a team-a team-b team-b team-b");
        Ok(())
    })
}
