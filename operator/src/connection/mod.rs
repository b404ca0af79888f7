//! Clients that outlive their connections and their credentials.
//!
//! A connection can go silent without closing. Every watch asks the API server to end it after a set
//! time, so a watch that neither ends nor delivers events has lost its connection. The other
//! connections are then most likely lost too, and every client of the process opens new ones.

mod connection_health;
mod credentials;
mod replies;

use std::time::Duration;

use axum::BoxError;
use futures::{StreamExt, stream};
use http::{Method, Request, Response, StatusCode, Uri};
use kube::client::Body;
use kube::{Client, Config};
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::warn;

pub(crate) use self::connection_health::{ConnectionHealth, ConnectionState, Interruption};
pub use self::credentials::Reload;
pub(crate) use self::replies::with_repaired_times;
use crate::Error;

/// How long a read other than a watch may receive no data.
const READ_SILENCE: Duration = Duration::from_secs(40);
/// A reply that is this late fails the readiness probe.
const LATE: Duration = Duration::from_secs(3);
/// A reply that is this late is given up.
const LOST: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct ApiServer {
    /// Each value that is sent, even the same again, makes every client open new connections.
    config: watch::Sender<Config>,
    connection_health: ConnectionHealth,
}

/// One read, from its request to the end of its reply.
struct Read {
    server: ApiServer,
    /// How long the read may receive no data on a healthy connection.
    silence: Duration,
    /// Set for a watch, which would otherwise stay on a connection that has been replaced.
    replaced: Option<watch::Receiver<Config>>,
}

impl ApiServer {
    pub(crate) fn new(config: Config) -> Self {
        Self { config: watch::Sender::new(config), connection_health: ConnectionHealth::default() }
    }

    pub(crate) fn url(&self) -> String {
        self.config.borrow().cluster_url.to_string()
    }

    pub(crate) fn connection_health(&self) -> ConnectionHealth {
        self.connection_health.clone()
    }

    /// A client with connections of its own, which belong to the current runtime.
    pub(crate) fn client(&self) -> Result<Client, Error> {
        let (server, mut config) = (self.clone(), self.config.subscribe());
        let first = config.borrow_and_update().clone();
        let mut client = connect(first).map_err(|error| Error::Client(Box::new(error)))?;
        let namespace = client.default_namespace().to_owned();
        let service = tower::service_fn(move |request: Request<Body>| {
            if config.has_changed().unwrap_or(false) {
                let next = config.borrow_and_update().clone();
                match connect(next) {
                    Ok(next) => client = next,
                    Err(error) => warn!(%error, "failed to renew the connections"),
                }
            }
            let duration = watch_duration(request.uri());
            let read = (request.method() == Method::GET).then(|| Read {
                server: server.clone(),
                silence: duration.unwrap_or(READ_SILENCE),
                replaced: duration.map(|_| config.clone()),
            });
            exchange(client.clone(), request, read)
        });
        Ok(Client::new(service, namespace))
    }

    fn reconnect(&self) {
        self.config.send_modify(|_| ());
    }
}

fn connect(mut config: Config) -> kube::Result<Client> {
    // Each caller knows whether its request is safe to repeat, and retries by itself.
    config.default_retry = false;
    let agent = http::HeaderValue::from_static(concat!("sluice/", env!("CARGO_PKG_VERSION")));
    config.headers.push((http::header::USER_AGENT, agent));
    config.try_into()
}

/// After how long the API server is asked to end the request, if it is a watch.
fn watch_duration(uri: &Uri) -> Option<Duration> {
    let mut pairs = uri.query()?.split('&');
    pairs.find_map(|it| it.strip_prefix("timeoutSeconds=")?.parse().ok()).map(Duration::from_secs)
}

async fn exchange(
    client: Client,
    request: Request<Body>,
    read: Option<Read>,
) -> Result<Response<axum::body::Body>, BoxError> {
    // A write can hang in a webhook, or get its 401 from one, so it says nothing of the connection.
    let Some(mut read) = read else {
        return replies::with_retry_after(client.send(request).await?).await;
    };
    let response =
        read.wait(client.send(request)).await?.ok_or("its connection was replaced")??;
    read.server.connection_health.set_rejected(response.status() == StatusCode::UNAUTHORIZED);
    Ok(replies::with_retry_after(response).await?.map(|body| {
        let next = async |(mut pieces, mut read): (axum::body::BodyDataStream, Read)| {
            let piece = read.wait(pieces.next()).await?.flatten().transpose()?;
            Ok::<_, BoxError>(piece.map(|piece| (piece, (pieces, read))))
        };
        axum::body::Body::from_stream(stream::try_unfold((body.into_data_stream(), read), next))
    }))
}

impl Read {
    /// `None` if the connection has been replaced.
    async fn wait<T>(&mut self, news: impl Future<Output = T>) -> Result<Option<T>, BoxError> {
        let Self { server, silence, replaced } = self;
        let is_replaced = async { replaced.as_mut()?.changed().await.ok() };
        let is_lost = async {
            sleep(*silence + LATE).await;
            let _interruption = server.connection_health.interrupt();
            sleep(LOST - LATE).await;
        };
        tokio::select! {
            biased;
            news = news => Ok(Some(news)),
            Some(()) = is_replaced => Ok(None),
            () = is_lost => {
                server.reconnect();
                Err(format!("its connection was silent for {:?}", *silence + LOST).into())
            }
        }
    }
}
