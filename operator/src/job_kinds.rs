//! Follows the JobKinds, which decide what is watched and which hooks there are, and finds out whether each
//! can work.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::Client;
use serde_json::json;
use sluice_controllers::Config;
use sluice_controllers::cache::{Finding, Findings};
use sluice_controllers::model::object::Kind;
use sluice_crds::JobKind;
use sluice_crds::validation::{is_dns_label, is_subdomain};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::api::{self, Failure};
use crate::watch::follow_all;

/// What the operator does to the objects of a kind.
const VERBS: [&str; 4] = ["get", "list", "watch", "patch"];
const DEADLINE: Duration = Duration::from_secs(10);
/// Rights and CRDs are asked about again this often, and more often while a JobKind lacks one.
const PAUSE: Duration = Duration::from_secs(15);
const PAUSE_WHILE_LACKING: Duration = Duration::from_secs(2);

/// The configuration with the JobKinds that are stored. `None` until they have been listed.
pub(crate) type CurrentConfig = watch::Receiver<Option<Arc<Config>>>;

/// The name and version of each JobKind.
pub(crate) type Versions = Vec<(String, String)>;

/// `configs` changes only when the kinds that are queued do.
pub(crate) async fn follow(
    client: Client,
    file: Config,
    configs: watch::Sender<Option<Arc<Config>>>,
    versions: watch::Sender<Versions>,
) -> Infallible {
    let publish = |all: Option<&BTreeMap<String, Option<JobKind>>>| {
        // What is known stays in force while the list is refused.
        if all.is_none() && configs.borrow().is_some() {
            return;
        }
        let job_kinds = Vec::from_iter(all.into_iter().flat_map(BTreeMap::values).flatten());
        let config = file.with_job_kinds(job_kinds.iter().copied());
        if !configs.borrow().as_ref().is_some_and(|it| it.has_job_kinds_of(&config)) {
            configs.send_replace(Some(Arc::new(config)));
        }
        let named = job_kinds
            .iter()
            .filter_map(|it| Some((it.metadata.name.clone()?, it.spec.version.clone())));
        let named = Versions::from_iter(named);
        versions.send_if_modified(|known| std::mem::replace(known, named.clone()) != named);
    };
    follow_all(
        client,
        Kind::of::<JobKind>(),
        false,
        |text| serde_json::from_str(text).ok(),
        publish,
    )
    .await
}

/// To be run by the leader. It asks nothing while there is no JobKind.
pub(crate) async fn probe(
    client: Client,
    mut versions: watch::Receiver<Versions>,
    findings: watch::Sender<Findings>,
) -> Infallible {
    loop {
        let (wanted, mut found) = (versions.borrow_and_update().clone(), findings.borrow().clone());
        found.retain(|name, _| wanted.iter().any(|(it, _)| **name == *it));
        for (name, version) in &wanted {
            match api::within(DEADLINE, find(&client, name, version)).await {
                Ok(finding) => _ = found.insert(name.as_str().into(), (version.clone(), finding)),
                Err(Failure::Refused { code: 404, .. }) => {
                    _ = found.insert(name.as_str().into(), (version.clone(), Finding::NotServed))
                }
                Err(failure) => {
                    tracing::warn!("cannot check the JobKind {name}, will retry: {failure}")
                }
            }
        }
        let works = |(_, it): &&(_, Finding)| matches!(it, Finding::Served { forbidden_verbs, .. } if forbidden_verbs.is_empty());
        let pause = if found.values().filter(works).count() == wanted.len() {
            PAUSE
        } else {
            PAUSE_WHILE_LACKING
        };
        findings.send_if_modified(|known| std::mem::replace(known, found.clone()) != found);
        if let Ok(Err(_)) = timeout(pause, versions.changed()).await {
            return std::future::pending().await;
        }
    }
}

async fn find(client: &Client, name: &str, version: &str) -> kube::Result<Finding> {
    // Both go into a URL.
    let Some((plural, group)) =
        name.split_once('.').filter(|_| is_subdomain(name) && is_dns_label(version))
    else {
        return Ok(Finding::NotServed);
    };
    let APIResourceList { resources, .. } =
        client.list_api_group_resources(&format!("{group}/{version}")).await?;
    let Some(resource) = resources.into_iter().find(|it| it.name == plural) else {
        return Ok(Finding::NotServed);
    };
    if !resource.namespaced {
        return Ok(Finding::NotNamespaced);
    }
    let mut forbidden_verbs = Vec::new();
    for verb in VERBS {
        let spec =
            json!({"resourceAttributes": {"verb": verb, "group": group, "resource": plural}});
        let status =
            api::review(client, Kind::of::<SelfSubjectAccessReview>(), json!({"spec": spec}))
                .await?;
        forbidden_verbs.extend((status["allowed"] != true).then_some(verb));
    }
    Ok(Finding::Served { kind: resource.kind, forbidden_verbs })
}
