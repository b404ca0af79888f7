//! Kueue's feature gates. One that is set against its default is honoured or refused, unless it changes nothing that
//! a user can tell, or would turn off one of the four promises.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Deserialize;

use super::rules::Rules;

/// The gates that are set explicitly. As text: `A=true,B=false`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "BTreeMap<String, bool>")]
pub struct FeatureGates {
    set: BTreeMap<String, bool>,
    pub(super) features: Features,
}

macro_rules! features {
    ($($field:ident: $gate:literal = $default:literal,)*) => {
        /// The settings that feature gates stand for. `docs/reference/feature-gates.md` says what each does.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct Features {
            $(pub $field: bool,)*
        }

        impl Features {
            fn new(set: &BTreeMap<String, bool>) -> Self {
                Self { $($field: set.get($gate).copied().unwrap_or($default),)* }
            }
        }

        const HONOURED: &[&str] = &[$($gate),*];
    };
}

features! {
    admits_partially: "PartialAdmission" = true,
    reads_fungibility: "FlavorFungibility" = true,
    orders_heads_by_priority: "PrioritySortingWithinCohort" = true,
    reclaims_whatever_the_shares: "FairSharingPreemptWithinNominal" = true,
    serves_non_borrowers_first: "FairSharingPrioritizeNonBorrowing" = true,
    has_admission_fair_sharing: "AdmissionFairSharing" = true,
    reads_quota_check_strategy: "QuotaCheckStrategy" = true,
    frees_quota_of_done_pods: "ReclaimablePods" = true,
    reads_admission_gates: "AdmissionGatedBy" = true,
    ignores_readiness: "DisableWaitForPodsReady" = false,
    skips_reassignment_of_pods: "SkipReassignmentForPodOwnedWorkloads" = true,

    has_multi_kueue: "MultiKueue" = true,
    allows_visibility: "VisibilityOnDemand" = true,

    has_elastic_jobs: "ElasticJobsViaWorkloadSlices" = true,
    labels_pods_with_queues: "AssignQueueLabelsForPods" = true,
    reads_names_in_annotations: "WorkloadIdentifierAnnotations" = true,
    gives_default_priority_class: "WorkloadPriorityClassDefaulting" = false,
    refuses_negative_requests: "WorkloadValidateResourcesAreNonNegative" = true,
    checks_template_metadata: "WorkloadValidationForPodSetMetadata" = true,

    has_topologies: "TopologyAwareScheduling" = true,
    packs_unconstrained: "TASProfileMixed" = true,
    balances_domains: "TASBalancedPlacement" = false,
    has_layers_of_slices: "TASMultiLayerTopology" = true,
    replaces_nodes: "TASFailedNodeReplacement" = true,
    replaces_tainted_nodes: "TASReplaceNodeOnNodeTaints" = true,
    keeps_places_of_live_pods: "TASReplaceNodeOnPodTermination" = true,
    evicts_without_replacement: "TASFailedNodeReplacementFailFast" = true,

    charges_devices: "KueueDRAIntegration" = true,
    charges_extended_resources_as_devices: "KueueDRAIntegrationExtendedResource" = true,
    charges_counters: "KueueDRAIntegrationPartitionableDevices" = true,
    refuses_uncharged_devices: "KueueDRARejectWorkloadsWhenDRADisabled" = true,
    deletes_requests_of_evicted: "CleanupProvisioningRequestsOnEviction" = true,

    has_detailed_reasons: "UnadmittedWorkloadsObservability" = false,
    has_local_queue_metrics: "LocalQueueMetrics" = true,
    has_cohort_metrics: "MetricsForCohorts" = true,
    has_creation_latency_metric: "MetricForWorkloadCreationLatency" = true,
    has_custom_metric_labels: "CustomMetricLabels" = false,
    reads_tls_options: "TLSOptions" = true,
}

impl Default for Features {
    fn default() -> Self {
        Self::new(&BTreeMap::new())
    }
}

impl From<BTreeMap<String, bool>> for FeatureGates {
    fn from(set: BTreeMap<String, bool>) -> Self {
        Self { features: Features::new(&set), set }
    }
}

impl FeatureGates {
    pub(super) fn check(&self, rules: &mut Rules, path: &str) {
        for (name, &on) in &self.set {
            if let Some(objection) = refusal_reason(name, on) {
                rules.refuse(path, format_args!("{name:?} {objection}"));
            }
        }
    }
}

