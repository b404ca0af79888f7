//! How far a Job has got.

use k8s_openapi::api::batch::v1::JobStatus;

use super::Spec;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    /// Pods that are ready or have succeeded.
    up: i32,
    /// Completions that need no pod any more.
    done: i32,
    completions: Option<i32>,
}

impl Progress {
    pub(super) fn new(spec: &Spec, status: &JobStatus) -> Self {
        let succeeded = status.succeeded.unwrap_or(0);
        let uncounted = status
            .uncounted_terminated_pods
            .iter()
            .flat_map(|pods| pods.succeeded.iter().flatten())
            .count();
        let up = status
            .ready
            .unwrap_or(0)
            .saturating_add(succeeded)
            .saturating_add(uncounted.try_into().unwrap_or(i32::MAX));
        // Kubernetes never lists an index as both completed and failed.
        let indexes = [&status.completed_indexes, &status.failed_indexes].into_iter().flatten();
        let done = match (spec.completion_mode.as_deref(), spec.completions) {
            (Some("Indexed"), Some(completions)) => {
                indexes.map(|list| count_below(list, completions)).fold(0, i32::saturating_add)
            }
            _ => succeeded,
        };
        Self { up, done, completions: spec.completions }
    }

    pub(super) fn is_ready(&self, count: i32) -> bool {
        self.up >= count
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
    use super::*;

    #[test]
    fn pods_are_reclaimable_once_fewer_completions_remain_than_pods() {
        let reclaimable = |count, completions, done| {
            Progress { up: 0, done, completions }.reclaimable(count, false)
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
