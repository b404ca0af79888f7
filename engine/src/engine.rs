//! The calls that drive the engine. Each hands over to the layer that owns the answer.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{LimitRange, Namespace, Node};
use k8s_openapi::api::node::v1::RuntimeClass;
use sluice_crds::config::Configuration;
use sluice_crds::{
    Admission, AdmissionCheck, ClusterQueue, ClusterQueueStatus, Cohort, CohortStatus, LocalQueue,
    LocalQueueStatus, Quantity, QueuePolicy, QueuePolicyStatus, ResourceFlavor, ResourceFlavorSpec,
    Topology, UsageRecord,
};

use crate::accounting::{Counting, UnrecordedUsage};
use crate::capacity::{PodSetQuota, RealPods};
use crate::catalog::Catalog;
use crate::estimate::{self, ExpectedStart};
use crate::explain::{
    self, BudgetView, Explanation, Namer, NewWork, QueuePosition, QuotaNodeView, TopologyView,
};
use crate::model::{
    ClaimCharge, ExtendedResources, Name, NodePod, ObjectKey, PodShape, Requests, WorkloadRecord,
};
use crate::queueing::{Entry, Leftover, Places, QueueState, Queueing, Subject, View};
use crate::schedule::{ScheduleStats, run_cycles};
use crate::status::{self, OwnerReport, WorkloadUpdate};

/// Decides which Workloads hold quota, and what the status of every object should be.
///
/// 1. Report each observed object with the `set_` methods, in any order.
/// 2. Once every list has arrived, and after each later change, call [`Engine::schedule`]. Call it
///    again at [`Engine::poll_deadline`].
/// 3. Drain [`Engine::poll_touched`], and ask for the wanted state of each object that it names:
///    [`Engine::workload_update`], [`Engine::cluster_queue_status`], [`Engine::local_queue_status`],
///    [`Engine::cohort_status`]. A ClusterQueue also stands for [`Engine::queue_policy_status`].
///
/// Wanted state is computed on request from the latest facts, so it can be asked for at the moment
/// of writing, and again after a write has failed. An admission is charged as soon as it is decided,
/// and stays charged until a newer version of its Workload shows what became of it.
#[derive(Clone, Debug, Default)]
pub struct Engine {
    queueing: Queueing,
    stats: ScheduleStats,
}

/// Driving the engine.
impl Engine {
    pub fn new(config: &Configuration) -> Self {
        Self { queueing: Queueing::new(Catalog::new(config)), stats: ScheduleStats::default() }
    }

    /// Runs the timers that are due, then admits until nothing more fits.
    pub fn schedule(&mut self, now: Timestamp) {
        self.schedule_until(now, &|| false);
    }

    /// As [`Engine::schedule`], but ends between two cycles if it `must_stop`. The next call then goes on, with
    /// the other trees first. [`Engine::stats`] says whether one is due.
    pub fn schedule_until(&mut self, now: Timestamp, must_stop: &dyn Fn() -> bool) {
        self.queueing.advance(now);
        self.stats = run_cycles(&mut self.queueing, must_stop);
    }

    /// For a caller that writes no waiting message. A new reason for waiting then touches no Workload.
    pub fn leave_verdicts_unread(&mut self) {
        self.queueing.leave_verdicts_unread();
    }

    pub fn stats(&self) -> ScheduleStats {
        self.stats
    }

    pub fn poll_deadline(&self) -> Option<Timestamp> {
        self.queueing.next_deadline()
    }

    /// When a minimum runtime, a budget or backfill next has waiting work tried again.
    pub fn next_retry(&self) -> Option<Timestamp> {
        self.queueing.next_retry()
    }

    pub fn poll_touched(&mut self) -> Option<Subject> {
        self.queueing.poll_touched()
    }

    /// As [`Engine::poll_touched`], less what [`Engine::poll_waiting`] gives.
    pub fn poll_urgent(&mut self) -> Option<Subject> {
        self.queueing.poll_urgent()
    }

    /// A Workload that holds no quota, and that a change to its queue or to its reason for waiting has touched.
    /// The oldest comes first.
    pub fn poll_waiting(&mut self) -> Option<ObjectKey> {
        self.queueing.poll_waiting()
    }

