//! Why a Workload waits. Reasons are data until a message is needed.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::misfit::NO_ROOM;
use super::time_wait::AS_OF;
use super::{
    Amount, Delay, ExceededLimit, FlavorId, FlavorResource, Misfit, Name, Names, Overspend,
    ResourceId,
};

/// The names of the variants are the `cause` in the JSON of `sluice explain`.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr, strum::VariantNames)]
pub(crate) enum Wait {
    NoQueueName,
    NoLocalQueue(Name),
    LocalQueueStopped(Name),
    NoClusterQueue(Name),
    ClusterQueueInactive {
        queue: Name,
        why: String,
    },
    NamespaceNotSelected,
    /// The stored object is one that the webhook would have refused.
    Invalid(String),
    Unsupported(&'static str),
    /// The devices cannot be charged, or cannot be had. The text begins with the field.
    Devices(String),
    RequestAboveLimit(String),
    OutsideLimitRange(String),
    /// The API server does not store the Workload's reservation, or the start of its owner.
    Refused(String),
    /// A Workload ahead of this one blocks the ClusterQueue.
    Behind(Name),
    Unassignable(Vec<Cause>),
    /// The Workload fits, but only into quota that the head of another queue is waiting to fill.
    QuotaClaimed,
    /// As `Unassignable`, for a Workload at the end of too long a chain of preemptions.
    ChainCut(Vec<Cause>),
    /// The gates that are left in `admission-gated-by`.
    Gated(Name),
    /// An AdmissionCheck still says `Retry` or `Rejected`.
    CheckFailed(String),
    /// The Workload has evicted this many victims, and waits for them to stop.
    Preempting(usize),
    /// The Workload fits, but only into quota that is held for a preemptor.
    HeldForPreemptor,
    /// The Workload will fit once the victims of another preemptor have stopped.
    VictimsStopping,
    /// The Workload will fit once terminating pods, or another preemptor's victims, have left its nodes.
    NodesClearing,
    /// The Workload fits, but `blockAdmission` blocks every admission.
    PodsNotReady,
    /// A slice whose predecessor is not running, or is being replaced by another.
    Stranded,
    /// The Workload's submitter, or a group of theirs, is at a limit.
    Limited(Box<ExceededLimit>),
    /// The Workload's priority or time limit is above what its QueuePolicy allows. The text says which.
    AbovePolicy(String),
    OverBudget(Box<Overspend>),
    WouldDelay(Box<Delay>),
    /// The Workload can preempt its way in at that time, when its victims have had their `minRuntime`.
    MinRuntime(Timestamp),
}

/// What keeps one pod set from one flavor.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cause {
    pub(crate) pod_set: Name,
    pub(crate) obstacle: Obstacle,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Obstacle {
    /// The queue has no quota of the resource.
    NotCovered(ResourceId),
    /// A slice must stay on a flavor that the queue no longer offers.
    FlavorWithdrawn(FlavorId),
    /// The pods cannot run on the flavor's nodes.
    Mismatch(FlavorId, Mismatch),
    /// The request would not fit even if nothing else ran.
    AboveCapacity { pair: FlavorResource, request: Amount, capacity: Amount },
    /// The request would fit if other work gave back what is `missing`.
    Short { pair: FlavorResource, missing: Amount },
    /// The pods find no place on the nodes of a topology flavor.
    Nodes(FlavorId, Misfit),
    /// A pod set that must be placed has these topology flavors, and needs exactly one.
    TopologyFlavors(Vec<FlavorId>),
}

/// Why a pod cannot run on a flavor's nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Mismatch {
    /// The taint, as kubectl writes it.
    Taint(String),
    Affinity,
    /// The pods ask for a topology, and the flavor has none.
    NoTopology,
    /// The flavor has a topology, and the pods ask for none.
    OnlyTopology,
    /// The flavor's topology lacks this level.
    NoLevel(Name),
}

pub(crate) const GATED: &str = "AdmissionGated";
pub(crate) const ON_HOLD: &str = "OnHold";
pub(crate) const DEVICE_CLAIMS: &str = "resourceClaims that no quota can cover, such as one by name or of a DeviceClass with no mapping";
/// What the message of a protected Workload begins with.
pub(crate) const PROTECTED: &str = "It is protected, so nothing that would delay it may start. ";
const UNASSIGNABLE: &str = "couldn't assign flavors to pod set";
const SHORTFALL_SUFFIX: &str = " more needed";

