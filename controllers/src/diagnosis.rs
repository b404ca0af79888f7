//! The warnings that the operator would give for stored objects: the same reconcile, with no writes.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use sluice_crds::config::{Configuration, DEFAULT_NAMESPACE};

use crate::InvalidSelector;
use crate::cache::{Cache, Feed};
use crate::kinds::WorkKind;
use crate::reconcile::{self, owners};
use crate::scope::SPARK_ROLE_LABEL;

/// A diagnosis must be given every object that a namespace's work depends on, or it takes that object for missing.
pub struct Diagnosis {
    cache: Cache,
}

impl Diagnosis {
    pub fn new(mut config: Configuration) -> Result<Self, InvalidSelector> {
        // The caller may not have the operator's real settings, and a kind that seems to be off would cause a warning.
        let kinds = WorkKind::all().iter().filter(|it| it.is_supported() && !it.is_custom());
        config.integrations.frameworks.extend(kinds.map(|it| it.framework));
        let own = config.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        let managed = config.managed_namespaces(own).try_into()?;
        let mut cache = Cache::new(Arc::new(config), managed);
        cache.set_listed();
        Ok(Self { cache })
    }

    /// An object that does not decode is passed over, as the operator does. So is a Spark
    /// application, whose size is in objects that only the operator reads.
    pub fn add(&mut self, kind: &str, object: &Value) {
        let is_of_spark =
            kind == "Pod" && object["metadata"]["labels"].get(SPARK_ROLE_LABEL).is_some();
        let feed = Feed::all(self.cache.config()).find(|feed| feed.kind.name == kind);
        if let Some(feed) = feed.filter(|_| !is_of_spark) {
            self.cache.insert(feed, object).ok();
        }
    }

    /// The warnings' messages, by the UID of the object that each is about.
    pub fn warnings(mut self, now: Timestamp) -> HashMap<String, String> {
        self.cache.set_time(now);
        reconcile::decide(&mut self.cache);
        let all =
            self.cache.owner_keys().flat_map(|owner| owners::plan(&self.cache, owner).warnings);
        all.map(|(uid, (_, event))| (uid.to_string(), event.message)).collect()
    }
}
