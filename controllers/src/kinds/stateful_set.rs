//! What is kept of an `apps/v1` StatefulSet.

use std::sync::Arc;

use k8s_openapi::api::apps::v1 as apps;
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;
use sluice_crds::config::{Configuration, Framework};
use sluice_crds::keys;

use super::submission::original_uid;
use super::{MAIN, OwnedPodSet, Submission};
use crate::model::OwnerKind;
use crate::model::metadata::LeanMeta;
use crate::model::object::{ObjectRef, workload_name};

const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = apps::StatefulSet)]
pub(crate) struct StatefulSetObject {
    #[serde(with = "LeanMeta")]
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    pod_management_policy: Option<String>,
    replicas: Option<i32>,
    ordinals: Option<apps::StatefulSetOrdinals>,
    template: Value,
}

#[derive(Debug)]
pub(crate) struct StatefulSet {
    pub(crate) submission: Submission,
    pub(crate) replicas: i32,
    pub(crate) first_ordinal: i64,
    pub(crate) is_parallel: bool,
    /// Absent for a set that is not managed.
    pub(crate) pod_set: Option<Arc<OwnedPodSet>>,
}

impl StatefulSet {
    pub(crate) fn new(set: StatefulSetObject, config: &Configuration) -> Self {
        let StatefulSetObject { metadata, spec } = set;
        let mut submission = Submission::new(OwnerKind::StatefulSet.api(), &metadata, config);
        let replicas = spec.replicas.unwrap_or(1);
        // Without the annotation the set's pods are never gated, and stopping them would only churn.
        let is_gated = spec.template["metadata"]["annotations"][keys::SUSPENDING_PARENT]
            == Framework::STATEFUL_SET.name;
        submission.wants_queue &= is_gated;
        submission.is_idle = replicas == 0;
        // A set uses a Workload that it has not made only if both are copies from a manager cluster.
        submission.prebuilt = original_uid(&metadata).map(|uid| {
            let original = ObjectRef { uid, ..submission.object.clone() };
            original.key.sibling(&workload_name(&original, None))
        });
        let pod_set = submission.wants_queue.then(|| {
            Arc::new(OwnedPodSet::of_pod(MAIN, spec.template, INDEX_LABEL).resized(MAIN, replicas))
        });
        let first_ordinal = spec.ordinals.and_then(|ordinals| ordinals.start).unwrap_or(0).into();
        let is_parallel = spec.pod_management_policy.as_deref() == Some("Parallel");
        Self { submission, replicas, first_ordinal, is_parallel, pod_set }
    }

    /// Whether nothing that is read has changed since the `earlier` version, as when a replica turns ready.
    pub(crate) fn is_as(&self, earlier: &Self) -> bool {
        let (new, old) = (&self.submission, &earlier.submission);
        new.object.uid == old.object.uid
            && *old == Submission { object: old.object.clone(), ..new.clone() }
            && self.replicas == earlier.replicas
    }
}
