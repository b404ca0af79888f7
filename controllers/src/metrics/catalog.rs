//! The name, type and help of every metric.

pub(super) struct Metric {
    pub(super) name: &'static str,
    pub(super) shape: Shape,
    pub(super) help: &'static str,
}

pub(super) enum Shape {
    Counter,
    Gauge,
    Histogram(&'static [f64]),
}

const COUNTER: Shape = Shape::Counter;
const GAUGE: Shape = Shape::Gauge;
const WAIT_BOUNDS: [f64; 16] = [
    1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 80.0, 160.0, 320.0, 640.0, 1280.0, 2560.0, 5120.0, 10240.0,
    20480.0, 40960.0,
];
const LONG_WAIT: Shape = Shape::Histogram(&WAIT_BOUNDS);
const WAIT: Shape = Shape::Histogram(WAIT_BOUNDS.split_at(14).0);
const LATENCY: Shape = Shape::Histogram(prometheus::DEFAULT_BUCKETS);
const CREATION: Shape =
    Shape::Histogram(&[0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24]);

macro_rules! metrics {
    ($($constant:ident: $shape:ident $name:literal $help:literal;)*) => {
        $(pub(super) const $constant: Metric = Metric { name: $name, shape: $shape, help: $help };)*

        #[cfg(test)]
        const ALL: &[Metric] = &[$($constant),*];
    };
}

metrics! {
    BUILD_INFO: GAUGE "kueue_build_info" "Always 1, with the version in its labels";
    ATTEMPTS: COUNTER "kueue_admission_attempts_total" "Runs of the engine that judged a Workload";
    ATTEMPT_DURATION: LATENCY "kueue_admission_attempt_duration_seconds" "How long each of those runs took";

    PENDING: GAUGE "kueue_pending_workloads" "Workloads that wait";
    UNADMITTED: GAUGE "kueue_unadmitted_workloads" "Workloads that are not admitted, by reason";
    RESERVING: GAUGE "kueue_reserving_active_workloads" "Workloads that hold quota";
    ACTIVE: GAUGE "kueue_admitted_active_workloads" "Workloads that are admitted and have not finished";
    RETAINED: GAUGE "kueue_finished_workloads" "Finished Workloads that still exist";
    RESERVED: COUNTER "kueue_quota_reserved_workloads_total" "Reservations of quota";
    ADMITTED: COUNTER "kueue_admitted_workloads_total" "Admissions";
    FINISHED: COUNTER "kueue_finished_workloads_total" "Workloads that finished";
    REPLACED: COUNTER "kueue_replaced_workload_slices_total" "Workloads that a larger slice replaced";
    RESERVATION_WAIT: WAIT "kueue_quota_reserved_wait_time_seconds" "From joining the queue to a reservation";
    ADMISSION_WAIT: LONG_WAIT "kueue_admission_wait_time_seconds" "From joining the queue to admission";
    CHECKS_WAIT: WAIT "kueue_admission_checks_wait_time_seconds" "From a reservation to passing the admission checks";
    READY_WAIT: WAIT "kueue_ready_wait_time_seconds" "From joining the queue to ready pods";
    START_WAIT: WAIT "kueue_admitted_until_ready_wait_time_seconds" "From admission to ready pods";
    EVICTED: COUNTER "kueue_evicted_workloads_total" "Evictions";
    EVICTED_ONCE: COUNTER "kueue_evicted_workloads_once_total" "First evictions of a Workload for each reason and cause";
    PREEMPTED: COUNTER "kueue_preempted_workloads_total" "Victims, by the queue that preempted them";
    READY_TO_EVICTED: WAIT "kueue_pods_ready_to_evicted_time_seconds" "From ready pods to an eviction";
    EVICTION_LATENCY: WAIT "kueue_workload_eviction_latency_seconds" "From an eviction to the release of its quota";
    CREATION_LATENCY: CREATION "kueue_workload_creation_latency_seconds" "From a job's creation to its Workload's";
    UNGATING_LATENCY: LATENCY "kueue_pod_scheduling_gate_removal_seconds" "From admission to the lifting of a pod's gate";

    QUEUE_STATUS: GAUGE "kueue_cluster_queue_status" "1 for the status that the queue has";
    QUEUE_INFO: GAUGE "kueue_cluster_queue_info" "Always 1, with the queue's cohorts in its labels";
    NOMINAL_QUOTA: GAUGE "kueue_cluster_queue_nominal_quota" "The queue's own quota";
    BORROWING_LIMIT: GAUGE "kueue_cluster_queue_borrowing_limit" "How much it may borrow";
    LENDING_LIMIT: GAUGE "kueue_cluster_queue_lending_limit" "How much it may lend";
    RESERVATION: GAUGE "kueue_cluster_queue_resource_reservation" "What its Workloads have reserved";
    USAGE: GAUGE "kueue_cluster_queue_resource_usage" "What its admitted Workloads have reserved";
    DEMAND: GAUGE "kueue_cluster_queue_resource_pending" "What its waiting Workloads ask for";
    QUEUE_SHARE: GAUGE "kueue_cluster_queue_weighted_share" "Its share under fair sharing";
    LOCAL_STATUS: GAUGE "kueue_local_queue_status" "1 for the status of the queue's Active condition";
    LOCAL_RESERVATION: GAUGE "kueue_local_queue_resource_reservation" "What its Workloads have reserved";
    LOCAL_USAGE: GAUGE "kueue_local_queue_resource_usage" "What its admitted Workloads have reserved";
    LOCAL_CONSUMPTION: GAUGE "kueue_local_queue_admission_fair_sharing_usage" "Its weighted use under admission fair sharing";
    COHORT_INFO: GAUGE "kueue_cohort_info" "Always 1, with the cohort's parent and root in its labels";
    COHORT_SHARE: GAUGE "kueue_cohort_weighted_share" "Its share under fair sharing";
    COHORT_QUOTA: GAUGE "kueue_cohort_subtree_quota" "The cohort's own quota and what its children may lend";
    COHORT_RESERVATION: GAUGE "kueue_cohort_subtree_resource_reservations" "What is reserved under the cohort";
    COHORT_ADMITTED: COUNTER "kueue_cohort_subtree_admitted_workloads_total" "Admissions under the cohort";
    COHORT_ACTIVE: GAUGE "kueue_cohort_subtree_admitted_active_workloads" "Workloads that are admitted under the cohort";

    DISPATCHED: COUNTER "multikueue_workloads_dispatched_total" "Copies of Workloads that were made on a worker cluster";
    ADMITTED_ON_WORKER: COUNTER "multikueue_workloads_admitted_total" "Workloads that a worker cluster has taken";

    LEADER: GAUGE "sluice_leader" "1 on the replica that decides";
    INTERRUPTED: GAUGE "sluice_watches_interrupted" "1 while a watch is broken, so that changes may go unseen";
    WORKLOADS: GAUGE "sluice_engine_workloads" "Workloads that the engine holds";
    JUDGEMENTS: COUNTER "sluice_engine_judgements_total" "Searches for flavors and victims";
    STEP_DURATION: LATENCY "sluice_engine_step_duration_seconds" "How long it took to decide on a batch of events and plan its writes";
    FAILING: GAUGE "sluice_pods_failing_workloads" "Unfinished Workloads whose pods fail";
    STOPPED: GAUGE "sluice_cluster_queue_stopped" "1 while the queue has a stop policy";
    LONGEST_WAIT: GAUGE "sluice_longest_wait_seconds" "The longest that one of the queue's waiting Workloads has waited";
    BUDGET: GAUGE "sluice_budget_resource_seconds" "What a budget allows in one period";
    BUDGET_USED: GAUGE "sluice_budget_used_resource_seconds" "How much of that has been used in this period";
    RESOURCE_SECONDS: COUNTER "sluice_resource_seconds_total" "What was reserved, times the seconds for which it was";
    WRITES: COUNTER "sluice_writer_requests_total" "Requests to the API server";
    WRITE_DURATION: LATENCY "sluice_writer_request_duration_seconds" "How long each took";
    WRITES_QUEUED: GAUGE "sluice_writer_queued_requests" "Requests that wait to be sent";
    WRITES_IN_FLIGHT: GAUGE "sluice_writer_in_flight_requests" "Requests that wait for their reply";
    EVENTS_DROPPED: COUNTER "sluice_writer_dropped_events_total" "Events that were not stored";
}

impl Metric {
    /// The name and shape of the same metric for each LocalQueue.
    pub(super) fn local_queue_variant(&self) -> (String, &Shape) {
        let shape = if self.name == ADMISSION_WAIT.name { &WAIT } else { &self.shape };
        (self.name.replacen("kueue_", "kueue_local_queue_", 1), shape)
    }
}

#[cfg(test)]
mod tests {
    use super::ALL;

    #[test]
    fn the_manual_names_every_metric_and_the_alerts_name_no_other() {
        let manual = include_str!("../../../docs/reference/metrics.md");
        for metric in ALL {
            assert!(
                manual.contains(&format!("{}`", metric.name.trim_start_matches("kueue_"))),
                "{}",
                metric.name
            );
        }
        let rules = include_str!("../../../charts/sluice/files/monitoring/alerts.yaml");
        let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for name in words.filter(|word| word.starts_with("kueue_") || word.starts_with("sluice_")) {
            assert!(
                ALL.iter().any(|metric| metric.name == name.trim_end_matches("_bucket")),
                "{name}"
            );
        }
    }
}
