//! `config/default`, from `kubectl apply` to `config/uninstall`.

use std::env;
use std::process::Output;

use anyhow::{Context, Result, ensure};
use sluice_e2e::harness::*;
use sluice_e2e::{
    Kubectl, Operator, OperatorConfig, Programs, Sandbox, StateFolder, eventually, operator_binary,
    workspace_path,
};
use tokio::process::Command;

pub(crate) async fn say(kubectl: &Kubectl, command: &str) -> Result<String> {
    kubectl.run(&command.split(' ').collect::<Vec<_>>()).await
}

pub(crate) async fn wait_for(kubectl: &Kubectl, query: &str, wanted: &str) -> Result<()> {
    eventually(&format!("`{query}` to give {wanted:?}"), async || {
        let found = say(kubectl, query).await?;
        ensure!(found.trim() == wanted, "it gives {found:?}");
        Ok(())
    })
    .await
}

pub(crate) async fn uninstall(kubectl: &Kubectl) -> Result<Output> {
    let kubectl_folder = Programs::locate()?.path("kubectl")?.with_file_name("");
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([kubectl_folder].into_iter().chain(env::split_paths(&path)))?;
    let home = tempfile::tempdir()?;
    let mut script = Command::new(workspace_path("config/uninstall"));
    script.env("PATH", path).env("HOME", home.path());
    script.arg("--kubeconfig").arg(kubectl.kubeconfig()).kill_on_drop(true);
    eventually("the uninstall to end", async || Ok(script.output().await?)).await
}

/// It ends with no CRDs, so it has a sandbox of its own.
#[tokio::test(flavor = "multi_thread")]
async fn the_install_is_accepted_and_the_uninstall_leaves_nothing_stuck() -> Result<()> {
    let (folder, binary, programs) =
        (tempfile::tempdir()?, operator_binary()?, Programs::locate()?);
    let state =
        StateFolder::claim(&folder.path().join("state"))?.context("the folder is in use")?;
    let sandbox = Sandbox::start(programs.clone(), state).await?;
    let kubectl = &sandbox.kubectl("default")?;
    say(kubectl, "label namespace kueue-system pod-security.kubernetes.io/enforce=restricted")
        .await?;
    let install = workspace_path("config/default");
    kubectl.run(&["apply", "-k", &install.to_string_lossy()]).await?;
    wait_for(kubectl, "get deployment/kueue-controller-manager -n kueue-system -o=jsonpath={.status.readyReplicas}", "2").await?;

    // Simulated nodes run no containers, so a process stands in for the pods, with their settings.
    let settings = say(kubectl, r"get configmap/kueue-manager-config -n kueue-system -o=jsonpath={.data.controller_manager_config\.yaml}").await?;
    let config = OperatorConfig::from_yaml(&settings)?.flag("--spark");
    let mut operator = Operator::new(&sandbox, &binary, config, &folder.path().join("log"))?;
    operator.start().await?;
    for manifest in
        [StandIn::RayJob.crd(), StandIn::Render.crd(), StandIn::rights(), StandIn::job_kind()]
    {
        kubectl.apply(&manifest.to_string()).await?;
    }
    wait_for(kubectl, "get jobkinds -o=jsonpath={.items[*].status.conditions[*].status}", "True")
        .await?;
    let manifests = [
        flavor("default").text(),
        cluster_queue("q").cpu("1").text(),
        local_queue("q", "q").text(),
        pod("running", "q").cpu("1").text(),
        pod("gated", "q").cpu("2").text(),
        job("waiting", "q").cpu("2").text(),
        StandIn::RayJob.like(job("waiting", "q").cpu("2")).to_string(),
        StandIn::Render.like(job("waiting", "q").cpu("2")).to_string(),
        job("stopped", "q").label("kueue.x-k8s.io/max-exec-time-seconds", "1").text(),
    ];
    for manifest in manifests {
        kubectl.apply(&manifest).await?;
    }
    wait_for(
        kubectl,
        "get cq/q -o=jsonpath={.status.admittedWorkloads},{.status.pendingWorkloads}",
        "1,4",
    )
    .await?;
    wait_for(
        kubectl,
        "get workloads -o=jsonpath={.items[?(@.spec.active==false)].spec.queueName}",
        "q",
    )
    .await?;
    wait_for(kubectl, "get pods -o=jsonpath={.items[*].metadata.name}", "gated running").await?;
    operator.kill();

    let output = uninstall(kubectl).await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    wait_for(kubectl, "get pods -o=jsonpath={.items[*].status.phase}", "Running Running Running")
        .await?;
    wait_for(
        kubectl,
        "get rayjobs,renders -o=jsonpath={.items[*].spec.suspend},{.items[*].spec.paused}",
        "false,false",
    )
    .await?;
    let left = say(kubectl, "get crds,namespaces,clusterroles,mutatingwebhookconfigurations,validatingwebhookconfigurations -o=name").await?;
    assert!(!left.contains("kueue") && !left.contains("sluice"), "{left}");
    say(kubectl, "delete pods,jobs --all --timeout=100s").await.map(drop)
}

#[test]
fn the_operator_and_the_batch_roles_may_do_only_their_part() -> Result<()> {
    without_operator(async |cluster| {
        let (kubectl, operator) =
            (cluster.kubectl(), "system:serviceaccount:kueue-system:kueue-controller-manager");
        say(kubectl, "create rolebinding batch --clusterrole=kueue-batch-user-role --user=dave")
            .await?;
        wait_for(kubectl, "auth can-i create jobs --as=dave", "yes").await?;
        wait_for(kubectl, "auth can-i list workloads --as=dave", "yes").await?;
        for (user, action) in [
            ("dave", "patch workloads"),
            (operator, "create pods"),
            (operator, "create jobs"),
            (operator, "list secrets -n kueue-system"),
            (operator, "get secrets/kueue-webhook-server-cert"),
            (operator, "delete clusterqueues"),
        ] {
            let question = format!("auth can-i {action} --as={user}");
            let answer = kubectl.output(&question.split(' ').collect::<Vec<_>>(), "").await?;
            assert_eq!(answer.stdout, b"no\n", "{question}");
        }
        let static_pod = workspace_path("config/static-pod");
        kubectl
            .run(&["apply", "--dry-run=server", "-k", &static_pod.to_string_lossy()])
            .await
            .map(drop)
    })
}
