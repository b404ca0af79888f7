//! Settings of the operator's process: what it listens on and how it calls the API server.

use std::path::PathBuf;

use serde::Deserialize;

use super::decode::non_empty;
use super::rules::Rules;

/// The webhooks' HTTPS server.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Webhook {
    /// `None` means the port of `--webhook-url`, else [`Self::DEFAULT_PORT`].
    pub port: Option<u16>,
    /// `None` means every interface.
    #[serde(deserialize_with = "non_empty")]
    pub host: Option<String>,
    /// Holds `tls.crt` and `tls.key`. Read only when internal certificate management is off.
    pub cert_dir: PathBuf,
}

impl Default for Webhook {
    fn default() -> Self {
        Self { port: None, host: None, cert_dir: "/tmp/k8s-webhook-server/serving-certs".into() }
    }
}

impl Webhook {
    pub const DEFAULT_PORT: u16 = 9443;

    pub(super) fn check(&self, rules: &mut Rules) {
        rules.require(self.port != Some(0), "webhook.port", "must be from 1 to 65535");
    }
}

/// The liveness and readiness probes.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Health {
    pub health_probe_bind_address: BindAddress,
    pub readiness_endpoint_name: String,
    pub liveness_endpoint_name: String,
}

impl Default for Health {
    fn default() -> Self {
        Self {
            health_probe_bind_address: BindAddress::On { host: None, port: 8081 },
            readiness_endpoint_name: "readyz".to_owned(),
            liveness_endpoint_name: "healthz".to_owned(),
        }
    }
}

impl Health {
    pub(super) fn check(&self, rules: &mut Rules) {
        let [readiness, liveness] = [&self.readiness_endpoint_name, &self.liveness_endpoint_name]
            .map(|name| name.trim_matches('/'));
        rules.require(!readiness.is_empty(), "health.readinessEndpointName", "must not be empty");
        rules.require(!liveness.is_empty(), "health.livenessEndpointName", "must not be empty");
        let message = "must differ from readinessEndpointName";
        rules.require(readiness != liveness, "health.livenessEndpointName", message);
    }
}

/// Where a server listens: `HOST:PORT`, `:PORT`, or `0` for nowhere.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum BindAddress {
    Off,
    On {
        /// `None` means every interface.
        host: Option<String>,
        port: u16,
    },
}

impl TryFrom<String> for BindAddress {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if matches!(text.as_str(), "" | "0") {
            return Ok(Self::Off);
        }
        let invalid = || format!("{text:?} is not of the form HOST:PORT, :PORT or 0");
        let (host, port) = text.rsplit_once(':').ok_or_else(invalid)?;
        let host = host.trim_matches(['[', ']']);
        Ok(Self::On {
            host: (!host.is_empty()).then(|| host.to_owned()),
            port: port.parse().map_err(|_| invalid())?,
        })
    }
}

/// Whether the operator issues the webhooks' certificate, and for which Service.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct InternalCertManagement {
    pub enable: bool,
    pub webhook_service_name: String,
    pub webhook_secret_name: String,
}

impl Default for InternalCertManagement {
    fn default() -> Self {
        Self {
            enable: true,
            webhook_service_name: "kueue-webhook-service".to_owned(),
            webhook_secret_name: "kueue-webhook-server-cert".to_owned(),
        }
    }
}

impl InternalCertManagement {
    pub(super) fn check(&self, rules: &mut Rules) {
        let path = "internalCertManagement.webhookServiceName";
        let service = &self.webhook_service_name;
        rules.dns_label(path, service);
        let starts_with_digit = service.starts_with(|c: char| c.is_ascii_digit());
        rules.require(!starts_with_digit, path, "must start with a letter");
        rules.subdomain("internalCertManagement.webhookSecretName", &self.webhook_secret_name);
    }
}

/// The limit on calls to the API server.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClientConnection {
    /// Calls a second. Negative means no limit; it is never 0.
    pub qps: f64,
    /// Calls allowed at once above that rate. At least 1 when `qps` is positive.
    pub burst: i32,
}

impl Default for ClientConnection {
    fn default() -> Self {
        Self { qps: 300.0, burst: 500 }
    }
}

impl ClientConnection {
    pub(super) fn check(&self, rules: &mut Rules) {
        let message = "must be a positive number, or a negative one for no limit";
        rules.require(self.qps.is_normal(), "clientConnection.qps", message);
        let allows_calls = self.qps < 0.0 || self.burst > 0;
        rules.require(allows_calls, "clientConnection.burst", "must be at least 1");
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct VisibilityServer {
    /// `None` is every interface.
    pub bind_address: Option<std::net::IpAddr>,
    bind_port: Option<u16>,
}

impl VisibilityServer {
    pub fn port(&self) -> u16 {
        self.bind_port.unwrap_or(8082)
    }

    pub(super) fn check(&self, rules: &mut Rules) {
        rules.require(self.port() != 0, "visibilityServer.bindPort", "must be from 1 to 65535");
    }
}