    pub fn has_touched_waiting(&self) -> bool {
        self.queueing.has_touched_waiting()
    }

    fn catalog(&self) -> &Catalog {
        self.queueing.view().catalog
    }

    fn entry(&self, key: &ObjectKey) -> Option<&Entry> {
        self.queueing.view().workloads.find(key)
    }
}

/// Usage that lasts. Nothing is counted, and no budget is spent, before [`Engine::begin_counting`].
impl Engine {
    /// The time at which the changes that follow are counted.
    pub fn set_time(&mut self, now: Timestamp) {
        self.queueing.accounting_mut().set_time(now);
    }

    /// To be called once every list has arrived. Later calls do nothing.
    pub fn begin_counting(&mut self, mode: Counting) {
        self.queueing.begin_counting(mode);
    }

    pub fn set_usage_record(&mut self, name: &str, record: Option<UsageRecord>) {
        self.queueing.set_usage_record(name, record);
    }

    /// The record to store for [`Subject::Usage`]. It has a version unless it is to be created.
    pub fn usage_update(&self, queue: &str) -> Option<UsageRecord> {
        self.queueing.accounting().update(queue)
    }

    /// The metadata of a record that is to be deleted.
    pub fn expired_usage_record(&self) -> Option<UsageRecord> {
        self.queueing.accounting().expired()
    }

    /// The resource-seconds of a ClusterQueue since counting began, by flavor and resource.
    pub fn counted_usage(&self, queue: &str) -> BTreeMap<(Name, Name), f64> {
        self.queueing.accounting().counted(queue)
    }

    /// Has what only this engine knows written at once.
    pub fn hurry_usage(&mut self) {
        self.queueing.accounting_mut().hurry();
    }

    pub fn into_unrecorded_usage(mut self) -> UnrecordedUsage {
        self.queueing.accounting_mut().take_unrecorded()
    }

    /// To be called before anything is set.
    pub fn inherit_usage(&mut self, usage: UnrecordedUsage) {
        self.queueing.accounting_mut().inherit(usage);
    }

    pub fn has_budgets(&self) -> bool {
        self.catalog()
            .queues
            .iter()
            .any(|(_, it)| it.policy.as_ref().is_some_and(|it| it.has_budget))
    }
}

/// Facts going in. A setter takes `None` for an object that is gone.
impl Engine {
    pub fn set_cluster_queue(&mut self, name: &str, queue: Option<&ClusterQueue>) {
        self.queueing.set_cluster_queue(name, queue);
    }

    /// Changes of the policy's status are reported as those of the ClusterQueue of the same name.
    pub fn set_queue_policy(&mut self, name: &str, policy: Option<&QueuePolicy>) {
        self.queueing.set_queue_policy(name, policy);
    }

    pub fn set_cohort(&mut self, name: &str, cohort: Option<&Cohort>) {
        self.queueing.set_cohort(name, cohort);
    }

    pub fn set_local_queue(&mut self, key: &ObjectKey, queue: Option<&LocalQueue>) {
        self.queueing.set_local_queue(key, queue);
    }

    pub fn set_flavor(&mut self, name: &str, flavor: Option<&ResourceFlavor>) {
        self.queueing.set_flavor(name, flavor);
    }

    pub fn set_topology(&mut self, name: &str, topology: Option<&Topology>) {
        self.queueing.set_topology(name, topology);
    }

    /// Nodes and their pods need be set only while [`Engine::needs_nodes`].
    pub fn set_node(&mut self, name: &str, node: Option<&Node>) {
        self.queueing.set_node(name, node);
    }

    pub fn set_node_pod(&mut self, key: &ObjectKey, pod: Option<NodePod>) {
        self.queueing.set_node_pod(key, pod);
    }

    /// Forgets every node and pod. Nothing is placed, and no node counts as failed, until [`Engine::set_nodes_listed`].
    pub fn forget_nodes(&mut self) {
        self.queueing.forget_nodes();
    }

    pub fn set_nodes_listed(&mut self) {
        self.queueing.set_listing_nodes(false);
    }

