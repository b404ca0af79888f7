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
use crate::watch::{Budget, Seen, Watch, Watched};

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

struct Feeds<'a> {
    client: &'a Client,
    server: &'a ApiServer,
    budget: Budget,
    updates: mpsc::Sender<Update>,
    tasks: JoinSet<()>,
    relists: Vec<Arc<Notify>>,
}

/// Starts every watch. They end when the returned set is dropped.
pub(crate) fn spawn_feeds(
    cache: &mut Cache,
    client: &Client,
    server: &ApiServer,
) -> (mpsc::Receiver<Update>, JoinSet<()>) {
    let (updates, receiver) = mpsc::channel(CHANNEL_CAPACITY);
    let (budget, tasks) = (Budget::new(CHANNEL_BYTES), JoinSet::new());
    let mut feeds = Feeds { client, server, budget, updates, tasks, relists: Vec::new() };
    feeds.add_as(Kind::of::<Workload>(), |cache, key, object: Option<WorkloadObject>| {
        let workload = object.map(|WorkloadObject { metadata, spec, status }| Workload {
            metadata,
            spec,
            status,
        });
        cache.set_workload(key, workload);
    });
    feeds.add::<ClusterQueue>(Cache::set_cluster_queue);
    feeds.add::<LocalQueue>(Cache::set_local_queue);
    feeds.add::<QueuePolicy>(Cache::set_policy);
    feeds.add::<Cohort>(Cache::set_cohort);
    feeds.add::<ResourceFlavor>(Cache::set_flavor);
    feeds.add::<WorkloadPriorityClass>(Cache::set_workload_priority_class);
    feeds.add::<AdmissionCheck>(Cache::set_admission_check);
    feeds.add::<Topology>(Cache::set_topology);
    feeds.add::<PriorityClass>(Cache::set_priority_class);
    feeds.add::<Namespace>(Cache::set_namespace);
    feeds.add::<LimitRange>(|cache, key, range| cache.engine.set_limit_range(&key, range.as_ref()));
    feeds.add::<RuntimeClass>(|cache, key, class| {
        cache.engine.set_runtime_class(&key.name, class.as_ref())
    });
    if cache.config.integrations.has(Framework::DEPLOYMENT) {
        feeds.add_as(Kind::of::<Deployment>(), Cache::set_deployment);
    }
    for kind in OwnerKind::watched(&cache.config) {
        match kind {
            OwnerKind::Job => feeds.add_as(kind.api(), |cache, key, job: Option<JobObject>| {
                let job = job.map(|job| OwnerRecord::Job(Job::new(job, &cache.config)));
                cache.set_owner(OwnerKey { kind: OwnerKind::Job, key }, job);
            }),
            OwnerKind::StatefulSet => {
                feeds.add_as(kind.api(), |cache, key, set: Option<StatefulSetObject>| {
                    let set = set
                        .map(|set| OwnerRecord::StatefulSet(StatefulSet::new(set, &cache.config)));
                    cache.set_owner(OwnerKey { kind: OwnerKind::StatefulSet, key }, set);
                })
            }
            OwnerKind::Pod | OwnerKind::Group => feeds.add_as(kind.api(), Cache::set_pod),
        }
    }
    (cache.unlisted, cache.relists) = (feeds.tasks.len(), feeds.relists);
    (receiver, feeds.tasks)
}

impl Feeds<'_> {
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
        self.relisting = self.relists.len();
        self.relists.iter().for_each(|relist| relist.notify_one());
    }

    fn apply<K>(
        &mut self,
        kind: &'static Kind,
        seen: Seen<K>,
        set: fn(&mut Self, ObjectKey, Option<K>),
    ) {
        match seen {
            Seen::Object(key, object) => {
                self.forget_invalid(kind, &key);
                set(self, key, object);
            }
            Seen::Undecodable(metadata, why) => {
                self.set_undecodable(ObjectRef::new(kind, &metadata), &metadata, &why)
            }
            Seen::Listed => self.unlisted -= 1,
            Seen::Relisted => self.relisting -= 1,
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
            self.mark_owners(|pod| {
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
        self.mark_owner(key, gone);
    }
}
