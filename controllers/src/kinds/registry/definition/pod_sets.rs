//! The pod sets that one entry of a JobKind's `podSets` gives.

use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::validation::FieldError;
use sluice_crds::{PodSetTopologyRequest, Quantity};

use super::evaluation::Evaluation;
use crate::kinds::MAIN;
use crate::kinds::adapter::PodSetSource;
use crate::kinds::overlay::START_MARKS;
use crate::kinds::registry::custom_view::MissingMaps;
use crate::kinds::registry::placement::Placement;
use crate::model::expression::Expression;
use crate::model::field::{Field, fault};

/// The fields are those of [`sluice_crds::PodSetRule`].
pub(super) struct Rule {
    pub(super) items: Items,
    pub(super) template: Field,
    pub(super) pod_metadata: Option<Field>,
    pub(super) when: Option<Expression>,
    pub(super) name: Option<Expression>,
    pub(super) count: Option<Expression>,
    pub(super) default_template: Option<Expression>,
    pub(super) extra_containers: Option<Expression>,
    pub(super) min_requests: Option<Expression>,
    pub(super) annotations: Option<Expression>,
    pub(super) reclaimable: Option<Expression>,
    pub(super) sub_group_count: Option<Expression>,
    pub(super) pod_index_label: Option<String>,
    pub(super) sub_group_index_label: Option<String>,
}

pub(super) enum Items {
    /// With the keys that come first.
    Each(Field, Vec<String>),
    At(Field),
}

pub(super) struct Item<'a> {
    pub(super) rule: &'a Rule,
    place: Field,
    key: Value,
    value: &'a Value,
}

impl Rule {
    pub(super) fn items<'a>(
        &'a self,
        job: &'a DynamicObject,
    ) -> Box<dyn Iterator<Item = Item<'a>> + 'a> {
        let (all, order) = match &self.items {
            Items::Each(all, order) => (all, order),
            Items::At(place) => {
                let item = Item {
                    rule: self,
                    place: place.clone(),
                    key: json!(""),
                    value: place.get(&job.data),
                };
                return Box::new([item].into_iter().filter(|it| !it.value.is_null()));
            }
        };
        let item = |step: String, key, value| Item {
            rule: self,
            place: all.clone().key(step),
            key,
            value,
        };
        match all.get(&job.data) {
            Value::Array(list) => Box::new(
                list.iter()
                    .enumerate()
                    .map(move |(index, it)| item(index.to_string(), json!(index), it)),
            ),
            Value::Object(map) => {
                let mut entries = Vec::from_iter(map.iter().filter(|(_, it)| !it.is_null()));
                let rank = |key: &str| order.iter().position(|it| it.eq_ignore_ascii_case(key));
                entries.sort_by_key(|(key, _)| (rank(key).unwrap_or(order.len()), *key));
                Box::new(
                    entries.into_iter().map(move |(key, it)| item(key.clone(), json!(key), it)),
                )
            }
            _ => Box::new(std::iter::empty()),
        }
    }
}

impl Item<'_> {
    pub(super) fn template(&self) -> Field {
        self.place.join(&self.rule.template)
    }

    /// Has the expressions that follow speak of this item.
    pub(super) fn enter(&self, evaluation: &mut Evaluation) {
        evaluation.bind("item", self.value);
        evaluation.bind("key", &self.key);
        evaluation.place =
            Some(self.place.to_string()).filter(|it| !it.is_empty()).unwrap_or("spec".into());
    }

    /// To be called after [`Self::enter`]. `None` if the item makes no pods.
    pub(super) fn pod_set(
        &self,
        job: &DynamicObject,
        evaluation: &Evaluation,
        missing: &mut MissingMaps,
    ) -> Result<Option<(PodSetSource, Placement)>, FieldError> {
        let (rule, place) = (self.rule, self.template());
        if evaluation.flag(&rule.when)? == Some(false) {
            return Ok(None);
        }
        let stored = place.get(&job.data);
        let default =
            if stored.is_null() { evaluation.map(&rule.default_template)? } else { Value::Null };
        let template = if stored.is_null() { &default } else { stored };
        if !template["spec"].is_object() {
            return Err(fault(place, "must have a spec"));
        }
        let (extra, least) =
            (evaluation.list(&rule.extra_containers)?, evaluation.map(&rule.min_requests)?);
        let differs = stored.is_null()
            || rule.pod_metadata.is_some()
            || !extra.is_empty()
            || least.as_object().is_some_and(|it| !it.is_empty());
        let mut computed = differs.then(|| template.clone());
        if let Some(computed) = &mut computed {
            charge(&mut computed["spec"], extra, &least);
            if let Some(metadata) = &rule.pod_metadata {
                computed["metadata"] = marks_at(job, metadata);
            }
        }
        let metadata = rule.pod_metadata.clone().unwrap_or_else(|| place.clone().key("metadata"));
        let default = stored.is_null().then(|| (place.pointer().to_string(), default.clone()));
        let placement =
            Placement::new(job, [&metadata, &place.clone().key("spec")], default, missing);
        let key = self.key.as_str().filter(|it| !it.is_empty()).unwrap_or(MAIN);
        let source = PodSetSource {
            name: evaluation.text(&rule.name)?.as_deref().unwrap_or(key).to_lowercase(),
            is_written_in_place: rule.pod_metadata.is_none(),
            place,
            computed,
            count: evaluation.count(&rule.count)?.unwrap_or(1),
            min_count: None,
            ranks: PodSetTopologyRequest {
                pod_index_label: rule.pod_index_label.clone(),
                sub_group_index_label: rule.sub_group_index_label.clone(),
                sub_group_count: evaluation.count(&rule.sub_group_count)?,
                ..PodSetTopologyRequest::default()
            },
        };
        Ok(Some((source, placement)))
    }
}

/// Only what a start has put there. The rest is the job's own, and may change while it runs.
fn marks_at(job: &DynamicObject, metadata: &Field) -> Value {
    let marks = |map: &'static str| -> Value {
        let mark = |key: &'static str| {
            (key, metadata.clone().key(map).key(key).read(job.into()).into_owned())
        };
        START_MARKS.into_iter().map(mark).filter(|(_, it)| it.is_string()).collect()
    };
    json!({"labels": marks("labels"), "annotations": marks("annotations")})
}

/// A container that has only a limit requests that.
fn charge(spec: &mut Value, extra: Vec<Value>, least: &Value) {
    let Some(containers) = spec["containers"].as_array_mut() else { return };
    containers.extend(extra);
    let quantity = |it: &Value| {
        it.as_str().map_or_else(|| it.to_string(), str::to_owned).parse::<Quantity>().ok()
    };
    let Some(first) = containers.first_mut().filter(|it| it.is_object()) else { return };
    for (resource, least) in least.as_object().into_iter().flatten() {
        let own =
            ["requests", "limits"].into_iter().find_map(|it| first["resources"][it].get(resource));
        if let Some(least) = quantity(least).filter(|least| own.and_then(quantity) < Some(*least)) {
            json_patch::merge(first, &json!({"resources": {"requests": {resource: least}}}));
        }
    }
}
