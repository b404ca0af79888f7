//! Why a new pod is held, and the marks that it is given for that.

use crate::kinds::Config;
use json_patch::merge;
use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::config::Framework;
use sluice_crds::keys::{MANAGED, POD_GROUP_NAME, PRIORITY_CLASS, QUEUE_NAME, SUSPENDING_PARENT};
use sluice_crds::validation::FieldError;

use super::{group, is_mirror, spark};
use crate::admission::ancestry::Ancestor;
use crate::admission::{Review, annotation, fault, field, gates, label, rules, topology};
use crate::model::Rule;
use crate::model::field::Field;
use crate::model::object::{self, Kind, controller};
use crate::scope::{DRIVER, EXECUTOR};

/// The frameworks that have their pods gated, and the kind that controls those pods.
const PARENTS: [(Framework, &Kind); 2] = [
    (Framework::DEPLOYMENT, Kind::of::<ReplicaSet>()),
    (Framework::STATEFUL_SET, Kind::of::<StatefulSet>()),
];

pub(super) fn parents(config: &Config) -> impl Iterator<Item = (Framework, &'static Kind)> {
    (PARENTS.into_iter()).filter(|&(framework, _)| config.integrations.has(framework))
}

/// The pod is held for a Deployment, a StatefulSet or a job.
pub(super) fn has_parent(config: &Config) -> Rule {
    let jobs = config.parents().filter(|_| super::holds_pods(config)).map(|it| &*it.name);
    Field::annotation(SUSPENDING_PARENT)
        .is_in(parents(config).map(|(framework, _)| framework.name).chain(jobs))
}

