//! The writes that are due for a Spark application, whatever the state of its Workload.

use serde_json::json;
use sluice_crds::keys;
use sluice_engine::{Event, Urgency};

use super::Application;
use crate::kinds::pod::State;
use crate::model::{Plan, Write};
use crate::reconcile::owners::{Pod, gates};

impl Application<'_> {
    pub(super) fn plan_housekeeping(&self) -> Plan {
        if !self.cache.manages(&self.driver.submission) {
            return Plan::default();
        }
        let mut plan =
            if self.driver.is_alive() { self.find_size() } else { self.delete_executors() };
        plan.merge(Plan::of(self.mark_as_started()));
        plan.merge(Plan::of(self.keep_executor_log()));
        for (pod, why) in self.foreign_pods.iter().filter(|(pod, _)| pod.is_alive()) {
            plan.merge(gates::not_covered(pod, why));
        }
        plan
    }

    fn find_size(&self) -> Plan {
        let (driver, Some(app_state)) = (self.driver.object(), self.app_state) else {
            return Plan::default();
        };
        let mut plan = Plan::of(app_state.unread().map(|it| Write::read(it.clone()).about(driver)));
        if let Some(why) = app_state.obstacle(self.cache.now()) {
            let result = match self.driver.state {
                State::Gated => "The driver stays gated",
                _ => "The application cannot be resized",
            };
            let message = format!("{result}, since the size of its executors is unknown: {why}");
            plan.warn(driver, Event::warning("SparkSizeUnknown", message));
        }
        plan
    }

    /// Only an application that may shrink below its initial size needs the `SPARK_STARTED` annotation.
    fn mark_as_started(&self) -> Option<Write> {
        let counts = self.sizing()?.executors;
        let is_due = counts.min < counts.initial
            && self.driver.is_alive()
            && self.driver.state == State::Running
            && !self.is_marked_as_started()
            && self.has_made_executors(counts);
        is_due.then(|| self.annotate_driver(keys::SPARK_STARTED, "true"))
    }

    /// Spark deletes a failed executor, and its log, within seconds.
    fn keep_executor_log(&self) -> Option<Write> {
        let driver = Some(self.driver).filter(|driver| !driver.is_deleting())?;
        let history = self.cache.history(&driver.owner, &driver.owner_uid)?;
        let log = history.newer_log(driver.overlay.annotation(keys::EXECUTOR_LOG))?;
        Some(self.annotate_driver(keys::EXECUTOR_LOG, log))
    }

    fn annotate_driver(&self, key: &str, value: &str) -> Write {
        let patch = json!({"metadata": {"annotations": {key: value}}});
        Write::patch(self.driver.object().clone(), patch, Urgency::Normal)
    }

    /// A driver that is killed leaves its executors behind, and the gated ones would never end.
    /// Running executors end by themselves, and are left alone if their logs are wanted.
    fn delete_executors(&self) -> Plan {
        let is_kept = |pod: &Pod| {
            pod.is_ungated()
                && !pod.health.is_unhealthy()
                && !self.driver.is_deleting()
                && self.sizing().is_some_and(|sizing| sizing.keeps_executors)
        };
        let unwanted = self.alive_executors().filter(|pod| !is_kept(pod));
        Plan::of(unwanted.map(|pod| gates::delete(pod, "Its driver has ended", Urgency::Urgent)))
    }
}
