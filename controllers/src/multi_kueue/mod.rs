//! The MultiKueue manager: has worker clusters run the Workloads that hold quota here.
//!
//! It is the controller of an admission check, and shares nothing with the cache. A job runs at most once at a time,
//! because of this order:
//!
//! 1. The Workload is annotated with the worker, before the job's copy is made there.
//! 2. The annotation is removed only when that copy has gone, and with it its pods, or when the worker is lost.
//! 3. No other worker is chosen, and the quota is kept, while the annotation is there.

mod clusters;
mod copies;
mod dispatch;
mod jobs;
mod objects;
mod offer;
mod original;
mod plan;
mod resume;
mod sets;
mod status;
mod worker;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexSet;
use jiff::Timestamp;
use sluice_crds::{AdmissionCheck, ClusterSource, MultiKueueCluster, MultiKueueConfig, Workload};
use sluice_engine::{Name, ObjectKey};

use self::jobs::JobKind;
use self::objects::{Object, Objects};
pub use self::plan::{Outgoing, Progress};
use self::worker::{Connection, Worker};
use crate::kinds::Config;
use crate::model::object::Kind;

const WORKLOAD: &Kind = Kind::of::<Workload>();
const CHECK: &Kind = Kind::of::<AdmissionCheck>();
const CONFIG: &Kind = Kind::of::<MultiKueueConfig>();
const CLUSTER: &Kind = Kind::of::<MultiKueueCluster>();

/// A cluster that is read and written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Site {
    Manager,
    Worker(Name),
}

/// What one reconcile is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Workload(ObjectKey),
    /// A job that has a Workload for each group.
    Set(&'static Kind, ObjectKey),
    Cluster(Name),
    Check(Name),
}

