//! A large GPU cluster: what it costs to place work on its nodes, and to keep count of them.

pub(crate) mod placing;

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sluice_e2e::eventually;
use sluice_e2e::harness::{cluster_queue, flavor, plain_pod, workload};

use crate::api::{NODES, PODS, TOPOLOGIES, WORKLOADS, for_each};
use crate::meters::peak_mebibytes;
use crate::report::{Figure, figure};
use crate::testbed::Testbed;
use crate::topology;

const GPU: &str = "nvidia.com/gpu";
const GPUS_ON_NODE: usize = 8;
const CPUS_ON_NODE: usize = 96;
const NODES_IN_RACK: usize = 8;
const BLOCKS: usize = 5;
const PODS_ON_NODE: usize = 20;

fn gpu_node(number: usize, all: usize) -> Value {
    let allocatable = json!({"cpu": CPUS_ON_NODE, "memory": "2Ti", GPU: GPUS_ON_NODE});
    topology::node(number, number / NODES_IN_RACK, number * BLOCKS / all, allocatable)
}

/// Every node has pods of 1 CPU that belong to no queue. The operator starts last, so that it lists them all.
pub(crate) async fn hold(testbed: &mut Testbed, nodes: usize) -> Result<Vec<Figure>> {
    testbed.sandbox.stop_controllers();
    eprintln!("  creating {nodes} nodes and {} pods", nodes * PODS_ON_NODE);
    let api = testbed.api.clone();
    api.create(TOPOLOGIES, topology::blocks()).await?;
    for_each(0..nodes, async |n| api.create(NODES, gpu_node(n, nodes)).await).await?;
    let pod = |n: usize| {
        let pod = plain_pod(&format!("service-6d4cf56db6-{n}"))
            .label("app", &format!("service-{}", n % 500));
        let pod = pod.cpu("1").request("memory", &format!("{}Mi", 64 + n % 500));
        pod.pod_spec(json!({"nodeName": topology::node_name(n % nodes)}))
    };
    for_each(0..nodes * PODS_ON_NODE, async |n| api.create(PODS, pod(n)).await).await?;

    let queue = cluster_queue("all").cpu("1M").into();
    testbed.start_with_flavor(flavor("default").in_racks().into(), [queue]).await?;
    let start = Instant::now();
    testbed.operator.kill();
    testbed.operator.start().await?;
    let free = CPUS_ON_NODE - PODS_ON_NODE;
    for (name, cpus, outcome) in
        [("fits", free, "Quota reserved"), ("too-large", free + 1, "doesn't allow to fit")]
    {
        api.create(WORKLOADS, workload(name, "all").cpu(&cpus.to_string())).await?;
        eventually(&format!("{name} to be decided"), async || {
            let stored = api.get(&format!("{WORKLOADS}/{name}")).await?;
            ensure!(stored.contains(outcome), "it is {stored}");
            Ok(())
        })
        .await?;
    }
    Ok(vec![
        figure("From a restart to an admission, s", start.elapsed().as_secs_f64()),
        figure("Peak memory, MiB", peak_mebibytes(testbed.operator.pid()?)?).at_most(150.0),
    ])
}
