//! What the chart renders, with no cluster.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sluice_crds::config::Configuration;
use sluice_e2e::{Programs, workspace_path};

/// By kind and name.
type Objects = BTreeMap<String, Value>;

const MANAGER: &str = "Deployment/kueue-controller-manager";
const EVERY_SWITCH: &str = "visibility.enabled=true,dashboard.enabled=true,multiKueue.enabled=true,workloadV1beta1.enabled=true";

fn objects(command: &mut Command) -> Result<Objects> {
    let home = tempfile::tempdir()?;
    let output = command.env_clear().env("HOME", home.path()).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout)?;
    let documents = text.split("\n---\n").map(serde_saphyr::from_str::<Value>);
    let mut all = Objects::new();
    for object in documents.collect::<Result<Vec<_>, _>>()?.into_iter().filter(Value::is_object) {
        let name = format!("{}/{}", object["kind"], object["metadata"]["name"]).replace('"', "");
        ensure!(all.insert(name.clone(), object).is_none(), "{name} comes twice");
    }
    Ok(all)
}

fn render(release: &str, namespace: &str, values: &str) -> Result<Objects> {
    let mut helm = Command::new(Programs::helm()?);
    helm.args(["template", release]).arg(workspace_path("charts/sluice"));
    objects(helm.args(["--namespace", namespace, "--set", values]))
}

fn kueue(values: &str) -> Result<Objects> {
    render("kueue", "kueue-system", values)
}

fn configuration(config_map: &Value) -> Result<Configuration> {
    let text = config_map["data"]["controller_manager_config.yaml"].as_str().unwrap_or_default();
    Ok(Configuration::parse(text.as_bytes())?)
}

/// Takes out what must differ: the labels that name a release, which Kueue's two installs put in their selectors too.
fn without_release(value: &mut Value) {
    let of_release = ["helm.sh/chart", "sluice.dev/configuration"];
    match value {
        Value::Array(items) => items.iter_mut().for_each(without_release),
        Value::Object(fields) => {
            fields.retain(|key, _| {
                let label = key.strip_prefix("app.kubernetes.io/");
                !of_release.contains(&key.as_str()) && label.is_none_or(|it| it == "component")
            });
            fields.values_mut().for_each(without_release);
        }
        _ => {}
    }
}

#[test]
fn the_chart_and_the_kustomization_install_the_same() -> Result<()> {
    let components = ["dashboard", "multikueue", "visibility", "workload-v1beta1"];
    for (values, components) in [("", &[][..]), (EVERY_SWITCH, &components)] {
        let overlay = tempfile::tempdir_in(workspace_path("target"))?;
        let kustomization = json!({
            "resources": ["../../config/default"],
            "components": Vec::from_iter(components.iter().map(|it| format!("../../config/components/{it}"))),
            "images": Vec::from_iter(components.first().map(|_| json!({"name": "sluice", "newTag": env!("CARGO_PKG_VERSION")}))),
            "labels": [{"pairs": {"control-plane": "controller-manager"}}],
        });
        fs::write(overlay.path().join("kustomization.yaml"), kustomization.to_string())?;
        let mut kustomized = objects(
            Command::new(Programs::locate()?.path("kubectl")?).arg("kustomize").arg(overlay.path()),
        )?;
        kustomized.remove("Namespace/kueue-system");
        let mut rendered = kueue(values)?;
        assert_eq!(Vec::from_iter(rendered.keys()), Vec::from_iter(kustomized.keys()));

        let [from_chart, mut from_file] = [&mut rendered, &mut kustomized].map(|all| {
            configuration(&all.remove("ConfigMap/kueue-manager-config").unwrap()).unwrap()
        });
        from_file.namespace = Some("kueue-system".into());
        assert_eq!(from_chart, from_file);
        for ((name, ours), theirs) in rendered.iter_mut().zip(kustomized.values_mut()) {
            without_release(ours);
            without_release(theirs);
            assert_eq!(json_patch::diff(ours, theirs).0, [], "{name}");
        }
    }
    Ok(())
}

#[test]
fn another_release_names_nothing_after_the_default_one() -> Result<()> {
    let all = render(
        "batch",
        "0123",
        &format!("{EVERY_SWITCH},enableCertManager=true,enablePrometheus=true"),
    )?;
    let config = configuration(&all["ConfigMap/batch-kueue-manager-config"])?;
    assert_eq!(config.namespace.as_deref(), Some("0123"));
    assert_eq!(config.internal_cert_management.webhook_service_name, "batch-kueue-webhook-service");
    assert!(!config.internal_cert_management.enable);
    for (name, object) in &all {
        let text = object.to_string();
        let mut names = text.split('"').filter(|it| it.starts_with("kueue-"));
        assert_eq!(names.find(|it| !it.ends_with("-webhook-configuration")), None, "{name}");
        let namespace = &object["metadata"]["namespace"];
        assert!(namespace.is_null() || namespace == "0123" || namespace == "kube-system", "{name}");
    }

    let selected = &all["ServiceMonitor/batch-kueue-controller-manager-metrics-monitor"]["spec"]["selector"]
        ["matchLabels"];
    let labels =
        &all["Service/batch-kueue-controller-manager-metrics-service"]["metadata"]["labels"];
    assert!(
        selected.as_object().is_some_and(|it| it.iter().all(|(key, value)| labels[key] == *value))
    );
    let volumes =
        all["Deployment/batch-kueue-controller-manager"]["spec"]["template"]["spec"]["volumes"]
            .as_array();
    for secret in volumes.into_iter().flatten().filter_map(|it| it["secret"].get("secretName")) {
        assert!(
            all.values()
                .any(|it| it["kind"] == "Certificate" && it["spec"]["secretName"] == *secret),
            "{secret}"
        );
    }
    Ok(())
}

