//! Runs a watch for each kind that fills the cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::OptionFuture;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Client;
use sluice_controllers::cache::{Cache, Feed, OnWorkload};
use sluice_controllers::model::object::{Kind, ObjectRef};
use sluice_crds::{AdmissionCheck, ResourceFlavor};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::connection::{ApiServer, ConnectionHealth, ConnectionState};
use crate::watch::{Budget, BudgetPermit, Watch, WatchEvent, follow_all};

/// A full channel only makes the watches read slower.
const CHANNEL_CAPACITY: usize = 128;
/// The limit on the JSON text of the objects in the channel. Decoded, they take some fifteen times as much.
const CHANNEL_BYTES: u32 = 512 << 10;

pub(crate) struct Watches {
    pub(crate) updates: mpsc::Receiver<Update>,
    controls: Vec<Control>,
    /// Every watch that was running has delivered a list.
    has_listed: bool,
    is_listing_nodes: bool,
    health: ConnectionHealth,
}

/// The operator's end of one watch.
struct Control {
    feed: Arc<Feed>,
    request: watch::Sender<Request>,
    /// The last request whose list has arrived whole.
    answered: Option<u64>,
}

/// Each request to run is answered once all that was stored by then has been delivered.
#[derive(Clone, Copy)]
struct Request {
    number: u64,
    /// The last request that wants every object delivered again.
    relist: u64,
    is_on: bool,
}

pub(crate) struct Update {
    /// The position of the watch's [`Control`].
    watch: usize,
    request: u64,
    event: WatchEvent,
    _permit: BudgetPermit,
}

const NODE: &Kind = Kind::of::<Node>();
const POD: &Kind = Kind::of::<Pod>();

impl Control {
    fn ask(&self, is_on: bool) {
        self.request.send_modify(|it| {
            *it = Request { number: it.number + 1, relist: it.number + 1, is_on }
        });
    }

    fn is_listing(&self) -> bool {
        let Request { number, is_on, .. } = *self.request.borrow();
        is_on && self.answered != Some(number)
    }
}

impl Watches {
    /// The watches end when the returned set is dropped.
    pub(crate) fn spawn(cache: &Cache, client: &Client, server: &ApiServer) -> (Self, JoinSet<()>) {
        let (sender, updates) = mpsc::channel(CHANNEL_CAPACITY);
        let budget = Budget::new(CHANNEL_BYTES);
        let (mut tasks, mut controls) = (JoinSet::new(), Vec::new());
        let (crds, installed) = watch::channel(None);
        for (position, feed) in Feed::all(cache.config()).into_iter().enumerate() {
            // The flavors say whether nodes are needed, and so what is kept of a pod.
            let is_on = ![NODE, POD].contains(&feed.kind) && !feed.is_for_provisioning();
            let (request, requests) = watch::channel(Request { number: 0, relist: 0, is_on });
            controls.push(Control { feed: feed.clone(), request, answered: None });
            let (client, server, budget, crds) =
                (client.clone(), server.clone(), budget.clone(), installed.clone());
            let start = move || {
                Watch::new(
                    feed.clone(),
                    client.clone(),
                    server.clone(),
                    budget.clone(),
                    crds.clone(),
                )
            };
            tasks.spawn(forward(position, start, requests, sender.clone()));
        }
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
        let health = server.connection_health().clone();
        (Self { updates, controls, has_listed: false, is_listing_nodes: false, health }, tasks)
    }

    /// Brings the Workloads, jobs and pods up to date. A standby's watches may be behind what the last
    /// leader wrote, and work that seems never to have started would give up its quota at once.
    pub(crate) fn catch_up(&mut self) {
        for control in self.controls.iter().filter(|it| it.feed.shows_decisions()) {
            control.request.send_modify(|it| it.number += 1);
        }
    }

    pub(crate) fn are_interrupted(&self) -> bool {
        self.health.connection_state() != ConnectionState::Good
    }

