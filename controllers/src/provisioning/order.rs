//! What the autoscaler is asked for on behalf of one reservation.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::batch::v1::Job;
use serde_json::{Value, json};
use sluice_crds::{
    Admission, CheckState, PodSetMergePolicy, ProvisioningRequestConfigSpec, ResourceFlavorSpec,
    Workload,
};

use super::objects::{
    NodeNeeds, ProvisioningRequest, Reference, RequestSpec, RequestedPods, StoredTemplate,
};
use crate::model::digest::short_sha1;
use crate::model::object::{Kind, controller};
use crate::prepare::items;

/// What the annotations begin with that override a config's parameters.
pub(crate) const PARAMETER_PREFIX: &str = "provreq.kueue.x-k8s.io/";
pub(crate) const TEMPLATE_PREFIX: &str = "ppt-";
const MAX_WHOLE_NAME: usize = 247;
const JOB_NAME: &str = "batch.kubernetes.io/job-name";
const CONTAINERS: [&str; 2] = ["initContainers", "containers"];

/// The part of a Workload that is kept only while it holds quota, and waits for a check.
#[derive(Debug)]
pub(crate) struct Inputs {
    /// Each pod set's name, count and template. The template is text, to save memory.
    pod_sets: Vec<(String, i32, String)>,
    parameters: BTreeMap<String, String>,
}

pub(crate) struct Order {
    pub(crate) spec: RequestSpec,
    /// One for each pod set of `spec`.
    templates: Vec<Value>,
    /// The Workload's pod sets that are asked for.
    pub(super) members: Vec<String>,
}

impl Inputs {
    pub(crate) fn of(Workload { metadata, spec, status }: &Workload) -> Option<Self> {
        status.as_ref().filter(|it| {
            it.admission.is_some()
                && it.admission_checks.iter().any(|it| it.state == CheckState::Pending)
        })?;
        let parameters = metadata.annotations.iter().flatten().filter_map(|(key, value)| {
            Some((key.strip_prefix(PARAMETER_PREFIX)?.to_owned(), value.clone()))
        });
        // A Job's pods may have an affinity to this label, which its Workload's template lacks.
        let job = controller(metadata).filter(|it| Kind::of::<Job>().is_target_of(it));
        let labels = job.map(|it| json!({"metadata": {"labels": {JOB_NAME: it.name}}}));
        let pod_sets = spec.pod_sets.iter().map(|it| {
            let mut template = it.template.0.clone();
            labels.iter().for_each(|labels| json_patch::merge(&mut template, labels));
            (it.name.clone(), it.count, template.to_string())
        });
        Some(Self { pod_sets: pod_sets.collect(), parameters: parameters.collect() })
    }

    /// `name` is the request's.
    pub(crate) fn order<'a>(
        &self,
        name: &str,
        config: &ProvisioningRequestConfigSpec,
        admission: &Admission,
        flavor: impl Fn(&str) -> Option<&'a ResourceFlavorSpec>,
    ) -> Order {
        let parameters =
            config.parameters.clone().into_iter().chain(self.parameters.clone()).collect();
        let spec = RequestSpec {
            provisioning_class_name: config.provisioning_class_name.clone(),
            parameters,
            pod_sets: Vec::new(),
        };
        let (mut order, mut likenesses) =
            (Order { spec, templates: Vec::new(), members: Vec::new() }, Vec::new());
        for (pod_set, declared, text) in &self.pod_sets {
            let Some(assignment) =
                admission.pod_set_assignments.iter().find(|it| it.name == *pod_set)
            else {
                continue;
            };
            let (count, flavors) = (
                assignment.count.unwrap_or(*declared),
                BTreeSet::from_iter(assignment.flavors.values()),
            );
            let template = completed(
                serde_json::from_str(text).unwrap_or_default(),
                flavors.iter().filter_map(|it| flavor(it)),
            );
            let is_requested =
                |resource: &String| requests(&template).any(|it| it.get(resource).is_some());
            if count < 1
                || !(config.managed_resources.is_empty()
                    || config.managed_resources.iter().any(is_requested))
            {
                continue;
            }
            order.members.push(pod_set.clone());
            let likeness = config.pod_set_merge_policy.map(|policy| likeness(policy, &template));
            if let Some(index) =
                likenesses.iter().position(|it| likeness.is_some() && *it == likeness)
            {
                let merged = &mut order.spec.pod_sets[index].count;
                *merged = merged.saturating_add(count);
            } else {
                let name = shortened(format!("{TEMPLATE_PREFIX}{name}-{pod_set}"));
                order
                    .spec
                    .pod_sets
                    .push(RequestedPods { pod_template_ref: Reference { name }, count });
                order.templates.push(template);
                likenesses.push(likeness);
            }
        }
        order
    }
}