impl Wait {
    /// The reason of the `QuotaReserved` condition.
    pub(crate) fn reason(&self) -> &'static str {
        match self {
            Self::NoQueueName
            | Self::NoLocalQueue(_)
            | Self::LocalQueueStopped(_)
            | Self::NoClusterQueue(_)
            | Self::ClusterQueueInactive { .. }
            | Self::Invalid(_)
            | Self::Devices(_)
            | Self::Unsupported(_) => "Inadmissible",
            Self::Gated(_) => GATED,
            Self::PodsNotReady => "Waiting",
            _ => "Pending",
        }
    }

    /// Whether the Workload is set aside, so that it holds up nobody even under StrictFIFO.
    pub(crate) fn is_defect(&self) -> bool {
        matches!(self, Self::Invalid(_) | Self::Unsupported(_) | Self::Devices(_))
    }

    /// Whether what is lacking is quota, or room under a limit, that other work can give back.
    pub(crate) fn is_for_held_quota(&self) -> bool {
        let is_short = |cause: &Cause| {
            matches!(cause.obstacle, Obstacle::Short { .. } | Obstacle::Nodes(_, Misfit::NoRoom(_)))
        };
        matches!(self, Self::Unassignable(causes) if causes.iter().any(is_short))
            || matches!(self, Self::Limited(breach) if !breach.can_never_fit())
    }

    /// Puts the path of a pod spec before a validation error in it.
    pub(crate) fn at(mut self, path: &str) -> Self {
        if let Self::Invalid(why) | Self::RequestAboveLimit(why) | Self::OutsideLimitRange(why) =
            &mut self
        {
            *why = format!("{path}: {why}");
        } else if let Self::Devices(why) = &mut self {
            *why = format!("{path}.{why}");
        }
        self
    }

    /// Names the pod set in what is wrong with its devices.
    pub(crate) fn of_pod_set(self, name: &str) -> Self {
        if let Self::Devices(why) = self {
            Self::Devices(format!("{why} for podset {name}"))
        } else {
            self
        }
    }

    /// Shortfalls move with every admission, so they are not part of the cause.
    pub(crate) fn same_cause(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unassignable(ours), Self::Unassignable(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a.same_cause(b))
            }
            (Self::WouldDelay(ours), Self::WouldDelay(theirs)) => {
                ours.protected == theirs.protected
            }
            (Self::OverBudget(ours), Self::OverBudget(theirs)) => ours.same_cause(theirs),
            _ => self == other,
        }
    }

    pub(crate) fn message(&self, names: &Names) -> String {
        match self {
            Self::NoQueueName => "No LocalQueue is named: set the label kueue.x-k8s.io/queue-name".into(),
            Self::NoLocalQueue(name) => format!("LocalQueue {name} doesn't exist"),
            Self::LocalQueueStopped(name) => format!("LocalQueue {name} is inactive"),
            Self::NoClusterQueue(name) => format!("ClusterQueue {name} doesn't exist"),
            Self::ClusterQueueInactive { queue, why } => format!("ClusterQueue {queue} is inactive: {why}"),
            Self::NamespaceNotSelected => "workload namespace doesn't match ClusterQueue selector".into(),
            Self::Invalid(why) => format!("The Workload is invalid: {why}"),
            Self::Unsupported(feature) => format!("Sluice does not support {feature}"),
            Self::RequestAboveLimit(why) => format!("resources validation failed: {why}"),
            Self::OutsideLimitRange(why) => format!("resources didn't satisfy LimitRange constraints: {why}"),
            Self::Refused(message) => message.clone(),
            Self::Behind(queue) => format!("Waiting behind the Workload at the head of ClusterQueue {queue}"),
            Self::Unassignable(causes) => describe(causes, names),
            Self::Limited(breach) => breach.message(names),
            Self::AbovePolicy(why) | Self::Devices(why) => why.clone(),
            Self::OverBudget(it) => it.message(names),
            Self::WouldDelay(it) => it.message(),
            Self::MinRuntime(until) => format!("Waiting until {until:.0}, when the work that it can preempt has had its minRuntime"),
            Self::Stranded => "The Workload that this slice is to replace holds no quota that it could build on".into(),
            Self::Gated(gates) => format!("Admission is gated by: {gates}"),
            Self::CheckFailed(check) => format!("The workload has failed admission checks: {check}"),
            Self::Preempting(victims) => format!("Pending the preemption of {victims} workload(s)"),
            Self::HeldForPreemptor => "The free quota is held for a preemptor, whose victims are still stopping".into(),
            Self::VictimsStopping => "Waiting for preempted Workloads to stop and release their quota".into(),
            Self::NodesClearing => "Waiting for pods that are being stopped to leave the nodes".into(),
            Self::PodsNotReady => "waiting for all admitted workloads to be in PodsReady condition".into(),
            Self::ChainCut(causes) => format!(
                "{}. To end a loop of preemptions, it reclaims from Workloads that were preempted before only if their priority is lower",
                describe(causes, names)
            ),
            Self::QuotaClaimed => {
                "Workload no longer fits: the free quota is kept for the head of another ClusterQueue in the cohort".into()
            }
        }
    }
}

