//! What is kept of a pod, and which owner it belongs to.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1 as batch;
use k8s_openapi::api::core::v1 as core;
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_crds::config::Framework;
use sluice_crds::keys;
use sluice_engine::{Engine, Member, Name, NodePod, ObjectKey, PodShape, PodStage, Requests};

use super::overlay::Overlay;
use super::submission::name_under;
use super::{Config, MAIN, OwnedPodSet, Submission, spark};
use crate::failures::{PodHealth, PodStatus};
use crate::model::metadata::LeanMeta;
use crate::model::object::{Kind, ObjectRef, annotation, controller, label};
use crate::model::{OwnerId, OwnerKey, OwnerKind};
use crate::scope::EXECUTOR;

/// The condition that tells a pod's owner why Sluice deletes it.
pub(crate) const TERMINATION_TARGET: &str = "TerminationTarget";

/// Kubernetes' default grace period. A stop of the owner would end an overrun no sooner than this.
const DEFAULT_GRACE_PERIOD: SignedDuration = SignedDuration::from_secs(30);

/// A pod as it is watched. The spec stays untyped, so that a Workload gets all of it.
#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = core::Pod)]
pub(crate) struct PodObject {
    #[serde(with = "LeanMeta")]
    metadata: ObjectMeta,
    spec: Value,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Debug)]
pub struct Pod {
    pub(crate) owner: OwnerKey,
    /// Empty for a group, which is not an API object.
    pub(crate) owner_uid: Name,
    /// The owner that the pod names, if the pod is filed under a job that pays for that one.
    pub(crate) maker: Option<Box<OwnerId>>,
    pub(crate) filing: Filing,
    pub(crate) submission: Submission,
    pub(crate) state: State,
    pub(crate) is_ready: bool,
    pub(crate) health: PodHealth,
    /// Sluice has decided to delete the pod, so it counts as neither a success nor a failure.
    pub(crate) is_termination_target: bool,
    /// The StatefulSet that controls the pod though it was queued as a plain Pod.
    pub(crate) parent_stateful_set: Option<Box<OwnerId>>,
    /// The UID of the controller that makes another pod if this one is deleted.
    pub(crate) recreated_by: Option<Name>,
    /// The pod's containers are restarted however they end.
    pub(crate) never_ends: bool,
    pub(crate) finalizers: Vec<String>,
    pub(crate) message: String,
    pub(crate) overlay: Overlay,
    pub(crate) membership: Option<Box<Membership>>,
    pub(crate) spark: Option<Box<spark::SparkPod>>,
    /// The pod as a pod set of one. It is not kept where no Workload is ever made from it.
    pub(crate) pod_set: Option<Arc<OwnedPodSet>>,
    /// What the pod is charged while it occupies a node.
    pub(crate) requests: Requests,
    /// Whether `requests` could be worked out.
    pub(crate) has_requests: bool,
    /// Kept only if `requests` may change with templates, claims or classes.
    pub(crate) devices: Option<Box<DeviceUse>>,
    /// The end of the grace period of the pod's deletion.
    grace_period_end: Option<Timestamp>,
    /// For a Job's pod with a long grace period: when its stop has taken longer than usual.
    slow_stop_at: Option<Timestamp>,
    /// The API server did not store the lifting of the pod's gate.
    pub(crate) has_failed_to_start: bool,
    pub(crate) is_bound: bool,
    /// The place that a write over this version sends the pod to, if one was sent.
    pub(crate) sent_to: Option<Arc<[Name]>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Gated,
    /// The pod's gate is being lifted, and the result has not been seen.
    Starting,
    Running,
    Succeeded,
    Failed,
}

/// What leads from a pod to its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Filing {
    Reference,
    /// The pod is gated for a job, which it knows by name alone.
    Name,
    /// No queued owner controls the pod, and a start has marked it with the name of a Workload.
    Marks,
}

#[derive(Debug)]
pub(crate) struct DeviceUse {
    pub(crate) shape: PodShape,
    claims: Vec<core::PodResourceClaimStatus>,
}

