use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::ByteString;
use kube::{Client, Config};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use ring::rand::{SystemRandom, generate};
use serde_json::json;

use super::{RealNode, StateFolder};
use crate::ports::Port;

/// Someone who has a token.
#[derive(Clone, Copy)]
pub(crate) struct User {
    name: &'static str,
    /// Separated by commas.
    groups: &'static str,
}

impl User {
    pub(crate) const ADMIN: Self = Self { name: "admin", groups: "system:masters" };
    /// The operator's user has what `config/rbac` gives it, and nothing more.
    pub(crate) const OPERATOR: Self = Self {
        name: "system:serviceaccount:kueue-system:kueue-controller-manager",
        groups: "system:serviceaccounts,system:serviceaccounts:kueue-system",
    };
    pub(crate) const NODES: Self = Self { name: "nodes", groups: "system:masters" };
    pub(crate) const CONTROLLER_MANAGER: Self =
        Self { name: "system:kube-controller-manager", groups: "system:authenticated" };
    pub(crate) const SCHEDULER: Self =
        Self { name: "system:kube-scheduler", groups: "system:authenticated" };
    const ALL: [Self; 8] = [
        Self::ADMIN,
        Self::OPERATOR,
        Self::NODES,
        Self::CONTROLLER_MANAGER,
        Self::SCHEDULER,
        Self { name: "alice", groups: "research" },
        Self { name: "bob", groups: "research,interns" },
        Self { name: "carol", groups: "interns" },
    ];

    pub(crate) fn name(self) -> &'static str {
        self.name
    }
}

/// The API server's certificate and a token for each [`User`].
pub(super) struct Credentials {
    certificate_pem: String,
    certificate_der: Vec<u8>,
    tokens: HashMap<&'static str, String>,
    client_authority: CertifiedIssuer<'static, KeyPair>,
}

impl Credentials {
    /// Makes new secrets, and writes the files from which the API server reads them.
    pub(super) fn issue(state: &StateFolder) -> Result<Self> {
        prefer_x25519();
        let addresses = ["127.0.0.1", RealNode::API_ADDRESS].map(str::to_owned);
        let key = new_key()?;
        let serving = CertificateParams::new(addresses)?.self_signed(&key)?;
        state.write("serving.crt", &serving.pem())?;
        state.write("serving.key", &key.serialize_pem())?;

        let signing = new_key()?;
        state.write("service-accounts.key", &signing.serialize_pem())?;
        state.write("service-accounts.pub", &signing.public_key_pem())?;

        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let client_authority = CertifiedIssuer::self_signed(authority.clone(), new_key()?)?;
        state.write("clients.crt", &client_authority.pem())?;

        authority.distinguished_name.push(DnType::CommonName, "proxies");
        let proxy_authority = CertifiedIssuer::self_signed(authority, new_key()?)?;
        let (mut aggregator, key) = (CertificateParams::default(), new_key()?);
        aggregator.distinguished_name.push(DnType::CommonName, "aggregator");
        state.write("proxies.crt", &proxy_authority.pem())?;
        state.write("aggregator.crt", &aggregator.signed_by(&key, &proxy_authority)?.pem())?;
        state.write("aggregator.key", &key.serialize_pem())?;

        let mut tokens = HashMap::new();
        let mut table = String::new();
        for User { name, groups } in User::ALL {
            let random = generate(&SystemRandom::new()).map_err(|_| anyhow!("no randomness"))?;
            let token = format!("{:032x}", u128::from_le_bytes(random.expose()));
            table += &format!("{token},{name},{name},\"{groups}\"\n");
            tokens.insert(name, token);
        }
        state.write("tokens.csv", &table)?;

        Ok(Self {
            certificate_pem: serving.pem(),
            certificate_der: serving.der().to_vec(),
            tokens,
            client_authority,
        })
    }

    /// A certificate and its key, in PEM. The certificate names none of the user's groups.
    pub(super) fn client_certificate(&self, user: User, has_expired: bool) -> Result<[String; 2]> {
        let (mut params, key) = (CertificateParams::default(), new_key()?);
        params.distinguished_name.push(DnType::CommonName, user.name);
        if has_expired {
            params.not_after = rcgen::date_time_ymd(2000, 1, 1);
        }
        Ok([params.signed_by(&key, &self.client_authority)?.pem(), key.serialize_pem()])
    }

    pub(super) fn token(&self, user: &str) -> Result<&str> {
        Ok(self.tokens.get(user).with_context(|| format!("the sandbox has no user {user}"))?)
    }

    pub(super) fn kubeconfig(&self, url: &str, token: &str, namespace: &str) -> Result<String> {
        Ok(serde_saphyr::to_string(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": {
                "server": url,
                "certificate-authority-data": ByteString(self.certificate_pem.clone().into()),
            }}],
            "users": [{"name": "user", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {
                "cluster": "sandbox",
                "user": "user",
                "namespace": namespace,
            }}],
            "current-context": "sandbox",
        }))?)
    }

    pub(super) fn client(&self, server: &Port, user: User, namespace: &str) -> Result<Client> {
        self.client_with(server, self.token(user.name)?, namespace)
    }

    pub(super) fn client_with(
        &self,
        server: &Port,
        token: &str,
        namespace: &str,
    ) -> Result<Client> {
        let mut config = self.anonymous(server)?;
        config.default_namespace = namespace.to_owned();
        config.auth_info.token = Some(token.to_owned().into());
        Ok(config.try_into()?)
    }

    /// Built by hand, so that no proxy or other setting comes in from the environment.
    pub(super) fn anonymous(&self, server: &Port) -> Result<Config> {
        let mut config = Config::new(format!("https://{server}").parse()?);
        config.root_cert = Some(vec![self.certificate_der.clone()]);
        Ok(config)
    }
}

/// Tests open thousands of connections, and the default, P-384, makes each several times as dear.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

#[expect(deprecated, reason = "ring is the provider that kube uses")]
fn prefer_x25519() {
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
    provider.install_default().ok();
}
