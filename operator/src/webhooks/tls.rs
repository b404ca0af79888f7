//! The server's side of TLS.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::version::{TLS12, TLS13};
use sluice_crds::config::{Tls, TlsVersion};

/// Why a certificate and its key cannot be served.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("tls.crt is not a certificate in PEM")]
    Certificate(#[source] pem::Error),
    #[error("tls.key is not a private key in PEM")]
    Key(#[source] pem::Error),
    #[error(transparent)]
    Unusable(#[from] rustls::Error),
}

/// Prefers X25519, as Kubernetes does. The first of ring's own list is P-384, which is far slower.
#[expect(
    deprecated,
    reason = "ring lacks post-quantum algorithms, but is the provider that the client uses"
)]
pub fn provider() -> CryptoProvider {
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
    provider
}

/// Fails unless the key belongs to the certificate.
pub(super) fn server_config(
    limits: &Tls,
    certificate: &[u8],
    key: &[u8],
) -> Result<Arc<ServerConfig>, Error> {
    let chain: Result<_, _> = CertificateDer::pem_slice_iter(certificate).collect();
    let chain = chain.map_err(Error::Certificate)?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(Error::Key)?;

    let mut provider = provider();
    provider.kx_groups.retain(|group| limits.allows_curve(group.name().into()));
    // As in Go, the list of suites says nothing about TLS 1.3.
    provider.cipher_suites.retain(|suite| {
        suite.tls13().is_some()
            || suite.suite().as_str().is_some_and(|name| limits.allows_suite(name))
    });
    let versions: &[_] = match limits.min_version {
        TlsVersion::Tls12 => &[&TLS13, &TLS12],
        TlsVersion::Tls13 => &[&TLS13],
    };
    let config = ServerConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(versions)?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    Ok(Arc::new(config))
}
