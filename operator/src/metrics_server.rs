//! `/metrics` over HTTPS, for callers whom the API server knows and allows.

use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use kube::Client;
use prometheus::{TEXT_FORMAT, TextEncoder};
use serde_json::json;
use sluice_crds::config::{BindAddress, Configuration};
use tokio::sync::{mpsc, oneshot, watch};

use crate::webhooks::Webhooks;
use crate::{Error, api, listen, reviews, with_causes};

/// A request for all metrics, which the operator answers between two steps.
pub(crate) type Scrape = oneshot::Sender<Vec<prometheus::proto::MetricFamily>>;

const PATH: &str = "/metrics";
/// Where an outside issuer's certificate is mounted, as in Kueue.
const CERTIFICATES: &str = "/etc/kueue/metrics/certs";
const DEADLINE: Duration = Duration::from_secs(5);
const WAITING_SCRAPES: usize = 4;

/// Routes the server's scrapes to the operator of the current term.
pub(crate) struct Scrapes(watch::Sender<Option<mpsc::Sender<Scrape>>>);

type Context = (Client, watch::Receiver<Option<mpsc::Sender<Scrape>>>);

impl Scrapes {
    pub(crate) fn connect(&self) -> mpsc::Receiver<Scrape> {
        let (sender, receiver) = mpsc::channel(WAITING_SCRAPES);
        self.0.send_replace(Some(sender));
        receiver
    }
}

pub(crate) async fn start(
    client: Client,
    config: &Configuration,
    webhooks: &mut Webhooks,
) -> Result<Scrapes, Error> {
    let scrapes = Scrapes(watch::Sender::new(None));
    if let BindAddress::On { host, port } = config.metrics().bind_address {
        let listener = listen::bind("metrics", host.as_deref(), port).await?;
        let router =
            Router::new().route(PATH, get(answer)).with_state((client, scrapes.0.subscribe()));
        webhooks.serve_beside(listener, router, CERTIFICATES.as_ref()).await?;
    }
    Ok(scrapes)
}

async fn answer(
    State((client, operator)): State<Context>,
    headers: HeaderMap,
) -> Result<Response, StatusCode> {
    let token = reviews::bearer_token(&headers).ok_or(StatusCode::UNAUTHORIZED)?;
    api::within(DEADLINE, authorize(client, token)).await.map_err(|error| {
        tracing::warn!(error = with_causes(&error), "failed to check a caller of {PATH}");
        StatusCode::INTERNAL_SERVER_ERROR
    })??;
    let (scrape, families) = oneshot::channel();
    let operator = operator.borrow().clone();
    operator.and_then(|it| it.try_send(scrape).ok()).ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
    let families = families.await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let text = TextEncoder::new().encode_to_string(&families);
    let text = text.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text).into_response())
}

async fn authorize(client: Client, token: &str) -> kube::Result<Result<(), StatusCode>> {
    let Some(caller) = reviews::holder_of(&client, token).await? else {
        return Ok(Err(StatusCode::UNAUTHORIZED));
    };
    let request = json!({"nonResourceAttributes": {"path": PATH, "verb": "get"}});
    Ok(reviews::may(&client, &caller, request).await?.then_some(()).ok_or(StatusCode::FORBIDDEN))
}
