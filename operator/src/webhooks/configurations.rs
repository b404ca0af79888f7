//! The webhook configurations that the leader keeps.

use kube::core::{ApiResource, GroupVersionKind};
use sluice_controllers::admission::Phase;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WebhookConfiguration {
    Validating,
    Mutating,
    /// The API server calls configurations in the order of their names, and calls again only the
    /// entries that matched at first. This configuration sees the work that another webhook has given a
    /// queue.
    Last,
}

impl WebhookConfiguration {
    /// In the order of registration: once the probe's mutation shows, the others were stored before it.
    pub(super) const ALL: [Self; 3] = [Self::Validating, Self::Last, Self::Mutating];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Validating => "kueue-validating-webhook-configuration",
            Self::Mutating => "kueue-mutating-webhook-configuration",
            Self::Last => "zzzzzzzz-sluice-mutating-webhook-configuration",
        }
    }

    pub(super) fn phase(self) -> Phase {
        match self {
            Self::Validating => Phase::Validating,
            Self::Mutating | Self::Last => Phase::Mutating,
        }
    }

    /// Both kinds are handled untyped, because their entries differ in one field only.
    pub(super) fn resource(self) -> ApiResource {
        let kind = match self.phase() {
            Phase::Mutating => "MutatingWebhookConfiguration",
            Phase::Validating => "ValidatingWebhookConfiguration",
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", kind))
    }
}
