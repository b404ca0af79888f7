//! The adapter for a kind that a JobKind describes, be that built in or an administrator's.

mod evaluation;
mod parse;
mod pod_sets;

use std::sync::Arc;

use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_crds::validation::FieldError;
use sluice_engine::Outcome;

use self::evaluation::Evaluation;
use self::pod_sets::{Item, Rule};
use super::custom_view::{CustomView, MissingMaps, State};
use super::placement::Placement;
use crate::kinds::adapter::{Adapter, MAX_POD_SETS, ManagedBy, OwnRules, PodSetSource, Reading};
use crate::kinds::suspend::Suspend;
use crate::model::expression::Expression;
use crate::model::field::{Field, fault};

/// The fields are those of [`sluice_crds::JobKindSpec`].
pub(crate) struct Definition {
    suspend: Option<Arc<Suspend>>,
    managed_by: Option<ManagedBy>,
    variables: Vec<(String, Expression)>,
    pod_sets: Vec<Rule>,
    active: Option<Expression>,
    ready: Option<Expression>,
    succeeded: Option<Expression>,
    failed: Option<Expression>,
    message: Option<Expression>,
    on_hold: Option<Expression>,
    ignore: Option<Expression>,
    priority_class: Option<Expression>,
    is_elastic: bool,
    validations: Vec<Validation>,
    controllers: Vec<String>,
}

struct Validation {
    rule: Option<Expression>,
    path: Field,
    message: String,
}

#[derive(Default)]
struct PodSets {
    sources: Vec<PodSetSource>,
    placements: Vec<Placement>,
    reclaimable: Vec<i32>,
    missing: MissingMaps,
}

/// Keeps the first failure, so that the expressions after it are still evaluated.
#[derive(Default)]
struct FirstFault(Option<FieldError>);

impl FirstFault {
    fn take<T: Default>(&mut self, outcome: Result<T, FieldError>) -> T {
        outcome.map_err(|fault| _ = self.0.get_or_insert(fault)).unwrap_or_default()
    }
}

impl Definition {
    fn evaluation(&self, job: &DynamicObject, first: &mut FirstFault) -> Evaluation {
        let mut evaluation = Evaluation::new(job);
        self.variables.iter().for_each(|(name, it)| first.take(evaluation.define(name, it)));
        evaluation
    }

    /// One too many is enough to refuse a job. The bound also counts items that make no pods.
    fn items<'a>(&'a self, job: &'a DynamicObject) -> impl Iterator<Item = Item<'a>> {
        self.pod_sets.iter().flat_map(|rule| rule.items(job)).take(4 * MAX_POD_SETS + 1)
    }

    fn pod_sets(
        &self,
        job: &DynamicObject,
        evaluation: &mut Evaluation,
    ) -> Result<PodSets, FieldError> {
        let mut all = PodSets::default();
        for (index, item) in self.items(job).enumerate() {
            if index == 4 * MAX_POD_SETS || all.sources.len() > MAX_POD_SETS {
                return Err(super::pod_set_count_fault());
            }
            item.enter(evaluation);
            let Some((source, placement)) = item.pod_set(job, evaluation, &mut all.missing)? else {
                continue;
            };
            evaluation.bind("count", &json!(source.count));
            // A status that cannot be read frees no quota.
            all.reclaimable
                .push(evaluation.count(&item.rule.reclaimable).ok().flatten().unwrap_or(0));
            all.sources.push(source);
            all.placements.push(placement);
        }
        Ok(all)
    }

    fn state(&self, evaluation: &Evaluation, first: &mut FirstFault) -> State {
        let mut holds = |it| first.take(evaluation.flag(it)) == Some(true);
        let [is_active, is_ready, is_on_hold, has_succeeded, has_failed] =
            [&self.active, &self.ready, &self.on_hold, &self.succeeded, &self.failed]
                .map(&mut holds);
        let outcome = (has_succeeded || has_failed).then(|| Outcome {
            reason: if has_succeeded { "Succeeded" } else { "Failed" },
            message: evaluation.text(&self.message).ok().flatten().unwrap_or_default(),
        });
        State { is_active, is_ready, is_on_hold, outcome, reclaimable: Vec::new() }
    }
}

