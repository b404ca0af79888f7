use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kind::kind;
use crate::schema::{self, cel};

kind! {
    /// An AdmissionCheck lets another controller decide whether a Workload that holds quota may
    /// start. ClusterQueues list the checks that they need.
    #[schemars(transform = cel::immutable(".spec.controllerName"))]
    AdmissionCheck {
        plural: "admissionchecks",
        scope: ClusterResourceScope,
        spec: AdmissionCheckSpec,
        status: AdmissionCheckStatus,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionCheckSpec {
    /// The controller that answers this check. It cannot change.
    #[schemars(length(min = 1, max = 253))]
    pub controller_name: String,
    /// An object that holds settings for that controller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameters: Option<AdmissionCheckParametersReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionCheckParametersReference {
    /// The API group of the object.
    #[schemars(transform = schema::name)]
    pub api_group: String,
    /// The kind of the object.
    #[schemars(length(min = 1, max = 63))]
    #[schemars(extend("pattern" = "^(?i)[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    pub kind: String,
    /// The name of the object.
    #[schemars(transform = schema::label)]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionCheckStatus {
    /// The check's controller sets Active here once it is ready to answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}
