//! Single API requests. They have short deadlines, and fail with a one-line error.

use std::time::Duration;

use kube::api::{GetParams, ListParams, Patch, PatchParams, PostParams};
use kube::core::{ListMeta, Request};
use kube::{Client, Config, Resource};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sluice_controllers::model::decode;
use sluice_controllers::model::object::Kind;
use sluice_crds::JobKind;

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(30);
const PAGE: u32 = 500;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach the cluster at {server}")]
    Unreachable { server: String, source: Box<dyn std::error::Error + Send + Sync> },
    #[error(
        "the cluster has no CRD {0}; install Sluice, or run `sluice crds | kubectl apply -f -`"
    )]
    MissingCrd(String),
    #[error("{0} does not exist")]
    NotFound(String),
    #[error("the cluster does not accept your credentials")]
    Unauthorized,
    #[error("{0}")]
    Forbidden(String),
    #[error("the cluster refused to {action}: {message}")]
    Refused { action: String, message: String },
    #[error("the stored {kind} cannot be decoded: {why}")]
    Undecodable { kind: &'static str, why: String },
    /// The caller asks for what cannot be done.
    #[error("{0}")]
    Request(String),
}

/// A kind that has a Rust type. Requests take a [`Kind`], so that their code is compiled once.
pub trait Typed:
    k8s_openapi::Resource + Resource<DynamicType = ()> + DeserializeOwned + Send
{
}
impl<K: k8s_openapi::Resource + Resource<DynamicType = ()> + DeserializeOwned + Send> Typed for K {}

#[derive(Clone)]
pub struct Cluster {
    pub(crate) config: Config,
    client: Client,
    server: String,
    pub namespace: String,
    /// The namespace is from `-n`, and not from the context.
    pub is_namespace_given: bool,
    /// Is told of each object that is left out since it does not decode.
    pub(crate) note: fn(&str),
}

