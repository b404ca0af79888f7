use kube::core::ObjectMeta;
use schemars::JsonSchema;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use crate::API_VERSION;
use crate::kind::resource;

/// A WorkloadPriorityClass ranks Workloads for queueing and preemption, and leaves the priority of
/// their pods alone. A job names one in the label kueue.x-k8s.io/priority-class.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct WorkloadPriorityClass {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// The priority; higher goes first. A change reaches every Workload of this class.
    pub value: i32,
    /// When to use this class, for a person to read.
    #[schemars(length(max = 2048))]
    pub description: Option<String>,
}

resource!(WorkloadPriorityClass, "workloadpriorityclasses", ClusterResourceScope);

impl Serialize for WorkloadPriorityClass {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("apiVersion", API_VERSION)?;
        object.serialize_entry("kind", <Self as k8s_openapi::Resource>::KIND)?;
        object.serialize_entry("metadata", &self.metadata)?;
        object.serialize_entry("value", &self.value)?;
        if let Some(description) = &self.description {
            object.serialize_entry("description", description)?;
        }
        object.end()
    }
}
