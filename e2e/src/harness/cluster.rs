//! A test's handle to its sandbox and operator.

use std::path::Path;
use std::sync::PoisonError;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use kube::Client;
use kube::api::DynamicObject;
use tokio::sync::{Mutex, MutexGuard};
use tokio::task::JoinSet;

use super::proxy::{Fault, Injection, Requests};
use super::replicas::Replica;
use crate::sandbox::create_namespace;
use crate::{Kubectl, Operator, OperatorConfig, Sandbox, Write, audit};

pub(super) const NAMESPACE_PREFIX: &str = "scenario-";

/// An empty cluster that one test has to itself, with a fresh namespace that is the default of
/// [`client`](Self::client), [`kubectl`](Self::kubectl) and [`create`](Self::create).
pub struct Cluster {
    /// Never empty.
    pub(super) replicas: Vec<Replica>,
    pub(super) sandbox: Mutex<Sandbox>,
    namespace: String,
    client: Client,
    kubectl: Kubectl,
    pub(super) config: OperatorConfig,
    audit_log: std::sync::Mutex<audit::Log>,
    /// For each of the test's webhooks, the task that removes it once it is dropped.
    pub(super) webhooks: std::sync::Mutex<JoinSet<Result<()>>>,
}

impl Cluster {
    pub(super) async fn new(
        sandbox: Sandbox,
        binary: &Path,
        config: OperatorConfig,
        replicas: usize,
        operator_log: &Path,
    ) -> Result<Self> {
        let namespace = new_namespace(sandbox.client("default")?).await?;
        let audit_log = audit::Log::from_now(sandbox.state().join("audit.log"))?;
        Ok(Self {
            replicas: Replica::prepare(replicas, &sandbox, binary, &config, operator_log).await?,
            config,
            client: sandbox.client(&namespace)?,
            kubectl: sandbox.kubectl(&namespace)?,
            sandbox: sandbox.into(),
            namespace,
            audit_log: audit_log.into(),
            webhooks: Default::default(),
        })
    }

    /// Makes a new namespace of that name the test's.
    pub(super) async fn move_to(&mut self, namespace: &str) -> Result<()> {
        create_namespace(self.client(), namespace).await?;
        let sandbox = self.sandbox.get_mut();
        (self.client, self.kubectl) = (sandbox.client(namespace)?, sandbox.kubectl(namespace)?);
        namespace.clone_into(&mut self.namespace);
        Ok(())
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Creates one more empty namespace, and returns its name.
    pub async fn new_namespace(&self) -> Result<String> {
        new_namespace(self.client()).await
    }

    /// An administrator's client, for `Api::default_namespaced` and `Api::all`.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn kubectl(&self) -> &Kubectl {
        &self.kubectl
    }

    /// The `sluice` command, run as the user of that kubectl. It takes the same `--kubeconfig`.
    pub async fn sluice(&self, user: &Kubectl) -> Kubectl {
        user.with_program(self.operator().await.binary().to_owned())
    }

    /// Starts every replica. See [`Operator::start`].
    pub async fn start_operator(&self) -> Result<()> {
        let starts = self.replicas.iter().map(async |it| it.process().await.start().await);
        futures::future::try_join_all(starts).await.map(drop)
    }

    /// Kills every replica. See [`Operator::kill`].
    pub async fn kill_operator(&self) {
        for replica in &self.replicas {
            replica.process().await.kill();
        }
    }

    /// Kills the operator with SIGKILL, starts it again and waits until it is ready.
    pub async fn restart_operator(&self) -> Result<()> {
        self.kill_operator().await;
        self.start_operator().await
    }

    /// See [`Operator::uninstall`].
    pub async fn uninstall_operator(&self) -> Result<()> {
        self.kill_operator().await;
        self.operator().await.uninstall().await
    }

    /// The first replica, for finer control, such as a start that is not waited for. Do not keep
    /// the guard.
    pub async fn operator(&self) -> MutexGuard<'_, Operator> {
        self.replicas[0].process().await
    }

    /// What the operator has printed in this test, over all of its restarts, replica by replica.
    pub fn operator_log(&self) -> Result<String> {
        self.replicas.iter().map(Replica::log).collect()
    }

    /// See [`Sandbox::stop_api_server`].
    pub async fn stop_api_server(&self) {
        self.sandbox.lock().await.stop_api_server();
    }

    pub async fn start_api_server(&self) -> Result<()> {
        self.sandbox.lock().await.start_api_server().await
    }

    /// Stores objects exactly as they were saved, by restarting the control plane on them.
    pub async fn restore(&self, objects: &[DynamicObject]) -> Result<()> {
        self.sandbox.lock().await.restore(objects).await
    }

    /// Subjects some of the first replica's requests to a fault, until the result is dropped.
    pub fn inject(&self, fault: Fault, requests: Requests) -> Result<Injection> {
        self.replicas[0].inject(fault, requests)
    }

    /// Everyone's writes in this test, in order. Others' events and leases are not recorded.
    pub fn writes(&self) -> Result<Vec<Write>> {
        Ok(self.audit_log.lock().unwrap_or_else(PoisonError::into_inner).writes()?.to_vec())
    }

    /// Drops the writes recorded so far, so that `writes` stays fast in a long test.
    pub fn forget_writes(&self) -> Result<()> {
        self.audit_log.lock().unwrap_or_else(PoisonError::into_inner).forget()
    }

    /// The operator's writes in this test, in order.
    pub fn operator_writes(&self) -> Result<Vec<Write>> {
        Ok(self.writes()?.into_iter().filter(Write::is_operators).collect())
    }

    pub(super) async fn start_proxies(&self) -> Result<()> {
        let sandbox = self.sandbox.lock().await;
        for replica in &self.replicas {
            replica.start_proxy(&sandbox).await?;
        }
        Ok(())
    }

    pub(super) async fn start_stopped_replicas(&self) -> Result<()> {
        for replica in &self.replicas {
            let mut process = replica.process().await;
            if !process.is_started() {
                process.start().await?;
            }
        }
        Ok(())
    }

    /// Fails if a process has crashed. A process that is starting is checked by the code that starts it.
    pub(super) fn ensure_running(&self) -> Result<()> {
        if let Ok(mut sandbox) = self.sandbox.try_lock() {
            sandbox.ensure_running()?;
        }
        for mut operator in self.replicas.iter().filter_map(|it| it.operator.try_lock().ok()) {
            operator.ensure_running()?;
        }
        Ok(())
    }

    pub(super) fn into_sandbox(self) -> Sandbox {
        self.sandbox.into_inner()
    }
}

async fn new_namespace(client: Client) -> Result<String> {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    let name = format!("{NAMESPACE_PREFIX}{}", NEXT.fetch_add(1, Ordering::Relaxed));
    create_namespace(client, &name).await?;
    Ok(name)
}
