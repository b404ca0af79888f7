//! The fields of a pod template that a start adds to and a stop puts back.

use std::collections::BTreeMap;

use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};
use sluice_crds::{ResourceFlavorSpec, keys};

use super::PodSetInfo;
use crate::model::digest::short_sha256;
use crate::model::merge_diff;
use crate::prepare::{Preparation, items};

/// The labels that the Job controller writes, which are fixed from then on.
pub(crate) const GENERATED_LABELS: [&str; 4] = [
    "job-name",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];

/// The labels and annotations that a start gives to pods.
pub(crate) const START_MARKS: [&str; 7] = [
    keys::POD_SET,
    keys::LOCAL_QUEUE,
    keys::LOCAL_QUEUE_NAME,
    keys::CLUSTER_QUEUE_NAME,
    keys::WORKLOAD,
    keys::SLICE_NAME,
    keys::PREPARE,
];

/// A pod that has a place in a topology has one of these annotations, from its user or from its start.
const TOPOLOGY_MODES: [&str; 3] = [
    keys::POD_SET_REQUIRED_TOPOLOGY,
    keys::POD_SET_PREFERRED_TOPOLOGY,
    keys::POD_SET_UNCONSTRAINED_TOPOLOGY,
];

/// A longer annotation of somebody else's is kept as a digest, which begins with [`DIGEST`].
const MAX_KEPT_BYTES: usize = 128;
const DIGEST: &str = "\0sha256:";

pub(crate) const MAX_LABEL_VALUE: usize = 63;

/// List items stay as they were read, so that fields newer than Sluice survive a patch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Overlay {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
    pub(crate) node_selector: BTreeMap<String, String>,
    pub(crate) tolerations: Vec<Value>,
    pub(crate) scheduling_gates: Vec<Value>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the pod template's {field} sets {key} to {ours:?}, but the admission needs {theirs:?}")]
pub(crate) struct Conflict {
    field: &'static str,
    key: String,
    ours: String,
    theirs: String,
}

