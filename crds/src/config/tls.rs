//! The protocol versions, cipher suites and curves that the HTTPS server offers.

use serde::Deserialize;

use super::decode::or_default;
use super::rules::Rules;

/// secp256r1, secp384r1 and X25519.
const OFFERED_CURVES: &[u16] = &[23, 24, 29];

const OFFERED_SUITES: &[&str] = &[
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
];

/// Cipher suites that are valid in Kueue's file, and too weak for rustls to implement.
const LEGACY_SUITES: &[&str] = &[
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_RC4_128_SHA",
    "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_RC4_128_SHA",
    "TLS_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA256",
    "TLS_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_RSA_WITH_AES_256_CBC_SHA",
    "TLS_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_RSA_WITH_RC4_128_SHA",
];

/// Limits on what the HTTPS server negotiates.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Tls {
    pub min_version: TlsVersion,
    #[serde(deserialize_with = "or_default")]
    cipher_suites: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    curve_preferences: Vec<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum TlsVersion {
    #[default]
    #[serde(rename = "VersionTLS12")]
    Tls12,
    #[serde(rename = "VersionTLS13")]
    Tls13,
}

impl Tls {
    /// Whether the TLS 1.2 suite with this IANA name may be used.
    pub fn allows_suite(&self, name: &str) -> bool {
        // Go also knows the ChaCha20 suites by names that lack the hash.
        let names = [name, name.trim_end_matches("_SHA256")];
        self.cipher_suites.is_empty()
            || self.cipher_suites.iter().any(|suite| names.contains(&suite.as_str()))
    }

    /// Whether the curve with this IANA number may be used.
    pub fn allows_curve(&self, curve: u16) -> bool {
        self.curve_preferences.is_empty() || self.curve_preferences.contains(&curve)
    }

    pub(super) fn check(&self, rules: &mut Rules) {
        let is_valid = self.min_version == TlsVersion::Tls12 || self.cipher_suites.is_empty();
        let message = "must be empty when minVersion is VersionTLS13";
        rules.require(is_valid, "tls.cipherSuites", message);
        for suite in &self.cipher_suites {
            let known =
                [OFFERED_SUITES, LEGACY_SUITES].iter().any(|list| list.contains(&suite.as_str()));
            rules.syntax(known, "tls.cipherSuites", suite, "cipher suite");
        }
        let has_curve = OFFERED_CURVES.iter().any(|&curve| self.allows_curve(curve));
        let message = format_args!("must include one of {OFFERED_CURVES:?}");
        rules.require(has_curve, "tls.curvePreferences", message);
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let suites =
            self.cipher_suites.iter().filter(|suite| LEGACY_SUITES.contains(&suite.as_str()));
        let curves = self.curve_preferences.iter().filter(|curve| !OFFERED_CURVES.contains(curve));
        suites
            .map(|suite| format!("tls.cipherSuites: {suite} is never offered"))
            .chain(curves.map(|curve| format!("tls.curvePreferences: {curve} is never offered")))
    }
}
