//! The HTTPS server of one webhook.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use futures::stream;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::{Answer, Review};

/// The path of the webhook that the test asked for.
pub(super) const REVIEW: &str = "/review";
/// The path of a webhook that refuses everything, with its own path as the message.
pub(super) const PROBE: &str = "/probe";

type Decide = Arc<dyn Fn(&Review) -> Answer + Send + Sync>;

/// What a test and its server share.
pub(super) struct Behaviour {
    decide: watch::Sender<Decide>,
    calls: AtomicUsize,
}

impl Behaviour {
    pub(super) fn new(decide: impl Fn(&Review) -> Answer + Send + Sync + 'static) -> Self {
        Self { decide: watch::Sender::new(Arc::new(decide)), calls: 0.into() }
    }

    pub(super) fn switch(&self, decide: impl Fn(&Review) -> Answer + Send + Sync + 'static) {
        self.decide.send_replace(Arc::new(decide));
    }

    pub(super) fn calls(&self) -> usize {
        self.calls.load(Ordering::Relaxed)
    }
}

/// Dropping it closes its port and its connections.
pub(super) struct Server {
    address: SocketAddr,
    certificate: ByteString,
    handle: Handle<SocketAddr>,
}

impl Server {
    pub(super) async fn start(behaviour: Arc<Behaviour>) -> Result<Self> {
        let identity = rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()])?;
        let certificate = identity.cert.pem().into_bytes();
        let key = identity.signing_key.serialize_pem().into_bytes();
        let tls = RustlsConfig::from_pem(certificate.clone(), key).await?;
        let router = Router::new()
            .route(REVIEW, post(review))
            .route(PROBE, post(probe))
            .layer(DefaultBodyLimit::disable())
            .with_state(behaviour);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, handle) = (listener.local_addr()?, Handle::new());
        let server = axum_server::from_tcp(listener.into_std()?)?
            .acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor))
            .handle(handle.clone());
        tokio::spawn(server.serve(router.into_make_service()));
        Ok(Self { address, certificate: ByteString(certificate), handle })
    }

    pub(super) fn port(&self) -> u16 {
        self.address.port()
    }

    pub(super) fn client_config(&self, path: &str) -> Value {
        json!({"url": format!("https://{}{path}", self.address), "caBundle": self.certificate})
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.handle.shutdown();
    }
}

async fn review(State(behaviour): State<Arc<Behaviour>>, Json(envelope): Json<Value>) -> Response {
    let request = &envelope["request"];
    let review = read(request);
    let mut deciders = behaviour.decide.subscribe();
    let mut decide = deciders.borrow_and_update().clone();
    // After the choice of an answer, so that a test that waits for a call may then switch it.
    behaviour.calls.fetch_add(1, Ordering::Relaxed);
    loop {
        match decide(&review) {
            Answer::Allow => return reply(request, json!({"allowed": true})),
            Answer::Mutate(object) => {
                let patch = json!(json_patch::diff(&review.object, &object)).to_string();
                let patch = ByteString(patch.into_bytes());
                let response = json!({"allowed": true, "patchType": "JSONPatch", "patch": patch});
                return reply(request, response);
            }
            Answer::Refuse { code, message, retry_after } => {
                let details = retry_after.map(|it| json!({"retryAfterSeconds": it.as_secs()}));
                let status = json!({"code": code, "message": message, "details": details});
                return reply(request, json!({"allowed": false, "status": status}));
            }
            Answer::Hang if deciders.changed().await.is_ok() => {
                decide = deciders.borrow_and_update().clone();
            }
            Answer::Hang | Answer::Down => {
                let cut = Err::<Bytes, _>(io::Error::from(io::ErrorKind::ConnectionAborted));
                return Response::new(Body::from_stream(stream::iter([cut])));
            }
        }
    }
}

async fn probe(Json(envelope): Json<Value>) -> Response {
    reply(&envelope["request"], json!({"allowed": false, "status": {"message": PROBE}}))
}

fn read(request: &Value) -> Review {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let plural = text(&request["resource"]["resource"]);
    Review {
        operation: text(&request["operation"]),
        resource: match request["subResource"].as_str() {
            Some(subresource) => format!("{plural}/{subresource}"),
            None => plural,
        },
        namespace: text(&request["namespace"]),
        name: text(&request["name"]),
        user: text(&request["userInfo"]["username"]),
        object: request["object"].clone(),
        old_object: request["oldObject"].clone(),
    }
}

fn reply(request: &Value, mut response: Value) -> Response {
    response["uid"] = request["uid"].clone();
    let envelope = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Json(envelope).into_response()
}
