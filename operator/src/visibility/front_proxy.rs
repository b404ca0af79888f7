//! Who a client certificate says the caller is: its own subject, or whoever the aggregator passes on.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::HeaderMap;
use percent_encoding::percent_decode_str;
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;

use crate::reviews::Caller;
use crate::webhooks::crypto_provider;

pub(super) const NAMESPACE: &str = "kube-system";
pub(super) const CONFIG_MAP: &str = "extension-apiserver-authentication";

/// What kube-apiserver publishes in that ConfigMap. The default trusts nobody.
#[derive(Default)]
pub(super) struct Trust {
    proxies: Option<Arc<dyn ClientCertVerifier>>,
    clients: Option<Arc<dyn ClientCertVerifier>>,
    /// Empty allows any.
    proxy_names: Vec<String>,
    user_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

impl Trust {
    pub(super) fn new(data: &BTreeMap<String, String>) -> Self {
        let list = |key: &str| {
            let text = data.get(&format!("requestheader-{key}")).filter(|it| !it.is_empty());
            text.map_or(Some(Vec::new()), |it| serde_json::from_str(it).ok())
        };
        let names = list("allowed-names");
        Self {
            proxies: verifier(data.get("requestheader-client-ca-file")).filter(|_| names.is_some()),
            clients: verifier(data.get("client-ca-file")),
            proxy_names: names.unwrap_or_default(),
            user_headers: list("username-headers").unwrap_or_default(),
            uid_headers: list("uid-headers").unwrap_or_default(),
            group_headers: list("group-headers").unwrap_or_default(),
            extra_prefixes: list("extra-headers-prefix").unwrap_or_default(),
        }
    }

    pub(super) fn caller(
        &self,
        chain: &[CertificateDer<'_>],
        headers: &HeaderMap,
    ) -> Option<Caller> {
        let (own, rest) = chain.split_first()?;
        let is_under = |authority: &Option<Arc<dyn ClientCertVerifier>>| {
            authority.iter().any(|it| it.verify_client_cert(own, rest, UnixTime::now()).is_ok())
        };
        let (_, parsed) = x509_parser::parse_x509_certificate(own).ok()?;
        let subject = parsed.subject();
        let name = subject.iter_common_name().find_map(|it| it.as_str().ok()).unwrap_or_default();
        let may_proxy = self.proxy_names.is_empty() || self.proxy_names.iter().any(|it| it == name);
        let passed_on = self.passed_on(headers).filter(|_| may_proxy && is_under(&self.proxies));
        passed_on.or_else(|| {
            let groups =
                subject.iter_organization().filter_map(|it| Some(it.as_str().ok()?.into()));
            let caller =
                Caller { user: name.into(), groups: groups.collect(), ..Caller::default() };
            (!name.is_empty() && is_under(&self.clients)).then_some(caller)
        })
    }

    fn passed_on(&self, headers: &HeaderMap) -> Option<Caller> {
        let text =
            |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let values = |names: &[String]| {
            let all = names.iter().flat_map(|name| headers.get_all(name)).map(text);
            Vec::from_iter(all.filter(|it| !it.is_empty()))
        };
        let mut extra = BTreeMap::<_, Vec<_>>::new();
        for prefix in self.extra_prefixes.iter().map(|it| it.to_lowercase()) {
            for (name, value) in headers {
                if let Some(key) = name.as_str().strip_prefix(&prefix) {
                    let key = percent_decode_str(key).decode_utf8_lossy().into_owned();
                    extra.entry(key).or_default().push(text(value));
                }
            }
        }
        Some(Caller {
            user: values(&self.user_headers).into_iter().next()?,
            uid: values(&self.uid_headers).into_iter().next().unwrap_or_default(),
            groups: values(&self.group_headers),
            extra,
        })
    }
}

fn verifier(pem: Option<&String>) -> Option<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem?.as_bytes()).flatten());
    WebPkiClientVerifier::builder_with_provider(roots.into(), crypto_provider().into()).build().ok()
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    use super::*;

    fn authority() -> CertifiedIssuer<'static, KeyPair> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    }

    #[test]
    fn headers_are_believed_only_from_a_named_client_of_the_proxies_authority() {
        let (proxies, clients, stranger) = (authority(), authority(), authority());
        let data = [
            ("requestheader-client-ca-file", proxies.pem()),
            ("client-ca-file", clients.pem()),
            ("requestheader-allowed-names", r#"["front"]"#.into()),
            ("requestheader-username-headers", r#"["X-Remote-User"]"#.into()),
            ("requestheader-group-headers", r#"["X-Remote-Group"]"#.into()),
            ("requestheader-extra-headers-prefix", r#"["X-Remote-Extra-"]"#.into()),
        ];
        let trust = Trust::new(&data.map(|(key, value)| (key.to_owned(), value)).into());
        let headers = [
            ("x-remote-user", "alice"),
            ("x-remote-group", "a"),
            ("x-remote-group", "b"),
            ("x-remote-extra-a%2fb", "c"),
        ];
        let headers = HeaderMap::from_iter(
            headers.map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap())),
        );
        let caller = |name: &str, issuer: &CertifiedIssuer<'_, KeyPair>| {
            let mut params = CertificateParams::default();
            params.distinguished_name.push(DnType::CommonName, name);
            let certificate = params.signed_by(&KeyPair::generate().unwrap(), issuer).unwrap();
            trust.caller(&[certificate.der().clone()], &headers)
        };
        let alice = caller("front", &proxies).unwrap();
        assert_eq!(
            [alice.user, alice.groups.join(","), alice.extra["a/b"].join(",")],
            ["alice", "a,b", "c"]
        );
        assert_eq!(
            caller("front", &clients),
            Some(Caller { user: "front".into(), ..Caller::default() })
        );
        assert_eq!(caller("other", &proxies), None);
        assert_eq!(caller("front", &stranger), None);
        assert_eq!(trust.caller(&[], &headers), None);
    }
}
