//! The certificate in use, and where it is kept: in the Secret, or in files that someone else provides.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum_server::tls_rustls::RustlsConfig;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use rustls::ServerConfig;

use super::certificate::Bundle;
use super::{Error, Settings, api};

const AUTHORITY: &str = "ca.crt";
const AUTHORITY_KEY: &str = "ca.key";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";

pub(super) struct Identity {
    bundle: Bundle,
    tls: RustlsConfig,
}

impl Identity {
    pub(super) async fn load(client: &Client, settings: &Settings) -> Result<Self, Error> {
        let bundle = fetch(client, settings).await?;
        let tls = RustlsConfig::from_config(server_config(settings, &bundle)?);
        Ok(Self { bundle, tls })
    }

    /// Switches the running server to the stored certificate, if that was replaced or needs renewal.
    pub(super) async fn refresh(
        &mut self,
        client: &Client,
        settings: &Settings,
    ) -> Result<(), Error> {
        let bundle = fetch(client, settings).await?;
        if bundle != self.bundle {
            self.tls.reload_from_config(server_config(settings, &bundle)?);
            self.bundle = bundle;
            tracing::info!("serving a new webhook certificate");
        }
        Ok(())
    }

    /// Files cost nothing to read, and their issuer may withdraw trust in the old ones at once.
    pub(super) fn refresh_interval(settings: &Settings) -> Duration {
        if settings.config.internal_cert_management.enable {
            Duration::from_hours(1)
        } else {
            Duration::from_secs(5)
        }
    }

    /// A handle that follows every refresh.
    pub(super) fn tls(&self) -> RustlsConfig {
        self.tls.clone()
    }

    /// What the API server must trust, if the operator is the issuer.
    pub(super) fn authority(&self) -> Option<&[u8]> {
        Some(&self.bundle.authority[..]).filter(|authority| !authority.is_empty())
    }
}

fn server_config(settings: &Settings, bundle: &Bundle) -> Result<Arc<ServerConfig>, Error> {
    let config = &settings.config;
    super::tls::server_config(&config.tls, &bundle.certificate, &bundle.key).map_err(|source| {
        let origin = if config.internal_cert_management.enable {
            secret_description(settings)
        } else {
            format!("{:?}", config.webhook.cert_dir)
        };
        Error::UseCertificate { origin, source }
    })
}

async fn fetch(client: &Client, settings: &Settings) -> Result<Bundle, Error> {
    if settings.config.internal_cert_management.enable {
        from_secret(client, settings).await
    } else {
        from_files(&settings.config.webhook.cert_dir).await
    }
}

async fn from_files(directory: &Path) -> Result<Bundle, Error> {
    let read = |path| async move {
        let contents = tokio::fs::read(&path).await;
        contents.map_err(|source| Error::ReadCertificate { path, source })
    };
    Ok(Bundle {
        certificate: read(directory.join(CERTIFICATE)).await?,
        key: read(directory.join(KEY)).await?,
        ..Bundle::default()
    })
}

/// The write is conditional on what was read, so of two operators that start together one gets a
/// conflict, and on its next attempt finds the other's certificate.
async fn from_secret(client: &Client, settings: &Settings) -> Result<Bundle, Error> {
    let secrets = Api::<Secret>::namespaced(client.clone(), &settings.namespace);
    let name = &settings.config.internal_cert_management.webhook_secret_name;
    let description = secret_description(settings);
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
    let host = settings.host();
    let bundle = match found.renewed(&host, Timestamp::now()) {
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
    secret.metadata.name = Some(name.clone());
    let (action, params) = (format!("write {description}"), api::own_write());
    if exists {
        api::call(action, secrets.replace(name, &params, &secret)).await?;
    } else {
        api::call(action, secrets.create(&params, &secret)).await?;
    }
    tracing::info!(host, "issued a webhook certificate and stored it in {description}");
    Ok(bundle)
}

fn secret_description(settings: &Settings) -> String {
    let name = &settings.config.internal_cert_management.webhook_secret_name;
    format!("the Secret {}/{name}", settings.namespace)
}
