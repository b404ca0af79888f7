//! Flavors with a topology, with the real scheduler.

mod recorded;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, ResourceExt};
use serde_json::json;
use sluice_crds::{ResourceFlavor, keys};
use sluice_e2e::harness::*;
use sluice_e2e::{eventually, workspace_path};

use crate::commands::{assert_says, data, say};
use crate::install::uninstall;

const GPU: &str = "nvidia.com/gpu";

/// The node of each pod that runs and is not being deleted, by the pod's name.
async fn running(cluster: &Cluster) -> Result<BTreeMap<String, String>> {
    let pods = Api::<Pod>::default_namespaced(cluster.client()).list(&Default::default()).await?;
    let node = |pod: Pod| {
        let runs = pod.status.as_ref()?.phase.as_deref() == Some("Running");
        (runs && pod.metadata.deletion_timestamp.is_none()).then_some(())?;
        Some((pod.name_any(), pod.spec?.node_name?))
    };
    Ok(pods.into_iter().filter_map(node).collect())
}

/// Waits until the pods whose names begin so run on these nodes, in the order of their names.
async fn wait_for_nodes(cluster: &Cluster, prefix: &str, expected: &[&str]) -> Result<()> {
    eventually(&format!("the pods of {prefix} to run on {expected:?}"), async || {
        let mut pods = running(cluster).await?;
        pods.retain(|name, _| name.starts_with(prefix));
        ensure!(pods.values().eq(expected), "they are {pods:?}");
        Ok(())
    })
    .await
}

fn gpus<K: RunsPods>(manifest: Manifest<K>, count: u32) -> Manifest<K> {
    let resources = json!({"requests": {GPU: count}, "limits": {GPU: count}});
    manifest.pod_spec(
        json!({"containers": [{"name": "main", "image": "busybox", "resources": resources}]}),
    )
}

/// Each node runs one Job of 5 GPUs, so that the quota for the large Job is nearly free, and no node is. The Jobs
/// of the lowest priority are spread over all racks.
#[test]
fn a_job_that_needs_whole_nodes_evicts_only_from_those_that_it_then_uses() -> Result<()> {
    scenario(async |cluster| {
        let node = |index: usize| {
            host(&format!("n{index:02}"), &format!("r{}", index / 8), json!({GPU: 8}))
        };
        try_join_all((0..32).map(|index| cluster.create(node(index)))).await?;
        cluster.create(racks()).await?;
        cluster.create(flavor("gpu").in_racks()).await?;
        let queue = cluster_queue("team").quota("gpu", GPU, "256");
        cluster
            .create(queue.spec(json!({"preemption": {"withinClusterQueue": "LowerPriority"}})))
            .await?;
        cluster.create(local_queue("team", "team")).await?;
        for value in 0..5 {
            let class = json!({"apiVersion": sluice_crds::API_VERSION, "kind": "WorkloadPriorityClass", "metadata": {"name": format!("p{value}")}, "value": value});
            cluster.create(class).await?;
        }
        let small = |index: usize| {
            let job = gpus(job(&format!("small-{index:02}"), "team"), 5);
            let job =
                job.pod_spec(json!({"nodeSelector": {keys::HOSTNAME: format!("n{index:02}")}}));
            job.label(keys::PRIORITY_CLASS, &format!("p{}", index % 4))
        };
        let small = try_join_all((0..32).map(|index| cluster.create(small(index)))).await?;
        try_join_all(small.iter().map(|job| job.wait_for_running_pods(1))).await?;
        let before = running(cluster).await?;

        let large = gpus(job("large", "team"), 8).pods(8).label(keys::PRIORITY_CLASS, "p4");
        let large = large.pod_annotation(keys::POD_SET_REQUIRED_TOPOLOGY, RACK);
        cluster.create(large).await?.wait_for_running_pods(8).await?;
        cluster.wait_for_rest().await?;
        let mut after = running(cluster).await?;
        let evicted = before.iter().filter(|(pod, _)| !after.contains_key(*pod));
        let cleared = BTreeSet::from_iter(evicted.map(|(_, node)| node.clone()));
        after.retain(|pod, _| !before.contains_key(pod));
        assert_eq!((after.len(), cleared.len()), (8, 8), "{after:?}");
        assert_eq!(BTreeSet::from_iter(after.into_values()), cleared);
        Ok(())
    })
}

#[test]
fn the_sample_is_placed_shown_and_explained_and_outlives_a_node() -> Result<()> {
    scenario(async |cluster| {
        let apply = async |file: &str| {
            let path = workspace_path(&format!("config/samples/topology/{file}.yaml"));
            cluster.kubectl().run(&["create", "-f", &path.to_string_lossy()]).await
        };
        for file in ["nodes", "1-queues", "2-small"] {
            apply(file).await?;
        }
        wait_for_nodes(cluster, "notebook", &["a1", "a1"]).await?;
        apply("3-train").await?;
        wait_for_nodes(cluster, "train", &["b1", "b2"]).await?;

        let next = gpus(job("next", "research"), 7).pods(2);
        let next =
            cluster.create(next.pod_annotation(keys::POD_SET_REQUIRED_TOPOLOGY, RACK)).await?;
        next.wait_until_waiting("allows to fit only 1 out of 2 pod(s)").await?;
        let sluice = cluster.sluice(cluster.kubectl()).await;
        assert_says(
            &say(&sluice, "queues --topology").await?,
            &[
                "gpu Topology racks 4 14 of 32",
                "a example.com/rack 2 14 of 16",
                "b example.com/rack 2 0 of 16",
            ],
        );
        assert_eq!(data(&sluice, "queues --topology").await?["items"][0]["all"]["free"][GPU], "14");
        assert_says(
            &say(&sluice, "explain job/next").await?,
            &[
                "the best example.com/rack is a, which has room for 1 of 2 pods",
                "/notebook (2, admin)",
            ],
        );
        next.delete().await?;
        let refusal = String::from_utf8(uninstall(cluster.kubectl()).await?.stderr)?;
        assert_says(&refusal, &["gate their own pods", "notebook", "train"]);

        let notebook = cluster.object::<Job>("notebook").await?;
        notebook.patch(json!({"spec": {"backoffLimit": 9}})).await?;
        let pods = notebook.wait_for_running_pods(2).await?;
        cluster.object::<Node>("a1").await?.delete().await?;
        try_join_all(pods.iter().map(Object::delete)).await?;
        wait_for_nodes(cluster, "notebook", &["a2", "a2"]).await?;
        assert!(notebook.workload().await?.field("/status/schedulingStats").await?.is_null());
        Ok(())
    })
}

