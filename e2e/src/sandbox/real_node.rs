//! A kubelet in place of the simulated nodes, for a sandbox that is started under `e2e/node/enter`.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client};
use rustix::fs::{PROC_SUPER_MAGIC, statfs};
use serde_json::{Value, json};
use tokio::process::Command;

use super::components::Components;
use crate::process::Process;

/// The machine that `e2e/node/init` sets up. The addresses and the name here are the ones there.
#[derive(Clone, Debug)]
pub struct RealNode {
    cache: PathBuf,
}

impl RealNode {
    pub const NAME: &str = "node1";
    pub const ADDRESS: &str = "10.244.0.1";
    /// Where pods reach the API server, on port 443.
    pub const API_ADDRESS: &str = "10.96.0.1";
    /// An image that is always loaded.
    pub const BUSYBOX: &str = "localhost/busybox:1";

    /// The node, if this process runs under `e2e/node/enter`.
    pub fn entered() -> Result<Option<Self>> {
        let Some(cache) = env::var_os("SLUICE_SANDBOX_NODE") else {
            return Ok(None);
        };
        ensure!(
            statfs("/proc/sys/kernel/panic")?.f_type != PROC_SUPER_MAGIC,
            "only e2e/node/enter may set SLUICE_SANDBOX_NODE: here a kubelet would change the kernel's settings"
        );
        Ok(Some(Self { cache: cache.into() }))
    }

    pub fn spark_home(&self) -> PathBuf {
        self.cache.join("spark")
    }

    /// Gives containerd an image that `e2e/node/fetch` has built, and returns its name for pods.
    pub async fn load_image(&self, name: &str) -> Result<String> {
        let image = format!("localhost/{name}:1");
        if !ctr(&["images", "list", "--quiet"]).await?.lines().any(|line| line == image) {
            let archive = self.cache.join(format!("images/{name}.tar"));
            ctr(&["images", "import", &archive.to_string_lossy()]).await?;
        }
        Ok(image)
    }

    /// Gives containerd the operator's image, from the archive that `make test-node` names, and returns its name for pods.
    pub async fn load_operator(&self) -> Result<String> {
        let archive =
            env::var("SLUICE_SANDBOX_IMAGE").context("SLUICE_SANDBOX_IMAGE names no archive")?;
        ctr(&["images", "import", &archive]).await?;
        Ok(format!("localhost/sluice:{}", env!("CARGO_PKG_VERSION")))
    }

    pub(super) async fn start(&self, components: &Components, admin: Client) -> Result<Process> {
        self.load_image("pause").await?;
        self.load_image("busybox").await?;
        fs::create_dir(components.state.join("static-pods"))?;
        components.state.write("kubelet.json", &kubelet_config().to_string())?;
        let mut kubelet = components.spawn("kubelet", |command| {
            command
                .envs(env::var_os("PATH").map(|path| ("PATH", path)))
                .args(["--config=kubelet.json", "--kubeconfig=kubelet.kubeconfig"])
                .args(["--node-ip", Self::ADDRESS])
        })?;
        let nodes = Api::<Node>::all(admin);
        let ready = async || {
            let status = nodes.get(Self::NAME).await?.status;
            let conditions = status.and_then(|status| status.conditions).unwrap_or_default();
            let ready = conditions.iter().any(|it| it.type_ == "Ready" && it.status == "True");
            ensure!(ready, "its node has {conditions:?}");
            Ok(())
        };
        kubelet.wait_until_ready(ready).await?;
        Ok(kubelet)
    }
}

fn kubelet_config() -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": RealNode::ADDRESS,
        // Nothing outside the network namespace can connect.
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "staticPodPath": "static-pods",
        "volumePluginDir": "/var/lib/volume-plugins",
        "resolvConf": "",
        "failCgroupV1": false,
        "failSwapOn": false,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": false,
        "hairpinMode": "none",
        // An image could not be pulled again, and a full disk is not what is tested.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "0%"},
    })
}

async fn ctr(args: &[&str]) -> Result<String> {
    let mut command = Command::new("ctr");
    let output = command.arg("--namespace=k8s.io").args(args).kill_on_drop(true).output();
    let output = output.await.context("failed to start ctr")?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`ctr {}` failed: {stderr}", args.join(" "));
    Ok(String::from_utf8(output.stdout)?)
}
