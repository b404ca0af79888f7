//! Watches the bound pods, and carries out their next steps.

use std::collections::HashMap;
use std::fmt::Debug;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ObjectMeta, PartialObjectMeta, Patch, PatchParams, Preconditions};
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::RUN_FOR;
use super::lifecycle::{Step, next_step};

const TICK: Duration = Duration::from_millis(25);
const RETRY: Duration = Duration::from_millis(250);
const CONCURRENT_WRITES: usize = 16;
/// Enough for a pod, its Job or ReplicaSet, and their CronJob or Deployment.
const OWNER_DEPTH: usize = 3;

type Watches = FuturesUnordered<BoxFuture<'static, ()>>;
/// Finds an object's metadata in the cache of one kind, by namespace and name.
type Lookup = Box<dyn Fn(&str, &str) -> Option<ObjectMeta> + Send + Sync>;

struct Kubelet {
    client: Client,
    pods: Store<Pod>,
    owners: HashMap<String, Lookup>,
    /// By pod UID.
    progress: HashMap<String, Progress>,
}

struct Progress {
    /// When the pod started or was deleted. The API's own timestamps are whole seconds.
    since: Instant,
    deleted: bool,
    /// The version that has been acted on, and that the cache may show for a little longer.
    handled: Option<String>,
}

pub(super) async fn run(client: Client) {
    let mut watches = Watches::new();
    let bound = watcher::Config::default().fields("spec.nodeName!=");
    let pods = watch_cache(&client, bound, &mut watches);
    let owners = HashMap::from([
        owner::<Job>(&client, &mut watches),
        owner::<CronJob>(&client, &mut watches),
        owner::<StatefulSet>(&client, &mut watches),
        owner::<ReplicaSet>(&client, &mut watches),
        owner::<Deployment>(&client, &mut watches),
    ]);
    let mut kubelet = Kubelet { client, pods, owners, progress: HashMap::new() };
    let simulate = async {
        loop {
            let pause = if kubelet.advance().await { TICK } else { RETRY };
            tokio::time::sleep(pause).await;
        }
    };
    tokio::join!(watches.count(), simulate);
}

impl Kubelet {
    /// Takes every step that is due, and says whether all of them succeeded.
    async fn advance(&mut self) -> bool {
        let mut known = std::mem::take(&mut self.progress);
        let mut writes = Vec::new();
        for pod in self.pods.state() {
            let uid = pod.uid().unwrap_or_default();
            let deleted = pod.metadata.deletion_timestamp.is_some();
            let progress = known.remove(&uid).filter(|progress| progress.deleted == deleted);
            let progress =
                progress.unwrap_or(Progress { since: Instant::now(), deleted, handled: None });
            if progress.handled != pod.metadata.resource_version
                && let Some(step) =
                    next_step(&pod, self.run_for(&pod).as_deref(), progress.since.elapsed())
            {
                let (client, uid) = (self.client.clone(), uid.clone());
                writes.push(async move {
                    take(client, &pod, step).await.map(|()| (uid, pod.resource_version()))
                });
            }
            self.progress.insert(uid, progress);
        }

        let mut outcomes = stream::iter(writes).buffer_unordered(CONCURRENT_WRITES);
        let mut all_taken = true;
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Ok((uid, version)) => {
                    self.progress.entry(uid).and_modify(|progress| progress.handled = version);
                }
                // The pod has changed or gone, or the API server is away. The next pass knows which.
                Err(_) => all_taken = false,
            }
        }
        all_taken
    }

    fn run_for(&self, pod: &Pod) -> Option<String> {
        let own = pod.annotations().get(RUN_FOR).cloned();
        own.or_else(|| {
            std::iter::successors(self.controller_of(&pod.metadata), |meta| {
                self.controller_of(meta)
            })
            .take(OWNER_DEPTH)
            .find_map(|meta| meta.annotations?.remove(RUN_FOR))
        })
    }

    fn controller_of(&self, meta: &ObjectMeta) -> Option<ObjectMeta> {
        let mut references = meta.owner_references.iter().flatten();
        let reference = references.find(|reference| reference.controller == Some(true))?;
        let owner = self.owners.get(&reference.kind)?(meta.namespace.as_ref()?, &reference.name)?;
        (owner.uid.as_ref() == Some(&reference.uid)).then_some(owner)
    }
}

async fn take(client: Client, pod: &Pod, step: Step) -> kube::Result<()> {
    let pods = Api::<Pod>::namespaced(client, &pod.namespace().unwrap_or_default());
    match step {
        Step::Report(state) => {
            let patch = Patch::Strategic(json!({
                "metadata": {"resourceVersion": pod.resource_version()},
                "status": state.status(pod, jiff::Timestamp::now()),
            }));
            pods.patch_status(&pod.name_any(), &PatchParams::default(), &patch).await.map(drop)
        }
        Step::Remove => {
            let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
            let at_once = DeleteParams::default().grace_period(0).preconditions(same_pod);
            pods.delete(&pod.name_any(), &at_once).await.map(drop)
        }
    }
}

fn owner<K>(client: &Client, watches: &mut Watches) -> (String, Lookup)
where
    K: Resource<DynamicType = ()> + Clone + Debug + Send + Sync + 'static,
{
    let store: Store<PartialObjectMeta<K>> =
        watch_cache(client, watcher::Config::default(), watches);
    let lookup = move |namespace: &str, name: &str| {
        let key = reflector::ObjectRef::new(name).within(namespace);
        Some(store.get(&key)?.metadata.clone())
    };
    (K::kind(&()).into_owned(), Box::new(lookup))
}

/// A cache that stays current for as long as `watches` is polled.
fn watch_cache<K>(client: &Client, config: watcher::Config, watches: &mut Watches) -> Store<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let watch = watcher(Api::<K>::all(client.clone()), config)
        .modify(|object| object.meta_mut().managed_fields = None)
        .reflect(writer)
        .for_each(async |event| {
            if event.is_err() {
                tokio::time::sleep(RETRY).await;
            }
        });
    watches.push(watch.boxed());
    store
}
