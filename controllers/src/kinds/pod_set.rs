//! An owner's pod sets.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use sluice_crds::{PodSet, PodSetTopologyRequest, PodTemplate, keys};
use sluice_engine::{PodSetShape, PodShape};

use super::adapter::PodSetSource;
use super::overlay::{GENERATED_LABELS, Overlay, digest};
use crate::model::object::parse_bool;
use crate::prepare::Preparation;

/// A pod set of up to this much JSON is always kept whole, which spares reading its job again.
const ALWAYS_KEPT_BYTES: usize = 1024;
/// The fields of a container that say what it runs.
const PROGRAM: [&str; 4] = ["name", "image", "command", "args"];

#[derive(Debug)]
pub(crate) struct OwnedPodSet {
    pub(crate) shape: PodSetShape,
    pub(crate) template: TemplateDigest,
    pub(crate) priority_class: Option<String>,
    /// The pod set as it goes into a Workload. Text takes a tenth of the memory of a parsed template.
    pub(crate) json: Box<RawValue>,
    /// False if `json` has only what a comparison with a Workload reads, so that none can be made from it.
    pub(crate) is_whole: bool,
}

/// What is kept of a pod template, besides its shape.
#[derive(Debug, PartialEq)]
pub(crate) struct TemplateDigest {
    pub(crate) overlay: Overlay,
    /// A hash of what the containers run.
    pub(crate) programs: u64,
}

impl TemplateDigest {
    pub(crate) fn new(template: &Value) -> Self {
        let mut hasher = DefaultHasher::new();
        for list in ["initContainers", "containers"] {
            for container in template["spec"][list].as_array().into_iter().flatten() {
                PROGRAM.map(|field| shortened(&container[field])).hash(&mut hasher);
            }
        }
        Self { overlay: Overlay::of(template), programs: hasher.finish() }
    }
}

impl OwnedPodSet {
    pub(crate) fn new(source: PodSetSource, template: Value) -> Self {
        let PodSetSource { name, count, min_count, ranks, .. } = source;
        let topology_request = Some(topology_request(&template["metadata"]["annotations"], ranks));
        let template = PodTemplate(portable(template));
        Self::from(PodSet { name, count, min_count, topology_request, template })
    }

    /// A pod set for the kinds that are started pod by pod. Nothing is ever restored from their Workloads, so
    /// the metadata is left out.
    pub(crate) fn of_pod(name: &str, mut template: Value, index_label: &str) -> Self {
        let topology_request =
            Some(topology_request(&template["metadata"]["annotations"], indexed_by(index_label)));
        template["metadata"] = json!({});
        let (name, template) = (name.to_owned(), PodTemplate(portable(template)));
        Self::from(PodSet { name, count: 1, min_count: None, topology_request, template })
    }

    pub(crate) fn resized(&self, name: &str, count: i32) -> Self {
        self.changed_to(PodSet { name: name.to_owned(), count, ..self.parsed() })
    }

    pub(crate) fn with_overlay(&self, overlay: &Overlay) -> Self {
        let mut pod_set = self.parsed();
        let own = &self.template.overlay;
        json_patch::merge(
            &mut pod_set.template.0,
            &own.patch_to(&overlay.clone().writable_over(own)),
        );
        self.changed_to(pod_set)
    }

    /// The pod set in a size that does not grow with its template's. `None` if it is that small already.
    pub(crate) fn abridged(&self) -> Option<Self> {
        let mut pod_set =
            (self.is_whole && self.json.get().len() > ALWAYS_KEPT_BYTES).then(|| self.parsed())?;
        let Overlay { labels, annotations, .. } = &self.template.overlay;
        let mut spec = pod_set.template.0.get_mut("spec")?.take();
        spec.as_object_mut()?.retain(|field, _| {
            PodShape::FIELDS.contains(&field.as_str())
                || ["priorityClassName", "schedulingGates"].contains(&field.as_str())
        });
        for list in ["initContainers", "containers"] {
            let all = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            for container in all.filter_map(Value::as_object_mut) {
                container.retain(|field, value| {
                    let is_program = PROGRAM.contains(&field.as_str());
                    if is_program {
                        *value = shortened(value);
                    }
                    is_program || PodShape::CONTAINER_FIELDS.contains(&field.as_str())
                });
            }
        }
        pod_set.template.0 =
            json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec});
        Some(Self { is_whole: false, ..self.changed_to(pod_set) })
    }

    fn changed_to(&self, pod_set: PodSet) -> Self {
        Self {
            is_whole: self.is_whole,
            priority_class: self.priority_class.clone(),
            ..Self::from(pod_set)
        }
    }

    pub(crate) fn pod_spec(&self) -> Value {
        self.parsed().template.0["spec"].clone()
    }

    fn parsed(&self) -> PodSet {
        serde_json::from_str(self.json.get()).unwrap_or_default()
    }
}

