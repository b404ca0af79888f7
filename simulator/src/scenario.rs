//! Builds the scenario from the objects: an API server that has the queues, and the jobs to submit.
//!
//! All work passes the hooks here, so that a fault is found before any time is played.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::{Value, json};
use sluice_controllers::Integration;
use sluice_controllers::admission::fault;
use sluice_controllers::cache::Feed;
use sluice_controllers::memory::{Api, Key, Operator, key_of};
use sluice_crds::config::Configuration;
use sluice_crds::validation::FieldError;
use sluice_crds::{Submitter, keys};
use sluice_engine::{Name, ObjectKey};

use super::annotations::{MAX_DURATION, check_spelling, duration};
use super::input::Input;
use super::job_kinds::KindNames;
use super::objects::{Objects, Skipped};
use super::pods::{is_gated, pod_of};
use super::schema::{Schemas, text};
use super::uids::{new_uid, uid_of};
use super::{Error, MAX_OBJECTS, progress};

pub(super) const NOT_QUEUED: &str =
    "it names no queue, or the configuration leaves out its kind or namespace";

pub(super) struct Scenario {
    pub(super) api: Api,
    pub(super) operator: Operator,
    pub(super) jobs: Vec<Job>,
    /// So many of the first jobs ran in the cluster that they were exported from.
    pub(super) running: usize,
    pub(super) skipped: Skipped,
}

/// One Workload's worth of work: a replica of a Deployment, or the whole of anything else.
#[derive(Clone, Default)]
pub(super) struct Job {
    pub(super) kind: String,
    /// Set for a kind from a CRD.
    pub(super) custom: Option<Integration>,
    /// One of several pods that are each queued alone, and made again when they are preempted.
    pub(super) is_replica: bool,
    pub(super) namespace: Name,
    pub(super) name: Name,
    pub(super) queue: String,
    pub(super) arrival: Duration,
    pub(super) length: Option<Duration>,
    /// Why the hooks refuse a StatefulSet's pods.
    pub(super) refusal: Option<String>,
    /// Each object's arrival, and its JSON as the hooks have left it.
    pub(super) objects: IndexMap<Key, (Duration, Arc<str>)>,
}

struct ScenarioBuilder {
    scenario: Scenario,
    schemas: Schemas,
    /// By the name of the kind, for each kind that the operator watches.
    feeds: HashMap<Name, Arc<Feed>>,
    /// Each pod group's index in the list of jobs.
    groups: HashMap<ObjectKey, usize>,
    /// How many more objects and replicas there may be.
    room: usize,
}

pub(super) fn assemble(
    input: &Input,
    Objects { setup, work, kind_names, skipped, .. }: Objects,
    config: Configuration,
) -> Result<Scenario, Error> {
    let bar = progress("Checking", setup.len() + work.len());
    let mut api = Api::new(config, Timestamp::UNIX_EPOCH)?;
    api.trust_submitters();
    api.new_uid = new_uid;
    let feeds = feeds_of(&api);
    let scenario =
        Scenario { api, operator: Operator::default(), jobs: Vec::new(), running: 0, skipped };
    let (schemas, groups) = Default::default();
    let mut it = ScenarioBuilder { scenario, schemas, feeds, groups, room: MAX_OBJECTS };
    for object in bar.wrap_iter(setup.into_iter()) {
        let mut json = object.json();
        it.set_up(&mut json, &kind_names)
            .map_err(|fault| input.fault(object.origin, &json, &fault))?;
    }
    let Scenario { api, operator, .. } = &mut it.scenario;
    *operator = Operator::start(api);
    (operator.skips_background_writes, operator.is_simulation) = (true, true);
    operator.engine_mut().leave_verdicts_unread();
    it.feeds = feeds_of(api);
    for object in bar.wrap_iter(work.into_iter()) {
        let mut json = object.json();
        let job = it.check(&mut json).map_err(|fault| input.fault(object.origin, &json, &fault))?;
        job.map(|(job, pod)| it.add(job, pod, &json["spec"])).transpose()?;
        if object.was_running() {
            it.scenario.running = it.scenario.jobs.len();
        }
    }
    Ok(it.scenario)
}

fn feeds_of(api: &Api) -> HashMap<Name, Arc<Feed>> {
    Feed::all(api.config()).into_iter().map(|feed| (feed.kind.unique_name(), feed)).collect()
}