    pub fn set_admission_check(&mut self, name: &str, check: Option<&AdmissionCheck>) {
        self.queueing.set_admission_check(name, check);
    }

    pub fn set_namespace(&mut self, name: &str, namespace: Option<&Namespace>) {
        self.queueing.set_namespace(name, namespace);
    }

    pub fn set_limit_range(&mut self, key: &ObjectKey, range: Option<&LimitRange>) {
        self.queueing.set_limit_range(key, range);
    }

    pub fn set_runtime_class(&mut self, name: &str, class: Option<&RuntimeClass>) {
        self.queueing.set_runtime_class(name, class);
    }

    /// Returns whether that is a change.
    pub fn set_claim_template(&mut self, key: &ObjectKey, charge: Option<ClaimCharge>) -> bool {
        self.queueing.set_claim_template(key, charge)
    }

    /// Returns whether that is a change.
    pub fn set_extended_resources(&mut self, all: ExtendedResources) -> bool {
        self.queueing.set_extended_resources(all)
    }

    pub fn set_workload(&mut self, record: WorkloadRecord) {
        self.queueing.set_workload(record);
    }

    pub fn remove_workload(&mut self, key: &ObjectKey) {
        self.queueing.remove_workload(key);
    }

    /// For a Workload with a stored reservation, whose owner the caller starts and stops. Such a
    /// Workload keeps its quota until that owner has stopped, also when it is deactivated.
    pub fn set_real_pods(&mut self, key: &ObjectKey, pods: Option<RealPods>) {
        self.queueing.set_real_pods(key, pods);
    }

    /// `key` is the caller's to choose, in the pods' namespace. No real Workload may have it.
    pub fn set_leftover(&mut self, key: &ObjectKey, leftover: Option<&Leftover>) {
        self.queueing.set_leftover(key, leftover);
    }

    /// Lets a waiting Workload count what is charged for the `leftover` pods that its owner has
    /// adopted as paid, just as a slice counts what its predecessor holds.
    pub fn set_adopted(&mut self, key: &ObjectKey, leftover: Option<&ObjectKey>) {
        self.queueing.set_adopted(key, leftover);
    }

    /// Charges what the queue's status reports beyond the Workloads that have been set, to a stand-in
    /// that outranks them all. To be called before the first [`Engine::schedule`]. For a caller who has
    /// set every Workload, the rest can only be pods that no reservation covers.
    pub fn charge_unseen(&mut self, queue: &ClusterQueue, has_every_workload: bool) {
        self.queueing.charge_unseen(queue, has_every_workload);
    }
}

/// Writes that the API server did not store.
impl Engine {
    /// Frees an admission of which no attempt over `version` was stored. Returns whether there was one.
    pub fn admission_refused(
        &mut self,
        key: &ObjectKey,
        version: &str,
        why: &str,
        now: Timestamp,
    ) -> bool {
        let Some(id) = self.queueing.refuse_admission(key, version, why, now) else { return false };
        // The status may say so already, from the last time.
        if self.workload_update(key, &OwnerReport::default()).is_none() {
            self.queueing.set_refusal_reported(id);
        }
        true
    }

    /// Has the reservation withdrawn of a Workload under which nothing runs or can be started.
    /// Returns whether it was admitted.
    pub fn start_refused(&mut self, key: &ObjectKey, why: &str, now: Timestamp) -> bool {
        self.queueing.refuse_start(key, why, now)
    }

    /// Frees a reservation whose end cannot be stored over `version`. Its owner must have stopped.
    /// A later operator checks it against the quota before it starts that owner again.
    pub fn release_refused(&mut self, key: &ObjectKey, version: &str, why: &str, now: Timestamp) {
        self.queueing.refuse_release(key, version, why, now);
    }

    /// Keeps every Workload of the namespace out of the pending queues, and frees the admissions that are not
    /// stored, but for those whose write `may_land`.
    pub fn defer_namespace(
        &mut self,
        namespace: &Name,
        message: String,
        may_land: &dyn Fn(&ObjectKey) -> bool,
    ) {
        self.queueing.defer_namespace(namespace, message, may_land);
    }

    pub fn resume_namespace(&mut self, namespace: &str) {
        self.queueing.resume_namespace(namespace);
    }

