//! The adapter for LeaderWorkerSet. It has no suspend field, and each of its replicas, a group of pods, has a Workload.

use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::validation::FieldError;
use sluice_crds::{PodSetTopologyRequest, keys};
use sluice_engine::Outcome;

use crate::kinds::adapter::{Adapter, OwnRules, PodSetSource, Reading, View};
use crate::kinds::overlay::Overlay;
use crate::kinds::pod_set::indexed_by;
use crate::kinds::suspend::Suspend;
use crate::kinds::{MAIN, Phase};
use crate::model::field::{Field, fault, field};
use crate::model::object::label;

const LEADER_TEMPLATE: &str = "spec.leaderWorkerTemplate.leaderTemplate";
const WORKER_TEMPLATE: &str = "spec.leaderWorkerTemplate.workerTemplate";
const SIZE: &str = "spec.leaderWorkerTemplate.size";
const REPLICAS: &str = "spec.replicas";
const WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";
/// An annotation on each worker.
const LEADER_NAME: &str = "leaderworkerset.sigs.k8s.io/leader-name";
const LEADER: &str = "leader";
const WORKER: &str = "worker";
/// Each group is a Workload, which is made whether or not it has pods.
const MAX_GROUPS: u32 = 10_000;

pub(super) struct LeaderWorkerSet;

#[derive(Debug)]
struct Groups {
    count: u32,
    replicas: u32,
    has_leader_template: bool,
}

impl Adapter for LeaderWorkerSet {
    fn suspend(&self) -> Option<&Suspend> {
        None
    }

    fn read(&self, job: &DynamicObject, _: Option<&Value>) -> Result<Reading, FieldError> {
        let number = |path| field(job, path).as_i64();
        let size = i32::try_from(number(SIZE).unwrap_or(1)).ok().filter(|size| *size > 0);
        let replicas =
            u32::try_from(number(REPLICAS).unwrap_or(1)).ok().filter(|it| *it <= MAX_GROUPS);
        let pod_set = |name: &str, place, count, ranks| PodSetSource {
            name: name.to_owned(),
            place: Field::at(place),
            is_written_in_place: true,
            count,
            ranks,
            ..PodSetSource::default()
        };
        let (count, has_leader_template) =
            (size.unwrap_or(1), !field(job, LEADER_TEMPLATE).is_null());
        let pod_sets = match has_leader_template {
            true => vec![
                pod_set(LEADER, LEADER_TEMPLATE, 1, PodSetTopologyRequest::default()),
                pod_set(WORKER, WORKER_TEMPLATE, count - 1, indexed_by(WORKER_INDEX)),
            ],
            false => vec![pod_set(MAIN, WORKER_TEMPLATE, count, indexed_by(WORKER_INDEX))],
        };
        let lacks_spec = pod_sets.iter().find(|it| !it.template(&job.data)["spec"].is_object());
        let fault = match (size, replicas) {
            (None, _) => Some(fault(SIZE, "must be from 1 to 2147483647")),
            (_, None) => Some(fault(REPLICAS, format_args!("must be from 0 to {MAX_GROUPS}"))),
            _ => lacks_spec.map(|it| fault(&it.place, "must have a spec")),
        };
        // The groups that a rollout adds for a while are counted in the status.
        let is_rolling =
            number("status.updatedReplicas").unwrap_or(0) < number(REPLICAS).unwrap_or(1);
        let surge = field(job, "spec.rolloutStrategy.rollingUpdateConfiguration.maxSurge");
        let may_surge = is_rolling && !surge.is_null() && surge != 0 && surge != "0%";
        let existing =
            number("status.replicas").filter(|_| may_surge).and_then(|it| u32::try_from(it).ok());
        let count = replicas.max(existing).unwrap_or(0).min(2 * MAX_GROUPS);
        Ok(Reading {
            pod_sets,
            view: Box::new(Groups { count, replicas: replicas.unwrap_or(0), has_leader_template }),
            fault,
            priority_class: None,
        })
    }

    fn group_labels(&self) -> Option<[&'static str; 2]> {
        Some(["leaderworkerset.sigs.k8s.io/name", "leaderworkerset.sigs.k8s.io/group-index"])
    }

    fn is_controller(&self, user: &str) -> bool {
        user == "system:serviceaccount:lws-system:lws-controller-manager"
    }
}

impl OwnRules for LeaderWorkerSet {
    /// A worker has Workloads only for the set's `replicas`, so a rollout there can add no group.
    fn clean_copy(&self, set: &mut Value) {
        let rollout = set.pointer_mut("/spec/rolloutStrategy/rollingUpdateConfiguration");
        if let Some(Value::Object(rollout)) = rollout {
            rollout.insert("maxSurge".into(), json!(0));
            if rollout.get("maxUnavailable").is_some_and(|it| it == 0 || it == "0%") {
                rollout.insert("maxUnavailable".into(), json!(1));
            }
        }
    }

    /// Exactly what Kueue gives the templates, since any other change to them would be a rollout.
    fn complete(&self, new: &mut DynamicObject, _: Option<&DynamicObject>) {
        let labels = [keys::QUEUE_NAME, keys::PRIORITY_CLASS]
            .map(|key| Some((key, label(&new.metadata, key)?)));
        let labels: Value = labels.into_iter().flatten().collect();
        let has_offset = !field(new, LEADER_TEMPLATE).is_null()
            && field(new, WORKER_TEMPLATE)["metadata"]["annotations"][keys::POD_SET_GROUP_NAME]
                .is_null();
        for (place, has_offset) in [(LEADER_TEMPLATE, false), (WORKER_TEMPLATE, has_offset)] {
            let mut metadata =
                json!({"labels": labels, "annotations": {keys::POD_GROUP_SERVING: "true"}});
            if has_offset {
                metadata["annotations"][keys::POD_INDEX_OFFSET] = json!("1");
            }
            if let Some(template @ Value::Object(_)) =
                new.data.pointer_mut(Field::at(place).pointer().as_str())
            {
                json_patch::merge(template, &json!({"metadata": metadata}));
            }
        }
    }
}

impl View for Groups {
    fn phase(&self) -> Phase {
        Phase::Running
    }

    fn outcome(&self) -> Option<&Outcome> {
        None
    }

    /// The status speaks of all groups together.
    fn is_ready(&self, _: i32) -> bool {
        false
    }

    fn groups(&self) -> u32 {
        self.count
    }

    fn is_surge(&self, index: u32) -> bool {
        index >= self.replicas
    }

    fn role_of<'a>(&self, pod: &'a Overlay) -> Option<&'a str> {
        let is_worker = pod.annotation(LEADER_NAME).is_some()
            || pod.label(WORKER_INDEX).is_some_and(|it| it != "0");
        Some(match (self.has_leader_template, is_worker) {
            (false, _) => MAIN,
            (true, false) => LEADER,
            (true, true) => WORKER,
        })
    }
}
