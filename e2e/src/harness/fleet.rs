//! A manager and two workers, each a control plane with an operator, and with the queues of `config/samples/multikueue`.

use std::panic::{AssertUnwindSafe, resume_unwind};

use anyhow::{Result, anyhow};
use futures::FutureExt;

use super::{Cluster, RUNTIME, binary, new_operator_log, pool, print_evidence};
use crate::{Link, OperatorConfig, Sandbox, while_healthy};

/// Every cluster has the same namespace for the test.
pub struct Fleet {
    pub manager: Cluster,
    pub workers: [Cluster; 2],
    pub links: [Link; 2],
}

impl Fleet {
    /// `settings` are top-level fields of each operator's Configuration file.
    pub fn run(settings: &str, body: impl AsyncFnOnce(&Self) -> Result<()>) -> Result<()> {
        let runtime =
            RUNTIME.as_ref().map_err(|error| anyhow!("failed to start tokio: {error}"))?;
        let (binary, config) =
            (binary()?, Link::trust_manager(OperatorConfig::from_yaml(settings)?));
        runtime.block_on(async {
            let ([manager, first, second], _permit) = pool::take_three().await?;
            let links = [Link::to(&first, 1).await?, Link::to(&second, 2).await?];
            let start = async |sandbox: Sandbox| {
                let log = new_operator_log(sandbox.state())?;
                let mut cluster = Cluster::new(sandbox, binary, config.clone(), 1, &log).await?;
                cluster.move_to("research").await?;
                cluster.start_operator().await.map(|()| cluster)
            };
            let (manager, first, second) =
                tokio::try_join!(start(manager), start(first), start(second))?;
            let fleet = Self { manager, workers: [first, second], links };
            let test = async {
                let workers =
                    Vec::from_iter(fleet.workers.iter().map(Cluster::kubectl).zip(&fleet.links));
                Link::set_up(fleet.manager.kubectl(), &workers).await?;
                body(&fleet).await
            };
            let test = while_healthy(|| fleet.all().try_for_each(Cluster::ensure_running), test);
            let outcome = AssertUnwindSafe(test).catch_unwind().await;
            for cluster in fleet.all().filter(|_| !matches!(outcome, Ok(Ok(())))) {
                print_evidence(cluster).await;
            }
            outcome.unwrap_or_else(|panic| resume_unwind(panic))
        })
    }

    /// The manager comes first.
    pub fn all(&self) -> impl Iterator<Item = &Cluster> {
        [&self.manager].into_iter().chain(&self.workers)
    }
}
