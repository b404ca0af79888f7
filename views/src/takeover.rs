//! Reads a cluster for [`Takeover`].

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::api::ListParams;
use serde_json::Value;
use sluice_controllers::memory::{Change, Takeover};
use sluice_controllers::model::object::Kind;
use sluice_crds::JobKind;
use sluice_crds::config::Configuration;

use crate::api::{Cluster, Error, if_found};

/// What an operator with that configuration would do first. The caller must be able to list all that it would watch.
///
/// The kinds are listed one after another, so a job that starts meanwhile would seem to run with no admission. Only what
/// two readings agree on is returned.
pub async fn changes(cluster: &Cluster, config: Configuration) -> Result<Vec<Change>, Error> {
    let first = read_once(cluster, config.clone()).await?;
    if first.is_empty() {
        return Ok(first);
    }
    let identity = |it: &Change| (it.action, it.kind, it.namespace.clone(), it.name.clone());
    let first = BTreeSet::from_iter(first.iter().map(identity));
    let mut second = read_once(cluster, config).await?;
    second.retain(|it| first.contains(&identity(it)));
    Ok(second)
}

async fn read_once(cluster: &Cluster, config: Configuration) -> Result<Vec<Change>, Error> {
    let takeover = Takeover::new(config, Timestamp::now());
    let mut takeover = takeover.map_err(|error| Error::Request(error.to_string()))?;
    add_all(cluster, Kind::of::<JobKind>(), &mut takeover).await?;
    for feed in takeover.feeds() {
        add_all(cluster, feed.kind, &mut takeover).await?;
    }
    for object in takeover.unread() {
        let found = cluster.get_json(object.kind, Some(&object.key.namespace), &object.key.name);
        if_found(found.await)?.into_iter().for_each(|it| takeover.add(object.kind, it));
    }
    Ok(takeover.changes())
}

async fn add_all(cluster: &Cluster, kind: &Kind, takeover: &mut Takeover) -> Result<(), Error> {
    let add = &mut |object: &Value| takeover.add(kind, object.clone());
    match cluster.visit_json(kind, None, ListParams::default(), add).await {
        Err(Error::MissingCrd(_)) => Ok(()),
        outcome => outcome,
    }
}