impl Cause {
    pub(crate) fn same_cause(&self, other: &Self) -> bool {
        let same_obstacle = match (&self.obstacle, &other.obstacle) {
            (Obstacle::Short { pair: a, .. }, Obstacle::Short { pair: b, .. }) => a == b,
            (Obstacle::Nodes(a, ours), Obstacle::Nodes(b, theirs)) => {
                a == b && ours.same_cause(theirs)
            }
            (a, b) => a == b,
        };
        self.pod_set == other.pod_set && same_obstacle
    }
}

impl Obstacle {
    pub(crate) fn describe(&self, names: &Names) -> String {
        let resource = |id: &ResourceId| names.resources.name(*id);
        let flavor = |id: &FlavorId| names.flavors.name(*id);
        let place = |it: &FlavorResource| {
            format!("{} in flavor {}", resource(&it.resource), flavor(&it.flavor))
        };
        match self {
            Self::NotCovered(id) => {
                format!("resource {} unavailable in ClusterQueue", resource(id))
            }
            Self::FlavorWithdrawn(id) => format!(
                "flavor {}, which its pods run on, is no longer in the ClusterQueue",
                flavor(id)
            ),
            Self::Mismatch(id, Mismatch::Taint(taint)) => {
                format!("untolerated taint {taint} in flavor {}", flavor(id))
            }
            Self::Mismatch(id, Mismatch::Affinity) => {
                format!("flavor {} doesn't match node affinity", flavor(id))
            }
            Self::Mismatch(id, Mismatch::NoTopology) => {
                format!("Flavor \"{}\" does not support TopologyAwareScheduling", flavor(id))
            }
            Self::Mismatch(id, Mismatch::OnlyTopology) => {
                format!("Flavor \"{}\" supports only TopologyAwareScheduling", flavor(id))
            }
            Self::Mismatch(id, Mismatch::NoLevel(level)) => {
                format!("Flavor \"{}\" does not contain the requested level {level}", flavor(id))
            }
            Self::Nodes(_, misfit) => misfit.describe(names),
            Self::TopologyFlavors(ids) if ids.is_empty() => "no TAS flavor assigned".into(),
            Self::TopologyFlavors(ids) => {
                let all = Vec::from_iter(ids.iter().map(|id| &**flavor(id)));
                format!("more than one TAS flavor assigned: {}", all.join(", "))
            }
            Self::AboveCapacity { pair, request, capacity } => format!(
                "insufficient quota for {}, request ({}) > maximum capacity ({})",
                place(pair),
                names.quantity(pair.resource, *request),
                names.quantity(pair.resource, *capacity)
            ),
            Self::Short { pair, missing } => {
                let missing = names.quantity(pair.resource, *missing);
                let place = place(pair);
                format!("insufficient unused quota for {place}, {missing}{SHORTFALL_SUFFIX}")
            }
        }
    }
}

fn describe(causes: &[Cause], names: &Names) -> String {
    let mut by_pod_set: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for cause in causes {
        by_pod_set.entry(&cause.pod_set).or_default().push(cause.obstacle.describe(names));
    }
    let sentences = by_pod_set.into_iter().map(|(pod_set, mut obstacles)| {
        obstacles.sort();
        format!("{UNASSIGNABLE} {pod_set}: {}", obstacles.join(", "))
    });
    sentences.collect::<Vec<_>>().join("; ")
}

/// [`Wait::same_cause`] for messages, which is all that is left of a reason after a restart.
pub(crate) fn same_message(stored: &str, wanted: &str) -> bool {
    fn without_shortfalls(message: &str) -> impl Iterator<Item = &str> {
        let message = message.rsplit_once(AS_OF).map_or(message, |(cause, _)| cause);
        let sentences = message.split(UNASSIGNABLE).filter_map(|it| it.split(NO_ROOM).next());
        sentences.flat_map(|it| it.split_inclusive(SHORTFALL_SUFFIX)).map(|part| {
            let with_amount = part.strip_suffix(SHORTFALL_SUFFIX);
            with_amount.and_then(|it| it.rsplit_once(' ')).map_or(part, |(text, _)| text)
        })
    }
    without_shortfalls(stored).eq(without_shortfalls(wanted))
}
