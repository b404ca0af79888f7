//! The visibility API: each queue's pending Workloads, served to kube-apiserver's aggregator.

mod front_proxy;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router};
use axum_server::tls::TlsInfo;
use futures::StreamExt;
use http::{HeaderMap, Method, StatusCode, Uri};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sluice_controllers::pending::{self, Page, PendingWorkload, Queue};
use sluice_crds::config::Configuration;
use sluice_engine::ObjectKey;
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::front_proxy::{CONFIG_MAP, NAMESPACE, Trust};
use crate::questions::Questions;
use crate::reviews::{self, Caller};
use crate::watch::changes;
use crate::webhooks::Webhooks;
use crate::{Error, api, listen, with_causes};

const GROUP: &str = "visibility.kueue.x-k8s.io";
const KIND: &str = "PendingWorkloadsSummary";
/// Where an outside issuer's certificate is mounted, as in Kueue.
const CERTIFICATES: &str = "/visibility";
const DEADLINE: Duration = Duration::from_secs(5);

struct Server {
    client: Client,
    questions: Questions,
    trust: watch::Receiver<Trust>,
}

/// Is answered as a `Status`.
struct Refusal(StatusCode, String);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    kind: &'static str,
    api_version: String,
    metadata: Value,
    items: Vec<PendingWorkload>,
}

pub(crate) async fn start(
    client: Client,
    config: &Configuration,
    questions: Questions,
    webhooks: &mut Webhooks,
    tasks: &mut JoinSet<()>,
) -> Result<(), Error> {
    let (host, port) = (config.visibility_server.bind_address, config.visibility_server.port());
    let host = host.map(|it| it.to_string());
    let listener = listen::bind("the visibility API", host.as_deref(), port).await?;
    let (publish, trust) = watch::channel(Trust::default());
    tasks.spawn(follow_trust(Api::namespaced(client.clone(), NAMESPACE), publish));
    let router =
        Router::new().fallback(answer).with_state(Arc::new(Server { client, questions, trust }));
    Ok(webhooks.serve_with_client_certificates(listener, router, CERTIFICATES.as_ref()).await?)
}

async fn follow_trust(config_maps: Api<ConfigMap>, trust: watch::Sender<Trust>) {
    let mut edits = changes(config_maps.clone(), CONFIG_MAP).boxed();
    while edits.next().await.is_some() {
        let stored = loop {
            match api::within(DEADLINE, config_maps.get_opt(CONFIG_MAP)).await {
                Ok(stored) => break stored,
                Err(error) => {
                    tracing::warn!(error = with_causes(&error), "failed to read {CONFIG_MAP}")
                }
            }
            tokio::time::sleep(DEADLINE).await;
        };
        trust
            .send_replace(Trust::new(&stored.and_then(|it| it.data).unwrap_or_else(BTreeMap::new)));
    }
}

async fn answer(
    State(server): State<Arc<Server>>,
    Extension(tls): Extension<Arc<TlsInfo>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let not_found = || {
        Refusal(StatusCode::NOT_FOUND, "the server could not find the requested resource".into())
    };
    let path = Vec::from_iter(uri.path().split('/').filter(|it| !it.is_empty()));
    let (version, rest) = match path[..] {
        ["healthz" | "livez" | "readyz"] => return Ok("ok".into_response()),
        ["apis", GROUP, version @ ("v1beta1" | "v1beta2"), ref rest @ ..] => (version, rest),
        _ => return Err(not_found()),
    };
    if method != Method::GET {
        return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "only GET is served".into()));
    }
    let (caller, api_version) =
        (server.caller(&tls, &headers).await?, format!("{GROUP}/{version}"));
    let (queue, kind, namespace, name) = match *rest {
        [] => {
            server
                .authorize(
                    &caller,
                    json!({"nonResourceAttributes": {"verb": "get", "path": uri.path()}}),
                    uri.path(),
                )
                .await?;
            return Ok(Json(resources(&api_version)).into_response());
        }
        ["clusterqueues", name, "pendingworkloads"] => {
            (Queue::Cluster(name.into()), "clusterqueue", "", name)
        }
        ["namespaces", namespace, "localqueues", name, "pendingworkloads"] => {
            (Queue::Local(ObjectKey::new(namespace, name)), "localqueue", namespace, name)
        }
        _ => return Err(not_found()),
    };
    let attributes = json!({"resourceAttributes": {
        "verb": "get", "group": GROUP, "version": version, "resource": format!("{kind}s"),
        "subresource": "pendingworkloads", "namespace": namespace, "name": name,
    }});
    server.authorize(&caller, attributes, uri.path()).await?;
    let page = page(uri.query().unwrap_or_default())?;
    let items = server.questions.ask(move |cache| pending::list(cache, &queue, page)).await;
    let items = items.ok_or_else(|| unavailable("the operator is still listing, or is busy"))?;
    let items = items.ok_or_else(|| {
        Refusal(StatusCode::NOT_FOUND, format!("{kind}.{GROUP} {name:?} not found"))
    })?;
    Ok(Json(Summary { kind: KIND, api_version, metadata: json!({}), items }).into_response())
}