#[derive(Clone, Copy)]
pub(super) enum Hold<'a> {
    /// For the pod's own Workload, or its group's.
    Plain,
    /// For a parent, whose pods are controlled by this kind.
    Parent(&'static Kind),
    /// For the job that the pod's annotations name.
    NamedJob,
    /// For this job above the pod, which would otherwise be queued by itself.
    Child(Ancestor<'a>),
    /// For a controller outside Sluice, which hands it over with the label [`MANAGED`].
    ForeignParent,
    /// For the Spark application that the pod drives.
    Driver,
    /// For the Spark application of this driver.
    Executor(&'a DynamicObject),
    /// For the pod's own Workload, as an executor of this queued driver, which runs in client mode.
    ClientExecutor(&'a DynamicObject),
}

impl<'a> Hold<'a> {
    /// Takes no account of Jobs, whose pods may be exempt.
    pub(super) fn of(review: &'a Review<'_>) -> Option<Self> {
        let &Review { config, new: pod, .. } = review;
        let named = annotation(pod, SUSPENDING_PARENT);
        match parents(config).find(|(framework, _)| named == Some(framework.name)) {
            _ if is_mirror().holds_for(pod) => None,
            Some((_, kind)) => Some(Self::Parent(kind)),
            None if has_parent(config).holds_for(pod) => Some(Self::NamedJob),
            None if config.has_foreign_parent().holds_for(pod) => Some(Self::ForeignParent),
            None => Self::by_itself(review)
                .map(|own| review.job_to_hold_for(pod).map_or(own, Self::Child)),
        }
    }

    fn by_itself(review: &'a Review<'_>) -> Option<Self> {
        let &Review { config, new: pod, .. } = review;
        if spark::leads_application(config, pod) {
            return Some(Self::Driver);
        }
        spark::hold_of_executor(review)
            .or_else(|| super::asks_for_queue(config).holds_for(pod).then_some(Self::Plain))
    }

    pub(super) fn spark_role(self) -> Option<&'static str> {
        match self {
            Self::Driver => Some(DRIVER),
            Self::Executor(_) => Some(EXECUTOR),
            _ => None,
        }
    }

    /// Whether only the pod's own metadata asks for the hold, as the template of a Job may.
    pub(super) fn is_self_declared(self) -> bool {
        matches!(self, Self::Plain | Self::ForeignParent | Self::Driver | Self::Child(_))
    }

    /// A merge patch that adds whichever of its marks the pod lacks.
    pub(super) fn marks(self, pod: &DynamicObject) -> Value {
        let mut marks = json!({"spec": gates::adding(field(pod, "spec"), gates::ADMISSION)});
        // Sluice lifts both gates at once. The second is for those who look for it, as in Kueue.
        if topology::is_requested(pod) {
            marks["spec"] = gates::adding(&marks["spec"], gates::TOPOLOGY);
        }
        if matches!(self, Self::ForeignParent) {
            merge(&mut marks, &group::marks(pod));
            return marks;
        }
        marks["metadata"] = json!({"labels": {MANAGED: label(pod, MANAGED).unwrap_or("true")}});
        if matches!(self, Self::Plain | Self::ClientExecutor(_)) {
            let mut finalizers = pod.finalizers().to_vec();
            if !finalizers.iter().any(|finalizer| finalizer == MANAGED) {
                finalizers.push(MANAGED.to_owned());
            }
            marks["metadata"]["finalizers"] = json!(finalizers);
            if rules::annotation_or_label(pod, POD_GROUP_NAME).is_some() {
                merge(&mut marks, &group::marks(pod));
            }
        }
        if let Self::Child(ancestor) = self {
            marks["metadata"]["annotations"] = ancestor.claim();
        }
        if let Some(role) = self.spark_role() {
            merge(&mut marks, &spark::mark(Some(role)));
        }
        marks
    }

    /// A merge patch with the labels that the pod takes from its owner.
    pub(super) fn inheritance(self, review: &Review<'_>) -> Value {
        let pod = review.new;
        let (queue, priority) = match self {
            Self::Executor(driver) => (label(driver, QUEUE_NAME), None),
            Self::ClientExecutor(driver) => (
                label(pod, QUEUE_NAME).or(spark::queue_of(driver)),
                label(pod, PRIORITY_CLASS).or(label(driver, PRIORITY_CLASS)),
            ),
            // A StatefulSet's template names no queue, so that a change of queue is no rollout.
            Self::Parent(kind) if kind == Kind::of::<StatefulSet>() => {
                let set = controller(&pod.metadata).and_then(|owner| review.owner(kind, owner));
                (set.and_then(|set| label(set, QUEUE_NAME)), None)
            }
            _ => (None, None),
        };
        let labels = [(QUEUE_NAME, queue), (PRIORITY_CLASS, priority)];
        let labels: Value = labels.into_iter().filter_map(|(key, it)| Some((key, it?))).collect();
        if labels == json!({}) { labels } else { json!({"metadata": {"labels": labels}}) }
    }

    /// What is wrong with the parent that the pod names.
    pub(super) fn parent_fault(self, review: &Review<'_>) -> Option<FieldError> {
        let pod = review.new;
        let parent = object::annotation(&pod.metadata, SUSPENDING_PARENT)?;
        let refusal = |message| Some(fault(Field::annotation(SUSPENDING_PARENT), message));
        let kind = match self {
            Self::Parent(kind) => kind,
            Self::ForeignParent | Self::NamedJob => return None,
            _ => {
                return refusal(format!(
                    "is set by Sluice, which does not queue pods for {parent:?} here; remove it"
                ));
            }
        };
        // A backup is restored pods first, and without their references. A Deployment's pod is
        // queued by itself meanwhile, and a StatefulSet's waits for the set.
        let awaits_adoption = review.wants_queue(pod);
        if !controller(&pod.metadata).map_or(awaits_adoption, |owner| kind.is_target_of(owner)) {
            let why = format!("it says {parent:?}, but no {} controls this pod", kind.name);
            return refusal(format!("is forged: {why}; remove it"));
        }
        rules::annotation_or_label(pod, POD_GROUP_NAME)?;
        let message = format!("cannot be set on a pod that is queued through its {parent}");
        Some(fault(rules::annotation_or_label_path(pod, POD_GROUP_NAME), message))
    }
}
