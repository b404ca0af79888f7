//! The admission check that asks an autoscaler for nodes: what it asks for, and what it makes of the answer.

mod answer;
mod objects;
mod order;

use k8s_openapi::api::core::v1::PodTemplate;
use sluice_crds::ProvisioningRequestConfig;

pub(crate) use self::answer::{answer, make_way, unanswered_at, unplaced_at};
pub(crate) use self::objects::{ProvisioningRequest, StoredTemplate, TemplateObject};
pub(crate) use self::order::{
    Inputs, Order, PARAMETER_PREFIX, TEMPLATE_PREFIX, attempt_of, request_name,
};
use crate::model::object::Kind;

pub(crate) const CONFIG: &Kind = Kind::of::<ProvisioningRequestConfig>();
pub(crate) const REQUEST: &Kind = Kind::of::<ProvisioningRequest>();
pub(crate) const TEMPLATE: &Kind = Kind::of::<PodTemplate>();
/// What the check reads.
pub(crate) const KINDS: [&Kind; 3] = [CONFIG, REQUEST, TEMPLATE];
