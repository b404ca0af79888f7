//! The HTTPS server: a path for each hook, and one for conversion.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::post;
use axum::{Json, Router};
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use http::{StatusCode, Uri};
use kube::Client;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use kube::core::response::reason::FORBIDDEN;
use kube::core::{DynamicObject, Status};
use sluice_controllers::Config;
use sluice_controllers::admission::{self, Decide, Review, Stored, Verdict};
use sluice_controllers::advice::Subject;
use sluice_controllers::model::object::Kind;
use tokio::net::TcpListener;

use super::{advice, conversion};
use crate::job_kinds::CurrentConfig;
use crate::questions::Questions;

/// A review holds an old and a new object, each of up to 3 MiB.
const MAX_BODY_BYTES: usize = 8 << 20;
/// A refusal lists no more faults than a person will read.
const MAX_FAULTS_SHOWN: usize = 20;

/// How long a review waits for this replica to learn of a JobKind that the leader has registered a hook for.
const WAIT_FOR_HOOK: Duration = Duration::from_secs(3);

type Envelope = Json<AdmissionReview<DynamicObject>>;

struct Context {
    client: Client,
    config: CurrentConfig,
    hooks: Mutex<Hooks>,
    user: String,
    questions: Questions,
}

/// A hook's function, and the kind that it also gives advice on.
type Served = (Decide, Option<&'static Kind>);

#[derive(Default)]
struct Hooks {
    config: Option<Arc<Config>>,
    /// The hook of a JobKind that is gone lets everything through, since it may still be registered.
    by_path: HashMap<String, Served>,
}

impl Context {
    fn hook(&self, config: &Arc<Config>, path: &str) -> Option<Served> {
        let mut hooks = self.hooks.lock().unwrap_or_else(PoisonError::into_inner);
        if !hooks.config.as_ref().is_some_and(|it| Arc::ptr_eq(it, config)) {
            hooks
                .by_path
                .values_mut()
                .for_each(|it| *it = (Arc::new(|_| Verdict::default()), None));
            let all = admission::all(config).into_iter().chain([admission::probe("")]);
            hooks.by_path.extend(
                all.map(|hook| (hook.path.clone(), (hook.decide.clone(), hook.advises_on()))),
            );
            hooks.config = Some(config.clone());
        }
        hooks.by_path.get(path).cloned()
    }

    async fn await_hook(&self, path: &str) -> Option<(Arc<Config>, Served)> {
        let (mut configs, mut found) = (self.config.clone(), None);
        let has_hook = configs.wait_for(|config| {
            found =
                config.as_ref().and_then(|config| Some((config.clone(), self.hook(config, path)?)));
            found.is_some()
        });
        tokio::time::timeout(WAIT_FOR_HOOK, has_hook).await.ok()?.ok()?;
        found
    }
}

pub(super) fn router(
    client: Client,
    config: CurrentConfig,
    user: String,
    questions: Questions,
) -> Router {
    let convert = post(conversion::handle).layer(DefaultBodyLimit::max(conversion::MAX_BODY_BYTES));
    let router = Router::new().route(sluice_crds::v1beta1::PATH, convert).fallback(post(handle));
    let context = Arc::new(Context { client, config, hooks: Mutex::default(), user, questions });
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
    State(context): State<Arc<Context>>,
    uri: Uri,
    body: String,
) -> Result<Envelope, (StatusCode, &'static str)> {
    let unknown = (StatusCode::NOT_FOUND, "no hook has this path");
    let (config, (decide, advised)) = context.await_hook(uri.path()).await.ok_or(unknown)?;
    let incomplete = (StatusCode::BAD_REQUEST, "the review has no request with an object");
    let envelope: AdmissionReview<DynamicObject> = sluice_controllers::model::decode::object(&body)
        .map_err(|_| (StatusCode::BAD_REQUEST, "the review cannot be decoded"))?;
    let mut request: AdmissionRequest<DynamicObject> =
        envelope.try_into().map_err(|_| incomplete)?;
    // No hook reads the fields in `managedFields`, and most hooks copy the object.
    for object in request.object.iter_mut().chain(&mut request.old_object) {
        object.metadata.managed_fields.iter_mut().flatten().for_each(|it| it.fields_v1 = None);
    }
    let new = request.object.as_ref().ok_or(incomplete)?;
    let (config, old, user) = (&*config, request.old_object.as_ref(), &request.user_info);
    let decide = |stored: &Stored| decide(&Review { config, new, old, user, stored });
    let mut response = AdmissionResponse::from(&request);
    // The registration filters out the operator's own writes too, but the registration that Kueue
    // leaves behind does not.
    if !is_own_write(&request, &context.user) {
        let unencodable = (StatusCode::INTERNAL_SERVER_ERROR, "the patch cannot be encoded");
        let lacks_multi_kueue =
            context.questions.lacks_multi_kueue.load(std::sync::atomic::Ordering::Relaxed);
        match super::lookup::decide_with_lookups(&context.client, lacks_multi_kueue, decide).await {
            Ok(mut verdict) => {
                let advised = advised.filter(|_| verdict.faults.is_empty());
                if let Some(it) =
                    advised.and_then(|kind| Subject::of(config, kind, new, old.is_none()))
                {
                    verdict
                        .warnings
                        .extend(advice::on(it, &context.questions, &context.client).await);
                }
                response = respond(response, verdict).ok_or(unencodable)?;
            }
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
