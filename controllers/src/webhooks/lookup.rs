//! The few checks that need other objects. They read them live, so the server needs no cache and
//! can answer before any list has arrived.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use kube::core::{ApiResource, DynamicObject, ObjectMeta};
use kube::{Api, Client};
use sluice_crds::config::Configuration;
use sluice_crds::validation::is_subdomain;
use sluice_crds::{Cohort, LocalQueue, keys};

use super::api;
use super::hooks::{DEFAULT_QUEUE, Lookup, PARENT_NAME_PATH, Verdict, fault, label_path};
use crate::scope::{is_delegated, wants_queue};

/// Well inside the ten seconds that the API server waits for a webhook.
const DEADLINE: Duration = Duration::from_secs(5);

/// Makes the verdict's lookup, if it has one. A check that cannot be completed is a fault, since
/// webhooks fail closed.
pub(super) async fn settle(
    client: &Client,
    config: &Configuration,
    mut verdict: Verdict,
) -> Verdict {
    let (path, outcome) = match verdict.lookup.take() {
        None => return verdict,
        Some(Lookup::NoDefaultQueue { namespace }) => (
            label_path(keys::QUEUE_NAME),
            api::within(DEADLINE, default_queue(client, &namespace)).await,
        ),
        Some(Lookup::NoCycle { cohort, parent }) => (
            PARENT_NAME_PATH.to_owned(),
            api::within(DEADLINE, cycle(client, cohort, parent)).await,
        ),
        Some(Lookup::ManagedJob { namespace, name, uid, instead }) => {
            let jobs = Api::<Job>::namespaced(client.clone(), &namespace);
            match api::within(DEADLINE, job(&jobs, &name, &uid)).await {
                Ok(Some(job)) if wants_queue(config, &job) || is_delegated(config, &job) => {
                    return *instead;
                }
                outcome => ("metadata.ownerReferences".to_owned(), outcome.map(|_| None)),
            }
        }
    };
    let objection = outcome.unwrap_or_else(|error| Some(format!("could not be checked: {error}")));
    verdict.faults.extend(objection.map(|message| fault(path, message)));
    verdict
}

async fn job(jobs: &Api<Job>, name: &str, uid: &str) -> kube::Result<Option<ObjectMeta>> {
    // An owner reference may hold any text, and this goes into a URL.
    if !is_subdomain(name) {
        return Ok(None);
    }
    let job = jobs.get_metadata_opt(name).await?.map(|job| job.metadata);
    Ok(job.filter(|job| job.uid.as_deref() == Some(uid)))
}

async fn default_queue(client: &Client, namespace: &str) -> kube::Result<Option<String>> {
    let queues = Api::<LocalQueue>::namespaced(client.clone(), namespace);
    let queue = queues.get_metadata_opt(DEFAULT_QUEUE).await?;
    Ok(queue.map(|_| "queue-name must not be empty in namespace with default queue".to_owned()))
}

async fn cycle(client: &Client, cohort: String, parent: String) -> kube::Result<Option<String>> {
    // Untyped, so that an ancestor that does not decode is no obstacle.
    let cohorts =
        Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<Cohort>(&()));
    let mut chain = vec![cohort];
    let mut next = parent;
    while !chain.contains(&next) {
        let ancestor = cohorts.get_opt(&next).await?;
        let Some(parent) = ancestor.as_ref().and_then(super::hooks::parent_name) else {
            return Ok(None);
        };
        chain.push(std::mem::replace(&mut next, parent.to_owned()));
    }
    // A cycle higher up is already stored, and is not this Cohort's doing.
    let is_own = chain.first() == Some(&next);
    Ok(is_own.then(|| format!("would form a cycle: {} -> {next}", chain.join(" -> "))))
}
