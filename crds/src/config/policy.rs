//! Settings that decide what is admitted, evicted and kept.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::decode::{duration, non_empty, optional_duration, or_default};
use super::rules::Rules;
use super::{DeviceClaims, DeviceClassMapping, Features};
use crate::ResourceList;

const DEFAULT_PODS_READY_TIMEOUT: Duration = Duration::from_mins(30);

/// How long an admitted Workload's pods may take to become ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitForPodsReady {
    pub timeout: Duration,
    /// How long pods may stay unready after they were ready. `None` means for ever.
    pub recovery_timeout: Option<Duration>,
    /// Whether admission pauses while any admitted Workload is not ready.
    pub block_admission: bool,
    pub requeuing_strategy: RequeuingStrategy,
    /// The file has no `waitForPodsReady` section, so being unready is not enough to be evicted.
    pub is_implicit: bool,
}

/// How a Workload that timed out returns to its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RequeuingStrategy {
    pub timestamp: RequeuingTimestamp,
    /// Requeues allowed before the Workload is deactivated. `None` means no limit.
    pub backoff_limit_count: Option<i32>,
    pub backoff_base_seconds: i32,
    pub backoff_max_seconds: i32,
}

impl Default for RequeuingStrategy {
    fn default() -> Self {
        Self {
            timestamp: RequeuingTimestamp::Eviction,
            backoff_limit_count: None,
            backoff_base_seconds: 60,
            backoff_max_seconds: 3600,
        }
    }
}

/// The time by which a requeued Workload is ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum RequeuingTimestamp {
    Eviction,
    Creation,
}

/// `waitForPodsReady` as written.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct WaitForPodsReadyFields {
    #[serde(deserialize_with = "optional_duration")]
    pub(super) timeout: Option<Duration>,
    #[serde(deserialize_with = "optional_duration")]
    recovery_timeout: Option<Duration>,
    pub(super) block_admission: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    requeuing_strategy: RequeuingStrategy,
    /// Only a v1beta1 file can turn `waitForPodsReady` off in this section.
    #[serde(skip)]
    pub(super) is_off: bool,
}

impl WaitForPodsReadyFields {
    pub(super) fn resolve(&self) -> WaitForPodsReady {
        let nonzero = |duration: &Duration| !duration.is_zero();
        let timeout = self.timeout.filter(nonzero).unwrap_or(DEFAULT_PODS_READY_TIMEOUT);
        WaitForPodsReady {
            timeout,
            recovery_timeout: self.recovery_timeout.or(Some(timeout)).filter(nonzero),
            block_admission: self.block_admission.unwrap_or(false),
            requeuing_strategy: self.requeuing_strategy,
            is_implicit: false,
        }
    }

    pub(super) fn check(&self, rules: &mut Rules) {
        let strategy = &self.requeuing_strategy;
        for (field, value) in [
            ("backoffLimitCount", strategy.backoff_limit_count.unwrap_or(0)),
            ("backoffBaseSeconds", strategy.backoff_base_seconds),
            ("backoffMaxSeconds", strategy.backoff_max_seconds),
        ] {
            let path = format_args!("waitForPodsReady.requeuingStrategy.{field}");
            rules.require(value >= 0, path, "must not be negative");
        }
    }
}

/// Fair sharing of borrowed quota between ClusterQueues.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct FairSharing {
    /// Tried in order.
    #[serde(default, deserialize_with = "or_default")]
    pub preemption_strategies: Vec<PreemptionStrategy>,
}

/// What the preemptor's share, once admitted, is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum PreemptionStrategy {
    LessThanOrEqualToFinalShare,
    LessThanInitialShare,
}

impl FairSharing {
    pub(super) fn check(&self, rules: &mut Rules) {
        use PreemptionStrategy::{LessThanInitialShare, LessThanOrEqualToFinalShare};
        let both = [LessThanOrEqualToFinalShare, LessThanInitialShare];
        let is_valid = self.preemption_strategies.len() == 1 || self.preemption_strategies == both;
        let message =
            "must list LessThanOrEqualToFinalShare, LessThanInitialShare, or both in that order";
        rules.require(is_valid, "fairSharing.preemptionStrategies", message);
    }
}

