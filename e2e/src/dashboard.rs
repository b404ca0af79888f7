//! Runs `sluice dashboard` against a sandbox.

use std::path::Path;

use anyhow::{Context, Result};
use kube::Client;

use crate::process::{Process, tethered};

/// Dropping it kills the process.
pub struct Dashboard {
    process: Process,
    /// As it is printed, with the secret if there is one.
    pub url: String,
    client: Client,
}

impl Dashboard {
    pub async fn start(
        binary: &Path,
        kubeconfig: &Path,
        flags: &[&str],
        log: &Path,
    ) -> Result<Self> {
        let mut command = tethered(binary);
        command
            .env_clear()
            .args(["dashboard", "--listen=127.0.0.1:0", "--kubeconfig"])
            .arg(kubeconfig)
            .args(flags);
        let (mut process, mut url) =
            (Process::spawn("the dashboard", &mut command, log)?, String::new());
        let has_printed = async || {
            let output = std::fs::read_to_string(log)?;
            url = output
                .lines()
                .find(|it| it.starts_with("http://"))
                .context("it has printed no address")?
                .into();
            Ok(())
        };
        process.wait_until_ready(has_printed).await?;
        let client = kube::Config::new(origin_of(&url).parse()?).try_into()?;
        Ok(Self { process, url, client })
    }

    /// The address of a page, with no secret.
    pub fn page(&self, path: &str) -> String {
        format!("{}{path}", origin_of(&self.url))
    }

    pub fn secret(&self) -> &str {
        self.url.split_once("token=").map_or("", |it| it.1)
    }

    /// From now on the dashboard gets only the CPU time that nothing else wants.
    pub fn yield_cpu(&self) -> Result<()> {
        let group = rustix::process::getpgid(Some(self.process.pid()))?;
        Ok(rustix::process::setpriority_pgrp(Some(group), 19)?)
    }

    pub fn pid(&self) -> i32 {
        self.process.pid().as_raw_pid()
    }

    /// Returns the status and the body.
    pub async fn request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
    ) -> Result<(u16, String)> {
        let request = http::Request::builder().method(method).uri(path);
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let (head, body) =
            self.client.send(request.body(kube::client::Body::empty())?).await?.into_parts();
        Ok((head.status.as_u16(), String::from_utf8(body.collect_bytes().await?.into())?))
    }
}

fn origin_of(url: &str) -> &str {
    url.rsplit_once('/').map_or(url, |it| it.0)
}
