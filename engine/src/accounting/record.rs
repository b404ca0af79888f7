//! What goes into a UsageRecord, and what is kept of one that is stored.

use std::collections::{BTreeMap, HashMap};

use jiff::civil::Date;
use kube::core::ObjectMeta;
use serde::Serialize;
use sluice_crds::{GroupUsage, ResourceSeconds, UsageRecord, UsageRecordSpec, UserUsage};

use super::log::{Interval, Line, LineKey, by_day};
use crate::model::{Account, Name, Pool, bounded, date_of, midnight};

/// A record of this size gets no more. With one write on top it is still below etcd's limit.
const FULL_BYTES: usize = 512 << 10;
const MAX_WRITE_BYTES: usize = 384 << 10;
/// Stands for the namespaces and users that did not fit into one write.
const OTHERS: &str = "(others)";

#[derive(Clone, Debug)]
pub(super) struct Stored {
    pub(super) queue: Name,
    pub(super) uid: Name,
    pub(super) version: Name,
    pub(super) until: i64,
}

/// What budgets read of a record.
#[derive(Clone, Debug)]
pub(super) struct DayTotal {
    pub(super) account: Account,
    pub(super) resource: Name,
    /// The second at which the day begins.
    pub(super) day: i64,
    pub(super) seconds: f64,
}

impl Stored {
    pub(super) fn metadata(&self, name: &str) -> ObjectMeta {
        let [name, uid, resource_version] =
            [name, &self.uid, &self.version].map(|it| Some(it.to_owned()));
        ObjectMeta { name, uid, resource_version, ..ObjectMeta::default() }
    }
}

pub(super) fn day_totals(
    spec: &UsageRecordSpec,
    since: i64,
    names: &mut Pool<str>,
) -> Vec<DayTotal> {
    let users =
        spec.users.iter().map(|it| (&it.day, Account::User as fn(_) -> _, &it.user, &it.seconds));
    let groups = spec
        .groups
        .iter()
        .map(|it| (&it.day, Account::Group as fn(_) -> _, &it.group, &it.seconds));
    let mut totals = Vec::new();
    for (day, account, name, amounts) in users.chain(groups) {
        let day = day.parse::<Date>().ok().map(|it| midnight(it).as_second());
        let Some(day) = day.filter(|day| *day >= since) else { continue };
        for (resource, seconds) in amounts {
            let [name, resource] = [name, resource].map(|it| names.share(it.as_str().into()));
            totals.push(DayTotal {
                account: account(name),
                resource,
                day,
                seconds: seconds.max(0.0),
            });
        }
    }
    totals.shrink_to_fit();
    totals
}

/// The number after the last dot of a record's name.
pub(super) fn sequence(record: &UsageRecord) -> u32 {
    let name = record.metadata.name.as_deref().unwrap_or_default();
    name.rsplit_once('.').and_then(|(_, it)| it.parse().ok()).unwrap_or(0)
}

pub(super) fn record_name(queue: &str, sequence: u64) -> String {
    format!(
        "{}.{sequence:04}",
        queue[..queue.floor_char_boundary(240)].trim_end_matches(['.', '-'])
    )
}

/// Goes by the record alone. So two writers that have seen the same version write to the same object, and one fails.
pub(super) fn takes_more(spec: &UsageRecordSpec) -> bool {
    let last_day = spec.until.as_ref().map(|it| date_of(it.0.as_second()).to_string());
    spec.users.iter().all(|row| Some(&row.day) == last_day.as_ref()) && size(spec) < FULL_BYTES
}

/// The rows for a span of time. `None` if they are too many, and `must_fit` is not set.
pub(super) fn rows(
    lines: &HashMap<LineKey, Line>,
    from: i64,
    to: i64,
    must_fit: bool,
) -> Option<UsageRecordSpec> {
    let mut rows = Rows::default();
    for (key, line) in lines {
        let clipped = line.intervals(to).map(|it| Interval {
            from: it.from.max(from),
            to: it.to.min(to),
            ..it
        });
        let mut days = BTreeMap::<_, f64>::new();
        clipped
            .flat_map(by_day)
            .for_each(|it| *days.entry(date_of(it.from)).or_default() += it.within(from, to));
        for (day, seconds) in days {
            let (day, seconds) = (day.to_string(), [(key.resource.to_string(), seconds)].into());
            let user = [&*day, &key.namespace, bounded(&key.who.submitter.user), &key.flavor];
            add(rows.users.entry(user.map(str::to_owned)).or_default(), &seconds);
            for account in &key.who.accounts {
                if let Account::Group(group) = account {
                    add(
                        rows.groups.entry([day.clone(), bounded(group).into()]).or_default(),
                        &seconds,
                    );
                }
            }
        }
    }
    let mut spec = rows.into_spec();
    while size(&spec) > MAX_WRITE_BYTES {
        must_fit.then_some(())?;
        if !fold_smaller_half(&mut spec) {
            break;
        }
    }
    Some(spec)
}

