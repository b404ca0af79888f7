//! A release from its install to its uninstall. Simulated nodes run no containers, so a process stands in for the pods.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sluice_e2e::harness::*;
use sluice_e2e::{
    Kubectl, Operator, OperatorConfig, Programs, Sandbox, StateFolder, operator_binary,
    workspace_path,
};

use crate::install::{say, uninstall, wait_for};

const PODS: &str = "get pods -o=jsonpath={.items[*].metadata.uid}";
const WEBHOOKS: &str = "get mutatingwebhookconfigurations,validatingwebhookconfigurations";
const ROLLOUT: &str =
    "rollout status deployment/kueue-controller-manager -n kueue-system --timeout=2m";

struct Release {
    sandbox: Sandbox,
    kubectl: Kubectl,
    helm: Kubectl,
}

impl Release {
    /// A release ends with no roles, so it has a sandbox of its own.
    async fn prepare(folder: &Path) -> Result<Self> {
        let state = StateFolder::claim(&folder.join("state"))?.context("the folder is in use")?;
        let (programs, helm) = (Programs::locate()?, Programs::helm()?);
        let sandbox = Sandbox::start_empty(programs, state).await?;
        let kubectl = sandbox.kubectl("default")?;
        say(&kubectl, "create namespace kueue-system").await?;
        say(&kubectl, "label namespace kueue-system pod-security.kubernetes.io/enforce=restricted")
            .await?;
        Ok(Self { sandbox, helm: kubectl.with_program(helm), kubectl })
    }

    async fn upgrade(&self, chart: &Path, flags: &[&str]) -> Result<()> {
        let command =
            ["upgrade", "--install", "kueue", &chart.to_string_lossy(), "--namespace=kueue-system"];
        self.helm.run(&[&command, flags].concat()).await?;
        say(&self.kubectl, ROLLOUT).await.map(drop)
    }

    async fn start_operator(&self, folder: &Path) -> Result<Operator> {
        let settings = r"get configmap/kueue-manager-config -n kueue-system -o=jsonpath={.data.controller_manager_config\.yaml}";
        let config =
            OperatorConfig::from_yaml(&say(&self.kubectl, settings).await?)?.flag("--spark");
        let mut operator =
            Operator::new(&self.sandbox, &operator_binary()?, config, &folder.join("log"))?;
        operator.start().await.map(|()| operator)
    }

    async fn entries(&self) -> Result<String> {
        say(&self.kubectl, &format!("{WEBHOOKS} -o=jsonpath={{..webhooks[*].name}}")).await
    }

    async fn blockers(&self, flags: &[&str]) -> Result<Vec<Value>> {
        let sluice = self.kubectl.with_program(operator_binary()?);
        let output = sluice.output(&[&["check", "-o=json"], flags].concat(), "").await?;
        let report: Value =
            serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))?;
        let findings = report["findings"].as_array().into_iter().flatten();
        let blockers = findings.filter(|it| it["level"] == "Blocker");
        let mut reasons = Vec::from_iter(blockers.map(|it| it["reason"].clone()));
        reasons.dedup();
        Ok(reasons)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upgrade_disturbs_no_work_and_an_uninstall_deletes_no_queue() -> Result<()> {
    let (folder, chart) = (tempfile::tempdir()?, workspace_path("charts/sluice"));
    let release = Release::prepare(folder.path()).await?;
    let kubectl = &release.kubectl;
    release.upgrade(&chart, &[]).await?;
    let mut operator = release.start_operator(folder.path()).await?;
    for manifest in [
        flavor("default").text(),
        cluster_queue("q").cpu("2").text(),
        local_queue("q", "q").text(),
        pod("running", "q").cpu("1").text(),
        job("running", "q").cpu("1").text(),
    ] {
        kubectl.apply(&manifest).await?;
    }
    wait_for(kubectl, "get pods -o=jsonpath={.items[*].status.phase}", "Running Running").await?;
    kubectl.apply(&job("waiting", "q").cpu("1").text()).await?;
    let counts = "get cq/q -o=jsonpath={.status.admittedWorkloads},{.status.pendingWorkloads}";
    wait_for(kubectl, counts, "2,1").await?;
    assert_eq!(release.blockers(&[]).await?, [""; 0]);

    let operators = format!("{PODS} -n kueue-system");
    let (work, before, entries) =
        (say(kubectl, PODS).await?, say(kubectl, &operators).await?, release.entries().await?);
    // It is stopped, so that it cannot put back what the upgrade should have left alone.
    operator.kill();
    let settings = "managerConfig.controllerManagerConfigYaml=apiVersion: config.kueue.x-k8s.io/v1beta2\n\
        kind: Configuration\nintegrations:\n  frameworks:\n  - batch/job\n  - pod";
    // `--webhook-url`, which the stand-in needs, has taken over the CRDs' addresses.
    release.upgrade(&chart, &["--set", settings, "--server-side=false"]).await?;
    assert_eq!(release.entries().await?, entries);
    let after = say(kubectl, &operators).await?;
    assert!(
        after.split(' ').filter(|it| !before.contains(it)).count() >= 2,
        "the pods have not rolled"
    );
    let operator = release.start_operator(folder.path()).await?;
    assert_eq!(say(kubectl, PODS).await?, work);
    say(kubectl, "delete pod running").await?;
    wait_for(kubectl, counts, "2,0").await?;

    // It still runs, as a pod does for a while, and repairs the webhooks for as long as it may.
    release.helm.run(&["uninstall", "kueue", "--namespace=kueue-system", "--wait"]).await?;
    drop(operator);
    assert_eq!(say(kubectl, &format!("{WEBHOOKS},deployments -A -o=name")).await?, "");
    assert_eq!(
        say(kubectl, "get clusterqueues,localqueues,workloads -o=name")
            .await?
            .matches("/job-")
            .count(),
        2
    );
    assert_eq!(say(kubectl, counts).await?, "2,0");

    release.upgrade(&chart, &["--server-side=false"]).await?;
    release.helm.run(&["uninstall", "kueue", "--namespace=kueue-system"]).await?;
    let output = uninstall(kubectl).await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(say(kubectl, "get crds -o=name").await?, "");
    Ok(())
}

