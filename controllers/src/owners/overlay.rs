//! The fields of a pod template that a start adds to and a stop puts back.

use std::collections::BTreeMap;

use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_crds::{keys, validation};
use sluice_engine::{Engine, PodSetShape};

use super::PodSetInfo;
use crate::cache::WorkloadView;
use crate::model::merge_diff;
use crate::prepare::Preparation;

/// The labels that the Job controller writes, which are fixed from then on.
pub(super) const GENERATED_LABELS: [&str; 4] = [
    "job-name",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];

const MAX_LABEL_VALUE: usize = 63;

/// List items stay as they were read, so that fields newer than Sluice survive a patch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Overlay {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    node_selector: BTreeMap<String, String>,
    tolerations: Vec<Value>,
    scheduling_gates: Vec<Value>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the pod template's {field} sets {key} to {ours:?}, but the admission needs {theirs:?}")]
pub(super) struct Conflict {
    field: &'static str,
    key: String,
    ours: String,
    theirs: String,
}

impl Overlay {
    pub(super) fn of(template: &Value) -> Self {
        fn field<'a, T: Deserialize<'a> + Default>(value: &'a Value) -> T {
            T::deserialize(value).unwrap_or_default()
        }
        let (metadata, spec) = (&template["metadata"], &template["spec"]);
        let mut labels: BTreeMap<String, String> = field(&metadata["labels"]);
        labels.retain(|key, _| !GENERATED_LABELS.contains(&key.as_str()));
        Self {
            labels,
            annotations: field(&metadata["annotations"]),
            node_selector: field(&spec["nodeSelector"]),
            tolerations: field(&spec["tolerations"]),
            scheduling_gates: field(&spec["schedulingGates"]),
        }
    }

