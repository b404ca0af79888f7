//! The samples that the manual's pages refer to.

use crate::tests::harness::*;

#[test]
fn the_sample_of_each_kind_runs() {
    every_kind().run(|cluster| {
        cluster.apply_sample("1-namespaces.yaml");
        cluster.apply_sample("2-queues.yaml");
        for folder in ["pods", "statefulsets", "deployments", "elastic-jobs"] {
            cluster.apply_sample(folder);
        }
        cluster.pods_in("team-a", "notebook").wait_for([Running]);
        cluster.pods_in("team-a", "solver").wait_for([Running; 3]);
        cluster.pods_in("team-b", "cache").wait_for([Running; 2]);
        cluster.pods_in("team-b", "inference").wait_for([Running; 2]);
        cluster.pods_in("team-a", "crawl").wait_for([Running; 2]);
        let workloads = cluster.list("Workload");
        let admitted = workloads.iter().map(|it| &it["status"]["admission"]["clusterQueue"]);
        assert_eq!(
            Vec::from_iter(admitted),
            ["team-a", "team-a", "team-a", "team-b", "team-b", "team-b"]
        );
    })
}
