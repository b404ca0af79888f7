//! Status and finalizers of the objects that an administrator sets up.

use kube::core::ObjectMeta;
use sluice_crds::keys;
use sluice_engine::{ObjectKey, Urgency};

use crate::cache::Cache;
use crate::model::Write;
use crate::model::object::ObjectRef;
use crate::scope::DEFAULT_QUEUE;

pub(super) fn cluster_queue(cache: &Cache, name: &str) -> Option<Write> {
    let queue = cache.objects().cluster_queues.get(name)?;
    reconcile_finalizer(queue, || cache.engine().is_cluster_queue_in_use(name))
        .or_else(|| status(queue, &queue.status, cache.engine().cluster_queue_status(queue)?))
}

pub(super) fn policy(cache: &Cache, name: &str) -> Option<Write> {
    let policy = cache.objects().policies.get(name)?;
    status(policy, &policy.status, cache.engine().queue_policy_status(policy)?)
}

pub(super) fn local_queue(cache: &Cache, key: &ObjectKey) -> Option<Write> {
    let queue = cache.objects().local_queues.get(key)?;
    // Going by the stored condition keeps a queue that is in use from flapping at each restart.
    let mut conditions = queue.status.iter().flat_map(|status| &status.conditions);
    let was_active = conditions.any(|it| it.type_ == keys::ACTIVE && it.status == "True");
    let awaits_webhook =
        &*key.name == DEFAULT_QUEUE && !was_active && !cache.is_defaulted(&key.namespace);
    let unready = awaits_webhook.then_some("the webhook for this namespace is being registered");
    status(queue, &queue.status, cache.engine().local_queue_status(queue, unready)?)
}

pub(super) fn flavor(cache: &Cache, name: &str) -> Option<Write> {
    let flavor = cache.objects().flavors.get(name)?;
    reconcile_finalizer(flavor, || cache.engine().is_flavor_in_use(name))
}

pub(super) fn admission_check(cache: &Cache, name: &str) -> Option<Write> {
    let check = cache.objects().admission_checks.get(name)?;
    reconcile_finalizer(check, || cache.engine().is_admission_check_in_use(name))
        .or_else(|| status(check, &check.status, super::provisioning::check_status(cache, name)?))
}

pub(super) fn topology(cache: &Cache, name: &str) -> Option<Write> {
    let flavors = &cache.objects().flavors;
    let is_in_use = || flavors.values().any(|it| it.spec.topology_name.as_deref() == Some(name));
    reconcile_finalizer(cache.objects().topologies.get(name)?, is_in_use)
}

pub(super) fn cohort(cache: &Cache, name: &str) -> Option<Write> {
    let cohort = cache.objects().cohorts.get(name)?;
    let stored = Some(cohort.status.clone().unwrap_or_default());
    status(cohort, &stored, cache.engine().cohort_status(cohort))
}

/// Keeps the finalizer on an object until it is being deleted and is no longer in use.
pub(super) fn reconcile_finalizer<K: k8s_openapi::Metadata<Ty = ObjectMeta>>(
    object: &K,
    is_in_use: impl Fn() -> bool,
) -> Option<Write> {
    let metadata = object.metadata();
    let is_deleting = metadata.deletion_timestamp.is_some();
    if is_deleting && is_in_use() {
        return None;
    }
    let stored = metadata.finalizers.as_deref().unwrap_or_default();
    Write::finalizer(ObjectRef::of(object), stored, keys::RESOURCE_IN_USE, !is_deleting)
}

fn status<K, S>(object: &K, stored: &Option<S>, wanted: S) -> Option<Write>
where
    K: k8s_openapi::Metadata<Ty = ObjectMeta>,
    S: PartialEq + serde::Serialize,
{
    (stored.as_ref() != Some(&wanted))
        .then(|| Write::status(ObjectRef::of(object), stored, &wanted, Urgency::Background))
}
