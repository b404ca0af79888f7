//! A naive count of what is charged and what runs. It reads plain JSON and has its own arithmetic, so it
//! shares no mistake with the operator.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_crds::config::{Configuration, DEFAULT_NAMESPACE};
use sluice_crds::keys;

use crate::memory::is_deleting;
use crate::prepare::items;
use crate::tests::fixture::{condition, has_ended, is_true, name};

const FIRST_SLICE: &str = "kueue.x-k8s.io/workload-slice-name";

/// Thousandths of a unit, by resource.
type Amounts<'a> = BTreeMap<&'a str, i64>;

pub(super) struct Snapshot<'a> {
    by_kind: BTreeMap<&'a str, Vec<&'a Value>>,
    config: &'a Configuration,
    now: Timestamp,
}

/// A Workload that holds quota, or a pod that has outlived its reservation.
struct Charge<'a> {
    object: &'a Value,
    cluster_queue: &'a Value,
    local_queue: &'a Value,
    amounts: Amounts<'a>,
}

macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(format!($($message)*));
        }
    };
}

impl<'a> Snapshot<'a> {
    pub(super) fn new(
        objects: impl Iterator<Item = &'a Value>,
        config: &'a Configuration,
        now: Timestamp,
    ) -> Self {
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        objects.for_each(|it| by_kind.entry(it["kind"].as_str().unwrap()).or_default().push(it));
        Self { by_kind, config, now }
    }

