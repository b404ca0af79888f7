//! What a pod's status says is wrong with it.

use std::fmt::Write;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::PodResourceClaimStatus;
use k8s_openapi::api::core::v1::{ContainerState, ContainerStateTerminated, PodCondition};
use kube::core::ObjectMeta;
use serde::Deserialize;

use super::excerpt;

/// As much as the kubelet takes from a log. The end is kept, since that is where a program says why.
const MAX_QUOTED_BYTES: usize = 2048;
const PULL_FAULTS: [&str; 6] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "ImageInspectError",
    "RegistryUnavailable",
];
const START_FAULTS: [&str; 3] =
    ["CreateContainerConfigError", "CreateContainerError", "RunContainerError"];

/// The part of a pod's status that is read.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodStatus {
    pub(crate) phase: String,
    pub(crate) message: String,
    pub(crate) conditions: Vec<PodCondition>,
    pub(crate) resource_claim_statuses: Vec<PodResourceClaimStatus>,
    reason: String,
    init_container_statuses: Vec<Container>,
    container_statuses: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    restart_count: u32,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    InitContainerFailed,
    ContainerFailed,
    OomKilled,
    ImagePullFailed,
    Unschedulable,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Symptom {
    pub(super) reason: Reason,
    /// A clause that names the pod.
    pub(super) text: String,
    pub(super) severity: Severity,
    /// The [`excerpt`] that `text` points to.
    pub(super) log: Option<String>,
}

impl Symptom {
    fn new(reason: Reason, text: String, severity: Severity) -> Self {
        Self { reason, text, severity, log: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Severity {
    /// A container crashed, and runs again.
    Restarted,
    /// The pod cannot start.
    Blocked,
    /// A container crashed, and does not run.
    Down,
}

impl Reason {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::InitContainerFailed => "InitContainerFailed",
            Self::ContainerFailed => "ContainerFailed",
            Self::OomKilled => "OOMKilled",
            Self::ImagePullFailed => "ImagePullFailed",
            Self::Unschedulable => "Unschedulable",
        }
    }
}

impl PodStatus {
    pub(crate) fn holds(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }

    pub(super) fn ready_since(&self) -> Option<Timestamp> {
        Some(self.condition("Ready")?.last_transition_time.as_ref()?.0)
    }

    /// When a container last ended well, or the pod became ready if it is.
    pub(super) fn last_step(&self) -> Option<Timestamp> {
        let containers = self.init_container_statuses.iter().chain(&self.container_statuses);
        let ends = containers.filter_map(|it| it.state.terminated.as_ref());
        let ends = ends.filter(|end| end.exit_code == 0).filter_map(|end| end.finished_at.as_ref());
        ends.map(|time| time.0).chain(self.ready_since().filter(|_| self.holds("Ready"))).max()
    }

    /// The gravest symptom, and how often the pod's containers have crashed.
    pub(super) fn examine(&self, metadata: &ObjectMeta) -> Option<(Symptom, u32)> {
        // The deletion that ends a grace period moves `deletionTimestamp` up to its own time, so that
        // every stop would look like a crash. An earlier version of the pod has shown a real one.
        if metadata.deletion_grace_period_seconds == Some(0) {
            return None;
        }
        let pod = metadata.name.as_deref().unwrap_or_default();
        let stopped = self.stopped_at(metadata);
        let init = self.init_container_statuses.iter().map(|container| (container, true));
        let own = self.container_statuses.iter().map(|container| (container, false));
        // Once the containers have ended, the kubelet kills the sidecars, which are init containers.
        let sidecars_were_killed =
            self.container_statuses.iter().any(|it| it.state.terminated.is_some());
        let found: Vec<_> =
            (init.filter(|_| !sidecars_were_killed || self.phase == "Running").chain(own))
                .filter_map(|(container, is_init)| container.examine(metadata, is_init, stopped))
                .collect();
        let crashes = found.iter().fold(0, |sum: u32, (_, crashes)| sum.saturating_add(*crashes));
        // Among equally severe symptoms, the first container is the one to have stopped the others.
        match found.into_iter().rev().max_by_key(|(symptom, _)| symptom.severity) {
            Some((symptom, _)) => Some((self.with_cause(symptom), crashes)),
            None if stopped.is_some() => None,
            None => self.examine_pod(pod),
        }
    }

    /// When the pod's deletion began. A container that ends after that was told to stop.
    fn stopped_at(&self, metadata: &ObjectMeta) -> Option<Timestamp> {
        let grace = SignedDuration::from_secs(metadata.deletion_grace_period_seconds.unwrap_or(0));
        metadata.deletion_timestamp.as_ref()?.0.checked_sub(grace).ok()
    }