/// The rows of both.
pub(super) fn merged(ours: &UsageRecordSpec, theirs: &UsageRecordSpec) -> UsageRecordSpec {
    let mut rows = Rows::default();
    for spec in [ours, theirs] {
        for UserUsage { day, namespace, user, flavor, seconds } in &spec.users {
            add(
                rows.users.entry([day, namespace, user, flavor].map(String::clone)).or_default(),
                seconds,
            );
        }
        for GroupUsage { day, group, seconds } in &spec.groups {
            add(rows.groups.entry([day, group].map(String::clone)).or_default(), seconds);
        }
    }
    rows.into_spec()
}

/// Drops the smaller groups, or adds the smaller users up, whichever list is longer. Returns whether any row went.
fn fold_smaller_half(spec: &mut UsageRecordSpec) -> bool {
    let largest_first = |a: &ResourceSeconds, b: &ResourceSeconds| {
        b.values().sum::<f64>().total_cmp(&a.values().sum())
    };
    let before = spec.users.len() + spec.groups.len();
    if size(&spec.groups) > size(&spec.users) {
        spec.groups.sort_by(|a, b| largest_first(&a.seconds, &b.seconds));
        spec.groups.truncate(spec.groups.len() / 2);
    } else {
        spec.users.sort_by(|a, b| largest_first(&a.seconds, &b.seconds));
        let half = spec.users.len() / 2;
        spec.users[half..]
            .iter_mut()
            .for_each(|it| (it.namespace, it.user) = (OTHERS.into(), OTHERS.into()));
        *spec = merged(spec, &UsageRecordSpec::default());
    }
    spec.users.len() + spec.groups.len() < before
}

#[derive(Default)]
struct Rows {
    users: BTreeMap<[String; 4], ResourceSeconds>,
    groups: BTreeMap<[String; 2], ResourceSeconds>,
}

impl Rows {
    fn into_spec(self) -> UsageRecordSpec {
        let user = |([day, namespace, user, flavor], seconds): ([String; 4], _)| UserUsage {
            day,
            namespace,
            user,
            flavor,
            seconds,
        };
        let group = |([day, group], seconds): ([String; 2], _)| GroupUsage { day, group, seconds };
        let (users, groups) =
            (self.users.into_iter().map(user), self.groups.into_iter().map(group));
        UsageRecordSpec {
            users: users.collect(),
            groups: groups.collect(),
            ..UsageRecordSpec::default()
        }
    }
}

/// Rounded to thousandths, so that the digits do not grow with each sum.
fn add(total: &mut ResourceSeconds, more: &ResourceSeconds) {
    for (resource, seconds) in more {
        let sum = total.entry(resource.clone()).or_default();
        *sum = (((*sum + seconds) * 1e3).round() / 1e3).min(f64::MAX);
    }
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |it| it.len())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use by_address::ByAddress;
    use sluice_crds::Submitter;

    use super::*;
    use crate::model::Identity;

    #[test]
    fn any_number_of_users_fits_a_record_and_the_total_is_kept() {
        let line = |n: i32| {
            let submitter = Submitter {
                user: format!("{n}{}", "x".repeat(500)),
                groups: vec![format!("group-{n}")],
            };
            let who = ByAddress(Arc::new(Identity::of(Some(submitter), "team")));
            let mut line = Line::default();
            line.add_past(Interval { from: 0, to: 60, rate: n.into() });
            (
                LineKey {
                    namespace: "team".into(),
                    who,
                    flavor: "a100".into(),
                    resource: "gpu".into(),
                },
                line,
            )
        };
        let lines = (1..=4000).map(line).collect();
        assert!(rows(&lines, 0, 60, false).is_none());
        let spec = rows(&lines, 0, 60, true).unwrap();
        assert!(size(&spec) <= MAX_WRITE_BYTES);
        assert_eq!(
            spec.users.iter().map(|it| it.seconds["gpu"]).sum::<f64>(),
            60.0 * 4000.0 * 4001.0 / 2.0
        );
        assert!(
            ["4000x", OTHERS]
                .iter()
                .all(|name| spec.users.iter().any(|it| it.user.starts_with(name)))
        );
    }
}
