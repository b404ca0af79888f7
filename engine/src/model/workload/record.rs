//! A Workload, less its pod templates and the metadata that admission does not read.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use sluice_crds::{
    Admission, AdmissionCheckState, CheckState, PodSet, Submitter, Workload, WorkloadStatus, keys,
};

use super::PodShape;
use crate::model::conditions::find_condition;
use crate::model::{
    AddedRequests, ConditionSetter, DEVICE_CLAIMS, Identity, Name, ON_HOLD, ObjectKey,
    RESOURCE_CLAIMS, Requests, TopologyRequest, false_condition, true_condition,
};

/// The reason of `Finished` on a Workload whose pods now run under a slice.
pub const SLICE_REPLACED: &str = "WorkloadSliceReplaced";

#[derive(Clone, Debug)]
pub struct WorkloadRecord {
    pub key: ObjectKey,
    pub uid: Name,
    /// The `resourceVersion` on which every write is conditional.
    pub version: Name,
    pub queue_name: Name,
    pub priority: i32,
    pub active: bool,
    pub deleting: bool,
    pub max_execution_seconds: Option<i32>,
    /// The `activeDeadlineSeconds` of its owner, which counts afresh from each start.
    pub active_deadline_seconds: Option<NonZeroU32>,
    /// The owner no longer stops by itself at that deadline.
    pub is_deadline_enforced: bool,
    /// Its pods are restarted whenever they end.
    pub(crate) is_serving: bool,
    /// The value of `admission-gated-by`, unless it is empty.
    pub gates: Option<Name>,
    /// Set on a slice: the Workload that it is to replace.
    pub replaces: Option<ObjectKey>,
    /// Set on a slice: the name of the first Workload of its owner, by which the pods know them all.
    pub(crate) first_slice: Option<Name>,
    /// Shared by the Workloads that came to the same state in the same second, as a burst does.
    pub status: Arc<WorkloadStatus>,
    /// The UID of the controller that makes another pod, with another Workload, if this one's is evicted.
    pub recreated_by: Option<Name>,
    pub(crate) job_uid: Option<Name>,
    /// The Workload's one owner is a Pod that is in no group.
    pub(crate) is_of_one_pod: bool,
    pub(crate) identity: Arc<Identity>,
    /// Set on the stand-in for pods that no reservation covers.
    pub(crate) leftover: Option<LeftoverMark>,
    pub(crate) generation: Option<i64>,
    pub created: Timestamp,
    pub(crate) shape: Arc<Shape>,
}

/// What sets the record of a stand-in apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LeftoverMark {
    pub(crate) leaving_since: Option<Timestamp>,
    /// When the Workload that let the pods run finished, if that is known.
    pub(crate) left_at: Option<Timestamp>,
}

/// Everything in a Workload's spec that decides what it is charged and where it fits.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub(crate) pod_sets: Vec<PodSetShape>,
    /// Names a feature that the Workload uses and Sluice lacks.
    pub(crate) unsupported: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodSetShape {
    pub name: Name,
    pub count: i32,
    pub min_count: Option<i32>,
    /// The error says why the template does not decode.
    pub pod: Result<PodShape, String>,
    /// What the set's real pods are known to request, all together, beyond their template.
    pub added: Requests,
    pub(crate) reclaimable: i32,
    /// Pod sets of one group get their flavors together.
    pub(crate) group: Option<String>,
    pub(crate) topology: Option<Box<TopologyRequest>>,
}

