//! Fills the cache by hand, in place of the watches.

use serde_json::Value;
use sluice_engine::ObjectKey;

use super::{Cache, Feed};

impl Cache {
    /// The error names the field that does not decode.
    pub(crate) fn insert(&mut self, feed: &Feed, json: &Value) -> Result<(), String> {
        let decoded = feed.decode(&json.to_string())?;
        self.apply(feed, decoded.key, decoded.change, &mut |_, _, _| {});
        Ok(())
    }

    /// Charges a pod as if the API server had applied its LimitRanges and RuntimeClass.
    pub(crate) fn assume_pod_defaults(&mut self, key: &ObjectKey) -> Option<()> {
        let pod = self.pods.get_mut(key)?;
        pod.requests = self.engine.estimate(&key.namespace, pod.shape()?)?;
        Some(())
    }
}