impl ScenarioBuilder {
    fn set_up(&mut self, json: &mut Value, kind_names: &KindNames) -> Result<(), FieldError> {
        self.schemas.admit(json)?;
        if json["kind"] == "JobKind" {
            json["status"] = json!({"kind": kind_names.kind_of(text(&json["metadata"]["name"]))});
        }
        if json["kind"] == "AdmissionCheck" {
            let active = json!({"type": keys::ACTIVE, "status": "True", "reason": "Simulated", "message": "", "lastTransitionTime": Timestamp::UNIX_EPOCH});
            json["status"] = json!({"conditions": [active]});
        }
        self.admit(json).map(|it| self.scenario.api.store(it))
    }

    /// The object as it would be stored. One that the operator could not decode is refused too.
    fn admit(&self, json: &Value) -> Result<Value, FieldError> {
        let admitted = self.scenario.api.admit(&Default::default(), json)?;
        // Only a Deployment's pods are submitted. The operator needs Kubernetes' defaults to decode the Deployment.
        // A Job has passed the stricter decoding of its own type.
        let kind = key_of(json).0;
        if let Some(feed) =
            self.feeds.get(&kind).filter(|_| !matches!(&*kind, "Deployment" | "Job"))
        {
            feed.decode(&admitted.to_string()).map_err(|why| fault("spec", why))?;
        }
        Ok(admitted)
    }

    /// The object's job, with the pod of which it has replicas if it has any. `None` if it is skipped.
    fn check(&mut self, json: &mut Value) -> Result<Option<(Job, Option<Value>)>, FieldError> {
        self.schemas.admit(json)?;
        check_spelling(json)?;
        let arrival = duration(json, keys::SUBMIT_AFTER)?.unwrap_or_default();
        let length = duration(json, keys::RUN_FOR)?;
        let deadline = json["spec"]["activeDeadlineSeconds"].as_u64().map(Duration::from_secs);
        let length = length.into_iter().chain(deadline.filter(|it| *it <= MAX_DURATION)).min();
        json["metadata"]["uid"] = json!(uid_of(self.scenario.jobs.len()));
        let (kind, metadata) = (&*key_of(json).0, &json["metadata"]);
        if json["spec"]["replicas"] == 0 {
            return Ok(self.skip(kind, "it has no replicas"));
        }
        let submitter = metadata["annotations"][keys::SUBMITTER].as_str();
        if submitter.is_some_and(|it| Submitter::parse(it).is_none()) {
            let message = r#"must be JSON, as in {"user": "alice", "groups": ["research"]}"#;
            return Err(fault(format_args!("metadata.annotations[{}]", keys::SUBMITTER), message));
        }
        if marks(json, keys::PREBUILT_WORKLOAD).next().is_some() {
            return Ok(self.skip(kind, "its prebuilt Workload stands for it"));
        }
        let feed = self.feeds.get(kind).cloned();
        let custom_feed = feed.as_ref().filter(|it| it.is_optional());
        if let Some(feed) = custom_feed.filter(|it| json["apiVersion"] != it.kind.api_version) {
            return Err(fault("apiVersion", format_args!("must be {}", feed.kind.api_version)));
        }
        if feed.is_none() && pod_of(json).is_none() {
            return Ok(self.skip(kind, NOT_QUEUED));
        }
        let config = self.scenario.api.config();
        let custom =
            custom_feed.and_then(|feed| config.queued().find(|it| it.api == feed.kind)).cloned();
        // A namespace that was not set up is taken to exist.
        let namespace = json!({"kind": "Namespace", "metadata": {"name": metadata["namespace"]}});
        if self.scenario.api.get(&key_of(&namespace)).is_none() {
            self.scenario.api.store(namespace);
        }
        let mut object = self.admit(json)?;
        let (pod, refusal) = match self.admit_replica(&object) {
            // A StatefulSet has a Workload also without its pods.
            Err(fault) if kind == "StatefulSet" => {
                (None, Some(format!("Its pods are refused: {fault}")))
            }
            pod => (pod?, None),
        };
        let is_of_set =
            |pod: &Value| pod["metadata"]["annotations"][keys::SUSPENDING_PARENT] == "statefulset";
        let is_replica = pod.as_ref().is_some_and(|it| !is_of_set(it));
        let queue = match (kind, &pod) {
            (_, Some(pod)) if is_replica => &pod["metadata"]["labels"][keys::QUEUE_NAME],
            _ if kind == "Deployment" || feed.is_none() => return Ok(self.skip(kind, NOT_QUEUED)),
            ("Workload", _) => &object["spec"]["queueName"],
            _ => &object["metadata"]["labels"][keys::QUEUE_NAME],
        };
        let queue = text(queue).to_owned();
        let group = marks(&object, keys::POD_GROUP_NAME)
            .find(|name| kind == "Pod" && !name.is_empty() && is_gated(&object))
            .map(Name::from);
        let key = key_of(&object);
        // Each group is a job of its own here, as each replica of a Deployment is.
        if custom.as_ref().is_some_and(Integration::has_groups) {
            object["spec"]["replicas"] = json!(1);
        }
        let job = Job {
            custom,
            is_replica,
            kind: group.as_ref().map_or(kind, |_| "PodGroup").to_owned(),
            namespace: key.1.namespace.clone(),
            name: group.unwrap_or_else(|| key.1.name.clone()),
            queue,
            arrival,
            length,
            refusal,
            objects: [(key, (arrival, object.to_string().into()))].into(),
        };
        Ok(Some((job, pod)))
    }

