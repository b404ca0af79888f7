use anyhow::{Result, anyhow};
use k8s_openapi::ByteString;
use kube::{Client, Config};
use rcgen::KeyPair;
use ring::rand::{SystemRandom, generate};
use serde_json::json;

use super::StateFolder;
use crate::ports::Port;

#[derive(Clone, Copy)]
pub(crate) enum User {
    Admin,
    Operator,
    Nodes,
    ControllerManager,
    Scheduler,
}

impl User {
    const ALL: [Self; 5] =
        [Self::Admin, Self::Operator, Self::Nodes, Self::ControllerManager, Self::Scheduler];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Operator => "sluice",
            Self::Nodes => "simulated-nodes",
            Self::ControllerManager => "system:kube-controller-manager",
            Self::Scheduler => "system:kube-scheduler",
        }
    }

    fn group(self) -> &'static str {
        match self {
            Self::Admin | Self::Operator | Self::Nodes => "system:masters",
            Self::ControllerManager | Self::Scheduler => "system:authenticated",
        }
    }
}

/// The API server's certificate and a token for each [`User`].
pub(super) struct Credentials {
    certificate_pem: String,
    certificate_der: Vec<u8>,
    tokens: [String; User::ALL.len()],
}

impl Credentials {
    /// Makes new secrets, and writes the files from which the API server reads them.
    pub(super) fn issue(state: &StateFolder) -> Result<Self> {
        let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        state.write("serving.crt", &serving.cert.pem())?;
        state.write("serving.key", &serving.signing_key.serialize_pem())?;

        let signing = KeyPair::generate()?;
        state.write("service-accounts.key", &signing.serialize_pem())?;
        state.write("service-accounts.pub", &signing.public_key_pem())?;

        let mut tokens = User::ALL.map(|_| String::new());
        let mut table = String::new();
        for (user, token) in User::ALL.into_iter().zip(&mut tokens) {
            let random = generate(&SystemRandom::new()).map_err(|_| anyhow!("no randomness"))?;
            *token = format!("{:032x}", u128::from_le_bytes(random.expose()));
            table += &format!("{token},{0},{0},{1}\n", user.name(), user.group());
        }
        state.write("tokens.csv", &table)?;

        Ok(Self {
            certificate_pem: serving.cert.pem(),
            certificate_der: serving.cert.der().to_vec(),
            tokens,
        })
    }

    pub(super) fn kubeconfig(&self, url: &str, user: User, namespace: &str) -> Result<String> {
        Ok(serde_saphyr::to_string(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": {
                "server": url,
                "certificate-authority-data": ByteString(self.certificate_pem.clone().into()),
            }}],
            "users": [{"name": user.name(), "user": {"token": self.tokens[user as usize]}}],
            "contexts": [{"name": "sandbox", "context": {
                "cluster": "sandbox",
                "user": user.name(),
                "namespace": namespace,
            }}],
            "current-context": "sandbox",
        }))?)
    }

    pub(super) fn client(&self, server: &Port, user: User, namespace: &str) -> Result<Client> {
        let mut config = self.anonymous(server)?;
        config.default_namespace = namespace.to_owned();
        config.auth_info.token = Some(self.tokens[user as usize].clone().into());
        Ok(config.try_into()?)
    }

    /// Built by hand, so that no proxy or other setting comes in from the environment.
    pub(super) fn anonymous(&self, server: &Port) -> Result<Config> {
        let mut config = Config::new(format!("https://{server}").parse()?);
        config.root_cert = Some(vec![self.certificate_der.clone()]);
        Ok(config)
    }
}
