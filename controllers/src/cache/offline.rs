//! Fills the cache by hand, in place of the watches.

use k8s_openapi::api::core::v1::{LimitRange, Namespace};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use serde::Deserialize;
use serde_json::{Result, Value};
use sluice_crds::{
    AdmissionCheck, ClusterQueue, Cohort, LocalQueue, QueuePolicy, ResourceFlavor, Topology,
    WorkloadPriorityClass,
};
use sluice_engine::ObjectKey;

use super::Cache;
use crate::object::Kind;
use crate::owners::{Job, OwnerKey, OwnerKind, OwnerRecord, StatefulSet};

type Setter = fn(&mut Cache, ObjectKey, &Value) -> Result<()>;

macro_rules! setters {
    ($($kind:ty => $set:expr,)*) => {
        &[$((Kind::of::<$kind>(), |cache, key, json| {
            let set: fn(&mut Cache, ObjectKey, Option<$kind>) = $set;
            Deserialize::deserialize(json).map(|object| set(cache, key, object))
        }),)*]
    };
}

/// The kinds that an administrator sets up.
pub(crate) const ADMIN_KINDS: &[(&Kind, Setter)] = setters! {
    ClusterQueue => Cache::set_cluster_queue,
    LocalQueue => Cache::set_local_queue,
    QueuePolicy => Cache::set_policy,
    Cohort => Cache::set_cohort,
    ResourceFlavor => Cache::set_flavor,
    WorkloadPriorityClass => Cache::set_workload_priority_class,
    AdmissionCheck => Cache::set_admission_check,
    Topology => Cache::set_topology,
    PriorityClass => Cache::set_priority_class,
    Namespace => Cache::set_namespace,
    LimitRange => |cache, key, range| cache.engine.set_limit_range(&key, range.as_ref()),
    RuntimeClass => |cache, key, class| cache.engine.set_runtime_class(&key.name, class.as_ref()),
};

impl Cache {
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
