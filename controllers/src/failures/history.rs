//! What has been seen of an owner's failures. The history outlasts the pods.

use jiff::{SignedDuration, Timestamp};
use kube::core::ObjectMeta;
use sluice_engine::Name;

use super::symptom::{PodStatus, Reason, Severity, Symptom};
use crate::model::object::ObjectRef;

/// How long a pod must be healthy before that counts as a recovery. It doubles with each relapse, so
/// that a program that runs for a while between crashes cannot flip the condition for ever.
const FIRST_RECOVERY_WAIT: SignedDuration = SignedDuration::from_secs(5);
const MAX_RELAPSES: u32 = 14;

/// How one pod is doing.
#[derive(Debug, Default)]
pub(crate) struct PodHealth {
    symptom: Option<Box<Symptom>>,
    /// How many of the pod's crashes have been counted.
    crashes: u32,
    obstacle: Option<Reason>,
    /// Since when the pod has been seen ready or done, with no crash.
    healthy_since: Option<Timestamp>,
    last_progress: Option<Timestamp>,
}

#[derive(Debug)]
pub(crate) struct FailureHistory {
    /// The UID of the owner.
    pub(crate) owner: Name,
    /// The pod that `evidence` is about.
    pub(crate) pod: ObjectRef,
    pub(super) evidence: Symptom,
    /// The failure of a pod that is itself the owner, such as a Spark driver, after others of its pods.
    pub(super) owner_failure: Option<String>,
    /// The latest log lines of a pod other than the owner.
    log: Option<String>,
    pub(super) count: u32,
    pub(super) last_failure: Timestamp,
    /// A recovery has been stored, and nothing has failed since.
    pub(super) is_over: bool,
    /// How often the reason of `evidence` has changed.
    pub(super) reason_changes: u32,
    relapses: u32,
}

impl PodHealth {
    pub(crate) fn of(status: &PodStatus, metadata: &ObjectMeta) -> Self {
        let (symptom, crashes) = status.examine(metadata).unzip();
        let (crashes, has_succeeded) = (crashes.unwrap_or(0), status.phase == "Succeeded");
        let is_unhealthy = symptom.as_ref().is_some_and(|it| it.severity != Severity::Restarted);
        let is_up = status.holds("Ready") && metadata.deletion_timestamp.is_none();
        let blocking = symptom.as_ref().filter(|it| it.severity == Severity::Blocked);
        Self {
            obstacle: blocking.map(|it| it.reason),
            // What a pod gets through on its way to the next crash is no progress.
            last_progress: status.last_step().filter(|_| has_succeeded || crashes == 0),
            symptom: symptom.map(Box::new),
            crashes,
            healthy_since: (has_succeeded || (is_up && !is_unhealthy))
                .then(|| status.ready_since().unwrap_or(Timestamp::MIN)),
        }
    }

    /// Takes over from what was known of the same pod. Returns the number of failures that are new.
    /// With no `now`, as for a pod that a list shows, the time at which its status says it became ready is used.
    pub(crate) fn follow(&mut self, before: &Self, now: Option<Timestamp>) -> u32 {
        let is_newly_blocked = self.obstacle.is_some() && self.obstacle != before.obstacle;
        let new_failures =
            self.crashes.saturating_sub(before.crashes).saturating_add(is_newly_blocked.into());
        self.crashes = self.crashes.max(before.crashes);
        // Between two attempts to pull an image, the status may show nothing.
        self.obstacle = self.obstacle.or(before.obstacle);
        let unbroken = before.healthy_since.filter(|_| new_failures == 0);
        self.healthy_since = self.healthy_since.map(|stated| unbroken.or(now).unwrap_or(stated));
        new_failures
    }

    pub(crate) fn healthy_since(&self) -> Option<Timestamp> {
        self.healthy_since
    }

    /// When the pod last finished an init container, became ready or succeeded.
    pub(crate) fn last_progress(&self) -> Option<Timestamp> {
        self.last_progress
    }

    pub(crate) fn is_unhealthy(&self) -> bool {
        self.symptom.as_ref().is_some_and(|symptom| symptom.severity != Severity::Restarted)
    }
}

impl FailureHistory {
    /// `None` for a pod that has no symptom.
    pub(crate) fn new(owner: Name, pod: &ObjectRef, health: &PodHealth) -> Option<Self> {
        Some(Self {
            owner,
            pod: pod.clone(),
            evidence: health.symptom.as_deref()?.clone(),
            owner_failure: None,
            log: None,
            count: 0,
            last_failure: Timestamp::MIN,
            is_over: false,
            reason_changes: 0,
            relapses: 0,
        })
    }

    /// Goes on from a count that is stored, which an earlier process may have reached.
    pub(crate) fn resume(&mut self, stored: u32) {
        self.count = self.count.max(stored);
    }

    pub(crate) fn add(
        &mut self,
        pod: &ObjectRef,
        health: &PodHealth,
        new_failures: u32,
        now: Timestamp,
    ) {
        let Some(symptom) = health.symptom.as_deref() else { return };
        let has_owner_failed = self.pod.uid == self.owner || self.owner_failure.is_some();
        if pod.uid == self.owner && self.pod.uid != self.owner && !self.is_over {
            self.owner_failure = Some(symptom.text.clone());
        } else if pod.uid == self.owner || !has_owner_failed || self.is_over {
            // A pod that fails because its owner has failed only adds to the count.
            self.reason_changes =
                self.reason_changes.saturating_add((symptom.reason != self.evidence.reason).into());
            (self.pod, self.evidence, self.owner_failure) = (pod.clone(), symptom.clone(), None);
            if pod.uid != self.owner && symptom.log.is_some() {
                self.log.clone_from(&symptom.log);
            }
        }
        self.relapses = MAX_RELAPSES.min(self.relapses + u32::from(self.is_over));
        (self.count, self.last_failure, self.is_over) =
            (self.count.saturating_add(new_failures), now, false);
    }

    /// The log lines that an owner which is a pod should hold in place of `stored`. A list shows
    /// failures in no order, so what it showed replaces nothing.
    pub(crate) fn newer_log(&self, stored: Option<&str>) -> Option<&str> {
        let is_news = stored.is_none() || self.last_failure > Timestamp::MIN;
        self.log.as_deref().filter(|&log| is_news && stored != Some(log))
    }

    /// Notes that a recovery from this many failures is stored.
    pub(crate) fn close(&mut self, count: u32) {
        self.is_over |= count >= self.count;
    }

    /// When something that began at `since` has lasted long enough to be believed.
    pub(crate) fn recovery_wait_end(history: Option<&Self>, since: Timestamp) -> Timestamp {
        let recovery_wait =
            FIRST_RECOVERY_WAIT * (1 << history.map_or(0, |history| history.relapses));
        since.checked_add(recovery_wait).unwrap_or(Timestamp::MAX)
    }
}
