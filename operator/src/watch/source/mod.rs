//! Lists and then watches, handing out each object as text.
//!
//! kube's watcher is not used because it reads and decodes a whole page at once, whatever its size.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::pin::Pin;
use std::time::Duration;

use futures::{AsyncBufRead, AsyncBufReadExt};
use k8s_openapi::api::node::v1::RuntimeClass;
use kube::Client;
use kube::api::{ListParams, WatchParams};
use kube::core::{ListMeta, Request, Status};
use serde::Deserialize;
use serde_json::value::RawValue;
use sluice_controllers::cache::Feed;
use sluice_controllers::model::object::Kind;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{debug, info, warn};

use super::PartialMeta;
use super::items::ListSplitter;
use crate::api::Failure;
use crate::connection::{ApiServer, Interruption};

pub(super) const PAGE_SIZE: u32 = 500;
/// How long one request of a watch lasts, which bounds how long its silence goes unnoticed.
const WATCH_SECONDS: u32 = 40;
/// One watch is renewed this often, so that it soon notices when every connection goes silent.
const HEARTBEAT_SECONDS: u32 = 5;
/// The API server sends a bookmark, with the version that it has reached, two seconds before it ends a watch.
const CATCH_UP_SECONDS: u32 = 3;
/// The longest that kube lets a watch last.
const STREAM_SECONDS: u32 = 290;
/// Over an etcd that cannot report its progress, a streaming list is accepted and may never begin.
const STREAM_SILENCE: Duration = Duration::from_secs(10);
const INITIAL_EVENTS_END: &str = "k8s.io/initial-events-end";
const FIRST_RETRY: Duration = Duration::from_millis(200);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

type Reader = Pin<Box<dyn AsyncBufRead + Send>>;

/// The names of the CRDs, if they are known.
pub(crate) type InstalledCrds = watch::Receiver<Option<HashSet<String>>>;

pub enum SourceEvent {
    ListBegins,
    Listed(String),
    /// An optional kind whose CRD is not installed has an empty list.
    ListEnds,
    /// In place of `ListEnds`, for an optional kind whose list is refused for another reason.
    Refused,
    /// For `Changed` and `Deleted`, the source must be told the object's version.
    Changed(String),
    Deleted(String),
}

pub(crate) struct Source {
    client: Client,
    collection: Request,
    fields: Option<String>,
    labels: Option<String>,
    /// What is watched, for the log.
    subject: String,
    /// If this is set, failures show in the health probes.
    server: Option<ApiServer>,
    watch_seconds: u32,
    /// The kind need not be served. Its refusals then hold up nothing, and fail no probe.
    is_optional: bool,
    /// The name of an optional kind's CRD. While it is known to be absent, nothing is asked.
    crd: Option<(String, InstalledCrds)>,
    /// The last list has reported that there are no objects, since there is no CRD.
    is_emptied: bool,
    is_metadata_only: bool,
    long_list: LongList,
    state: State,
    /// The version at which the source has caught up, with the one from which the last watch for that began.
    goal: Option<(u64, Option<String>)>,
    /// Where the watch resumes.
    version: String,
    /// The earliest time for the next watch, and after a failure for any request.
    not_before: Instant,
    backoff: Option<Backoff>,
    /// When the API server last said that the version was too old to resume from.
    expired: Option<Instant>,
}

/// How to get a list of more than one page.
#[derive(Clone, Copy, PartialEq)]
enum LongList {
    /// As the first events of a watch, which costs the API server least. Not every one can.
    Stream,
    Pages,
    /// In one reply, since the pages took longer than their token lasts.
    Whole,
}

enum State {
    NotServed,
    Unlisted,
    /// Holds the page's continue token, unless the page is the first.
    BeforePage(Option<String>),
    InPage(Reader, ListSplitter),
    BeforeStream,
    InStream(Reader),
    BeforeCatchUp,
    BeforeWatch,
    Watching(Reader),
}

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
}

/// The backoff that lasts from a failure until a watch is open again.
struct Backoff {
    pause: Duration,
    _interruption: Option<Interruption>,
}

impl Source {
    pub(super) fn all(client: Client, feed: &Feed, server: ApiServer, crds: InstalledCrds) -> Self {
        // Any kind would do as the heartbeat. RuntimeClass seldom changes, and is always there.
        let is_heartbeat = feed.kind == Kind::of::<RuntimeClass>();
        Self {
            server: Some(server),
            watch_seconds: if is_heartbeat { HEARTBEAT_SECONDS } else { WATCH_SECONDS },
            long_list: LongList::Stream,
            is_optional: feed.is_optional(),
            crd: (feed.is_optional() && feed.kind.is_custom())
                .then(|| (format!("{}.{}", feed.kind.plural, feed.kind.group), crds)),
            ..Self::new(client, feed.kind.path(""), feed.kind.plural.to_owned())
        }
    }

