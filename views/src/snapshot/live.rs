//! Keeps what a snapshot is made from up to date, by watches.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, SelectAll, StreamExt};
use jiff::Timestamp;
use sluice_controllers::model::object::Kind;
use sluice_crds::config::Configuration;
use sluice_crds::{QueuePolicy, UsageRecordSpec};
use sluice_engine::{Name, ObjectKey};
use sluice_operator::{Observed, Observer};
use tokio::time::{Instant, timeout_at};

use super::reading::{Named, Reading};
use super::{Snapshot, settings};
use crate::api::{Cluster, Error};

/// The settings are asked for this often, since a caller who may read them may not watch them.
const SETTINGS_CHECK: Duration = Duration::from_secs(30);

pub struct Live {
    reading: Reading,
    observer: Observer,
    /// Each with the index of its source.
    events: SelectAll<BoxStream<'static, (usize, Observed)>>,
    /// For each source, what its list under way has yet to show.
    unconfirmed: Vec<HashSet<ObjectKey>>,
    /// The settings that the operator has published, unless the caller has given others.
    published: Option<Option<Configuration>>,
    next_check: Instant,
}

impl Live {
    pub async fn start(cluster: &Cluster, file: Option<Configuration>) -> Result<Self, Error> {
        let published = if file.is_none() { Some(settings::read(cluster).await?) } else { None };
        let reading = Reading::of_everything(cluster, file, true).await?;
        let observer = observer(cluster)?;
        let watches = reading.sources.iter().enumerate().map(|(index, it)| {
            observer.follow(it.feed.kind, &it.namespace).map(move |event| (index, event)).boxed()
        });
        let (events, unconfirmed) =
            (stream::select_all(watches), vec![HashSet::new(); reading.sources.len()]);
        let next_check = Instant::now() + SETTINGS_CHECK;
        Ok(Self { reading, observer, events, unconfirmed, published, next_check })
    }

    /// Yields whenever an object of the kind may have changed.
    pub fn changes(
        cluster: &Cluster,
        kind: &Kind,
        namespace: Option<&str>,
    ) -> Result<BoxStream<'static, ()>, Error> {
        let events = observer(cluster)?.follow(kind, namespace.unwrap_or_default());
        Ok(events.ready_chunks(1024).map(drop).boxed())
    }

    /// Takes in all changes for `least`, and then until there has been one, but for no longer than `most`.
    pub async fn follow(&mut self, least: Duration, most: Duration) -> Result<(), Error> {
        let (start, mut has_changed) = (Instant::now(), false);
        loop {
            let end = start + if has_changed { least } else { most.max(least) };
            let Ok(Some((index, event))) = timeout_at(end, self.events.next()).await else { break };
            self.apply(index, event);
            has_changed = true;
            if Instant::now() >= start + least {
                break;
            }
        }
        if self.reading.cache.take_need_for_nodes().is_some() || self.have_settings_changed().await
        {
            let file = self.published.is_none().then(|| (***self.reading.cache.config()).clone());
            *self = Self::start(&self.reading.cluster, file).await?;
        }
        Ok(())
    }

    pub fn snapshot(&mut self) -> Snapshot {
        self.reading.snapshot()
    }

    /// Whether a watch is failing, so that a snapshot may be out of date.
    pub fn is_interrupted(&self) -> bool {
        self.observer.is_interrupted()
    }

    pub fn policies(&self) -> BTreeMap<Name, QueuePolicy> {
        self.reading.cache.policies().map(|(name, it)| (name.clone(), it.clone())).collect()
    }

    /// `None` if the caller may not read them.
    pub fn usage(&self) -> Option<Vec<Arc<UsageRecordSpec>>> {
        Some(self.reading.usage.as_ref()?.values().cloned().collect())
    }

    fn apply(&mut self, index: usize, event: Observed) {
        let (reading, unconfirmed) = (&mut self.reading, &mut self.unconfirmed[index]);
        let feed = reading.sources[index].feed.clone();
        reading.cache.set_time(Timestamp::now());
        match event {
            Observed::ListBegins => unconfirmed.extend(reading.sources[index].keys.drain()),
            Observed::Listed(text) | Observed::Changed(text) => {
                let key = reading.add(&feed, &text);
                unconfirmed.remove(&key);
                reading.sources[index].keys.insert(key);
            }
            Observed::Deleted(text) => {
                let key = Named::of(&text).key();
                reading.sources[index].keys.remove(&key);
                reading.remove(&feed, key);
            }
            Observed::ListEnds => unconfirmed.drain().for_each(|key| reading.remove(&feed, key)),
            Observed::Refused => {}
        }
    }

    async fn have_settings_changed(&mut self) -> bool {
        let Some(known) = self.published.as_ref().filter(|_| Instant::now() >= self.next_check)
        else {
            return false;
        };
        self.next_check = Instant::now() + SETTINGS_CHECK;
        settings::read(&self.reading.cluster).await.is_ok_and(|it| it != *known)
    }
}

fn observer(cluster: &Cluster) -> Result<Observer, Error> {
    let server = cluster.config.cluster_url.to_string();
    Observer::new(cluster.config.clone())
        .map_err(|it| Error::Unreachable { server, source: it.into() })
}