    fn examine_pod(&self, pod: &str) -> Option<(Symptom, u32)> {
        if self.phase == "Failed" {
            let (reason, text) = (Reason::ContainerFailed, format!("pod {pod} failed"));
            return Some((self.with_cause(Symptom::new(reason, text, Severity::Down)), 1));
        }
        let refusal = self.condition("PodScheduled").filter(|condition| {
            condition.status == "False" && condition.reason.as_deref() == Some("Unschedulable")
        })?;
        let text =
            format!("pod {pod} cannot be scheduled{}", detail(None, refusal.message.as_deref()));
        Some((Symptom::new(Reason::Unschedulable, text, Severity::Blocked), 0))
    }

    /// A kubelet that evicts or refuses a pod says why on the pod, and not on the containers.
    fn with_cause(&self, mut symptom: Symptom) -> Symptom {
        if self.phase == "Failed" && !(self.reason.is_empty() && self.message.is_empty()) {
            symptom.text +=
                &format!("; its node says{}", detail(Some(&self.reason), Some(&self.message)));
        }
        symptom
    }

    fn condition(&self, kind: &str) -> Option<&PodCondition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }
}

impl Container {
    fn examine(
        &self,
        metadata: &ObjectMeta,
        is_init: bool,
        stopped: Option<Timestamp>,
    ) -> Option<(Symptom, u32)> {
        let (role, failed) = match is_init {
            true => ("init container", Reason::InitContainerFailed),
            false => ("container", Reason::ContainerFailed),
        };
        let pod = metadata.name.as_deref().unwrap_or_default();
        let subject = || format!("{role} {} of pod {pod}", self.name.escape_debug());
        let waiting = self.state.waiting.as_ref();
        let waits_for = waiting.and_then(|waiting| waiting.reason.as_deref()).unwrap_or_default();
        let blocked = |reason, what: &str| {
            let detail = detail(Some(waits_for), waiting?.message.as_deref());
            let text = format!("{} {what}{detail}", subject());
            stopped.is_none().then_some((Symptom::new(reason, text, Severity::Blocked), 0))
        };
        if PULL_FAULTS.contains(&waits_for) {
            return blocked(Reason::ImagePullFailed, "cannot pull its image");
        }
        if START_FAULTS.contains(&waits_for) {
            return blocked(failed, "cannot start");
        }

        // A program that keeps ending well, where it should run on, is in a crash loop too.
        let is_crash = |end: &&ContainerStateTerminated| {
            let ended = end.finished_at.as_ref().map(|time| time.0);
            (end.exit_code != 0 || waits_for == "CrashLoopBackOff")
                && stopped.is_none_or(|stopped| ended.is_some_and(|ended| ended < stopped))
        };
        let (end, severity) = match self.state.terminated.as_ref().filter(is_crash) {
            Some(end) => (end, Severity::Down),
            None => {
                let severity = if waiting.is_some() { Severity::Down } else { Severity::Restarted };
                (self.last_state.terminated.as_ref().filter(is_crash)?, severity)
            }
        };
        let reason =
            if end.reason.as_deref() == Some("OOMKilled") { Reason::OomKilled } else { failed };
        let message = end.message.as_deref().filter(|message| !message.trim().is_empty());
        let log = message.filter(|_| excerpt::is_from_log(metadata, &self.name, is_init));
        let detail = detail(end.reason.as_deref(), message.filter(|_| log.is_none()));
        let mut text = format!("{} ended with exit code {}{detail}", subject(), end.exit_code);
        let log = log.map(|log| excerpt::compose(&text, log));
        text.extend(log.is_some().then(|| excerpt::pointer(metadata)));
        let crashes = self.restart_count.saturating_add((severity == Severity::Down).into());
        Some((Symptom { reason, text, severity, log }, crashes))
    }
}

/// ` (Reason): "message"`. A termination message may be anything, so they are quoted and escaped.
pub(super) fn detail(reason: Option<&str>, message: Option<&str>) -> String {
    let mut detail = String::new();
    if let Some(reason) = reason.filter(|reason| !reason.is_empty()) {
        write!(detail, " ({})", reason[..reason.floor_char_boundary(64)].escape_debug()).ok();
    }
    if let Some(message) = message.map(str::trim).filter(|message| !message.is_empty()) {
        let quoted = tail(message);
        write!(detail, ": {}{quoted:?}", if quoted == message { "" } else { "..." }).ok();
    }
    detail
}

pub(super) fn tail(message: &str) -> &str {
    let message = message.trim();
    &message[message.ceil_char_boundary(message.len().saturating_sub(MAX_QUOTED_BYTES))..]
}
