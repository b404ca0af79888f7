//! The API server applies a webhook configuration a moment after it is stored. A dry-run create
//! shows when: the object comes back changed. This is best effort, and any failure ends the wait.

use std::time::Duration;

use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use sluice_crds::ResourceFlavor;

use super::Settings;
use super::api::{self, Failure};

const DEADLINE: Duration = Duration::from_secs(5);
const INTERVAL: Duration = Duration::from_millis(50);

/// Waits for the registration whose probe has this name.
pub(super) async fn await_effect(client: &Client, settings: &Settings, name: &str) {
    let (flavors, flavor) =
        (Api::all(client.clone()), ResourceFlavor::new(name, Default::default()));
    // Not the operator's field manager, whose writes skip the webhooks.
    let params = PostParams { dry_run: true, field_manager: Some("sluice-probe".to_owned()) };
    let probe = async {
        while flavors.create(&params, &flavor).await?.labels().is_empty() {
            tokio::time::sleep(INTERVAL).await;
        }
        Ok(())
    };
    match api::within(DEADLINE, probe).await {
        // A Service may have no endpoints yet, but a URL should work now.
        Err(Failure::Refused { code: 500, message, .. }) if settings.url.is_some() => {
            tracing::warn!("the API server cannot call --webhook-url: {message}");
        }
        outcome => tracing::debug!(?outcome, "probed the webhooks"),
    }
}
