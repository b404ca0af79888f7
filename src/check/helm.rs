//! Finds what a Helm release of Kueue would take with it.

use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use serde_json::Value;

use super::install::{CHART, is_sluice, is_sluices_chart, name_of};
use super::report::{Level, Report};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const RELEASE: &str = "meta.helm.sh/release-name";

/// Whether Helm itself installed it. A tool such as Argo CD only renders a chart, which then cannot look at the cluster.
pub(super) fn is_of_release(manager: &Deployment) -> bool {
    manager.annotations().contains_key(RELEASE)
}

/// For a switch by `helm upgrade`.
pub(super) fn check_release(manager: Option<&Deployment>, report: &mut Report) {
    let Some(manager) =
        manager.filter(|it| it.labels().get(MANAGED_BY).is_some_and(|it| it == "Helm"))
    else {
        let (problem, remedy) =
            ("There is no Helm release to upgrade", "Check without --helm-upgrade");
        return report.blocker("NoHelmRelease", problem, remedy, "no Deployment of Helm's");
    };
    if !is_sluice(manager) {
        let problem = "Kueue serves the visibility API, and Sluice's chart does not by default";
        let remedy = "If kueuectl or a dashboard reads it, set visibility.enabled";
        let object = format!(
            "Deployment {}/{}",
            manager.namespace().unwrap_or_default(),
            manager.name_any()
        );
        report.add(Level::Warning, "VisibilityApi", problem, remedy, &object);
        if !is_of_release(manager) {
            let problem = "Another tool has rendered Kueue's chart, and may leave its APIServices and webhooks behind";
            let remedy = "Sync with pruning on, as docs/administer/gitops.md says";
            report.add(Level::Warning, "RenderedChart", problem, remedy, object);
        }
    }
}

/// For any other switch. `helm uninstall` goes by the manifests that it has stored, so no annotation of a CRD protects it.
pub(super) fn check_definition(definition: &Value, report: &mut Report) {
    let (labels, annotations) =
        (&definition["metadata"]["labels"], &definition["metadata"]["annotations"]);
    let is_of_a_release = labels[MANAGED_BY] == "Helm" || annotations[RELEASE].is_string();
    if is_of_a_release && !labels[CHART].as_str().is_some_and(is_sluices_chart) {
        let problem = "The CRDs belong to Kueue's Helm release, so uninstalling or pruning it would delete every queue and Workload";
        let remedy = "Switch by upgrading that release to Sluice's chart, which keeps them. Check with --helm-upgrade";
        report.blocker("HelmOwnsCrds", problem, remedy, format!("CRD {}", name_of(definition)));
    }
}
