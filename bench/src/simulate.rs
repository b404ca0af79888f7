//! `sluice simulate` on inputs whose cost can grow faster than they do, and on inputs that are large to parse.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::harness::{cluster_queue, flavor, job, local_queue, pod};

use crate::GROWTH;
use crate::meters::peak_mebibytes;
use crate::report::{Figure, figure};

const HEADER: &str = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n";
const PODS: &str = "integrations: {frameworks: [pod]}";
const FAIR_SHARING: &str =
    "fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}";

const MAX_OBJECTS: usize = 500_000;
/// With a separator, that many of this size are just under 256 MiB.
const MAX_OBJECT_BYTES: usize = 530;

/// The objects of a case, for a number of jobs.
type Input = fn(usize) -> Vec<Value>;

struct Run {
    seconds: f64,
    mebibytes: f64,
    /// Its JSON, or else its error.
    output: Result<Value, String>,
}

/// Each size is divided by `fraction`.
pub(crate) fn run(binary: &Path, folder: &Path, fraction: usize) -> Result<Vec<Figure>> {
    std::fs::create_dir_all(folder)?;
    let cases: [(_, Input, usize, _); 4] = [
        ("All shapes differ", shapes, 500, None),
        ("Reclaim", reclaim, 500, None),
        ("A pod group", group, 300, Some(PODS)),
        ("Fair sharing", five_teams, 2000, Some(FAIR_SHARING)),
    ];
    let mut figures = Vec::new();
    for (name, objects, size, config) in cases {
        let time = |size: usize| {
            eprintln!("  {name}, at {size}");
            let documents = Vec::from_iter(objects(size).iter().map(Value::to_string));
            let run = simulate(binary, folder, &documents.join("\n---\n"), config)?;
            ensure_all_finish(&run).map(|()| run.seconds)
        };
        let (small, large) = (time(size / fraction)?, time(size / fraction * GROWTH)?);
        figures.push(figure(format!("{name}, s"), small));
        figures.push(figure(format!("{name}, larger over smaller"), large / small).at_most(15.0));
    }

    eprintln!("  small maps, and a List");
    let maps = simulate(binary, folder, &"- {a: 1}\n".repeat((16 << 20) / 9 / fraction), None)?;
    ensure!(maps.output.is_err(), "a list of maps was taken for an object");
    let jobs = (0..25_000 / fraction).map(|n| timed(n, "q", 1, n * 10, 60));
    let items = Vec::from_iter(queues(&[("q", 100)]).into_iter().chain(jobs));
    let list = simulate(
        binary,
        folder,
        &json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
        None,
    )?;
    ensure_all_finish(&list)?;
    figures.push(figure("16 MiB of small maps, MiB", maps.mebibytes).at_most(100.0));
    figures.push(figure("A List of 25,000 Jobs, MiB", list.mebibytes).at_most(100.0));
    Ok(figures)
}

/// As many Jobs as `simulate` takes, which together nearly reach its limit of bytes too.
pub(crate) fn at_limit(binary: &Path, folder: &Path, fraction: usize) -> Result<Vec<Figure>> {
    std::fs::create_dir_all(folder)?;
    let queues = queues(&[("q", 100)]);
    let jobs = (queues.len()..MAX_OBJECTS / fraction).map(|n| timed(n, "q", 1, n * 10, 60));
    let documents = queues.into_iter().chain(jobs).map(|it| it.to_string());
    let input = String::from_iter(documents.map(|it| format!("{it:MAX_OBJECT_BYTES$}\n---\n")));
    let run = simulate(binary, folder, &input, None)?;
    ensure_all_finish(&run)?;
    Ok(vec![
        figure("Peak memory, MiB", run.mebibytes).at_most(2048.0),
        figure("Time, s", run.seconds),
    ])
}