#[test]
fn nodes_are_read_only_while_a_flavor_has_a_topology() -> Result<()> {
    Scenario::default().proxied().operator_stopped().run(async |cluster| {
        let pass = Fault::Delay(std::time::Duration::ZERO);
        let lists = cluster.inject(pass, Requests::reads_of("nodes"))?;
        let watches = cluster.inject(pass, Requests::watches_of("nodes"))?;
        let requests = || lists.hits().len() + watches.hits().len();
        cluster.create(host("a1", "a", json!({"cpu": 2}))).await?;
        let bound = plain_pod("unmanaged").cpu("1").pod_spec(json!({"nodeName": "a1"}));
        let unmanaged = cluster.create(bound).await?;
        cluster.start_operator().await?;
        cluster.create_queue("plain", "1").await?;
        cluster.create(job("plain", "plain")).await?.wait_for_running_pods(1).await?[0]
            .succeed()
            .await?;
        assert_eq!(requests(), 0);

        // The pod was seen and dropped before nodes were needed.
        cluster.create(racks()).await?;
        cluster.create(flavor("racks").in_racks()).await?;
        let queue = cluster.create(cluster_queue("team").quota("racks", "cpu", "9")).await?;
        cluster.create(local_queue("team", "team")).await?;
        let train = cluster.create(job("train", "team").cpu("2")).await?;
        train.wait_until_waiting("doesn't allow to fit any of 1 pod(s)").await?;
        unmanaged.delete().await?;
        wait_for_nodes(cluster, "train", &["a1"]).await?;

        let flavor = cluster.object::<ResourceFlavor>("racks").await?;
        for object in [&train, &queue, &flavor] {
            object.delete().await?;
            object.wait_until_gone().await?;
        }
        cluster.wait_for_rest().await?;
        let before = requests();
        cluster.replicas()[0].expire_watches()?;
        cluster.create(job("last", "plain")).await?.wait_for_running_pods(1).await?;
        assert_eq!(requests(), before);
        Ok(())
    })
}

/// The stored assignment is in two slices and on the nodes that Sluice would choose last.
#[test]
fn an_assignment_that_another_controller_stored_is_kept_counted_and_followed() -> Result<()> {
    Scenario::default().operator_stopped().run(async |cluster| {
        for name in ["a-1", "a-2", "b-1", "b-2"] {
            cluster.create(host(name, &name[..1], json!({"cpu": 1}))).await?;
        }
        cluster.create(racks()).await?;
        cluster.create(flavor("default").in_racks()).await?;
        cluster.create_queue("team", "9").await?;
        let slice = |values| json!({"domainCount": 1, "valuesPerLevel": [values], "podCounts": {"universal": 1}});
        let slices = [
            slice(json!({"individual": {"prefix": "a-", "roots": ["2"]}})),
            slice(json!({"universal": "b-2"})),
        ];
        let admission = json!({"clusterQueue": "team", "podSetAssignments": [{
            "name": "main", "count": 2, "flavors": {"cpu": "default"}, "resourceUsage": {"cpu": "2"},
            "topologyAssignment": {"levels": [keys::HOSTNAME], "slices": slices},
        }]});
        let conditions = [keys::QUOTA_RESERVED, keys::ADMITTED].map(|it| {
            json!({"type": it, "status": "True", "reason": it, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"})
        });
        let old = cluster.create(workload("old", "team").cpu("1").pods(2)).await?;
        old.patch_status(json!({"status": {"admission": admission, "conditions": conditions}})).await?;
        let gated = plain_pod("old-0").cpu("1").label(keys::POD_SET, "main").annotation(keys::WORKLOAD, "old");
        cluster.create(gated.annotation(keys::POD_SET_UNCONSTRAINED_TOPOLOGY, "true").pod_spec(json!({"schedulingGates": [{"name": keys::TOPOLOGY_GATE}]}))).await?;
        let sluice = cluster.sluice(cluster.kubectl()).await;
        let report = String::from_utf8(sluice.output(&["check"], "").await?.stdout)?;
        assert!(!report.is_empty() && !report.to_lowercase().contains("topolog"), "{report}");

        cluster.start_operator().await?;
        wait_for_nodes(cluster, "old", &["a-2"]).await?;
        cluster.create(job("new", "team").cpu("1").pods(2).spec(json!({"completionMode": "Indexed"}))).await?;
        wait_for_nodes(cluster, "new", &["a-1", "b-1"]).await?;
        assert_eq!(old.field("/status/admission").await?, admission);
        Ok(())
    })
}