impl Order {
    /// Each with its name.
    pub(crate) fn templates(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.spec.pod_sets.iter().map(|it| &*it.pod_template_ref.name).zip(&self.templates)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(crate) fn is_asked_by(
        &self,
        ProvisioningRequest { spec, .. }: &ProvisioningRequest,
    ) -> bool {
        spec.provisioning_class_name == self.spec.provisioning_class_name
            && spec.pod_sets == self.spec.pod_sets
            && self
                .spec
                .parameters
                .iter()
                .all(|(key, value)| spec.parameters.get(key) == Some(value))
    }
}

impl StoredTemplate {
    pub(crate) fn buys_the_nodes_of(&self, template: &Value) -> bool {
        self.needs.stay_within(&NodeNeeds::of(template))
    }
}

pub(crate) fn request_name(workload: &str, check: &str, attempt: i32) -> String {
    shortened(format!("{workload}-{check}-{attempt}"))
}

/// A shortened name has lost its number, so the attempts from `first` on are tried.
pub(crate) fn attempt_of(request: &str, workload: &str, check: &str, first: i32) -> Option<i32> {
    if request.len() <= MAX_WHOLE_NAME {
        return request
            .strip_prefix(&format!("{workload}-{check}-"))?
            .parse()
            .ok()
            .filter(|it| *it >= first);
    }
    (first..first.saturating_add(100))
        .find(|attempt| request_name(workload, check, *attempt) == request)
}

fn shortened(name: String) -> String {
    match name.get(..MAX_WHOLE_NAME).filter(|start| start.len() < name.len()) {
        // No part of a name may begin with a hyphen.
        Some(start) => format!(
            "{}-{}",
            start.strip_suffix('.').map_or(start.to_owned(), |it| format!("{it}-")),
            short_sha1(&[&name], 5)
        ),
        None => name,
    }
}

/// The template as the pods will be: sent to their flavors, and with a request for each limit.
fn completed<'a>(
    mut template: Value,
    flavors: impl Iterator<Item = &'a ResourceFlavorSpec>,
) -> Value {
    for flavor in flavors {
        let mut tolerations = items(&template["spec"]["tolerations"]).to_vec();
        let missing = Vec::from_iter(
            flavor.tolerations.iter().map(|it| json!(it)).filter(|it| !tolerations.contains(it)),
        );
        tolerations.extend(missing);
        json_patch::merge(
            &mut template,
            &json!({"spec": {"nodeSelector": flavor.node_labels, "tolerations": tolerations}}),
        );
    }
    for list in CONTAINERS {
        let containers =
            template.pointer_mut(&format!("/spec/{list}")).and_then(Value::as_array_mut);
        for resources in containers
            .into_iter()
            .flatten()
            .filter_map(|it| it.get_mut("resources"))
            .filter(|it| it["limits"].is_object())
        {
            let mut requests = resources["limits"].clone();
            json_patch::merge(
                &mut requests,
                resources.get("requests").filter(|it| it.is_object()).unwrap_or(&json!({})),
            );
            resources["requests"] = requests;
        }
    }
    template
}

fn requests(template: &Value) -> impl Iterator<Item = &Value> {
    CONTAINERS
        .into_iter()
        .flat_map(|list| items(&template["spec"][list]))
        .map(|it| &it["resources"]["requests"])
}

/// Pod sets are merged if this is equal. It includes what their flavors add.
fn likeness(policy: PodSetMergePolicy, template: &Value) -> Value {
    match policy {
        PodSetMergePolicy::IdenticalPodTemplates => template.clone(),
        PodSetMergePolicy::IdenticalWorkloadSchedulingRequirements => {
            let spec = &template["spec"];
            let fields = ["resources", "nodeSelector", "tolerations", "affinity", "resourceClaims"]
                .map(|it| &spec[it]);
            json!([
                items(&spec["initContainers"]).len(),
                Vec::from_iter(requests(template)),
                fields
            ])
        }
    }
}
