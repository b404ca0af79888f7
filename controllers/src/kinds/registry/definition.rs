//! The adapter for a kind of job that data describes.
//!
//! Whatever is written is a JSON pointer. Whatever is computed is CEL over `object`, which has the
//! job's `spec` and `status`, and over the definition's variables.

use cel::Context;
use kube::core::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_crds::validation::FieldError;
use sluice_crds::{PodSetTopologyRequest, keys};
use sluice_engine::{Event, Outcome, Urgency};

use super::expression::{Expression, from_json};
use crate::kinds::Phase;
use crate::kinds::adapter::{
    Adapter, MAX_POD_SETS, OwnRules, PodSetChange, PodSetSource, View, outcome,
};
use crate::kinds::overlay::Overlay;
use crate::model::Write;
use crate::model::field::{Field, fault};
use crate::model::object::{ObjectRef, annotation};
use crate::prepare::items;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Definition {
    /// As written in `integrations.frameworks`.
    pub(super) framework: String,
    suspend: Field,
    #[serde(default)]
    has_child_jobs: bool,
    /// Each may use those before it.
    #[serde(default)]
    variables: Vec<Variable>,
    pod_sets: Vec<PodSets>,
    /// The job still has pods.
    active: Expression,
    ready: Expression,
    /// The types of the conditions that end a job.
    succeeded_condition: String,
    failed_condition: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Variable {
    name: String,
    expression: Expression,
}

/// One pod set for each `item` of a list.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct PodSets {
    each: Field,
    /// Relative to the item.
    template: Field,
    name: Expression,
    count: Expression,
    /// May use `count`.
    reclaimable: Expression,
    pod_index_label: Option<String>,
    sub_group_index_label: Option<String>,
    sub_group_count: Option<Expression>,
}

#[derive(Debug)]
struct DefinedView {
    suspend: Field,
    phase: Phase,
    outcome: Option<Outcome>,
    is_ready: bool,
    has_stopping_annotation: bool,
    templates: Vec<Template>,
}

#[derive(Debug)]
struct Template {
    place: Field,
    /// What the template's metadata has beside its overlay.
    other_metadata: Value,
    reclaimable: i32,
}

impl Definition {
    pub(super) fn parse(text: &str) -> Option<Self> {
        serde_saphyr::from_str(text).ok()
    }

    fn context(&self, job: &DynamicObject) -> Result<Context<'static>, FieldError> {
        let mut context = Context::default();
        context.add_variable_from_value("object", from_json(&job.data));
        for Variable { name, expression } in &self.variables {
            let value = expression.value(&context).map_err(unreadable("status", name))?;
            context.add_variable_from_value(name, value);
        }
        Ok(context)
    }

    /// The item of each pod set, with its place. One too many is enough to refuse a job, and bounds the cost.
    fn items<'a>(
        &'a self,
        job: &'a DynamicObject,
    ) -> impl Iterator<Item = (&'a PodSets, Field, &'a Value)> {
        let all = self.pod_sets.iter().flat_map(|rule| {
            let list = items(rule.each.get(&job.data)).iter().enumerate();
            list.map(move |(index, item)| (rule, rule.each.clone().key(index.to_string()), item))
        });
        all.take(MAX_POD_SETS + 1)
    }
}

impl OwnRules for Definition {}

impl Adapter for Definition {
    fn suspend(&self) -> Field {
        self.suspend.clone()
    }

    fn size_fields(&self) -> Vec<Field> {
        self.pod_sets.iter().map(|rule| rule.each.clone()).collect()
    }

    fn has_child_jobs(&self) -> bool {
        self.has_child_jobs
    }

    fn pod_sets(&self, job: &DynamicObject) -> Result<Vec<PodSetSource>, FieldError> {
        let mut context = self.context(job)?;
        let source = |(rule, place, item): (&PodSets, Field, &Value)| {
            context.add_variable_from_value("item", from_json(item));
            let count =
                |it: &Expression| it.count(&context).map_err(unreadable(&place, "number of pods"));
            let template = place.join(&rule.template);
            if !template.get(&job.data)["spec"].is_object() {
                return Err(fault(template, "must have a spec"));
            }
            Ok(PodSetSource {
                name: rule.name.text(&context).map_err(unreadable(&place, "name"))?.to_lowercase(),
                template,
                count: count(&rule.count)?,
                min_count: None,
                ranks: PodSetTopologyRequest {
                    pod_index_label: rule.pod_index_label.clone(),
                    sub_group_index_label: rule.sub_group_index_label.clone(),
                    sub_group_count: rule.sub_group_count.as_ref().map(count).transpose()?,
                    ..PodSetTopologyRequest::default()
                },
            })
        };
        self.items(job).map(source).collect()
    }

