//! The warnings that the operator would give for stored objects: the same reconcile, with no writes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use sluice_crds::config::{Configuration, DEFAULT_NAMESPACE, Framework};
use sluice_engine::ObjectKey;

use crate::InvalidSelector;
use crate::cache::{Cache, Feed};
use crate::model::{OwnerKey, OwnerKind};
use crate::reconcile::{owners, turn};

/// The label that Spark gives its pods.
const SPARK_ROLE: &str = "spark-role";

/// A diagnosis must be given every object that a namespace's work depends on, or it takes that object for missing.
pub struct Diagnosis {
    cache: Cache,
    owners: BTreeSet<OwnerKey>,
}

impl Diagnosis {
    pub fn new(mut config: Configuration) -> Result<Self, InvalidSelector> {
        // The caller may not have the operator's real settings, and a kind that seems to be off would cause a warning.
        let kinds =
            [Framework::JOB, Framework::POD, Framework::DEPLOYMENT, Framework::STATEFUL_SET];
        config.integrations.frameworks.extend(kinds);
        let own = config.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        let managed = config.managed_namespaces(own).try_into()?;
        Ok(Self { cache: Cache::new(Arc::new(config), managed), owners: BTreeSet::new() })
    }

    /// An object that does not decode is passed over, as the operator does. So is a Spark
    /// application, whose size is in objects that only the operator reads.
    pub fn add(&mut self, kind: &str, object: &Value) {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        let key = ObjectKey::new(text("namespace"), text("name"));
        let work = OwnerKind::watched(&self.cache.config).find(|it| it.api().name == kind);
        let workloads = (kind == "Workload").then(Feed::of_workloads);
        if let Some(feed) = Feed::of_admin_kind(kind).or(workloads) {
            self.cache.insert(feed, object).ok();
        } else if let Some(kind) = work
            && object["metadata"]["labels"].get(SPARK_ROLE).is_none()
        {
            self.owners.extend(self.cache.insert_work(kind, key, object).ok().flatten());
        }
    }

    /// The warnings' messages, by the UID of the object that each is about.
    pub fn warnings(mut self, now: Timestamp) -> HashMap<String, String> {
        self.cache.set_time(now);
        turn::decide(&mut self.cache);
        let all = self.owners.iter().flat_map(|owner| owners::plan(&self.cache, owner).warnings);
        all.map(|(uid, (_, event))| (uid.to_string(), event.message)).collect()
    }
}