    pub(super) fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub(super) fn is_selected_by(&self, selector: &Selector) -> bool {
        selector.matches(&self.labels)
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub(super) fn node_selector(&self) -> &BTreeMap<String, String> {
        &self.node_selector
    }

    /// Whether a start has been merged in.
    pub(super) fn is_started(&self) -> bool {
        self.annotations.contains_key(keys::WORKLOAD)
    }

    /// The pod set that a start has put the pod in.
    pub(super) fn pod_set(&self) -> Option<&str> {
        self.labels.get(keys::POD_SET).map(String::as_str)
    }

    pub(super) fn preparation(&self) -> Option<Preparation> {
        Preparation::parse(self.annotations.get(keys::PREPARE)?)
    }

    /// Marks a template whose pods the webhook is to prepare, and clears the mark of any other.
    pub(super) fn prepared_by(mut self, preparation: Option<&Preparation>) -> Self {
        match preparation.filter(|preparation| preparation.has_step()) {
            Some(copy) => self.annotations.insert(keys::PREPARE.to_owned(), copy.text()),
            None => self.annotations.remove(keys::PREPARE),
        };
        self
    }

    pub(super) fn is_gated(&self) -> bool {
        self.has_gate(keys::ADMISSION_GATE) || self.has_gate(keys::ELASTIC_JOB)
    }

    pub(super) fn has_gate(&self, name: &str) -> bool {
        self.scheduling_gates.iter().any(|gate| gate["name"] == name)
    }

    pub(super) fn ungated(mut self) -> Self {
        let ours = [keys::ADMISSION_GATE, keys::TOPOLOGY_GATE, keys::ELASTIC_JOB];
        self.scheduling_gates.retain(|gate| !ours.iter().any(|name| gate["name"] == *name));
        self
    }

    /// Labels a pod with the queue that it starts in, which a StatefulSet's template does not name.
    pub(super) fn in_queue(mut self, queue: &str) -> Self {
        if queue.len() <= MAX_LABEL_VALUE {
            self.labels.insert(keys::QUEUE_NAME.to_owned(), queue.to_owned());
        }
        self
    }

    /// Removes the keys of Sluice's own that a start adds.
    pub(super) fn unmarked(mut self) -> Self {
        self.annotations.remove(keys::WORKLOAD);
        self.annotations.remove(keys::SLICE_NAME);
        for key in [keys::POD_SET, keys::LOCAL_QUEUE_NAME, keys::CLUSTER_QUEUE_NAME] {
            self.labels.remove(key);
        }
        self
    }

    pub(super) fn with_labels_of(self, other: &Self) -> Self {
        Self { labels: other.labels.clone(), ..self }
    }

    pub(super) fn with_pod_set_info(&self, info: &PodSetInfo) -> Result<Self, Conflict> {
        let mut placed = self.clone().unmarked();
        for addition in &info.additions {
            merge("labels", &mut placed.labels, &addition.labels)?;
            merge("annotations", &mut placed.annotations, &addition.annotations)?;
            merge("nodeSelector", &mut placed.node_selector, &addition.node_selector)?;
            for toleration in &addition.tolerations {
                if !placed.tolerations.iter().any(|known| identity(known) == identity(toleration)) {
                    placed.tolerations.push(toleration.clone());
                }
            }
        }
        Ok(placed)
    }

    /// The merge patch that gives a template with this overlay the wanted one.
    pub(super) fn patch_to(&self, wanted: &Self) -> Value {
        merge_diff(&self.to_template(), wanted.to_template())
    }

    fn to_template(&self) -> Value {
        json!({
            "metadata": {"labels": self.labels, "annotations": self.annotations},
            "spec": {
                "nodeSelector": self.node_selector,
                "tolerations": self.tolerations,
                "schedulingGates": self.scheduling_gates,
            },
        })
    }
}

/// What an admission adds to each pod set. The error says what is missing.
pub(super) fn pod_set_infos(
    engine: &Engine,
    workload: WorkloadView<'_>,
) -> Result<Vec<PodSetInfo>, String> {
    let record = workload.record;
    let admission = engine.admission(&record.key).ok_or("The Workload is not admitted")?;
    let info = |pod_set: &PodSetShape| {
        let assignment = (admission
            .pod_set_assignments
            .iter()
            .find(|assignment| assignment.name == *pod_set.name))
        .ok_or_else(|| format!("The admission has no assignment for pod set {}", pod_set.name))?;
        let queue = admission.cluster_queue.as_deref().unwrap_or_default();
        let labels = [
            (keys::POD_SET, &*pod_set.name),
            (keys::LOCAL_QUEUE_NAME, &record.queue_name),
            (keys::CLUSTER_QUEUE_NAME, queue),
        ];
        // An object's name can be longer than a label's value may be.
        let labels = labels.into_iter().filter(|(key, value)| match *key {
            keys::CLUSTER_QUEUE_NAME => validation::is_dns_label(value),
            _ => value.len() <= MAX_LABEL_VALUE,
        });
        let first_slice =
            workload.details.first_slice.as_ref().map(|name| (keys::SLICE_NAME, name));
        let names = [(keys::WORKLOAD, &record.key.name)].into_iter().chain(first_slice);
        let mut additions = vec![Overlay {
            labels: labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            annotations: names.map(|(key, name)| (key.to_owned(), name.to_string())).collect(),
            ..Overlay::default()
        }];
        for name in assignment.flavors.values() {
            let flavor = engine
                .flavor(name)
                .ok_or_else(|| format!("ResourceFlavor {name} doesn't exist"))?;
            additions.push(Overlay {
                node_selector: flavor.node_labels.clone(),
                tolerations: flavor
                    .tolerations
                    .iter()
                    .map(|toleration| json!(toleration))
                    .collect(),
                ..Overlay::default()
            });
        }
        let updates =
            record.status.admission_checks.iter().flat_map(|check| &check.pod_set_updates);
        additions.extend(updates.filter(|update| update.name == *pod_set.name).map(|update| {
            Overlay {
                labels: update.labels.clone(),
                annotations: update.annotations.clone(),
                node_selector: update.node_selector.clone(),
                tolerations: update
                    .tolerations
                    .iter()
                    .map(|toleration| json!(toleration))
                    .collect(),
                scheduling_gates: Vec::new(),
            }
        }));
        let is_resized = record.pod_sets().last().is_some_and(|last| last.name == pod_set.name);
        let shrinking_to = workload.details.shrinking_to.filter(|_| is_resized);
        let limits = assignment.count.into_iter().chain(shrinking_to);
        Ok(PodSetInfo {
            capacity: limits.fold(pod_set.live_count(), i32::min),
            count: started_count(pod_set, assignment.count),
            additions,
        })
    };
    record.pod_sets().iter().map(info).collect()
}

/// The size to run at. Pods that were left out only because they are done do not shrink the owner.
pub(super) fn started_count(pod_set: &PodSetShape, admitted: Option<i32>) -> i32 {
    admitted.filter(|&admitted| admitted < pod_set.live_count()).unwrap_or(pod_set.count)
}

fn merge(
    field: &'static str,
    into: &mut BTreeMap<String, String>,
    from: &BTreeMap<String, String>,
) -> Result<(), Conflict> {
    for (key, theirs) in from {
        let ours = into.entry(key.clone()).or_insert_with(|| theirs.clone());
        if ours != theirs {
            return Err(Conflict {
                field,
                key: key.clone(),
                ours: ours.clone(),
                theirs: theirs.clone(),
            });
        }
    }
    Ok(())
}

fn identity(toleration: &Value) -> [&str; 4] {
    let text = |field: &str, default| {
        toleration[field].as_str().filter(|text| !text.is_empty()).unwrap_or(default)
    };
    [text("key", ""), text("operator", "Equal"), text("value", ""), text("effect", "")]
}
