//! Waiting, in virtual time, for what others do to an object or to a set of pods.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::{Value, json};

use super::recount::amount;
use super::{Cluster, Object};
use crate::memory::{is_deleting, key_of};
use crate::prepare::items;
use crate::tests::fixture::{condition, name};

const PATIENCE_SECONDS: u32 = 120;

/// The pods of a namespace whose names begin alike, whenever they are looked at.
pub(crate) struct Pods {
    cluster: Cluster,
    namespace: String,
    prefix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PodState {
    Running,
    /// Free of gates, and not running yet.
    Starting,
    Gated,
    Succeeded,
    Failed,
    /// Deleted, whatever its phase.
    Terminating,
}

impl Cluster {
    /// Lets time pass until `check` succeeds. `what` completes "waiting for ...".
    #[track_caller]
    pub(crate) fn eventually<T>(&self, what: &str, check: impl Fn() -> Result<T, String>) -> T {
        let mut first = None;
        for _ in 0..PATIENCE_SECONDS {
            match check() {
                Ok(value) => return value,
                Err(why) => _ = first.get_or_insert(why),
            }
            self.advance(1);
        }
        panic!("gave up waiting for {what}. At first, {}", first.unwrap_or_default());
    }

    pub(crate) fn pods(&self, prefix: &str) -> Pods {
        self.pods_in(self.namespace(), prefix)
    }

    pub(crate) fn pods_in(&self, namespace: &str, prefix: &str) -> Pods {
        Pods { cluster: self.clone(), namespace: namespace.to_owned(), prefix: prefix.to_owned() }
    }
}

impl Object {
    /// Returns the object as it was then. `what` completes "waiting for the object to ...".
    #[track_caller]
    pub(crate) fn wait_until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.cluster.eventually(&format!("{self} to {what}"), || match self.stored()? {
            object if holds(&object) => Ok(object),
            object => Err(format!("it is {object}")),
        })
    }

    #[track_caller]
    pub(crate) fn wait_for_field(&self, pointer: &str, wanted: impl Into<Value>) {
        let wanted = wanted.into();
        let holds = |object: &Value| *object.pointer(pointer).unwrap_or(&Value::Null) == wanted;
        self.wait_until(&format!("have {pointer} = {wanted}"), holds);
    }

    #[track_caller]
    pub(crate) fn wait_for_condition(&self, kind: &str, status: &str) -> Condition {
        self.wait_for_message(kind, status, "")
    }

    /// Waits for a condition with this status and a message that contains `text`.
    #[track_caller]
    pub(crate) fn wait_for_message(&self, kind: &str, status: &str, text: &str) -> Condition {
        let has_text = |it: &Value| it["message"].as_str().unwrap_or_default().contains(text);
        self.wait_for_condition_that(kind, status, text, has_text)
    }

    #[track_caller]
    pub(crate) fn wait_for_reason(&self, kind: &str, status: &str, reason: &str) -> Condition {
        self.wait_for_condition_that(kind, status, reason, |it| it["reason"] == reason)
    }

    #[track_caller]
    fn wait_for_condition_that(
        &self,
        kind: &str,
        status: &str,
        detail: &str,
        test: impl Fn(&Value) -> bool,
    ) -> Condition {
        let holds =
            |it: &Value| condition(it, kind)["status"] == status && test(condition(it, kind));
        let object = self.wait_until(&format!("be {kind}={status} with {detail:?}"), holds);
        serde_json::from_value(condition(&object, kind).clone()).unwrap()
    }

    #[track_caller]
    pub(crate) fn wait_until_gone(&self) {
        let is_gone = || self.stored().map_or(Ok(()), |it| Err(format!("it is {it}")));
        self.cluster.eventually(&format!("{self} to go"), is_gone);
    }

    /// Waits for an Event with this reason, and returns its message.
    #[track_caller]
    pub(crate) fn wait_for_event(&self, reason: &str) -> String {
        self.cluster.eventually(&format!("the Event {reason} on {self}"), || {
            let events = self.events();
            let found = events.iter().find(|it| it.reason == reason);
            found.map(|it| it.message.clone()).ok_or_else(|| format!("it has {events:#?}"))
        })
    }

