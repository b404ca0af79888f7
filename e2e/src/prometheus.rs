//! A real Prometheus that scrapes one operator.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::process::{Process, tethered};
use crate::{Port, Programs};

/// Dropping it stops the server.
pub struct Prometheus {
    _process: Process,
    programs: Programs,
    port: Port,
}

impl Prometheus {
    /// Keeps its data in `folder`, and scrapes `target` every second as the holder of `token`.
    pub fn start(folder: &Path, target: &Port, token: &str) -> Result<Self> {
        let (programs, port) = (Programs::prometheus()?, Port::claim()?);
        let config = json!({
            "global": {"scrape_interval": "1s"},
            "scrape_configs": [{
                "job_name": "sluice",
                "scheme": "https",
                "authorization": {"credentials": token},
                "tls_config": {"insecure_skip_verify": true},
                "static_configs": [{"targets": [target.to_string()]}],
            }],
        });
        std::fs::write(folder.join("prometheus.json"), config.to_string())?;
        let mut command = tethered(programs.path("prometheus")?);
        command.env_clear().current_dir(folder);
        command.args(["--config.file=prometheus.json", "--storage.tsdb.path=data"]);
        command.arg(format!("--web.listen-address={port}"));
        let process = Process::spawn("prometheus", &mut command, &folder.join("prometheus.log"))?;
        Ok(Self { _process: process, programs, port })
    }

    /// The series that an instant query gives.
    pub async fn query(&self, expression: &str) -> Result<Vec<Value>> {
        let mut command = Command::new(self.programs.path("promtool")?);
        command.env_clear().args(["query", "--format=json", "instant"]);
        command.arg(format!("http://{}", self.port)).arg(expression);
        let output = command.output().await.context("failed to start promtool")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}
