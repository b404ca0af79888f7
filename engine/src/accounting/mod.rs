//! Resource-seconds by queue, namespace, submitter, flavor and day.
//!
//! Every replica logs what is held. A queue's newest UsageRecord says until when its use is stored, and a write adds
//! the log from that time on, conditional on the record's version. So a write can be repeated, or left to another
//! replica, and counts nothing twice.

mod log;
mod record;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use by_address::ByAddress;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use sluice_crds::{Quantity, UsageRecord, UsageRecordSpec};

use self::log::{Interval, LONGEST_PERIOD, Line, LineKey};
use self::record::{DayTotal, Stored};
use crate::model::{Account, DAY, Identity, Name, Names, Pool, Usage, bounded};

const WRITE_INTERVAL: i64 = 60;
const RETENTION: i64 = 400 * DAY;
/// A time that is further ahead than this is taken for an edit or for a clock that was wrong, and is not waited for.
const MAX_SKEW: i64 = DAY;

#[derive(Clone, Debug, Default)]
pub(crate) struct Accounting {
    now: i64,
    mode: Option<Counting>,
    queues: HashMap<Name, QueueAccount>,
    records: HashMap<Name, Stored>,
    by_until: BTreeSet<(i64, Name)>,
    /// By the API server's clock, which retention goes by too.
    last_created: i64,
    timers: BTreeSet<(i64, Name)>,
    /// The end of an inherited log.
    logged_until: Option<i64>,
    names: Pool<str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Counting {
    ForBudgets,
    /// For budgets, and to be written.
    ForRecords,
}

/// The log of an engine that has been dropped, for the next engine of the same process.
#[derive(Debug, Default)]
pub struct UnrecordedUsage(Option<(i64, Vec<(Name, Lines)>)>);

type Lines = HashMap<LineKey, Line>;

#[derive(Clone, Debug, Default)]
struct QueueAccount {
    lines: Lines,
    /// It never goes back, so use whose record was deleted is not written again.
    recorded_until: Option<i64>,
    newest: Option<UsageRecord>,
    /// By the name of the record, for those of the last month.
    totals: HashMap<Name, Vec<DayTotal>>,
    timer: Option<i64>,
    is_write_due: bool,
    /// By flavor and resource, since counting began and up to each line's last change.
    counted: BTreeMap<(Name, Name), f64>,
}

/// Whose a reservation is.
#[derive(Clone, Copy)]
pub(crate) struct Holder<'a> {
    pub(crate) queue: &'a Name,
    pub(crate) namespace: &'a Name,
    pub(crate) who: &'a Arc<Identity>,
}

impl Accounting {
    pub(crate) fn set_time(&mut self, now: Timestamp) {
        let before = std::mem::replace(&mut self.now, now.as_second());
        if self.now < before - MAX_SKEW {
            for name in Vec::from_iter(self.queues.keys().cloned()) {
                self.queues.entry(name.clone()).and_modify(|it| it.go_back_to(self.now));
                self.plan_write(&name);
            }
        }
    }

    /// Returns false if counting has begun already.
    pub(crate) fn begin(&mut self, mode: Counting) -> bool {
        self.mode.replace(mode).is_none()
    }

    /// Counts a reservation from now on (`sign` 1), or no longer (`sign` -1).
    pub(crate) fn charge(&mut self, holder: Holder<'_>, usage: &Usage, names: &Names, sign: i32) {
        let Some(mode) = self.mode else { return };
        let queue = self.queues.entry(holder.queue.clone()).or_default();
        for (key, amount) in holder.lines(usage, names) {
            let (pair, line) =
                ((key.flavor.clone(), key.resource.clone()), queue.lines.entry(key).or_default());
            let seconds = line.change(&pair.1, amount * i128::from(sign), self.now);
            *queue.counted.entry(pair).or_default() += seconds;
            if mode == Counting::ForBudgets && sign < 0 {
                line.forget_before(self.now - LONGEST_PERIOD);
            }
        }
        if queue.timer.is_none() {
            self.plan_write(holder.queue);
        }
    }

    /// Counts what was held before counting began, as far as no record or inherited log has it.
    pub(crate) fn add_past(
        &mut self,
        holder: Holder<'_>,
        usage: &Usage,
        names: &Names,
        times: (Timestamp, Option<Timestamp>),
    ) {
        let queue = self.queues.entry(holder.queue.clone()).or_default();
        let known = [queue.recorded_until, self.logged_until, Some(self.now - RETENTION)];
        let from = known.into_iter().flatten().fold(times.0.as_second(), i64::max);
        let to = times.1.map_or(self.now, |it| it.as_second().min(self.now));
        for (key, amount) in holder.lines(usage, names).filter(|_| from < to) {
            let rate = Quantity::from_amount(&key.resource, amount).to_f64();
            queue.lines.entry(key).or_default().add_past(Interval { from, to, rate });
        }
    }

