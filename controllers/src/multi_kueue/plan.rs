//! What a reconcile of the manager wants done.

use jiff::Timestamp;
use sluice_engine::Name;

use super::Site;
use crate::model::Write;

#[derive(Clone, Debug)]
pub struct Outgoing {
    pub site: Site,
    pub write: Write,
    /// To be counted once the write is stored.
    pub progress: Option<Progress>,
}

/// A Workload was copied to a worker, or taken by it.
#[derive(Clone, Debug)]
pub struct Progress {
    pub(crate) is_admission: bool,
    pub(crate) cluster_queue: Name,
    pub(crate) worker: Name,
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) writes: Vec<Outgoing>,
    /// When time alone next changes the plan.
    pub(super) wake_at: Option<Timestamp>,
}

impl Plan {
    pub(super) fn on_manager(&mut self, writes: impl IntoIterator<Item = Write>) {
        self.add(Site::Manager, writes, None);
    }

    pub(super) fn on_worker(&mut self, name: &Name, writes: impl IntoIterator<Item = Write>) {
        self.add(Site::Worker(name.clone()), writes, None);
    }

    pub(super) fn add(
        &mut self,
        site: Site,
        writes: impl IntoIterator<Item = Write>,
        progress: Option<Progress>,
    ) {
        let outgoing = |write| Outgoing { site: site.clone(), write, progress: progress.clone() };
        self.writes.extend(writes.into_iter().map(outgoing));
    }

    /// Whether `due` is still to come. If so, the subject is reconciled again then.
    pub(super) fn waits_until(&mut self, due: Timestamp, now: Timestamp) -> bool {
        if due > now {
            self.wake_at = Some(self.wake_at.map_or(due, |it| it.min(due)));
        }
        due > now
    }
}
