//! Child processes that cannot outlive this one.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::wait::{eventually, while_healthy};

/// Forks a watcher, then becomes the program, which so keeps the pid that `spawn` returned. The
/// watcher kills the process group once its pipe from the parent closes, and the kernel closes
/// that pipe however the parent ends, SIGKILL included.
const TETHER: &str = r#"exec 3<&0 </dev/null
(read -r _ <&3; kill -s KILL 0) &
exec "$@" 3<&-"#;

/// A running program. Dropping it kills the program and its children.
pub(crate) struct Process {
    name: String,
    child: Child,
    log: PathBuf,
    log_start: u64,
}

/// A command for [`Process::spawn`].
pub(crate) fn tethered(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", TETHER, "tether"]).arg(program).stdin(Stdio::piped()).process_group(0);
    command
}

impl Process {
    /// Starts a [`tethered`] command, and appends its output to `log`.
    pub(crate) fn spawn(name: &str, command: &mut Command, log: &Path) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log);
        let output = output.with_context(|| format!("failed to open {}", log.display()))?;
        let log_start = output.metadata()?.len();
        let child = command.stdout(output.try_clone()?).stderr(output).spawn();
        Ok(Self {
            name: name.to_owned(),
            child: child.with_context(|| format!("failed to start {name}"))?,
            log: log.to_owned(),
            log_start,
        })
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub(crate) fn output(&self) -> Result<String> {
        read_from(&self.log, self.log_start)
    }

    pub(crate) fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            None => Ok(()),
            Some(status) => bail!("{} ended ({status}). {}", self.name, self.output_tail()),
        }
    }

    /// Waits until `check` succeeds, and fails at once if the program ends first.
    pub(crate) async fn wait_until_ready(
        &mut self,
        check: impl AsyncFnMut() -> Result<()>,
    ) -> Result<()> {
        let what = format!("{} to be ready (see {})", self.name, self.log.display());
        while_healthy(|| self.ensure_running(), eventually(&what, check)).await
    }

    pub(crate) async fn wait_until_ended(&mut self) -> Result<ExitStatus> {
        let what = format!("{} to end (see {})", self.name, self.log.display());
        eventually(&what, async || self.child.try_wait()?.context("it runs")).await
    }

    /// Blocks until the program ends, which must be with success.
    pub(crate) fn finish(mut self) -> Result<()> {
        // `wait` would close the pipe first.
        let _tether = self.child.stdin.take();
        let status = self.child.wait()?;
        let name = &self.name;
        ensure!(status.success(), "{name} failed ({status}). {}", self.output_tail());
        Ok(())
    }

    fn output_tail(&self) -> String {
        let output = self.output().unwrap_or_else(|error| format!("{error:#}"));
        format!("Its output ends:\n{}", tail(&output, 20))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // While the pipe is open the watcher lives, so the group's id cannot have been reused.
        if self.child.stdin.is_some() {
            let _ = kill_process_group(self.pid(), Signal::KILL);
        }
        let _ = self.child.wait();
    }
}

pub(crate) fn read_from(path: &Path, offset: u64) -> Result<String> {
    let mut bytes = Vec::new();
    let mut file =
        File::open(path).with_context(|| format!("failed to open {}", path.display()))?;
    file.seek(SeekFrom::Start(offset))?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(crate) fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// Makes `folder` exist and be empty.
pub(crate) fn empty_folder(folder: &Path) -> Result<()> {
    let context = || format!("failed to empty {}", folder.display());
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(context)?;
    }
    fs::create_dir_all(folder).with_context(context)
}
