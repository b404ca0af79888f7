//! The warnings that the operator would give for stored objects: the same reconcile, with no writes.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use sluice_crds::config::Framework;

use crate::cache::{Cache, Feed, Reader};
use crate::kinds::Config;
use crate::reconcile::{self, owners};
use crate::scope::{InvalidSelector, SPARK_ROLE_LABEL, managed_namespaces};

/// A diagnosis must be given the objects of all of its [`feeds`](Self::feeds), or it takes them for missing.
pub struct Diagnosis {
    cache: Cache,
}

impl Diagnosis {
    pub fn new(config: &Config) -> Result<Self, InvalidSelector> {
        // The caller may not have the operator's real settings, and a kind that seems to be off would cause a warning.
        let config = config.with_frameworks([
            Framework::JOB,
            Framework::POD,
            Framework::DEPLOYMENT,
            Framework::STATEFUL_SET,
        ]);
        let managed = managed_namespaces(&config)?;
        let mut cache = Cache::new(Arc::new(config), managed);
        cache.set_listed();
        Ok(Self { cache })
    }

    pub fn feeds(&self) -> Vec<Arc<Feed>> {
        let all = Feed::all(self.cache.config()).into_iter();
        all.filter(|feed| matches!(feed.reader, Reader::Owners | Reader::Both)).collect()
    }

    /// An object that does not decode is passed over, as the operator does. So is a Spark
    /// application, whose size is in objects that only the operator reads.
    pub fn add(&mut self, feed: &Feed, object: &Value) {
        if feed.kind.name != "Pod" || object["metadata"]["labels"][SPARK_ROLE_LABEL].is_null() {
            self.cache.insert(feed, object).ok();
        }
    }

    /// The warnings' messages, by the UID of the object that each is about.
    pub fn warnings(mut self, now: Timestamp) -> HashMap<String, String> {
        self.cache.set_time(now);
        reconcile::decide(&mut self.cache);
        let all =
            self.cache.owner_keys().flat_map(|owner| owners::plan(&self.cache, &owner).warnings);
        all.map(|(uid, (_, event))| (uid.to_string(), event.message)).collect()
    }
}
