//! Fills the cache by hand, in place of the watches.

use serde::Deserialize;
use serde_json::{Result, Value};
use sluice_engine::ObjectKey;

use super::{Cache, Feed};
use crate::kinds::{Job, OwnerRecord, StatefulSet};
use crate::model::{OwnerKey, OwnerKind};

impl Cache {
    /// The error names the field that does not decode.
    pub(crate) fn insert(&mut self, feed: &Feed, json: &Value) -> std::result::Result<(), String> {
        let decoded = feed.decode(&json.to_string())?;
        self.apply(feed, decoded.key, decoded.change, &mut |_, _, _| {});
        Ok(())
    }

    /// Returns the owner under which the object is filed, unless it is of no concern.
    pub(crate) fn insert_work(
        &mut self,
        kind: OwnerKind,
        key: ObjectKey,
        json: &Value,
    ) -> Result<Option<OwnerKey>> {
        let record = match kind {
            OwnerKind::Job => {
                OwnerRecord::Job(Job::new(Deserialize::deserialize(json)?, &self.config))
            }
            OwnerKind::StatefulSet => OwnerRecord::StatefulSet(StatefulSet::new(
                Deserialize::deserialize(json)?,
                &self.config,
            )),
            OwnerKind::Pod | OwnerKind::Group => {
                self.set_pod(key.clone(), Deserialize::deserialize(json)?);
                return Ok(self.pods.get_mut(&key).map(|pod| pod.owner.clone()));
            }
        };
        let owner = record.wants_queue().then_some(OwnerKey { kind, key });
        self.owners.extend(owner.clone().zip(Some(record)));
        Ok(owner)
    }

    pub(crate) fn forget_work(&mut self, owner: &OwnerKey) {
        self.owners.remove(owner);
        let pods: Vec<_> = self.pods.of(owner).map(|pod| pod.object().key.clone()).collect();
        pods.into_iter().for_each(|key| self.set_pod(key, None));
        self.work_queue = Default::default();
        self.charges.stale.clear();
    }
}