    pub(crate) fn within(client: Client, kind: &Kind, namespace: &str, server: ApiServer) -> Self {
        Self {
            server: Some(server),
            ..Self::new(client, kind.path(namespace), kind.plural.to_owned())
        }
    }

    pub(super) fn optional(client: Client, kind: &Kind, is_metadata_only: bool) -> Self {
        Self {
            is_optional: true,
            is_metadata_only,
            ..Self::new(client, kind.path(""), kind.plural.to_owned())
        }
    }

    pub(super) fn one(client: Client, path: String, name: &str) -> Self {
        let fields = Some(format!("metadata.name={name}"));
        Self { fields, ..Self::new(client, path, name.to_owned()) }
    }

    /// For [`Self::try_next`].
    pub(crate) fn selected(
        client: Client,
        kind: &Kind,
        labels: Option<&str>,
        is_heartbeat: bool,
    ) -> Self {
        Self {
            labels: labels.map(str::to_owned),
            watch_seconds: if is_heartbeat { HEARTBEAT_SECONDS } else { WATCH_SECONDS },
            ..Self::new(client, kind.path(""), kind.plural.to_owned())
        }
    }

    fn new(client: Client, path: String, subject: String) -> Self {
        Self {
            client,
            collection: Request::new(path),
            fields: None,
            labels: None,
            subject,
            server: None,
            watch_seconds: WATCH_SECONDS,
            is_optional: false,
            crd: None,
            is_emptied: false,
            is_metadata_only: false,
            long_list: LongList::Pages,
            state: State::Unlisted,
            goal: None,
            version: String::new(),
            not_before: Instant::now(),
            backoff: None,
            expired: None,
        }
    }

    pub(super) fn relist(&mut self) {
        if self.is_optional {
            self.not_before = Instant::now();
        }
        self.state = State::Unlisted;
    }

    /// Has [`SourceEvent::ListEnds`] follow all that is stored by now, if need be after a list.
    pub(super) fn catch_up(&mut self) {
        match self.state {
            State::BeforeCatchUp | State::BeforeWatch | State::Watching(_) => {
                self.state = State::BeforeCatchUp
            }
            _ => self.relist(),
        }
    }

    /// Whether the list that has just ended was a real one.
    pub(super) fn is_served(&self) -> bool {
        matches!(self.state, State::BeforeWatch)
    }

    pub(crate) fn advance(&mut self, version: Option<&str>) {
        self.version = version.map_or_else(|| self.version.clone(), str::to_owned);
    }

    /// Failures are logged and retried, without end. If the future is cancelled, [`Self::relist`] or
    /// [`Self::catch_up`] must follow.
    pub(crate) async fn next(&mut self) -> SourceEvent {
        loop {
            match self.step().await {
                Ok(Some(news)) => return news,
                Ok(None) => {}
                Err(failure) if let Some(news) = self.recover(&failure) => return news,
                Err(_) => {}
            }
        }
    }

    /// As [`Self::next`], but a failure ends the source.
    pub(crate) async fn try_next(&mut self) -> Result<SourceEvent, Failure> {
        loop {
            if let Some(news) = self.step().await? {
                return Ok(news);
            }
        }
    }

