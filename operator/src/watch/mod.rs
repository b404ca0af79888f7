//! Watches that survive any object, hold few of them at once, and report the deletions that a new
//! list reveals.

mod items;
mod source;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::mem;
use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use indexmap::IndexSet;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::ObjectMeta;
use kube::{Api, Client, Resource};
use serde::Deserialize;
use serde::de::IgnoredAny;
use sluice_controllers::cache::{Change, Feed};
use sluice_controllers::model::object::{Kind, key_of};
use sluice_engine::ObjectKey;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub use self::source::SourceEvent;
pub(crate) use self::source::{InstalledCrds, Source};
use crate::connection::ApiServer;

pub(crate) enum WatchEvent {
    Changed(ObjectKey, Change),
    Removed(ObjectKey),
    Undecodable(Box<ObjectMeta>, String),
    /// Every object of a list has been reported.
    Listed {
        is_served: bool,
    },
}

/// Bounds the objects that are decoded and not yet used, by the bytes of their text.
#[derive(Clone)]
pub(crate) struct Budget {
    free: Arc<Semaphore>,
    bytes: u32,
}

/// Part of a [`Budget`], until it is dropped.
pub(crate) type BudgetPermit = Option<OwnedSemaphorePermit>;

impl Budget {
    pub(crate) fn new(bytes: u32) -> Self {
        Self { free: Arc::new(Semaphore::new(bytes as usize)), bytes }
    }

    /// An object that is larger than the budget gets all of it.
    async fn take(&self, text: &str) -> BudgetPermit {
        let bytes = text.len().try_into().unwrap_or(u32::MAX).min(self.bytes);
        self.free.clone().acquire_many_owned(bytes).await.ok()
    }
}

/// Everything that happens to objects of one kind. Failures are logged and retried, without end.
pub(crate) struct Watch {
    pub(crate) feed: Arc<Feed>,
    source: Source,
    budget: Budget,
    inventory: Inventory,
}

impl Watch {
    pub(crate) fn new(
        feed: Arc<Feed>,
        client: Client,
        server: ApiServer,
        budget: Budget,
        crds: InstalledCrds,
    ) -> Self {
        let source = Source::all(client, &feed, server, crds);
        Self { feed, source, budget, inventory: Inventory::default() }
    }

    /// Starts again from a consistent list, which ends in [`WatchEvent::Listed`].
    pub(crate) fn relist(&mut self) {
        self.source.relist();
    }

    /// As [`Self::relist`], but what has been reported need not be again. A short list is the quicker way.
    pub(crate) fn catch_up(&mut self) {
        if self.inventory.present.len() > source::PAGE_SIZE as usize {
            self.source.catch_up();
        } else {
            self.source.relist();
        }
    }

    /// If the future is cancelled, [`Self::relist`] or [`Self::catch_up`] must follow.
    pub(crate) async fn next(&mut self) -> (Vec<WatchEvent>, BudgetPermit) {
        match self.source.next().await {
            SourceEvent::ListBegins => {
                self.inventory.begin_list();
                (Vec::new(), None)
            }
            SourceEvent::ListEnds => (self.inventory.end_list(self.source.is_served()), None),
            // Objects that cannot be listed may still exist, so those that are known stay.
            SourceEvent::Refused => {
                self.inventory.present.extend(self.inventory.unconfirmed.drain(..));
                (self.inventory.end_list(false), None)
            }
            // The end of a list sets the version again.
            SourceEvent::Listed(text) | SourceEvent::Changed(text) => {
                let share = self.budget.take(&text).await;
                let (seen, version) = self.inventory.add(&self.feed, &text);
                self.source.advance(version.as_deref());
                (vec![seen], share)
            }
            SourceEvent::Deleted(text) => {
                let metadata = ObjectMeta::from(PartialMeta::of(&text));
                self.source.advance(metadata.resource_version.as_deref());
                let key = key_of(&metadata);
                self.inventory.present.swap_remove(&key);
                (vec![WatchEvent::Removed(key)], None)
            }
        }
    }
}

/// Yields whenever the object of that name may have changed, once for changes that have piled up.
pub(crate) fn changes<K: Resource>(
    api: Api<K>,
    name: &str,
) -> impl Stream<Item = ()> + Send + use<K> {
    let path = api.resource_url().to_owned();
    let source = Source::one(api.into_client(), path, name);
    let each = stream::unfold(source, async |mut source| {
        loop {
            match source.next().await {
                SourceEvent::ListBegins | SourceEvent::Listed(_) => continue,
                SourceEvent::ListEnds | SourceEvent::Refused => {}
                SourceEvent::Changed(text) | SourceEvent::Deleted(text) => {
                    source.advance(PartialMeta::of(&text).resource_version.as_deref());
                }
            }
            return Some(((), source));
        }
    });
    each.ready_chunks(usize::from(u8::MAX)).map(drop)
}

