//! Every benchmark works and finds its outcome right. No time is judged.

use std::process::Command;

use anyhow::Result;
use serde_json::Value;

fn reports_its_figures(argument: &str, name: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut bench = Command::new(env!("CARGO_BIN_EXE_bench"));
    let output =
        bench.args([argument, "--tiny", "--runs=1", "--output"]).arg(folder.path()).output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let table = String::from_utf8(output.stdout)?;
    let rows: Vec<Value> =
        serde_json::from_slice(&std::fs::read(folder.path().join("figures.json"))?)?;
    assert_eq!(table.lines().count(), rows.len() + 1, "{table}");
    assert!(rows.iter().all(|row| row["median"].is_number()), "{table}");
    let judged = rows.iter().filter(|row| row["met"].is_boolean());
    let mut benchmarks: Vec<_> = judged.map(|row| &row["benchmark"]).collect();
    benchmarks.dedup();
    assert_eq!(benchmarks, [name]);
    Ok(())
}

#[test]
fn drain() -> Result<()> {
    reports_its_figures("drain", "Drain")
}

#[test]
fn large_drain() -> Result<()> {
    reports_its_figures("large-drain", "LargeDrain")
}

#[test]
fn jobs() -> Result<()> {
    reports_its_figures("jobs", "Jobs")
}

#[test]
fn mixed() -> Result<()> {
    reports_its_figures("mixed", "Mixed")
}

#[test]
fn mixed_on_nodes() -> Result<()> {
    reports_its_figures("mixed-on-nodes", "MixedOnNodes")
}

#[test]
fn nodes() -> Result<()> {
    reports_its_figures("nodes", "Nodes")
}

#[test]
fn placing() -> Result<()> {
    reports_its_figures("placing", "Placing")
}

#[test]
fn waiting() -> Result<()> {
    reports_its_figures("waiting", "Waiting")
}

#[test]
fn engine() -> Result<()> {
    reports_its_figures("engine", "Engine")
}

#[test]
fn dashboard() -> Result<()> {
    reports_its_figures("dashboard", "Dashboard")
}

#[test]
fn multi_kueue() -> Result<()> {
    reports_its_figures("multi-kueue", "MultiKueue")
}

#[test]
fn templates() -> Result<()> {
    reports_its_figures("templates", "Templates")
}

#[test]
fn largest() -> Result<()> {
    reports_its_figures("largest", "Largest")
}

#[test]
fn pod_event() -> Result<()> {
    reports_its_figures("pod-event", "PodEvent")
}

#[test]
fn simulate() -> Result<()> {
    reports_its_figures("simulate", "Simulate")
}

#[test]
fn simulate_limit() -> Result<()> {
    reports_its_figures("simulate-limit", "SimulateLimit")
}
