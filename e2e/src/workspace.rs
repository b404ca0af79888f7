use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The absolute form of a path given from the root of the checkout.
pub fn workspace_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// The binary named by `SLUICE_SANDBOX_OPERATOR`, or else a fresh debug build of `sluice`.
pub fn operator_binary() -> Result<PathBuf> {
    if let Some(binary) = env::var_os("SLUICE_SANDBOX_OPERATOR") {
        return Ok(binary.into());
    }
    let mut cargo = Command::new(env!("CARGO"));
    // With `--workspace` and `--examples`, dependencies get the features that they have in the
    // tests, and so are not built again.
    cargo
        .args(["build", "--workspace", "--examples", "--bin", "sluice", "--quiet"])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(workspace_path("."))
        .stderr(Stdio::inherit());
    // Cargo sets these for the program that it runs. Build scripts watch them, and would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    let output = cargo.output().context("failed to run cargo")?;
    ensure!(output.status.success(), "failed to build sluice");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .filter(|message| message["target"]["name"] == "sluice")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo reported no sluice binary")
}
