//! Nothing waits that plainly fits its queue's unused nominal quota. Wherever some policy could be
//! the reason for waiting, this passes no judgement.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::amount::{Amount, UNIT, amount};
use super::charges::{Charges, submitter, sum, used, used_in_any_flavor};
use super::snapshot::{
    ADDED_REQUESTS, Snapshot, fields, holds_quota, is, is_deleting, is_in, is_live, items, name,
    named, namespace, quotas, text,
};
use crate::OperatorConfig;
use crate::harness::objects::condition;
use crate::operator::selects;

pub(super) fn check(snapshot: &Snapshot, charges: &Charges, config: &OperatorConfig) -> Result<()> {
    let settings = &config.settings;
    let blocks = settings["waitForPodsReady"]["blockAdmission"] == true;
    let evicting = snapshot.workloads.iter().any(|it| is(it, "QuotaReserved") && is(it, "Evicted"));
    if blocks || evicting || !settings["resources"].is_null() {
        return Ok(());
    }
    for workload in snapshot.workloads.iter().filter(|workload| is_queued(workload)) {
        if let Some(flavor) = fitting_flavor(workload, snapshot, charges) {
            let (namespace, name) = (namespace(workload), name(workload));
            bail!(
                "Workload {namespace}/{name} waits, but fits the unused quota of flavor {flavor}"
            );
        }
    }
    Ok(())
}

fn is_waiting(workload: &Value) -> bool {
    is_live(workload) && !holds_quota(workload)
}

fn is_queued(workload: &Value) -> bool {
    let gates = &workload["metadata"]["annotations"]["kueue.x-k8s.io/admission-gated-by"];
    let checks = items(&workload["status"]["admissionChecks"]);
    is_waiting(workload)
        && !is_deleting(workload)
        && text(gates).is_empty()
        && checks.iter().all(|check| check["state"] == "Pending" || check["state"] == "Ready")
        && workload["status"]["requeueState"]["requeueAt"].is_null()
        && condition(workload, "Requeued")["status"] != "False"
        && condition(workload, "QuotaReserved")["reason"] != "OnHold"
        && !is(workload, "WaitingForReplacementPods")
}

fn fitting_flavor<'a>(
    workload: &Value,
    snapshot: &'a Snapshot,
    charges: &Charges,
) -> Option<&'a str> {
    let queue = open_queue(workload, snapshot, charges)?;
    let requests = plain_requests(workload, snapshot)?;
    if !is_within_limits(workload, &requests, queue, snapshot, charges)? {
        return None;
    }
    let usage = sum(charges.to(queue))?;
    let nominal: BTreeMap<_, _> = quotas(queue).collect();
    let fits = |flavor: &&str| {
        requests.iter().all(|(resource, request)| match nominal.get(&(*flavor, *resource)) {
            Some(quota) => Some(used(&usage, flavor, resource) + request) <= *quota,
            None => *resource == "pods",
        })
    };
    let is_plain = |flavor: &&Value| {
        items(&flavor["spec"]["nodeTaints"]).is_empty() && flavor["spec"]["topologyName"].is_null()
    };
    let listed = |flavor: &&str| nominal.keys().any(|(name, _)| name == flavor);
    snapshot.flavors.iter().filter(is_plain).map(name).filter(listed).find(fits)
}

/// Work that has no submitter counts against its namespace.
fn identity(submitter: &str, object: &Value) -> Value {
    serde_json::from_str(submitter)
        .unwrap_or_else(|_| json!({"user": format!("namespace:{}", namespace(object))}))
}

