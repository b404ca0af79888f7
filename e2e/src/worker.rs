//! A sandbox with an operator, for a MultiKueue manager to send work to.

use std::path::Path;

use anyhow::{Context, Result};

use crate::{Kubectl, Link, Operator, OperatorConfig, Programs, Sandbox, StateFolder};

pub struct Worker {
    pub kubectl: Kubectl,
    pub link: Link,
    operator: Operator,
    pub sandbox: Sandbox,
}

impl Worker {
    /// Its state goes in a folder beside the manager's. The first has the number 1.
    pub async fn start(
        programs: Programs,
        binary: &Path,
        manager: &StateFolder,
        number: usize,
    ) -> Result<Self> {
        let folder = manager.path().with_extension(format!("worker-{number}"));
        let state = StateFolder::claim(&folder)?
            .with_context(|| format!("{} is in use", folder.display()))?;
        let sandbox = Sandbox::start_unaudited(programs, state).await?;
        let config = Link::trust_manager(OperatorConfig::from_yaml(OperatorConfig::EVERY_KIND)?);
        let mut operator = Operator::new(&sandbox, binary, config, &folder.join("sluice.log"))?;
        operator.start().await?;
        Ok(Self {
            kubectl: sandbox.kubectl("default")?,
            link: Link::to(&sandbox, number).await?,
            operator,
            sandbox,
        })
    }

    /// See [`Link::set_up`].
    pub async fn set_up(manager: &Kubectl, workers: &[Self]) -> Result<()> {
        Link::set_up(manager, &Vec::from_iter(workers.iter().map(|it| (&it.kubectl, &it.link))))
            .await
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        self.sandbox.ensure_running()?;
        self.operator.ensure_running()
    }
}