/// What a pod says about its group.
#[derive(Debug)]
pub(crate) struct Membership {
    pub(crate) role: String,
    /// The group's size. `None` if the annotation is missing or is not a positive number.
    pub(crate) total: Option<i32>,
    pub(crate) is_fast: bool,
    pub(crate) is_serving: bool,
    pub(crate) is_retriable: bool,
    /// When the grace period of the pod's deletion ends, or was cut short because the pod ended.
    pub(crate) deleted: Option<Timestamp>,
}

impl PodObject {
    pub(crate) fn version(&self) -> Option<&str> {
        self.metadata.resource_version.as_deref()
    }

    /// `None` for a pod that takes no room on a node, and has no place on one.
    pub(crate) fn on_node(&self) -> Option<NodePod> {
        let Self { metadata, spec, status } = self;
        if matches!(status.phase.as_str(), "Succeeded" | "Failed") {
            return None;
        }
        let marks = annotation(metadata, keys::WORKLOAD).map(|_| {
            let metadata = json!({"labels": metadata.labels, "annotations": metadata.annotations});
            Overlay::of(&json!({"metadata": metadata, "spec": {"schedulingGates": spec["schedulingGates"]}}))
        });
        let marks = marks.filter(|it| it.takes_place() && !it.is_gated());
        let member = marks.as_ref().and_then(|it| {
            Some(Member { first_slice: it.first_slice()?.into(), pod_set: it.pod_set()?.into() })
        });
        let stage = match node_name(spec) {
            Some(node) => PodStage::Bound(node.into()),
            None if marks?.has_gate(keys::TOPOLOGY_GATE) => PodStage::Gated,
            None => PodStage::Unbound,
        };
        let requests = NodePod::requests_of(&PodShape::from_spec(spec).unwrap_or_default());
        Some(NodePod {
            stage,
            requests,
            member,
            deleted_at: metadata.deletion_timestamp.as_ref().map(|it| it.0),
        })
    }
}

