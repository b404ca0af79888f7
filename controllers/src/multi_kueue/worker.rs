//! What is known of one worker cluster.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use sluice_engine::{ObjectKey, after};

use super::copies::{self, Copies};
use super::objects::{Key, Object, Objects};
use super::{News, Subject, WORKLOAD, resume};
use crate::model::Write;
use crate::model::object::Kind;

/// An API server stores no request later than this after it was sent.
const LONGEST_REQUEST: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE_FOR_WORKLOAD: Duration = Duration::from_secs(30);
/// Each attempt at a job takes an admission on the worker, which may preempt others.
const LONGEST_PAUSE_FOR_JOB: Duration = Duration::from_mins(10);

#[derive(PartialEq)]
pub(super) enum Connection {
    Connecting,
    Connected,
    Failed(&'static str, String),
}

pub(super) struct Worker {
    pub(super) connection: Connection,
    /// Absent while it is connected.
    pub(super) away_since: Option<Timestamp>,
    has_connected: bool,
    /// The kinds that cannot be listed, since when, and why.
    pub(super) unserved: HashMap<&'static Kind, (Timestamp, String)>,
    /// Only copies.
    pub(super) objects: Objects,
    /// By Workload: each create of a job that may yet show in the watch, with the latest time for that.
    creates: HashMap<ObjectKey, Vec<(Key, Timestamp)>>,
    /// By Workload.
    refusals: HashMap<ObjectKey, Refusal>,
    /// The Workloads for whose Jobs it takes no earlier counts.
    refused_counts: HashSet<ObjectKey>,
}

/// A copy could not be created.
pub(super) struct Refusal {
    pub(super) why: String,
    pub(super) is_of_job: bool,
    pub(super) retry_at: Timestamp,
    pause: Duration,
}

impl Worker {
    pub(super) fn new(away_since: Timestamp) -> Self {
        let (unserved, objects, creates, refusals, refused_counts) = Default::default();
        let (connection, away_since) = (Connection::Connecting, Some(away_since));
        Self {
            connection,
            away_since,
            has_connected: false,
            unserved,
            objects,
            creates,
            refusals,
            refused_counts,
        }
    }

    /// Returns what the news concerns, or `None` for all.
    pub(super) fn observe(&mut self, news: News, now: Timestamp) -> Option<Vec<Subject>> {
        let has_changed = match news {
            News::Changed(kind, text) => return Some(self.set(kind, &text, true, now)),
            News::Deleted(kind, text) => return Some(self.set(kind, &text, false, now)),
            News::Listed(kind) => self.unserved.remove(kind).is_some(),
            News::Unserved(kind, why) => {
                let is_new = !self.unserved.contains_key(kind);
                self.unserved.entry(kind).or_insert((now, why));
                is_new
            }
            News::Connected => {
                (self.connection, self.away_since, self.has_connected) =
                    (Connection::Connected, None, true);
                true
            }
            News::Interrupted(failure) => {
                self.objects = Objects::default();
                self.away_since.get_or_insert(now);
                let new = failure.map_or(Connection::Connecting, |(reason, why)| {
                    Connection::Failed(reason, why)
                });
                std::mem::replace(&mut self.connection, new) != self.connection
            }
        };
        (!has_changed).then(Vec::new)
    }

    fn set(
        &mut self,
        kind: &'static Kind,
        text: &str,
        exists: bool,
        now: Timestamp,
    ) -> Vec<Subject> {
        let Some(object) = Object::parse(kind, text, now) else { return Vec::new() };
        let key = object.reference.key.clone();
        let workload = if kind == WORKLOAD { None } else { copies::workload_named_by(&object) };
        if kind != WORKLOAD {
            // A set names no Workload, and any of its groups may have created it.
            let creators = match &workload {
                Some(name) => vec![key.sibling(name)],
                None => self.creates.keys().cloned().collect(),
            };
            creators.iter().for_each(|it| self.record_seen(it, &(kind, key.clone())));
        } else if self.refusals.get(&key).is_some_and(|it| !it.is_of_job) {
            self.refusals.remove(&key);
        }
        // The status of a set changes with each of its pods, and concerns none of its many groups.
        let spec_of =
            |it: &Object| (it.reference.uid.clone(), copies::generation(it), it.is_deleting());
        let is_new_set = kind != WORKLOAD
            && workload.is_none()
            && (!exists
                || self.objects.get(kind, &key).as_ref().map(spec_of) != Some(spec_of(&object)));
        let names = Vec::from_iter(workload.map(|name| (WORKLOAD, name)));
        let old = self.objects.set(object, exists.then_some(names));
        let workloads = self.objects.workloads_around(kind, &key, old).map(Subject::Workload);
        workloads.chain(is_new_set.then_some(Subject::Set(kind, key))).collect()
    }

