//! UsageRecords, and the log of use that the engine keeps for them.

use sluice_crds::UsageRecord;
use sluice_engine::{Counting, ObjectKey, UnrecordedUsage};

use super::Cache;
use crate::model::Task;

impl Cache {
    /// To be called before the watches deliver anything.
    pub fn inherit_usage(&mut self, usage: UnrecordedUsage) {
        self.engine.inherit_usage(usage);
    }

    pub fn into_unrecorded_usage(self) -> UnrecordedUsage {
        self.engine.into_unrecorded_usage()
    }

    /// For a replica that takes over from another.
    pub fn hurry_usage(&mut self) {
        self.engine.hurry_usage();
    }

    /// To be called when every kind is listed and the real pods are charged. A simulation writes no records.
    pub(crate) fn begin_counting(&mut self) {
        self.engine.begin_counting(if self.is_simulated {
            Counting::ForBudgets
        } else {
            Counting::ForRecords
        });
    }

    pub(super) fn set_usage_record(&mut self, key: ObjectKey, record: Option<UsageRecord>) {
        // A write that this version has overtaken is planned again.
        let queue = record.as_ref().map(|it| Task::Usage(it.spec.cluster_queue.as_str().into()));
        self.engine.set_usage_record(&key.name, record);
        queue.into_iter().chain([Task::ExpiredUsage]).for_each(|task| self.work_queue.add(task));
    }
}