    fn skip<T>(&mut self, kind: &str, reason: &'static str) -> Option<T> {
        self.scenario.skipped.add(kind.split('.').next().unwrap_or(kind), reason);
        None
    }

    /// A pod of the owner, if the hooks hold it. They read its owner from the API server.
    fn admit_replica(&mut self, owner: &Value) -> Result<Option<Value>, FieldError> {
        let Some(pod) = pod_of(owner) else { return Ok(None) };
        self.scenario.api.store(owner.clone());
        let admitted = self.admit(&pod);
        self.scenario.api.remove(&key_of(owner));
        let pod = admitted
            .map_err(|it| FieldError { path: format!("spec.template.{}", it.path), ..it })?;
        Ok(Some(pod).filter(is_gated))
    }

    fn add(&mut self, mut job: Job, pod: Option<Value>, spec: &Value) -> Result<(), Error> {
        let has_groups = job.custom.as_ref().is_some_and(Integration::has_groups);
        let count = spec["replicas"]
            .as_u64()
            .or(spec["parallelism"].as_u64())
            .filter(|_| pod.is_some() || has_groups)
            .unwrap_or(1);
        self.room = self.room.checked_sub(count as usize).ok_or(Error::TooMany)?;
        let (jobs, key) = (&mut self.scenario.jobs, ObjectKey::new(&job.namespace, &job.name));
        let first = spec["ordinals"]["start"].as_u64().unwrap_or(0);
        let (pod, arrival) = (pod.map(|it| Arc::<str>::from(it.to_string())), job.arrival);
        let index = jobs.len();
        // No valid name has an underscore, so a replica cannot take the name of another pod.
        let replicas = (first..first + count).filter_map(|ordinal| {
            let name = key.sibling(&format!("{}_{index}-{ordinal}", key.name));
            Some((("Pod".into(), name), (arrival, pod.clone()?)))
        });
        match job.kind.as_str() {
            _ if has_groups => jobs.extend((0..count).map(|group| {
                let name = key.sibling(&format!("{}_{index}-{group}", key.name));
                let objects = job
                    .objects
                    .iter()
                    .map(|((kind, _), it)| ((kind.clone(), name.clone()), it.clone()));
                Job { objects: objects.collect(), ..job.clone() }
            })),
            _ if job.is_replica => {
                jobs.extend(replicas.map(|it| Job { objects: [it].into(), ..job.clone() }))
            }
            // A pod group ends with its longest-running member.
            "PodGroup" if let Some(&index) = self.groups.get(&key) => {
                let group = &mut jobs[index];
                group.length = group.length.zip(job.length).map(|(a, b)| a.max(b));
                group.objects.extend(job.objects);
            }
            kind => {
                self.groups.extend((kind == "PodGroup").then(|| (key.clone(), index)));
                job.objects.extend(replicas);
                jobs.push(job);
            }
        }
        Ok(())
    }
}

/// The values of the annotation and of the label that have this key.
fn marks<'a>(json: &'a Value, key: &'a str) -> impl Iterator<Item = &'a str> {
    ["annotations", "labels"].into_iter().filter_map(move |it| json["metadata"][it][key].as_str())
}
