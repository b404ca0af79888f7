//! The owners that are objects of their own, other than pods.

use sluice_engine::ObjectKey;

use super::Cache;
use crate::kinds::{OwnerRecord, StatefulSet, StatefulSetObject};
use crate::model::{OwnerKey, OwnerKind};

impl Cache {
    pub(super) fn set_stateful_set(&mut self, key: ObjectKey, set: Option<StatefulSetObject>) {
        let set = set.map(|set| OwnerRecord::StatefulSet(StatefulSet::new(set, &self.config)));
        self.set_owner(OwnerKey { kind: OwnerKind::StatefulSet, key }, set);
    }

    pub(super) fn set_owner(&mut self, key: OwnerKey, record: Option<OwnerRecord>) {
        let object = record.as_ref().map(|record| record.object().clone());
        if self.owners.get(&key).map(OwnerRecord::object) == object.as_ref() {
            return;
        }
        let wants_queue = record.as_ref().is_some_and(OwnerRecord::wants_queue);
        // Pods that a StatefulSet made before it was queued may be filed as plain Pods.
        if key.kind == OwnerKind::StatefulSet
            && self.owners.get(&key).is_some_and(|old| old.wants_queue() != wants_queue)
        {
            self.enqueue_owners(|pod| {
                pod.namespace == key.key.namespace && pod.name.starts_with(&*key.key.name)
            });
        }
        if self.config.extensions.spark {
            self.spark.drivers.set_owner(&key, record.as_ref());
        }
        let prebuilt = record.as_ref().and_then(OwnerRecord::prebuilt);
        let links = self.links(&key);
        let old = match record {
            Some(record) => self.owners.insert(key.clone(), record),
            None => self.owners.remove(&key),
        };
        let old_prebuilt = old.as_ref().and_then(OwnerRecord::prebuilt);
        self.owners_by_prebuilt.update(&key, old_prebuilt, prebuilt);
        self.follow_ancestry(&key, links);
        let old_uid = old.as_ref().map(|old| &old.object().uid);
        let gone = old_uid.filter(|&old| object.as_ref().is_none_or(|new| new.uid != *old));
        self.enqueue_owner(key, gone);
    }
}
