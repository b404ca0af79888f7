//! How far a Job has got.

use k8s_openapi::api::batch::v1::JobStatus;
use serde_json::Value;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    ready: i32,
    /// Pods that have not ended, terminating ones aside.
    active: i32,
    pub(super) terminating: i32,
    /// Pods that succeeded, including those that the Job controller has yet to count.
    succeeded: i32,
    /// Indexes that have used up their retries.
    failed_indexes: i32,
    /// Completions that need no pod any more.
    done: i32,
    completions: Option<i32>,
}

impl Progress {
    pub(super) fn new(spec: &Value, status: &JobStatus) -> Self {
        let counted = status.succeeded.unwrap_or(0);
        let uncounted = status.uncounted_terminated_pods.as_ref();
        let uncounted = uncounted.and_then(|pods| pods.succeeded.as_ref()).map_or(0, Vec::len);
        let completions = spec["completions"].as_i64().and_then(|it| i32::try_from(it).ok());
        let limit = completions.filter(|_| spec["completionMode"] == "Indexed");
        let indexes = |list: &Option<String>| Some(count_below(list.as_ref()?, limit?));
        let failed_indexes = indexes(&status.failed_indexes).unwrap_or(0);
        // Kubernetes never lists an index as both completed and failed.
        let completed_indexes = indexes(&status.completed_indexes).unwrap_or(0);
        let done = limit.map_or(counted, |_| completed_indexes.saturating_add(failed_indexes));
        Self {
            ready: status.ready.unwrap_or(0),
            active: status.active.unwrap_or(0),
            terminating: status.terminating.unwrap_or(0),
            succeeded: counted.saturating_add(uncounted.try_into().unwrap_or(i32::MAX)),
            failed_indexes,
            done,
            completions,
        }
    }

    /// Whether `count` pods are ready or have succeeded, less those that will never be made again.
    pub(super) fn is_ready(&self, count: i32) -> bool {
        self.ready.saturating_add(self.succeeded) >= count
            || (self.ready >= self.active && self.ready >= self.needed(count))
    }

    /// Whether a Job that runs `count` pods at a time has fewer than it needs.
    pub(super) fn is_short(&self, count: i32) -> bool {
        self.active.saturating_add(self.terminating) < self.needed(count)
    }

    /// How many pods the Job controller keeps up. With no `completions`, it makes none after a success.
    fn needed(&self, count: i32) -> i32 {
        match self.completions {
            Some(all) => {
                count.min(all.saturating_sub(self.succeeded).saturating_sub(self.failed_indexes))
            }
            None if self.succeeded > 0 => 0,
            None => count,
        }
    }

    /// How many of its Workload's `count` pods the Job will never need again. Completions that follow
    /// a partial admission go back to `count` at the next stop, so they are taken to be that.
    pub(super) fn reclaimable(&self, count: i32, completions_follow: bool) -> i32 {
        let completions = self.completions.filter(|_| !completions_follow).unwrap_or(count);
        let remaining = completions.saturating_sub(self.done).max(0);
        if count > 1 && self.done > 0 { (count - remaining).max(0) } else { 0 }
    }
}

/// Counts the indexes below `limit` in a list such as `1,3-5,7`.
fn count_below(list: &str, limit: i32) -> i32 {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let end = last.parse::<i32>().ok()?.saturating_add(1).min(limit);
        Some(end.saturating_sub(first.parse().ok()?).max(0))
    };
    list.split(',').filter_map(count).fold(0, i32::saturating_add)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The progress of a Job that runs three pods at a time.
    fn progress(spec: Value, status: Value) -> Progress {
        Progress::new(&spec, &serde_json::from_value(status).unwrap())
    }

    #[test]
    fn a_pod_that_will_never_be_made_again_is_not_waited_for() {
        let indexed = |all: i32| json!({"completionMode": "Indexed", "completions": all});
        for (spec, status, is_ready, is_short) in [
            (indexed(3), json!({"active": 2, "ready": 2, "failedIndexes": "1"}), true, false),
            (indexed(3), json!({"active": 2, "ready": 1, "failedIndexes": "1"}), false, false),
            (indexed(3), json!({"active": 2, "ready": 2, "failed": 1}), false, true),
            (indexed(9), json!({"active": 2, "ready": 2, "failedIndexes": "0-2"}), false, true),
            (json!({}), json!({"active": 1, "ready": 1, "succeeded": 1, "failed": 1}), true, false),
            (json!({}), json!({"active": 2, "ready": 2, "failed": 1}), false, true),
            (json!({}), json!({"active": 2, "ready": 2, "terminating": 1}), false, false),
        ] {
            let progress = progress(spec, status);
            assert_eq!(
                (progress.is_ready(3), progress.is_short(3)),
                (is_ready, is_short),
                "{progress:?}"
            );
        }
        let one_failed = progress(indexed(3), json!({"active": 2, "failedIndexes": "1"}));
        assert_eq!(one_failed.reclaimable(3, false), 1);
    }

    #[test]
    fn pods_are_reclaimable_once_fewer_completions_remain_than_pods() {
        let reclaimable = |count, completions, done| {
            Progress { done, completions, ..Progress::default() }.reclaimable(count, false)
        };
        assert_eq!(reclaimable(3, Some(10), 7), 0);
        assert_eq!(reclaimable(3, Some(10), 8), 1);
        assert_eq!(reclaimable(3, None, 2), 2);
        assert_eq!(reclaimable(3, Some(3), 5), 3);
        assert_eq!(reclaimable(1, Some(1), 1), 0);
    }

    #[test]
    fn only_indexes_below_the_completions_count() {
        assert_eq!(count_below("1,3-5,7", 10), 5);
        assert_eq!(count_below("1,3-5,7", 5), 3);
        assert_eq!(count_below("", 5), 0);
    }
}
