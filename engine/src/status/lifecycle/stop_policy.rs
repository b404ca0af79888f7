//! What stopping or deleting a queue does to the Workloads that hold quota in it.

use sluice_crds::{StopPolicy, keys};

use super::Draft;
use crate::model::{QueueId, Wait};

pub(super) const CLUSTER_QUEUE_STOPPED: &str = "ClusterQueueStopped";
pub(super) const LOCAL_QUEUE_STOPPED: &str = "LocalQueueStopped";

impl Draft<'_> {
    pub(super) fn apply_stop_policies(&mut self, queue: QueueId) {
        let [local, cluster] = self.catalog.stop_policies(self.entry.local_queue, queue);
        let queue = &self.catalog.queues[queue];
        if self.is_true(keys::ADMITTED) {
            if local == Some(StopPolicy::HoldAndDrain) {
                self.evict(LOCAL_QUEUE_STOPPED, "", "The LocalQueue is stopped");
            } else if cluster == Some(StopPolicy::HoldAndDrain) {
                self.evict(CLUSTER_QUEUE_STOPPED, "", "The ClusterQueue is stopped");
            }
            return;
        }
        // Nothing has started under this reservation, so it can simply be taken back.
        let is_closed = cluster != Some(StopPolicy::None)
            || queue.config.as_ref().is_some_and(|config| config.deleting);
        let wait = match local {
            None => Some(Wait::NoLocalQueue(self.record.queue_name.clone())),
            Some(StopPolicy::None) => queue.inactive_wait().filter(|_| is_closed),
            Some(_) => Some(Wait::LocalQueueStopped(self.record.queue_name.clone())),
        };
        if let Some(wait) = wait {
            self.unreserve(wait.reason(), &wait.message(&self.catalog.names));
        }
    }
}
