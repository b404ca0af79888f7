//! Connects each watched kind to the cache.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{LimitRange, Namespace};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use kube::Client;
use kube::core::ObjectMeta;
use serde::Deserialize;
use sluice_crds::config::Framework;
use sluice_crds::{
    AdmissionCheck, ClusterQueue, Cohort, LocalQueue, QueuePolicy, ResourceFlavor, Topology,
    Workload, WorkloadPriorityClass, WorkloadSpec, WorkloadStatus,
};
use sluice_engine::ObjectKey;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;

use super::Cache;
use crate::connection::ApiServer;
use crate::metadata::LeanMeta;
use crate::object::{Kind, ObjectRef};
use crate::owners::{
    Job, JobObject, OwnerKey, OwnerKind, OwnerRecord, StatefulSet, StatefulSetObject,
};
use crate::watch::{Budget, Watch, WatchEvent, Watched};

/// One watch event, ready to be applied.
pub(crate) type Update = Box<dyn FnOnce(&mut Cache) + Send>;

/// A full channel only makes the watches read slower.
const CHANNEL_CAPACITY: usize = 128;
/// The limit on the JSON text of the objects in the channel. Decoded, they take some fifteen times as much.
const CHANNEL_BYTES: u32 = 512 << 10;

/// A Workload as it is watched.
#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = Workload)]
struct WorkloadObject {
    #[serde(with = "LeanMeta")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: WorkloadSpec,
    status: Option<WorkloadStatus>,
}

struct Watches<'a> {
    client: &'a Client,
    server: &'a ApiServer,
    budget: Budget,
    updates: mpsc::Sender<Update>,
    tasks: JoinSet<()>,
    relists: Vec<Arc<Notify>>,
}

/// Starts every watch. They end when the returned set is dropped.
pub(crate) fn spawn_watches(
    cache: &mut Cache,
    client: &Client,
    server: &ApiServer,
) -> (mpsc::Receiver<Update>, JoinSet<()>) {
    let (updates, receiver) = mpsc::channel(CHANNEL_CAPACITY);
    let (budget, tasks) = (Budget::new(CHANNEL_BYTES), JoinSet::new());
    let mut watches = Watches { client, server, budget, updates, tasks, relists: Vec::new() };
    watches.add_as(Kind::of::<Workload>(), |cache, key, object: Option<WorkloadObject>| {
        let workload = object.map(|WorkloadObject { metadata, spec, status }| Workload {
            metadata,
            spec,
            status,
        });
        cache.set_workload(key, workload);
    });
    watches.add::<ClusterQueue>(Cache::set_cluster_queue);
    watches.add::<LocalQueue>(Cache::set_local_queue);
    watches.add::<QueuePolicy>(Cache::set_policy);
    watches.add::<Cohort>(Cache::set_cohort);
    watches.add::<ResourceFlavor>(Cache::set_flavor);
    watches.add::<WorkloadPriorityClass>(Cache::set_workload_priority_class);
    watches.add::<AdmissionCheck>(Cache::set_admission_check);
    watches.add::<Topology>(Cache::set_topology);
    watches.add::<PriorityClass>(Cache::set_priority_class);
    watches.add::<Namespace>(Cache::set_namespace);
    watches
        .add::<LimitRange>(|cache, key, range| cache.engine.set_limit_range(&key, range.as_ref()));
    watches.add::<RuntimeClass>(|cache, key, class| {
        cache.engine.set_runtime_class(&key.name, class.as_ref())
    });
    if cache.config.integrations.has(Framework::DEPLOYMENT) {
        watches.add_as(Kind::of::<Deployment>(), Cache::set_deployment);
    }
    for kind in OwnerKind::watched(&cache.config) {
        match kind {
            OwnerKind::Job => watches.add_as(kind.api(), |cache, key, job: Option<JobObject>| {
                let job = job.map(|job| OwnerRecord::Job(Job::new(job, &cache.config)));
                cache.set_owner(OwnerKey { kind: OwnerKind::Job, key }, job);
            }),
            OwnerKind::StatefulSet => {
                watches.add_as(kind.api(), |cache, key, set: Option<StatefulSetObject>| {
                    let set = set
                        .map(|set| OwnerRecord::StatefulSet(StatefulSet::new(set, &cache.config)));
                    cache.set_owner(OwnerKey { kind: OwnerKind::StatefulSet, key }, set);
                })
            }
            OwnerKind::Pod | OwnerKind::Group => watches.add_as(kind.api(), Cache::set_pod),
        }
    }
    (cache.pending_lists, cache.relists) = (watches.tasks.len(), watches.relists);
    (receiver, watches.tasks)
}

