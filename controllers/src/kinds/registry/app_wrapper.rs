//! The adapter for AppWrapper, whose components are objects of other kinds. A start goes into a list beside
//! each component, which the AppWrapper's controller merges in as it creates the component.

use std::sync::Arc;

use kube::core::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_crds::validation::FieldError;
use sluice_crds::{PodSetTopologyRequest, keys};
use sluice_engine::Outcome;

use super::Integration;
use super::custom_view::{CustomView, Edits, MissingMaps, Placer, State};
use crate::kinds::adapter::{
    Adapter, MAX_POD_SETS, ManagedBy, OwnRules, PodSetChange, PodSetSource, Reading,
};
use crate::kinds::overlay::{MAX_LABEL_VALUE, remove_start_marks};
use crate::kinds::suspend::Suspend;
use crate::model::field::{Field, fault, field, holds};
use crate::prepare::items;

const COMPONENTS: &str = "spec.components";
const INFOS: &str = "podSetInfos";
const RANKS: &str = "workload.codeflare.dev.appwrapper/tas-";
/// The kinds of job whose pod sets the AppWrapper's controller finds by itself.
const INFERRED: [&str; 5] = ["Job", "JobSet", "PyTorchJob", "RayCluster", "RayJob"];

pub(super) struct AppWrapper(Arc<Suspend>);

/// For each component: how many of the pod sets are its own, and whether it has been given their list.
#[derive(Debug)]
struct Components(Vec<(usize, bool)>);

impl Default for AppWrapper {
    fn default() -> Self {
        Self(Arc::new(Suspend::at("spec.suspend")))
    }
}

impl Adapter for AppWrapper {
    fn suspend(&self) -> Option<&Suspend> {
        Some(&self.0)
    }

    fn managed_by(&self) -> Option<ManagedBy> {
        Some(ManagedBy::in_spec("workload.codeflare.dev/appwrapper-controller"))
    }

    fn read(&self, job: &DynamicObject, _: Option<&Value>) -> Result<Reading, FieldError> {
        let (pod_sets, counts, fault) = match pod_sets(job) {
            Ok((pod_sets, counts)) => (pod_sets, counts, None),
            Err(fault) => (Vec::new(), Vec::new(), Some(fault)),
        };
        let has_infos = items(field(job, COMPONENTS)).iter().map(|it| !it[INFOS].is_null());
        let placer =
            Components(counts.into_iter().chain(std::iter::repeat(0)).zip(has_infos).collect());
        let reason = match field(job, "status.phase").as_str() {
            Some("Succeeded") => Some("Succeeded"),
            Some("Failed") if !holds(job, "ResourcesDeployed") => Some("Failed"),
            _ => None,
        };
        let state = State {
            is_active: holds(job, keys::QUOTA_RESERVED),
            is_ready: holds(job, keys::PODS_READY),
            outcome: reason.map(|reason| Outcome {
                reason,
                message: format!("The AppWrapper's phase is {reason}"),
            }),
            ..State::default()
        };
        let view =
            CustomView::boxed(job, Some(&self.0), &pod_sets, state, MissingMaps::default(), placer);
        Ok(Reading { pod_sets, view, fault, priority_class: None })
    }

    fn is_controller(&self, user: &str) -> bool {
        user == "system:serviceaccount:appwrapper-system:appwrapper-controller-manager"
    }
}

impl OwnRules for AppWrapper {
    /// Only Sluice writes the lists.
    fn complete(&self, new: &mut DynamicObject, old: Option<&DynamicObject>) {
        let components = new.data.pointer_mut("/spec/components").and_then(Value::as_array_mut);
        for (index, component) in components.into_iter().flatten().enumerate() {
            let Some(component) = component.as_object_mut() else { continue };
            match old.and_then(|old| field(old, COMPONENTS)[index].get(INFOS)) {
                Some(infos) => component.insert(INFOS.to_owned(), infos.clone()),
                None => component.remove(INFOS),
            };
        }
    }
}

