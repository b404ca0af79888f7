//! What must hold throughout a test, and not just at its end.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Cluster;
use super::recount::{Snapshot, is_released};
use crate::memory::is_deleting;
use crate::tests::fixture::name;

pub(crate) struct Recording(Cluster);

impl Cluster {
    /// Has every version since the test began.
    pub(crate) fn record(&self) -> Recording {
        Recording(self.clone())
    }
}

impl Recording {
    /// Fails if at any version a pod ran that no reservation covered. Deactivation ends a
    /// reservation before the pods stop, so this is not for tests that use it.
    #[track_caller]
    pub(crate) fn ensure_always_covered(&self) {
        let (state, mut objects) = (self.0.state(), BTreeMap::new());
        for change in &state.history.changes {
            objects.insert(&change.key, &change.object);
            if matches!(&*change.key.0, "Pod" | "Workload") {
                let stored = objects.values().copied().flatten();
                let outcome = Snapshot::new(stored, &self.0.config, change.time).check_pods();
                assert_eq!(outcome, Ok(()), "after a change to {:?}", change.key);
            }
        }
    }

    /// The names, in order, of the pods with this prefix that were ever free to run. A name comes
    /// once for each pod that had it.
    pub(crate) fn started(&self, prefix: &str) -> Vec<String> {
        self.pods_ever(prefix, |pod| is_released(pod) && !is_deleting(pod))
    }

    /// As [`started`](Self::started), including the pods that never left their gate.
    pub(crate) fn created(&self, prefix: &str) -> Vec<String> {
        self.pods_ever(prefix, |_| true)
    }

    /// The values that a JSON pointer has had in this object, in order.
    pub(crate) fn values(&self, object: &super::Object, pointer: &str) -> Vec<Value> {
        let state = self.0.state();
        let changes = state.history.changes.iter().filter(|it| it.key == object.key);
        changes.filter_map(|it| it.object.as_ref()?.pointer(pointer).cloned()).collect()
    }

    fn pods_ever(&self, prefix: &str, were: fn(&Value) -> bool) -> Vec<String> {
        let state = self.0.state();
        let pods: BTreeSet<_> = (state.history.changes.iter().flat_map(|it| &it.object))
            .filter(|it| it["kind"] == "Pod" && name(it).starts_with(prefix) && were(it))
            .map(|pod| (name(pod), pod["metadata"]["uid"].as_str()))
            .collect();
        pods.into_iter().map(|(name, _)| name.to_owned()).collect()
    }
}