    fn record_seen(&mut self, workload: &ObjectKey, job: &Key) {
        let Some(creates) = self.creates.get_mut(workload) else { return };
        creates.retain(|(created, _)| created != job);
        if creates.is_empty() {
            self.creates.remove(workload);
            self.refusals.remove(workload);
        }
    }

    pub(super) fn has_only_failed(&self) -> bool {
        !self.has_connected && matches!(self.connection, Connection::Failed(..))
    }

    pub(super) fn workloads(&self) -> impl Iterator<Item = ObjectKey> {
        self.objects.keys(WORKLOAD).chain(self.objects.named_workloads()).cloned()
    }

    pub(super) fn copies(&self, workload: &ObjectKey) -> Copies {
        Copies {
            workload: self.objects.get(WORKLOAD, workload),
            jobs: self.objects.naming(WORKLOAD, workload).collect(),
        }
    }

    /// Until when a job of the Workload may appear that the watch has yet to show.
    pub(super) fn may_get_job_until(&self, workload: &ObjectKey) -> Option<Timestamp> {
        self.creates.get(workload)?.iter().map(|(_, until)| *until).max()
    }

    pub(super) fn refusal(&self, workload: &ObjectKey) -> Option<&Refusal> {
        self.refusals.get(workload)
    }

    pub(super) fn forget_refusal(&mut self, workload: &ObjectKey) {
        self.refusals.remove(workload);
        self.refused_counts.remove(workload);
    }

    pub(super) fn takes_counts_for(&self, workload: &ObjectKey) -> bool {
        !self.refused_counts.contains(workload)
    }

    pub(super) fn record_sent(&mut self, workload: &ObjectKey, write: &Write, now: Timestamp) {
        if write.is_create() && write.target.kind != WORKLOAD {
            self.creates.retain(|_, all| all.iter().any(|(_, until)| *until > now));
            let create =
                ((write.target.kind, write.target.key.clone()), after(now, LONGEST_REQUEST));
            self.creates.entry(workload.clone()).or_default().push(create);
        }
    }

    /// Returns whether anything follows from it. A conflict may be with the manager's own earlier attempt.
    pub(super) fn record_refusal(
        &mut self,
        workload: &ObjectKey,
        write: &Write,
        why: &str,
        is_lasting: bool,
        now: Timestamp,
    ) -> bool {
        let (target, is_of_job) = (&write.target, write.target.kind != WORKLOAD);
        if !write.is_create() {
            let copy = self.objects.get(target.kind, &target.key).filter(|_| is_lasting);
            return copy.is_some_and(|it| resume::is_waiting(&it))
                && self.refused_counts.insert(workload.clone());
        }
        let mut is_in_doubt = false;
        if let Some(creates) = self.creates.get_mut(workload).filter(|_| is_of_job) {
            creates.iter().rposition(|(job, _)| job.1 == target.key).map(|at| creates.remove(at));
            is_in_doubt = creates.iter().any(|(job, until)| job.1 == target.key && *until > now);
        }
        if is_in_doubt || self.objects.get(target.kind, &target.key).is_some() {
            return false;
        }
        let longest = if is_of_job { LONGEST_PAUSE_FOR_JOB } else { LONGEST_PAUSE_FOR_WORKLOAD };
        let pause = match self.refusals.get(workload) {
            Some(last) if last.retry_at > now => last.pause,
            Some(last) => longest.min(last.pause * 2),
            None => FIRST_PAUSE,
        };
        let why = format!("cannot create {target}: {why}");
        self.refusals.insert(
            workload.clone(),
            Refusal { why, is_of_job, retry_at: after(now, pause), pause },
        );
        true
    }
}
