//! Finds the resources of `multiKueue.externalFrameworks`, which the configuration names by kind.

use std::time::Duration;

use futures::future::join_all;
use kube::Client;
use sluice_controllers::Config;
use sluice_controllers::model::object::Kind;
use sluice_crds::config::ExternalFramework;
use tokio::time::{sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(5);

pub(super) struct External {
    pub(super) kind: &'static Kind,
    /// The cluster has not named the resource. The kind is watched all the same, so that its work waits.
    is_guess: bool,
}

pub(super) async fn discover(client: &Client, config: &Config) -> Vec<External> {
    let find = async |ExternalFramework { kind, version, group }: &ExternalFramework| {
        let api_version = format!("{group}/{version}");
        let answer = timeout(PATIENCE, client.list_api_group_resources(&api_version)).await;
        let mut all = answer.into_iter().flatten().flat_map(|it| it.resources);
        let found = all.find(|it| it.kind == *kind && !it.name.contains('/')).map(|it| it.name);
        let is_guess = found.is_none();
        let plural = found.unwrap_or_else(|| format!("{}s", kind.to_lowercase()));
        External { kind: Kind::named(kind, group, version, &plural), is_guess }
    };
    join_all(config.multi_kueue.external_frameworks().map(find)).await
}

/// Waits until a guess turns out wrong, as when the kind's CRD is installed later.
pub(super) async fn changed(client: &Client, config: &Config, known: &[External]) {
    let mut has_guess = known.iter().any(|it| it.is_guess);
    while has_guess {
        sleep(RETRY).await;
        let found = discover(client, config).await;
        if found.iter().zip(known).any(|(new, old)| !new.is_guess && new.kind != old.kind) {
            return;
        }
        has_guess = found.iter().any(|it| it.is_guess);
    }
    std::future::pending().await
}