    /// A status that cannot be read frees no quota: the job counts as active, with nothing to reclaim.
    fn view(
        &self,
        job: &DynamicObject,
        pod_sets: &[PodSetSource],
    ) -> Result<Box<dyn View>, FieldError> {
        let mut context = self.context(job)?;
        let outcome = outcome(job, &self.succeeded_condition, &self.failed_condition);
        let is_ready = pod_sets.len() <= MAX_POD_SETS && self.ready.flag(&context) == Ok(true);
        let has_stopping_annotation = annotation(&job.metadata, keys::STOPPING).is_some();
        let is_marked = |source: &PodSetSource| {
            source.template.get(&job.data)["metadata"]["annotations"].get(keys::WORKLOAD).is_some()
        };
        let phase = if outcome.is_some() {
            Phase::Finished
        } else if self.suspend.get(&job.data) != true {
            Phase::Running
        } else if has_stopping_annotation || pod_sets.iter().any(is_marked) {
            Phase::Stopping
        } else if self.active.flag(&context) != Ok(false) {
            Phase::Draining
        } else {
            Phase::Suspended
        };
        let templates = self.items(job).zip(pod_sets).map(|((rule, _, item), source)| {
            context.add_variable_from_value("item", from_json(item));
            context.add_variable_from_value("count", i64::from(source.count));
            Template {
                place: source.template.clone(),
                other_metadata: Overlay::other_metadata(source.template.get(&job.data)),
                reclaimable: rule.reclaimable.count(&context).unwrap_or(0),
            }
        });
        let (suspend, templates) = (self.suspend.clone(), templates.collect());
        let view =
            DefinedView { suspend, phase, outcome, is_ready, has_stopping_annotation, templates };
        Ok(Box::new(view))
    }
}

impl DefinedView {
    /// One write, since a kind may let its templates change only together with its suspend field.
    fn write(&self, job: ObjectRef, is_suspended: bool, changes: &[PodSetChange<'_>]) -> Write {
        let templates = self.templates.iter().zip(changes).flat_map(|(template, change)| {
            let fields = change.from.fields_to(&change.to, &template.other_metadata).into_iter();
            fields.map(|(path, value)| (format!("{}{path}", template.place.pointer()), value))
        });
        let suspend = (self.suspend.pointer().to_string(), json!(is_suspended));
        Write::set(job, templates.chain([suspend]), Urgency::Urgent)
    }
}

impl View for DefinedView {
    fn phase(&self) -> Phase {
        self.phase
    }

    fn outcome(&self) -> Option<&Outcome> {
        self.outcome.as_ref()
    }

    fn is_ready(&self, _: i32) -> bool {
        self.is_ready
    }

    fn reclaimable(&self, index: usize, count: i32) -> i32 {
        self.templates.get(index).map_or(0, |template| template.reclaimable.min(count))
    }

    fn start(&self, job: ObjectRef, changes: &[PodSetChange<'_>]) -> Write {
        self.write(job, false, changes)
    }

    fn stop(
        &self,
        job: ObjectRef,
        phase: Phase,
        changes: &[PodSetChange<'_>],
        stopped: Event,
    ) -> Option<Write> {
        // A start that may be on its way is for the stored version, and fails once there is another.
        if phase == Phase::Starting || self.has_stopping_annotation {
            let mark = (!self.has_stopping_annotation).then_some("true");
            let patch = json!({"metadata": {"annotations": {keys::STOPPING: mark}}});
            return Some(Write::patch(job, patch, Urgency::Urgent));
        }
        let write = self.write(job, true, changes);
        Some(write.with_events((phase != Phase::Stopping).then_some(stopped)))
    }
}

fn unreadable(place: impl ToString, what: &str) -> impl FnOnce(String) -> FieldError {
    move |why| fault(place.to_string(), format_args!("its {what} cannot be read: {why}"))
}