impl Overlay {
    pub(crate) fn of(template: &Value) -> Self {
        // A CRD that keeps unknown fields takes values that are not text.
        let texts = |map: &Value| -> BTreeMap<String, String> {
            let entries = map.as_object().into_iter().flatten();
            entries.filter_map(|(key, it)| Some((key.clone(), it.as_str()?.to_owned()))).collect()
        };
        let (metadata, spec) = (&template["metadata"], &template["spec"]);
        let labels = texts(&metadata["labels"]).into_iter();
        let labels = labels.filter(|(key, _)| !GENERATED_LABELS.contains(&key.as_str())).collect();
        let mut annotations = texts(&metadata["annotations"]);
        for (_, value) in annotations.iter_mut().filter(|(key, _)| !is_read(key)) {
            *value = digest(value).unwrap_or_else(|| std::mem::take(value));
        }
        Self {
            labels,
            annotations,
            node_selector: texts(&spec["nodeSelector"]),
            tolerations: items(&spec["tolerations"]).to_vec(),
            scheduling_gates: items(&spec["schedulingGates"]).to_vec(),
        }
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub(crate) fn is_selected_by(&self, selector: &Selector) -> bool {
        selector.matches(&self.labels)
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub(crate) fn node_selector(&self) -> &BTreeMap<String, String> {
        &self.node_selector
    }

    /// Whether a start has been merged in.
    pub(crate) fn is_started(&self) -> bool {
        self.annotations.contains_key(keys::WORKLOAD)
    }

    /// The pod set that a start has put the pod in.
    pub(crate) fn pod_set(&self) -> Option<&str> {
        self.labels.get(keys::POD_SET).map(String::as_str)
    }

    pub(crate) fn preparation(&self) -> Option<Preparation> {
        Preparation::parse(self.annotations.get(keys::PREPARE)?)
    }

    /// Marks a template whose pods the webhook is to prepare, and clears the mark of any other.
    pub(crate) fn prepared_by(mut self, preparation: Option<&Preparation>) -> Self {
        match preparation.filter(|preparation| preparation.has_step()) {
            Some(copy) => self.annotations.insert(keys::PREPARE.to_owned(), copy.text()),
            None => self.annotations.remove(keys::PREPARE),
        };
        self
    }

    pub(crate) fn is_gated(&self) -> bool {
        self.has_gate(keys::ADMISSION_GATE) || self.has_gate(keys::ELASTIC_JOB)
    }

    pub(crate) fn has_gate(&self, name: &str) -> bool {
        self.scheduling_gates.iter().any(|gate| gate["name"] == name)
    }

    /// Removes the gates that wait for quota.
    pub(crate) fn ungated(self) -> Self {
        self.without_gate(keys::ADMISSION_GATE).without_gate(keys::ELASTIC_JOB)
    }

    pub(crate) fn without_gate(mut self, name: &str) -> Self {
        self.scheduling_gates.retain(|gate| gate["name"] != name);
        self
    }

    /// The Workload that let the pod run, or the first of its slices.
    pub(crate) fn first_slice(&self) -> Option<&str> {
        self.annotation(keys::SLICE_NAME).or(self.annotation(keys::WORKLOAD))
    }

    /// Whether the pod has a place in a topology, or waits for one.
    pub(crate) fn takes_place(&self) -> bool {
        let has_mode = || TOPOLOGY_MODES.iter().any(|key| self.annotations.contains_key(*key));
        self.is_started() && (self.has_gate(keys::TOPOLOGY_GATE) || has_mode())
    }

    /// Labels a pod with the queue that it starts in, which a StatefulSet's template does not name.
    pub(crate) fn in_queue(mut self, queue: &str) -> Self {
        if queue.len() <= MAX_LABEL_VALUE {
            self.labels.insert(keys::QUEUE_NAME.to_owned(), queue.to_owned());
        }
        self
    }

    /// Removes the keys of Sluice's own that a start adds.
    pub(crate) fn unmarked(mut self) -> Self {
        self.annotations.remove(keys::WORKLOAD);
        self.annotations.remove(keys::SLICE_NAME);
        self.annotations.remove(keys::LOCAL_QUEUE);
        for key in [keys::POD_SET, keys::LOCAL_QUEUE_NAME, keys::CLUSTER_QUEUE_NAME] {
            self.labels.remove(key);
        }
        self
    }

    /// Removes what a start on this flavor adds.
    pub(crate) fn without_flavor(mut self, flavor: &ResourceFlavorSpec) -> Self {
        self.node_selector.retain(|key, value| flavor.node_labels.get(key) != Some(value));
        let added: Vec<_> = flavor.tolerations.iter().map(|it| json!(it)).collect();
        self.tolerations.retain(|it| !added.iter().any(|theirs| identity(theirs) == identity(it)));
        self
    }

    /// For an overlay that is to be written over `stored`. A digest cannot be, so that annotation stays as it is.
    pub(crate) fn writable_over(mut self, stored: &Self) -> Self {
        let digests =
            Vec::from_iter(self.annotations.extract_if(.., |_, it| it.starts_with(DIGEST)));
        let kept =
            digests.into_iter().filter_map(|(key, _)| stored.annotations.get_key_value(&key));
        self.annotations.extend(kept.map(|(key, value)| (key.clone(), value.clone())));
        self
    }

    pub(crate) fn with_labels_of(self, other: &Self) -> Self {
        Self { labels: other.labels.clone(), ..self }
    }

    pub(crate) fn with_pod_set_info(&self, info: &PodSetInfo) -> Result<Self, Conflict> {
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
            for gate in &addition.scheduling_gates {
                if !placed.scheduling_gates.contains(gate) {
                    placed.scheduling_gates.push(gate.clone());
                }
            }
        }
        Ok(placed)
    }

    /// The merge patch that gives a template with this overlay the wanted one.
    pub(crate) fn patch_to(&self, wanted: &Self) -> Value {
        merge_diff(&self.to_template(), wanted.to_template())
    }

    /// The parts that belong in a pod spec, less those that are empty.
    pub(crate) fn placement(&self) -> Value {
        without_empty_parts(self.to_template()["spec"].take())
    }

    /// The labels and annotations, less a map that is empty.
    pub(crate) fn metadata(&self) -> Value {
        without_empty_parts(self.to_template()["metadata"].take())
    }

    /// All that an admission adds to a pod set.
    pub(crate) fn added_by(info: &PodSetInfo) -> Self {
        Self::default().with_pod_set_info(info).unwrap_or_default()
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

/// For a template that a start does not write to, in which such marks can only be the user's.
pub(crate) fn remove_start_marks(template: &mut Value) {
    for map in ["/metadata/labels", "/metadata/annotations"] {
        let entries = template.pointer_mut(map).and_then(Value::as_object_mut);
        entries.into_iter().for_each(|it| it.retain(|key, _| !START_MARKS.contains(&key.as_str())));
    }
}

/// Stands for a text that is too long to keep.
pub(super) fn digest(text: &str) -> Option<String> {
    (text.len() > MAX_KEPT_BYTES).then(|| format!("{DIGEST}{}", short_sha256(text, 32)))
}

fn is_read(annotation: &str) -> bool {
    ["kueue.x-k8s.io/", "sluice.dev/"].iter().any(|domain| annotation.contains(domain))
}

fn without_empty_parts(mut parts: Value) -> Value {
    parts
        .as_object_mut()
        .into_iter()
        .for_each(|it| it.retain(|_, it| *it != json!({}) && *it != json!([])));
    parts
}

fn merge(
    field: &'static str,
    into: &mut BTreeMap<String, String>,
    from: &BTreeMap<String, String>,
) -> Result<(), Conflict> {
    for (key, theirs) in from {
        let ours = into.entry(key.clone()).or_insert_with(|| theirs.clone());
        if ours != theirs && digest(theirs).as_ref() != Some(ours) {
            let [key, ours, theirs] = [key, &*ours, theirs].map(String::clone);
            return Err(Conflict { field, key, ours, theirs });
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
