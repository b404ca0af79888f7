//! Keeps the stored webhook configurations equal to the wanted ones.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use kube::core::DynamicObject;
use kube::{Api, Client, ResourceExt};
use sluice_controllers::Config;
use sluice_controllers::prepare::items;
use sluice_controllers::scope::WebhookNamespaces;
use sluice_crds::keys;
use tokio::sync::watch;
use tokio::time::{self, Instant};

use super::configurations::WebhookConfiguration;
use super::exclusions::OWN_SELECTOR;
use super::registration::Registration;
use super::repairs::Repairs;
use super::serving_cert::ServingCert;
use super::{Error, Settings, api, probe};
use crate::leadership::LeaseGuard;
use crate::watch::changes;
use crate::with_causes;

/// Bounds the rate of writes when another controller insists on other entries.
pub(super) const PAUSE_AFTER_WRITE: Duration = Duration::from_millis(250);

/// How long every API server is given to learn of an authority, before that authority signs a certificate.
const TRUST_DELAY: Duration = Duration::from_secs(5);
const RENEWAL_CHECK: Duration = Duration::from_hours(1);

pub(crate) struct Registrar {
    pub(super) client: Client,
    pub(super) settings: Arc<Settings>,
    pub(super) config: Arc<Config>,
    pub(super) user: String,
    pub(super) serving_cert: ServingCert,
    pub(super) lease_guard: LeaseGuard,
}

impl Registrar {
    /// Keeps the webhook configurations as they should be, and renews the certificate.
    ///
    /// The first value of `wanted` is registered at once, so it should come from a complete list.
    /// `registered` is told each value that has taken effect.
    pub(crate) async fn run(
        self,
        mut wanted: watch::Receiver<WebhookNamespaces>,
        registered: watch::Sender<Option<WebhookNamespaces>>,
    ) -> Infallible {
        let edits = WebhookConfiguration::ALL.map(|it| changes(self.api(it), it.name()).boxed());
        let (mut edits, mut bundles) = (stream::select_all(edits), self.serving_cert.bundles());
        let (mut trusted, mut renew_at) = (None, Instant::now() + TRUST_DELAY);
        let mut repairs = Repairs::default();
        loop {
            let (webhook_namespaces, authority) =
                (wanted.borrow_and_update().clone(), bundles.borrow_and_update().authority.clone());
            let registration = Registration {
                settings: &self.settings,
                config: &self.config,
                user: &self.user,
                authority: Some(&authority[..]).filter(|it| !it.is_empty()),
                webhook_namespaces: &webhook_namespaces,
            };
            let wrote = match self.register(&registration).await {
                Ok(wrote) => wrote,
                Err(error) => {
                    let error = with_causes(&error);
                    tracing::warn!(error, "failed to register the webhooks; retrying");
                    time::sleep(api::RETRY_DELAY).await;
                    continue;
                }
            };
            if wrote {
                probe::await_effect(&self.client, &self.settings, &registration.probe_name()).await;
            }
            let is_as_before = trusted.as_ref() == Some(&authority)
                && registered.borrow().as_ref() == Some(&webhook_namespaces);
            if wrote && is_as_before {
                repairs.count(Instant::now());
            }
            if trusted.replace(authority.clone()).as_ref() != Some(&authority) {
                renew_at = Instant::now() + TRUST_DELAY;
            }
            if registered.borrow().as_ref() != Some(&webhook_namespaces) {
                registered.send_replace(Some(webhook_namespaces));
            }
            if wrote {
                time::sleep(PAUSE_AFTER_WRITE).await;
            }
            let mut has_edit = false;
            loop {
                tokio::select! {
                    Some(()) = edits.next() => has_edit = true,
                    () = time::sleep_until(repairs.next_allowed()), if has_edit => break,
                    Ok(()) = wanted.changed() => break,
                    Ok(()) = bundles.changed() => break,
                    () = time::sleep_until(renew_at) => renew_at = Instant::now() + self.renew(&authority).await,
                }
            }
        }
    }

    /// Returns how long to wait before the next check.
    async fn renew(&self, trusted: &[u8]) -> Duration {
        self.wait_for_lease().await;
        let Err(error) = self.serving_cert.renew(trusted).await else { return RENEWAL_CHECK };
        tracing::warn!(error = with_causes(&error), "failed to renew the certificate");
        TRUST_DELAY
    }

    /// Returns whether anything had to be written.
    async fn register(&self, registration: &Registration<'_>) -> Result<bool, Error> {
        let mut wrote = false;
        for configuration in WebhookConfiguration::ALL {
            wrote |= self.register_one(configuration, registration).await?;
        }
        Ok(wrote)
    }

    async fn register_one(
        &self,
        configuration: WebhookConfiguration,
        registration: &Registration<'_>,
    ) -> Result<bool, Error> {
        let (name, configurations) = (configuration.name(), self.api(configuration));
        let stored = self.read(configuration).await?;
        let exists = stored.is_some();
        let mut object =
            stored.unwrap_or_else(|| DynamicObject::new(name, &configuration.resource()));
        // An outside issuer knows only the two configurations that Kueue has.
        let bundle_source = match (configuration, registration.authority) {
            (WebhookConfiguration::Last, None) => self.read(WebhookConfiguration::Mutating).await?,
            _ => None,
        };
        let entries = items(&object.data["webhooks"]);
        let bundled = bundle_source.as_ref().map_or(entries, |it| items(&it.data["webhooks"]));
        let recorded = object.annotations().get(OWN_SELECTOR).map(String::as_str);
        let wanted = registration.entries(configuration, entries, recorded, bundled);
        let selector = registration.managed_selector().to_string();
        let is_validating = configuration == WebhookConfiguration::Validating;
        let published = self.settings.published.as_ref().filter(|_| is_validating);
        let is_published = object.annotations().get(keys::SETTINGS) == published;
        if wanted == entries && recorded == Some(&selector) && is_published {
            return Ok(false);
        }
        object.annotations_mut().remove(keys::SETTINGS);
        object
            .annotations_mut()
            .extend(published.map(|it| (keys::SETTINGS.to_owned(), it.clone())));
        object.data["webhooks"] = wanted.into();
        object.annotations_mut().insert(OWN_SELECTOR.to_owned(), selector);
        let (action, params) = (format!("write {name}"), api::own_write());
        self.wait_for_lease().await;
        if exists {
            api::call(action, configurations.replace(name, &params, &object)).await?;
        } else {
            api::call(action, configurations.create(&params, &object)).await?;
        }
        tracing::info!("wrote {name}");
        Ok(true)
    }

    /// To be called before every write. Without a valid lease guard the future waits, to be dropped
    /// with the rest of the term.
    pub(super) async fn wait_for_lease(&self) {
        let mut lease_guard = self.lease_guard.clone();
        while !lease_guard.is_valid() {
            lease_guard.changed().await;
        }
    }

    async fn read(
        &self,
        configuration: WebhookConfiguration,
    ) -> Result<Option<DynamicObject>, Error> {
        let name = configuration.name();
        api::call(format!("read {name}"), self.api(configuration).get_opt(name)).await
    }

    fn api(&self, configuration: WebhookConfiguration) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &configuration.resource())
    }
}
