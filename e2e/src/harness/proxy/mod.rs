//! A proxy between the operator and the API server that causes the faults that a test asks for.
//!
//! It speaks plain HTTP on loopback, and has no credentials: it passes on those of the request.

mod requests;
mod watches;

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{ConnectInfo, Request, State};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures::stream;
use http::StatusCode;
use jiff::Timestamp;
use kube::Client;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::eventually;
pub use requests::Requests;
use requests::Summary;

/// What happens to a request.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The request is answered with this HTTP status, and never reaches the API server.
    Fail(u16),
    /// The connection breaks, and the request never reaches the API server.
    Drop,
    /// The request reaches the API server this much later. Each chunk of a watch is delayed as long.
    Delay(Duration),
    /// The API server carries the request out, and then the connection breaks.
    LoseReply,
    /// The API server carries the request out, and the reply is kept back until the fault ends. For a watch,
    /// even one that is already open, so are the events.
    HoldReply,
}

/// A fault that lasts until this is dropped.
#[must_use]
pub struct Injection {
    rule: Arc<Rule>,
    rules: Arc<Rules>,
    _lasts: watch::Sender<()>,
}

pub(super) struct Proxy {
    url: String,
    rules: Arc<Rules>,
    _server: JoinSet<io::Result<()>>,
}

#[derive(Default)]
struct Rules {
    in_force: Mutex<Vec<Arc<Rule>>>,
    /// Each open watch subscribes to this.
    expiry: watch::Sender<()>,
    /// Whether each connection has gone silent, by the address that it comes from.
    silent: Mutex<HashMap<SocketAddr, bool>>,
}

struct Rule {
    fault: Fault,
    requests: Requests,
    matched: AtomicUsize,
    hits: Mutex<Vec<Timestamp>>,
    /// Closes when the fault ends.
    lasts: watch::Receiver<()>,
}

impl Proxy {
    pub(super) async fn start(mut api_server: kube::Config) -> Result<Self> {
        api_server.default_retry = false;
        let rules = Arc::<Rules>::default();
        let state = (Client::try_from(api_server)?, rules.clone());
        let router = Router::new().fallback(relay).with_state(state);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let known = rules.clone();
        let listener = listener.tap_io(move |stream| {
            stream.set_nodelay(true).ok();
            known.silent().extend(stream.peer_addr().map(|peer| (peer, false)));
        });
        let router = router.into_make_service_with_connect_info::<SocketAddr>();
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener, router).into_future());
        Ok(Self { url, rules, _server: server })
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    pub(super) fn inject(&self, fault: Fault, requests: Requests) -> Injection {
        let (sender, lasts) = watch::channel(());
        let rule =
            Arc::new(Rule { fault, requests, matched: 0.into(), hits: Mutex::default(), lasts });
        self.rules.lock().push(rule.clone());
        Injection { rule, rules: self.rules.clone(), _lasts: sender }
    }

    pub(super) fn silence_connections(&self) {
        self.rules.silent().values_mut().for_each(|is_silent| *is_silent = true);
    }

    pub(super) fn expire_watches(&self) -> usize {
        let open = self.rules.expiry.receiver_count();
        self.rules.expiry.send_replace(());
        open
    }
}

impl Injection {
    /// The times at which the fault has been applied so far.
    pub fn hits(&self) -> Vec<Timestamp> {
        self.rule.hits().clone()
    }

    /// Waits until the fault has been applied at least `count` times.
    pub async fn wait_for_hits(&self, count: usize) -> Result<()> {
        let Rule { fault, requests, .. } = &*self.rule;
        eventually(&format!("{fault:?} to hit {count} of {requests:?}"), async || {
            let hits = self.rule.hits().len();
            ensure!(hits >= count, "it has hit {hits}");
            Ok(())
        })
        .await
    }
}

impl Drop for Injection {
    fn drop(&mut self) {
        self.rules.lock().retain(|rule| !Arc::ptr_eq(rule, &self.rule));
    }
}

impl Rules {
    fn lock(&self) -> MutexGuard<'_, Vec<Arc<Rule>>> {
        self.in_force.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn silent(&self) -> MutexGuard<'_, HashMap<SocketAddr, bool>> {
        self.silent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn hang_if_silent(&self, peer: SocketAddr) {
        if self.silent().get(&peer) == Some(&true) {
            std::future::pending().await
        }
    }

    /// The newest rule that applies to the request. Records the hit.
    fn match_rule(&self, request: &Summary) -> Option<Arc<Rule>> {
        let applies = |rule: &&Arc<Rule>| {
            rule.requests.include(request)
                && rule.requests.applies_after(rule.matched.fetch_add(1, Ordering::Relaxed))
        };
        let rule = self.lock().iter().rev().find(applies).cloned()?;
        rule.hits().push(Timestamp::now());
        Some(rule)
    }
}

impl Rule {
    fn hits(&self) -> MutexGuard<'_, Vec<Timestamp>> {
        self.hits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the reply may go on, once this returns.
    async fn lets_through(&self) -> bool {
        match self.fault {
            Fault::HoldReply => self.lasts.clone().changed().await.is_err(),
            Fault::Delay(_) => true,
            Fault::Fail(_) | Fault::Drop | Fault::LoseReply => false,
        }
    }
}

async fn relay(
    State((client, rules)): State<(Client, Arc<Rules>)>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
) -> Response {
    rules.hang_if_silent(peer).await;
    let (mut head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else {
        return broken();
    };
    let summary = Summary::new(&head, &body);
    let rule = rules.match_rule(&summary);
    match rule.as_ref().map(|rule| rule.fault) {
        Some(Fault::Fail(code)) => return failure(code),
        Some(Fault::Drop) => return broken(),
        Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
        Some(Fault::LoseReply | Fault::HoldReply) | None => {}
    }

    head.headers.remove(http::header::HOST);
    let Ok(reply) = client.send(Request::from_parts(head, body.into())).await else {
        return broken();
    };
    if let Some(rule) = rule
        && !rule.lets_through().await
    {
        return broken();
    }
    let is_stream = summary.is_watch() && reply.status().is_success();
    reply.map(|body| match is_stream {
        true => watches::events(Body::new(body), summary, peer, rules),
        false => Body::new(body),
    })
}

fn failure(code: u16) -> Response {
    let status = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "message": "injected fault",
        "code": code,
    });
    let code = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (code, Json(status)).into_response()
}

/// A body that fails makes the server drop the connection.
fn broken() -> Response {
    Response::new(Body::from_stream(stream::iter([Err::<Bytes, _>(cut())])))
}

fn cut() -> io::Error {
    io::ErrorKind::ConnectionAborted.into()
}