    /// Waits until this object owns exactly one Workload, and returns it.
    #[track_caller]
    pub(crate) fn workload(&self) -> Self {
        self.cluster.eventually(&format!("{self} to have one Workload"), || {
            match &self.owned("Workload")?[..] {
                [only] => Ok(only.clone()),
                all => Err(format!("it has {all:?}")),
            }
        })
    }

    /// Waits until this object owns exactly `count` running pods, and returns them.
    #[track_caller]
    pub(crate) fn wait_for_running_pods(&self, count: usize) -> Vec<Self> {
        self.cluster.eventually(&format!("{self} to have {count} running pods"), || {
            let mut pods = self.owned("Pod")?;
            pods.retain(|pod| pod.field("/status/phase") == "Running");
            if pods.len() == count { Ok(pods) } else { Err(format!("it has {pods:?}")) }
        })
    }

    /// Waits until this Workload, or that of this owner, says that it waits because of `cause`.
    #[track_caller]
    pub(crate) fn wait_until_waiting(&self, cause: &str) -> Condition {
        let workload = if &*self.key.0 == "Workload" { self.clone() } else { self.workload() };
        workload.wait_for_message("QuotaReserved", "False", cause)
    }

    /// Waits until this queue reports `amount` reserved of its first flavor's first resource.
    #[track_caller]
    pub(crate) fn wait_for_reserved(&self, amount: &str) {
        self.wait_for_field("/status/flavorsReservation/0/resources/0/total", amount);
    }

    /// Waits until this queue reports at least these amounts reserved, by resource, of its first flavor.
    #[track_caller]
    pub(crate) fn wait_for_reserved_at_least(&self, amounts: &[(&str, &str)]) {
        self.wait_until(&format!("reserve at least {amounts:?}"), |queue| {
            let reserved = items(&queue["status"]["flavorsReservation"][0]["resources"]);
            amounts.iter().all(|&(resource, least)| {
                let is_enough = |it: &Value| amount(&it["total"]) >= amount(&json!(least));
                reserved.iter().any(|it| it["name"] == resource && is_enough(it))
            })
        });
    }
}

impl Pods {
    /// Waits until there is one pod for each state, and no other. Give the states in the order of
    /// [`PodState`]; the pods come back in that order, and then by name.
    #[track_caller]
    pub(crate) fn wait_for<const N: usize>(&self, states: [PodState; N]) -> [Object; N] {
        self.cluster.eventually(&format!("the pods {}* to be {states:?}", self.prefix), || {
            let mut pods = Vec::from_iter(self.list().iter().map(|it| (state(it), key_of(it))));
            pods.sort();
            if !pods.iter().map(|it| it.0).eq(states) {
                return Err(format!("they are {pods:?}"));
            }
            Ok(std::array::from_fn(|index| Object::new(&self.cluster, pods[index].1.clone())))
        })
    }

    pub(crate) fn uids(&self) -> BTreeSet<String> {
        self.list().iter().map(|pod| pod["metadata"]["uid"].to_string()).collect()
    }

    /// Waits until none of the pods is one of `old`, which came from [`uids`](Self::uids).
    #[track_caller]
    pub(crate) fn wait_until_replaced(&self, old: &BTreeSet<String>) {
        self.cluster.eventually(&format!("the pods {}* to go", self.prefix), || {
            match self.uids().intersection(old).count() {
                0 => Ok(()),
                left => Err(format!("{left} of them are left")),
            }
        });
    }

    fn list(&self) -> Vec<Value> {
        let mut pods = self.cluster.list("Pod");
        pods.retain(|it| {
            it["metadata"]["namespace"] == self.namespace && name(it).starts_with(&self.prefix)
        });
        pods
    }
}

fn state(pod: &Value) -> PodState {
    match pod["status"]["phase"].as_str() {
        _ if is_deleting(pod) => PodState::Terminating,
        Some("Running") => PodState::Running,
        Some("Succeeded") => PodState::Succeeded,
        Some("Failed") => PodState::Failed,
        _ if pod["spec"]["schedulingGates"][0].is_null() => PodState::Starting,
        _ => PodState::Gated,
    }
}