    /// Each queue reports the sum of what is charged to it, and in each flavor at least its reservations.
    pub(super) fn check_usage(&self) -> Result<(), String> {
        let charges = self.charges();
        for queue in self.all("ClusterQueue").chain(self.all("LocalQueue")) {
            let is_in_queue = |it: &&Charge<'_>| match queue["kind"] == "ClusterQueue" {
                true => it.cluster_queue == name(queue),
                false => it.local_queue == name(queue) && is_beside(it.object, queue),
            };
            let reserving = Vec::from_iter(charges.iter().filter(is_in_queue));
            let mut admitted = reserving.clone();
            admitted.retain(|it| it.object["kind"] == "Pod" || is_true(it.object, keys::ADMITTED));
            check_status(queue, &reserving, "reservingWorkloads", "flavorsReservation")?;
            check_status(queue, &admitted, "admittedWorkloads", "flavorsUsage")?;
        }
        Ok(())
    }

    /// No queued Job is started without an admitted Workload that covers what it asks for.
    pub(super) fn check_jobs(&self) -> Result<(), String> {
        let is_started = |job: &&Value| {
            job["spec"]["suspend"] != true && !is_true(job, "Complete") && !is_true(job, "Failed")
        };
        for job in
            self.all("Job").filter(is_started).filter(|it| self.is_queued(it) && !is_deleting(it))
        {
            let is_admitted =
                |it: &&Value| owns(job, it) && holds_quota(it) && is_true(it, keys::ADMITTED);
            let workload = self.all("Workload").find(is_admitted);
            let workload = workload.ok_or_else(|| format!("Job {} is not admitted", name(job)))?;
            let (spec, assigned) = (&job["spec"], assignments(workload)[0]["count"].as_i64());
            let done = job["status"]["succeeded"].as_i64().unwrap_or(0);
            let remaining = spec["completions"].as_i64().map_or(i64::MAX, |all| all - done);
            let wanted = spec["parallelism"].as_i64().min(Some(remaining));
            // An elastic Job may ask for more, since its surplus pods are gated.
            ensure!(
                is_elastic(job) || wanted <= assigned,
                "Job {} wants {wanted:?} pods",
                name(job)
            );
        }
        Ok(())
    }

    /// No live pod of queued work runs without a reservation that has room for it. Only a terminating pod
    /// or an orphan may outlive its reservation.
    pub(super) fn check_pods(&self) -> Result<(), String> {
        let live = self.live_pods();
        for (pod, _) in live.iter().filter(|(_, workload)| !workload.is_some_and(holds_quota)) {
            let may_be_left =
                |owner| first_slice(pod).is_some() && (is_deleting(pod) || is_deleting(owner));
            let is_allowed = self.queued_as(pod).is_none_or(may_be_left);
            ensure!(is_allowed, "Pod {} runs with no admitted Workload", name(pod));
        }
        for workload in self.all("Workload").filter(|it| holds_quota(it)) {
            let (pods, reserved) = (pods_of(workload, &live), reserved(workload, None));
            // The Job controller makes and replaces pods without asking, so they are only charged.
            let has_no_gate = !is_elastic(workload) && pods.iter().all(|it| is_of_job(it));
            let placed = pods.iter().filter(|it| !has_no_gate || !is_deleting(it)).count() as i64;
            ensure!(placed <= charged_pods(workload), "{placed} pods run on {}", name(workload));
            for (resource, requested) in self.requests(&pods).into_iter().filter(|_| !has_no_gate) {
                let is_covered = resource == "pods" || Some(&requested) <= reserved.get(resource);
                ensure!(
                    is_covered,
                    "the pods of {} request {requested}m of {resource}",
                    name(workload)
                );
            }
        }
        Ok(())
    }

    /// Nothing waits that plainly fits its queue's unused nominal quota. Wherever some policy could be
    /// the reason for waiting, this passes no judgement.
    pub(super) fn check_waiting(&self) -> Result<(), String> {
        let blocks = self.config.wait_for_pods_ready().is_some_and(|it| it.block_admission);
        let is_stopping =
            |it: &Value| is_true(it, keys::QUOTA_RESERVED) && is_true(it, keys::EVICTED);
        let is_lent = |queue: &Value| {
            let mut quotas = items(&queue["status"]["flavorsReservation"])
                .iter()
                .flat_map(|it| items(&it["resources"]));
            quotas.any(|it| it.get("borrowed").map(amount) > Some(0))
        };
        let may_change_requests =
            self.config.resources != Default::default() || self.all("LimitRange").count() > 0;
        if blocks
            || may_change_requests
            || self.all("Workload").any(is_stopping)
            || self.all("ClusterQueue").any(is_lent)
        {
            return Ok(());
        }
        for workload in self.all("Workload").filter(|it| is_pending(it)) {
            ensure!(
                self.fits(workload) != Some(true),
                "Workload {} waits, but fits",
                name(workload)
            );
        }
        Ok(())
    }

    /// Whether the first flavor has room, if nothing else decides.
    fn fits(&self, workload: &'a Value) -> Option<bool> {
        let named = |kind, wanted: &Value| {
            self.all(kind)
                .find(|it| wanted == name(it) && (kind != "LocalQueue" || is_beside(it, workload)))
        };
        let local = named("LocalQueue", &workload["spec"]["queueName"])?;
        let queue = named("ClusterQueue", &local["spec"]["clusterQueue"])?;
        let quotas = &queue["spec"]["resourceGroups"][0]["flavors"][0];
        let policy = named("QueuePolicy", &queue["metadata"]["name"]);
        let is_open = is_true(local, "Active")
            && is_true(queue, "Active")
            && queue["spec"]["namespaceSelector"] == json!({})
            && queue["spec"]["queueingStrategy"] != "StrictFIFO"
            && policy.is_none_or(|it| it["spec"]["limits"].is_null())
            && named("ResourceFlavor", &quotas["name"])?["spec"]["nodeTaints"].is_null();

        let mut needed = plain_requests(workload).filter(|_| is_open)?;
        let used = items(&queue["status"]["flavorsReservation"][0]["resources"]);
        let of = |list: &[Value], resource, field| {
            Some(amount(&list.iter().find(|it| it["name"] == resource)?[field]))
        };
        needed.retain(|&resource, request| {
            of(items(&quotas["resources"]), resource, "nominalQuota")
                < Some(*request + of(used, resource, "total").unwrap_or(0))
        });
        Some(needed.is_empty())
    }

    /// A Workload is charged, in each resource, the larger of its reservation and what its live pods request.
    fn charges(&self) -> Vec<Charge<'a>> {
        let (live, mut charges) = (self.live_pods(), Vec::new());
        for workload in self.all("Workload").filter(|it| !is_true(it, keys::FINISHED)) {
            let pods = pods_of(workload, &live);
            if holds_quota(workload) || !pods.is_empty() {
                let mut amounts = reserved(workload, None);
                raise(&mut amounts, self.requests(&pods));
                let cluster_queue = &workload["status"]["admission"]["clusterQueue"];
                let local_queue = &workload["spec"]["queueName"];
                charges.push(Charge { object: workload, cluster_queue, local_queue, amounts });
            }
        }
        for (pod, workload) in live {
            if workload.map_or(first_slice(pod).is_some(), |it| is_true(it, keys::FINISHED)) {
                let labels = &pod["metadata"]["labels"];
                charges.push(Charge {
                    object: pod,
                    cluster_queue: &labels[keys::CLUSTER_QUEUE_NAME],
                    local_queue: &labels[keys::LOCAL_QUEUE_NAME],
                    amounts: self.requests(&[pod]),
                });
            }
        }
        charges
    }

    /// The pods that have no gate and have not ended, each with the Workload that it runs on. A
    /// terminating pod counts until its grace period is over.
    fn live_pods(&self) -> Vec<(&'a Value, Option<&'a Value>)> {
        let is_live = |pod: &&Value| {
            let end = Timestamp::deserialize(&pod["metadata"]["deletionTimestamp"]).ok();
            is_released(pod) && end.is_none_or(|end| self.now < end)
        };
        self.all("Pod").filter(is_live).map(|pod| (pod, self.workload_of(pod))).collect()
    }

    /// The pod's own, else its owner's, else the one that admitted it. While one slice takes over from
    /// another, the larger one counts.
    fn workload_of(&self, pod: &Value) -> Option<&'a Value> {
        let uids = [&pod["metadata"]["uid"], &pod["metadata"]["ownerReferences"][0]["uid"]];
        let ties = |workload: &Value| {
            let owners = items(&workload["metadata"]["ownerReferences"]);
            let [own, owners] = uids.map(|uid| owners.iter().any(|it| it["uid"] == *uid));
            let slice = workload["metadata"]["annotations"][FIRST_SLICE].as_str();
            [own, owners, first_slice(pod) == slice.or(Some(name(workload)))]
        };
        let is_replaced =
            |it: &Value| condition(it, keys::FINISHED)["reason"] == "WorkloadSliceReplaced";
        self.all("Workload")
            .filter(|it| ties(it).contains(&true) && is_beside(it, pod))
            .filter(|it| is_true(it, keys::ADMITTED) && !is_replaced(it))
            .max_by_key(|it| {
                let size = reserved(it, None).values().sum::<i64>();
                (ties(it)[..2].to_vec(), holds_quota(it), charged_pods(it), size)
            })
    }

    /// The object that should own a Workload for this pod, if any should.
    fn queued_as(&self, pod: &'a Value) -> Option<&'a Value> {
        let role = |it: &'a Value| &it["metadata"]["annotations"][keys::SPARK_ROLE];
        let parent = |kind| self.all(kind).find(|it| owns(it, pod));
        let owner = parent("StatefulSet").or(parent("Job")).filter(|it| self.is_queued(it));
        let is_executor = pod["metadata"]["labels"]["spark-role"] == "executor";
        let driver = parent("Pod").filter(|it| is_executor && role(it) == "driver");
        let metadata = &pod["metadata"];
        let is_queued = match metadata["annotations"][keys::SUSPENDING_PARENT].as_str() {
            Some(parent) => parent == "deployment",
            None if metadata["labels"][keys::MANAGED] == "true" => true,
            None => metadata["ownerReferences"].is_null() && self.is_queued(pod),
        };
        owner.or(driver).or((is_queued && role(pod) != "executor").then_some(pod))
    }

    fn is_queued(&self, owner: &Value) -> bool {
        let selector =
            Selector::try_from(self.config.managed_namespaces(DEFAULT_NAMESPACE)).unwrap();
        let namespace = self.all("Namespace").find(|it| owner["metadata"]["namespace"] == name(it));
        let labels = Deserialize::deserialize(&namespace.unwrap()["metadata"]["labels"]).unwrap();
        let names_queue = owner["metadata"]["labels"][keys::QUEUE_NAME].is_string();
        selector.matches(&labels) && (names_queue || self.config.manage_jobs_without_queue_name)
    }

    /// Nothing, if the `resources` settings may exclude or rename any of it.
    fn requests(&self, pods: &[&'a Value]) -> Amounts<'a> {
        let mut total = Amounts::new();
        for pod in pods.iter().filter(|_| self.config.resources == Default::default()) {
            let of = |container: &'a Value| amounts(&container["resources"]["requests"]);
            let mut needs = Amounts::from([("pods", 1000)]);
            items(&pod["spec"]["containers"]).iter().for_each(|it| add(&mut needs, of(it)));
            items(&pod["spec"]["initContainers"]).iter().for_each(|it| raise(&mut needs, of(it)));
            add(&mut total, needs);
        }
        total
    }

    fn all(&self, kind: &str) -> impl Iterator<Item = &'a Value> {
        self.by_kind.get(kind).into_iter().flatten().copied()
    }
}

fn check_status(
    queue: &Value,
    charges: &[&Charge<'_>],
    count: &str,
    usage: &str,
) -> Result<(), String> {
    let (status, names) =
        (&queue["status"], Vec::from_iter(charges.iter().map(|it| name(it.object))));
    let wrong = || format!("{} {} reports {status} for {names:?}", queue["kind"], name(queue));
    let workloads = charges.iter().filter(|it| it.object["kind"] == "Workload").count() as u64;
    ensure!(status[count].as_u64().unwrap_or(0) == workloads, "{count}: {}", wrong());

    let mut reported = Amounts::new();
    for flavor in items(&status[usage]) {
        let mut least = Amounts::new();
        charges.iter().for_each(|it| add(&mut least, reserved(it.object, Some(&flavor["name"]))));
        for entry in items(&flavor["resources"]) {
            let (resource, total) = (entry["name"].as_str().unwrap(), amount(&entry["total"]));
            ensure!(least.get(resource) <= Some(&total), "{usage}: {}", wrong());
            add(&mut reported, [(resource, total)].into());
        }
    }
    let has_quota = !queue["spec"]["resourceGroups"].is_null();
    ensure!(!reported.is_empty() || !has_quota || charges.is_empty(), "{usage}: {}", wrong());
    for (resource, total) in reported {
        let charged: i64 = charges.iter().filter_map(|it| it.amounts.get(resource)).sum();
        ensure!(total == charged, "{charged}m of {resource} are charged: {}", wrong());
    }
    Ok(())
}

fn is_pending(workload: &Value) -> bool {
    let reserved = condition(workload, keys::QUOTA_RESERVED);
    reserved["status"] != "True"
        && !["AdmissionGated", "OnHold"].iter().any(|it| reserved["reason"] == *it)
        && workload["spec"]["active"] != false
        && condition(workload, "Requeued")["status"] != "False"
        && ![keys::FINISHED, "WaitingForReplacementPods"].iter().any(|it| is_true(workload, it))
        && !is_deleting(workload)
}

/// What all of a Workload's pods request, if their containers' requests are all that there is to them.
fn plain_requests(workload: &Value) -> Option<Amounts<'_>> {
    let mut total = Amounts::new();
    for pod_set in items(&workload["spec"]["podSets"]) {
        let (spec, count) = (&pod_set["template"]["spec"], pod_set["count"].as_i64()?);
        if ["initContainers", "nodeSelector", "resourceClaims"].iter().any(|it| !spec[it].is_null())
        {
            return None;
        }
        for container in items(&spec["containers"]) {
            for (resource, request) in amounts(&container["resources"]["requests"]) {
                // An amount that overflows fits no quota.
                let all = request.checked_mul(count).filter(|it| *it < i64::MAX / 4)?;
                add(&mut total, [(resource, all)].into());
            }
        }
    }
    let has_added = workload["metadata"]["annotations"]["sluice.dev/added-requests"].is_string();
    (!has_added && !total.is_empty()).then_some(total)
}

fn pods_of<'a>(workload: &Value, live: &[(&'a Value, Option<&Value>)]) -> Vec<&'a Value> {
    let runs_on_it = |it: &&(_, Option<&Value>)| it.1.is_some_and(|it| std::ptr::eq(it, workload));
    live.iter().filter(runs_on_it).map(|it| it.0).collect()
}

