//! A real control plane on loopback, with simulated nodes or a [`RealNode`].

mod backup;
mod components;
mod credentials;
mod real_node;
mod state;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::PostParams;
use kube::runtime::wait::{Condition, conditions::is_crd_established};
use kube::{Api, Client};
use serde_json::json;

use crate::nodes::Nodes;
use crate::ports::{Port, retry_lost_ports};
use crate::process::Process;
use crate::{Kubectl, Programs, audit, eventually, while_healthy, workspace_path};
use components::Components;
use credentials::Credentials;
pub(crate) use credentials::User;
pub use real_node::RealNode;
pub use state::StateFolder;

/// The namespace that the operator is configured to call its own.
pub(crate) const OPERATOR_NAMESPACE: &str = "kueue-system";

/// A running cluster that has Sluice's CRDs and roles, and no operator. Dropping it stops every process.
pub struct Sandbox {
    simulated_nodes: Option<Nodes>,
    kubelet: Option<Process>,
    /// The API server and its clients. Empty while the API server is stopped.
    kubernetes: Vec<Process>,
    etcd: Process,
    api_port: Port,
    etcd_ports: [Port; 2],
    /// For one operator after another. A new address would have each rewrite the CRDs, which is slow.
    pub(crate) webhook_port: Arc<Port>,
    credentials: Credentials,
    // Last, so that the state folder is released only once nothing writes to it.
    components: Components,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Test,
    Install,
    Measurement,
}

impl Sandbox {
    pub async fn start(programs: Programs, state: StateFolder) -> Result<Self> {
        Self::start_with(programs, state, Purpose::Test).await
    }

    /// With nothing of Sluice's in the cluster, not even its namespace.
    pub async fn start_empty(programs: Programs, state: StateFolder) -> Result<Self> {
        Self::start_with(programs, state, Purpose::Install).await
    }

    /// For measurements: the API server spends nothing on an audit log.
    pub async fn start_unaudited(programs: Programs, state: StateFolder) -> Result<Self> {
        Self::start_with(programs, state, Purpose::Measurement).await
    }

    async fn start_with(programs: Programs, state: StateFolder, purpose: Purpose) -> Result<Self> {
        let is_measured = purpose == Purpose::Measurement;
        let audit = if is_measured { audit::nothing() } else { audit::policy() };
        let credentials = Credentials::issue(&state)?;
        state.write("audit-policy.json", &audit.to_string())?;
        let components =
            Components { programs, state, real_node: RealNode::entered()?, is_measured };

        let (etcd, etcd_ports) = retry_lost_ports(async || {
            let ports = [Port::claim()?, Port::claim()?];
            Ok((components.etcd(&ports[0], &ports[1]).await?, ports))
        })
        .await?;
        let (api_server, api_port) = retry_lost_ports(async || {
            let port = components.api_port()?;
            let admin = credentials.client(&port, User::ADMIN, "default")?;
            Ok((components.api_server(&port, &etcd_ports[0], &admin).await?, port))
        })
        .await?;

        let mut sandbox = Self {
            simulated_nodes: None,
            kubelet: None,
            kubernetes: vec![api_server],
            etcd,
            api_port,
            etcd_ports,
            webhook_port: Port::claim()?.into(),
            credentials,
            components,
        };
        sandbox.start_nodes().await?;
        if purpose == Purpose::Install {
            return sandbox.start_controllers().map(|()| sandbox);
        }
        // Before the garbage collector starts: it looks for new kinds only every 30 seconds.
        sandbox.install_crds().await?;
        sandbox.start_controllers()?;
        let namespace = create_namespace(sandbox.client("default")?, OPERATOR_NAMESPACE);
        while_healthy(|| sandbox.ensure_running(), namespace).await?;
        let rbac = workspace_path("config/rbac");
        sandbox.kubectl("default")?.run(&["apply", "-k", &rbac.to_string_lossy()]).await?;
        Ok(sandbox)
    }

    /// An administrator's client whose default namespace is `namespace`.
    pub fn client(&self, namespace: &str) -> Result<Client> {
        self.credentials.client(&self.api_port, User::ADMIN, namespace)
    }

    /// Writes `kubeconfig` in the state folder, for an administrator whose default namespace is
    /// `namespace`, and returns a kubectl that uses it.
    pub fn kubectl(&self, namespace: &str) -> Result<Kubectl> {
        Ok(Kubectl {
            program: self.components.programs.path("kubectl")?,
            kubeconfig: self.write_kubeconfig("kubeconfig", User::ADMIN, namespace)?,
        })
    }

    pub(crate) fn token(&self, user: &str) -> Result<&str> {
        self.credentials.token(user)
    }

    pub(crate) fn client_certificate(&self, user: User, has_expired: bool) -> Result<[String; 2]> {
        self.credentials.client_certificate(user, has_expired)
    }