    pub(crate) fn has_listed(&self) -> bool {
        self.has_listed
    }

    pub(crate) fn has_caught_up(&self) -> bool {
        !self.controls.iter().any(|it| it.feed.shows_decisions() && it.is_listing())
    }

    pub(crate) fn apply(
        &mut self,
        update: Update,
        cache: &mut Cache,
        on_workload: &mut OnWorkload<'_>,
    ) {
        let Control { feed, request, answered } = &mut self.controls[update.watch];
        let kind = feed.kind;
        let is_list_end = matches!(update.event, WatchEvent::Listed { .. });
        match update.event {
            // The cache has forgotten its nodes since, and the watch that saw this one may be gone.
            _ if kind == NODE && update.request != request.borrow().number => {}
            WatchEvent::Changed(key, change) => cache.apply(feed, key, change, on_workload),
            WatchEvent::Removed(key) => cache.apply(feed, key, feed.removal(), on_workload),
            WatchEvent::Undecodable(metadata, why) => {
                cache.set_undecodable(ObjectRef::new(feed.kind, &metadata), &metadata, &why);
            }
            WatchEvent::Listed { is_served } => {
                *answered = Some(update.request);
                if feed.is_for_provisioning() {
                    cache.set_provisioning_listed(kind, is_served);
                }
            }
        }
        if kind == Kind::of::<ResourceFlavor>() && answered.is_some() {
            self.follow_flavors(cache);
        }
        if kind == Kind::of::<AdmissionCheck>() && cache.needs_provisioning() {
            let idle = self
                .controls
                .iter()
                .filter(|it| it.feed.is_for_provisioning() && !it.request.borrow().is_on);
            idle.for_each(|it| it.ask(true));
        }
        if is_list_end {
            self.follow_lists(cache);
        }
    }

    fn follow_flavors(&mut self, cache: &mut Cache) {
        let need = cache.take_need_for_nodes();
        self.is_listing_nodes = need.unwrap_or(self.is_listing_nodes);
        for control in &self.controls {
            match (control.feed.kind, need) {
                (kind, Some(is_needed)) if kind == NODE => control.ask(is_needed),
                (kind, _)
                    if kind == POD && (need == Some(true) || !control.request.borrow().is_on) =>
                {
                    control.ask(true)
                }
                _ => {}
            }
        }
    }

    fn follow_lists(&mut self, cache: &mut Cache) {
        let mut listing = self.controls.iter().filter(|it| it.is_listing()).peekable();
        if !self.has_listed && listing.peek().is_none() {
            self.has_listed = true;
            cache.set_listed();
        }
        if self.is_listing_nodes && !listing.any(|it| [NODE, POD].contains(&it.feed.kind)) {
            self.is_listing_nodes = false;
            cache.set_nodes_listed();
        }
    }
}

/// Runs a watch while it is asked to, and passes on what that sees.
async fn forward(
    position: usize,
    start: impl Fn() -> Watch,
    mut requests: watch::Receiver<Request>,
    updates: mpsc::Sender<Update>,
) {
    let mut running: Option<Watch> = None;
    let mut relisted = 0;
    loop {
        let Request { number, relist, is_on } = *requests.borrow_and_update();
        let is_relist = std::mem::replace(&mut relisted, relist) != relist;
        running.iter_mut().for_each(if is_relist { Watch::relist } else { Watch::catch_up });
        running = is_on.then(|| running.unwrap_or_else(&start));
        loop {
            let next = OptionFuture::from(running.as_mut().map(Watch::next));
            let (events, mut permit) = tokio::select! {
                Some(next) = next => next,
                changed = requests.changed() => if changed.is_ok() { break } else { return },
            };
            for event in events {
                let update =
                    Update { watch: position, request: number, event, _permit: permit.take() };
                if updates.send(update).await.is_err() {
                    return;
                }
            }
        }
    }
}