    /// What keeps the Workload out of the pending queue, where the same refusal keeps its status from saying so.
    pub fn unstored_refusal(&self, key: &ObjectKey) -> Option<&str> {
        self.queueing.view().unstored_refusal(key)
    }
}

/// Wanted state.
impl Engine {
    /// The write that is due, if any. It must be conditional on the Workload's stored version.
    pub fn workload_update(&self, key: &ObjectKey, owner: &OwnerReport) -> Option<WorkloadUpdate> {
        status::workload_update(self.queueing.view(), self.entry(key)?, owner)
    }

    /// The status that `stored` should have. Conditions that others wrote are kept.
    pub fn cluster_queue_status(&self, stored: &ClusterQueue) -> Option<ClusterQueueStatus> {
        status::of_cluster_queue(&self.queueing, stored)
    }

    /// As [`Engine::cluster_queue_status`]. `unready` is a reason of the caller's to call it inactive.
    pub fn local_queue_status(
        &self,
        stored: &LocalQueue,
        unready: Option<&str>,
    ) -> Option<LocalQueueStatus> {
        status::of_local_queue(&self.queueing, stored, unready)
    }

    pub fn cohort_status(&self, stored: &Cohort) -> CohortStatus {
        status::of_cohort(&self.queueing, stored)
    }

    /// As [`Engine::cluster_queue_status`].
    pub fn queue_policy_status(&self, stored: &QueuePolicy) -> Option<QueuePolicyStatus> {
        status::of_policy(&self.queueing, stored)
    }
}

/// What reconcilers ask.
impl Engine {
    pub fn workload(&self, key: &ObjectKey) -> Option<&WorkloadRecord> {
        self.entry(key).map(|entry| &entry.record)
    }

    /// The reservation under which the Workload's owner may run now.
    pub fn admission(&self, key: &ObjectKey) -> Option<&Admission> {
        self.entry(key)?.admission()
    }

    /// The reason and message of an eviction that is under way. It may not be stored yet.
    pub fn eviction(&self, key: &ObjectKey) -> Option<(&str, &str)> {
        status::eviction(self.entry(key)?)
    }

    /// Whether an admitted Workload's next write will end its admission, so that a start would be in vain.
    pub fn is_eviction_due(&self, key: &ObjectKey) -> bool {
        self.entry(key).is_some_and(|entry| status::is_eviction_due(self.catalog(), entry))
    }

    /// Whether the last [`schedule`](Self::schedule) left the Workload pending, with no preemption
    /// under way for it. A slice that was left pending may do better by asking for less.
    pub fn was_passed_over(&self, key: &ObjectKey) -> bool {
        self.entry(key).is_some_and(|entry| entry.is_waiting() && entry.hold.is_none())
    }

    /// Whether the Workload waits for quota, or for room under a limit, that other work can give back.
    pub fn waits_for_held_quota(&self, key: &ObjectKey) -> bool {
        let wait = self.entry(key).and_then(|entry| self.queueing.view().wait(entry));
        wait.is_some_and(|wait| wait.is_for_held_quota())
    }

