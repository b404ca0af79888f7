//! The HTTPS server: one route for each hook, and one for conversion.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::post;
use axum::{Json, Router};
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use http::StatusCode;
use kube::Client;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use kube::core::response::reason::FORBIDDEN;
use kube::core::{DynamicObject, Status};
use sluice_controllers::admission::{self, Decide, Review, Stored, Verdict};
use sluice_crds::config::Configuration;
use tokio::net::TcpListener;

use super::conversion;

/// A review holds an old and a new object, each of up to 3 MiB.
const MAX_BODY_BYTES: usize = 8 << 20;
/// A refusal lists no more faults than a person will read.
const MAX_FAULTS_SHOWN: usize = 20;

type Envelope = Json<AdmissionReview<DynamicObject>>;

struct Context {
    client: Client,
    config: Arc<Configuration>,
    user: String,
}

pub(super) fn router(client: Client, config: Arc<Configuration>, user: String) -> Router {
    let convert = post(conversion::handle).layer(DefaultBodyLimit::max(conversion::MAX_BODY_BYTES));
    let mut router = Router::new().route(sluice_crds::v1beta1::PATH, convert);
    for hook in admission::all(&config).into_iter().chain([admission::probe("")]) {
        let decide = hook.decide;
        router = router
            .route(&hook.path, post(move |context, body| handle(decide.clone(), context, body)));
    }
    let context = Arc::new(Context { client, config, user });
    router.layer(DefaultBodyLimit::max(MAX_BODY_BYTES)).with_state(context)
}

pub(super) async fn serve(
    listener: TcpListener,
    tls: RustlsConfig,
    router: Router,
    handle: Handle<SocketAddr>,
) -> io::Result<()> {
    axum_server::from_tcp(listener.into_std()?)?
        .acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor))
        .handle(handle)
        .serve(router.into_make_service())
        .await
}

async fn handle(
    decide: Decide,
    State(context): State<Arc<Context>>,
    body: String,
) -> Result<Envelope, (StatusCode, &'static str)> {
    let incomplete = (StatusCode::BAD_REQUEST, "the review has no request with an object");
    let envelope: AdmissionReview<DynamicObject> = sluice_controllers::model::decode::object(&body)
        .map_err(|_| (StatusCode::BAD_REQUEST, "the review cannot be decoded"))?;
    let mut request: AdmissionRequest<DynamicObject> =
        envelope.try_into().map_err(|_| incomplete)?;
    // No hook reads `managedFields`, and most hooks copy the object.
    for object in request.object.iter_mut().chain(&mut request.old_object) {
        object.metadata.managed_fields = None;
    }
    let new = request.object.as_ref().ok_or(incomplete)?;
    let (config, old, user) = (&*context.config, request.old_object.as_ref(), &request.user_info);
    let decide = |stored: &Stored| decide(&Review { config, new, old, user, stored });
    let mut response = AdmissionResponse::from(&request);
    // The registration filters out the operator's own writes too, but the registration that Kueue
    // leaves behind does not.
    if !is_own_write(&request, &context.user) {
        let unencodable = (StatusCode::INTERNAL_SERVER_ERROR, "the patch cannot be encoded");
        match super::lookup::decide_with_lookups(&context.client, decide).await {
            Ok(verdict) => response = respond(response, verdict).ok_or(unencodable)?,
            Err(status) => (response.allowed, response.result) = (false, *status),
        }
    }
    Ok(Json(response.into_review()))
}

fn is_own_write(request: &AdmissionRequest<DynamicObject>, user: &str) -> bool {
    request.user_info.username.as_deref() == Some(user)
        && request.options.as_ref().is_some_and(|options| {
            options.0["fieldManager"] == sluice_controllers::model::FIELD_MANAGER
        })
}

fn respond(mut response: AdmissionResponse, verdict: Verdict) -> Option<AdmissionResponse> {
    response.warnings = Some(verdict.warnings).filter(|warnings| !warnings.is_empty());
    if !verdict.faults.is_empty() {
        let mut shown: Vec<_> =
            verdict.faults.iter().take(MAX_FAULTS_SHOWN).map(ToString::to_string).collect();
        if verdict.faults.len() > MAX_FAULTS_SHOWN {
            shown.push(format!("and {} more", verdict.faults.len() - MAX_FAULTS_SHOWN));
        }
        response.allowed = false;
        response.result = Status::failure(&shown.join("; "), FORBIDDEN).with_code(403);
    } else if !verdict.patch.is_empty() {
        return response.with_patch(json_patch::Patch(verdict.patch)).ok();
    }
    Some(response)
}
