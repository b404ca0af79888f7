//! The part of a Workload that the engine does not keep.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ObjectMeta;
use serde_json::Value;
use sluice_crds::config::SourceKind;
use sluice_crds::{PodSetTopologyRequest, PriorityClassRef, Submitter, Workload, keys};
use sluice_engine::{Name, ObjectKey, Urgency, WorkloadRecord};

use crate::kinds::{Config, TemplateDigest};
use crate::model::object::{Kind, ObjectRef, annotation, label};
use crate::model::{OwnerKey, OwnerKind, Write};
use crate::prepare::Preparation;
use crate::provisioning;

#[derive(Debug)]
pub struct WorkloadDetails {
    pub(crate) ownership: Ownership,
    /// The submitter's name.
    pub(crate) user: Option<Name>,
    pub(crate) priority_class: Option<PriorityClassRef>,
    /// The Workload's WorkloadPriorityClass has changed, and `spec.priority` has yet to follow.
    pub(crate) has_stale_priority: bool,
    /// One for each pod set, if Sluice runs the owner.
    pub(crate) templates: Box<[TemplateDigest]>,
    pub(crate) finalizers: Vec<String>,
    /// Kept only where Sluice may have to edit them.
    pub(crate) references: Vec<OwnerReference>,
    /// The Workload was prebuilt, and is its creator's to delete.
    pub(crate) is_adopted: bool,
    /// The Workload was deactivated for its owner's annotation, and is reactivated when that goes.
    pub(crate) is_stopped_by_owner: bool,
    /// False if the Workload's Job already ran when Sluice took over, or has yet to be started since.
    pub(crate) is_size_enforced: bool,
    /// A copy of the job may be running in a worker cluster.
    pub(crate) is_dispatched: bool,
    /// A manager cluster has made the Workload, and alone edits its spec.
    pub(crate) is_copy: bool,
    pub(crate) first_slice: Option<Name>,
    /// One for each pod set, if any of them has a topology assignment.
    pub(crate) topology_requests: Box<[PodSetTopologyRequest]>,
    pub(crate) provisioning: Option<Box<provisioning::Inputs>>,
    /// The value of each custom label that metrics take from Workloads.
    pub(crate) metric_labels: Box<[Name]>,
    /// Absent from a Workload that was prebuilt, or made by an operator that had no prepare steps.
    pub(crate) preparation: Option<Preparation>,
    /// The members of the Workload's pod group that succeeded, and have been deleted since.
    pub(crate) succeeded_members: BTreeSet<String>,
    /// The index of the pod set, and its count, that a write over this version sets, if one was sent.
    pub(crate) shrinking_to: Option<(u8, i32)>,
    /// The API server has refused a status over this version, or keeps failing to store one.
    pub(crate) is_status_refused: bool,
}

#[derive(Debug)]
pub enum Ownership {
    /// Made by hand, or for an owner that no known controller manages.
    None,
    Known(OwnerLink),
    /// The Workload's owner is managed by one of `externalFrameworks`.
    External,
    /// Made for an owner, whose deletion has taken the reference away.
    Orphaned,
}

#[derive(Clone, Debug)]
pub struct OwnerLink {
    pub owner: OwnerKey,
    pub uid: Name,
    /// The API server has confirmed that the owner is gone. An owner that is only missing from the cache may
    /// be on its way.
    pub(crate) is_gone: bool,
}

#[derive(Clone, Copy)]
pub struct WorkloadView<'a> {
    pub record: &'a WorkloadRecord,
    pub details: &'a WorkloadDetails,
}

impl OwnerLink {
    pub fn object(&self) -> ObjectRef {
        let (OwnerKey { kind, key }, _) = self.owner.split();
        ObjectRef { uid: self.uid.clone(), ..ObjectRef::by_name(kind.api(), key) }
    }
}

impl WorkloadView<'_> {
    pub fn object(&self) -> ObjectRef {
        let WorkloadRecord { key, uid, version, .. } = self.record;
        let (kind, key) = (Kind::of::<Workload>(), key.clone());
        ObjectRef { kind, key, uid: uid.clone(), version: version.clone() }
    }

    /// How people know the Workload, such as `Job team-a/train`.
    pub(crate) fn title(&self) -> String {
        match self.details.link() {
            Some(link) if link.owner.kind == OwnerKind::Group => {
                format!("PodGroup {}", self.record.key)
            }
            Some(link) => format!("{} {}", link.object().kind.name, link.object().key),
            None => format!("Workload {}", self.record.key),
        }
    }

    /// The name by which pods know this Workload and every other slice of its owner.
    pub(crate) fn first_slice(&self) -> ObjectKey {
        self.record.first_slice()
    }

    /// Whether a slice has taken over from the Workload.
    pub(crate) fn was_replaced(&self) -> bool {
        let finished = self.record.true_condition(keys::FINISHED);
        finished.is_some_and(|finished| finished.reason == sluice_engine::SLICE_REPLACED)
    }

    /// Whether the pod set has a topology assignment.
    pub(crate) fn is_placed(&self, pod_set: &str) -> bool {
        let mut assignments =
            self.record.reservation().into_iter().flat_map(|it| &it.pod_set_assignments);
        assignments.any(|it| it.name == pod_set && it.topology_assignment.is_some())
    }

    /// Whether the pods are a worker cluster's to run. Kueue says so by the status alone.
    pub(crate) fn runs_on_worker(&self) -> bool {
        self.details.is_dispatched || self.record.status.cluster_name.is_some()
    }

    pub(crate) fn is_reserved(&self) -> bool {
        self.record.reservation().is_some()
    }

    /// Whether the Workload has not finished, and is not being deleted.
    pub(crate) fn is_alive(&self) -> bool {
        !self.record.is_finished() && !self.record.deleting
    }

    pub(crate) fn is_owned_by(&self, uid: &str) -> bool {
        self.details.link().is_some_and(|link| *link.uid == *uid)
    }

    pub(crate) fn patch(&self, patch: Value) -> Write {
        Write::patch(self.object(), patch, Urgency::Normal)
    }

    /// Removes Sluice's finalizer, if it is there.
    pub(crate) fn release(&self) -> Option<Write> {
        Write::finalizer(self.object(), &self.details.finalizers, keys::RESOURCE_IN_USE, false)
    }
}

