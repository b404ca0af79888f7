//! However the `sandbox` command ends, its processes end too.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use sluice_e2e::eventually;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

#[tokio::test]
async fn ctrl_c_leaves_no_process_behind() -> Result<()> {
    assert_eq!(start_and_end_with(Signal::INT).await?, Some(0));
    Ok(())
}

#[tokio::test]
async fn sigkill_leaves_no_process_behind() -> Result<()> {
    assert_eq!(start_and_end_with(Signal::KILL).await?, None);
    Ok(())
}

/// Returns the command's exit code.
async fn start_and_end_with(signal: Signal) -> Result<Option<i32>> {
    let folder = tempfile::tempdir()?;
    let state = folder.path().canonicalize()?.join("state");
    let mut sandbox = Command::new(env!("CARGO_BIN_EXE_sandbox"))
        .args(["--no-operator", "--state"])
        .arg(&state)
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;

    let mut lines = BufReader::new(sandbox.stdout.take().context("no output")?).lines();
    let suggestion = loop {
        let line = lines.next_line().await?.context("the sandbox did not start")?;
        if line.contains("--kubeconfig") {
            break line;
        }
    };
    let mut kubectl = Command::new("sh");
    let tried =
        kubectl.args(["-c", &suggestion]).env("KUBECACHEDIR", folder.path()).output().await?;
    assert!(tried.status.success(), "{suggestion}: {tried:?}");
    let running = processes_in(&state)?;
    for name in ["etcd", "kube-apiserver", "kube-controller", "kube-scheduler"] {
        assert!(running.iter().any(|it| it == name), "{running:?}");
    }

    let pid = Pid::from_raw(sandbox.id().context("it has ended")?.try_into()?);
    kill_process(pid.context("it has no pid")?, signal)?;
    let status = sandbox.wait().await?;
    eventually("every process to end", async || {
        let left = processes_in(&state)?;
        ensure!(left.is_empty(), "{left:?} still run");
        Ok(status.code())
    })
    .await
}

/// The names, cut to 15 bytes, of the live processes whose working directory is `folder`.
fn processes_in(folder: &Path) -> Result<Vec<String>> {
    let processes = fs::read_dir("/proc")?.flatten().map(|entry| entry.path());
    Ok(processes
        .filter(|process| fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd == folder))
        .filter_map(|process| fs::read_to_string(process.join("comm")).ok())
        .map(|name| name.trim_end().to_owned())
        .collect())
}