impl Pod {
    /// Returns `None` for a pod that is of no concern to Sluice.
    pub(crate) fn new(pod: PodObject, config: &Config, engine: &Engine) -> Option<Self> {
        let PodObject { metadata, spec, status } = pod;
        let held_for = config.job_named_by(&metadata).map(|(kind, name, group)| {
            (
                OwnerKind::Job(kind.api),
                group.map_or_else(|| name.to_owned(), |index| format!("{name}/{index}")),
            )
        });
        let by_name = held_for.as_ref().map(|(kind, name)| (*kind, name.as_str(), ""));
        let (kind, name, owner_uid) = by_name.or_else(|| owner(&metadata, config))?;
        let mut submission = Submission::new(OwnerKind::Pod.api(), &metadata, config);
        if kind == OwnerKind::Pod {
            submission.set_active_deadline(&spec);
        }
        let spark = spark::SparkPod::of(&metadata, &spec).map(Box::new);
        let is_bound = node_name(&spec).is_some();
        let never_ends = spec["restartPolicy"] == "Always";
        let template = json!({"metadata": {"labels": metadata.labels, "annotations": metadata.annotations}, "spec": spec});
        let overlay = Overlay::of(&template);
        // The webhook decided whether to queue the pod when it was made. Only a gated pod can still become queued.
        let is_held = label(&metadata, keys::MANAGED).is_some()
            || (overlay.is_gated() && submission.wants_queue);
        submission.wants_queue = is_held && config.is_queued_as_pod(&metadata);

        if let Some(spark_pod) = &spark {
            submission.wants_queue = config.extensions.spark && spark_pod.is_driver();
            submission.prebuilt = None;
        }

        let is_sized = !kind.is_job() && (is_held || overlay.is_gated());
        let set = controller(&metadata).filter(|it| OwnerKind::StatefulSet.api().is_target_of(it));
        let parent_stateful_set = set.filter(|_| kind == OwnerKind::Pod).map(|set| {
            let key = submission.object.key.sibling(&set.name);
            let key = OwnerKey { kind: OwnerKind::StatefulSet, key };
            Box::new(OwnerId { key, uid: set.uid.as_str().into() })
        });
        let is_charged =
            is_sized || kind.is_job() || overlay.is_started() || overlay.pod_set().is_some();
        let shape = is_charged.then(|| PodShape::from_spec(&template["spec"]).ok()).flatten();
        let requests = engine.requests_of_pod(
            &submission.object.key.namespace,
            shape.as_ref().unwrap_or(&PodShape::default()),
            &|_| None,
        );
        let has_mappings = !config.resources.device_class_mappings.is_empty();
        Some(Self {
            owner: OwnerKey { kind, key: submission.object.key.sibling(name) },
            owner_uid: owner_uid.into(),
            maker: None,
            filing: if by_name.is_some() { Filing::Name } else { Filing::Reference },
            state: match status.phase.as_str() {
                "Succeeded" => State::Succeeded,
                "Failed" => State::Failed,
                _ if overlay.is_gated() => State::Gated,
                _ => State::Running,
            },
            is_ready: status.holds("Ready"),
            health: PodHealth::of(&status, &metadata),
            is_termination_target: status.holds(TERMINATION_TARGET),
            parent_stateful_set,
            never_ends,
            recreated_by: recreated_by(&metadata, by_name.is_some()),
            finalizers: metadata.finalizers.clone().unwrap_or_default(),
            membership: (kind == OwnerKind::Group).then(|| Box::new(Membership::new(&metadata))),
            pod_set: is_sized
                .then(|| Arc::new(OwnedPodSet::of_pod(MAIN, template, keys::POD_GROUP_POD_INDEX))),
            has_requests: shape.is_some(),
            requests,
            devices: shape
                .filter(|it| has_mappings && it.may_use_devices())
                .map(|shape| Box::new(DeviceUse { shape, claims: status.resource_claim_statuses })),
            grace_period_end: metadata.deletion_timestamp.as_ref().map(|time| time.0),
            slow_stop_at: slow_stop_at(&metadata).filter(|_| kind.is_job()),
            has_failed_to_start: false,
            is_bound,
            sent_to: None,
            message: status.message,
            spark,
            submission,
            overlay,
        })
    }

    pub fn object(&self) -> &ObjectRef {
        &self.submission.object
    }

    /// Whether the pod runs on as in its `earlier` version, so that the change frees no quota and needs none.
    pub(crate) fn runs_as(&self, earlier: &Self) -> bool {
        let is_steady = |pod: &Self| {
            pod.state == State::Running
                && !pod.is_deleting()
                && !pod.is_termination_target
                && pod.sent_to.is_none()
                && pod.devices.is_none()
        };
        is_steady(self)
            && is_steady(earlier)
            && self.object().uid == earlier.object().uid
            && (&self.owner, &self.owner_uid) == (&earlier.owner, &earlier.owner_uid)
            && (&self.maker, self.filing) == (&earlier.maker, earlier.filing)
            && (&self.requests, &self.overlay) == (&earlier.requests, &earlier.overlay)
    }

    /// The prebuilt Workload that the pod's owner waits for.
    pub(crate) fn prebuilt(&self) -> Option<ObjectKey> {
        self.submission.prebuilt.clone().filter(|_| self.owner.kind == OwnerKind::Pod)
    }

    /// When a terminating pod is slow to stop, and when it stops holding quota, since its node may be lost.
    pub(crate) fn stop_deadlines(&self) -> impl Iterator<Item = Timestamp> {
        let deadlines = [self.slow_stop_at, self.grace_period_end];
        deadlines.into_iter().flatten().filter(|_| self.is_ungated())
    }

