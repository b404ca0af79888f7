//! People and service accounts who are no administrators.

use anyhow::{Result, ensure};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client};
use serde_json::{Value, json};

use super::{Cluster, Object};
use crate::{Kubectl, eventually};

/// Someone with a token of their own, who may do anything in the test's namespace and nothing
/// outside it.
pub struct Actor<'a> {
    cluster: &'a Cluster,
    name: String,
    client: Client,
    kubectl: Kubectl,
}

impl Cluster {
    /// One of `alice` (in the group `research`), `bob` (`research`, `interns`) and `carol` (`interns`).
    pub async fn user(&self, name: &str) -> Result<Actor<'_>> {
        let token = self.sandbox.lock().await.token(name)?.to_owned();
        self.actor(name.to_owned(), &token).await
    }

    /// One of the same users with no rights at all, as their token and their kubectl.
    pub async fn stranger(&self, name: &str) -> Result<(String, Kubectl)> {
        let sandbox = self.sandbox.lock().await;
        let token = sandbox.token(name)?.to_owned();
        let (_, kubectl) =
            sandbox.access(&token, &format!("{name}.kubeconfig"), self.namespace())?;
        Ok((token, kubectl))
    }

    /// A service account of the test's namespace, which is created if it is missing.
    pub async fn service_account(&self, name: &str) -> Result<Actor<'_>> {
        if !self.object::<ServiceAccount>(name).await?.exists().await? {
            self.create(
                json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}),
            )
            .await?;
        }
        self.token_holder(name, &[]).await
    }

    /// The service account of a pod, with the token that a kubelet would give to that pod.
    pub async fn inside(&self, pod: &Object) -> Result<Actor<'_>> {
        let spec = &pod.get::<Value>().await?["spec"];
        let account = spec["serviceAccountName"].as_str().unwrap_or("default");
        self.token_holder(account, &["--bound-object-kind=Pod", "--bound-object-name", pod.name()])
            .await
    }

    async fn token_holder(&self, account: &str, binding: &[&str]) -> Result<Actor<'_>> {
        let token = self.kubectl().run(&[&["create", "token", account], binding].concat()).await?;
        let name = format!("system:serviceaccount:{}:{account}", self.namespace());
        self.actor(name, token.trim()).await
    }

    async fn actor(&self, name: String, token: &str) -> Result<Actor<'_>> {
        let file = format!("{}.kubeconfig", &token[token.len().saturating_sub(16)..]);
        let (client, kubectl) = self.sandbox.lock().await.access(token, &file, self.namespace())?;
        self.create(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {"generateName": "actor-"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": name}],
        }))
        .await?;
        let question = json!({"spec": {"resourceAttributes": {"namespace": self.namespace(), "verb": "create", "resource": "pods"}}});
        let question = serde_json::from_value(question)?;
        let reviews = Api::<SelfSubjectAccessReview>::all(client.clone());
        eventually(&format!("the role of {name} to take effect"), async || {
            let answer = reviews.create(&Default::default(), &question).await?;
            ensure!(answer.status.is_some_and(|status| status.allowed), "it has not");
            Ok(())
        })
        .await?;
        Ok(Actor { cluster: self, name, client, kubectl })
    }
}

impl Actor<'_> {
    /// The user name that the API server sees.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn kubectl(&self) -> &Kubectl {
        &self.kubectl
    }

    /// As [`Cluster::create`]. Whatever is then done through the result is done as the administrator.
    pub async fn create(&self, manifest: impl Into<Value>) -> Result<Object> {
        self.cluster.create_with(&self.client, manifest.into()).await
    }
}

/// Whether the API server answered a request with this HTTP status.
pub fn has_code(error: &anyhow::Error, code: u16) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == code)
}