    /// The part of a Workload's stored reservation that is for at most `places` pods of one pod set.
    pub fn room(&self, key: &ObjectKey, pod_set: &str, places: i32) -> Option<PodSetQuota<'_>> {
        let entry = self.entry(key)?;
        PodSetQuota::new(self.catalog(), &entry.record, entry.reservation()?.queue, pod_set, places)
    }

    /// Whether any flavor has a topology.
    pub fn needs_nodes(&self) -> bool {
        self.catalog().flavors.keys().any(|&id| self.catalog().topology_of(id).is_some())
    }

    /// Where the pods of one pod set of an admitted Workload may go, if it has a topology assignment.
    pub fn places(&self, key: &ObjectKey, pod_set: &str) -> Option<Places> {
        self.queueing.view().places(key, pod_set)
    }

    /// What a pod would request, if it were made from `template` in `namespace` now.
    pub fn estimate(&self, namespace: &str, template: &PodShape) -> Option<Requests> {
        self.catalog().pod_defaults.estimate(namespace, template)
    }

    /// What a real pod is charged. `claims` gives the claim that was made for an entry of its `resourceClaims`, if that is known.
    pub fn requests_of_pod<'a>(
        &'a self,
        namespace: &str,
        pod: &PodShape,
        claims: &dyn Fn(&str) -> Option<&'a ClaimCharge>,
    ) -> Requests {
        self.catalog().pod_defaults.of_real_pod(namespace, pod, claims)
    }

    pub fn namespace_labels(&self, name: &str) -> Option<&BTreeMap<String, String>> {
        self.catalog().namespace_labels.get(name)
    }

    pub fn flavor(&self, name: &str) -> Option<&ResourceFlavorSpec> {
        self.catalog().flavors.get(&self.catalog().names.flavors.find(name)?)
    }

    /// Whether the LocalQueue's work runs in worker clusters.
    pub fn dispatches(&self, local_queue: &ObjectKey) -> bool {
        let catalog = self.catalog();
        let queue = catalog.local_queues.id(local_queue).and_then(|id| catalog.queue_of(id));
        queue
            .and_then(|id| catalog.queues[id].config.as_ref())
            .is_some_and(|it| catalog.dispatches(it))
    }

    /// Whether a ClusterQueue lists the flavor.
    pub fn is_flavor_in_use(&self, name: &str) -> bool {
        !self.catalog().queues_with_flavor(name).is_empty()
    }

    /// Whether a ClusterQueue lists the AdmissionCheck.
    pub fn is_admission_check_in_use(&self, name: &str) -> bool {
        !self.catalog().queues_with_check(name).is_empty()
    }

    /// Whether a Workload holds quota in the ClusterQueue.
    pub fn is_cluster_queue_in_use(&self, name: &str) -> bool {
        let View { catalog, queues, workloads, .. } = self.queueing.view();
        let mut holders = catalog.queues.id(name).into_iter().flat_map(|id| &queues[id].holders);
        holders.any(|&id| workloads[id].record.leftover.is_none())
    }
}

/// What people ask.
impl Engine {
    /// To be called after [`Engine::schedule`]. It changes no decision.
    pub fn explain(&mut self, key: &ObjectKey, name: Namer<'_>) -> Option<Explanation> {
        explain::explain(&mut self.queueing, key, name)
    }

