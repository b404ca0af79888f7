//! Carries out a change of size.

use serde_json::json;
use sluice_engine::Urgency;

use super::act::Reconcile;
use super::resize::{Resize, Slice, next_resize};
use crate::cache::{Priority, WorkloadView};
use crate::model::{Plan, Purpose, Write};

impl Reconcile<'_> {
    pub(super) fn resize(
        &self,
        current: WorkloadView<'_>,
        slice: Option<WorkloadView<'_>>,
    ) -> Plan {
        // The manager resizes a copy. A set that runs on a worker is sent there anew, since Kueue knows no slices for it.
        if current.details.is_copy || (current.runs_on_worker() && !self.key.kind.is_job()) {
            return Plan::default();
        }
        if let Some(slice) = slice.filter(|slice| !slice.is_alive()) {
            // A finished slice stays for as long as the owner does, unless it stands in the way of another.
            let is_in_the_way = !slice.record.deleting
                && !current.record.is_finished()
                && self.owner.report(current.record).outcome.is_none();
            return Plan::of(slice.release().or_else(|| is_in_the_way.then(|| self.delete(slice))));
        }
        let is_selected = self.cache.manages_namespace(&current.record.key.namespace) == Some(true);
        let is_running = is_selected
            && self.cache.engine().admission(&current.record.key).is_some()
            && !current.record.deleting;
        if is_running && !self.owner.is_sized() {
            return Plan::default();
        }
        let size =
            self.owner.size(current).filter(|_| is_running && self.owner.is_described_by(current));
        let pod_sets = current.record.pod_sets();
        let Some((size, pod_set)) =
            size.and_then(|it| Some((it, pod_sets.get(usize::from(it.pod_set))?)))
        else {
            return Plan::of(slice.map(|slice| self.delete(slice)));
        };
        let class = current.details.priority_class.clone();
        let priority = Priority { value: current.record.priority, class };
        let state = slice.map(|slice| match slice.record.reservation() {
            Some(_) if self.cache.engine().admission(&slice.record.key).is_some() => {
                Slice::Admitted
            }
            Some(_) => Slice::Reserved,
            None => Slice::Waiting {
                matches: self.owner.is_described_by(slice)
                    && slice.details.priority_class == priority.class,
            },
        });
        // A shrink that may have landed is completed, since no pod may take the places that it gives up.
        let unfinished_shrink =
            current.details.shrinking_to.map(|(index, count)| (index, Resize::ShrinkTo(count)));
        let (index, step) = unfinished_shrink
            .unwrap_or_else(|| (size.pod_set, next_resize(pod_set.count, size, state)));
        match (step, slice) {
            (Resize::CreateSlice, _) => self.create(Some(current), priority),
            (Resize::RewriteSlice, Some(slice)) => self.rewrite(slice, Some(current), priority),
            (Resize::DeleteSlice, Some(slice)) => Plan::of([self.delete(slice)]),
            (Resize::ShrinkTo(count), _) => {
                let others =
                    pod_sets.iter().enumerate().filter(|(at, _)| *at != usize::from(index));
                let total = others.fold(count, |sum, (_, other)| sum.saturating_add(other.count));
                let message = format!("Shrank Workload {} to {total} pods", current.record.key);
                let field = (format!("/spec/podSets/{index}/count"), json!(count));
                let write = Write::set(current.object(), [field], Urgency::Normal)
                    .for_purpose(Purpose::Shrink { pod_set: index, count });
                Plan::of([self.with_event(write, "UpdatedWorkload", message)])
            }
            _ => Plan::default(),
        }
    }
}
