//! Fills the cache by hand, in place of the watches.

use jiff::Timestamp;
use serde_json::Value;
use sluice_engine::{Counting, Engine, ObjectKey};

use super::{Cache, Feed};

impl Cache {
    /// The error names the field that does not decode.
    pub fn insert(&mut self, feed: &Feed, json: &Value) -> Result<(), String> {
        let decoded = feed.decode(&serde_json::to_string(json).unwrap_or_default())?;
        self.apply(feed, decoded.key, decoded.change, &mut |_, _, _| {});
        Ok(())
    }

    /// The engine after it has decided. It charges what the ClusterQueues report beyond the Workloads given.
    pub fn into_engine(mut self, has_every_workload: bool, now: Timestamp) -> Engine {
        self.engine.set_time(now);
        self.price_devices();
        self.engine.begin_counting(Counting::ForBudgets);
        let mut queues = Vec::from_iter(&self.objects.cluster_queues);
        queues.sort_by_key(|(name, _)| *name);
        queues.iter().for_each(|(_, it)| self.engine.charge_unseen(it, has_every_workload));
        self.engine.schedule(now);
        self.engine
    }

    pub(crate) fn engine_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }

    pub(crate) fn is_simulated(&self) -> bool {
        self.is_simulated
    }

    pub(crate) fn set_simulated(&mut self, is_simulated: bool) {
        self.is_simulated = is_simulated;
    }

    /// Charges a pod as if the API server had applied its LimitRanges and RuntimeClass.
    pub(crate) fn assume_pod_defaults(&mut self, key: &ObjectKey) -> Option<()> {
        self.price_devices();
        let pod = self.pods.get_mut(key)?;
        pod.devices = None;
        pod.requests = self.engine.estimate(&key.namespace, pod.shape()?)?;
        Some(())
    }
}
