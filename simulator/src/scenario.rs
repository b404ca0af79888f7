//! Builds the scenario from the objects: an engine with its queues, and the jobs to submit.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_controllers::{DryRun, Submitted};
use sluice_crds::validation::FieldError;
use sluice_crds::{ClusterQueue, Submitter, Workload, keys};
use sluice_engine::{Engine, ObjectKey};

use super::input::Input;
use super::objects::{Objects, Skipped};
use super::schema::{Schemas, text};
use super::{Error, MAX_OBJECTS, progress};

const MAX_DURATION: Duration = Duration::from_hours(24 * 366);

pub(super) struct Scenario {
    pub(super) engine: Engine,
    pub(super) queues: Vec<ClusterQueue>,
    pub(super) jobs: Vec<Job>,
    pub(super) skipped: Skipped,
}

/// One Workload's worth of work: a replica of a Deployment, or the whole of anything else.
#[derive(Clone)]
pub(super) struct Job {
    pub(super) kind: String,
    pub(super) key: ObjectKey,
    pub(super) queue: String,
    pub(super) arrival: Duration,
    pub(super) length: Option<Duration>,
    /// The Workload as JSON, or the reason why the job has none.
    workload: Result<Arc<str>, String>,
}

impl Job {
    pub(super) fn workload(&self) -> Result<Workload, String> {
        serde_json::from_str(&self.workload.clone()?).map_err(|error| error.to_string())
    }
}

/// A pod group arrives with the member that completes it, and ends with its longest-running member.
struct Group {
    /// The group's index in the list of jobs.
    index: usize,
    arrivals: Vec<Duration>,
    /// How many members it took to make its Workload.
    needed: usize,
}

struct ScenarioBuilder {
    dry_run: DryRun,
    schemas: Schemas,
    jobs: Vec<Job>,
    groups: HashMap<ObjectKey, Group>,
    skipped: Skipped,
}

pub(super) fn assemble(
    input: &Input,
    objects: Objects,
    dry_run: DryRun,
) -> Result<Scenario, Error> {
    let Objects { setup, work, skipped } = objects;
    let bar = progress("Checking", setup.len() + work.len());
    let mut it = ScenarioBuilder {
        dry_run,
        schemas: Schemas::default(),
        jobs: Vec::new(),
        groups: HashMap::new(),
        skipped,
    };
    let mut queues = Vec::new();
    for object in bar.wrap_iter(setup.into_iter()) {
        let mut json = object.json();
        it.set_up(&mut json).map_err(|fault| input.fault(object.origin, &json, &fault))?;
        queues.extend(
            ClusterQueue::deserialize(&json).ok().filter(|_| json["kind"] == "ClusterQueue"),
        );
    }
    for object in work {
        let mut json = object.json();
        let job =
            it.submit(&mut json).map_err(|fault| input.fault(object.origin, &json, &fault))?;
        let replicas = json["spec"]["replicas"].as_u64().filter(|_| json["kind"] == "Deployment");
        let copies = job.as_ref().map_or(0, |_| replicas.unwrap_or(1) as usize);
        if it.jobs.len() + copies > MAX_OBJECTS {
            return Err(Error::TooMany);
        }
        it.jobs.extend(job.into_iter().cycle().take(copies));
        bar.inc(1);
    }
    queues.sort_by_key(ResourceExt::name_any);
    Ok(Scenario { engine: it.dry_run.into_engine(), queues, jobs: it.jobs, skipped: it.skipped })
}

impl ScenarioBuilder {
    fn set_up(&mut self, json: &mut Value) -> Result<(), FieldError> {
        self.schemas.admit(json)?;
        if json["kind"] == "AdmissionCheck" {
            let active = json!({"type": keys::ACTIVE, "status": "True", "reason": "Simulated", "message": "", "lastTransitionTime": Timestamp::UNIX_EPOCH});
            json["status"] = json!({"conditions": [active]});
        }
        self.dry_run.set_up(json)
    }