    pub(crate) fn is_slow_to_stop(&self, now: Timestamp) -> bool {
        let may_take_long = |end: Timestamp| now.duration_until(end) > DEFAULT_GRACE_PERIOD;
        self.slow_stop_at.is_some_and(|from| from <= now)
            && self.grace_period_end.is_some_and(may_take_long)
    }

    /// The state stays `Starting` until a newer version of the pod replaces this record and shows what became
    /// of the write, or until it is known that the write was not stored.
    pub(crate) fn set_starting(&mut self, version: &Name, is_starting: bool) {
        match is_starting {
            _ if self.object().version != *version => {}
            true => self.state = State::Starting,
            false if self.overlay.is_gated() => {
                (self.state, self.has_failed_to_start) = (State::Gated, true)
            }
            false => {}
        }
    }

    /// Why the pod is in no queue yet, if it was gated for a parent that has still to take it in.
    pub(crate) fn awaited_parent(&self, config: &Config) -> Option<&'static str> {
        let has = |framework| config.integrations.has(framework);
        match self.overlay.annotation(keys::SUSPENDING_PARENT)? {
            parent if parent == Framework::DEPLOYMENT.name => None,
            parent if config.parent_named(parent).is_some() => {
                (self.filing != Filing::Name).then_some("its labels and annotations do not say which job it belongs to")
            }
            parent if parent == Framework::STATEFUL_SET.name => {
                (has(Framework::STATEFUL_SET) && self.owner.kind == OwnerKind::Pod)
                    .then_some("it waits for a queued StatefulSet to adopt it")
            }
            _ => (has(Framework::POD) && self.overlay.label(keys::MANAGED).is_none()).then_some(
                "it waits for the controller that its annotation kueue.x-k8s.io/pod-suspending-parent names to give it a queue and the label kueue.x-k8s.io/managed",
            ),
        }
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.submission.is_deleting
    }

    pub(crate) fn is_terminal(&self) -> bool {
        matches!(self.state, State::Succeeded | State::Failed)
    }

    /// Whether the pod is ungated, and has not ended.
    pub(crate) fn is_ungated(&self) -> bool {
        matches!(self.state, State::Starting | State::Running)
    }

    /// Whether the pod runs or waits to, and is not being deleted.
    pub(crate) fn is_alive(&self) -> bool {
        !self.is_terminal() && !self.is_deleting()
    }

    /// Whether an admission, and not just the lack of a gate, is what let the pod run.
    pub(crate) fn ran_by_admission(&self) -> bool {
        self.state == State::Starting
            || self.overlay.is_started()
            || self.overlay.pod_set().is_some()
            || self.maker.is_some()
    }

    /// The Workload that let the pod run, or the first of its slices.
    pub(crate) fn first_slice(&self) -> Option<ObjectKey> {
        Some(self.object().key.sibling(self.overlay.first_slice()?))
    }

    /// Whether the pod may be using a node.
    pub(crate) fn occupies(&self, now: Timestamp) -> bool {
        self.is_ungated() && self.grace_period_end.is_none_or(|end| now < end)
    }

    /// Whether the pod has still to be sent to a place in a topology, which only an admitted Workload can give it.
    pub(crate) fn waits_for_place(&self) -> bool {
        self.overlay.has_gate(keys::TOPOLOGY_GATE) && self.sent_to.is_none()
    }

    pub(crate) fn shape(&self) -> Option<&PodShape> {
        self.pod_set.as_ref()?.shape.pod.as_ref().ok()
    }
}

impl DeviceUse {
    /// The name of the claim that was made for an entry of `resourceClaims`.
    pub(crate) fn claim_for(&self, entry: &str) -> Option<&str> {
        self.claims.iter().find(|it| it.name == entry)?.resource_claim_name.as_deref()
    }
}

