//! Runs the built `sluice` binary against a sandbox.

mod balancer;
mod config;
mod probes;

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::api::DeleteParams;
use kube::{Api, Client};
use rustix::process::{Signal, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::ports::{Port, retry_lost_ports};
use crate::process::{Process, tethered};
use crate::sandbox::{OPERATOR_NAMESPACE, User};
use crate::{Sandbox, eventually};
pub(crate) use balancer::Endpoint;
pub use config::OperatorConfig;
pub(crate) use config::selects;

/// A `sluice run` that can be killed and started again. Dropping it kills the process.
pub struct Operator {
    process: Option<Process>,
    binary: PathBuf,
    config: OperatorConfig,
    config_file: PathBuf,
    kubeconfig: PathBuf,
    log: PathBuf,
    webhook: Arc<Port>,
    health: Port,
    /// Set only when the scenario has several replicas.
    endpoint: Option<Endpoint>,
    admin: Client,
}

impl Operator {
    /// Prepares an operator that appends its output to `log`. It is not started yet.
    pub fn new(
        sandbox: &Sandbox,
        binary: &Path,
        config: OperatorConfig,
        log: &Path,
    ) -> Result<Self> {
        Ok(Self {
            process: None,
            binary: binary.to_owned(),
            config,
            config_file: sandbox.state().join("sluice.yaml"),
            kubeconfig: sandbox.write_kubeconfig(
                "sluice.kubeconfig",
                User::OPERATOR,
                OPERATOR_NAMESPACE,
            )?,
            log: log.to_owned(),
            webhook: Port::claim()?.into(),
            health: Port::claim()?,
            endpoint: None,
            admin: sandbox.client("default")?,
        })
    }

    /// Makes this operator one of several replicas, each with a number of its own.
    pub(crate) fn serve_behind(&mut self, endpoint: Endpoint, number: usize) {
        self.config_file.set_file_name(format!("sluice-{number}.yaml"));
        self.endpoint = Some(endpoint);
    }

    pub(crate) fn serve_on(&mut self, port: Arc<Port>) {
        self.webhook = port;
    }

    /// From its next start, the operator reaches the API server through the proxy at `url`.
    pub(crate) fn connect_through(&mut self, sandbox: &Sandbox, url: &str) -> Result<()> {
        let file = format!("sluice-{}.kubeconfig", self.health.number());
        self.kubeconfig =
            sandbox.write_kubeconfig_for(url, &file, User::OPERATOR, OPERATOR_NAMESPACE)?;
        Ok(())
    }

    /// Starts the process, and waits until it is ready and the API server calls its webhooks.
    pub async fn start(&mut self) -> Result<()> {
        let mut lost_a_port = false;
        retry_lost_ports(async || {
            if std::mem::replace(&mut lost_a_port, true) {
                self.kill();
                (self.webhook, self.health) = (Port::claim()?.into(), Port::claim()?);
            }
            self.spawn()?;
            self.wait_until_ready().await
        })
        .await
    }

    /// Starts the process and does not wait.
    pub fn spawn(&mut self) -> Result<()> {
        ensure!(self.process.is_none(), "the operator is running");
        std::fs::write(&self.config_file, self.config.file(&self.webhook, &self.health)?)?;
        let address = self.endpoint.as_ref().map_or(&*self.webhook, Endpoint::address);
        let mut command = tethered(&self.binary);
        command
            .env_clear()
            .envs(
                std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("RUST_")),
            )
            .arg("run")
            .arg("--kubeconfig")
            .arg(&self.kubeconfig)
            .arg("--config")
            .arg(&self.config_file)
            .args(["--webhook-url", &format!("https://{address}")])
            .args(&self.config.flags);
        self.process = Some(Process::spawn("sluice", &mut command, &self.log)?);
        self.endpoint.iter().for_each(|endpoint| endpoint.open(&self.webhook));
        Ok(())
    }

    pub async fn wait_until_ready(&mut self) -> Result<()> {
        let process = self.process.as_mut().context("the operator is not running")?;
        let ready = async || {
            ensure_probe(&self.health, "/readyz", 200)
                .await
                .context("/readyz does not answer 200")?;
            probes::ensure_webhooks_active(&self.admin, &self.config).await
        };
        process.wait_until_ready(ready).await
    }

    /// Ends the process with SIGKILL. Its webhooks stay registered, and so fail closed.
    pub fn kill(&mut self) {
        self.endpoint.iter().for_each(Endpoint::close);
        self.process = None;
    }

    /// Sends SIGTERM, and waits for the process to end. The process takes webhook calls for as long as it listens.
    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        let process = self.process.as_mut().context("the operator is not running")?;
        let status = process.wait_until_ended().await?;
        self.kill();
        Ok(status)
    }

    /// Freezes the process with SIGSTOP. Any other replicas get its webhook calls.
    pub fn pause(&self) -> Result<()> {
        self.endpoint.iter().for_each(Endpoint::close);
        self.signal(Signal::STOP)
    }

    pub fn resume(&self) -> Result<()> {
        self.endpoint.iter().for_each(|endpoint| endpoint.open(&self.webhook));
        self.signal(Signal::CONT)
    }

    /// Sends a signal that the process survives, such as SIGSTOP or SIGCONT.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        let process = self.process.as_ref().context("the operator is not running")?;
        Ok(kill_process(process.pid(), signal)?)
    }

    /// Kills the process and removes its webhooks, so that the API server stores what it is given.
    pub async fn uninstall(&mut self) -> Result<()> {
        self.kill();
        let params = DeleteParams::default();
        let mutating = Api::<MutatingWebhookConfiguration>::all(self.admin.clone());
        let validating = Api::<ValidatingWebhookConfiguration>::all(self.admin.clone());
        // The deletes are repeated, since the API server may yet finish a write of the dead process.
        eventually("the API server to stop calling the webhooks", async || {
            mutating.delete_opt("zzzzzzzz-sluice-mutating-webhook-configuration", &params).await?;
            mutating.delete_opt("kueue-mutating-webhook-configuration", &params).await?;
            validating.delete_opt("kueue-validating-webhook-configuration", &params).await?;
            probes::ensure_webhooks_inactive(&self.admin).await
        })
        .await
    }

    /// What the process has printed since its latest start.
    pub(crate) fn output(&self) -> Result<String> {
        self.process.as_ref().context("the operator is not running")?.output()
    }

    pub async fn ensure_ready(&self) -> Result<()> {
        self.ensure_probe("/readyz", 200).await
    }

    pub(crate) async fn ensure_probe(&self, path: &str, code: u16) -> Result<()> {
        ensure_probe(&self.health, path, code).await
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub(crate) fn binary(&self) -> &Path {
        &self.binary
    }

    pub fn pid(&self) -> Result<i32> {
        Ok(self.process.as_ref().context("the operator is not running")?.pid().as_raw_pid())
    }

    /// Whether the process has been started and not killed since.
    pub fn is_started(&self) -> bool {
        self.process.is_some()
    }

    /// Fails if the process has ended by itself.
    pub fn ensure_running(&mut self) -> Result<()> {
        self.process.iter_mut().try_for_each(Process::ensure_running)
    }
}

async fn ensure_probe(health: &Port, path: &str, code: u16) -> Result<()> {
    let mut stream = TcpStream::connect(health.to_string()).await?;
    let request = format!("GET {path} HTTP/1.1\r\nHost: {health}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).await?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await?;
    ensure!(reply.split(' ').nth(1) == Some(&code.to_string()), "{reply}");
    Ok(())
}