/// What a Workload's admission says of one flavor or of all, less the share of the pods that are done.
fn reserved<'a>(workload: &'a Value, flavor: Option<&Value>) -> Amounts<'a> {
    let mut total = Amounts::new();
    for assignment in assignments(workload) {
        let (assigned, charged) = pod_counts(workload, assignment);
        let mut usage = amounts(&assignment["resourceUsage"]);
        usage.retain(|resource, _| flavor.is_none_or(|it| assignment["flavors"][resource] == *it));
        usage.values_mut().for_each(|it| *it = *it * charged / assigned.max(1));
        add(&mut total, usage);
    }
    total
}

fn charged_pods(workload: &Value) -> i64 {
    assignments(workload).iter().map(|it| pod_counts(workload, it).1).sum()
}

/// The pods that an assignment was made for, and those of them that are still charged.
fn pod_counts(workload: &Value, assignment: &Value) -> (i64, i64) {
    let count_in = |list: &Value| {
        items(list).iter().find(|it| it["name"] == assignment["name"])?["count"].as_i64()
    };
    let wanted = count_in(&workload["spec"]["podSets"]).unwrap_or(1);
    let reclaimable = count_in(&workload["status"]["reclaimablePods"]).unwrap_or(0);
    let assigned = assignment["count"].as_i64().unwrap_or(wanted);
    (assigned, assigned.min(wanted - reclaimable).max(0))
}

