//! The charge follows the real pods: until they are gone, and at their real size.

mod lifetime;
mod no_submitter;
mod orphans;
mod sizes;
mod spark;
mod work;

use crate::tests::harness::*;

/// A ClusterQueue and a LocalQueue in which only CPU is scarce. The flavor `default` must exist.
fn create_queue(cluster: &Cluster, name: &str, cpu: &str) -> Object {
    let queue = cluster_queue(name).cpu(cpu).quota("default", "memory", "1Ti");
    let queue = cluster.create(queue);
    cluster.create(local_queue(name, name));
    queue
}

fn set_quota(queue: &Object, cpu: &str) {
    let mut groups = queue.field("/spec/resourceGroups");
    groups[0]["flavors"][0]["resources"][0]["nominalQuota"] = cpu.into();
    queue.patch(json!({"spec": {"resourceGroups": groups}}))
}