    /// `None` if the object adds no job.
    fn submit(&mut self, json: &mut Value) -> Result<Option<Job>, FieldError> {
        self.schemas.admit(json)?;
        let (arrival, length) = (
            duration(json, keys::SUBMIT_AFTER)?.unwrap_or_default(),
            duration(json, keys::RUN_FOR)?,
        );
        let deadline = json["spec"]["activeDeadlineSeconds"].as_u64().map(Duration::from_secs);
        let length = length.into_iter().chain(deadline.filter(|it| *it <= MAX_DURATION)).min();
        if json["spec"]["replicas"] == 0 {
            self.skipped.add(json, "it has no replicas");
            return Ok(None);
        }
        let metadata = &json["metadata"];
        if metadata["annotations"][keys::SUBMITTER]
            .as_str()
            .is_some_and(|it| Submitter::parse(it).is_none())
        {
            let path = format!("metadata.annotations[{}]", keys::SUBMITTER);
            return Err(FieldError {
                path,
                message: r#"must be JSON, as in {"user": "alice", "groups": ["research"]}"#.into(),
            });
        }
        if ["labels", "annotations"]
            .iter()
            .any(|it| metadata[it][keys::PREBUILT_WORKLOAD].is_string())
        {
            self.skipped.add(json, "its prebuilt Workload stands for it");
            return Ok(None);
        }
        let Some(Submitted { group, queue, workload, .. }) = self.dry_run.submit(json)? else {
            self.skipped.add(
                json,
                "it names no queue, or the configuration leaves out its kind or namespace",
            );
            return Ok(None);
        };
        let workload = workload.map(|workload| json!(workload).to_string().into());
        let key = ObjectKey::new(
            text(&metadata["namespace"]),
            group.as_deref().unwrap_or(text(&metadata["name"])),
        );
        let kind = if group.is_some() { "PodGroup" } else { text(&json["kind"]) }.to_owned();
        if group.is_some() {
            let new = Group { index: self.jobs.len(), arrivals: Vec::new(), needed: 1 };
            let group = self.groups.entry(key.clone()).or_insert(new);
            group.arrivals.insert(group.arrivals.partition_point(|it| *it < arrival), arrival);
            if let Some(job) = self.jobs.get_mut(group.index) {
                if job.workload.is_err() {
                    (group.needed, job.workload) = (group.arrivals.len(), workload);
                }
                job.arrival = group.arrivals[group.needed - 1];
                job.length = job.length.zip(length).map(|(a, b)| a.max(b));
                return Ok(None);
            }
        }
        Ok(Some(Job { kind, key, queue, arrival, length, workload }))
    }
}

/// Reads a duration from the object's annotations or else its pod template's, as on the sandbox's nodes.
fn duration(json: &Value, key: &str) -> Result<Option<Duration>, FieldError> {
    let places = [
        ("metadata", &json["metadata"]),
        ("spec.template.metadata", &json["spec"]["template"]["metadata"]),
    ];
    let Some((place, text)) =
        places.into_iter().find_map(|(place, it)| Some((place, it["annotations"][key].as_str()?)))
    else {
        return Ok(None);
    };
    let parsed = text.parse::<kube::core::Duration>().ok();
    let parsed =
        parsed.filter(|it| !it.is_negative() && text.contains(|c: char| c.is_ascii_digit()));
    // Parsing goes through floating point, and times that are meant to be equal must be.
    let rounded = parsed
        .map(Duration::from)
        .filter(|it| *it <= MAX_DURATION)
        .map(|it| Duration::from_millis((it.as_secs_f64() * 1e3).round() as u64));
    rounded.map(Some).ok_or_else(|| FieldError {
        path: format!("{place}.annotations[{key}]"),
        message: format!("{text:.64?} must be a duration such as 90s or 1h30m, of at most a year"),
    })
}
