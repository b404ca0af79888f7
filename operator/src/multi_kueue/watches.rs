//! Follows one cluster. After any failure all of its watches start again from lists, so that the manager never
//! decides on what it saw before.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures::future::{join_all, select_all};
use kube::Client;
use sluice_controllers::model::object::Kind;
use sluice_controllers::multi_kueue::{News, Site};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::credentials::{self, Loader};
use crate::api::Failure;
use crate::watch::{PartialMeta, Source, SourceEvent};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// How often a kind that is not served is asked for again.
const UNSERVED_RETRY: Duration = Duration::from_secs(15);
/// A failure after so long a time without one may be a single dropped watch, and is not reported.
const STABLE: Duration = Duration::from_secs(2);

/// Each with whether the cluster is of no use without it.
type Kinds = [(&'static Kind, bool)];

pub(super) struct Update {
    pub(super) site: Site,
    pub(super) link: u64,
    pub(super) news: News,
    /// Comes with [`News::Connected`].
    pub(super) client: Option<Client>,
}

pub(super) struct Outlet {
    pub(super) site: Site,
    pub(super) link: u64,
    pub(super) updates: mpsc::Sender<Update>,
}

impl Outlet {
    async fn send(&self, news: News, client: Option<Client>) {
        self.updates
            .send(Update { site: self.site.clone(), link: self.link, news, client })
            .await
            .ok();
    }
}

/// Connects anew whenever the worker's kubeconfig changes. A bad one ends the use of the one before it.
pub(super) async fn follow_worker(
    loader: Loader,
    kinds: Vec<(&'static Kind, bool)>,
    selector: String,
    outlet: Outlet,
) {
    let mut changes = pin!(loader.changes());
    let mut loaded = loader.next(None, &mut changes).await;
    loop {
        let use_it = async {
            let client = match &loaded {
                Ok(text) => credentials::client(text).await,
                Err(refusal) => Err(refusal.clone()),
            };
            match client {
                Ok(client) => follow(&client, &kinds, Some(&selector), &outlet).await,
                Err(refusal) => {
                    outlet.send(News::Interrupted(Some(refusal)), None).await;
                    std::future::pending().await
                }
            }
        };
        let next = tokio::select! {
            never = use_it => match never {},
            next = loader.next(Some(&loaded), &mut changes) => next,
        };
        loaded = next;
        outlet.send(News::Interrupted(None), None).await;
    }
}

pub(super) async fn follow(
    client: &Client,
    kinds: &Kinds,
    selector: Option<&str>,
    outlet: &Outlet,
) -> Infallible {
    let mut pause = FIRST_RETRY;
    loop {
        let (signals, listed): (Vec<_>, Vec<_>) = kinds.iter().map(|_| oneshot::channel()).unzip();
        let watches = kinds
            .iter()
            .zip(signals)
            .map(|(&kind, signal)| Box::pin(watch(client, kind, selector, signal, outlet)));
        let mut connected = None;
        let announce = async {
            join_all(listed).await;
            outlet.send(News::Connected, Some(client.clone())).await;
            connected = Some(Instant::now());
            std::future::pending::<Infallible>().await
        };
        let failure = tokio::select! {
            biased;
            (failure, ..) = select_all(watches) => failure,
            never = announce => match never {},
        };
        if connected.is_some_and(|since| since.elapsed() > STABLE) {
            outlet.send(News::Interrupted(None), None).await;
            pause = FIRST_RETRY;
            continue;
        }
        if pause == FIRST_RETRY {
            let worker = if let Site::Worker(name) = &outlet.site { Some(&**name) } else { None };
            warn!(worker, "MultiKueue cannot watch the cluster, will retry: {failure}");
        }
        outlet
            .send(News::Interrupted(Some(("ClientConnectionFailed", failure.to_string()))), None)
            .await;
        sleep(failure.pause(pause)).await;
        pause = LONGEST_RETRY.min(pause * 2);
    }
}

/// `listed` is signalled after the first list, or its refusal.
async fn watch(
    client: &Client,
    (kind, is_needed): (&'static Kind, bool),
    selector: Option<&str>,
    listed: oneshot::Sender<()>,
    outlet: &Outlet,
) -> Failure {
    let new_source =
        || Source::selected(client.clone(), kind, selector, is_needed && selector.is_some());
    let (mut source, mut listed, mut has_objects) = (new_source(), Some(listed), false);
    loop {
        let news = match source.try_next().await {
            Ok(SourceEvent::ListBegins | SourceEvent::Refused) => continue,
            Ok(SourceEvent::Listed(text) | SourceEvent::Changed(text)) => News::Changed(kind, text),
            Ok(SourceEvent::Deleted(text)) => News::Deleted(kind, text),
            Ok(SourceEvent::ListEnds) => News::Listed(kind),
            Err(Failure::Refused { code: 404, .. }) if !is_needed && !has_objects => {
                News::Unserved(
                    kind,
                    format!("it does not serve {} of {}", kind.plural, kind.api_version),
                )
            }
            Err(Failure::Refused { code: 403 | 500, message, .. })
                if !is_needed && !has_objects =>
            {
                News::Unserved(kind, format!("its {} cannot be watched: {message}", kind.plural))
            }
            Err(failure) => return failure,
        };
        let is_unserved = matches!(news, News::Unserved(..));
        if let News::Changed(_, text) | News::Deleted(_, text) = &news {
            source.advance(PartialMeta::of(text).resource_version.as_deref());
            has_objects = true;
            outlet.send(news, None).await;
            continue;
        }
        outlet.send(news, None).await;
        listed.take().map(|it| it.send(()));
        if is_unserved {
            sleep(UNSERVED_RETRY).await;
            source = new_source();
        }
    }
}
