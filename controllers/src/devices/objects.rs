//! The parts of Kubernetes' DRA objects that are read.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1 as resource;
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::value::RawValue;
use sluice_crds::Quantity;
use sluice_engine::Name;

use crate::model::metadata::LeanMeta;

#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = resource::DeviceClass)]
pub(crate) struct Class {
    #[serde(with = "LeanMeta")]
    pub(super) metadata: ObjectMeta,
    #[serde(default)]
    pub(super) spec: ClassSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ClassSpec {
    pub(super) selectors: Vec<Selector>,
    pub(super) extended_resource_name: Option<String>,
}

#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = resource::ResourceClaimTemplate)]
pub(crate) struct ClaimTemplate {
    #[serde(with = "LeanMeta")]
    metadata: ObjectMeta,
    pub(crate) spec: TemplateSpec,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct TemplateSpec {
    #[serde(default)]
    pub(crate) spec: ClaimSpec,
}

#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = resource::ResourceClaim)]
pub(crate) struct Claim {
    #[serde(with = "LeanMeta")]
    pub(crate) metadata: ObjectMeta,
    #[serde(default)]
    pub(crate) spec: ClaimSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(crate) struct ClaimSpec {
    pub(super) devices: Requests,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(super) struct Requests {
    pub(super) requests: Vec<Request>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(super) struct Request {
    /// Absent from a request that has `firstAvailable`.
    pub(super) exactly: Option<ExactRequest>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ExactRequest {
    pub(super) device_class_name: String,
    pub(super) allocation_mode: Option<String>,
    pub(super) count: Option<u64>,
    pub(super) selectors: Vec<Selector>,
    pub(super) admin_access: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(super) struct Selector {
    pub(super) cel: Cel,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(super) struct Cel {
    pub(super) expression: Name,
}

#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = resource::ResourceSlice)]
pub(crate) struct Slice {
    #[serde(with = "LeanMeta")]
    metadata: ObjectMeta,
    pub(super) spec: SliceSpec,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct SliceSpec {
    pub(super) driver: String,
    pub(super) pool: Pool,
    /// As text, which takes a fraction of the memory. Each selector reads it once.
    devices: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Pool {
    pub(super) name: String,
    pub(super) generation: i64,
    pub(super) resource_slice_count: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Device {
    pub(super) attributes: BTreeMap<String, resource::DeviceAttribute>,
    pub(super) capacity: BTreeMap<String, Amount>,
    consumes_counters: Vec<Consumption>,
}

#[derive(Deserialize)]
pub(super) struct Amount {
    pub(super) value: Quantity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Consumption {
    counters: BTreeMap<String, Amount>,
}

impl ClaimSpec {
    pub(crate) fn has_selectors(&self) -> bool {
        self.devices.requests.iter().flat_map(|it| &it.exactly).any(|it| !it.selectors.is_empty())
    }
}

impl SliceSpec {
    pub(super) fn devices(&self) -> serde_json::Result<Vec<Device>> {
        self.devices.as_ref().map_or(Ok(Vec::new()), |it| serde_json::from_str(it.get()))
    }
}

impl Device {
    /// The most that the device consumes of a counter of that name, in any counter set.
    pub(super) fn consumed(&self, counter: &str) -> Option<Quantity> {
        let amounts = self.consumes_counters.iter().filter_map(|it| it.counters.get(counter));
        amounts.map(|it| it.value.max(Quantity::ZERO)).max()
    }
}
