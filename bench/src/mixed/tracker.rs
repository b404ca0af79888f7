//! Tracks each Workload from the watch, checks usage against quota, and picks the driver's next action.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::plan::{Class, NOMINAL_CPUS, Plan, QUEUES_IN_COHORT};
use crate::api::ObjectView;

pub(super) struct Tracker<'a> {
    plan: &'a Plan,
    workloads: Vec<TrackedWorkload>,
    cpus_by_cohort: Vec<usize>,
    last_change: Instant,
    finished: usize,
    pub(super) evictions: usize,
    pub(super) cpu_seconds: f64,
}

#[derive(Clone, Default)]
struct TrackedWorkload {
    /// The latest version, until the driver has written over it.
    seen: Option<ObjectView>,
    created: Option<Instant>,
    first_wait: Option<Duration>,
    holds_quota_since: Option<Instant>,
    has_finished: bool,
}

pub(super) enum Action {
    Wait(Duration),
    Finish(ObjectView),
    Release(ObjectView),
}

impl<'a> Tracker<'a> {
    pub(super) fn new(plan: &'a Plan, start: Instant) -> Self {
        Self {
            plan,
            workloads: vec![TrackedWorkload::default(); plan.arrivals.len()],
            cpus_by_cohort: vec![0; plan.cohorts],
            last_change: start,
            finished: 0,
            evictions: 0,
            cpu_seconds: 0.0,
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.finished == self.workloads.len()
    }

    /// Returns the Workload's number. Fails if its cohort is now over quota.
    pub(super) fn record(&mut self, seen: ObjectView, now: Instant) -> Result<usize> {
        let period = now - std::mem::replace(&mut self.last_change, now);
        self.cpu_seconds += self.cpus_by_cohort.iter().sum::<usize>() as f64 * period.as_secs_f64();

        let number: usize = seen.metadata.name.parse()?;
        let (arrival, tracked) = (&self.plan.arrivals[number], &mut self.workloads[number]);
        let in_use = &mut self.cpus_by_cohort[arrival.queue / QUEUES_IN_COHORT];
        let created = *tracked.created.get_or_insert(now);
        let has_finished = seen.is("Finished");
        match (tracked.holds_quota_since, seen.is("Admitted") && !has_finished) {
            (None, true) => {
                tracked.holds_quota_since = Some(now);
                tracked.first_wait.get_or_insert(now - created);
                *in_use += arrival.class.cpus;
            }
            (Some(_), false) => {
                tracked.holds_quota_since = None;
                *in_use -= arrival.class.cpus;
                self.evictions += usize::from(!has_finished);
            }
            _ => {}
        }
        let quota = QUEUES_IN_COHORT * NOMINAL_CPUS;
        ensure!(*in_use <= quota, "Workload {number} takes its cohort to {in_use} CPUs of {quota}");
        self.finished += usize::from(has_finished && !tracked.has_finished);
        tracked.has_finished |= has_finished;
        tracked.seen = Some(seen);
        Ok(number)
    }

    pub(super) fn take_action(&mut self, number: usize, now: Instant) -> Option<Action> {
        let tracked = &mut self.workloads[number];
        let end = tracked.holds_quota_since? + self.plan.arrivals[number].class.runs_for;
        if tracked.seen.as_ref()?.is("Evicted") {
            tracked.seen.take().map(Action::Release)
        } else if now < end {
            Some(Action::Wait(end - now))
        } else {
            tracked.seen.take().map(Action::Finish)
        }
    }

    /// In seconds, from creation to the first admission.
    pub(super) fn mean_wait(&self, class: &Class) -> f64 {
        let all = self.plan.arrivals.iter().zip(&self.workloads);
        let of_class = all.filter(|(arrival, _)| arrival.class.name == class.name);
        let waits: Vec<_> = of_class.filter_map(|(_, tracked)| tracked.first_wait).collect();
        waits.iter().sum::<Duration>().as_secs_f64() / waits.len() as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::condition;

    #[test]
    fn an_admission_past_the_cohorts_quota_fails_the_run() {
        let (plan, now) = (Plan::new(1, 2), Instant::now());
        let mut tracker = Tracker::new(&plan, now);
        let large = plan.arrivals.iter().enumerate().filter(|(_, it)| it.class.name == "large");
        let admit = |(number, _): (usize, _)| {
            let mut seen = ObjectView::default();
            seen.metadata.name = number.to_string();
            seen.status.conditions.push(condition("Admitted", true, "Admitted", ""));
            tracker.record(seen, now).is_ok()
        };
        let fits: Vec<_> = large.take(7).map(admit).collect();
        assert_eq!(fits, [true, true, true, true, true, true, false]);
    }
}
