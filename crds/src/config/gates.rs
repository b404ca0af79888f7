//! Kueue's feature gates. One that is set against its default is honoured or refused, never ignored.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Deserialize;

use super::rules::Rules;

const DISABLE_WAIT_FOR_PODS_READY: &str = "DisableWaitForPodsReady";
const SKIP_REASSIGNMENT: &str = "SkipReassignmentForPodOwnedWorkloads";
/// Kueue itself refuses to turn this gate on.
const LOCKED_OFF: &str = "MultiKueueAllowInsecureKubeconfigs";

/// The gates that are set explicitly. As text: `A=true,B=false`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct FeatureGates(BTreeMap<String, bool>);

/// What the feature gates say of topology-aware scheduling.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TopologySettings {
    pub is_on: bool,
    /// Work with no required or preferred level goes to the fullest domains first.
    pub packs_unconstrained: bool,
    /// Work with a preferred level has its pods evened out over the domains that it uses.
    pub balances: bool,
    pub replaces_nodes: bool,
    pub replaces_tainted_nodes: bool,
    /// A Workload is evicted at once if a failed node cannot be replaced.
    pub fails_fast: bool,
}

impl Default for TopologySettings {
    fn default() -> Self {
        FeatureGates::default().topology()
    }
}

impl FeatureGates {
    pub(super) fn topology(&self) -> TopologySettings {
        let [
            is_on,
            packs_unconstrained,
            balances,
            replaces_nodes,
            replaces_tainted_nodes,
            fails_fast,
        ] = OF_TOPOLOGY.map(|(name, default)| self.0.get(name).copied().unwrap_or(default));
        TopologySettings {
            is_on,
            packs_unconstrained,
            balances,
            replaces_nodes,
            replaces_tainted_nodes,
            fails_fast,
        }
    }

    pub(super) fn disables_wait_for_pods_ready(&self) -> bool {
        self.0.get(DISABLE_WAIT_FOR_PODS_READY) == Some(&true)
    }

    pub(super) fn skips_reassignment(&self) -> bool {
        self.0.get(SKIP_REASSIGNMENT) != Some(&false)
    }

    pub(super) fn check(&self, rules: &mut Rules, path: &str) {
        for (name, &on) in &self.0 {
            if let Some(objection) = refusal_reason(name, on) {
                rules.refuse(path, format_args!("{name:?} {objection}"));
            }
        }
    }
}

fn refusal_reason(name: &str, on: bool) -> Option<&'static str> {
    if [DISABLE_WAIT_FOR_PODS_READY, SKIP_REASSIGNMENT].contains(&name)
        || ON_AND_NOT_BUILT.contains(&name)
        || OF_KINDS.contains(&name)
        || OF_TOPOLOGY.iter().any(|(it, _)| *it == name)
        || OF_TOPOLOGY_WITHOUT_EFFECT.contains(&name)
    {
        None
    } else if name == LOCKED_OFF {
        on.then_some("is locked to false")
    } else if LOCKED_ON.contains(&name) {
        (!on).then_some("is locked to true")
    } else if ON.contains(&name) {
        (!on).then_some("cannot be turned off in Sluice")
    } else if OFF.contains(&name) {
        on.then_some("cannot be turned on, because the feature is not supported yet")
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
        Ok(Self(gates))
    }
}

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

/// Gates that are on by default. Sluice implements only that behaviour.
const ON: &[&str] = &[
    "AdmissionFairSharing",
    "AdmissionGatedBy",
    "AssignQueueLabelsForPods",
    "ElasticJobsViaWorkloadSlices",
    "FairSharingPreemptWithinNominal",
    "FairSharingPrioritizeNonBorrowing",
    "FinishOrphanedWorkloads",
    "FlavorFungibility",
    "FlavorFungibilityPreserveScanProgress",
    "KueueDRARejectWorkloadsWhenDRADisabled",
    "LocalQueueMetrics",
    "MetricForWorkloadCreationLatency",
    "MetricsForCohorts",
    "PartialAdmission",
    "PodIntegrationValidateGroupOwner",
    "PrioritySortingWithinCohort",
    "QuotaCheckStrategy",
    "ReclaimablePods",
    "RemoveFinalizersWithStrictPatch",
    "SchedulingEquivalenceHashing",
    "SkipAncestorCheckForDeletedWorkloads",
    "TASMultiLayerTopology",
    "TASReplaceNodeOnPodTermination",
    "TLSOptions",
    "VectorizedResourceRequests",
    "WorkloadIdentifierAnnotations",
    "WorkloadValidateResourcesAreNonNegative",
    "WorkloadValidationForPodSetMetadata",
];

/// Gates that are on by default, for features that Sluice lacks, so turning them off changes nothing.
const ON_AND_NOT_BUILT: &[&str] = &[
    "CleanupProvisioningRequestsOnEviction",
    "KueueDRAIntegration",
    "KueueDRAIntegrationExtendedResource",
    "KueueDRAIntegrationPartitionableDevices",
    "MultiKueue",
    "MultiKueueAdaptersForCustomJobs",
    "MultiKueueIncrementalDispatcherConfig",
    "MultiKueueIncrementalDispatcherRespectConfigOrder",
    "MultiKueueRemoteSpecSync",
    "VisibilityOnDemand",
];

/// Gates that change nothing in either position. `integrations.frameworks` alone turns a kind on, and the
/// checks that the others turn off keep work within its quota.
const OF_KINDS: &[&str] = &[
    "DeferRayServiceFinalizationForRedisCleanup",
    "LWSImmutableGroupSize",
    "SparkApplicationIntegration",
    "ValidateRayAndSparkJobUpdates",
];

/// With their defaults, in the order of the fields of [`TopologySettings`].
const OF_TOPOLOGY: [(&str, bool); 6] = [
    ("TopologyAwareScheduling", true),
    ("TASProfileMixed", true),
    ("TASBalancedPlacement", false),
    ("TASFailedNodeReplacement", true),
    ("TASReplaceNodeOnNodeTaints", true),
    ("TASFailedNodeReplacementFailFast", true),
];

/// Gates that change nothing in either position. Work always grows in place, no node is ever overbooked, and
/// the others concern Kueue's caches and encoding.
const OF_TOPOLOGY_WITHOUT_EFFECT: &[&str] = &[
    "ElasticJobsViaWorkloadSlicesWithTAS",
    "TASAssignmentsEncodingByHostnamePrefix",
    "TASCacheNodeMatchResults",
    "TASCacheTopologyTree",
    "TASCachingRemainingResources",
    "TASHandleOverlappingFlavors",
    "TASRecomputeAssignmentWithinSchedulingCycle",
    "TASValidateWorkloadSliceSize",
];

/// Gates that are off by default, for features that Sluice lacks.
const OFF: &[&str] = &[
    "ConcurrentAdmission",
    "CustomMetricLabels",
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
    "SchedulerLongRequeueInterval",
    "SchedulerTimestampPreemptionBuffer",
    "ShortWorkloadNames",
    "TASReplaceNodeDueToNotReadyOverFixedTime",
    "TASRespectNodeAffinityPreferred",
    "UnadmittedWorkloadsExplicitStatus",
    "UnadmittedWorkloadsObservability",
    "WorkloadPriorityClassDefaulting",
    "WorkloadRequestUseMergePatch",
];