    pub(crate) fn queue_of(&self, record: &str) -> Option<&str> {
        Some(&self.records.get(record)?.queue)
    }

    pub(crate) fn set_record(&mut self, name: &str, record: Option<UsageRecord>) {
        if let Some((name, old)) = self.records.remove_entry(name) {
            let queue = self.queues.entry(old.queue).or_default();
            queue.totals.remove(&name);
            queue.newest.take_if(|it| it.metadata.name.as_deref() == Some(&name));
            self.by_until.remove(&(old.until, name));
        }
        let Some(mut record) = record else { return };
        let (name, UsageRecord { metadata, spec }) = (Name::from(name), &record);
        let created = metadata.creation_timestamp.as_ref().map_or(0, |it| it.0.as_second());
        let until = spec.until.as_ref().map_or(created, |it| it.0.as_second());
        let until = if until > self.now + MAX_SKEW { self.now } else { until };
        let [uid, version] = [&metadata.uid, &metadata.resource_version]
            .map(|it| it.as_deref().unwrap_or_default().into());
        let stored = Stored {
            queue: self.names.share(spec.cluster_queue.as_str().into()),
            uid,
            version,
            until,
        };
        let queue = self.queues.entry(stored.queue.clone()).or_default();
        let totals = record::day_totals(spec, self.now - LONGEST_PERIOD, &mut self.names);
        queue.totals.retain(|_, all| all.iter().any(|it| it.day >= self.now - LONGEST_PERIOD));
        queue.totals.extend((!totals.is_empty()).then(|| (name.clone(), totals)));
        if Some(until) > queue.recorded_until {
            (queue.recorded_until, queue.is_write_due) = (Some(until), false);
            queue.lines.retain(|_, line| line.forget_before(until));
        }
        if queue.newest.as_ref().is_none_or(|it| record::sequence(it) < record::sequence(&record)) {
            record.metadata = stored.metadata(&name);
            queue.newest = Some(record);
        }
        self.last_created = self.last_created.max(created);
        self.by_until.insert((until, name.clone()));
        self.plan_write(&stored.queue);
        self.records.insert(name, stored);
    }

    /// The resource-seconds of an account, or else of the whole queue, since a midnight.
    pub(crate) fn used(
        &self,
        queue: &str,
        account: Option<&Account>,
        resource: &str,
        since: Timestamp,
    ) -> f64 {
        let Some(queue) = self.queues.get(queue) else { return 0.0 };
        let is_counted = |stored: &Account| match (account, stored) {
            (None, Account::User(_)) => true,
            (Some(Account::User(ours)), Account::User(it))
            | (Some(Account::Group(ours)), Account::Group(it)) => bounded(ours) == &**it,
            _ => false,
        };
        let stored = queue.totals.values().flatten();
        let stored = stored.filter(|it| {
            (since.as_second()..=self.now).contains(&it.day)
                && *it.resource == *resource
                && is_counted(&it.account)
        });
        let from = queue.recorded_until.into_iter().fold(since.as_second(), i64::max);
        let lines = queue.lines.iter().filter(|(key, _)| {
            *key.resource == *resource && account.is_none_or(|it| key.who.accounts.contains(it))
        });
        let logged = lines
            .flat_map(|(_, line)| line.intervals(self.now))
            .map(|it| it.within(from, self.now));
        stored.map(|it| it.seconds).chain(logged).fold(0.0, |sum, seconds| sum + seconds)
    }

    /// The resource-seconds of a queue since counting began, by flavor and resource.
    pub(crate) fn counted(&self, queue: &str) -> BTreeMap<(Name, Name), f64> {
        let Some(queue) = self.queues.get(queue) else { return BTreeMap::new() };
        let mut all = queue.counted.clone();
        for (key, line) in queue.lines.iter().filter(|(_, line)| line.is_open()) {
            *all.entry((key.flavor.clone(), key.resource.clone())).or_default() +=
                line.current(self.now).within(i64::MIN, self.now);
        }
        all
    }

    /// The record to store, if one is due. It has a version unless it is to be created.
    pub(crate) fn update(&self, name: &str) -> Option<UsageRecord> {
        let queue = self.queues.get(name).filter(|it| it.is_write_due)?;
        let (from, mut to) = (queue.unrecorded_since(self.now)?, self.now);
        let mut spec = loop {
            match record::rows(&queue.lines, from, to, to - from <= DAY) {
                Some(spec) => break Some(spec).filter(|it| !it.users.is_empty())?,
                None => to = from.midpoint(to),
            }
        };
        let mut record = match &queue.newest {
            Some(newest) if record::takes_more(&newest.spec) => {
                spec = record::merged(&newest.spec, &spec);
                UsageRecord { metadata: newest.metadata.clone(), ..UsageRecord::default() }
            }
            newest => {
                let first = newest.as_ref().map_or(0, |it| u64::from(record::sequence(it)) + 1);
                let mut names =
                    (first..u64::MAX).map(|sequence| record::record_name(name, sequence));
                UsageRecord::new(
                    &names.find(|it| !self.records.contains_key(&**it))?,
                    UsageRecordSpec::default(),
                )
            }
        };
        let until = Some(Time(Timestamp::from_second(to).ok()?));
        record.spec = UsageRecordSpec { cluster_queue: name.into(), until, ..spec };
        Some(record)
    }

