//! Fills the cache by hand, in place of the watches.

use serde_json::Value;
use sluice_engine::Engine;

use super::{Cache, Feed};
use crate::model::OwnerKey;

impl Cache {
    /// The error names the field that does not decode.
    pub(crate) fn insert(&mut self, feed: &Feed, json: &Value) -> Result<(), String> {
        let decoded = feed.decode(&json.to_string())?;
        self.apply(feed, decoded.key, decoded.change, &mut |_, _, _| {});
        Ok(())
    }

    pub(crate) fn into_engine(self) -> Engine {
        self.engine
    }

    pub(crate) fn forget_work(&mut self, owner: &OwnerKey) {
        self.owners.remove(owner);
        let pods: Vec<_> = self.pods.of(owner).map(|pod| pod.object().key.clone()).collect();
        pods.into_iter().for_each(|key| self.set_pod(key, None));
        self.work_queue = Default::default();
        self.charges.stale.clear();
    }
}
