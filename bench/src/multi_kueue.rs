//! How long a manager takes to have a Job started on a worker, and what each worker costs it.

use std::time::Instant;

use anyhow::Result;
use futures::future::try_join_all;
use sluice_e2e::Worker;
use sluice_e2e::harness::job;

use crate::api::{Api, JOBS, NAMESPACE, Watch};
use crate::meters::peak_mebibytes;
use crate::report::{Figure, figure, median};
use crate::testbed::{Testbed, TestbedPaths};

/// The manager gets one worker, and then a second. Each time it runs so many Jobs, one after the other.
pub(crate) async fn run(
    testbed: &mut Testbed,
    paths: &TestbedPaths,
    count: usize,
) -> Result<Vec<Figure>> {
    testbed.operator.start().await?;
    let start = |number| {
        Worker::start(paths.programs.clone(), &paths.operator, testbed.sandbox.state(), number)
    };
    let (workers, kubectl) =
        (try_join_all([1, 2].map(start)).await?, testbed.sandbox.kubectl(NAMESPACE)?);
    let (mut times, mut memory) = (Vec::new(), Vec::new());
    for size in [1, 2] {
        Worker::set_up(&kubectl, &workers[..size]).await?;
        let watch = async |it: &Worker| Api(it.sandbox.client(NAMESPACE)?).watch(JOBS).await;
        let mut watches = try_join_all(workers.iter().map(watch)).await?;
        times.clear();
        for name in (0..count).map(|n| format!("job-{size}-{n}")) {
            let submitted = Instant::now();
            testbed.api.create(JOBS, job(&name, "batch").cpu("10m")).await?;
            futures::future::select_all(watches.iter_mut().map(|it| Box::pin(start_of(it, &name))))
                .await
                .0?;
            times.push(submitted.elapsed().as_secs_f64() * 1e3);
            kubectl
                .run(&[
                    "wait",
                    &format!("job/{name}"),
                    "--for=jsonpath={.status.ready}=1",
                    "--timeout=2m",
                ])
                .await?;
        }
        memory.push(peak_mebibytes(testbed.operator.pid()?)?);
    }
    Ok(vec![
        figure("From submission to a start on a worker, ms", median(&times)).at_most(1000.0),
        figure("The manager's peak memory with one worker, MiB", memory[0]),
        figure("What a second worker adds, MiB", memory[1] - memory[0]),
    ])
}

async fn start_of(watch: &mut Watch, name: &str) -> Result<()> {
    loop {
        let job = watch.next().await?;
        if job.metadata.name == name && !job.spec.suspend {
            return Ok(());
        }
    }
}