    /// The oldest record, with no spec, if it is to be deleted.
    pub(crate) fn expired(&self) -> Option<UsageRecord> {
        let (_, name) = self
            .by_until
            .first()
            .filter(|(until, _)| *until < self.now.min(self.last_created) - RETENTION)?;
        Some(UsageRecord {
            metadata: self.records.get(name)?.metadata(name),
            ..UsageRecord::default()
        })
    }

    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.timers.first()?.0).ok()
    }

    /// The next queue whose write is due. It comes up again each minute, until the write is seen.
    pub(crate) fn take_due(&mut self) -> Option<Name> {
        let (_, name) = self.timers.first().filter(|(due, _)| *due <= self.now)?.clone();
        self.queues.get_mut(&name)?.is_write_due = true;
        self.set_timer(&name, Some(self.now + WRITE_INTERVAL));
        Some(name)
    }

    /// For a new leader. Work that has ended may be known to this process alone, so that is written at once.
    pub(crate) fn hurry(&mut self) {
        let has_ended = |it: &QueueAccount| it.lines.values().any(Line::has_past);
        for name in Vec::from_iter(
            self.queues
                .iter()
                .filter(|(_, it)| it.timer.is_some() && has_ended(it))
                .map(|(name, _)| name.clone()),
        ) {
            self.set_timer(&name, Some(self.now));
        }
    }

    pub(crate) fn take_unrecorded(&mut self) -> UnrecordedUsage {
        let until = self.mode.map(|_| self.now).or(self.logged_until);
        let close = |(name, mut queue): (Name, QueueAccount)| {
            queue.lines.values_mut().for_each(|line| line.close(self.now));
            (name, queue.lines)
        };
        UnrecordedUsage(until.map(|until| (until, self.queues.drain().map(close).collect())))
    }

    pub(crate) fn inherit(&mut self, UnrecordedUsage(log): UnrecordedUsage) {
        let Some((until, queues)) = log else { return };
        self.logged_until = Some(until);
        queues
            .into_iter()
            .for_each(|(name, lines)| self.queues.entry(name).or_default().lines = lines);
    }

    pub(crate) fn plan_writes(&mut self) {
        Vec::from_iter(self.queues.keys().cloned()).iter().for_each(|name| self.plan_write(name));
    }

    fn plan_write(&mut self, name: &Name) {
        let queue = self.queues.get(name).filter(|_| self.mode == Some(Counting::ForRecords));
        let since = queue.and_then(|it| it.unrecorded_since(self.now));
        self.set_timer(name, since.map(|it| it + WRITE_INTERVAL));
    }

    fn set_timer(&mut self, name: &Name, due: Option<i64>) {
        let Some(queue) = self.queues.get_mut(name) else { return };
        if let Some(old) = std::mem::replace(&mut queue.timer, due) {
            self.timers.remove(&(old, name.clone()));
        }
        self.timers.extend(due.map(|due| (due, name.clone())));
    }
}

impl QueueAccount {
    fn unrecorded_since(&self, now: i64) -> Option<i64> {
        let until = self.recorded_until.unwrap_or(i64::MIN);
        let of_line = |line: &Line| {
            let open = line.is_open().then(|| line.current(now));
            line.intervals(now)
                .filter(|it| it.to > until)
                .chain(open)
                .map(|it| it.from.max(until))
                .min()
        };
        self.lines.values().filter_map(of_line).min()
    }

    fn go_back_to(&mut self, now: i64) {
        self.recorded_until = self.recorded_until.min(Some(now));
        self.lines.retain(|_, line| line.restart(now));
    }
}

impl Holder<'_> {
    fn lines(self, usage: &Usage, names: &Names) -> impl Iterator<Item = (LineKey, i128)> {
        usage.iter().filter(|(_, amount)| *amount > 0).map(move |(pair, amount)| {
            let (flavor, resource) = (
                names.flavors.name(pair.flavor).clone(),
                names.resources.name(pair.resource).clone(),
            );
            (
                LineKey {
                    namespace: self.namespace.clone(),
                    who: ByAddress(self.who.clone()),
                    flavor,
                    resource,
                },
                amount,
            )
        })
    }
}