impl Placer for Components {
    fn start(&self, changes: &[PodSetChange<'_>]) -> Edits {
        let mut infos = changes.iter().map(|change| {
            let mut info = change.added.metadata();
            json_patch::merge(&mut info, &change.added.placement());
            info
        });
        let lists = self.0.iter().enumerate().filter(|(_, (count, _))| *count > 0);
        lists
            .map(|(index, (count, _))| (pointer(index), infos.by_ref().take(*count).collect()))
            .collect()
    }

    fn restore(&self, _: &[PodSetChange<'_>]) -> Edits {
        let lists = self.0.iter().enumerate().filter(|(_, (_, has_infos))| *has_infos);
        lists.map(|(index, _)| (pointer(index), Value::Null)).collect()
    }
}

fn pointer(component: usize) -> String {
    format!("/spec/components/{component}/{INFOS}")
}

/// The pod sets, and how many of them each component has a place for in its list. Those that have no place,
/// such as a RayJob's submitter, come last. They are charged, and are not given a flavor's nodes.
fn pod_sets(job: &DynamicObject) -> Result<(Vec<PodSetSource>, Vec<usize>), FieldError> {
    let (components, statuses) =
        (items(field(job, COMPONENTS)), items(field(job, "status.componentStatus")));
    let (mut placed, mut unplaced, mut counts) = (Vec::new(), Vec::new(), Vec::new());
    for (index, component) in components.iter().enumerate() {
        let place = Field::at(COMPONENTS).key(index.to_string());
        let (mut own, inferred) =
            own_pod_sets(component).map_err(|it| fault(place.clone().key("template"), it))?;
        let declared = items(
            &statuses
                .get(index)
                .filter(|_| statuses.len() == components.len())
                .unwrap_or(component)["podSets"],
        );
        let listed: Vec<_> = match declared {
            [] => own.drain(..inferred).collect(),
            _ => {
                let read = |entry| declared_pod_set(entry, component, &mut own);
                let listed: Option<_> = declared.iter().take(MAX_POD_SETS + 1).map(read).collect();
                let message = "each entry must have the path of a pod template, and replicas from 0 to 2147483647";
                listed.ok_or_else(|| fault(place.clone().key("podSets"), message))?
            }
        };
        counts.push(listed.len());
        let in_job = |it: PodSetSource, info: &Value| PodSetSource {
            computed: Some(with_info(it.template(component), info)),
            place: place.join(&it.place),
            is_written_in_place: false,
            min_count: None,
            ..it
        };
        placed.extend(
            listed.into_iter().enumerate().map(|(at, it)| in_job(it, &component[INFOS][at])),
        );
        unplaced.extend(own.into_iter().map(|it| in_job(it, &Value::Null)));
        if placed.len() + unplaced.len() > MAX_POD_SETS {
            return Err(super::pod_set_count_fault());
        }
    }
    placed.extend(unplaced);
    for (index, pod_set) in placed.iter_mut().enumerate() {
        pod_set.name = pod_set_name(job.metadata.name.as_deref().unwrap_or_default(), index);
    }
    Ok((placed, counts))
}

/// The pod sets that a component would have by itself, with places from the component, and how many of
/// them the AppWrapper's controller infers.
fn own_pod_sets(component: &Value) -> Result<(Vec<PodSetSource>, usize), FieldError> {
    let object = &component["template"];
    let [api_version, kind] =
        ["apiVersion", "kind"].map(|it| object[it].as_str().unwrap_or_default());
    let one = |place, count| {
        Ok((vec![PodSetSource { place: Field::at(place), count, ..PodSetSource::default() }], 1))
    };
    match (api_version, kind) {
        ("v1", "Pod") => return one("template", 1),
        ("apps/v1", "Deployment" | "StatefulSet") => {
            let replicas = count(&object["spec"]["replicas"])
                .ok_or_else(|| fault("spec.replicas", "is out of range"))?;
            return one("template.spec.template", replicas);
        }
        _ => {}
    }
    let is_read = |it: &&Integration| {
        kind != "AppWrapper" && !it.is_gated() && it.referenced_kinds().is_empty()
    };
    let Some(integration) =
        Integration::built_in().iter().find(|it| it.api.is(api_version, kind)).filter(is_read)
    else {
        return Ok((Vec::new(), 0));
    };
    let job = DynamicObject::deserialize(object).map_err(|it| fault("metadata", it))?;
    let Reading { mut pod_sets, fault, .. } = integration.adapter.read(&job, None)?;
    fault.map_or(Ok(()), Err)?;
    let is_inferred = |it: &&PodSetSource| {
        INFERRED.contains(&kind) && it.place != Field::at("spec.submitterPodTemplate")
    };
    let inferred = pod_sets.iter().take_while(is_inferred).count();
    pod_sets.iter_mut().for_each(|it| it.place = Field::at("template").join(&it.place));
    Ok((pod_sets, inferred))
}

/// Takes the pod set out of `own` if it is there, since that knows its size better than the declaration.
fn declared_pod_set(
    entry: &Value,
    component: &Value,
    own: &mut Vec<PodSetSource>,
) -> Option<PodSetSource> {
    let steps = entry["path"].as_str()?.split(['.', '[', ']']).filter(|step| !step.is_empty());
    let place = steps.fold(Field::default(), |place, step| place.key(step.to_owned()));
    if let Some(index) = own.iter().position(|it| it.place == place) {
        return Some(own.remove(index));
    }
    let rank =
        |key: &str| entry["annotations"][format!("{RANKS}{key}")].as_str().map(str::to_owned);
    let ranks = PodSetTopologyRequest {
        pod_index_label: rank("pod-index-label"),
        sub_group_index_label: rank("sub-group-index-label"),
        sub_group_count: rank("sub-group-count").and_then(|it| it.parse().ok()),
        ..PodSetTopologyRequest::default()
    };
    let count = count(&entry["replicas"]).filter(|_| place.get(component)["spec"].is_object())?;
    Some(PodSetSource { place, count, ranks, ..PodSetSource::default() })
}

fn count(replicas: &Value) -> Option<i32> {
    if replicas.is_null() { Some(1) } else { replicas.as_u64()?.try_into().ok() }
}

/// The template as the AppWrapper's controller will create it.
fn with_info(template: &Value, info: &Value) -> Value {
    let mut merged = json!({"metadata": {}, "spec": {}});
    json_patch::merge(
        &mut merged,
        &json!({"metadata": template["metadata"], "spec": template["spec"]}),
    );
    remove_start_marks(&mut merged);
    for (part, key) in
        [("metadata", "labels"), ("metadata", "annotations"), ("spec", "nodeSelector")]
    {
        if info[key].is_object() {
            json_patch::merge(&mut merged, &json!({part: {key: info[key]}}));
        }
    }
    if let added @ [_, ..] = items(&info["tolerations"]) {
        let tolerations = [items(&template["spec"]["tolerations"]), added].concat();
        json_patch::merge(&mut merged, &json!({"spec": {"tolerations": tolerations}}));
    }
    merged
}

/// Kueue's name, where that is a valid one.
fn pod_set_name(job: &str, index: usize) -> String {
    let suffix = format!("-{index}");
    let stem = job[..job.floor_char_boundary(MAX_LABEL_VALUE - suffix.len())].replace('.', "-");
    format!("{stem}{suffix}").trim_start_matches('-').to_owned()
}
