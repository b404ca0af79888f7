//! An owner that is scaled to zero keeps its Workload, out of the pending queue.

use sluice_crds::keys;

use super::draft::Draft;
use super::{OwnerReport, Urgency};
use crate::model::ON_HOLD;

impl Draft<'_> {
    pub(super) fn track_hold(&mut self, owner: &OwnerReport) {
        // The release of an evicted Workload comes first, since the release says when the Workload may be requeued.
        let is_evicted =
            self.true_condition(keys::EVICTED).is_some() && self.status.admission.is_some();
        let is_on_hold =
            self.false_condition(keys::QUOTA_RESERVED).is_some_and(|it| it.reason == ON_HOLD);
        match owner.on_hold {
            Some(true) if !is_on_hold && owner.stopped && !is_evicted => {
                self.unreserve(ON_HOLD, "Its owner is scaled to zero");
                self.status.resource_requests.clear();
            }
            Some(false) if is_on_hold => {
                self.set(keys::QUOTA_RESERVED, false, "Pending", "Its owner is scaled up again");
                self.raise_urgency(Urgency::Urgent);
            }
            _ => {}
        }
    }
}
