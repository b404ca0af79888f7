//! Topology-aware scheduling. A test named `tN_` is a failure that Kueue's users have reported.

mod failures;
mod growth;
mod placement;
mod preemption;
mod room;

use serde_json::Value;

use super::fixture::*;

/// The queue `a` has ample quota in the one flavor, and may preempt lower priorities.
fn cluster(nodes: impl IntoIterator<Item = Object>) -> Cluster {
    with_gates(json!({}), nodes)
}

fn with_gates(gates: Value, nodes: impl IntoIterator<Item = Object>) -> Cluster {
    let setup = [
        topology("default", &[BLOCK, RACK, HOST]),
        topology_flavor("default", "default"),
        queue("a", 1000).preempts("LowerPriority"),
    ];
    Cluster::configured(json!({"featureGates": gates}), setup.into_iter().chain(nodes))
}

fn nodes(sizes: &[(&str, i64)]) -> Vec<Object> {
    sizes.iter().map(|(path, cpu)| node(path, *cpu)).collect()
}

fn required(level: &str) -> Value {
    json!({"required": level})
}

fn sliced(mut request: Value, level: &str, size: i32) -> Value {
    (request["podSetSliceRequiredTopology"], request["podSetSliceSize"]) =
        (json!(level), json!(size));
    request
}

/// Pods of one CPU each that ask for no topology.
fn pods(name: &str, count: i32) -> Object {
    job(name, "a", 1).count(count)
}

fn on_host(workload: Object, host: &str) -> Object {
    workload.pod(json!({"nodeSelector": {HOST: host}}))
}

/// A leader, and workers that need one rack with it.
fn with_leader(name: &str, leader: i64, workers: i32, cpu: i64) -> Object {
    let request = json!({"required": RACK, "podSetGroupName": "g"});
    workload(
        name,
        "a",
        json!([
            placed_set("leader", 1, leader, request.clone()),
            placed_set("workers", workers, cpu, request)
        ]),
    )
}
