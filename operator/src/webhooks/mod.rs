//! The admission webhooks: their certificate, their HTTPS server and their registration.
//!
//! Call [`start`] as soon as the API server answers, then have the leader run a [`Registrar`]. The
//! webhooks fail closed, so each one tells the API server exactly which requests it needs.
//! [`sluice_controllers::admission`] holds those conditions next to the decisions.

mod advice;
mod api;
mod certificate;
mod configurations;
mod conversion;
mod exclusions;
mod lookup;
mod probe;
mod registrar;
mod registration;
mod repairs;
mod server;
mod serving_cert;
mod tls;
mod url;

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum_server::Handle;
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::core::v1::Namespace;
use kube::core::{ApiResource, DynamicObject};
use kube::{Api, Client};
use serde_json::{Value, json};
use sluice_controllers::Config;
use sluice_controllers::model::object::Kind;
use sluice_crds::config::{Configuration, Webhook};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use self::registrar::Registrar;
use self::serving_cert::ServingCert;
pub use self::tls::provider as crypto_provider;
pub use self::url::WebhookUrl;
use crate::job_kinds::CurrentConfig;
use crate::leadership::LeaseGuard;
use crate::questions::Questions;

/// Why the webhooks cannot be served.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Listen(#[from] crate::listen::Error),
    #[error(
        "the namespace {0:?} does not exist; create it, or name another in the configuration's `namespace`"
    )]
    MissingNamespace(String),
    #[error("failed to {action}")]
    Api { action: String, source: api::Failure },
    #[error("the API server did not say which user the operator is")]
    UnknownUser,
    #[error("failed to issue a certificate for {host}")]
    Issue { host: String, source: rcgen::Error },
    #[error("failed to read {path:?}, which is needed while internalCertManagement is off")]
    ReadCertificate { path: PathBuf, source: io::Error },
    #[error("the certificate and key in {origin} cannot be used")]
    UseCertificate { origin: String, source: tls::Error },
    #[error("the webhook server stopped")]
    Stopped(#[source] io::Error),
}

pub(crate) struct Settings {
    /// The operator's own namespace.
    pub(crate) namespace: String,
    /// The address that the API server calls in place of the Service.
    pub(crate) url: Option<WebhookUrl>,
    pub(crate) config: Arc<Configuration>,
    /// The value of the annotation from which the commands learn the settings.
    pub(crate) published: Option<String>,
}

impl Settings {
    /// The name by which the API server calls the webhooks, and which the certificate must cover.
    fn host(&self) -> String {
        let service = &self.config.internal_cert_management.webhook_service_name;
        match &self.url {
            Some(url) => url.host().to_owned(),
            None => format!("{service}.{}.svc", self.namespace),
        }
    }

    /// The part of a `clientConfig` that says where to call.
    fn address(&self, path: &str) -> Value {
        match &self.url {
            Some(url) => json!({"url": format!("{url}{path}")}),
            None => json!({"service": {
                "namespace": self.namespace,
                "name": self.config.internal_cert_management.webhook_service_name,
                "path": path,
                "port": 443,
            }}),
        }
    }

    fn port(&self) -> u16 {
        let of_url = self.url.as_ref().and_then(WebhookUrl::port);
        self.config.webhook.port.or(of_url).unwrap_or(Webhook::DEFAULT_PORT)
    }
}

/// A running HTTPS server that the API server may not know about yet.
pub(crate) struct Webhooks {
    client: Client,
    settings: Arc<Settings>,
    user: String,
    serving_cert: ServingCert,
    server: Handle<SocketAddr>,
    /// The server, and what keeps its certificate up to date.
    tasks: JoinSet<io::Result<()>>,
}

