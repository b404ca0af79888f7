//! The visibility API, behind the real aggregator. The names end in the rows of Kueue's bugs that they cover.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sluice_e2e::harness::*;
use sluice_e2e::{Port, eventually, workspace_path};

use crate::commands::{assert_says, say};

const GROUP: &str = "visibility.kueue.x-k8s.io";
const VERSIONS: [&str; 2] = ["v1beta1", "v1beta2"];

/// The install's own objects, but with the Service that loopback allows.
async fn register(cluster: &Cluster, port: &Port) -> Result<()> {
    let folder = workspace_path("config/components/visibility");
    let text = std::fs::read_to_string(folder.join("api.yaml"))?;
    for mut object in serde_saphyr::from_multiple::<Value>(&text)? {
        match object["kind"] == "Service" {
            true => object["spec"] = json!({"type": "ExternalName", "externalName": "127.0.0.1"}),
            false => object["spec"]["service"]["port"] = port.number().into(),
        }
        cluster.kubectl().apply(&object.to_string()).await?;
    }
    cluster.kubectl().apply(&std::fs::read_to_string(folder.join("rbac.yaml"))?).await.map(drop)
}

async fn unregister(cluster: &Cluster) -> Result<()> {
    let [api, rbac] = ["api", "rbac"]
        .map(|it| workspace_path(&format!("config/components/visibility/{it}.yaml")));
    cluster
        .kubectl()
        .run(&["delete", "-f", &api.to_string_lossy(), "-f", &rbac.to_string_lossy()])
        .await
        .map(drop)
}

fn served(settings: &str, body: impl AsyncFnOnce(&Cluster, &Port) -> Result<()>) -> Result<()> {
    let port = Port::claim()?;
    let config = format!(
        "visibilityServer: {{bindAddress: 127.0.0.1, bindPort: {}}}\n{settings}",
        port.number()
    );
    Scenario::default().config(&config).flag("--visibility").run(async |cluster| {
        register(cluster, &port).await?;
        for version in VERSIONS {
            eventually("the API to be available", async || {
                get(cluster, &format!("/apis/{GROUP}/{version}")).await
            })
            .await?;
        }
        body(cluster, &port).await?;
        unregister(cluster).await
    })
}

async fn get(cluster: &Cluster, path: &str) -> Result<Value> {
    Ok(cluster.client().request(http::Request::get(path).body(Vec::new())?).await?)
}

fn path(queue: &str, query: &str) -> String {
    format!("/apis/{GROUP}/v1beta2/{queue}/pendingworkloads{query}")
}

/// Each as `NAME IN_CLUSTER_QUEUE IN_LOCAL_QUEUE`.
async fn line(cluster: &Cluster, queue: &str, query: &str) -> Result<Vec<String>> {
    let summary = get(cluster, &path(queue, query)).await?;
    let show = |it: &Value| {
        let name = it["metadata"]["name"].as_str().unwrap_or_default();
        format!("{name} {} {}", it["positionInClusterQueue"], it["positionInLocalQueue"])
    };
    Ok(summary["items"].as_array().context("there are no items")?.iter().map(show).collect())
}