impl Membership {
    fn new(metadata: &ObjectMeta) -> Self {
        let says = |key, value| annotation(metadata, key) == Some(value);
        let total = annotation(metadata, keys::POD_GROUP_TOTAL_COUNT);
        Self {
            role: annotation(metadata, keys::ROLE_HASH).unwrap_or(MAIN).to_owned(),
            total: total.and_then(|total| total.parse().ok()).filter(|&total| total > 0),
            is_fast: says(keys::POD_GROUP_FAST_ADMISSION, "true"),
            is_serving: says(keys::POD_GROUP_SERVING, "true"),
            is_retriable: !says(keys::RETRIABLE_IN_GROUP, "false"),
            deleted: metadata.deletion_timestamp.as_ref().map(|time| time.0),
        }
    }
}

fn node_name(spec: &Value) -> Option<&str> {
    spec["nodeName"].as_str().filter(|name| !name.is_empty())
}

fn slow_stop_at(metadata: &ObjectMeta) -> Option<Timestamp> {
    let grace = SignedDuration::from_secs(metadata.deletion_grace_period_seconds?);
    let rest = grace.checked_sub(DEFAULT_GRACE_PERIOD).filter(SignedDuration::is_positive)?;
    metadata.deletion_timestamp.as_ref()?.0.checked_sub(rest).ok()
}

/// The kind, name and UID of the owner whose reconcile looks after the pod.
fn owner<'a>(metadata: &'a ObjectMeta, config: &Config) -> Option<(OwnerKind, &'a str, &'a str)> {
    let is_managed = label(metadata, keys::MANAGED).is_some();
    let parent = annotation(metadata, keys::SUSPENDING_PARENT);
    let controlled_by = |kind: OwnerKind| {
        let controller =
            controller(metadata).filter(|controller| kind.api().is_target_of(controller))?;
        Some((kind, controller.name.as_str(), controller.uid.as_str()))
    };
    // A StatefulSet that is put in a queue has pods from before, which it must be able to replace.
    let of_set = controlled_by(OwnerKind::StatefulSet)
        .filter(|_| parent.map_or(!is_managed, |parent| parent == Framework::STATEFUL_SET.name));
    let group = name_under(metadata, keys::POD_GROUP_NAME, config);
    let replicated = [Framework::DEPLOYMENT.name, Framework::STATEFUL_SET.name];
    let is_replica = parent.is_some_and(|parent| replicated.contains(&parent));
    let of_group =
        group.filter(|_| is_managed && !is_replica).map(|name| (OwnerKind::Group, name, ""));
    let has_finalizer =
        metadata.finalizers.iter().flatten().any(|finalizer| finalizer == keys::MANAGED);
    let name = metadata.name.as_deref().unwrap_or_default();
    let alone = (OwnerKind::Pod, name, metadata.uid.as_deref().unwrap_or_default());
    let itself = (is_managed || has_finalizer || parent.is_some()).then_some(alone);
    // A pod that a start has marked stays charged, whoever controls it now.
    let is_marked =
        label(metadata, keys::POD_SET).or(annotation(metadata, keys::WORKLOAD)).is_some();
    // A job's child need not have passed the marks on.
    let job = controller(metadata).and_then(|it| config.watched_target_of(it)).map(|it| it.api);
    let job = job
        .or(is_marked.then_some(Kind::of::<batch::Job>()))
        .filter(|_| is_marked || config.has_parents());
    let of_job = || job.map(OwnerKind::Job).and_then(controlled_by).or(is_marked.then_some(alone));
    let of_spark = spark::role(metadata)
        .and_then(|role| controlled_by(OwnerKind::Pod).filter(|_| role == EXECUTOR).or(itself));
    of_spark.or(of_set).or(of_group).or(itself).or_else(of_job)
}

fn recreated_by(pod: &ObjectMeta, is_of_job: bool) -> Option<Name> {
    let parent = controller(pod)?;
    let recreates = match (parent.api_version.as_str(), parent.kind.as_str()) {
        ("apps/v1", _) | ("batch/v1", "Job") | ("v1", "ReplicationController") => true,
        ("v1", "Pod") => spark::role(pod) == Some(EXECUTOR),
        _ => is_of_job,
    };
    recreates.then(|| parent.uid.as_str().into())
}
