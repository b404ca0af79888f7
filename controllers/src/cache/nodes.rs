//! Nodes and the pods on them, which are followed only while a flavor has a topology.

use k8s_openapi::api::core::v1::Node;
use sluice_engine::ObjectKey;

use super::Cache;
use crate::kinds::PodObject;
use crate::model::Task;

impl Cache {
    /// Returns whether nodes are needed, if that has changed. The caller must then list the nodes, list the pods
    /// again, and call [`Cache::set_nodes_listed`].
    pub fn take_need_for_nodes(&mut self) -> Option<bool> {
        let is_needed = self.engine.needs_nodes();
        (std::mem::replace(&mut self.follows_nodes, is_needed) != is_needed).then(|| {
            self.engine.forget_nodes();
            is_needed
        })
    }

    pub fn set_nodes_listed(&mut self) {
        self.engine.set_nodes_listed();
    }

    pub(super) fn set_node(&mut self, key: ObjectKey, node: Option<Node>) {
        if self.follows_nodes {
            self.engine.set_node(&key.name, node.as_ref());
        }
    }

    pub(super) fn set_pod_on_node(&mut self, key: &ObjectKey, pod: Option<&PodObject>) {
        if self.follows_nodes {
            self.engine.set_node_pod(key, pod.and_then(PodObject::on_node));
        }
    }

    /// Queues a reconcile of the pods that take their places from the Workload, if there are any.
    pub(super) fn enqueue_places(&mut self, workload: &ObjectKey) {
        let record = self.pods.any_takes_place().then(|| self.engine.workload(workload)).flatten();
        if let Some(first) =
            record.map(|it| it.first_slice()).filter(|it| self.pods.placed_by(it).next().is_some())
        {
            self.work_queue.add(Task::Places(first));
        }
    }
}