async fn blockers(cluster: &Cluster) -> Result<String> {
    let output = cluster.sluice(cluster.kubectl()).await.output(&["check"], "").await?;
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
fn with_the_api_off_nothing_is_registered_and_what_is_left_over_is_found_v1() -> Result<()> {
    scenario(async |cluster| {
        let (kubectl, folder) =
            (cluster.kubectl(), tempfile::tempdir_in(workspace_path("target"))?);
        let mut overlay = json!({"resources": ["../../config/default"]});
        for is_on in [false, true] {
            overlay["components"] =
                json!(Vec::from_iter(is_on.then_some("../../config/components/visibility")));
            std::fs::write(folder.path().join("kustomization.yaml"), overlay.to_string())?;
            let install = kubectl.run(&["kustomize", &folder.path().to_string_lossy()]).await?;
            assert_eq!(
                [install.contains("kind: APIService"), install.contains("--visibility")],
                [is_on; 2]
            );
        }
        assert!(!say(kubectl, "get apiservices -o name").await?.contains(GROUP));
        say(
            kubectl,
            &format!("delete namespace {} --timeout=100s", cluster.new_namespace().await?),
        )
        .await?;

        register(cluster, &Port::claim()?).await?;
        assert_says(&blockers(cluster).await?, &["hangs every namespace deletion", GROUP]);
        unregister(cluster).await
    })
}

#[test]
fn each_queue_lists_its_own_in_order_v2_v3_v4_v6_v7_v8() -> Result<()> {
    served("", async |cluster, port| {
        let (own, other) = (cluster.namespace(), cluster.new_namespace().await?);
        cluster.create(flavor("default")).await?;
        let strict = cluster_queue("team").cpu("1").spec(json!({"queueingStrategy": "StrictFIFO"}));
        let queue = cluster.create(strict).await?;
        for (namespace, name, priority) in [(own, "a", 3), (&other, "b", 2), (own, "c", 1)] {
            cluster.kubectl().apply(&local_queue("q", "team").namespace(namespace).text()).await?;
            cluster
                .create(workload(name, "q").cpu("2").priority(priority).namespace(namespace))
                .await?;
        }
        cluster.create(workload("d", "q").cpu("1").namespace(&other)).await?;
        queue.wait_for_field("/status/pendingWorkloads", 4).await?;

        let (team, local) =
            ("clusterqueues/team", |namespace| format!("namespaces/{namespace}/localqueues/q"));
        assert_eq!(line(cluster, team, "").await?, ["a 0 0", "b 1 0", "c 2 1", "d 3 1"]);
        assert_eq!(line(cluster, &local(own), "").await?, ["a 0 0", "c 2 1"]);
        assert_eq!(line(cluster, &local(&other), "?offset=1&limit=1").await?, ["d 3 1"]);
        for (query, count) in [
            ("?limit=-1", 0),
            (&format!("?limit={}", i64::MAX), 4),
            (&format!("?offset={}", i64::MAX), 0),
        ] {
            assert_eq!(line(cluster, team, query).await?.len(), count, "{query}");
        }
        let old = get(cluster, &path(team, "").replace("v1beta2", "v1beta1")).await?;
        assert_eq!(
            (&old["apiVersion"], &old["items"][3]["priority"]),
            (&json!(format!("{GROUP}/v1beta1")), &json!(0))
        );
        for (path, code) in [(path(team, "?limit=x"), 400), (path("clusterqueues/typo", ""), 404)] {
            assert!(get(cluster, &path).await.is_err_and(|it| has_code(&it, code)), "{path}");
        }

        let schema = get(cluster, "/openapi/v2").await?;
        let text = schema.to_string();
        let names = BTreeSet::from_iter(
            text.split("\"$ref\":\"#/definitions/").skip(1).filter_map(|it| it.split('"').next()),
        );
        assert!(!names.is_empty() && names.iter().all(|it| schema["definitions"][it].is_object()));
        assert_says(
            &say(cluster.kubectl(), "api-resources").await?,
            &["clusterqueues cq kueue.x-k8s.io/v1beta2"],
        );

        let alice = cluster.user("alice").await?;
        let direct = |queue: &str| {
            format!(
                "--server=https://{port} --insecure-skip-tls-verify get --raw {}",
                path(queue, "")
            )
        };
        assert_says(
            &say(alice.kubectl(), &direct(&local(own))).await?,
            &["PendingWorkloadsSummary"],
        );
        for (command, why) in
            [(direct(team), "Forbidden"), (direct(&local(own)) + " --token=wrong", "logged in")]
        {
            assert_says(
                &alice.kubectl().run_refused(&Vec::from_iter(command.split(' '))).await?,
                &[why],
            );
        }
        assert!(!blockers(cluster).await?.contains(GROUP));
        Ok(())
    })
}

#[test]
fn each_reply_is_one_order_during_preemptions_and_the_same_at_rest_v5() -> Result<()> {
    served(
        "admissionFairSharing: {usageHalfLifeTime: 1h, usageSamplingInterval: 1h}",
        async |cluster, _| {
            cluster.create(flavor("default")).await?;
            let policy = json!({
                "preemption": {"withinClusterQueue": "LowerPriority"},
                "admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"},
            });
            let queue = cluster.create(cluster_queue("team").cpu("1").spec(policy)).await?;
            for name in ["q0", "q1"] {
                cluster.create(local_queue(name, "team")).await?;
            }
            let preempt = async {
                for n in 0..5 {
                    let class = json!({"apiVersion": sluice_crds::API_VERSION, "kind": "WorkloadPriorityClass", "metadata": {"name": format!("p{n}")}, "value": n});
                    cluster.create(class).await?;
                    let job = job(&format!("j{n}"), &format!("q{}", n % 2))
                        .cpu("1")
                        .label(sluice_crds::keys::PRIORITY_CLASS, &format!("p{n}"));
                    cluster.create(job).await?.wait_for_field("/spec/suspend", false).await?;
                }
                queue.wait_for_field("/status/pendingWorkloads", 4).await?;
                cluster.wait_for_rest().await
            };
            let read = async {
                loop {
                    let Ok(items) = line(cluster, "clusterqueues/team", "").await else { continue };
                    let words = |column| {
                        Vec::from_iter(items.iter().filter_map(|it| it.split(' ').nth(column)))
                    };
                    ensure!(
                        words(1).iter().zip(0..).all(|(at, n)| at.parse() == Ok(n)),
                        "{items:?}"
                    );
                    ensure!(BTreeSet::from_iter(words(0)).len() == items.len(), "{items:?}");
                }
            };
            tokio::select! {
                outcome = preempt => outcome?,
                outcome = read => return outcome,
            };
            let at_rest = get(cluster, &path("clusterqueues/team", "")).await?;
            assert_eq!(at_rest["items"][3]["metadata"]["ownerReferences"][0]["kind"], "Job");
            for _ in 0..20 {
                assert_eq!(get(cluster, &path("clusterqueues/team", "")).await?, at_rest);
            }
            Ok(())
        },
    )
}
