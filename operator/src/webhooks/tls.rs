//! The server's side of TLS.

use std::sync::Arc;

use axum_server::tls_rustls::RustlsConfig;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::version::{TLS12, TLS13};
use rustls::{
    ConfigBuilder, DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme,
    WantsVerifier,
};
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
    Ok(Arc::new(builder(limits)?.with_no_client_auth().with_single_cert(chain, key)?))
}

/// Serves whatever certificate `current` has, and asks the client for one without demanding it.
pub(super) fn asking_for_certificates(
    limits: &Tls,
    current: RustlsConfig,
) -> Result<RustlsConfig, Error> {
    let verifier = Arc::new(AnyIssuer(provider().signature_verification_algorithms));
    let builder = builder(limits)?.with_client_cert_verifier(verifier);
    Ok(RustlsConfig::from_config(Arc::new(builder.with_cert_resolver(Arc::new(Current(current))))))
}

fn builder(limits: &Tls) -> Result<ConfigBuilder<ServerConfig, WantsVerifier>, rustls::Error> {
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
    ServerConfig::builder_with_provider(Arc::new(provider)).with_protocol_versions(versions)
}

#[derive(Debug)]
struct Current(RustlsConfig);

impl ResolvesServerCert for Current {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.get_inner().cert_resolver.resolve(hello)
    }
}

/// Proves only that the client has the certificate's key. The issuer is checked for each request, since
/// two authorities mean different things, and either may be replaced while a connection is open.
#[derive(Debug)]
struct AnyIssuer(WebPkiSupportedAlgorithms);

impl ClientCertVerifier for AnyIssuer {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
