//! `docs/get-started/two-teams.md`, step by step.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::batch::v1::Job;
use sluice_e2e::harness::*;

use crate::install::{say, wait_for};

const PAGE: &str = include_str!("../../../docs/get-started/two-teams.md");

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    PAGE.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |it| it.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn two_teams_share_gpus_as_the_page_says() -> Result<()> {
    scenario(async |cluster| {
        let (kubectl, sluice) = (cluster.kubectl(), cluster.sluice(cluster.kubectl()).await);
        let mut manifests = blocks("yaml");
        let mut apply_next =
            async || kubectl.apply(manifests.next().context("the page has no more YAML")?).await;
        let job = async |team, name| cluster.object_in::<Job>(team, name).await;
        let mut transcripts = blocks("console");
        let mut check_next_transcript = async || {
            let transcript =
                transcripts.next().and_then(|it| it.strip_prefix("$ sluice ")?.split_once('\n'));
            let (command, shown) = transcript.context("the page has no more transcripts")?;
            sluice_e2e::eventually(
                &format!("`sluice {command}` to print what the page shows"),
                async || {
                    let printed = say(&sluice, command).await?;
                    ensure!(
                        shown.lines().all(|line| line.trim() == "..." || printed.contains(line)),
                        "it prints:\n{printed}"
                    );
                    Ok(())
                },
            )
            .await
        };

        for _ in 0..3 {
            apply_next().await?;
        }
        wait_for(
            kubectl,
            "get localqueues -A -o=jsonpath={.items[*].status.conditions[*].status}",
            "True True",
        )
        .await?;
        apply_next().await?;
        let (pretrain, sweep) = (job("vision", "pretrain").await?, job("vision", "sweep").await?);
        pretrain.wait_for_running_pods(4).await?;
        sweep.wait_for_running_pods(4).await?;
        check_next_transcript().await?;

        apply_next().await?;
        let align = job("speech", "align").await?;
        align.wait_for_running_pods(2).await?;
        sweep.wait_for_running_pods(0).await?;
        pretrain.wait_for_running_pods(4).await?;
        check_next_transcript().await?;

        say(kubectl, "delete job align -n speech").await?;
        sweep.wait_for_running_pods(4).await?;
        assert_eq!(
            manifests.next().or(transcripts.next()),
            None,
            "the page has a step that is not tested"
        );
        Ok(())
    })
}