/// What the watches of one site report. After an interruption they start again from lists.
pub enum News {
    Changed(&'static Kind, String),
    Deleted(&'static Kind, String),
    Listed(&'static Kind),
    /// A kind of job cannot be listed, for this reason.
    Unserved(&'static Kind, String),
    /// Every kind has been listed, or is not served.
    Connected,
    /// With the reason and message for the cluster's condition, unless the next attempt may well succeed.
    Interrupted(Option<(&'static str, String)>),
}

pub struct Manager {
    config: Arc<Config>,
    /// The kinds of `multiKueue.externalFrameworks`.
    external: Vec<&'static Kind>,
    started: Timestamp,
    now: Timestamp,
    is_listed: bool,
    /// The setup, and the originals that may have copies.
    objects: Objects,
    /// The kinds of job that cannot be listed here. Their copies are left as they are.
    unserved: BTreeSet<&'static Kind>,
    workers: BTreeMap<Name, Worker>,
    /// When each worker whose MultiKueueCluster was deleted was last in reach.
    removed: HashMap<Name, Timestamp>,
    due: IndexSet<Subject>,
    deadlines: BTreeSet<(Timestamp, Subject)>,
}

impl Manager {
    pub fn new(config: Arc<Config>, external: Vec<&'static Kind>, now: Timestamp) -> Self {
        let (objects, unserved, workers, removed, due, deadlines) = Default::default();
        Self {
            config,
            external,
            started: now,
            now,
            is_listed: false,
            objects,
            unserved,
            workers,
            removed,
            due,
            deadlines,
        }
    }

    /// The kinds to watch, each with whether the site is of no use without it.
    pub fn kinds(&self, site: &Site) -> Vec<(&'static Kind, bool)> {
        let setup = [CHECK, CONFIG, CLUSTER].into_iter().filter(|_| *site == Site::Manager);
        let jobs = JobKind::all(self).map(|it| (it.api(), false));
        setup.chain([WORKLOAD]).map(|kind| (kind, true)).chain(jobs).collect()
    }

    /// Where each worker's credentials are. `None` until the manager's own cluster has been listed.
    pub fn sources(&self) -> Option<BTreeMap<Name, ClusterSource>> {
        let source = |it: Object| {
            let source = serde::Deserialize::deserialize(&it.json["spec"]["clusterSource"]);
            (it.reference.key.name, source.unwrap_or_default())
        };
        self.is_listed.then(|| self.objects.all(CLUSTER).map(source).collect())
    }

    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
        while self.deadline().is_some_and(|due| due <= now) {
            self.due.extend(self.deadlines.pop_first().map(|(_, subject)| subject));
        }
    }

    pub fn deadline(&self) -> Option<Timestamp> {
        self.deadlines.first().map(|(due, _)| *due)
    }

    /// Returns whether [`Self::sources`] may have changed.
    pub fn observe(&mut self, site: &Site, news: News) -> bool {
        match site {
            Site::Manager => return self.observe_own(news),
            Site::Worker(name) => self.observe_worker(name, news),
        }
        false
    }

    pub fn enqueue(&mut self, subject: Subject) {
        self.due.insert(subject);
    }

    /// The next subject that has changed, with the writes that it calls for.
    pub fn reconcile(&mut self) -> Option<(Subject, Vec<Outgoing>)> {
        let subject = if self.is_listed { self.due.pop()? } else { return None };
        let plan = match &subject {
            Subject::Workload(key) => dispatch::plan(self, key),
            Subject::Set(kind, key) => sets::plan(self, kind, key),
            Subject::Cluster(name) => clusters::cluster_status(self, name),
            Subject::Check(name) => clusters::check_status(self, name),
        };
        self.deadlines.extend(plan.wake_at.map(|due| (due, subject.clone())));
        Some((subject, plan.writes))
    }

    pub fn record_sent(&mut self, subject: &Subject, sent: &Outgoing) {
        if let (Subject::Workload(key), Site::Worker(name)) = (subject, &sent.site)
            && let Some(worker) = self.workers.get_mut(name)
        {
            worker.record_sent(key, &sent.write, self.now);
        }
    }

    /// The write was not stored. `is_lasting` says that the same write would be refused again.
    pub fn record_refusal(
        &mut self,
        subject: &Subject,
        sent: &Outgoing,
        why: &str,
        is_lasting: bool,
    ) {
        let Subject::Workload(key) = subject else { return };
        let has_changed = match &sent.site {
            Site::Manager => {
                is_lasting
                    && sent.write.is_status()
                    && self.objects.refuse_status(&sent.write.target)
            }
            Site::Worker(name) => self
                .workers
                .get_mut(name)
                .is_some_and(|it| it.record_refusal(key, &sent.write, why, is_lasting, self.now)),
        };
        self.due.extend(has_changed.then(|| subject.clone()));
    }

    fn observe_own(&mut self, news: News) -> bool {
        let (kind, text, exists) = match news {
            News::Changed(kind, text) => (kind, text, true),
            News::Deleted(kind, text) => (kind, text, false),
            News::Unserved(kind, _) => {
                self.unserved.insert(kind);
                return false;
            }
            News::Listed(kind) => {
                if self.unserved.remove(kind) {
                    self.enqueue_everything();
                }
                return false;
            }
            News::Connected => {
                self.is_listed = true;
                self.follow_setup();
                return true;
            }
            News::Interrupted(_) => {
                (self.is_listed, self.objects) = Default::default();
                return false;
            }
        };
        let Some(object) = Object::parse(kind, &text, self.now) else { return false };
        let key = object.reference.key.clone();
        let is_setup = [CHECK, CONFIG, CLUSTER].contains(&kind);
        let is_kept = exists
            && (is_setup
                || (kind == WORKLOAD && original::may_have_copies(&object))
                || JobKind::of(self, kind).is_some_and(|it| it.may_be_dispatched(&object)));
        let names = if kind == WORKLOAD { original::named_by(self, &object) } else { Vec::new() };
        let old = self.objects.set(object, is_kept.then(|| names.clone()));
        if is_setup {
            self.follow_setup();
        } else if is_kept || old.is_some() {
            if kind == WORKLOAD && !is_kept {
                self.workers.values_mut().for_each(|it| it.forget_refusal(&key));
            }
            for (kind, name) in names.into_iter().chain([(kind, key.name.clone())]) {
                if JobKind::of(self, kind).is_some_and(JobKind::has_groups) {
                    self.due.insert(Subject::Set(kind, key.sibling(&name)));
                }
            }
            self.due.extend(self.objects.workloads_around(kind, &key, old).map(Subject::Workload));
        }
        kind == CLUSTER
    }

    fn observe_worker(&mut self, name: &Name, news: News) {
        let Some(worker) = self.workers.get_mut(name) else { return };
        let Some(subjects) = worker.observe(news, self.now) else {
            return self.enqueue_everything();
        };
        for subject in subjects {
            if let Subject::Set(kind, key) = &subject {
                let groups = self.objects.keys_naming(kind, key);
                self.due.extend(groups.map(|(_, key)| Subject::Workload(key)));
            }
            self.due.insert(subject);
        }
    }

    fn follow_setup(&mut self) {
        if !self.is_listed {
            return;
        }
        let names = BTreeSet::from_iter(self.objects.keys(CLUSTER).map(|it| it.name.clone()));
        for (name, worker) in self.workers.extract_if(.., |name, _| !names.contains(name)) {
            self.removed.insert(name, worker.away_since.unwrap_or(self.now));
        }
        for name in names {
            let since = self.removed.remove(&name).unwrap_or(self.now);
            self.workers.entry(name).or_insert_with(|| Worker::new(since));
        }
        self.enqueue_everything();
    }

    fn enqueue_everything(&mut self) {
        let copied = self.workers.values().flat_map(Worker::workloads);
        self.due.extend(self.objects.keys(WORKLOAD).cloned().chain(copied).map(Subject::Workload));
        for kind in
            Vec::from_iter(JobKind::all(self).filter(|it| it.has_groups()).map(JobKind::api))
        {
            let copies = self.workers.values().flat_map(|it| it.objects.keys(kind));
            self.due.extend(copies.map(|key| Subject::Set(kind, key.clone())));
        }
        self.due.extend(self.objects.keys(CHECK).map(|it| Subject::Check(it.name.clone())));
        self.due.extend(self.workers.keys().cloned().map(Subject::Cluster));
    }

    fn setup(&self, kind: &'static Kind, name: &str) -> Option<Object> {
        self.objects.get(kind, &ObjectKey::new("", name))
    }

    fn connected(&self) -> impl Iterator<Item = (&Name, &Worker)> {
        self.workers.iter().filter(|(_, it)| it.connection == Connection::Connected)
    }

    /// The worker, if its copies of that kind can be seen. The error says since when they cannot.
    fn reach(&self, name: &str, kind: Option<&'static Kind>) -> Result<&Worker, Timestamp> {
        let worker = self.workers.get(name);
        let worker =
            worker.ok_or_else(|| self.removed.get(name).copied().unwrap_or(self.started))?;
        let unserved = kind.and_then(|it| worker.unserved.get(it)).map(|(since, _)| *since);
        match worker.away_since.or(unserved) {
            None => Ok(worker),
            // The condition remembers an outage that began before this process did.
            Some(since) if worker.has_only_failed() => {
                Err(clusters::inactive_since(self, name).map_or(since, |stored| stored.min(since)))
            }
            Some(since) => Err(since),
        }
    }
}
