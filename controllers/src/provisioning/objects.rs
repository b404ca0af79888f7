//! The parts of the autoscaler's requests, and of their templates, that are read.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodTemplate;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sluice_engine::{NodePod, PodShape, Requests};

use crate::model::metadata::LeanMeta;
use crate::model::object::{Kind, ObjectRef, controller};

#[derive(Debug, Deserialize)]
pub(crate) struct ProvisioningRequest {
    #[serde(with = "LeanMeta")]
    pub(crate) metadata: ObjectMeta,
    pub(super) spec: RequestSpec,
    #[serde(default)]
    pub(super) status: RequestStatus,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RequestSpec {
    pub(super) provisioning_class_name: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) parameters: BTreeMap<String, String>,
    pub(super) pod_sets: Vec<RequestedPods>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RequestedPods {
    pub(super) pod_template_ref: Reference,
    pub(super) count: i32,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Reference {
    pub(super) name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RequestStatus {
    pub(super) conditions: Vec<Condition>,
    pub(super) provisioning_class_details: BTreeMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Condition {
    pub(super) r#type: String,
    pub(super) status: String,
    pub(super) message: String,
}

impl k8s_openapi::Resource for ProvisioningRequest {
    const API_VERSION: &'static str = "autoscaling.x-k8s.io/v1";
    const GROUP: &'static str = "autoscaling.x-k8s.io";
    const KIND: &'static str = "ProvisioningRequest";
    const VERSION: &'static str = "v1";
    const URL_PATH_SEGMENT: &'static str = "provisioningrequests";
    type Scope = k8s_openapi::NamespaceResourceScope;
}

impl k8s_openapi::Metadata for ProvisioningRequest {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// A PodTemplate as it is watched.
#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = PodTemplate)]
pub(crate) struct TemplateObject {
    #[serde(with = "LeanMeta")]
    metadata: ObjectMeta,
    #[serde(default)]
    template: Value,
}

pub(crate) struct StoredTemplate {
    pub(crate) object: ObjectRef,
    pub(crate) controller: Option<OwnerReference>,
    pub(super) needs: NodeNeeds,
}

/// What a pod's quota is reserved for, in a form that the API server's defaults do not change. The rest of a template is
/// the user's to choose in the job too.
pub(super) struct NodeNeeds {
    requests: Requests,
    node_selector: BTreeMap<String, String>,
    claims: Value,
}

impl From<TemplateObject> for StoredTemplate {
    fn from(TemplateObject { metadata, template }: TemplateObject) -> Self {
        let object = ObjectRef::new(Kind::of::<PodTemplate>(), &metadata);
        Self { object, controller: controller(&metadata).cloned(), needs: NodeNeeds::of(&template) }
    }
}

impl ProvisioningRequest {
    /// Whether it can serve no later reservation.
    pub(crate) fn is_spent(&self) -> bool {
        let ends = |it: &Condition| {
            it.status == "True"
                && ["Failed", "CapacityRevoked", "BookingExpired"].contains(&&*it.r#type)
        };
        self.status.conditions.is_empty() || self.status.conditions.iter().any(ends)
    }
}

impl NodeNeeds {
    pub(super) fn stay_within(&self, wanted: &Self) -> bool {
        let is_selected = |(key, value)| self.node_selector.get(key) == Some(value);
        self.requests == wanted.requests
            && self.claims == wanted.claims
            && wanted.node_selector.iter().all(is_selected)
    }

    pub(super) fn of(template: &Value) -> Self {
        let spec = &template["spec"];
        Self {
            requests: NodePod::requests_of(&PodShape::from_spec(spec).unwrap_or_default()),
            node_selector: Deserialize::deserialize(&spec["nodeSelector"]).unwrap_or_default(),
            claims: crate::prepare::items(&spec["resourceClaims"]).into(),
        }
    }
}
