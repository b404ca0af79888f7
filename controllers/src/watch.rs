//! Watches that survive undecodable objects, and report deletions that a new list reveals.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt::Debug;
use std::mem;
use std::time::{Duration, Instant};

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, future};
use kube::core::ObjectMeta;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use sluice_engine::ObjectKey;
use tracing::warn;

use crate::object::key_of;

/// A page is decoded whole, which takes some 20 KiB for each object in it.
const PAGE_SIZE: u32 = 100;
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(5);

type Events<K> = BoxStream<'static, watcher::Result<watcher::Event<Lenient<K>>>>;

pub(crate) trait Watched:
    Resource<DynamicType = ()> + DeserializeOwned + Clone + Debug + Send + 'static
{
}

impl<K: Resource<DynamicType = ()> + DeserializeOwned + Clone + Debug + Send + 'static> Watched
    for K
{
}

#[derive(Debug)]
pub(crate) enum Seen<K> {
    /// `None` for an object that is gone.
    Object(ObjectKey, Option<K>),
    Undecodable(Box<ObjectMeta>, String),
    /// Every object of the first list has been reported.
    Listed,
    /// Likewise, of a list that was asked for.
    Relisted,
}

/// Everything that happens to objects of one kind. Failures are logged and retried, without end.
pub(crate) struct Watch<K: Watched> {
    api: Api<Lenient<K>>,
    server: String,
    events: Events<K>,
    inventory: Inventory,
    /// How long to wait before the next try, after a failure.
    pause: Option<Duration>,
    has_failed: bool,
    /// When the API server last said that the watch was too old to resume.
    expired: Option<Instant>,
}

impl<K: Watched> Watch<K> {
    pub(crate) fn new(client: Client, server: String) -> Self {
        let api = Api::all(client);
        let events = list_and_watch(&api);
        Self {
            api,
            server,
            events,
            inventory: Inventory::default(),
            pause: None,
            has_failed: false,
            expired: None,
        }
    }

    /// Starts again from a consistent list, which ends in [`Seen::Relisted`].
    pub(crate) fn relist(&mut self) {
        self.events = list_and_watch(&self.api);
        (self.inventory.owes_relist, self.pause) = (true, None);
    }

    /// Safe to cancel.
    pub(crate) async fn next(&mut self) -> Vec<Seen<K>> {
        if let Some(pause) = self.pause.filter(|_| self.has_failed) {
            tokio::time::sleep(pause).await;
        }
        let event = self.events.next().await;
        self.has_failed = !matches!(event, Some(Ok(_)));
        match event {
            Some(Ok(event)) => {
                self.pause.take_if(|_| !matches!(event, watcher::Event::Init));
                return self.inventory.translate(event);
            }
            // Routine, as after each write of a CRD: a lone expiry lists again at once.
            Some(Err(watcher::Error::WatchError(status)))
                if status.code == 410
                    && self.expired.is_none_or(|last| last.elapsed() > LAST_RETRY) =>
            {
                (self.expired, self.has_failed) = (Some(Instant::now()), false);
                return Vec::new();
            }
            Some(Err(error)) => {
                warn!(
                    server = self.server,
                    "cannot watch {}, will retry: {}",
                    K::plural(&()),
                    explain(&error)
                );
            }
            None => {}
        }
        self.pause = Some(self.pause.map_or(FIRST_RETRY, |last| LAST_RETRY.min(last * 2)));
        Vec::new()
    }
}

/// Yields whenever the object of that name may have changed, once for changes that have piled up.
pub(crate) fn changes<K>(api: Api<K>, name: &str) -> impl Stream<Item = ()> + Send + use<K>
where
    K: Resource + DeserializeOwned + Clone + Debug + Send + 'static,
{
    let only_it = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let name = name.to_owned();
    let each = watcher(api, only_it).default_backoff().filter_map(move |event| {
        future::ready(match event {
            Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => None,
            Ok(_) => Some(()),
            Err(error) => {
                warn!(%error, "failed to watch {name}; retrying");
                None
            }
        })
    });
    each.ready_chunks(usize::from(u8::MAX)).map(drop)
}

fn list_and_watch<K: Watched>(api: &Api<Lenient<K>>) -> Events<K> {
    watcher(api.clone(), watcher::Config::default().page_size(PAGE_SIZE)).boxed()
}