#[test]
fn kueues_values_reach_the_pods() -> Result<()> {
    let values = "controllerManager.replicas=3,controllerManager.hostNetwork=true,\
        controllerManager.featureGates[0].name=PartialAdmission,controllerManager.featureGates[0].enabled=false,\
        controllerManager.manager.logLevel=3,controllerManager.manager.resources.limits.memory=2Gi,\
        controllerManager.manager.image.repository=example.com/sluice,controllerManager.manager.image.tag=7,\
        controllerManager.podDisruptionBudget.minAvailable=2,enableKueueViz=false,spark.enabled=false,trustedGateways={a,b}";
    let all = kueue(values)?;
    let (spec, budget) =
        (&all[MANAGER]["spec"], &all["PodDisruptionBudget/kueue-manager-pdb"]["spec"]);
    let container = &spec["template"]["spec"]["containers"][0];
    let flags =
        ["--zap-log-level=3", "--feature-gates=PartialAdmission=false", "--trusted-gateways=a,b"];
    assert_eq!(container["args"].as_array().map(|it| json!(it[1..])), Some(json!(flags)));
    assert_eq!(
        json!([container["image"], container["resources"]["limits"]]),
        json!(["example.com/sluice:7", {"memory": "2Gi"}])
    );
    assert_eq!(
        json!([spec["replicas"], spec["strategy"]["rollingUpdate"]["maxSurge"]]),
        json!([3, 0])
    );
    assert_eq!(json!([budget["minAvailable"], budget["maxUnavailable"]]), json!([2, null]));
    Ok(())
}

#[test]
fn a_value_with_no_meaning_here_is_refused_by_name() {
    let config = "managerConfig.controllerManagerConfigYaml";
    for (values, name) in [
        ("enableKueueViz=true", "enableKueueViz"),
        ("enableVisibilityAPF=true", "enableVisibilityAPF"),
        ("enableMutatingAdmissionPolicy=true", "enableMutatingAdmissionPolicy"),
        ("kueueViz.backend.auth.mode=Disabled", "kueueViz"),
        ("mutatingWebhook.reinvocationPolicy=Never", "mutatingWebhook"),
        ("controllerManager.replica=3", "replica"),
        ("controllerManager.manager.image.repository=example.com/kueue/kueue", "image.repository"),
        (&format!("{config}="), config),
        (&format!("{config}=kind: Configuration\nnamespace: other"), "namespace in managerConfig"),
        (
            &format!("{config}=kind: Configuration\nleaderElection:\n  leaderElect: false"),
            "leaderElect",
        ),
    ] {
        let refusal = kueue(values).unwrap_err().to_string();
        assert!(refusal.contains(name), "{refusal}");
    }
}

#[test]
fn no_pod_has_a_fixed_user_and_the_versions_are_the_programs() -> Result<()> {
    let all = kueue(EVERY_SWITCH)?;
    for deployment in all.values().filter(|it| it["kind"] == "Deployment").map(Value::to_string) {
        assert!(
            ["runAsUser", "runAsGroup", "fsGroup"].iter().all(|it| !deployment.contains(it)),
            "{deployment}"
        );
    }
    let (labels, version) = (&all[MANAGER]["metadata"]["labels"], env!("CARGO_PKG_VERSION"));
    assert_eq!(labels["helm.sh/chart"], format!("sluice-{version}"));
    assert_eq!(labels["app.kubernetes.io/version"], version);
    Ok(())
}

#[test]
fn the_alerts_are_the_shipped_ones_but_a_single_replica_expects_no_standby() -> Result<()> {
    let shipped = fs::read_to_string(workspace_path("charts/sluice/files/monitoring/alerts.yaml"))?;
    let rules = |replicas| {
        let all = kueue(&format!("enablePrometheus=true,controllerManager.replicas={replicas}"))?;
        anyhow::Ok(all["PrometheusRule/kueue-alerts"]["spec"].clone())
    };
    assert_eq!(rules(2)?, serde_saphyr::from_str::<Value>(&shipped)?);
    let alone = rules(1)?.to_string();
    assert!(
        alone.contains("SluiceHasNoLeader") && !alone.contains("SluiceHasNoStandby"),
        "{alone}"
    );
    Ok(())
}