impl Server {
    async fn caller(&self, tls: &TlsInfo, headers: &HeaderMap) -> Result<Caller, Refusal> {
        let chain = Vec::from_iter(tls.peer_certificates.iter().map(|it| it[..].into()));
        let by_certificate = self.trust.borrow().caller(&chain, headers);
        let known = match (by_certificate, reviews::bearer_token(headers)) {
            (Some(caller), _) => Some(caller),
            (None, Some(token)) => {
                api::within(DEADLINE, reviews::holder_of(&self.client, token)).await?
            }
            (None, None) if chain.is_empty() => {
                let (user, groups) =
                    ("system:anonymous".into(), vec!["system:unauthenticated".into()]);
                return Ok(Caller { user, groups, ..Caller::default() });
            }
            (None, None) => None,
        };
        let mut caller =
            known.ok_or_else(|| Refusal(StatusCode::UNAUTHORIZED, "Unauthorized".into()))?;
        let is_placed =
            |it: &String| ["system:authenticated", "system:unauthenticated"].contains(&&**it);
        if caller.user != "system:anonymous" && !caller.groups.iter().any(is_placed) {
            caller.groups.push("system:authenticated".into());
        }
        Ok(caller)
    }

    async fn authorize(&self, caller: &Caller, request: Value, path: &str) -> Result<(), Refusal> {
        let is_allowed = caller.groups.iter().any(|it| it == "system:masters")
            || api::within(DEADLINE, reviews::may(&self.client, caller, request)).await?;
        let refusal =
            || Refusal(StatusCode::FORBIDDEN, format!("User {:?} cannot get {path}", caller.user));
        is_allowed.then_some(()).ok_or_else(refusal)
    }
}

fn page(query: &str) -> Result<Page, Refusal> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Query {
        offset: i64,
        limit: i64,
    }

    let malformed =
        |_| Refusal(StatusCode::BAD_REQUEST, "offset and limit must be integers".into());
    let Query { offset, limit } = serde_urlencoded::from_str(query).map_err(malformed)?;
    Ok(Page::new(offset, limit))
}

fn resources(api_version: &str) -> Value {
    let of_kind = |(singular, namespaced): (&str, bool)| {
        let resource = |name: String, singular: &str, verbs: &[&str]| json!({"name": name, "singularName": singular, "namespaced": namespaced, "kind": KIND, "verbs": verbs});
        [
            resource(format!("{singular}s"), singular, &[]),
            resource(format!("{singular}s/pendingworkloads"), "", &["get"]),
        ]
    };
    let resources = [("clusterqueue", false), ("localqueue", true)].map(of_kind).concat();
    json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": resources})
}

fn unavailable(why: &str) -> Refusal {
    Refusal(StatusCode::SERVICE_UNAVAILABLE, why.into())
}

impl From<api::Failure> for Refusal {
    fn from(error: api::Failure) -> Self {
        tracing::warn!(
            error = with_causes(&error),
            "failed to check a caller of the visibility API"
        );
        unavailable("the caller could not be checked")
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(code, message) = self;
        let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
        let status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": message, "reason": reason, "code": code.as_u16(),
        });
        let mut response = (code, Json(status)).into_response();
        if code == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(http::header::RETRY_AFTER, 1.into());
        }
        response
    }
}