/// One page of a list. The items stay raw JSON, so that one bad item cannot fail the whole page.
#[derive(Deserialize)]
struct Page<'a> {
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Cluster {
    pub fn new(mut config: Config, namespace: Option<&str>, note: fn(&str)) -> Result<Self, Error> {
        (config.default_retry, config.connect_timeout) = (false, Some(CONNECT_DEADLINE));
        let server = config.cluster_url.to_string();
        let is_namespace_given = namespace.is_some();
        let namespace = namespace.unwrap_or(&config.default_namespace).to_owned();
        match Client::try_from(config.clone()) {
            Ok(client) => Ok(Self { config, client, server, namespace, is_namespace_given, note }),
            Err(error) => Err(Error::Unreachable { server, source: error.into() }),
        }
    }

    /// The same cluster, with no credentials but this token.
    pub fn with_token(&self, token: &str) -> Result<Self, Error> {
        let mut config = self.config.clone();
        config.auth_info = Default::default();
        config.auth_info.token = Some(token.to_owned().into());
        Self::new(config, None, self.note)
    }

    /// The same caller, with connections of their own, which another runtime needs.
    pub fn reconnected(&self) -> Result<Self, Error> {
        let is_namespace_given = self.is_namespace_given;
        Ok(Self {
            is_namespace_given,
            ..Self::new(self.config.clone(), Some(&self.namespace), self.note)?
        })
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// Creates a review, such as a SelfSubjectReview, and returns its `status`.
    pub async fn review(&self, kind: &Kind, spec: Option<Value>) -> Result<Value, Error> {
        let mut review = json!({"apiVersion": kind.api_version, "kind": kind.name});
        spec.into_iter().for_each(|spec| review["spec"] = spec);
        let request =
            collection(kind, None).create(&PostParams::default(), review.to_string().into());
        let answer = self.send(kind, "create", request, None).await?;
        Ok(serde_json::from_str::<Value>(&answer).map_err(undecodable(kind))?["status"].take())
    }

    /// Calls `visit` for each object that decodes.
    pub async fn visit<K: Typed>(
        &self,
        namespace: Option<&str>,
        params: ListParams,
        mut visit: impl FnMut(K) + Send,
    ) -> Result<(), Error> {
        let mut decode = |item: &Value| match K::deserialize(item) {
            Ok(object) => visit(object),
            Err(error) => {
                let name = &item["metadata"]["name"];
                (self.note)(&format!("{} {name} is left out: {error}", K::KIND));
            }
        };
        self.visit_json(Kind::of::<K>(), namespace, params, &mut decode).await
    }

    pub async fn visit_json(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        params: ListParams,
        visit: &mut (dyn FnMut(&Value) + Send),
    ) -> Result<(), Error> {
        let mut params = params.limit(PAGE);
        loop {
            let page =
                self.send(kind, "list", collection(kind, namespace).list(&params), None).await?;
            let page: Page<'_> = serde_json::from_str(&page).map_err(undecodable(kind))?;
            for item in page.items.into_iter().flatten() {
                match decode::repaired(item.get()) {
                    Ok(json) => visit(&json),
                    Err(error) => (self.note)(&format!("A {} is left out: {error}", kind.name)),
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    pub async fn list<K: Typed>(
        &self,
        namespace: Option<&str>,
        params: ListParams,
    ) -> Result<Vec<K>, Error> {
        let mut all = Vec::new();
        self.visit(namespace, params, |object| all.push(object)).await.map(|()| all)
    }

    /// `None` if the caller may not list them. One that does not decode is left out, as the operator leaves it.
    pub async fn job_kinds(&self) -> Result<Option<Vec<JobKind>>, Error> {
        let mut all = Vec::new();
        let add = &mut |it: &Value| all.extend(serde_json::from_value(it.clone()).ok());
        match self.visit_json(Kind::of::<JobKind>(), None, ListParams::default(), add).await {
            Err(Error::MissingCrd(_)) => Ok(Some(all)),
            outcome => Ok(if_allowed(outcome)?.map(|()| all)),
        }
    }

    pub async fn get<K: Typed>(&self, namespace: Option<&str>, name: &str) -> Result<K, Error> {
        let json = self.get_json(Kind::of::<K>(), namespace, name).await?;
        decode::object(&json.to_string()).map_err(undecodable(Kind::of::<K>()))
    }

    pub async fn get_json(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Value, Error> {
        let request = collection(kind, namespace).get(name, &GetParams::default());
        let text = self.send(kind, "get", request, Some((namespace, name))).await?;
        decode::repaired(&text).map_err(undecodable(kind))
    }

    pub async fn patch(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        name: &str,
        patch: &Value,
        dry_run: bool,
    ) -> Result<(), Error> {
        // Not the operator's field manager, whose writes skip the webhooks.
        let params =
            PatchParams { dry_run, field_manager: Some("sluice-cli".into()), ..Default::default() };
        let request = collection(kind, namespace).patch(name, &params, &Patch::Merge(patch));
        self.send(kind, "change", request, Some((namespace, name))).await.map(drop)
    }

    async fn send(
        &self,
        kind: &Kind,
        verb: &str,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
        object: Option<(Option<&str>, &str)>,
    ) -> Result<String, Error> {
        let request = request.map_err(|error| Error::Request(error.to_string()))?;
        let unreachable = |source| Error::Unreachable { server: self.server.clone(), source };
        let status = match tokio::time::timeout(DEADLINE, self.client.request_text(request)).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(kube::Error::Api(status))) => status,
            Ok(Err(error)) => return Err(unreachable(root_cause(&error).into())),
            Err(_) => return Err(unreachable(format!("no answer within {DEADLINE:?}").into())),
        };
        let names_object = status.details.as_ref().is_some_and(|it| !it.name.is_empty());
        let (Kind { name: kind, plural, group, .. }, version) = (kind, kind.version());
        Err(match (status.code, object.filter(|_| names_object)) {
            (404, Some((Some(namespace), name))) => {
                Error::NotFound(format!("{kind} {namespace}/{name}"))
            }
            (404, Some((None, name))) => Error::NotFound(format!("{kind} {name}")),
            (404, None) => Error::MissingCrd(format!("{plural}.{group} in {version}")),
            (401, _) => Error::Unauthorized,
            (403, _) => Error::Forbidden(status.message),
            _ => Error::Refused { action: format!("{verb} {plural}"), message: status.message },
        })
    }
}

fn collection(kind: &Kind, namespace: Option<&str>) -> Request {
    Request::new(kind.path(namespace.unwrap_or_default()))
}

pub(crate) fn undecodable<E: ToString>(kind: &Kind) -> impl FnOnce(E) -> Error {
    |why| Error::Undecodable { kind: kind.name, why: why.to_string() }
}

/// The innermost error's message. The outer errors only name the layer that passed it on.
fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// `None` for what the caller may not read.
pub fn if_allowed<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(Error::Forbidden(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// `None` for an object that does not exist.
pub fn if_found<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(Error::NotFound(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}
