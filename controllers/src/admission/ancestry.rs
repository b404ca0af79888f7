//! The jobs above an object, found by controller reference and UID.

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::validation::FieldError;
use sluice_crds::{Workload, keys};

use super::{Review, annotation};
use crate::kinds::adapter::Reading;
use crate::kinds::registry::MAX_DEPTH;
use crate::kinds::{Integration, Phase};
use crate::model::object::{Kind, controller};

/// What a job may make its pods through, beside other jobs.
const REPLICATED: [&Kind; 3] =
    [Kind::of::<ReplicaSet>(), Kind::of::<Deployment>(), Kind::of::<StatefulSet>()];

/// The queued job that pays for the pods of an object.
#[derive(Clone, Copy)]
pub(super) struct Ancestor<'a> {
    pub(super) kind: &'a Integration,
    pub(super) job: &'a DynamicObject,
    /// The job, or one between it and the object, is being deleted.
    pub(super) is_deleting: bool,
}

impl Ancestor<'_> {
    /// The annotations by which a pod is gated for the job.
    pub(super) fn claim(self) -> Value {
        json!({keys::SUSPENDING_PARENT: self.kind.name, keys::JOB_OWNER_NAME: self.job.name_any()})
    }
}

impl<'a> Review<'a> {
    pub(super) fn is_queued(&self, kind: &Integration, job: &DynamicObject) -> bool {
        self.config.queued_kind(kind.api).is_some()
            && self.wants_queue(job)
            && !kind.adapter.ignores(job)
    }

    pub(super) fn read(
        &self,
        kind: &Integration,
        job: &DynamicObject,
    ) -> Result<Reading, FieldError> {
        let referenced = kind
            .adapter
            .reference(job)
            .and_then(|(kind, key)| self.stored.get(kind, &key.namespace, &key.name));
        kind.read(job, referenced.map(|it| &it.data["spec"]))
    }

    pub(super) fn phase(&self, kind: &Integration, job: &DynamicObject) -> Option<Phase> {
        Some(self.read(kind, job).ok()?.view.phase())
    }

    /// The highest job above `job` that is queued, unless the chain has no top within reach or leads back to `job`.
    pub(super) fn queued_ancestor(&self, job: &DynamicObject) -> Option<Ancestor<'a>> {
        let (mut found, mut child, mut is_deleting) = (None, job, false);
        let own_uid = &job.metadata.uid;
        for _ in 0..=MAX_DEPTH {
            let reference = controller(&child.metadata)
                .filter(|_| annotation(child, keys::QUEUED_ALONE).is_none());
            let parent = reference.and_then(|it| {
                let kind = self.config.parent_named_by(it)?;
                Some((kind, self.owner(kind.api, it)?))
            });
            let Some((kind, job)) = parent else { return found };
            if job.metadata.uid == *own_uid {
                break;
            }
            is_deleting |= job.metadata.deletion_timestamp.is_some();
            if self.is_queued(kind, job) {
                found = Some(Ancestor { kind, job, is_deleting });
            }
            child = job;
        }
        None
    }

    /// As [`Self::queued_ancestor`], for a pod or for what replicates pods. Where the chain of controllers has a
    /// kind that Sluice does not know, the marks of a start lead to the job.
    pub(super) fn job_above(&self, object: &DynamicObject) -> Option<Ancestor<'a>> {
        let reference = controller(&object.metadata).filter(|_| self.config.has_parents())?;
        let of_job =
            self.owner(Kind::of::<Job>(), reference).and_then(|job| self.queued_ancestor(job));
        let replicator = |object: &DynamicObject| {
            let reference = controller(&object.metadata)?;
            REPLICATED.into_iter().find_map(|kind| self.owner(kind, reference))
        };
        let indirect = || {
            let top = std::iter::successors(replicator(object), |it| replicator(it)).take(2).last();
            let workload =
                || self.sibling(Kind::of::<Workload>(), annotation(object, keys::WORKLOAD)?);
            top.and_then(|it| self.queued_ancestor(it))
                .or_else(|| self.queued_ancestor(workload()?))
        };
        of_job.or_else(|| self.queued_ancestor(object)).or_else(indirect)
    }

    /// As [`Self::job_above`], if the job can take the object's pods in when they are gated for it.
    pub(super) fn job_to_hold_for(&self, object: &DynamicObject) -> Option<Ancestor<'a>> {
        let has_ended = |it: &Ancestor<'_>| {
            it.is_deleting || self.phase(it.kind, it.job) == Some(Phase::Finished)
        };
        self.job_above(object).filter(|it| !it.kind.has_groups() && !has_ended(it))
    }

    /// Whether the requester is the controller of a kind of job, or is trusted as one. Where such a controller is
    /// installed among the tenants, they could create its account, so it is not trusted in its own namespace.
    pub(super) fn is_job_controller(&self) -> bool {
        let (name, namespace) = (self.username(), self.new.namespace().unwrap_or_default());
        let is_tenants = name.starts_with(&format!("system:serviceaccount:{namespace}:"));
        self.config.extensions.trusted_controllers.iter().any(|trusted| trusted == name)
            || (!is_tenants && self.config.watched().any(|kind| kind.adapter.is_controller(name)))
    }

    pub(super) fn is_from_controller(&self) -> bool {
        self.is_job_controller() || self.is_control_plane()
    }

    pub(super) fn is_control_plane(&self) -> bool {
        let trusted = ["system:masters", "system:serviceaccounts:kube-system"];
        self.username() == "system:kube-controller-manager"
            || self.user.groups.iter().flatten().any(|group| trusted.contains(&group.as_str()))
    }
}
