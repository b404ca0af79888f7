//! What is charged. A Workload that holds quota is charged, in each resource, the larger of its
//! reservation and what its live pods request. A pod that outlives its reservation is charged what it requests.

use std::collections::BTreeMap;

use serde_json::Value;

use super::amount::{Amount, Amounts, UNIT, amount};
use super::reservation::LivePod;
use super::snapshot::{Snapshot, fields, items, name, named, namespace, pod_counts, text};
use crate::OperatorConfig;

/// By flavor and resource.
pub(super) type Usage = BTreeMap<(String, String), Amount>;

pub(super) struct Charge<'a> {
    /// A Workload, or a pod that has outlived its reservation.
    pub(super) object: &'a Value,
    pub(super) is_workload: bool,
    pub(super) is_admitted: bool,
    pub(super) cluster_queue: String,
    pub(super) local_queue: &'a str,
    /// The submitter annotation, or empty.
    pub(super) submitter: &'a str,
    /// `None` if no sum can be expected, as for a stored reservation that is negative or overflows.
    usage: Option<Usage>,
}

pub(super) struct Charges<'a>(Vec<Charge<'a>>);

impl<'a> Charges<'a> {
    pub(super) fn of(snapshot: &'a Snapshot, config: &OperatorConfig) -> Self {
        let (all, live) = (snapshot.reservations(), snapshot.live_pods());
        let reservations: Vec<_> = all.iter().map(|(_, reservation)| reservation).collect();
        // These settings exclude and rename resources.
        let are_requests_known = config.settings["resources"].is_null();

        let (mut charges, mut pods_of) = (Vec::new(), vec![Vec::new(); all.len()]);
        for (object, pod) in &live {
            match pod.runs_on(&reservations) {
                Some(index) if !reservations[index].is_finished => pods_of[index].push(pod),
                Some(index) => charges.extend(Charge::of_pod(object, pod, all[index].0, snapshot)),
                None if pod.was_admitted() => {
                    charges.extend(Charge::of_pod(object, pod, &Value::Null, snapshot));
                }
                None => {}
            }
        }
        for charge in charges.iter_mut().filter(|_| !are_requests_known) {
            charge.usage = None;
        }

        for ((workload, reservation), pods) in all.iter().zip(pods_of) {
            // A deactivated Workload holds its quota until its pods have stopped.
            if !reservation.is_held && pods.is_empty() {
                continue;
            }
            let mut charge = Charge {
                object: workload,
                is_workload: true,
                is_admitted: reservation.is_admitted,
                cluster_queue: reservation.queue.clone(),
                local_queue: text(&workload["spec"]["queueName"]),
                submitter: submitter(workload),
                usage: reserved(workload),
            };
            if are_requests_known {
                charge.add(reservation.excess_of(&pods), workload, &Value::Null, snapshot);
            }
            charges.push(charge);
        }
        Self(charges)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Charge<'a>> {
        self.0.iter()
    }

    pub(super) fn to(&self, cluster_queue: &Value) -> impl Iterator<Item = &Charge<'a>> {
        self.all().filter(move |it| it.cluster_queue == name(cluster_queue))
    }
}

impl<'a> Charge<'a> {
    /// `workload` is the finished Workload that admitted the pod, or null. `None` if there is no queue to charge.
    fn of_pod(
        object: &'a Value,
        pod: &LivePod,
        workload: &'a Value,
        snapshot: &Snapshot,
    ) -> Option<Self> {
        let label = &object["metadata"]["labels"]["kueue.x-k8s.io/local-queue-name"];
        let local_queue = workload["spec"]["queueName"].as_str().or(label.as_str())?;
        let cluster_queue =
            workload["status"]["admission"]["clusterQueue"].as_str().or_else(|| {
                let mut queues = snapshot.local_queues.iter();
                let queue =
                    queues.find(|it| namespace(it) == pod.namespace && name(it) == local_queue);
                queue?["spec"]["clusterQueue"].as_str()
            })?;
        let mut charge = Self {
            object,
            is_workload: false,
            is_admitted: true,
            cluster_queue: cluster_queue.to_owned(),
            local_queue,
            submitter: submitter(if workload.is_null() { object } else { workload }),
            usage: Some(Usage::new()),
        };
        let mut requests = pod.requests.clone();
        requests.insert("pods".to_owned(), UNIT);
        charge.add(requests, workload, &object["spec"]["nodeSelector"], snapshot);
        Some(charge)
    }

    /// A resource counts in the flavor that the Workload has in its group. If it has none, the resource
    /// counts in the first flavor whose nodes are those that are selected.
    fn add(&mut self, amounts: Amounts, workload: &Value, selector: &Value, snapshot: &Snapshot) {
        let queue = named(&snapshot.cluster_queues, &self.cluster_queue).unwrap_or(&Value::Null);
        let assignments = items(&workload["status"]["admission"]["podSetAssignments"]);
        let is_assigned = |flavor: &&str| {
            assignments.iter().flat_map(|it| fields(&it["flavors"])).any(|(_, it)| it == flavor)
        };
        let is_selected = |flavor: &&str| {
            named(&snapshot.flavors, flavor).is_some_and(|it| {
                fields(&it["spec"]["nodeLabels"]).all(|(key, value)| selector[key] == *value)
            })
        };
        for group in items(&queue["spec"]["resourceGroups"]) {
            let flavors = || items(&group["flavors"]).iter().map(|it| text(&it["name"]));
            let flavor = flavors().find(is_assigned).or(flavors().find(is_selected));
            let Some((usage, flavor)) = self.usage.as_mut().zip(flavor.or(flavors().next())) else {
                continue;
            };
            for resource in items(&group["coveredResources"]).iter().map(text) {
                let pair = (flavor.to_owned(), resource.to_owned());
                *usage.entry(pair).or_default() += amounts.get(resource).unwrap_or(&0);
            }
        }
    }
}

pub(super) fn sum<'a>(charges: impl Iterator<Item = &'a Charge<'a>>) -> Option<Usage> {
    let mut sum = Usage::new();
    for charge in charges {
        for (pair, amount) in charge.usage.as_ref()?.iter().filter(|(_, amount)| **amount > 0) {
            *sum.entry(pair.clone()).or_default() += amount;
        }
    }
    Some(sum)
}

pub(super) fn used(usage: &Usage, flavor: &str, resource: &str) -> Amount {
    usage.get(&(flavor.to_owned(), resource.to_owned())).copied().unwrap_or(0)
}

pub(super) fn used_in_any_flavor(usage: &Usage, resource: &str) -> Amount {
    usage.iter().filter(|((_, it), _)| it == resource).map(|(_, amount)| amount).sum()
}

pub(super) fn submitter(object: &Value) -> &str {
    text(&object["metadata"]["annotations"]["sluice.dev/submitter"])
}

fn reserved(workload: &Value) -> Option<Usage> {
    let mut usage = Usage::new();
    for assignment in items(&workload["status"]["admission"]["podSetAssignments"]) {
        let (assigned, charged) = pod_counts(workload, assignment);
        for (resource, quantity) in fields(&assignment["resourceUsage"]) {
            let flavor = text(&assignment["flavors"][resource]);
            let charge = amount(resource, quantity)? * charged / assigned.max(1);
            *usage.entry((flavor.to_owned(), resource.to_owned())).or_default() += charge;
        }
    }
    Some(usage)
}