/// Binds the port, obtains a certificate and serves the webhooks in a task of their own. Transient
/// failures of the API server are logged and retried.
pub(crate) async fn start(
    client: Client,
    settings: Settings,
    config: CurrentConfig,
    questions: Questions,
) -> Result<Webhooks, Error> {
    let host = settings.config.webhook.host.as_deref();
    let listener = crate::listen::bind("webhooks", host, settings.port()).await?;
    api::retry_transient(|| require_namespace(&client, &settings.namespace)).await?;
    let user = api::retry_transient(|| own_user(&client)).await?;
    let settings = Arc::new(settings);
    let folder = &settings.config.webhook.cert_dir;
    let load = || ServingCert::load(client.clone(), settings.clone(), folder);
    let serving_cert = api::retry_transient(load).await?;

    let router = server::router(client.clone(), config, user.clone(), questions);
    let (server, mut tasks) = (Handle::new(), JoinSet::new());
    tasks.spawn(server::serve(listener, serving_cert.tls(), router, server.clone()));
    tasks.spawn(serving_cert.clone().follow());
    Ok(Webhooks { client, settings, user, serving_cert, server, tasks })
}

impl Webhooks {
    pub(crate) fn registrar(&self, config: Arc<Config>, lease_guard: LeaseGuard) -> Registrar {
        Registrar {
            client: self.client.clone(),
            settings: self.settings.clone(),
            config,
            user: self.user.clone(),
            serving_cert: self.serving_cert.clone(),
            lease_guard,
        }
    }

    /// Serves `router` on another port. An outside issuer may have a certificate for it in `folder`.
    pub(crate) async fn serve_beside(
        &mut self,
        listener: TcpListener,
        router: Router,
        folder: &Path,
    ) -> Result<(), Error> {
        let tls = self.tls_from(folder).await?;
        // This server is not drained, so the one task that ends at a stop is the webhooks' own.
        self.tasks.spawn(server::serve(listener, tls, router, Handle::new()));
        Ok(())
    }

    /// As [`Self::serve_beside`], and clients may present certificates. Nobody has checked who issued those.
    pub(crate) async fn serve_with_client_certificates(
        &mut self,
        listener: TcpListener,
        router: Router,
        folder: &Path,
    ) -> Result<(), Error> {
        let tls = self.tls_from(folder).await?;
        let tls =
            tls::asking_for_certificates(&self.settings.config.tls, tls).map_err(|source| {
                Error::UseCertificate { origin: folder.display().to_string(), source }
            })?;
        self.tasks.spawn(server::serve(listener, tls, router, Handle::new()));
        Ok(())
    }

    async fn tls_from(&mut self, folder: &Path) -> Result<RustlsConfig, Error> {
        if self.settings.config.internal_cert_management.enable || !folder.exists() {
            return Ok(self.serving_cert.tls());
        }
        let own = ServingCert::load(self.client.clone(), self.settings.clone(), folder).await?;
        self.tasks.spawn(own.clone().follow());
        Ok(own.tls())
    }

    /// Waits until the server stops by itself. Safe to cancel.
    pub(crate) async fn failure(&mut self) -> Error {
        Error::Stopped(match self.tasks.join_next().await {
            Some(Ok(Err(error))) => error,
            Some(Err(error)) => error.into(),
            _ => io::Error::other("its listener closed"),
        })
    }

    /// Takes no more connections, and answers the reviews that it has.
    pub(crate) async fn drain(mut self, deadline: Duration) {
        self.server.graceful_shutdown(Some(deadline));
        self.tasks.join_next().await;
    }
}

async fn require_namespace(client: &Client, name: &str) -> Result<(), Error> {
    let namespaces =
        Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<Namespace>(&()));
    match api::call(format!("read the namespace {name}"), namespaces.get_opt(name)).await? {
        Some(_) => Ok(()),
        None => Err(Error::MissingNamespace(name.to_owned())),
    }
}

async fn own_user(client: &Client) -> Result<String, Error> {
    let review = api::review(client, Kind::of::<SelfSubjectReview>(), json!({}));
    let status = api::call("learn the operator's user name", review).await?;
    status["userInfo"]["username"].as_str().map(str::to_owned).ok_or(Error::UnknownUser)
}