impl Adapter for Definition {
    fn suspend(&self) -> Option<&Suspend> {
        self.suspend.as_deref()
    }

    fn read(&self, job: &DynamicObject, _: Option<&Value>) -> Result<Reading, FieldError> {
        let mut first = FirstFault::default();
        let mut evaluation = self.evaluation(job, &mut first);
        let priority_class =
            first.take(evaluation.text(&self.priority_class)).filter(|it| !it.is_empty());
        let PodSets { sources, placements, reclaimable, missing } =
            first.take(self.pod_sets(job, &mut evaluation));
        "status".clone_into(&mut evaluation.place);
        let state = State { reclaimable, ..self.state(&evaluation, &mut first) };
        let view =
            CustomView::boxed(job, self.suspend.as_ref(), &sources, state, missing, placements);
        Ok(Reading { pod_sets: sources, view, fault: first.0, priority_class })
    }

    fn managed_by(&self) -> Option<ManagedBy> {
        self.managed_by.clone()
    }

    fn ignores(&self, job: &DynamicObject) -> bool {
        self.ignore.is_some()
            && self.evaluation(job, &mut FirstFault::default()).flag(&self.ignore) == Ok(Some(true))
    }

    fn can_be_elastic(&self) -> bool {
        self.is_elastic
    }

    fn is_controller(&self, user: &str) -> bool {
        self.controllers.iter().any(|it| it == user)
    }
}

impl OwnRules for Definition {
    /// The pods of a kind that is held by gates are told their pod set, and need a template to be told in.
    fn complete(&self, new: &mut DynamicObject, _: Option<&DynamicObject>) {
        let is_gated = self.suspend.is_none();
        if !is_gated && self.pod_sets.iter().all(|rule| rule.annotations.is_none()) {
            return;
        }
        let mut evaluation = self.evaluation(new, &mut FirstFault::default());
        let mut changes = Vec::new();
        for item in self.items(new) {
            item.enter(&mut evaluation);
            let Ok(Some((source, _))) = item.pod_set(new, &evaluation, &mut MissingMaps::default())
            else {
                continue;
            };
            let mut annotations = evaluation.map(&item.rule.annotations).unwrap_or_default();
            if is_gated {
                annotations[keys::ROLE_HASH] = json!(source.name);
            }
            let default = evaluation.map(&item.rule.default_template).ok().filter(|_| is_gated);
            changes.push((source.place, default.unwrap_or_default(), annotations));
        }
        for (place, default, annotations) in changes {
            if place.get(&new.data).is_null() && !default.is_null() {
                place.pointer().assign(&mut new.data, default).ok();
            }
            let template = new.data.pointer_mut(place.pointer().as_str());
            if let Some(template) =
                template.filter(|_| annotations.as_object().is_some_and(|it| !it.is_empty()))
            {
                json_patch::merge(template, &json!({"metadata": {"annotations": annotations}}));
            }
        }
    }

    fn keep_start(&self, job: &mut DynamicObject, pod_set: &PodSetSource, mut additions: Value) {
        let rule = self
            .items(job)
            .find(|it| it.template() == pod_set.place)
            .map(|it| it.rule.pod_metadata.clone());
        if let Some(place) = rule.flatten() {
            let mut object = json!(job);
            let metadata = additions.as_object_mut().and_then(|it| it.remove("metadata"));
            json_patch::merge(
                &mut object,
                &place.merge_patch(metadata.unwrap_or_else(|| json!({}))),
            );
            serde_json::from_value(object).map(|object| *job = object).ok();
        }
        pod_set.merge_in_place(job, &additions);
    }

    fn faults(&self, job: &DynamicObject) -> Vec<FieldError> {
        if self.validations.is_empty() {
            return Vec::new();
        }
        let evaluation = self.evaluation(job, &mut FirstFault::default());
        let broken = |it: &Validation| match evaluation.flag(&it.rule) {
            Ok(holds) => (holds == Some(false)).then(|| fault(&it.path, &it.message)),
            Err(failure) => Some(failure),
        };
        self.validations.iter().filter_map(broken).collect()
    }
}