    /// Has an entry for each of the Workloads that is pending. It costs a copy of the engine, and up to some seconds.
    pub fn expected_starts<'a>(
        &self,
        keys: impl IntoIterator<Item = &'a ObjectKey>,
    ) -> HashMap<ObjectKey, ExpectedStart> {
        estimate::expected_starts(&self.queueing, keys)
    }

    /// Whether the Workload holds quota in a queue that let it start by its time limit.
    pub fn relies_on_time_limit(&self, key: &ObjectKey) -> bool {
        let held = self.entry(key).and_then(Entry::reservation);
        held.is_some_and(|it| self.catalog().queues[it.queue].reads_lengths())
    }

    /// When an admitted Workload is stopped for its time limit.
    pub fn execution_deadline(&self, key: &ObjectKey) -> Option<Timestamp> {
        Some(self.queueing.view().execution_deadline(self.entry(key)?)?.0)
    }

    /// The message that the Workload's status should have, if it waits.
    pub fn reason_for_waiting(&self, key: &ObjectKey) -> Option<String> {
        Some(self.queueing.view().wait(self.entry(key)?)?.message(&self.catalog().names))
    }

    /// Why the Workload waits, if only an edit of it or of the setup can end that.
    pub fn lasting_obstacle(&self, key: &ObjectKey) -> Option<String> {
        explain::lasting_obstacle(&self.queueing, self.entry(key)?)
    }

    /// Why the work would wait for ever in the ClusterQueue that its LocalQueue leads to.
    pub fn foresee(&self, work: &NewWork) -> Option<String> {
        explain::foresee(&self.queueing, work)
    }

    /// The Workload for which this one is being preempted, while that waits for it.
    pub fn preemptor_of(&self, key: &ObjectKey) -> Option<&WorkloadRecord> {
        let entry = self.entry(key)?;
        match &entry.preemption {
            Some(it) => self.workload(&it.preemptor),
            None => Some(&self.queueing.view().workloads.get(entry.promised_to?)?.record),
        }
    }

    /// When a Workload that holds quota is expected to give it back.
    pub fn expected_end(&self, key: &ObjectKey) -> Option<Timestamp> {
        let entry = self.entry(key)?;
        Some(self.queueing.view().expected_end(entry, entry.reservation()?.queue)?.at)
    }

    /// How long the Workload is taken to run, once it starts.
    pub fn expected_length(&self, key: &ObjectKey) -> Option<Duration> {
        let entry = self.entry(key)?;
        self.queueing.view().length(entry, self.catalog().queue_of(entry.local_queue)?).expected()
    }

    pub fn budgets(&self, cluster_queue: &str) -> Vec<BudgetView> {
        explain::budgets(&self.queueing, cluster_queue)
    }

    /// All that counts as pending in the ClusterQueue, in its order.
    pub fn pending_in(&self, cluster_queue: &str) -> Vec<&WorkloadRecord> {
        let id = self.catalog().queues.id(cluster_queue);
        id.map(|id| self.queueing.pending_in(id)).unwrap_or_default()
    }

    /// Where the Workload holds quota, or else where its LocalQueue leads.
    pub fn cluster_queue_of(&self, key: &ObjectKey) -> Option<&str> {
        explain::cluster_queue_of(self.catalog(), self.entry(key)?)
    }

    /// The position of each Workload that is in a ClusterQueue's pending queue.
    pub fn queue_positions(&self) -> HashMap<&ObjectKey, QueuePosition> {
        let queues = self.catalog().queues.iter();
        queues.flat_map(|(id, _)| explain::positions_in(&self.queueing, id)).collect()
    }

    /// Every tree, by the name of its root. To be called after [`Engine::schedule`].
    pub fn quota_trees(&self) -> Vec<QuotaNodeView> {
        explain::quota_trees(&self.queueing)
    }

    /// The room in each domain of each topology flavor. To be called after [`Engine::schedule`].
    pub fn topologies(&self) -> Vec<TopologyView> {
        explain::topologies(self.queueing.view())
    }

    /// What the Workload is charged, by resource. A resource comes once for each flavor.
    pub fn charge(&self, key: &ObjectKey) -> impl Iterator<Item = (&str, Quantity)> {
        let (names, held) = (&self.catalog().names, self.entry(key).and_then(Entry::reservation));
        let usage = held.into_iter().flat_map(|held| held.usage.iter());
        usage.map(|(pair, it)| {
            (&**names.resources.name(pair.resource), names.quantity(pair.resource, it))
        })
    }

    /// For a Workload that counts as pending: whether it is inadmissible, and so skipped until something changes.
    pub fn is_set_aside(&self, key: &ObjectKey) -> Option<bool> {
        match self.entry(key)?.queue_state {
            QueueState::Waiting { queue, class, .. } => {
                Some(self.queueing.view().queues[queue].pending_queue.is_set_aside(class))
            }
            QueueState::Deferred(_) => Some(true),
            QueueState::Idle | QueueState::Reserved(_) => None,
        }
    }

    /// The figure by which admission fair sharing orders a LocalQueue, where it does.
    pub fn local_queue_usage(&self, key: &ObjectKey) -> Option<f64> {
        let View { catalog, queues, .. } = self.queueing.view();
        let id =
            catalog.settings.admission_fair_sharing.as_ref().and(catalog.local_queues.id(key))?;
        Some(queues[catalog.queue_of(id)?].pending_queue.usage(id))
    }
}

#[cfg(test)]
mod tests {
    impl super::Engine {
        /// For the tests that recount what is held.
        pub(crate) fn queueing(&self) -> &crate::queueing::Queueing {
            &self.queueing
        }

        /// All that a QueuePolicy's status would list, if it had no limit.
        pub(crate) fn usage_by_user(&self, queue: &str) -> Vec<sluice_crds::SubmitterUsage> {
            let catalog = self.catalog();
            let queue = catalog.queues.id(queue).into_iter();
            let users = queue.flat_map(|id| self.queueing.capacity().largest_users(id));
            users.map(|user| crate::status::policy::report_user(&catalog.names, user)).collect()
        }
    }
}
