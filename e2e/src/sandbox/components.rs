//! How each program of the control plane is started.

use std::process::Command;

use anyhow::{Result, ensure};
use kube::Client;

use super::{RealNode, StateFolder};
use crate::Programs;
use crate::ports::Port;
use crate::process::{Process, read_from, tethered};

/// Node lifecycle is left out, so the simulated nodes stay Ready without heartbeats.
const CONTROLLERS: [&str; 13] = [
    "clusterrole-aggregation-controller",
    "cronjob-controller",
    "deployment-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "pod-garbage-collector-controller",
    "replicaset-controller",
    "resourceclaim-controller",
    "resourcequota-controller",
    "serviceaccount-controller",
    "statefulset-controller",
    "ttl-after-finished-controller",
];

const CLIENT_FLAGS: [&str; 5] = [
    "--feature-gates=WatchListClient=false",
    "--leader-elect=false",
    "--secure-port=0",
    "--kube-api-qps=1000",
    "--kube-api-burst=2000",
];

/// Starts programs in the state folder, to which the file names in their flags are relative.
pub(super) struct Components {
    pub(super) programs: Programs,
    pub(super) state: StateFolder,
    pub(super) real_node: Option<RealNode>,
    /// For benchmarks: the programs run as they would in a cluster, and not in the way that is cheapest.
    pub(super) is_measured: bool,
}

impl Components {
    pub(super) async fn etcd(&self, clients: &Port, peers: &Port) -> Result<Process> {
        let mut etcd = self.spawn("etcd", |command| {
            command
                .args(["--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap"])
                // A single etcd member still waits for one election timeout before it serves.
                .args(["--heartbeat-interval=100", "--election-timeout=500"])
                .arg(format!("--listen-client-urls=http://{clients}"))
                .arg(format!("--advertise-client-urls=http://{clients}"))
                .arg(format!("--listen-peer-urls=http://{peers}"))
                .arg(format!("--initial-advertise-peer-urls=http://{peers}"))
                .arg(format!("--initial-cluster=default=http://{peers}"))
        })?;
        // Readiness is read from the log. A connection would also succeed if another program had taken the port.
        let log = self.state.join("etcd.log");
        let announced = async || {
            let output = read_from(&log, 0)?;
            ensure!(output.contains("serving client traffic"), "it does not serve yet");
            Ok(())
        };
        etcd.wait_until_ready(announced).await?;
        Ok(etcd)
    }

    pub(super) fn api_port(&self) -> Result<Port> {
        if self.real_node.is_some() { Port::claim_among(443..444) } else { Port::claim() }
    }

    pub(super) async fn api_server(
        &self,
        port: &Port,
        etcd: &Port,
        admin: &Client,
    ) -> Result<Process> {
        // A real node has a network namespace to itself, and its pods are not on loopback.
        let address = if self.real_node.is_some() { "0.0.0.0" } else { "127.0.0.1" };
        // With etcd 3.4, a watch that starts with a list would deliver nothing.
        let is_etcd_old =
            read_from(&self.state.join("etcd.log"), 0)?.contains(r#""etcd-version":"3.4"#);
        let mut server = self.spawn("kube-apiserver", |command| {
            command
                .arg(format!("--etcd-servers=http://{etcd}"))
                .arg(format!("--secure-port={}", port.number()))
                .arg(format!("--bind-address={address}"))
                .args([
                    "--advertise-address=127.0.0.1",
                    "--endpoint-reconciler-type=none",
                    "--kubelet-preferred-address-types=InternalIP",
                    "--service-cluster-ip-range=10.96.0.0/24",
                    "--tls-cert-file=serving.crt",
                    "--tls-private-key-file=serving.key",
                    "--client-ca-file=clients.crt",
                    "--requestheader-client-ca-file=proxies.crt",
                    "--requestheader-allowed-names=aggregator",
                    "--requestheader-username-headers=X-Remote-User",
                    "--requestheader-group-headers=X-Remote-Group",
                    "--requestheader-extra-headers-prefix=X-Remote-Extra-",
                    "--proxy-client-cert-file=aggregator.crt",
                    "--proxy-client-key-file=aggregator.key",
                    "--token-auth-file=tokens.csv",
                    "--authorization-mode=RBAC",
                    "--service-account-issuer=https://kubernetes.default.svc",
                    "--service-account-key-file=service-accounts.pub",
                    "--service-account-signing-key-file=service-accounts.key",
                    "--audit-policy-file=audit-policy.json",
                    "--audit-log-path=audit.log",
                    // In megabytes. Readers keep offsets into the log, so it must not rotate.
                    "--audit-log-maxsize=100000",
                    // This plugin taints every new node, and the controller that would undo that is off.
                    "--disable-admission-plugins=TaintNodesByCondition",
                ])
                .args(is_etcd_old.then_some("--feature-gates=WatchList=false"))
                // With no kube-proxy, the API server must itself find the pods behind a Service.
                .args(self.real_node.as_ref().map(|_| "--enable-aggregator-routing"))
        })?;
        let ready = async || {
            let request = http::Request::get("/readyz").body(Vec::new())?;
            Ok(admin.request_text(request).await.map(drop)?)
        };
        server.wait_until_ready(ready).await?;
        Ok(server)
    }

    pub(super) fn controller_manager(&self) -> Result<Process> {
        let mut controllers = CONTROLLERS.to_vec();
        if self.real_node.is_some() {
            // A kubelet starts no pod until it can mount the API server's certificate.
            controllers
                .extend(["root-ca-certificate-publisher-controller", "endpointslice-controller"]);
        }
        self.spawn("kube-controller-manager", |command| {
            command
                .args(CLIENT_FLAGS)
                .arg("--kubeconfig=controller-manager.kubeconfig")
                .arg("--use-service-account-credentials")
                .arg("--root-ca-file=serving.crt")
                .arg(format!("--controllers={}", controllers.join(",")))
        })
    }

    pub(super) fn scheduler(&self) -> Result<Process> {
        self.spawn("kube-scheduler", |command| {
            command.args(CLIENT_FLAGS).arg("--kubeconfig=scheduler.kubeconfig")
        })
    }

    pub(super) fn spawn(
        &self,
        name: &str,
        flags: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<Process> {
        let mut command = tethered(self.programs.path(name)?);
        // Collecting garbage less often, and waking no second thread, saves much of their CPU time.
        let thrifty = [("GOGC", "400"), ("GOMAXPROCS", "1")];
        command.env_clear().envs(thrifty.into_iter().filter(|_| !self.is_measured));
        flags(command.current_dir(self.state.path()));
        Process::spawn(name, &mut command, &self.state.join(&format!("{name}.log")))
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;
    use crate::ports::retry_lost_ports;

    #[tokio::test]
    async fn a_server_whose_port_is_taken_starts_on_another() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let components = Components {
            programs: Programs::locate()?,
            state: StateFolder::claim(&folder.path().join("state"))?.unwrap(),
            real_node: None,
            is_measured: false,
        };
        let mut rival = None;
        let (_etcd, port) = retry_lost_ports(async || {
            let (clients, peers) = (Port::claim()?, Port::claim()?);
            if rival.is_none() {
                rival = Some(TcpListener::bind(clients.to_string())?);
            }
            Ok((components.etcd(&clients, &peers).await?, clients))
        })
        .await?;
        assert_ne!(port.number(), rival.unwrap().local_addr()?.port());
        TcpStream::connect(port.to_string())?;
        Ok(())
    }
}
