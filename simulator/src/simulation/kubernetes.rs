//! What surrounds the operator in a cluster: the users, Kubernetes' controllers, the kubelet and the
//! controllers of admission checks. Each answers a change at once.

use serde_json::{Value, json};
use sluice_controllers::memory::{Key, is_deleting};
use sluice_crds::{CheckState, keys};

use super::Simulation;
use crate::pods::is_gated;
use crate::schema::text;
use crate::uids::{index_of, uid_of};

impl Simulation {
    /// Stores one of the job's objects, in place of any earlier one of its name.
    pub(super) fn create(&mut self, job: usize, object: usize) -> Option<()> {
        let ((_, key), (_, json)) = self.outcome.runs[job].job.objects.get_index(object)?;
        let mut json: Value = serde_json::from_str(json).ok()?;
        json_patch::merge(&mut json["metadata"], &json!({"name": key.name, "uid": uid_of(job)}));
        self.api.store(json);
        self.outcome.runs[job].is_deleted = false;
        Some(())
    }

    /// The operator then finishes the job's Workload.
    pub(super) fn delete(&mut self, job: usize) {
        self.set_running(job, false);
        let run = &mut self.outcome.runs[job];
        run.is_deleted = true;
        run.job.objects.keys().for_each(|key| self.api.remove(key));
    }

    /// To be called when the operator has seen the change. What it does not queue is never run.
    pub(super) fn react_to(&mut self, key: &Key) -> Option<()> {
        let job = index_of(text(&self.api.get(key)?["metadata"]["uid"]))?;
        match (&*key.0, &self.outcome.runs[job].workload) {
            ("Workload", _) => self.follow_workload(job, key),
            ("Pod", Some(_)) => self.run_pod(job, key),
            (_, Some(_)) => {
                let kind =
                    self.outcome.runs[job].job.custom.as_ref().filter(|it| !it.is_gated())?;
                self.set_running(job, !kind.is_suspended(self.api.get(key)?));
                Some(())
            }
            _ => None,
        }
    }

    fn run_pod(&mut self, job: usize, key: &Key) -> Option<()> {
        let (pod, run) = (self.api.get(key)?, &mut self.outcome.runs[job]);
        let phase = &pod["status"]["phase"];
        if phase.is_null() && !is_gated(pod) {
            let ready =
                json!({"type": "Ready", "status": "True", "lastTransitionTime": self.api.now});
            self.api.set_status(key, &json!({"phase": "Running", "conditions": [ready]}));
            self.set_running(job, true);
        } else if *phase == "Running" && is_deleting(pod) {
            if run.job.kind == "StatefulSet" && !run.job.is_replica {
                let object = run.job.objects.get_index_of(key)?;
                self.create(job, object);
            } else {
                run.is_deleted = true;
                self.api.set_status(key, &json!({"phase": "Failed"}));
            }
            self.set_running(job, false);
        }
        Some(())
    }

    pub(super) fn follow_workload(&mut self, job: usize, key: &Key) -> Option<()> {
        let (engine, run) = (self.operator.cache().engine(), &mut self.outcome.runs[job]);
        let record = engine.workload(&key.1)?;
        if run.workload.replace(key.1.clone()).is_none() {
            run.cluster_queue = engine.cluster_queue_of(&key.1).map(str::to_owned);
            run.warning = None;
            self.to_estimate.iter_mut().for_each(|it| it.push(key.1.clone()));
        }
        for assignment in record.reservation().into_iter().flat_map(|it| &it.pod_set_assignments) {
            let places = assignment.topology_assignment.as_ref().map(|it| it.domains().collect());
            run.places.extend(places.map(|it| (assignment.name.clone(), it)));
        }
        let evicted = record.true_condition(keys::EVICTED);
        let is_reserved = record.reservation().is_some();
        let is_preempted = evicted.is_some_and(|it| it.reason == keys::PREEMPTED);
        let is_lost = evicted.is_some()
            && run.admitted.is_some()
            && matches!(&*run.job.kind, "Pod" | "PodGroup");
        let failure = record.true_condition(keys::FINISHED).filter(|_| run.finished.is_none());
        run.reason = evicted.or(failure).and_then(|it| match is_lost {
            true => Some(format!(
                "Evicted ({}), which deletes a pod, and nothing makes it again",
                it.reason
            )),
            false => (!is_preempted).then(|| it.message.clone()),
        });
        let awaits_checks =
            record.status.admission_checks.iter().any(|it| it.state != CheckState::Ready);
        if record.is_finished() || (is_lost && !is_reserved) {
            // A replica that met its time limit is not made again, or the simulation would never end.
            let is_replaced = is_preempted && run.job.is_replica;
            match run.is_in_engine_alone {
                true => self.operator.engine_mut().remove_workload(&key.1),
                false => self.api.remove(key),
            }
            self.delete(job);
            is_replaced.then(|| self.create(job, 0));
        } else if is_reserved && evicted.is_none() && awaits_checks {
            let mut checks = record.status.admission_checks.clone();
            checks.iter_mut().for_each(|it| it.state = CheckState::Ready);
            self.api.set_status(key, &json!({"admissionChecks": checks}));
        } else if (is_reserved && run.is_in_engine_alone)
            || run.job.custom.as_ref().is_some_and(|it| it.is_gated())
        {
            let runs = evicted.is_none() && record.true_condition(keys::ADMITTED).is_some();
            self.set_running(job, runs);
        }
        Some(())
    }
}