impl WorkloadDetails {
    pub(super) fn new(
        key: &ObjectKey,
        workload @ Workload { metadata, spec, status }: &Workload,
        config: &Config,
    ) -> Self {
        let ownership = Ownership::new(key, metadata, config);
        let kind = match &ownership {
            Ownership::Known(link) => Some(link.owner.kind),
            _ => None,
        };
        let is_adopted = annotation(metadata, keys::ADOPTED).is_some();
        let may_edit_references = is_adopted || kind.is_none_or(|kind| kind == OwnerKind::Group);
        let references = metadata.owner_references.as_ref().filter(|_| may_edit_references);
        let pod_sets = spec.pod_sets.iter().filter(|_| kind.is_some());
        let succeeded = annotation(metadata, keys::SUCCEEDED_MEMBERS).map(|list| list.split(','));
        let mut assignments =
            status.iter().flat_map(|it| &it.admission).flat_map(|it| &it.pod_set_assignments);
        let is_placed = assignments.any(|it| it.topology_assignment.is_some());
        let placed = spec.pod_sets.iter().filter(|_| is_placed);
        Self {
            ownership,
            topology_requests: placed
                .map(|it| it.topology_request.clone().unwrap_or_default())
                .collect(),
            user: Submitter::of(metadata).map(|submitter| submitter.user.as_str().into()),
            priority_class: spec.priority_class_ref.clone(),
            has_stale_priority: false,
            templates: pod_sets.map(|pod_set| TemplateDigest::new(&pod_set.template.0)).collect(),
            finalizers: metadata.finalizers.clone().unwrap_or_default(),
            references: references.cloned().unwrap_or_default(),
            is_adopted,
            is_stopped_by_owner: annotation(metadata, keys::STOP).is_some(),
            is_size_enforced: annotation(metadata, keys::SIZE_ENFORCED).is_some(),
            is_dispatched: annotation(metadata, keys::DISPATCHED_TO).is_some(),
            is_copy: label(metadata, keys::MULTI_KUEUE_ORIGIN).is_some(),
            first_slice: annotation(metadata, keys::SLICE_NAME).map(Name::from),
            provisioning: provisioning::Inputs::of(workload).map(Box::new),
            metric_labels: config
                .custom_labels(SourceKind::Workload)
                .map(|it| it.value_for(metadata).into())
                .collect(),
            preparation: Preparation::of(metadata),
            succeeded_members: succeeded.into_iter().flatten().map(str::to_owned).collect(),
            shrinking_to: None,
            is_status_refused: false,
        }
    }

    pub(super) fn first_slice_of(&self, key: &ObjectKey) -> ObjectKey {
        key.sibling(self.first_slice.as_ref().unwrap_or(&key.name))
    }

    pub fn link(&self) -> Option<&OwnerLink> {
        match &self.ownership {
            Ownership::Known(link) => Some(link),
            _ => None,
        }
    }
}

impl Ownership {
    fn new(key: &ObjectKey, metadata: &ObjectMeta, config: &Config) -> Self {
        let references = metadata.owner_references.as_deref().unwrap_or_default();
        let known = |kind, name: &str, uid: &str| {
            let owner = OwnerKey { kind, key: key.sibling(name) };
            Self::Known(OwnerLink { owner, uid: uid.into(), is_gone: false })
        };
        for reference in references {
            let Some(kind) = config.owner_kinds().find(|kind| kind.api().is_target_of(reference))
            else {
                continue;
            };
            let has_groups = config.queued_kind(kind.api()).is_some_and(|it| it.has_groups());
            let group =
                annotation(metadata, keys::GROUP_INDEX).and_then(|it| it.parse::<u32>().ok());
            if let Some(index) = group.filter(|_| has_groups) {
                return known(kind, &format!("{}/{index}", reference.name), &reference.uid);
            } else if reference.controller == Some(true) || kind == OwnerKind::StatefulSet {
                return known(kind, &reference.name, &reference.uid);
            }
        }
        let was_owned = label(metadata, keys::JOB_UID).is_some();
        let has_only_pods =
            references.iter().all(|reference| OwnerKind::Pod.api().is_target_of(reference));
        // Kueue marks a StatefulSet's Workload as a group's too, and leaves a group's prebuilt one unmarked.
        let awaits_its_pods = label(metadata, keys::MULTI_KUEUE_ORIGIN).is_some()
            && annotation(metadata, keys::ADOPTED).is_none()
            && references.is_empty();
        let is_group = annotation(metadata, keys::JOB_OWNER_GVK).is_none()
            && !awaits_its_pods
            && (annotation(metadata, keys::IS_GROUP_WORKLOAD) == Some("true")
                || (was_owned && has_only_pods && !references.is_empty()));
        if is_group {
            known(OwnerKind::Group, &key.name, "")
        } else if config.integrations.has_external_controller(references) {
            Self::External
        } else if was_owned && has_only_pods {
            Self::Orphaned
        } else {
            Self::None
        }
    }
}