impl WorkloadRecord {
    pub fn new(workload: Workload) -> Self {
        let Workload { metadata, spec, status } = workload;
        // Decoding leaves spare room in every list, which a copy does not have.
        let status = status.as_ref().cloned().unwrap_or_default();
        let added = metadata.annotations.as_ref().and_then(|all| all.get(keys::ADDED_REQUESTS));
        let added = added.and_then(|text| serde_json::from_str::<AddedRequests>(text).ok());
        let shape = |pod_set: &PodSet| {
            let done = status.reclaimable_pods.iter().find(|pods| pods.name == pod_set.name);
            let added = added.as_ref().and_then(|added| added.get(&pod_set.name));
            let added = added.map(|list| Requests::from_list(0, list)).unwrap_or_default();
            let reclaimable = done.map_or(0, |pods| pods.count.max(0));
            PodSetShape { reclaimable, added, ..PodSetShape::new(pod_set) }
        };
        let pod_sets: Vec<_> = spec.pod_sets.iter().map(shape).collect();
        let unsupported = if pod_sets.iter().any(|it| it.added.get(RESOURCE_CLAIMS) > 0) {
            Some(DEVICE_CLAIMS)
        } else {
            (!spec.preemption_gates.is_empty()).then_some("preemption gates")
        };
        let name = |text: Option<String>| Name::from(text.unwrap_or_default());
        let value = |all: &Option<BTreeMap<String, String>>, key: &str| {
            all.as_ref()?.get(key).filter(|it| !it.is_empty()).map(|it| Name::from(it.as_str()))
        };
        let namespace = metadata.namespace.as_deref().unwrap_or_default();
        let replaces = value(&metadata.annotations, keys::SLICE_REPLACES).and_then(|text| {
            Some(ObjectKey::new(namespace, text.strip_prefix(namespace)?.strip_prefix('/')?))
        });
        let owners = metadata.owner_references.as_deref();
        let is_of_one_pod = value(&metadata.annotations, keys::IS_GROUP_WORKLOAD).is_none()
            && matches!(owners, Some([owner]) if owner.kind == "Pod" && owner.api_version == "v1");
        Self {
            replaces,
            first_slice: value(&metadata.annotations, keys::SLICE_NAME),
            is_of_one_pod,
            active_deadline_seconds: value(&metadata.annotations, keys::ACTIVE_DEADLINE)
                .and_then(|it| it.parse().ok()),
            is_deadline_enforced: value(&metadata.annotations, keys::DEADLINE_ENFORCED).is_some(),
            is_serving: spec
                .pod_sets
                .iter()
                .any(|it| it.template.0["spec"]["restartPolicy"] == "Always"),
            identity: Arc::new(Identity::of(Submitter::of(&metadata), namespace)),
            leftover: None,
            gates: value(&metadata.annotations, keys::ADMISSION_GATED_BY),
            recreated_by: None,
            job_uid: value(&metadata.labels, keys::JOB_UID),
            key: ObjectKey { namespace: name(metadata.namespace), name: name(metadata.name) },
            uid: name(metadata.uid),
            version: name(metadata.resource_version),
            queue_name: name(spec.queue_name),
            priority: spec.priority.unwrap_or(0),
            active: spec.active,
            deleting: metadata.deletion_timestamp.is_some(),
            max_execution_seconds: spec.maximum_execution_time_seconds,
            status: Arc::new(status),
            generation: metadata.generation,
            created: metadata.creation_timestamp.map_or(Timestamp::UNIX_EPOCH, |time| time.0),
            shape: Arc::new(Shape { pod_sets, unsupported }),
        }
    }

    /// The name by which pods know this Workload and every other slice of its owner.
    pub fn first_slice(&self) -> ObjectKey {
        let name = self.first_slice.as_ref().unwrap_or(&self.key.name).clone();
        ObjectKey { namespace: self.key.namespace.clone(), name }
    }

    pub fn submitter(&self) -> Option<&Submitter> {
        Some(&self.identity.submitter).filter(|_| self.identity.is_stamped)
    }

    /// The user whose limits the Workload counts against: its submitter, or else `namespace:NAME`.
    pub fn user(&self) -> &str {
        &self.identity.submitter.user
    }

    /// When the Workload was created, or last put back in its queue.
    pub fn waiting_since(&self) -> Timestamp {
        self.true_since(keys::REQUEUED).unwrap_or(self.created)
    }

    pub fn pod_sets(&self) -> &[PodSetShape] {
        &self.shape.pod_sets
    }