impl From<PodSet> for OwnedPodSet {
    fn from(pod_set: PodSet) -> Self {
        let template = &pod_set.template.0;
        let priority_class = template["spec"]["priorityClassName"].as_str();
        Self {
            shape: PodSetShape::new(&pod_set),
            template: TemplateDigest::new(template),
            priority_class: priority_class.filter(|name| !name.is_empty()).map(str::to_owned),
            json: to_raw_value(&pod_set).unwrap_or_default(),
            is_whole: true,
        }
    }
}

/// The value, or its digest if it is long. That digest is short, and so is its own.
fn shortened(value: &Value) -> Value {
    digest(&value.to_string()).map_or_else(|| value.clone(), Value::from)
}

/// The pod sets as their pods will be once the webhook has prepared them, which is what is charged.
pub(crate) fn prepared(
    pod_sets: Vec<Arc<OwnedPodSet>>,
    preparation: Option<&Preparation>,
) -> Vec<Arc<OwnedPodSet>> {
    let Some(step) = preparation.and_then(Preparation::step) else { return pod_sets };
    let prepare = |own: &Arc<OwnedPodSet>| {
        let mut pod_set = own.parsed();
        pod_set.template.0.get_mut("spec").into_iter().for_each(|spec| step.apply(spec));
        pod_set.template.0 = portable(pod_set.template.0);
        Arc::new(own.changed_to(pod_set))
    };
    pod_sets.iter().map(prepare).collect()
}

/// The template less what ties it to one object, in the form that Kueue's stricter schema takes too.
fn portable(mut template: Value) -> Value {
    if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
        labels.retain(|key, _| !GENERATED_LABELS[..3].contains(&key.as_str()));
    }
    if let Some(metadata) = template.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| {
            matches!(key.as_str(), "name" | "namespace" | "labels" | "annotations" | "finalizers")
        });
    }
    for list in ["/spec/initContainers", "/spec/containers"] {
        let containers =
            template.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for env in containers.filter_map(|container| container.get_mut("env")?.as_array_mut()) {
            let last_of_each: indexmap::IndexMap<_, _> =
                env.drain(..).map(|var| (var["name"].clone(), var)).collect();
            env.extend(last_of_each.into_values());
        }
    }
    template
}

/// For a kind that keeps a pod's rank in this label.
pub(crate) fn indexed_by(label: &str) -> PodSetTopologyRequest {
    PodSetTopologyRequest { pod_index_label: Some(label.to_owned()), ..Default::default() }
}

fn topology_request(annotations: &Value, ranks: PodSetTopologyRequest) -> PodSetTopologyRequest {
    let text = |key: &str| annotations[key].as_str().map(str::to_owned);
    let constraints = text(keys::POD_SET_SLICE_REQUIRED_TOPOLOGY_CONSTRAINTS);
    let constraints = constraints.and_then(|list| serde_json::from_str(&list).ok());
    PodSetTopologyRequest {
        required: text(keys::POD_SET_REQUIRED_TOPOLOGY),
        preferred: text(keys::POD_SET_PREFERRED_TOPOLOGY),
        unconstrained: text(keys::POD_SET_UNCONSTRAINED_TOPOLOGY)
            .and_then(|flag| parse_bool(&flag)),
        pod_set_group_name: text(keys::POD_SET_GROUP_NAME),
        pod_set_slice_required_topology: text(keys::POD_SET_SLICE_REQUIRED_TOPOLOGY),
        pod_set_slice_size: text(keys::POD_SET_SLICE_SIZE).and_then(|size| size.parse().ok()),
        podset_slice_required_topology_constraints: constraints.unwrap_or_default(),
        ..ranks
    }
}