    async fn step(&mut self) -> Result<Option<SourceEvent>, Failure> {
        let has_reached =
            |(goal, _): &mut (u64, _)| self.version.parse().is_ok_and(|it: u64| it >= *goal);
        if matches!(self.state, State::BeforeWatch | State::Watching(_))
            && self.goal.take_if(has_reached).is_some()
        {
            self.state = State::BeforeWatch;
            return Ok(Some(SourceEvent::ListEnds));
        }
        match &mut self.state {
            State::NotServed => {
                let is_absent = |name, all: &Option<HashSet<_>>| {
                    all.as_ref().is_some_and(|it| !it.contains(name))
                };
                if let Some((name, crds)) = &mut self.crd {
                    // The list of CRDs may be on its way.
                    sleep_until(self.not_before).await;
                    if is_absent(name, &crds.borrow()) && self.is_emptied {
                        crds.wait_for(|all| !is_absent(name, all)).await.ok();
                        self.backoff.iter_mut().for_each(|it| it.pause = FIRST_RETRY / 2);
                    }
                }
                self.state = State::Unlisted;
            }
            State::Unlisted => {
                (self.state, self.goal) = (State::BeforePage(None), None);
                return Ok(Some(SourceEvent::ListBegins));
            }
            State::BeforePage(token) => {
                let limit = (self.long_list != LongList::Whole).then_some(PAGE_SIZE);
                let mut params = ListParams { limit, ..ListParams::default() };
                (params.continue_token, params.field_selector) =
                    (token.take(), self.fields.clone());
                params.label_selector.clone_from(&self.labels);
                if self.backoff.is_some() {
                    sleep_until(self.not_before).await;
                }
                let list =
                    if self.is_metadata_only { Request::list_metadata } else { Request::list };
                let reader = open(&self.client, list(&self.collection, &params)).await?;
                self.state = State::InPage(reader, ListSplitter::default());
            }
            State::InPage(reader, items) => {
                let piece = reader.fill_buf().await.map_err(kube::Error::ReadEvents)?;
                if piece.is_empty() {
                    let envelope = items.envelope().to_vec();
                    return self.end_page(&envelope);
                }
                let (taken, item) = items.read(piece);
                reader.consume_unpin(taken);
                let item = item.map(String::from_utf8).transpose();
                return Ok(item.map_err(kube::Error::FromUtf8)?.map(SourceEvent::Listed));
            }
            State::BeforeStream | State::InStream(_) => {
                let silence = Failure::from(kube::Error::ReadEvents(ErrorKind::TimedOut.into()));
                let outcome = timeout(STREAM_SILENCE, self.stream()).await.unwrap_or(Err(silence));
                if let Err(failure) = &outcome {
                    debug!("{} are listed by pages: {failure}", self.subject);
                    (self.long_list, self.state) = (LongList::Pages, State::Unlisted);
                }
                return outcome.or(Ok(None));
            }
            State::BeforeCatchUp => {
                let request = self.collection.list_metadata(&ListParams::default().limit(1));
                let page: Page =
                    self.client.request(request.map_err(kube::Error::BuildRequest)?).await?;
                self.goal =
                    page.metadata.resource_version.and_then(|it| Some((it.parse().ok()?, None)));
                self.state = if self.goal.is_some() { State::BeforeWatch } else { State::Unlisted };
            }
            // A watch that came no nearer shows that the API server does not say how far it has got.
            State::BeforeWatch
                if self
                    .goal
                    .as_ref()
                    .is_some_and(|(_, from)| from.as_ref() == Some(&self.version)) =>
            {
                self.state = State::Unlisted;
            }
            State::BeforeWatch => {
                self.goal.iter_mut().for_each(|(_, from)| *from = Some(self.version.clone()));
                let seconds =
                    if self.goal.is_some() { CATCH_UP_SECONDS } else { self.watch_seconds };
                let mut params = WatchParams::default().timeout(seconds);
                params.field_selector.clone_from(&self.fields);
                params.label_selector.clone_from(&self.labels);
                sleep_until(self.not_before).await;
                self.not_before = Instant::now() + FIRST_RETRY;
                let watch =
                    if self.is_metadata_only { Request::watch_metadata } else { Request::watch };
                let request = watch(&self.collection, &params, &self.version);
                self.state = State::Watching(open(&self.client, request).await?);
                self.backoff = None;
            }
            State::Watching(reader) => {
                let mut line = Vec::new();
                reader.read_until(b'\n', &mut line).await.map_err(kube::Error::ReadEvents)?;
                if line.ends_with(b"\n") {
                    return self.read_event(&line);
                }
                self.state = State::BeforeWatch;
            }
        }
        Ok(None)
    }

    /// A step of a streaming list.
    async fn stream(&mut self) -> Result<Option<SourceEvent>, Failure> {
        let State::InStream(reader) = &mut self.state else {
            let params = WatchParams::streaming_lists().timeout(STREAM_SECONDS);
            self.state =
                State::InStream(open(&self.client, self.collection.watch(&params, "")).await?);
            return Ok(Some(SourceEvent::ListBegins));
        };
        let mut line = Vec::new();
        reader.read_until(b'\n', &mut line).await.map_err(kube::Error::ReadEvents)?;
        let event = self.read_event(&line)?;
        if event.is_none() && String::from_utf8_lossy(&line).contains(INITIAL_EVENTS_END) {
            self.state = State::BeforeWatch;
            return Ok(Some(SourceEvent::ListEnds));
        }
        Ok(event)
    }