fn explain(error: &watcher::Error) -> String {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404 => {
            "its CRD is not installed; run `sluice crds | kubectl apply -f -`".to_owned()
        }
        _ => error.to_string(),
    }
}

/// The objects known to exist, and those not yet seen again in the list under way.
#[derive(Default)]
struct Inventory {
    present: HashSet<ObjectKey>,
    unconfirmed: HashSet<ObjectKey>,
    has_listed: bool,
    owes_relist: bool,
}

impl Inventory {
    fn translate<K: Watched>(&mut self, event: watcher::Event<Lenient<K>>) -> Vec<Seen<K>> {
        match event {
            watcher::Event::Init => {
                self.unconfirmed.extend(self.present.drain());
                Vec::new()
            }
            watcher::Event::InitApply(object) | watcher::Event::Apply(object) => {
                let fresh = key_of(object.meta());
                // Handing out the stored key lets every index share its strings.
                let key = self
                    .present
                    .get(&fresh)
                    .cloned()
                    .or_else(|| self.unconfirmed.take(&fresh))
                    .unwrap_or(fresh);
                self.present.insert(key.clone());
                vec![match object {
                    Lenient::Decoded(object) => Seen::Object(key, Some(object)),
                    Lenient::Undecodable(metadata, why) => Seen::Undecodable(metadata, why),
                }]
            }
            watcher::Event::Delete(object) => {
                let key = key_of(object.meta());
                self.present.remove(&key);
                vec![Seen::Object(key, None)]
            }
            watcher::Event::InitDone => {
                let gone =
                    mem::take(&mut self.unconfirmed).into_iter().map(|key| Seen::Object(key, None));
                gone.chain((!mem::replace(&mut self.has_listed, true)).then_some(Seen::Listed))
                    .chain(mem::take(&mut self.owes_relist).then_some(Seen::Relisted))
                    .collect()
            }
        }
    }
}

/// An object that cannot fail the list that it is in.
#[derive(Clone, Debug)]
enum Lenient<K> {
    Decoded(K),
    Undecodable(Box<ObjectMeta>, String),
}

impl<'de, K: Watched> Deserialize<'de> for Lenient<K> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Envelope {
            metadata: ObjectMeta,
        }

        let raw = Box::<RawValue>::deserialize(from)?;
        serde_json::from_str(raw.get()).map(Self::Decoded).or_else(|error| {
            let traced = serde_path_to_error::deserialize::<_, K>(
                &mut serde_json::Deserializer::from_str(raw.get()),
            );
            let why = traced.err().map_or_else(|| error.to_string(), |error| error.to_string());
            let Envelope { metadata } =
                serde_json::from_str(raw.get()).map_err(D::Error::custom)?;
            Ok(Self::Undecodable(Box::new(metadata), why))
        })
    }
}

impl<K: Watched> Resource for Lenient<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind((): &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Decoded(object) => object.meta(),
            Self::Undecodable(metadata, _) => metadata,
        }
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        match self {
            Self::Decoded(object) => object.meta_mut(),
            Self::Undecodable(metadata, _) => metadata,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use sluice_crds::Workload;

    use super::*;

    fn workload(name: &str, priority: serde_json::Value) -> Lenient<Workload> {
        let object = json!({"metadata": {"namespace": "team", "name": name}, "spec": {"priority": priority}});
        serde_json::from_str(&object.to_string()).unwrap()
    }

    #[test]
    fn an_undecodable_object_is_reported_with_its_field() {
        let seen =
            Inventory::default().translate(watcher::Event::Apply(workload("bad", json!("high"))));
        let [Seen::Undecodable(metadata, why)] = &seen[..] else { panic!("{seen:?}") };
        assert_eq!(metadata.name.as_deref(), Some("bad"));
        assert!(why.starts_with("spec.priority"), "{why}");
    }

    #[test]
    fn an_object_missing_from_a_later_list_is_reported_gone() {
        let mut inventory = Inventory::default();
        let mut list = |names: &[&str]| {
            inventory.translate::<Workload>(watcher::Event::Init);
            for name in names {
                inventory.translate(watcher::Event::InitApply(workload(name, json!(1))));
            }
            inventory.translate::<Workload>(watcher::Event::InitDone)
        };
        assert!(matches!(list(&["a", "b"])[..], [Seen::Listed]));
        assert!(matches!(&list(&["a"])[..], [Seen::Object(key, None)] if &*key.name == "b"));
    }
}