/// Whether every entry of the queue's policy that binds the submitter has room for the requests.
fn is_within_limits(
    workload: &Value,
    requests: &BTreeMap<&str, Amount>,
    queue: &Value,
    snapshot: &Snapshot,
    charges: &Charges,
) -> Option<bool> {
    let who = identity(submitter(workload), workload);
    let Some(policy) = named(&snapshot.policies, name(queue)) else {
        return Some(true);
    };
    let has_room = |limit: &Value, shares: &dyn Fn(&Value) -> bool| {
        let holders = || charges.to(queue).filter(|it| shares(&identity(it.submitter, it.object)));
        let usage = sum(holders())?;
        let fits = fields(&limit["maxResources"]).all(|(resource, most)| {
            let used = used_in_any_flavor(&usage, resource);
            requests
                .get(resource)
                .is_none_or(|request| Some(used + request) <= amount(resource, most))
        });
        let count = holders().filter(|it| it.is_workload).count() as u64;
        Some(fits && limit["maxWorkloads"].as_u64().is_none_or(|most| count < most))
    };
    let naming = |field: &str, name: &Value| {
        items(&policy["spec"]["limits"]).iter().find(|limit| items(&limit[field]).contains(name))
    };
    let own = naming("users", &who["user"]).or_else(|| naming("users", &"*".into()));
    let mut is_within =
        own.map_or(Some(true), |limit| has_room(limit, &|other| other["user"] == who["user"]))?;
    for group in items(&who["groups"]) {
        if let Some(limit) = naming("groups", group) {
            is_within &= has_room(limit, &|other| items(&other["groups"]).contains(group))?;
        }
    }
    Some(is_within)
}

/// The Workload's ClusterQueue, if nothing but its own nominal quota decides there.
fn open_queue<'a>(
    workload: &Value,
    snapshot: &'a Snapshot,
    charges: &Charges,
) -> Option<&'a Value> {
    let local = snapshot.local_queues.iter().find(|queue| is_in(workload, queue))?;
    let queue = named(&snapshot.cluster_queues, text(&local["spec"]["clusterQueue"]))?;
    let spec = &queue["spec"];
    let alone = snapshot.workloads.iter().filter(|it| is_waiting(it)).count() == 1;
    let may_have_lent = !spec["cohortName"].is_null()
        && snapshot.cluster_queues.iter().any(|other| may_borrow(other, charges));
    let open = is(local, "Active")
        && is(queue, "Active")
        && selects(&spec["namespaceSelector"], snapshot.namespace_of(workload)?)
        && (alone || spec["queueingStrategy"] != "StrictFIFO")
        && !may_have_lent;
    open.then_some(queue)
}

fn may_borrow(queue: &Value, charges: &Charges) -> bool {
    let nominal: BTreeMap<_, _> = quotas(queue).collect();
    sum(charges.to(queue)).is_none_or(|usage| {
        usage.iter().any(|((flavor, resource), used)| {
            Some(*used) > nominal.get(&(flavor, resource)).copied().flatten()
        })
    })
}

/// The Workload's total requests, if its containers' requests are all that there is to them.
fn plain_requests<'a>(
    workload: &'a Value,
    snapshot: &Snapshot,
) -> Option<BTreeMap<&'a str, Amount>> {
    const UNMODELED_FIELDS: [&str; 7] = [
        "affinity",
        "initContainers",
        "nodeSelector",
        "overhead",
        "resourceClaims",
        "resources",
        "runtimeClassName",
    ];
    let has_added = workload["metadata"]["annotations"][ADDED_REQUESTS].is_string();
    if has_added
        || snapshot.limit_ranges.iter().any(|range| namespace(range) == namespace(workload))
    {
        return None;
    }
    let mut requests = BTreeMap::new();
    for pod_set in items(&workload["spec"]["podSets"]) {
        let pod = &pod_set["template"]["spec"];
        let wants_topology =
            fields(&pod_set["topologyRequest"]).any(|(key, _)| key != "podIndexLabel");
        if wants_topology || UNMODELED_FIELDS.iter().any(|field| !pod[field].is_null()) {
            return None;
        }
        let count = Amount::from(pod_set["count"].as_u64()?);
        *requests.entry("pods").or_default() += count * UNIT;
        for container in pod["containers"].as_array()? {
            let resources = &container["resources"];
            if fields(&resources["limits"])
                .any(|(name, limit)| &resources["requests"][name] != limit)
            {
                return None;
            }
            for (resource, quantity) in fields(&resources["requests"]) {
                *requests.entry(resource).or_default() += count * amount(resource, quantity)?;
            }
        }
    }
    // With only `pods`, the template may well be one that the operator cannot read.
    (requests.len() > 1).then_some(requests)
}