    fn end_page(&mut self, envelope: &[u8]) -> Result<Option<SourceEvent>, Failure> {
        let Page { metadata } = parse(envelope)?;
        if let Some(token) = metadata.continue_.filter(|token| !token.is_empty()) {
            self.state = match self.long_list {
                LongList::Stream => State::BeforeStream,
                _ => State::BeforePage(Some(token)),
            };
            return Ok(None);
        }
        self.advance(metadata.resource_version.as_deref());
        self.state = State::BeforeWatch;
        Ok(Some(SourceEvent::ListEnds))
    }

    fn read_event(&mut self, line: &[u8]) -> Result<Option<SourceEvent>, Failure> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }

        let event: Event<'_> = parse(line)?;
        let text = event.object.get();
        match event.r#type {
            "ADDED" | "MODIFIED" => Ok(Some(SourceEvent::Changed(text.to_owned()))),
            "DELETED" => Ok(Some(SourceEvent::Deleted(text.to_owned()))),
            "ERROR" => Err(kube::Error::Api(parse::<Box<Status>>(text.as_bytes())?).into()),
            _ => {
                self.advance(PartialMeta::of(text).resource_version.as_deref());
                Ok(None)
            }
        }
    }

    fn recover(&mut self, failure: &Failure) -> Option<SourceEvent> {
        let code = if let Failure::Refused { code, .. } = failure { *code } else { 0 };
        let was_watching = matches!(self.state, State::BeforeWatch | State::Watching(_));
        let was_listing = matches!(self.state, State::BeforePage(_));
        self.long_list = match self.long_list {
            LongList::Pages if was_listing && code == 410 => LongList::Whole,
            LongList::Whole if !was_watching && self.fields.is_none() && !self.is_metadata_only => {
                LongList::Stream
            }
            LongList::Whole if !was_watching => LongList::Pages,
            other => other,
        };
        // The conversion webhook of a kind of job may be down for long. Any other list is worth waiting for.
        let is_unavailable = match self.crd {
            Some(_) => !matches!(code, 0 | 401 | 410 | 429),
            None => self.is_optional && matches!(code, 403 | 404),
        };
        self.state = if was_watching && code != 410 && !(is_unavailable && code == 404) {
            State::BeforeWatch
        } else if is_unavailable && code == 404 && was_listing {
            State::NotServed
        } else {
            State::Unlisted
        };
        // Routine, as after each write of a CRD: a lone expiry lists again at once.
        if code == 410 && self.expired.is_none_or(|last| last.elapsed() > MAX_RETRY_DELAY) {
            self.expired = Some(Instant::now());
            return None;
        }
        let (server, subject) = (self.server.as_ref().map(ApiServer::url), &self.subject);
        match code {
            404 if is_unavailable && self.backoff.is_some() => {}
            404 if is_unavailable => {
                info!("{subject} will be watched once the API server serves them")
            }
            404 => warn!(
                server,
                "cannot watch {subject}, will retry: its CRD is not installed; run `sluice crds | kubectl apply -f -`"
            ),
            _ => warn!(server, "cannot watch {subject}, will retry: {failure}"),
        }
        let pause =
            self.backoff.as_ref().map_or(FIRST_RETRY, |it| MAX_RETRY_DELAY.min(it.pause * 2));
        self.not_before = Instant::now() + failure.pause(pause);
        let server = self.server.as_ref().filter(|_| !is_unavailable);
        let _interruption = server.map(|it| it.connection_health().interrupt());
        self.backoff = Some(Backoff { pause, _interruption });
        // A CRD that no longer serves the version still has its objects.
        let is_installed = |(name, crds): &(String, InstalledCrds)| {
            crds.borrow().as_ref().is_some_and(|it| it.contains(name))
        };
        let news = if code == 404 && !self.crd.as_ref().is_some_and(is_installed) {
            SourceEvent::ListEnds
        } else {
            SourceEvent::Refused
        };
        self.is_emptied = matches!(news, SourceEvent::ListEnds);
        (is_unavailable && was_listing).then_some(news)
    }
}

async fn open(
    client: &Client,
    request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
) -> kube::Result<Reader> {
    Ok(Box::pin(client.request_stream(request.map_err(kube::Error::BuildRequest)?).await?))
}

fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> kube::Result<T> {
    serde_json::from_slice(json).map_err(kube::Error::SerdeError)
}

#[cfg(test)]
mod tests;