fn assignments(workload: &Value) -> &[Value] {
    items(&workload["status"]["admission"]["podSetAssignments"])
}

fn holds_quota(workload: &Value) -> bool {
    let is_live = workload["spec"]["active"] != false && !is_true(workload, keys::FINISHED);
    is_live && is_true(workload, keys::QUOTA_RESERVED)
}

/// Of the Workload that admitted the pod, if any did.
fn first_slice(pod: &Value) -> Option<&str> {
    let annotations = &pod["metadata"]["annotations"];
    annotations[FIRST_SLICE].as_str().or(annotations[keys::WORKLOAD].as_str())
}

pub(super) fn is_released(pod: &Value) -> bool {
    !has_ended(pod) && pod["spec"]["schedulingGates"][0].is_null()
}

fn is_of_job(pod: &Value) -> bool {
    let labels = &pod["metadata"]["labels"];
    labels["batch.kubernetes.io/controller-uid"].is_string() && labels[keys::MANAGED].is_null()
}

fn is_elastic(object: &Value) -> bool {
    object["metadata"]["annotations"][keys::ELASTIC_JOB] == "true"
}

fn is_beside(one: &Value, other: &Value) -> bool {
    one["metadata"]["namespace"] == other["metadata"]["namespace"]
}

fn owns(owner: &Value, object: &Value) -> bool {
    items(&object["metadata"]["ownerReferences"])
        .iter()
        .any(|it| it["uid"] == owner["metadata"]["uid"])
}

fn add<'a>(total: &mut Amounts<'a>, more: Amounts<'a>) {
    more.into_iter().for_each(|(resource, it)| *total.entry(resource).or_default() += it);
}

fn raise<'a>(amounts: &mut Amounts<'a>, least: Amounts<'a>) {
    for (resource, least) in least {
        let amount = amounts.entry(resource).or_default();
        *amount = least.max(*amount);
    }
}

fn amounts(list: &Value) -> Amounts<'_> {
    list.as_object().into_iter().flatten().map(|(name, it)| (name.as_str(), amount(it))).collect()
}

/// A Kubernetes quantity, in thousandths.
pub(super) fn amount(quantity: &Value) -> i64 {
    let text = quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned);
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power =
        |suffixes: &[&str]| suffixes.iter().position(|it| *it == suffix).map(|it| it as i32);
    let binary = power(&["", "Ki", "Mi", "Gi", "Ti"]).map(|it| 1000.0 * 1024_f64.powi(it));
    let decimal = || power(&["m", "", "k", "M", "G", "T", "P", "E"]).map(|it| 1000_f64.powi(it));
    (number.parse::<f64>().unwrap() * binary.or_else(decimal).unwrap()).round() as i64
}