impl Watches<'_> {
    fn add<K: Watched + k8s_openapi::Resource>(
        &mut self,
        set: fn(&mut Cache, ObjectKey, Option<K>),
    ) {
        self.add_as(Kind::of::<K>(), set);
    }

    fn add_as<K: Watched>(
        &mut self,
        kind: &'static Kind,
        set: fn(&mut Cache, ObjectKey, Option<K>),
    ) {
        let mut watch = Watch::<K>::new(self.client.clone(), self.server, self.budget.clone());
        // Any kind would do as the heartbeat. RuntimeClass seldom changes, and is always there.
        if kind == Kind::of::<RuntimeClass>() {
            watch.use_as_heartbeat();
        }
        let (updates, relist) = (self.updates.clone(), Arc::new(Notify::new()));
        // These kinds show what a leader has admitted, and what it has started.
        if [Kind::of::<Workload>(), OwnerKind::Job.api(), OwnerKind::Pod.api()].contains(&kind) {
            self.relists.push(relist.clone());
        }
        self.tasks.spawn(async move {
            loop {
                let (seen, mut share) = tokio::select! {
                    seen = watch.next() => seen,
                    () = relist.notified() => {
                        watch.relist();
                        continue;
                    }
                };
                for seen in seen {
                    let share = share.take();
                    let update = move |cache: &mut Cache| {
                        cache.apply(kind, seen, set);
                        drop(share);
                    };
                    if updates.send(Box::new(update)).await.is_err() {
                        return;
                    }
                }
            }
        });
    }
}

impl Cache {
    /// Has the Workloads, Jobs and pods listed again. A standby's watches may be behind what the last
    /// leader wrote, and work that seems never to have started would give up its quota at once.
    pub(crate) fn relist(&mut self) {
        self.pending_relists = self.relists.len();
        self.relists.iter().for_each(|relist| relist.notify_one());
    }

    fn apply<K>(
        &mut self,
        kind: &'static Kind,
        seen: WatchEvent<K>,
        set: fn(&mut Self, ObjectKey, Option<K>),
    ) {
        match seen {
            WatchEvent::Object(key, object) => {
                self.forget_invalid(kind, &key);
                set(self, key, object);
            }
            WatchEvent::Undecodable(metadata, why) => {
                self.set_undecodable(ObjectRef::new(kind, &metadata), &metadata, &why)
            }
            WatchEvent::Listed => self.pending_lists -= 1,
            WatchEvent::Relisted => self.pending_relists -= 1,
        }
    }

    fn set_owner(&mut self, key: OwnerKey, record: Option<OwnerRecord>) {
        let object = record.as_ref().map(|record| record.object().clone());
        if self.owners.get(&key).map(OwnerRecord::object) == object.as_ref() {
            return;
        }
        let wants_queue =
            |record: Option<&OwnerRecord>| record.is_some_and(OwnerRecord::wants_queue);
        // Pods that a StatefulSet made before it was queued may be filed as plain Pods.
        if key.kind == OwnerKind::StatefulSet
            && self.owners.contains_key(&key)
            && wants_queue(record.as_ref()) != wants_queue(self.owners.get(&key))
        {
            self.enqueue_owners(|pod| {
                pod.namespace == key.key.namespace && pod.name.starts_with(&*key.key.name)
            });
        }
        self.spark.drivers.set_owner(&self.config, &key, record.as_ref());
        let prebuilt = record.as_ref().and_then(OwnerRecord::prebuilt);
        let old = match record {
            Some(record) => self.owners.insert(key.clone(), record),
            None => self.owners.remove(&key),
        };
        self.index_prebuilt(&key, old.as_ref().and_then(OwnerRecord::prebuilt), prebuilt);
        let gone = old
            .as_ref()
            .map(|old| &old.object().uid)
            .filter(|&old| object.as_ref().is_none_or(|new| new.uid != *old));
        self.enqueue_owner(key, gone);
    }
}
