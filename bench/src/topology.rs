//! Nodes in racks, and racks in blocks.

use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::harness::{RACK, host, racks};

pub(crate) const BLOCK: &str = "example.com/block";

pub(crate) fn blocks() -> Value {
    let levels = [BLOCK, RACK, keys::HOSTNAME].map(|level| json!({"nodeLabel": level}));
    racks().spec(json!({"levels": levels})).into()
}

pub(crate) fn node_name(number: usize) -> String {
    format!("gpu-node-{number}")
}

/// With as many labels and images as a cloud's node has, since the operator must read past them.
pub(crate) fn node(number: usize, rack: usize, block: usize, allocatable: Value) -> Value {
    let node = host(&node_name(number), &format!("rack-{rack}"), allocatable);
    let node = (0..20).fold(node, |node, n| node.label(&format!("example.com/label-{n}"), "value"));
    let image = |n| json!({"names": [format!("example.com/team/image-{n}@sha256:{n:064}")], "sizeBytes": n});
    let status = json!({"status": {"images": Vec::from_iter((0..20).map(image))}});
    node.label(BLOCK, &format!("block-{block}")).merge(status).into()
}