fn simulate(binary: &Path, folder: &Path, input: &str, config: Option<&str>) -> Result<Run> {
    let [input_file, config_file, out, err] =
        ["input.yaml", "config.yaml", "out", "err"].map(|it| folder.join(it));
    std::fs::write(&input_file, input)?;
    let mut command = Command::new(binary);
    command.args(["simulate", "--output=json"]).arg(input_file).stdin(Stdio::null());
    if let Some(config) = config {
        std::fs::write(&config_file, [HEADER, config].concat())?;
        command.arg("--config").arg(config_file);
    }
    command.stdout(std::fs::File::create(&out)?).stderr(std::fs::File::create(&err)?);
    let (start, mut child, mut mebibytes) = (Instant::now(), command.spawn()?, 0.0);
    // The kernel forgets the peak as the process ends.
    while child.try_wait()?.is_none() {
        mebibytes = peak_mebibytes(child.id().try_into()?).unwrap_or(mebibytes);
        std::thread::sleep(Duration::from_millis(2));
    }
    let seconds = start.elapsed().as_secs_f64();
    let output =
        serde_json::from_slice(&std::fs::read(out)?).or(Err(std::fs::read_to_string(err)?));
    Ok(Run { seconds, mebibytes, output })
}

fn ensure_all_finish(run: &Run) -> Result<()> {
    let output = run.output.as_ref().map_err(|why| anyhow::anyhow!("simulate failed: {why}"))?;
    let jobs = output["workloads"].as_array().map_or(&[][..], Vec::as_slice);
    let unfinished = jobs.iter().find(|it| it["finished"].is_null());
    ensure!(!jobs.is_empty() && unfinished.is_none(), "a job has not finished: {unfinished:?}");
    Ok(())
}

/// With their CPUs, in one cohort in which each may reclaim.
fn queues(all: &[(&str, usize)]) -> Vec<Value> {
    let queue = |&(name, cpus): &(&str, usize)| {
        let queue = cluster_queue(name)
            .cohort("all")
            .cpu(&cpus.to_string())
            .quota("default", "memory", "100Ti");
        let queue = queue.spec(json!({"preemption": {"reclaimWithinCohort": "Any"}}));
        [queue.into(), local_queue(name, name).into()]
    };
    all.iter().flat_map(queue).chain([flavor("default").into()]).collect()
}

fn timed(number: usize, queue: &str, cpus: usize, arrival: usize, length: usize) -> Value {
    let job = job(&format!("{queue}-{number}"), queue).cpu(&cpus.to_string());
    let job = job.annotation(keys::SUBMIT_AFTER, &format!("{arrival}s"));
    job.annotation(keys::RUN_FOR, &format!("{length}s")).into()
}

/// From a minute to an hour, in no order.
fn length(number: usize) -> usize {
    60 + number * 7919 % 3540
}

fn shapes(count: usize) -> Vec<Value> {
    let job = |n| {
        let mut job = timed(n, "q", 1, 0, length(n));
        job["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["memory"] =
            json!(format!("{}Mi", n + 1));
        job
    };
    queues(&[("q", 100)]).into_iter().chain((0..count).map(job)).collect()
}

fn reclaim(count: usize) -> Vec<Value> {
    let jobs =
        (0..count).flat_map(|n| [timed(n, "borrower", 1, 0, 3600), timed(n, "owner", 1, 60, 600)]);
    queues(&[("owner", count), ("borrower", 0)]).into_iter().chain(jobs).collect()
}

fn group(count: usize) -> Vec<Value> {
    let member =
        |n| pod(&format!("p-{n}"), "q").cpu("1").group("all", count as u32).run_for("60s").into();
    queues(&[("q", count)]).into_iter().chain((0..count).map(member)).collect()
}

/// Work arrives about ten times as fast as it can run, and most of it from two of the teams.
fn five_teams(count: usize) -> Vec<Value> {
    let teams = ["a", "b", "c", "d", "e"];
    let job =
        |n: usize| timed(n, teams[[0, 1, 0, 2, 0, 3, 1, 4][n % 8]], 1 << (n % 5), n * 2, length(n));
    queues(&teams.map(|it| (it, 100))).into_iter().chain((0..count).map(job)).collect()
}