    pub fn pod_set(&self, name: &str) -> Option<&PodSetShape> {
        self.pod_sets().iter().find(|pod_set| *pod_set.name == *name)
    }

    /// The template of a pod set, if it decodes.
    pub(crate) fn template(&self, pod_set: &str) -> Option<&PodShape> {
        self.pod_set(pod_set)?.pod.as_ref().ok()
    }

    /// A feature that the Workload asks for and that Sluice lacks.
    pub fn unsupported_feature(&self) -> Option<&'static str> {
        self.shape.unsupported
    }

    /// The condition of that type, if it is True.
    pub fn true_condition(&self, kind: &str) -> Option<&Condition> {
        true_condition(&self.status.conditions, kind)
    }

    pub(crate) fn is_true(&self, kind: &str) -> bool {
        self.true_condition(kind).is_some()
    }

    /// When the condition of that type became True, if it is.
    pub(crate) fn true_since(&self, kind: &str) -> Option<Timestamp> {
        Some(self.true_condition(kind)?.last_transition_time.0)
    }

    /// The condition of this type, whether or not it holds.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        find_condition(&self.status.conditions, kind)
    }

    /// The stored status, with one condition set.
    pub fn status_with(
        &self,
        kind: &str,
        holds: bool,
        reason: &str,
        message: &str,
        now: Timestamp,
    ) -> WorkloadStatus {
        let mut status = WorkloadStatus::clone(&self.status);
        let setter = ConditionSetter { now, generation: self.generation };
        setter.set(&mut status.conditions, kind, holds, reason, message);
        status
    }

    /// Every real Workload has a namespace.
    pub(crate) fn is_unseen(&self) -> bool {
        self.key.namespace.is_empty()
    }

    pub fn is_finished(&self) -> bool {
        self.is_true(keys::FINISHED)
    }

    /// Whether the Workload is out of the pending queue because its owner is scaled to zero.
    pub fn is_on_hold(&self) -> bool {
        false_condition(&self.status.conditions, keys::QUOTA_RESERVED)
            .is_some_and(|released| released.reason == ON_HOLD)
    }

    /// A check that says `Retry` or `Rejected`.
    pub(crate) fn failed_check(&self) -> Option<&AdmissionCheckState> {
        let mut checks = self.status.admission_checks.iter();
        checks.find(|check| matches!(check.state, CheckState::Retry | CheckState::Rejected))
    }

    pub(crate) fn requeue_at(&self) -> Option<Timestamp> {
        Some(self.status.requeue_state.as_ref()?.requeue_at.as_ref()?.0)
    }

    /// The stored reservation. A finished Workload keeps it, but is not charged.
    pub fn reservation(&self) -> Option<&Admission> {
        self.true_condition(keys::QUOTA_RESERVED).and(self.status.admission.as_deref())
    }
}

impl PodSetShape {
    pub fn new(pod_set: &PodSet) -> Self {
        Self {
            name: pod_set.name.as_str().into(),
            count: pod_set.count,
            min_count: pod_set.min_count,
            pod: PodShape::from_spec(&pod_set.template.0["spec"]),
            added: Requests::default(),
            reclaimable: 0,
            group: pod_set.topology_request.as_ref().and_then(|it| it.pod_set_group_name.clone()),
            topology: pod_set.topology_request.as_ref().and_then(TopologyRequest::new),
        }
    }

    /// How many of its pods still need quota.
    pub fn live_count(&self) -> i32 {
        self.count.saturating_sub(self.reclaimable).max(0)
    }
}

impl Shape {
    pub(crate) fn uses_claim_template(&self, name: &str) -> bool {
        self.pod_sets.iter().flat_map(|it| &it.pod).any(|pod| pod.uses_claim_template(name))
    }

    pub(crate) fn uses_runtime_class(&self, class: &str) -> bool {
        let mut pods = self.pod_sets.iter().filter_map(|pod_set| pod_set.pod.as_ref().ok());
        pods.any(|pod| pod.runtime_class_name.as_deref() == Some(class))
    }
}
