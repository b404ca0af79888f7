//! `config/samples` does what `make run` shows.

use anyhow::Result;
use k8s_openapi::api::batch::v1::Job;
use sluice_e2e::harness::*;
use sluice_e2e::workspace_path;

const OTHER_SAMPLES: [&str; 8] = [
    "admission-fair-sharing",
    "borrowing",
    "deployments",
    "elastic-jobs",
    "fair-sharing",
    "pods",
    "quota",
    "statefulsets",
];

#[test]
fn every_sample_job_is_admitted_and_completes() -> Result<()> {
    scenario(async |cluster| {
        let samples = workspace_path("config/samples");
        let args = ["apply", "-f", samples.to_str().unwrap()];
        cluster.kubectl().run(&args).await?;
        for (team, names) in [
            ("team-a", &["train-1", "train-2", "train-3", "train-4"][..]),
            ("team-b", &["report", "index"]),
        ] {
            for name in names {
                let job = cluster.object_in::<Job>(team, name).await?;
                job.wait_for_condition("Complete", "True").await?;
                let workload = job.workload().await?;
                workload.wait_for_condition("Finished", "True").await?;
                workload.wait_for_field("/status/admission/clusterQueue", team).await?;
            }
        }

        let table = cluster.kubectl().run(&["get", "workloads", "-A"]).await?;
        let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
        assert_eq!(rows[0].join(" "), "NAMESPACE NAME QUEUE RESERVED IN ADMITTED FINISHED AGE");
        assert_eq!(rows.len(), 7, "{table}");
        for row in &rows[1..] {
            assert_eq!(row[2..6], ["batch", row[0], "True", "True"], "{table}");
        }

        // Tests in memory run the other samples, and apply no schema.
        for folder in OTHER_SAMPLES {
            for file in std::fs::read_dir(samples.join(folder))? {
                let file = file?.path();
                if !file.ends_with("configuration.yaml") {
                    let args = ["apply", "--dry-run=server", "-f", file.to_str().unwrap()];
                    cluster.kubectl().run(&args).await?;
                }
            }
        }
        for kind in ["flink-deployment", "notebook", "volcano-job"] {
            let file = samples.join(format!("job-kinds/{kind}/1-kind.yaml"));
            cluster
                .kubectl()
                .run(&["apply", "--dry-run=server", "-f", file.to_str().unwrap()])
                .await?;
        }
        Ok(())
    })
}
