//! The harness of the end-to-end tests. A test is the body of a [`scenario`].

mod actor;
mod builders;
mod cluster;
mod fleet;
mod invariants;
mod objects;
mod pool;
mod proxy;
mod replicas;
mod stand_ins;
mod webhook;
mod wipe;

use std::fs;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use tokio::runtime::Runtime;

use crate::process::tail;
use crate::{OperatorConfig, StateFolder, operator_binary, while_healthy, workspace_path};
pub use actor::{Actor, has_code};
pub use builders::*;
pub use cluster::Cluster;
pub use fleet::Fleet;
pub use invariants::{Observer, Recording};
pub use objects::{Object, PodState, Pods};
pub use proxy::{Fault, Injection, Requests};
pub use replicas::{LEASE, Replica};
pub use stand_ins::StandIn;
pub use webhook::{Answer, Hook, Review, Webhook};

/// Sandboxes outlive a test, and so must the runtime that simulates their nodes.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(Runtime::new);

/// Runs `body` on a cluster of its own with a ready operator, then checks the invariants.
pub fn scenario(body: impl AsyncFnOnce(&Cluster) -> Result<()>) -> Result<()> {
    Scenario::default().run(body)
}

/// Runs `body` on a cluster that never has an operator. It is for tests of the sandbox itself.
pub fn without_operator(body: impl AsyncFnOnce(&Cluster) -> Result<()>) -> Result<()> {
    on_cluster(Path::new("sluice"), OperatorConfig::default(), 1, async |cluster| {
        wipe::delete_certificate(cluster).await?;
        body(cluster).await?;
        cluster.wait_until_webhooks_are_gone().await?;
        wipe::delete_everything(cluster).await
    })
}

/// A [`scenario`] with settings.
#[derive(Default)]
pub struct Scenario {
    config: String,
    flags: Vec<String>,
    starts_stopped: bool,
    is_proxied: bool,
    replicas: Option<NonZeroUsize>,
}

impl Scenario {
    /// Top-level fields of the operator's Configuration file.
    pub fn config(mut self, yaml: &str) -> Self {
        yaml.clone_into(&mut self.config);
        self
    }

    /// An argument for `sluice run`.
    pub fn flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.to_owned());
        self
    }

    /// Begins with no operator, webhooks or certificate, so that the body can store anything that the
    /// schema allows before it calls [`Cluster::start_operator`].
    pub fn operator_stopped(mut self) -> Self {
        self.starts_stopped = true;
        self
    }

    /// Puts a proxy between the operator and the API server, for [`Cluster::inject`].
    pub fn proxied(mut self) -> Self {
        self.is_proxied = true;
        self
    }

    /// Runs so many processes, with leader election on. Several share one webhook address.
    pub fn replicas(mut self, count: usize) -> Self {
        self.replicas = NonZeroUsize::new(count);
        self
    }

    pub fn run(self, body: impl AsyncFnOnce(&Cluster) -> Result<()>) -> Result<()> {
        let binary = binary()?;
        let config = OperatorConfig::from_yaml(&self.config)?;
        let mut config = self.flags.iter().fold(config, |config, flag| config.flag(flag));
        if self.replicas.is_some() {
            config.settings["leaderElection"]["leaderElect"] = true.into();
        }
        let replicas = self.replicas.map_or(1, NonZeroUsize::get);
        on_cluster(binary, config.clone(), replicas, async |cluster| {
            if self.starts_stopped || self.replicas.is_some() {
                wipe::delete_certificate(cluster).await?;
            }
            if self.is_proxied {
                cluster.start_proxies().await?;
            }
            if !self.starts_stopped {
                cluster.start_operator().await?;
            }
            body(cluster).await?;
            cluster.wait_until_webhooks_are_gone().await?;
            cluster.start_stopped_replicas().await?;
            invariants::check(cluster, &config).await.context("an invariant does not hold")
        })
    }
}

fn binary() -> Result<&'static Path> {
    static BINARY: OnceLock<Result<PathBuf>> = OnceLock::new();
    Ok(shared(BINARY.get_or_init(operator_binary))?)
}

/// Lends `test` a sandbox. The sandbox is reused only if the test passes, which leaves it empty.
fn on_cluster(
    binary: &Path,
    config: OperatorConfig,
    replicas: usize,
    test: impl AsyncFnOnce(&Cluster) -> Result<()>,
) -> Result<()> {
    let runtime = RUNTIME.as_ref().map_err(|error| anyhow!("failed to start tokio: {error}"))?;
    runtime.block_on(async {
        let (sandbox, permit) = pool::take().await?;
        let log = new_operator_log(sandbox.state())?;
        let cluster = Cluster::new(sandbox, binary, config, replicas, &log).await?;
        let test = while_healthy(|| cluster.ensure_running(), test(&cluster));
        let outcome = AssertUnwindSafe(test).catch_unwind().await;
        // The test runner prints the error last, where a log that is cut short loses it.
        if let Ok(Err(error)) = &outcome {
            println!("--- the error\n{error:#}");
        }
        if !matches!(outcome, Ok(Ok(()))) {
            print_evidence(&cluster).await;
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        cluster.uninstall_operator().await?;
        wipe::delete_leftovers(&cluster).await?;
        // A create that the operator had sent may have landed after the last list, with its finalizer.
        if wipe::delete_once(&cluster).await?.is_empty() {
            permit.give_back(cluster.into_sandbox());
        }
        Ok(())
    })
}

/// The test runner names each thread after its test. The harness reads from the log who leads, so
/// two runs of one test, which have different sandboxes, must not share it.
fn new_operator_log(state: &StateFolder) -> Result<PathBuf> {
    let test = std::thread::current().name().unwrap_or("test").replace("::", ".");
    let folder =
        workspace_path("target/e2e/logs").join(state.path().file_name().unwrap_or_default());
    fs::create_dir_all(&folder)?;
    Ok(folder.join(format!("{test}.log")))
}

async fn print_evidence(cluster: &Cluster) {
    let kinds = "clusterqueues,localqueues,workloads,jobs,statefulsets,deployments,pods";
    let args = ["get", kinds, "--all-namespaces", "--output=wide", "--request-timeout=10s"];
    let objects = cluster.kubectl().run(&args).await;
    println!("--- the cluster\n{}", objects.unwrap_or_else(|error| format!("{error:#}")));
    for replica in cluster.replicas() {
        let output = replica.log().unwrap_or_else(|error| format!("{error:#}"));
        println!("--- the end of {}\n{}", replica.log.display(), tail(&output, 100));
    }
}

/// Hands out the result of something that is done once for all tests.
fn shared<T>(result: &Result<T>) -> Result<&T> {
    result.as_ref().map_err(|error| anyhow!("{error:#}"))
}
