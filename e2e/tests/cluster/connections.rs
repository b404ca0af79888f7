//! Connections that go silent, credentials that change, and reads that are refused for a while.

use std::fs;

use anyhow::Result;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use sluice_e2e::harness::*;

#[test]
fn connections_that_go_silent_are_replaced_and_the_operator_is_not_ready_meanwhile() -> Result<()> {
    Scenario::default().proxied().run(async |cluster| {
        let queue = cluster.create_queue("team", "0").await?;
        let waiting = cluster.create(job("waiting", "team").cpu("1")).await?;
        waiting.wait_until_waiting("maximum capacity (0)").await?;

        let operator = &cluster.replicas()[0];
        operator.silence_connections()?;
        queue.patch(cluster_queue("team").cpu("1").into()).await?;
        operator.wait_for_probe("/readyz", 503).await?;
        waiting.wait_for_running_pods(1).await?;
        operator.wait_for_probe("/readyz", 200).await
    })
}

#[test]
fn a_replaced_client_certificate_is_used_and_an_expired_one_fails_every_probe() -> Result<()> {
    Scenario::default().operator_stopped().run(async |cluster| {
        let path = cluster.operator().await.kubeconfig().to_owned();
        let files = ["crt", "key"].map(|extension| path.with_extension(extension));
        let write_files = async |has_expired| {
            let pair = cluster.operator_certificate(has_expired).await?;
            anyhow::Ok(files.iter().zip(pair).try_for_each(|(file, pem)| fs::write(file, pem))?)
        };
        let set_user = |user: Value| {
            let mut kubeconfig: Value = serde_saphyr::from_str(&fs::read_to_string(&path)?)?;
            kubeconfig["users"][0]["user"] = user;
            anyhow::Ok(fs::write(&path, kubeconfig.to_string())?)
        };
        write_files(false).await?;
        set_user(json!({"client-certificate": files[0], "client-key": files[1]}))?;
        cluster.start_operator().await?;
        let queue = cluster.create_queue("team", "0").await?;
        let waiting = cluster.create(job("waiting", "team").cpu("1")).await?;

        let operator = &cluster.replicas()[0];
        write_files(true).await?;
        for probe in ["/healthz", "/readyz/webhook", "/readyz"] {
            operator.wait_for_probe(probe, 503).await?;
        }

        let [certificate, key] =
            cluster.operator_certificate(false).await?.map(|pem| ByteString(pem.into()));
        set_user(json!({"client-certificate-data": certificate, "client-key-data": key}))?;
        operator.wait_for_probe("/readyz", 200).await?;
        queue.patch(cluster_queue("team").cpu("1").into()).await?;
        waiting.wait_for_running_pods(1).await.map(drop)
    })
}

#[test]
fn a_look_up_that_is_throttled_never_forbids_the_request() -> Result<()> {
    Scenario::default().proxied().run(async |cluster| {
        // The webhook looks a cohort's parent up, to rule out a cycle.
        let look_ups = || Requests::reads_of("cohorts").named("root");
        let once = cluster.inject(Fault::Fail(429), look_ups().one_in(usize::MAX))?;
        cluster.kubectl().apply(&cohort("first").parent("root").text()).await?;
        assert_eq!(once.hits().len(), 1);

        // One review has time for six look-ups, so the seventh shows that kubectl asked again.
        let lasting = cluster.inject(Fault::Fail(429), look_ups())?;
        let second = cohort("second").parent("root").text();
        let relief = async move { lasting.wait_for_hits(7).await };
        tokio::try_join!(cluster.kubectl().apply(&second), relief).map(drop)
    })
}