    /// A client and a kubectl for whoever has `token`. The kubeconfig is written to `file`.
    pub(crate) fn access(
        &self,
        token: &str,
        file: &str,
        namespace: &str,
    ) -> Result<(Client, Kubectl)> {
        let text =
            self.credentials.kubeconfig(&format!("https://{}", self.api_port), token, namespace)?;
        let kubectl = Kubectl {
            program: self.components.programs.path("kubectl")?,
            kubeconfig: self.state().write(file, &text)?,
        };
        Ok((self.credentials.client_with(&self.api_port, token, namespace)?, kubectl))
    }

    pub(crate) fn api_port(&self) -> u16 {
        self.api_port.number()
    }

    /// For whoever has `token`, and reaches the API server at `url`.
    pub(crate) fn kubeconfig(&self, url: &str, token: &str) -> Result<String> {
        self.credentials.kubeconfig(url, token, "default")
    }

    pub fn state(&self) -> &StateFolder {
        &self.components.state
    }

    pub fn api_server_pid(&self) -> Result<i32> {
        let server = self.kubernetes.first().context("the API server is stopped")?;
        Ok(server.pid().as_raw_pid())
    }

    /// Kills the API server. The controller manager and the scheduler go with it, since they would
    /// otherwise back off for up to half a minute after its return.
    pub fn stop_api_server(&mut self) {
        self.kubernetes.clear();
    }

    /// Leaves the API server alone, so that a great many objects cost nobody else anything.
    pub fn stop_controllers(&mut self) {
        self.simulated_nodes = None;
        self.kubernetes.truncate(1);
    }

    /// Starts a stopped API server on its old port, with its old data.
    pub async fn start_api_server(&mut self) -> Result<()> {
        ensure!(self.kubernetes.is_empty(), "the API server is running");
        let admin = self.client("default")?;
        let server = self.components.api_server(&self.api_port, &self.etcd_ports[0], &admin);
        self.kubernetes.push(server.await?);
        self.start_controllers()
    }

    /// Fails if a program has ended by itself.
    pub fn ensure_running(&mut self) -> Result<()> {
        self.etcd.ensure_running()?;
        self.kubernetes.iter_mut().chain(&mut self.kubelet).try_for_each(Process::ensure_running)
    }

    pub(crate) fn write_kubeconfig(
        &self,
        file: &str,
        user: User,
        namespace: &str,
    ) -> Result<PathBuf> {
        self.write_kubeconfig_for(&format!("https://{}", self.api_port), file, user, namespace)
    }

    /// As [`write_kubeconfig`](Self::write_kubeconfig), for a proxy of the API server at `url`.
    pub(crate) fn write_kubeconfig_for(
        &self,
        url: &str,
        file: &str,
        user: User,
        namespace: &str,
    ) -> Result<PathBuf> {
        let text = self.credentials.kubeconfig(url, self.token(user.name())?, namespace)?;
        self.state().write(file, &text)
    }

    /// How to reach the API server, with no credentials.
    pub(crate) fn anonymous(&self) -> Result<kube::Config> {
        self.credentials.anonymous(&self.api_port)
    }

    async fn install_crds(&self) -> Result<()> {
        let crds = workspace_path("charts/sluice/files/crd/crds.yaml");
        let crds = crds.to_str().context("the checkout's path is not UTF-8")?;
        let kubectl = self.kubectl("default")?;
        kubectl.run(&["apply", "-f", crds]).await?;
        let client = self.client("default")?;
        eventually("the CRDs to be established", async || {
            let crds = Api::<CustomResourceDefinition>::all(client.clone());
            for crd in crds.list(&Default::default()).await? {
                ensure!(is_crd_established().matches_object(Some(&crd)), "{:?}", crd.status);
            }
            Ok(())
        })
        .await
    }

    async fn start_nodes(&mut self) -> Result<()> {
        let client = self.credentials.client(&self.api_port, User::NODES, "default")?;
        match &self.components.real_node {
            None => self.simulated_nodes = Some(Nodes::start(client).await?),
            Some(node) => {
                self.write_kubeconfig("kubelet.kubeconfig", User::NODES, "default")?;
                self.kubelet = Some(node.start(&self.components, client).await?);
            }
        }
        Ok(())
    }

    fn start_controllers(&mut self) -> Result<()> {
        self.write_kubeconfig(
            "controller-manager.kubeconfig",
            User::CONTROLLER_MANAGER,
            "default",
        )?;
        self.write_kubeconfig("scheduler.kubeconfig", User::SCHEDULER, "default")?;
        self.kubernetes.push(self.components.controller_manager()?);
        self.kubernetes.push(self.components.scheduler()?);
        Ok(())
    }
}

/// Creates a namespace, and waits for the service account without which it can have no pods.
pub(crate) async fn create_namespace(client: Client, name: &str) -> Result<()> {
    let namespace: Namespace = serde_json::from_value(json!({"metadata": {"name": name}}))?;
    Api::all(client.clone()).create(&PostParams::default(), &namespace).await?;
    let accounts = Api::<ServiceAccount>::namespaced(client, name);
    let what = format!("the default service account of {name}");
    eventually(&what, async || Ok(accounts.get("default").await.map(drop)?)).await
}
