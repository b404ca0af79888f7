//! A Job that is dispatched again goes on from where its last copy stopped.
//!
//! A create cannot carry a status. So the new copy first names a Workload that does not exist, which keeps it
//! suspended, then gets the original's counts, and only then the name of its Workload.

use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_engine::Urgency;

use super::copies::{annotation_field, is_copy_of};
use super::jobs::JobKind;
use super::objects::{Object, text};
use crate::model::Write;

const NO_WORKLOAD: &str = "none-until-resumed";

/// The fields of a Job's status that say what need not be done again.
pub(super) const COUNTS: [&str; 4] = ["succeeded", "failed", "completedIndexes", "failedIndexes"];

pub(super) fn is_needed(kind: JobKind<'_>, job: &Object) -> bool {
    kind.is_batch_job() && counts(job).next().is_some()
}

/// For the annotations of a copy that is about to be created.
pub(super) fn hold(annotations: &mut Value) {
    annotations[keys::RESUMES_UNDER] = annotations[keys::PREBUILT_WORKLOAD].take();
    annotations[keys::PREBUILT_WORKLOAD] = json!(NO_WORKLOAD);
}

pub(super) fn is_waiting(copy: &Object) -> bool {
    copy.annotation(keys::RESUMES_UNDER).is_some()
}

/// The next write for a copy that [waits](is_waiting).
pub(super) fn next_write(copy: &Object, original: &Object) -> Write {
    let (stored, mut wanted) = (copy.status(), copy.status());
    counts(original).for_each(|(field, count)| wanted[field] = count);
    if stored != wanted {
        return Write::status(copy.reference.clone(), &stored, &wanted, Urgency::Urgent);
    }
    let fields = [
        annotation_field(keys::PREBUILT_WORKLOAD, json!(copy.annotation(keys::RESUMES_UNDER))),
        annotation_field(keys::RESUMES_UNDER, Value::Null),
    ];
    Write::set(copy.reference.clone(), fields, Urgency::Urgent)
}

/// Gives the original what a copy that is about to be deleted has done since its status last came back.
/// The pods of a copy that is being deleted end for that reason alone, and do not count.
pub(super) fn save_counts(kind: JobKind<'_>, original: &Object, copy: &Object) -> Option<Write> {
    let (stored, theirs) = (original.status(), &copy.json["status"]);
    let mut wanted = stored.clone();
    for (count, indexes) in [("succeeded", "completedIndexes"), ("failed", "failedIndexes")] {
        if theirs[count].as_i64() > stored[count].as_i64().or(Some(0)) {
            (wanted[count], wanted[indexes]) = (theirs[count].clone(), theirs[indexes].clone());
        }
    }
    let is_due = kind.is_batch_job()
        && is_copy_of(copy, original)
        && !(copy.is_deleting() || original.is_deleting() || original.is_status_refused);
    (is_due && wanted != stored)
        .then(|| Write::status(original.reference.clone(), &stored, &wanted, Urgency::Urgent))
}

/// The Job controller counts an Indexed Job's successes from its indexes, and may not lower what is stored.
fn counts(job: &Object) -> impl Iterator<Item = (&'static str, Value)> {
    let status = &job.json["status"];
    let is_indexed = job.json["spec"]["completionMode"] == "Indexed";
    let value = move |field| match field {
        "succeeded" if is_indexed => json!(count_indexes(text(&status["completedIndexes"]))),
        _ => status[field].clone(),
    };
    let all = COUNTS.into_iter().map(move |field| (field, value(field)));
    all.filter(|(_, it)| !it.is_null() && *it != 0 && *it != "")
}

/// For a list such as `1,3-5`.
fn count_indexes(list: &str) -> u64 {
    let length = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(u64::from(last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?) + 1)
    };
    list.split(',').filter_map(length).sum()
}

#[cfg(test)]
mod tests {
    #[test]
    fn indexes_are_counted_one_by_one_and_in_ranges() {
        assert_eq!(["", "0", "1,3-5,7", "5-3"].map(super::count_indexes), [0, 1, 5, 0]);
    }
}
