//! The certificate in use, and where it is kept: in the Secret, or in files that someone else provides.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum_server::tls_rustls::RustlsConfig;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use rustls::ServerConfig;
use tokio::sync::{Mutex, watch};
use tracing::{info, warn};

use super::certificate::Bundle;
use super::{Error, Settings, api};
use crate::watch::changes;
use crate::with_causes;

const AUTHORITY: &str = "ca.crt";
const AUTHORITY_KEY: &str = "ca.key";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";

/// Files cost nothing to read, and their issuer may withdraw trust in the old ones at once.
const FILE_CHECK: Duration = Duration::from_secs(5);
/// The Secret is watched as well. This period is for a certificate that expires.
const SECRET_CHECK: Duration = Duration::from_hours(1);

#[derive(Clone)]
pub(super) struct ServingCert {
    source: Source,
    bundle: watch::Sender<Bundle>,
    tls: RustlsConfig,
    /// Held from a read to its use, so that an older reply never replaces a newer one.
    turn: Arc<Mutex<()>>,
}

#[derive(Clone)]
struct Source {
    secrets: Api<Secret>,
    settings: Arc<Settings>,
    /// Set if the operator is not the issuer.
    folder: Option<PathBuf>,
}

impl ServingCert {
    /// `folder` is read if internal certificate management is off.
    pub(super) async fn load(
        client: Client,
        settings: Arc<Settings>,
        folder: &Path,
    ) -> Result<Self, Error> {
        let folder = (!settings.config.internal_cert_management.enable).then(|| folder.to_owned());
        let source =
            Source { secrets: Api::namespaced(client, &settings.namespace), settings, folder };
        let bundle = source.fetch(&Bundle::repaired).await?;
        let tls = RustlsConfig::from_config(source.server_config(&bundle)?);
        Ok(Self { source, bundle: watch::Sender::new(bundle), tls, turn: Arc::default() })
    }

    /// Serves each certificate from when it is stored. Never returns.
    pub(super) async fn follow(self) -> io::Result<()> {
        let Source { secrets, settings, folder } = &self.source;
        let (mut edits, period) = match folder {
            Some(_) => (stream::pending().boxed(), FILE_CHECK),
            None => (changes(secrets.clone(), secret_name(settings)).boxed(), SECRET_CHECK),
        };
        let mut pause = period;
        loop {
            tokio::time::timeout(pause, edits.next()).await.ok();
            // The API server already trusts what is being served, so that bundle best replaces a broken Secret.
            let current = self.bundle.borrow().clone();
            let restore = |stored: &Bundle, host: &str, now| match stored.serves(host, now) {
                true => Ok(stored.clone()),
                false => current.repaired(host, now),
            };
            pause = period;
            if let Err(error) = self.refresh(&restore).await {
                warn!(error = with_causes(&error), "failed to refresh the certificate");
                pause = FILE_CHECK;
            }
            // Bounds the rate of writes when another issuer insists on another certificate.
            tokio::time::sleep(api::RETRY_DELAY).await;
        }
    }

    /// Takes the next step of a renewal, if one is due. `trusted` is what the API server has been told.
    pub(super) async fn renew(&self, trusted: &[u8]) -> Result<(), Error> {
        let step = |stored: &Bundle, host: &str, now| match stored.authority == trusted {
            true => stored.renewed(host, now),
            false => stored.repaired(host, now),
        };
        self.refresh(&step).await
    }

    /// A handle that follows every refresh.
    pub(super) fn tls(&self) -> RustlsConfig {
        self.tls.clone()
    }

    pub(super) fn bundles(&self) -> watch::Receiver<Bundle> {
        self.bundle.subscribe()
    }

    async fn refresh(&self, revise: Revise<'_>) -> Result<(), Error> {
        let _turn = self.turn.lock().await;
        let bundle = self.source.fetch(revise).await?;
        if bundle != *self.bundle.borrow() {
            self.tls.reload_from_config(self.source.server_config(&bundle)?);
            self.bundle.send_replace(bundle);
            info!("serving a new certificate");
        }
        Ok(())
    }
}

/// From what the Secret holds, the host and the time, what it should hold.
type Revise<'a> = &'a (dyn Fn(&Bundle, &str, Timestamp) -> Result<Bundle, rcgen::Error> + Sync);

impl Source {
    fn server_config(&self, bundle: &Bundle) -> Result<Arc<ServerConfig>, Error> {
        super::tls::server_config(&self.settings.config.tls, &bundle.certificate, &bundle.key)
            .map_err(|source| Error::UseCertificate { origin: self.description(), source })
    }

    fn description(&self) -> String {
        let (namespace, name) = (&self.settings.namespace, secret_name(&self.settings));
        match &self.folder {
            Some(folder) => format!("{folder:?}"),
            None => format!("the Secret {namespace}/{name}"),
        }
    }

    /// Reads the files, or else the Secret, and stores what `revise` makes of the Secret.
    ///
    /// The write is conditional on what was read, so of two replicas that start together one gets a
    /// conflict, and on its next attempt finds the other's certificate.
    async fn fetch(&self, revise: Revise<'_>) -> Result<Bundle, Error> {
        if let Some(folder) = &self.folder {
            return read_files(folder).await;
        }
        let (secrets, name, description) =
            (&self.secrets, secret_name(&self.settings), self.description());
        let stored = api::call(format!("read {description}"), secrets.get_opt(name)).await?;
        let exists = stored.is_some();
        let mut secret = stored.unwrap_or_default();
        let data = secret.data.get_or_insert_default();

        let part = |key| data.get(key).cloned().unwrap_or_default().0;
        let found = Bundle {
            authority: part(AUTHORITY),
            authority_key: part(AUTHORITY_KEY),
            certificate: part(CERTIFICATE),
            key: part(KEY),
        };
        let host = self.settings.host();
        let bundle = match revise(&found, &host, Timestamp::now()) {
            Ok(bundle) if bundle == found => return Ok(bundle),
            Ok(bundle) => bundle,
            Err(source) => return Err(Error::Issue { host, source }),
        };

        for (key, part) in [
            (AUTHORITY, &bundle.authority),
            (AUTHORITY_KEY, &bundle.authority_key),
            (CERTIFICATE, &bundle.certificate),
            (KEY, &bundle.key),
        ] {
            data.insert(key.to_owned(), ByteString(part.clone()));
        }
        secret.metadata.name = Some(name.to_owned());
        let (action, params) = (format!("write {description}"), api::own_write());
        if exists {
            api::call(action, secrets.replace(name, &params, &secret)).await?;
        } else {
            api::call(action, secrets.create(&params, &secret)).await?;
        }
        info!(host, "stored the webhook certificate in {description}");
        Ok(bundle)
    }
}

async fn read_files(directory: &Path) -> Result<Bundle, Error> {
    let read = |path| async move {
        let contents = tokio::fs::read(&path).await;
        contents.map_err(|source| Error::ReadCertificate { path, source })
    };
    let certificate = read(directory.join(CERTIFICATE)).await?;
    let key = read(directory.join(KEY)).await?;
    Ok(Bundle { certificate, key, ..Bundle::default() })
}

fn secret_name(settings: &Settings) -> &str {
    &settings.config.internal_cert_management.webhook_secret_name
}
