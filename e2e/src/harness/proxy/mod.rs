//! A proxy between the operator and the API server that causes the faults that a test asks for.
//!
//! It speaks plain HTTP on loopback, and has no credentials: it passes on those of the request.

mod requests;

use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures::{StreamExt, stream};
use http::StatusCode;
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
    /// It is answered with this HTTP status, and never reaches the API server.
    Fail(u16),
    /// The API server carries it out, and then the connection breaks.
    LoseReply,
    /// The API server carries it out, and the reply is kept back until the fault ends. For a watch,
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
struct Rules(Mutex<Vec<Arc<Rule>>>);

struct Rule {
    fault: Fault,
    requests: Requests,
    matched: AtomicUsize,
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
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener, router).into_future());
        Ok(Self { url, rules, _server: server })
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    pub(super) fn inject(&self, fault: Fault, requests: Requests) -> Injection {
        let (sender, lasts) = watch::channel(());
        let rule = Arc::new(Rule { fault, requests, matched: AtomicUsize::new(0), lasts });
        self.rules.lock().push(rule.clone());
        Injection { rule, rules: self.rules.clone(), _lasts: sender }
    }
}

impl Injection {
    /// Waits until the fault has struck at least `count` times.
    pub async fn wait_for_hits(&self, count: usize) -> Result<()> {
        let Rule { fault, requests, matched, .. } = &*self.rule;
        eventually(&format!("{fault:?} to hit {count} of {requests:?}"), async || {
            let hits = matched.load(Ordering::Relaxed).saturating_sub(requests.spared);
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
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The newest rule that applies.
    fn strike(&self, request: &Summary) -> Option<Arc<Rule>> {
        let applies = |rule: &&Arc<Rule>| {
            rule.requests.include(request)
                && rule.matched.fetch_add(1, Ordering::Relaxed) >= rule.requests.spared
        };
        self.lock().iter().rev().find(applies).cloned()
    }
}

impl Rule {
    /// Whether the reply may go on, once this returns.
    async fn lets_through(&self) -> bool {
        matches!(self.fault, Fault::HoldReply) && self.lasts.clone().changed().await.is_err()
    }
}

async fn relay(State((client, rules)): State<(Client, Arc<Rules>)>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else {
        return broken();
    };
    let summary = Summary::new(&head, &body);
    let rule = rules.strike(&summary);
    if let Some(Fault::Fail(code)) = rule.as_ref().map(|rule| rule.fault) {
        return failure(code);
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
    reply.map(|body| match summary.is_watch() {
        true => events(Body::new(body), summary, rules),
        false => Body::new(body),
    })
}

/// A watch outlives the moment of its request, so each piece of it meets the rules afresh.
fn events(body: Body, watch: Summary, rules: Arc<Rules>) -> Body {
    Body::from_stream(body.into_data_stream().then(move |piece| {
        let rule = rules.strike(&watch);
        async move {
            match rule {
                Some(rule) if !rule.lets_through().await => Err(cut()),
                _ => piece.map_err(io::Error::other),
            }
        }
    }))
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
