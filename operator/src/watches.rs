//! Runs a watch for each kind that fills the cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Client;
use sluice_controllers::cache::{Cache, Feed, OnWorkload};
use sluice_controllers::model::object::{Kind, ObjectRef};
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;

use crate::connection::ApiServer;
use crate::watch::{Budget, BudgetPermit, Watch, WatchEvent, follow_all};

/// A full channel only makes the watches read slower.
const CHANNEL_CAPACITY: usize = 128;
/// The limit on the JSON text of the objects in the channel. Decoded, they take some fifteen times as much.
const CHANNEL_BYTES: u32 = 512 << 10;

pub(crate) struct Watches {
    pub(crate) updates: mpsc::Receiver<Update>,
    relists: Vec<Arc<Notify>>,
    /// The number of watches whose first list is still to come.
    pending_lists: usize,
    /// The number of relists still pending after winning the Lease.
    pending_relists: usize,
}

pub(crate) struct Update {
    feed: Arc<Feed>,
    event: WatchEvent,
    _permit: BudgetPermit,
}

impl Watches {
    /// The watches end when the returned set is dropped.
    pub(crate) fn spawn(cache: &Cache, client: &Client, server: &ApiServer) -> (Self, JoinSet<()>) {
        let (sender, updates) = mpsc::channel(CHANNEL_CAPACITY);
        let budget = Budget::new(CHANNEL_BYTES);
        let (mut tasks, mut relists) = (JoinSet::new(), Vec::new());
        let (crds, installed) = watch::channel(None);
        for feed in Feed::all(cache.config()) {
            let watch = Watch::new(
                feed.clone(),
                client.clone(),
                server.clone(),
                budget.clone(),
                installed.clone(),
            );
            let relist = Arc::new(Notify::new());
            if feed.shows_decisions() {
                relists.push(relist.clone());
            }
            tasks.spawn(forward(watch, relist, sender.clone()));
        }
        let pending_lists = tasks.len();
        // One watch of the CRDs' names spares each kind that is not installed from asking again and again.
        if cache.config().watched().any(|kind| kind.api.is_custom()) {
            let client = client.clone();
            tasks.spawn(async move {
                let publish = |all: Option<&BTreeMap<String, ()>>| {
                    _ = crds.send_replace(all.map(|it| it.keys().cloned().collect()))
                };
                match follow_all(
                    client,
                    Kind::of::<CustomResourceDefinition>(),
                    true,
                    |_| (),
                    publish,
                )
                .await {}
            });
        }
        (Self { updates, relists, pending_lists, pending_relists: 0 }, tasks)
    }

    /// Has the Workloads, jobs and pods listed again. A standby's watches may be behind what the last
    /// leader wrote, and work that seems never to have started would give up its quota at once.
    pub(crate) fn relist(&mut self) {
        self.pending_relists = self.relists.len();
        self.relists.iter().for_each(|relist| relist.notify_one());
    }

    pub(crate) fn has_listed(&self) -> bool {
        self.pending_lists == 0
    }

    pub(crate) fn has_relisted(&self) -> bool {
        self.pending_relists == 0
    }

    pub(crate) fn apply(
        &mut self,
        update: Update,
        cache: &mut Cache,
        on_workload: &mut OnWorkload<'_>,
    ) {
        let feed = &update.feed;
        match update.event {
            WatchEvent::Changed(key, change) => cache.apply(feed, key, change, on_workload),
            WatchEvent::Removed(key) => cache.apply(feed, key, feed.removal(), on_workload),
            WatchEvent::Undecodable(metadata, why) => {
                cache.set_undecodable(ObjectRef::new(feed.kind, &metadata), &metadata, &why);
            }
            WatchEvent::Listed => {
                self.pending_lists -= 1;
                if self.has_listed() {
                    cache.set_listed();
                }
            }
            WatchEvent::Relisted => self.pending_relists -= 1,
        }
    }
}

async fn forward(mut watch: Watch, relist: Arc<Notify>, updates: mpsc::Sender<Update>) {
    let feed = watch.feed.clone();
    loop {
        let (events, mut permit) = tokio::select! {
            next = watch.next() => next,
            () = relist.notified() => {
                watch.relist();
                continue;
            }
        };
        for event in events {
            if updates
                .send(Update { feed: feed.clone(), event, _permit: permit.take() })
                .await
                .is_err()
            {
                return;
            }
        }
    }
}
