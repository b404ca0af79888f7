use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// The real kubectl, as one of the sandbox's users.
#[derive(Clone)]
pub struct Kubectl {
    pub(crate) program: PathBuf,
    pub(crate) kubeconfig: PathBuf,
}

impl Kubectl {
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Another program that takes `--kubeconfig`, such as Helm, as the same user.
    pub fn with_program(&self, program: PathBuf) -> Self {
        Self { program, kubeconfig: self.kubeconfig.clone() }
    }

    /// Runs a command that must succeed, and returns what it printed.
    pub async fn run(&self, args: &[&str]) -> Result<String> {
        stdout(args, self.output(args, "").await?)
    }

    /// Applies YAML text that must be accepted.
    pub async fn apply(&self, yaml: &str) -> Result<String> {
        let args = ["apply", "-f", "-"];
        stdout(&args, self.output(&args, yaml).await?)
    }

    /// Runs a command that must fail, and returns its standard error.
    pub async fn run_refused(&self, args: &[&str]) -> Result<String> {
        stderr(args, self.output(args, "").await?)
    }

    /// Applies YAML text that must be refused, and returns the refusal.
    pub async fn apply_refused(&self, yaml: &str) -> Result<String> {
        let args = ["apply", "-f", "-"];
        stderr(&args, self.output(&args, yaml).await?)
    }

    /// Runs any command with `input` on its standard input.
    pub async fn output(&self, args: &[&str], input: &str) -> Result<Output> {
        let mut child = Command::new(&self.program)
            .arg("--kubeconfig")
            .arg(&self.kubeconfig)
            .args(args)
            .env("KUBECACHEDIR", self.kubeconfig.with_file_name("kubectl-cache"))
            .envs(
                ["CACHE", "CONFIG", "DATA"]
                    .map(|it| (format!("HELM_{it}_HOME"), self.kubeconfig.with_file_name("helm"))),
            )
            .env("KUBERC", "off")
            .env("GOGC", "off")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .context("failed to start kubectl")?;
        let mut stdin = child.stdin.take().context("kubectl has no input")?;
        // If kubectl stops reading, its exit status and output say why.
        let feed = async move { stdin.write_all(input.as_bytes()).await };
        Ok(tokio::join!(feed, child.wait_with_output()).1?)
    }
}

/// The start of a command line, for a shell.
impl fmt::Display for Kubectl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} --kubeconfig {}", shell_word(&self.program), shell_word(&self.kubeconfig))
    }
}

fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

fn stdout(args: &[&str], output: Output) -> Result<String> {
    ensure!(
        output.status.success(),
        "`kubectl {}` failed: {}",
        args.join(" "),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

fn stderr(args: &[&str], output: Output) -> Result<String> {
    ensure!(
        !output.status.success(),
        "`kubectl {}` was not refused: {}",
        args.join(" "),
        String::from_utf8_lossy(&output.stdout)
    );
    Ok(String::from_utf8(output.stderr)?)
}
