//! Makes one sandbox a worker of another, as `docs/administer/multikueue.md` has an administrator do it.

use anyhow::{Context, Result};
use serde_json::json;

use crate::operator::Endpoint;
use crate::sandbox::OPERATOR_NAMESPACE;
use crate::{Kubectl, OperatorConfig, Sandbox, workspace_path};

const ACCOUNT: &str = "multikueue-manager";

/// The way from a manager to a worker's API server, which can be cut.
pub struct Link {
    /// As in `config/samples/multikueue`.
    pub name: String,
    /// The manager's credentials for the worker.
    pub kubeconfig: String,
    endpoint: Endpoint,
    api_port: u16,
}

impl Link {
    /// For the worker's operator, so that it takes the manager's word for who submitted a job.
    pub fn trust_manager(config: OperatorConfig) -> OperatorConfig {
        config.flag(&format!(
            "--trusted-gateways=system:serviceaccount:{OPERATOR_NAMESPACE}:{ACCOUNT}"
        ))
    }

    /// Gives the manager an account in the worker of that number, from 1.
    pub async fn to(worker: &Sandbox, number: usize) -> Result<Self> {
        let (_, kubectl) =
            worker.access(worker.token("admin")?, "setup.kubeconfig", OPERATOR_NAMESPACE)?;
        apply(&kubectl, "config/multikueue-worker/rbac.yaml").await?;
        let token = kubectl.run(&["create", "token", ACCOUNT, "--duration=168h"]).await?;
        let endpoint = Endpoint::balanced(1).await?.pop().context("there is no endpoint")?;
        let kubeconfig =
            worker.kubeconfig(&format!("https://{}", endpoint.address()), token.trim())?;
        let link = Self {
            name: format!("worker-{number}"),
            kubeconfig,
            endpoint,
            api_port: worker.api_port(),
        };
        link.restore();
        Ok(link)
    }

    /// Ends the open connections, and each new one.
    pub fn cut(&self) {
        self.endpoint.close();
    }

    pub fn restore(&self) {
        self.endpoint.open_to(self.api_port);
    }

    /// Stores `kubeconfig` in the manager's cluster, as the credentials of this worker.
    pub async fn register(&self, manager: &Kubectl, kubeconfig: &str) -> Result<()> {
        let metadata = json!({"name": self.name, "namespace": OPERATOR_NAMESPACE});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"kubeconfig": kubeconfig}});
        let cluster = json!({
            "apiVersion": sluice_crds::API_VERSION, "kind": "MultiKueueCluster", "metadata": {"name": self.name},
            "spec": {"clusterSource": {"kubeConfig": {"location": self.name}}},
        });
        manager
            .apply(
                &json!({"apiVersion": "v1", "kind": "List", "items": [secret, cluster]})
                    .to_string(),
            )
            .await
            .map(drop)
    }

    /// Gives every cluster the sample's queue, and waits until the manager's is active.
    pub async fn set_up(manager: &Kubectl, workers: &[(&Kubectl, &Self)]) -> Result<()> {
        apply(manager, "charts/sluice/files/multikueue/rbac.yaml").await?;
        for (worker, link) in workers {
            apply(worker, "config/samples/multikueue/1-worker.yaml").await?;
            link.register(manager, &link.kubeconfig).await?;
        }
        apply(manager, "config/samples/multikueue/2-manager.yaml").await?;
        let names = Vec::from_iter(workers.iter().map(|(_, link)| &link.name));
        let patch = json!({"spec": {"clusters": names}}).to_string();
        manager
            .run(&["patch", "multikueueconfig/workers", "--type=merge", "--patch", &patch])
            .await?;
        let wait = ["wait", "--for=condition=Active", "--timeout=2m"];
        manager.run(&[&wait[..], &["multikueueclusters", "--all"]].concat()).await?;
        manager.run(&[&wait[..], &["clusterqueue/fleet"]].concat()).await.map(drop)
    }
}

async fn apply(kubectl: &Kubectl, file: &str) -> Result<String> {
    kubectl.run(&["apply", "-f", &workspace_path(file).to_string_lossy()]).await
}
