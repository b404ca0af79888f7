//! Fills the cache by hand, in place of the watches.

use jiff::Timestamp;
use serde_json::Value;
use sluice_crds::QueuePolicy;
use sluice_engine::{Counting, Engine, Name, ObjectKey};

use super::{Cache, Feed};

impl Cache {
    /// The error names the field that does not decode.
    pub fn insert(&mut self, feed: &Feed, json: &Value) -> Result<(), String> {
        let decoded = feed.decode(&serde_json::to_string(json).unwrap_or_default())?;
        self.apply(feed, decoded.key, decoded.change, &mut |_, _, _| {});
        Ok(())
    }

    /// A copy of the engine that has decided. It charges what the ClusterQueues report beyond the Workloads given.
    pub fn decided_engine(&mut self, has_every_workload: bool, now: Timestamp) -> Engine {
        self.engine.set_time(now);
        self.price_devices();
        self.stand_by();
        let mut engine = self.engine.clone();
        engine.begin_counting(Counting::ForBudgets);
        let mut queues = Vec::from_iter(&self.objects.cluster_queues);
        queues.sort_by_key(|(name, _)| *name);
        queues.iter().for_each(|(_, it)| engine.charge_unseen(it, has_every_workload));
        engine.schedule(now);
        engine
    }

    pub fn policies(&self) -> impl Iterator<Item = (&Name, &QueuePolicy)> {
        self.objects.policies.iter()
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
