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
    let was_active = queue
        .status
        .iter()
        .flat_map(|status| &status.conditions)
        .any(|condition| condition.type_ == keys::ACTIVE && condition.status == "True");
    let awaits_webhook =
        &*key.name == DEFAULT_QUEUE && !was_active && !cache.is_defaulted(&key.namespace);
    let unready = awaits_webhook.then_some("the webhook for this namespace is being registered");
    status(queue, &queue.status, cache.engine().local_queue_status(queue, unready)?)
}

pub(super) fn flavor(cache: &Cache, name: &str) -> Option<Write> {
    reconcile_finalizer(cache.objects().flavors.get(name)?, || {
        cache.engine().is_flavor_in_use(name)
    })
}

pub(super) fn admission_check(cache: &Cache, name: &str) -> Option<Write> {
    reconcile_finalizer(cache.objects().admission_checks.get(name)?, || {
        cache.engine().is_admission_check_in_use(name)
    })
}

pub(super) fn topology(cache: &Cache, name: &str) -> Option<Write> {
    let is_in_use = || {
        cache
            .objects()
            .flavors
            .values()
            .any(|flavor| flavor.spec.topology_name.as_deref() == Some(name))
    };
    reconcile_finalizer(cache.objects().topologies.get(name)?, is_in_use)
}

pub(super) fn cohort(cache: &Cache, name: &str) -> Option<Write> {
    let cohort = cache.objects().cohorts.get(name)?;
    status(
        cohort,
        &Some(cohort.status.clone().unwrap_or_default()),
        cache.engine().cohort_status(cohort),
    )
}

/// Keeps the finalizer on an object until it is being deleted and is no longer in use.
fn reconcile_finalizer<K: k8s_openapi::Metadata<Ty = ObjectMeta>>(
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