/// Keeps what `keep` makes of each object of a cluster-scoped kind that need not be served, by name. `publish` is
/// shown all of it after each change, or `None` while the list is refused.
pub(crate) async fn follow_all<T>(
    client: Client,
    kind: &Kind,
    is_metadata_only: bool,
    keep: impl Fn(&str) -> T,
    publish: impl Fn(Option<&BTreeMap<String, T>>),
) -> Infallible {
    let (mut source, mut all) = (Source::optional(client, kind, is_metadata_only), BTreeMap::new());
    loop {
        let event = source.next().await;
        match &event {
            SourceEvent::ListBegins => all.clear(),
            SourceEvent::Listed(text) | SourceEvent::Changed(text) | SourceEvent::Deleted(text) => {
                let PartialMeta { name, resource_version, .. } = PartialMeta::of(text);
                source.advance(resource_version.as_deref());
                match event {
                    SourceEvent::Deleted(_) => all.remove(&name.unwrap_or_default()),
                    _ => all.insert(name.unwrap_or_default(), keep(text)),
                };
            }
            SourceEvent::ListEnds | SourceEvent::Refused => {}
        }
        match event {
            SourceEvent::ListBegins | SourceEvent::Listed(_) => {}
            SourceEvent::Refused => publish(None),
            _ => publish(Some(&all)),
        }
    }
}

/// The part of an object's metadata that decodes whatever else the object holds.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PartialMeta {
    name: Option<String>,
    namespace: Option<String>,
    pub(crate) uid: Option<String>,
    pub(crate) resource_version: Option<String>,
    finalizers: Option<Vec<String>>,
    deletion_timestamp: Option<IgnoredAny>,
}

impl PartialMeta {
    pub(crate) fn of(text: &str) -> Self {
        #[derive(Default, Deserialize)]
        struct Envelope {
            metadata: PartialMeta,
        }

        serde_json::from_str::<Envelope>(text).unwrap_or_default().metadata
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }
}

impl From<PartialMeta> for ObjectMeta {
    fn from(partial: PartialMeta) -> Self {
        Self {
            name: partial.name,
            namespace: partial.namespace,
            uid: partial.uid,
            resource_version: partial.resource_version,
            finalizers: partial.finalizers,
            deletion_timestamp: partial.deletion_timestamp.map(|_| Time(Timestamp::UNIX_EPOCH)),
            ..Self::default()
        }
    }
}

/// The objects known to exist, and the objects not yet seen again in the list under way.
#[derive(Default)]
struct Inventory {
    present: IndexSet<ObjectKey>,
    unconfirmed: IndexSet<ObjectKey>,
}

impl Inventory {
    fn begin_list(&mut self) {
        self.unconfirmed.extend(self.present.drain(..));
    }

    /// Returns the object's version too.
    fn add(&mut self, feed: &Feed, text: &str) -> (WatchEvent, Option<String>) {
        let (fresh, version, change) = match feed.decode(text) {
            Ok(decoded) => (decoded.key, decoded.version, Ok(decoded.change)),
            Err(why) => {
                let metadata = Box::new(ObjectMeta::from(PartialMeta::of(text)));
                (key_of(&metadata), metadata.resource_version.clone(), Err((metadata, why)))
            }
        };
        // Handing out the stored key lets every index share its strings.
        let stored =
            self.present.get(&fresh).cloned().or_else(|| self.unconfirmed.swap_take(&fresh));
        let key = stored.unwrap_or(fresh);
        self.present.insert(key.clone());
        match change {
            Ok(change) => (WatchEvent::Changed(key, change), version),
            Err((metadata, why)) => (WatchEvent::Undecodable(metadata, why), version),
        }
    }

    fn end_list(&mut self, is_served: bool) -> Vec<WatchEvent> {
        let gone = mem::take(&mut self.unconfirmed).into_iter().map(WatchEvent::Removed);
        gone.chain([WatchEvent::Listed { is_served }]).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn workloads() -> Arc<Feed> {
        Feed::all(&Default::default())
            .into_iter()
            .find(|feed| feed.kind.name == "Workload")
            .unwrap()
    }

    fn workload(name: &str, priority: serde_json::Value) -> String {
        let metadata =
            json!({"namespace": "team", "name": name, "creationTimestamp": "9999-12-31T23:59:59Z"});
        json!({"metadata": metadata, "spec": {"priority": priority}}).to_string()
    }

    #[test]
    fn an_undecodable_object_is_reported_with_its_field() {
        let (seen, _) = Inventory::default().add(&workloads(), &workload("bad", json!("high")));
        let WatchEvent::Undecodable(metadata, why) = &seen else { panic!("it was decoded") };
        assert_eq!(metadata.name.as_deref(), Some("bad"));
        assert!(why.starts_with("spec.priority"), "{why}");
    }

    #[test]
    fn an_object_missing_from_a_later_list_is_reported_gone() {
        let mut inventory = Inventory::default();
        let mut list = |names: &[&str]| {
            inventory.begin_list();
            for name in names {
                inventory.add(&workloads(), &workload(name, json!(1)));
            }
            inventory.end_list(true)
        };
        assert!(matches!(list(&["a", "b"])[..], [WatchEvent::Listed { .. }]));
        assert!(
            matches!(&list(&["a"])[..], [WatchEvent::Removed(key), WatchEvent::Listed { .. }] if &*key.name == "b")
        );
    }
}
