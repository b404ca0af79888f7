//! The control plane and operator that each run of a benchmark has to itself.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use sluice_e2e::harness::{flavor, local_queue};
use sluice_e2e::{Operator, OperatorConfig, Programs, Sandbox, StateFolder, eventually_within};

use crate::api::{Api, CLUSTER_QUEUES, FLAVORS, LOCAL_QUEUES, NAMESPACE};
use crate::meters::{Writes, cpu_ticks};
use crate::report::{Figure, figure};

const CONFIG: &str = "clientConnection: {qps: 5000, burst: 5000}";
/// Longer than the operator delays the status write of a queue.
const QUIET: Duration = Duration::from_secs(2);
const REST_TIMEOUT: Duration = Duration::from_mins(15);

pub(crate) struct TestbedPaths {
    pub(crate) programs: Programs,
    pub(crate) operator: PathBuf,
    pub(crate) state: PathBuf,
}

pub(crate) struct Testbed {
    pub(crate) api: Api,
    pub(crate) operator: Operator,
    pub(crate) sandbox: Sandbox,
}

pub(crate) struct CpuTime {
    operator: f64,
    api_server: f64,
}

impl Testbed {
    /// The operator is not started yet, and no webhook is registered.
    pub(crate) async fn start(paths: &TestbedPaths, settings: &str) -> Result<Self> {
        let state = StateFolder::claim(&paths.state)?
            .with_context(|| format!("a benchmark is running in {}", paths.state.display()))?;
        let sandbox = Sandbox::start_unaudited(paths.programs.clone(), state).await?;
        let (config, log) = (
            OperatorConfig::from_yaml(&format!("{CONFIG}\n{settings}"))?,
            paths.state.join("sluice.log"),
        );
        let operator = Operator::new(&sandbox, &paths.operator, config, &log)?;
        Ok(Self { api: Api(sandbox.client(NAMESPACE)?), operator, sandbox })
    }

    /// Starts the operator, and gives each ClusterQueue a LocalQueue of the same name.
    /// Returns the writes so far, once they have stopped.
    pub(crate) async fn start_with_queues(
        &mut self,
        queues: impl IntoIterator<Item = Value>,
    ) -> Result<Writes> {
        self.start_with_flavor(flavor("default").into(), queues).await
    }

    pub(crate) async fn start_with_flavor(
        &mut self,
        flavor: Value,
        queues: impl IntoIterator<Item = Value>,
    ) -> Result<Writes> {
        self.operator.start().await?;
        self.api.create(FLAVORS, flavor).await?;
        for queue in queues {
            let name = self.api.create(CLUSTER_QUEUES, queue).await?.name;
            self.api.create(LOCAL_QUEUES, local_queue(&name, &name)).await?;
        }
        self.wait_for_rest().await
    }

    /// Waits until nothing is written any more.
    pub(crate) async fn wait_for_rest(&self) -> Result<Writes> {
        let read = async || Writes::parse(&self.api.get("/metrics").await?);
        let mut last = read().await?;
        eventually_within(REST_TIMEOUT, "writes to stop", async || {
            tokio::time::sleep(QUIET).await;
            let before = std::mem::replace(&mut last, read().await?);
            ensure!(before == last, "{} more were made", last.since(&before, |_| true));
            Ok(before)
        })
        .await
    }

    /// By the operators' logs, which say nothing of a turn of up to 20 ms.
    pub(crate) fn longest_turn(&self, logs: &[&str]) -> Result<[Figure; 2]> {
        let (mut wall, mut cpu) = (20.0, 20.0);
        for name in logs {
            let log = std::fs::read_to_string(self.sandbox.state().join(name))?;
            for line in log.lines().filter(|it| it.contains("longest turn")) {
                let entry: Value = serde_json::from_str(line)?;
                let millis =
                    |field| entry[field].as_f64().with_context(|| format!("no {field} in {line}"));
                (wall, cpu) = (millis("ms")?.max(wall), millis("cpu_ms")?.max(cpu));
            }
        }
        Ok([
            figure("The longest turn, ms", wall).at_most(50.0),
            figure("The most CPU time in a turn, ms", cpu).at_most(50.0),
        ])
    }

    pub(crate) fn cpu_time(&self) -> Result<CpuTime> {
        Ok(CpuTime {
            operator: cpu_ticks(self.operator.pid()?)?,
            api_server: cpu_ticks(self.sandbox.api_server_pid()?)?,
        })
    }

    /// The operator's CPU time over the API server's.
    pub(crate) fn cpu_share_since(&self, start: &CpuTime) -> Result<f64> {
        let now = self.cpu_time()?;
        Ok((now.operator - start.operator) / (now.api_server - start.api_server))
    }
}
