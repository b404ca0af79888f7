//! The operator's processes in a scenario, and which of them leads.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube::api::DeleteParams;
use tokio::sync::{Mutex, MutexGuard};

use super::Cluster;
use super::proxy::{Fault, Injection, Proxy, Requests};
use crate::operator::Endpoint;
use crate::process::read_from;
use crate::sandbox::{OPERATOR_NAMESPACE, User};
use crate::{Operator, OperatorConfig, Sandbox, eventually};

/// The name of the Lease that Sluice and Kueue both compete for, in `kueue-system`.
pub const LEASE: &str = "c1f6bfd2.kueue.x-k8s.io";

/// One `sluice run` over all of its restarts, with a log and a proxy of its own.
pub struct Replica {
    pub(super) operator: Mutex<Operator>,
    pub(super) log: PathBuf,
    proxy: OnceLock<Proxy>,
}

impl Replica {
    /// The first replica writes to `log`, and the others beside it.
    pub(super) async fn prepare(
        count: usize,
        sandbox: &Sandbox,
        binary: &Path,
        config: &OperatorConfig,
        log: &Path,
    ) -> Result<Vec<Self>> {
        let endpoints = if count > 1 { Endpoint::balanced(count).await? } else { Vec::new() };
        let mut endpoints = endpoints.into_iter();
        let prepare = |index| {
            let log = match index {
                0 => log.to_owned(),
                _ => log.with_extension(format!("{index}.log")),
            };
            std::fs::write(&log, "")?;
            let mut operator = Operator::new(sandbox, binary, config.clone(), &log)?;
            match endpoints.next() {
                Some(endpoint) => operator.serve_behind(endpoint, index),
                None => operator.serve_on(sandbox.webhook_port.clone()),
            }
            Ok(Self { operator: operator.into(), log, proxy: OnceLock::new() })
        };
        (0..count).map(prepare).collect()
    }

    /// To start, kill, pause or terminate the replica. Do not keep the guard.
    pub async fn process(&self) -> MutexGuard<'_, Operator> {
        self.operator.lock().await
    }

    /// What the replica has printed in this test, over all of its restarts.
    pub fn log(&self) -> Result<String> {
        read_from(&self.log, 0)
    }

    /// Subjects some of the replica's requests to a fault, until the result is dropped.
    pub fn inject(&self, fault: Fault, requests: Requests) -> Result<Injection> {
        Ok(self.proxy()?.inject(fault, requests))
    }

    /// Ends the replica's open watches with 410 Gone, so that it has to list again. Returns their number.
    pub fn expire_watches(&self) -> Result<usize> {
        Ok(self.proxy()?.expire_watches())
    }

    /// The replica's open connections stay open and carry nothing more. New ones work.
    pub fn silence_connections(&self) -> Result<()> {
        self.proxy().map(Proxy::silence_connections)
    }

    /// Waits until a probe, such as `/readyz`, answers with this status.
    pub async fn wait_for_probe(&self, path: &str, code: u16) -> Result<()> {
        eventually(&format!("{path} to answer {code}"), async || {
            self.process().await.ensure_probe(path, code).await
        })
        .await
    }

    /// Waits until the replica is ready, and its log last says that it is a standby.
    pub async fn wait_until_standing_by(&self) -> Result<()> {
        eventually("a replica to stand by", async || {
            let process = self.process().await;
            let output = process.output()?;
            ensure!(output.rfind("standing by") > output.rfind("leading as"), "it does not say so");
            process.ensure_ready().await
        })
        .await
    }

    async fn leads_as(&self, identity: &str) -> bool {
        let output = self.process().await.output().unwrap_or_default();
        output.rfind(&format!("leading as {identity}")) > output.rfind("standing by")
    }

    pub(super) async fn start_proxy(&self, sandbox: &Sandbox) -> Result<()> {
        let proxy = Proxy::start(sandbox.anonymous()?).await?;
        let proxy = self.proxy.get_or_init(|| proxy);
        self.process().await.connect_through(sandbox, proxy.url())
    }

    fn proxy(&self) -> Result<&Proxy> {
        self.proxy.get().context("the scenario is not `proxied`")
    }
}

impl Cluster {
    /// One, unless the scenario asked for [more](super::Scenario::replicas).
    pub fn replicas(&self) -> &[Replica] {
        &self.replicas
    }

    /// A client certificate for the operator's user, and its key, in PEM.
    pub async fn operator_certificate(&self, has_expired: bool) -> Result<[String; 2]> {
        self.sandbox.lock().await.client_certificate(User::OPERATOR, has_expired)
    }

    /// Waits until a started replica holds the Lease and says that it leads.
    pub async fn leader(&self) -> Result<&Replica> {
        eventually("a replica to lead", async || self.current_leader().await).await
    }

    /// As [`leader`](Self::leader), and fails if there is none now.
    pub async fn current_leader(&self) -> Result<&Replica> {
        let lease = self.leases().get(LEASE).await?;
        let holder = lease.spec.and_then(|spec| spec.holder_identity).filter(|it| !it.is_empty());
        let holder = holder.context("nobody holds the Lease")?;
        for replica in &self.replicas {
            if replica.leads_as(&holder).await {
                return Ok(replica);
            }
        }
        bail!("{holder} holds the Lease, and no replica leads under that name")
    }

    /// Waits until a replica other than `former` leads.
    pub async fn successor_of(&self, former: &Replica) -> Result<&Replica> {
        eventually("another replica to lead", async || {
            let leader = self.current_leader().await?;
            ensure!(!std::ptr::eq(leader, former), "the same one still does");
            Ok(leader)
        })
        .await
    }

    /// Replaces every process, and waits until a new one leads.
    pub(super) async fn restart_all_replicas(&self) -> Result<()> {
        if !self.config.elects_leader() {
            return self.restart_operator().await;
        }
        self.kill_operator().await;
        // The Lease's holder is dead, and the Lease may have a long duration.
        self.leases().delete_opt(LEASE, &DeleteParams::default()).await?;
        self.start_operator().await?;
        self.leader().await?.process().await.wait_until_ready().await
    }

    fn leases(&self) -> Api<Lease> {
        Api::namespaced(self.client(), OPERATOR_NAMESPACE)
    }
}