/// Ordering of LocalQueues by their past usage.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AdmissionFairSharing {
    #[serde(deserialize_with = "duration")]
    pub usage_half_life_time: Duration,
    #[serde(deserialize_with = "duration")]
    pub usage_sampling_interval: Duration,
    /// A resource that is not listed weighs 1.
    #[serde(deserialize_with = "or_default")]
    pub resource_weights: BTreeMap<String, f64>,
}

impl Default for AdmissionFairSharing {
    fn default() -> Self {
        Self {
            usage_half_life_time: Duration::ZERO,
            usage_sampling_interval: Duration::from_mins(5),
            resource_weights: BTreeMap::new(),
        }
    }
}

impl AdmissionFairSharing {
    pub(super) fn check(&self, rules: &mut Rules) {
        let path = "admissionFairSharing.usageSamplingInterval";
        rules.require(!self.usage_sampling_interval.is_zero(), path, "must be above 0");
        for (resource, &weight) in &self.resource_weights {
            let path = format_args!("admissionFairSharing.resourceWeights[{resource:?}]");
            let is_valid = weight.is_finite() && weight >= 0.0;
            rules.require(is_valid, path, "must be a number of at least 0");
        }
    }
}

/// How a pod's requests become a charge against quota.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Resources {
    pub quota_check_strategy: QuotaCheckStrategy,
    #[serde(deserialize_with = "or_default")]
    pub exclude_resource_prefixes: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub transformations: Vec<Transformation>,
    #[serde(deserialize_with = "or_default")]
    pub device_class_mappings: Vec<DeviceClassMapping>,
    #[serde(skip)]
    pub device_claims: DeviceClaims,
}

/// What happens to a request for a resource that the ClusterQueue does not cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum QuotaCheckStrategy {
    #[default]
    BlockUndeclared,
    IgnoreUndeclared,
}

/// Charges `outputs` for each unit of `input` that a pod requests.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Transformation {
    pub input: String,
    #[serde(default)]
    pub strategy: TransformationStrategy,
    /// A resource whose request multiplies the input.
    #[serde(default, deserialize_with = "non_empty")]
    pub multiply_by: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub outputs: ResourceList,
}

/// Whether the input is still charged beside the outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum TransformationStrategy {
    #[default]
    Retain,
    Replace,
}

impl Resources {
    pub(super) fn apply(&mut self, features: &Features, rules: &mut Rules) {
        if !features.reads_quota_check_strategy {
            self.quota_check_strategy = QuotaCheckStrategy::default();
        }
        if !features.charges_devices {
            self.device_class_mappings.clear();
            self.device_claims = if features.refuses_uncharged_devices {
                DeviceClaims::Refused
            } else {
                DeviceClaims::Free
            };
        }
        let has_counters =
            self.device_class_mappings.iter().any(|it| it.counters().next().is_some());
        let message = "a counter needs the feature gate KueueDRAIntegrationPartitionableDevices";
        rules.require(
            features.charges_counters || !has_counters,
            "resources.deviceClassMappings",
            message,
        );
    }

    pub(super) fn check(&self, rules: &mut Rules) {
        let blocks = self.quota_check_strategy == QuotaCheckStrategy::BlockUndeclared;
        let is_valid = blocks || self.exclude_resource_prefixes.is_empty();
        let message = "must be empty when quotaCheckStrategy is IgnoreUndeclared";
        rules.require(is_valid, "resources.excludeResourcePrefixes", message);
        let inputs = self.transformations.iter().map(|transformation| &transformation.input);
        rules.unique("resources.transformations[].input", inputs);
        DeviceClassMapping::check_all(rules, &self.device_class_mappings);
    }
}

/// When objects that are done with are deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ObjectRetentionPolicies {
    #[serde(deserialize_with = "or_default")]
    pub workloads: WorkloadRetention,
}

/// `None` keeps a Workload for ever.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WorkloadRetention {
    #[serde(deserialize_with = "optional_duration")]
    pub after_finished: Option<Duration>,
    #[serde(deserialize_with = "optional_duration")]
    pub after_deactivated_by_kueue: Option<Duration>,
}
