//! The commonest of the API server's own checks, for manifests that are never sent to an API server.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{FieldError, Report, is_dns_label, is_subdomain};
use crate::PodTemplate;

/// Checks the name, namespace, labels and annotations of an object of any kind.
pub fn metadata(object: &Value) -> Vec<FieldError> {
    let mut report = Report::default();
    let metadata = report.decode_strictly::<ObjectMeta>("metadata", &object["metadata"]);
    let Some(metadata) = metadata else { return report.0 };
    let name = metadata.name.as_deref().unwrap_or_default();
    if !is_subdomain(name) {
        report.invalid("metadata.name", name, "must be a lowercase RFC 1123 subdomain");
    }
    if let Some(namespace) = metadata.namespace.as_deref().filter(|it| !is_dns_label(it)) {
        report.invalid("metadata.namespace", namespace, "must be a lowercase RFC 1123 label");
    }
    report.metadata("metadata", metadata);
    report.0
}

/// Checks the fields of one of Kubernetes' own kinds, and its pods if it has any.
pub fn built_in<K: k8s_openapi::Resource + DeserializeOwned>(object: &Value) -> Vec<FieldError> {
    let mut report = Report::default();
    if report.decode_strictly::<K>("", object).is_some() {
        let spec = &object["spec"];
        match K::KIND {
            "Pod" => report.pods("", object, &["", "Always", "OnFailure", "Never"]),
            "Job" => report.pods("spec.template", &spec["template"], &["OnFailure", "Never"]),
            "Deployment" | "StatefulSet" => {
                report.pods("spec.template", &spec["template"], &["", "Always"]);
                report.selects_its_pods(spec);
            }
            _ => {}
        }
        for count in ["parallelism", "completions", "replicas"] {
            let is_negative = spec[count].as_i64().is_some_and(|count| count < 0);
            report.add_if(is_negative, format_args!("spec.{count}"), "must not be negative");
        }
    }
    for fault in &mut report.0 {
        fault.path = fault.path.trim_start_matches('.').to_owned();
    }
    report.0
}

impl Report {
    fn pods(&mut self, path: &str, template: &Value, restart_policies: &[&str]) {
        self.template(path, &PodTemplate(template.clone()));
        let spec = &template["spec"];
        if !restart_policies.contains(&spec["restartPolicy"].as_str().unwrap_or_default()) {
            let allowed = restart_policies.join(" or ");
            let message = format!("must be {}", allowed.trim_start_matches(" or "));
            self.add(format_args!("{path}.spec.restartPolicy"), message);
        }
        for list in ["initContainers", "containers"] {
            for (i, container) in spec[list].as_array().into_iter().flatten().enumerate() {
                let path = format!("{path}.spec.{list}[{i}]");
                let lacks_image = container["image"].as_str().is_none_or(str::is_empty);
                self.add_if(lacks_image, format_args!("{path}.image"), "must be set");
                self.requests_within_limits(&path, container);
            }
        }
    }

    fn selects_its_pods(&mut self, spec: &Value) {
        let selector = LabelSelector::deserialize(&spec["selector"]).ok();
        let selector = selector.and_then(|selector| Selector::try_from(selector).ok());
        let labels = Deserialize::deserialize(&spec["template"]["metadata"]["labels"]);
        let selects =
            selector.is_some_and(|it| !it.selects_all() && it.matches(&labels.unwrap_or_default()));
        self.add_if(!selects, "spec.selector", "must be set, and match the labels of the template");
    }
}
