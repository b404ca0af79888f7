//! What is kept of an `apps/v1` Deployment: only a rollout that may be held up.

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{ObjectMeta, Selector};
use serde::Deserialize;
use sluice_crds::config::Framework;
use sluice_crds::keys;

use crate::model::metadata::LeanMeta;
use crate::model::object::{Kind, ObjectRef, annotation};

/// A Deployment as it is watched.
#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = apps::Deployment)]
pub(crate) struct DeploymentObject {
    #[serde(with = "LeanMeta")]
    metadata: ObjectMeta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Deserialize)]
struct Spec {
    replicas: i32,
    #[serde(default)]
    paused: bool,
    selector: LabelSelector,
    strategy: apps::DeploymentStrategy,
    template: Template,
}

#[derive(Clone, Debug, Deserialize)]
struct Template {
    #[serde(with = "LeanMeta")]
    metadata: ObjectMeta,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<i64>,
    replicas: i32,
    updated_replicas: i32,
    available_replicas: i32,
}

/// A rolling update that will stop no old pod until a new one is available.
#[derive(Debug)]
pub(crate) struct Rollout {
    pub(crate) object: ObjectRef,
    pub(crate) selector: Selector,
    pub(crate) replicas: i32,
    pub(crate) available: i32,
    pub(crate) max_unavailable: i32,
}

impl Rollout {
    /// `None` for any Deployment that is not queued or not at that point, so nothing is kept of those.
    pub(crate) fn new(deployment: DeploymentObject) -> Option<Self> {
        let DeploymentObject { metadata, spec, status } = deployment;
        let strategy = spec.strategy.rolling_update?;
        let surge = resolve(strategy.max_surge.as_ref()?, spec.replicas, 99)?;
        // Kubernetes uses a `maxUnavailable` of 1 when both it and `maxSurge` come to 0.
        let max_unavailable =
            resolve(strategy.max_unavailable.as_ref()?, spec.replicas, 0)?.max((surge == 0).into());
        let parent = annotation(&spec.template.metadata, keys::SUSPENDING_PARENT);
        let is_held_up = parent == Some(Framework::DEPLOYMENT.name)
            && !spec.paused
            && metadata.deletion_timestamp.is_none()
            && status.observed_generation >= metadata.generation
            && status.replicas > status.updated_replicas
            && status.available_replicas <= spec.replicas.saturating_sub(max_unavailable);
        is_held_up.then_some(Self {
            object: ObjectRef::new(Kind::of::<apps::Deployment>(), &metadata),
            selector: spec.selector.try_into().ok()?,
            replicas: spec.replicas,
            available: status.available_replicas,
            max_unavailable,
        })
    }
}

/// A number of pods, or a percentage of `total` to which `rounding` hundredths are added.
fn resolve(amount: &IntOrString, total: i32, rounding: i64) -> Option<i32> {
    match amount {
        IntOrString::Int(count) => Some(*count),
        IntOrString::String(text) => {
            let percent: i32 = text.strip_suffix('%')?.parse().ok()?;
            ((i64::from(percent) * i64::from(total) + rounding) / 100).try_into().ok()
        }
    }
}