fn refusal_reason(name: &str, on: bool) -> Option<&'static str> {
    if HONOURED.contains(&name) || WITHOUT_EFFECT.contains(&name) {
        None
    } else if name == LOCKED_OFF {
        on.then_some("is locked to false")
    } else if LOCKED_ON.contains(&name) {
        (!on).then_some("is locked to true")
    } else if NOT_BUILT.contains(&name) {
        on.then_some("cannot be turned on, because Sluice lacks the feature")
    } else {
        Some("is not a known feature gate")
    }
}

impl FromStr for FeatureGates {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut gates = BTreeMap::new();
        for setting in text.split(',').filter(|setting| !setting.trim().is_empty()) {
            let malformed = |_| format!("{setting:?} is not of the form NAME=true or NAME=false");
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            let on = value.trim().to_ascii_lowercase().parse::<bool>().map_err(malformed)?;
            gates.insert(name.trim().to_owned(), on);
        }
        Ok(gates.into())
    }
}

/// Kueue itself refuses to turn this gate on.
const LOCKED_OFF: &str = "MultiKueueAllowInsecureKubeconfigs";

/// Kueue itself refuses to turn these gates off.
const LOCKED_ON: &[&str] = &[
    "HierarchicalCohorts",
    "ManagedJobsNamespaceSelectorAlwaysRespected",
    "MultiKueueRedoAdmissionOnEvictionInWorker",
    "MultiKueueWaitForWorkloadAdmitted",
    "ObjectRetentionPolicies",
    "PropagateBatchJobLabelsToWorkload",
    "SkipFinalizersForPodsSuspendedByParent",
];

/// Accepted in either position.
const WITHOUT_EFFECT: &[&str] = &[
    // These concern Kueue's caches, encodings and requests.
    "DeferRayServiceFinalizationForRedisCleanup",
    "FlavorFungibilityPreserveScanProgress",
    "RemoveFinalizersWithStrictPatch",
    "SchedulerLongRequeueInterval",
    "SchedulingEquivalenceHashing",
    "TASAssignmentsEncodingByHostnamePrefix",
    "TASCacheNodeMatchResults",
    "TASCacheTopologyTree",
    "TASCachingRemainingResources",
    "VectorizedResourceRequests",
    "WorkloadRequestUseMergePatch",
    // One position of each would break a promise, or keep work from growing.
    "ElasticJobsViaWorkloadSlicesWithTAS",
    "FinishOrphanedWorkloads",
    "LWSImmutableGroupSize",
    "PodIntegrationValidateGroupOwner",
    "SkipAncestorCheckForDeletedWorkloads",
    "TASHandleOverlappingFlavors",
    "TASRecomputeAssignmentWithinSchedulingCycle",
    "TASValidateWorkloadSliceSize",
    "UnadmittedWorkloadsExplicitStatus",
    "ValidateRayAndSparkJobUpdates",
    // `integrations.frameworks` alone turns a kind on.
    "SparkApplicationIntegration",
    // Sluice's MultiKueue has one behaviour for both positions.
    "MultiKueueAdaptersForCustomJobs",
    "MultiKueueIncrementalDispatcherConfig",
    "MultiKueueIncrementalDispatcherRespectConfigOrder",
    "MultiKueueRemoteSpecSync",
];

/// Gates that are off by default, for features that Sluice lacks.
const NOT_BUILT: &[&str] = &[
    "ConcurrentAdmission",
    "FailureRecoveryPolicy",
    "FastQuotaReleaseInPodIntegration",
    "KueueDRAIntegrationConsumableCapacity",
    "MultiKueueClusterProfile",
    "MultiKueueKubeConfigPathValidation",
    "MultiKueueManagerQuotaAutomation",
    "MultiKueueOrchestratedPreemption",
    "PrioritizePreemptorWorkloads",
    "PriorityBoost",
    "RecomputeAssignmentUponPreemptionTargetsOverlap",
    "RejectUpdatesToCQWithInvalidOnFlavors",
    "SchedulerLibraryIntegration",
    "SchedulerTimestampPreemptionBuffer",
    "ShortWorkloadNames",
    "TASReplaceNodeDueToNotReadyOverFixedTime",
    "TASRespectNodeAffinityPreferred",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_each_gate_once() {
        let manual = include_str!("../../../docs/reference/feature-gates.md");
        for gate in [HONOURED, WITHOUT_EFFECT, NOT_BUILT, LOCKED_ON, &[LOCKED_OFF]].concat() {
            assert_eq!(manual.matches(&format!("`{gate}`")).count(), 1, "{gate}");
        }
    }
}