/// Has what matters of Kueue's chart: CRDs that go with the release, webhooks by name, and a ServiceMonitor.
fn write_chart_like_kueues(folder: &Path) -> Result<()> {
    let selector = json!({"app.kubernetes.io/name": "kueue", "app.kubernetes.io/instance": "kueue", "control-plane": "controller-manager"});
    let mut labels = json!({"helm.sh/chart": "kueue-0.19.2"});
    json_patch::merge(&mut labels, &selector);
    let object = |version: &str, kind: &str, name: &str, mut rest: Value| {
        let identity = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": labels}});
        json_patch::merge(&mut rest, &identity);
        rest
    };
    let container = json!({"name": "manager", "image": "kueue", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}});
    let pod = json!({"containers": [container], "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}});
    let entry = json!({
        "name": "mjob.kb.io", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "kueue-system", "name": "kueue-webhook-service"}},
        "rules": [{"apiGroups": ["batch"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["jobs"]}],
    });
    let mut objects = vec![
        object(
            "apps/v1",
            "Deployment",
            "kueue-controller-manager",
            json!({"spec": {"selector": {"matchLabels": selector}, "template": {"metadata": {"labels": selector}, "spec": pod}}}),
        ),
        object(
            "v1",
            "Service",
            "kueue-controller-manager-metrics-service",
            json!({"spec": {"selector": selector, "ports": [{"name": "https", "port": 8443}]}}),
        ),
        object(
            "monitoring.coreos.com/v1",
            "ServiceMonitor",
            "kueue-controller-manager-metrics-monitor",
            json!({"spec": {"selector": {"matchLabels": labels}}}),
        ),
        object(
            "admissionregistration.k8s.io/v1",
            "MutatingWebhookConfiguration",
            "kueue-mutating-webhook-configuration",
            json!({"webhooks": [entry]}),
        ),
    ];
    for definition in
        sluice_crds::definitions().into_iter().filter(|it| it.spec.group == sluice_crds::GROUP)
    {
        let name = definition.metadata.name.clone().unwrap_or_default();
        objects.push(object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &name,
            json!(definition),
        ));
    }
    fs::create_dir_all(folder.join("templates"))?;
    fs::write(folder.join("Chart.yaml"), "{apiVersion: v2, name: kueue, version: 0.19.2}")?;
    Ok(fs::write(folder.join("templates/all.yaml"), serde_saphyr::to_string_multiple(&objects)?)?)
}

fn monitoring_crd(kind: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let metadata = json!({"name": format!("{plural}.monitoring.coreos.com")});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec}).to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_release_of_kueue_is_upgraded_in_place_and_never_without_webhooks() -> Result<()> {
    let (folder, chart) = (tempfile::tempdir()?, workspace_path("charts/sluice"));
    let release = Release::prepare(folder.path()).await?;
    let (kubectl, kueue) = (&release.kubectl, folder.path().join("kueue"));
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        kubectl.apply(&monitoring_crd(kind)).await?;
    }
    say(kubectl, "wait crds --all --for=condition=Established").await?;
    write_chart_like_kueues(&kueue)?;
    release.upgrade(&kueue, &[]).await?;
    kubectl.apply(&cluster_queue("q").cpu("2").text()).await?;
    let wanted = ["HelmOwnsCrds", "KueueRunning", "MonitorMatchesNothing", "SelectorDiffers"];
    assert_eq!(release.blockers(&[]).await?, wanted);
    assert_eq!(release.blockers(&["--helm-upgrade"]).await?, [""; 0]);

    release.upgrade(&chart, &["--set=enablePrometheus=true"]).await?;
    assert_eq!(release.entries().await?, "mjob.kb.io");
    assert_eq!(release.blockers(&[]).await?, [""; 0]);
    drop(release.start_operator(folder.path()).await?);
    let entries = release.entries().await?;
    for _ in 0..2 {
        release.upgrade(&chart, &["--server-side=false"]).await?;
        assert_eq!(release.entries().await?, entries);
    }

    release.helm.run(&["uninstall", "kueue", "--namespace=kueue-system"]).await?;
    assert_eq!(say(kubectl, "get clusterqueues -o=jsonpath={.items[*].metadata.name}").await?, "q");
    Ok(())
}
