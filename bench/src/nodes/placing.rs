//! The engine alone, with one queue whose quota is all of the nodes' GPUs.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::harness::{RACK, cluster_queue, flavor, local_queue, workload};
use sluice_engine::ObjectKey;

use super::{GPU, GPUS_ON_NODE, NODES_IN_RACK, gpu_node};
use crate::api::NAMESPACE;
use crate::driver::{Driver, typed};
use crate::report::{Figure, figure, median};
use crate::topology::{self, BLOCK};

const REPEATS: usize = 9;
const PRIORITIES: usize = 7;

struct World {
    driver: Driver,
    /// A Workload's name is its index here.
    manifests: Vec<Value>,
    running: BTreeSet<usize>,
}

pub(crate) fn run(nodes: usize) -> Result<Vec<Figure>> {
    // 512 at the full size.
    let pods = (nodes / 8).next_power_of_two() / 2;
    let required = |level| json!({"required": level});
    let slices =
        json!({"required": BLOCK, "podSetSliceRequiredTopology": RACK, "podSetSliceSize": 2});
    let requests = [
        ("in one block", required(BLOCK)),
        ("in as few racks as can be", json!({"preferred": RACK})),
        ("in slices of 2 to a rack", slices),
        ("anywhere", json!({"unconstrained": true})),
    ];
    let mut figures = Vec::new();
    let mut world = World::new(nodes)?;
    world.fill((0..nodes).step_by(3).map(Some))?;
    for (name, request) in requests {
        let time = world.median_cost(pods, &request, 0)?;
        figures.push(figure(format!("Placing {pods} pods {name}, ms"), time).at_most(5.0));
    }
    let mut world = World::new(nodes)?;
    world.fill(std::iter::repeat_n(None, 2 * nodes))?;
    for (pods, name, level) in
        [(1, "node", keys::HOSTNAME), (NODES_IN_RACK, "rack", RACK), (pods, "block", BLOCK)]
    {
        let time = world.median_cost(pods, &required(level), 2 * pods)?;
        figures.push(
            figure(format!("Preemption for {pods} pods in one {name}, ms"), time).at_most(100.0),
        );
    }
    Ok(figures)
}

impl World {
    fn new(nodes: usize) -> Result<Self> {
        let mut driver = Driver::new(json!({}))?;
        let engine = &mut driver.engine;
        let queue = cluster_queue("all").quota("default", GPU, &(nodes * GPUS_ON_NODE).to_string());
        let queue = queue.spec(json!({"preemption": {"withinClusterQueue": "LowerPriority"}}));
        engine.set_topology("racks", Some(&typed(topology::blocks())?));
        engine.set_flavor("default", Some(&typed(flavor("default").in_racks())?));
        engine.set_cluster_queue("all", Some(&typed(queue)?));
        engine.set_local_queue(
            &ObjectKey::new(NAMESPACE, "all"),
            Some(&typed(local_queue("all", "all"))?),
        );
        for n in 0..nodes {
            engine.set_node(&topology::node_name(n), Some(&typed(gpu_node(n, nodes))?));
        }
        engine.set_nodes_listed();
        Ok(Self { driver, manifests: Vec::new(), running: BTreeSet::new() })
    }

    /// Runs a Workload of half a node on each, or anywhere for `None`. Their priorities are scattered, so that victims are too.
    fn fill(&mut self, nodes: impl Iterator<Item = Option<usize>>) -> Result<()> {
        for node in nodes {
            let priority = (self.manifests.len() * 31 % 1009 % PRIORITIES) as i32;
            let mut manifest =
                Value::from(workload("", "all").request(GPU, "4").priority(priority));
            manifest["spec"]["podSets"][0]["template"]["spec"]["nodeSelector"] =
                json!(node.map(|it| json!({keys::HOSTNAME: topology::node_name(it)})));
            self.submit(manifest)?;
            self.run_until_idle()?;
        }
        ensure!(
            self.running.len() == self.manifests.len(),
            "only {} Workloads run",
            self.running.len()
        );
        Ok(())
    }

    /// The milliseconds in the engine from the arrival of a Workload of whole nodes until it runs.
    fn median_cost(&mut self, pods: usize, request: &Value, victims: usize) -> Result<f64> {
        let manifest =
            workload("", "all").request(GPU, &GPUS_ON_NODE.to_string()).pods(pods as i32);
        let manifest =
            Value::from(manifest.priority(PRIORITIES as i32).topology_request(request.clone()));
        let mut times = Vec::new();
        for _ in 0..REPEATS {
            let before = self.running.clone();
            self.driver.busy = Duration::ZERO;
            let number = self.submit(manifest.clone())?;
            self.run_until_idle()?;
            times.push(self.driver.busy.as_secs_f64() * 1e3);
            let evicted = before.difference(&self.running).count();
            ensure!(self.running.remove(&number), "{pods} pods with {request} are not admitted");
            ensure!(
                evicted == victims,
                "{evicted} Workloads were evicted, and {victims} are enough"
            );
            self.driver.remove(number);
            self.run_until_idle()?;
            ensure!(self.running == before, "the evicted Workloads do not run again");
        }
        Ok(median(&times))
    }

    fn submit(&mut self, manifest: Value) -> Result<usize> {
        let number = self.manifests.len();
        self.driver.store(number, typed(manifest.clone())?);
        self.manifests.push(manifest);
        Ok(number)
    }

    fn run_until_idle(&mut self) -> Result<()> {
        while let wanted @ [_, ..] = &self.driver.decide()[..] {
            for (number, status) in wanted {
                match status.admission {
                    Some(_) => self.running.insert(*number),
                    None => self.running.remove(number),
                };
                let workload = sluice_crds::Workload {
                    status: Some((**status).clone()),
                    ..typed(self.manifests[*number].clone())?
                };
                self.driver.store(*number, workload);
            }
        }
        Ok(())
    }
}
