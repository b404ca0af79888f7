//! The part of the Configuration file that decisions depend on.

use std::time::Duration;

use jiff::Timestamp;
use sluice_crds::config::{
    AdmissionFairSharing, Configuration, FairSharing, Features, QuotaCheckStrategy,
    WaitForPodsReady, WorkloadRetention,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) fair_sharing: Option<FairSharing>,
    pub(crate) admission_fair_sharing: Option<AdmissionFairSharing>,
    pub(crate) pods_ready: Option<WaitForPodsReady>,
    /// Pods may use a resource that their queue does not cover.
    pub(crate) ignores_uncovered: bool,
    pub(crate) features: Features,
    pub(super) retention: WorkloadRetention,
}

impl Settings {
    pub(crate) fn new(config: &Configuration) -> Self {
        Self {
            fair_sharing: config.fair_sharing.clone(),
            admission_fair_sharing: config.admission_fair_sharing.clone(),
            pods_ready: config.wait_for_pods_ready(),
            ignores_uncovered: config.resources.quota_check_strategy
                == QuotaCheckStrategy::IgnoreUndeclared,
            features: *config.features(),
            retention: config.object_retention_policies.workloads,
        }
    }
}

pub fn after(time: Timestamp, delay: Duration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}

/// A count of seconds from an API field, where a negative one is no time at all.
pub(crate) fn seconds(count: impl Into<i64>) -> Duration {
    Duration::from_secs(count.into().max(0).unsigned_abs())
}
