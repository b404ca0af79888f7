//! `sluice dashboard`, in a real browser.

use std::path::Path;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::json;
use sluice_crds::keys;
use sluice_e2e::harness::*;
use sluice_e2e::{Browser, Dashboard, Kubectl, eventually, operator_binary, workspace_path};

use crate::commands::{assert_says, say};
use crate::daily_work::researcher;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

async fn start(kubectl: &Kubectl, flags: &[&str], log: &Path) -> Result<Dashboard> {
    Dashboard::start(&operator_binary()?, kubectl.kubeconfig(), flags, log).await
}

/// A full queue on two nodes: bob's `secret` runs in another namespace, and in the test's own `train` runs and `next` waits.
async fn fill(cluster: &Cluster) -> Result<(Object, Object, String)> {
    let other = cluster.new_namespace().await?;
    cluster.create(racks()).await?;
    for name in ["n1", "n2"] {
        cluster.create(host(name, "r1", json!({"cpu": "2", "pods": "10"}))).await?;
    }
    cluster.create(flavor("default").in_racks()).await?;
    let queue = cluster.create(cluster_queue("team").cpu("4").cohort("lab")).await?;
    let budget = json!({"period": "Month", "resourceHours": {"cpu": "1000"}});
    let policy = json!({"maxRuntime": "2h", "budget": budget, "limits": [{"users": [MARKUP], "maxWorkloads": 3}]});
    let own = |kind: &str, name: &str, spec| json!({"apiVersion": "sluice.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    cluster.create(own("QueuePolicy", "team", policy)).await?;
    let day = Timestamp::now().strftime("%F").to_string();
    let row = json!({"day": day, "namespace": other, "user": MARKUP, "flavor": "default", "seconds": {"cpu": 36_000}});
    cluster
        .create(own("UsageRecord", "earlier", json!({"clusterQueue": "earlier", "users": [row]})))
        .await?;
    for namespace in [cluster.namespace(), &other] {
        cluster.create(local_queue("q", "team").namespace(namespace)).await?;
    }
    let secret = job("secret", "q").cpu("2").namespace(&other).text();
    let as_bob = cluster
        .kubectl()
        .output(
            &["create", "--as=bob", "--as-group=system:masters", "-n", &other, "-f", "-"],
            &secret,
        )
        .await?;
    ensure!(as_bob.status.success(), "{as_bob:?}");
    let train = cluster.create(job("train", "q").cpu("2")).await?;
    queue.wait_for_reserved("4").await?;
    let next = cluster.create(job("next", "q").cpu("2")).await?;
    next.wait_until_waiting("2 more").await?;
    Ok((train, next, other))
}

async fn link_to(cluster: &Cluster, job: &Object) -> Result<String> {
    Ok(format!("/workloads/{}/{}", cluster.namespace(), job.workload().await?.name()))
}

#[test]
fn an_administrator_sees_every_page_change_and_stops_a_job() -> Result<()> {
    scenario(async |cluster| {
        let folder = tempfile::tempdir()?;
        let dashboard = start(cluster.kubectl(), &[], &folder.path().join("log")).await?;
        let browser = Browser::start(folder.path()).await?;
        browser.open(&dashboard.page("/")).await?;
        browser.wait_for("main", &["Open the address that sluice dashboard printed"]).await?;
        browser.open(&dashboard.url).await?;
        browser
            .wait_for("main", &["There are no ClusterQueues yet", "Nothing waits", "Nothing fails"])
            .await?;
        assert_eq!(browser.address().await?, dashboard.page("/"));
        for (path, text) in [
            ("/nodes", "No ResourceFlavor has a topologyName"),
            ("/workloads", "There are no Workloads"),
            ("/usage", "Nothing was used"),
            ("/", "Nothing waits"),
        ] {
            browser.click(&format!("nav a[href='{path}']")).await?;
            browser.wait_for("main", &[text]).await?;
        }

        let (train, next, _) = fill(cluster).await?;
        browser.wait_for("#quota", &["lab cohort", "team 1 waiting", "4 / 4"]).await?;
        browser.wait_for("#longest", &["next", "a guess", "insufficient unused quota"]).await?;
        browser.click("#quota a").await?;
        browser.wait_for("#line", &["1 next", "2 cpu", "in 1h5"]).await?;
        browser.wait_for("#timeline", &["now", "train", "secret", "next"]).await?;
        browser.wait_for("#holders", &["admin 1 2 cpu", "bob 1 2 cpu"]).await?;
        browser
            .wait_for("#limits", &["/ 1000", &format!("{MARKUP} at most 3 jobs"), "Longest run 2h"])
            .await?;
        browser.click("nav a[href='/nodes']").await?;
        browser
            .wait_for("main", &["r1", "n1", "n2", "0 of 4 cpu free", "secret bob", "train admin"])
            .await?;
        browser.click("nav a[href='/usage']").await?;
        browser.wait_for("#user", &[&format!("{MARKUP} 10")]).await?;
        assert_eq!(browser.evaluate("document.querySelectorAll('main img').length").await?, 0);
        browser.click("#user a[download]").await?;
        eventually("the CSV", async || {
            let csv = std::fs::read_to_string(folder.path().join("Downloads/usage.csv"))?;
            ensure!(csv.contains(&format!("{MARKUP},cpu,default,10")), "it is {csv:?}");
            Ok(())
        })
        .await?;

        // By keyboard alone, from a shared address.
        browser.open(&dashboard.page("/workloads?user=admin")).await?;
        assert!(!browser.wait_for("#workloads", &["next", "train"]).await?.contains("secret"));
        browser.press("\t\n\ttrain").await?;
        eventually("the search to narrow the list", async || {
            ensure!(
                !browser.wait_for("#workloads", &["train"]).await?.contains("next"),
                "it has not"
            );
            Ok(())
        })
        .await?;
        assert_eq!(browser.address().await?, dashboard.page("/workloads?q=train&user=admin"));
        browser.press("\t\t\t\t\t\n").await?;
        browser.wait_for("#pods", &["train-", "Running"]).await?;
        browser.click("#action").await?;
        assert_says(&browser.confirm().await?, &["Its pods are deleted"]);
        next.wait_for_running_pods(1).await?;
        browser.wait_for("#history", &["Evicted", "Submitted"]).await?;
        browser.wait_for("#action", &["Resume"]).await?;
        browser.click("#action").await?;
        browser.wait_for("#explanation", &["cpu is 2 short", "/secret (2, bob)"]).await?;

        let lost = cluster
            .create(job("lost", "q").annotation(keys::ADMISSION_GATED_BY, "example.com/a"))
            .await?;
        browser.resize(400).await?;
        let (waiting, gated) = (link_to(cluster, &train).await?, link_to(cluster, &lost).await?);
        let odd = "/workloads?q=%22%3E%3Cimg%3E&user=%3Cimg%3E";
        for (path, text) in [
            ("/", "Quota"),
            ("/queues/team", "In line"),
            (odd, "No Workload matches"),
            (&waiting, "Held by"),
            (&gated, "example.com/a"),
            ("/nodes", "n1"),
            ("/usage", "By user"),
            ("/queues/typo", "There is no ClusterQueue typo"),
        ] {
            browser.open(&dashboard.page(path)).await?;
            browser.wait_for("main", &[text]).await?;
            let faults = "[document.documentElement.scrollWidth > innerWidth, document.querySelector('main img')]";
            assert_eq!(browser.evaluate(faults).await?, json!([false, null]), "{path}");
        }
        drop(dashboard);
        browser.wait_for("#message", &["does not answer"]).await.map(drop)
    })
}

#[test]
fn a_researcher_sees_her_namespace_and_sums_of_the_rest() -> Result<()> {
    scenario(async |cluster| {
        let (folder, admin) = (tempfile::tempdir()?, cluster.kubectl());
        let (train, next, other) = fill(cluster).await?;
        let (token, alice) = researcher(cluster, "alice").await?;
        let rights = workspace_path("charts/sluice/files/dashboard/rbac.yaml");
        admin.run(&["apply", "-f", &rights.to_string_lossy()]).await?;
        let own_token = say(admin, "create token kueue-dashboard -n kueue-system").await?;
        let kubeconfig = folder.path().join("kubeconfig");
        std::fs::write(
            &kubeconfig,
            std::fs::read_to_string(alice.kubeconfig())?.replace(&token, own_token.trim()),
        )?;
        let team = Dashboard::start(
            &operator_binary()?,
            &kubeconfig,
            &["--team"],
            &folder.path().join("team.log"),
        )
        .await?;
        let own = start(&alice, &[], &folder.path().join("own.log")).await?;
        let browser = Browser::start(folder.path()).await?;
        let (running, waiting) = (link_to(cluster, &train).await?, link_to(cluster, &next).await?);
        let hidden = format!(
            "/workloads/{other}/{}",
            say(admin, &format!("get workloads -n {other} -o jsonpath={{..metadata.name}}"))
                .await?
        );

        for dashboard in [&own, &team] {
            browser.open(&dashboard.url).await?;
            if dashboard.secret().is_empty() {
                for (token, answer) in
                    [("wrong", "does not accept that token"), (&token, "Overview")]
                {
                    browser.click("#sign-in input").await?;
                    browser.press(&format!("{token}\n")).await?;
                    browser.wait_for("main", &[answer]).await?;
                }
            }
            let pages: [(&str, &[&str]); 7] = [
                ("/", &["alice", "You see the work of your own namespaces", "4 / 4", "next"]),
                ("/queues/team", &["next", "admin 1 2 cpu", "Others 2 cpu", "Longest run 2h"]),
                ("/workloads", &["next", "train"]),
                (&waiting, &["insufficient unused quota"]),
                ("/nodes", &["You may not list nodes"]),
                ("/usage", &["You may not list UsageRecords"]),
                (&running, &["train-", "Running"]),
            ];
            for (path, fragments) in pages {
                browser.open(&dashboard.page(path)).await?;
                let shown = browser.wait_for("body", fragments).await?;
                assert!(
                    !shown.contains("secret") && !shown.contains("bob") && !shown.contains(&other),
                    "{shown}"
                );
            }
        }
        browser.open(&team.page(&waiting)).await?;
        browser.wait_for("#explanation", &["work that you may not see (2)"]).await?;
        browser.click("#action").await?;
        next.workload().await?.wait_for_field("/spec/active", false).await?;

        let (carol, _) = cluster.stranger("carol").await?;
        let (stop, from_page) = (format!("{running}/stop"), ("x-sluice-dashboard", "1"));
        let by_proxy = |token| ("x-forwarded-access-token", token);
        for (dashboard, method, path, headers, status) in [
            (&team, "GET", &*running, &[by_proxy(&*token)][..], 200),
            (&team, "GET", &hidden, &[by_proxy(&token)], 404),
            (&team, "POST", &format!("{hidden}/stop"), &[by_proxy(&token), from_page], 404),
            (&team, "GET", &running, &[by_proxy(&carol)], 404),
            (&team, "GET", "/usage.csv", &[by_proxy(&token)], 403),
            (&team, "POST", &stop, &[by_proxy(&token)], 403),
            (&team, "GET", &format!("/?token={token}"), &[], 401),
            (&own, "POST", &stop, &[from_page], 401),
            (&own, "GET", "/?token=guess", &[by_proxy(&token)], 401),
        ] {
            assert_eq!(
                dashboard.request(method, path, headers).await?.0,
                status,
                "{method} {path}"
            );
        }
        assert_eq!(train.workload().await?.field("/spec/active").await?, true);
        admin.run(&["delete", "-f", &rights.to_string_lossy()]).await?;
        say(admin, "delete clusterrolebinding readers").await.map(drop)
    })
}
