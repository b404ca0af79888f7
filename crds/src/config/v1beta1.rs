//! A `config.kueue.x-k8s.io/v1beta1` file.
//!
//! It is decoded by v1beta2's own types, with the keys that differ hidden from them, so that a fault
//! is still reported with its line.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, IgnoredAny, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::PreemptionStrategy::{LessThanInitialShare, LessThanOrEqualToFinalShare};
use super::decode::{only_document, or_default};
use super::policy::WaitForPodsReadyFields;
use super::{Configuration, Error, FairSharing, Integrations};

const DEFAULT_PODS_READY_TIMEOUT: Duration = Duration::from_mins(5);

pub(super) fn configuration(bytes: &[u8]) -> Result<Configuration, Error> {
    let WithoutHiddenKeys(mut config) = only_document::<WithoutHiddenKeys<Configuration>>(bytes)?;
    let sections: Sections = only_document(bytes)?;
    let extras: Extras = only_document(bytes)?;

    if let Some(WithoutHiddenKeys(integrations)) = sections.integrations {
        config.integrations = integrations;
    }
    let mut wait = sections.wait_for_pods_ready.map(|it| it.0).unwrap_or_default();
    wait.is_off = extras.wait_for_pods_ready.enable != Some(true);
    wait.timeout = wait.timeout.filter(|it| !it.is_zero()).or(Some(DEFAULT_PODS_READY_TIMEOUT));
    wait.block_admission = wait.block_admission.or(Some(true));
    config.wait_for_pods_ready = Some(wait);

    let fair_sharing = sections.fair_sharing.filter(|_| extras.fair_sharing.enable == Some(true));
    config.fair_sharing = fair_sharing.map(|WithoutHiddenKeys(mut it)| {
        if it.preemption_strategies.is_empty() {
            it.preemption_strategies = vec![LessThanOrEqualToFinalShare, LessThanInitialShare];
        }
        it
    });
    let retired = [
        extras.queue_visibility.map(|_| "queueVisibility"),
        extras.integrations.pod_options.map(|_| "integrations.podOptions"),
    ];
    config.retired = retired.into_iter().flatten().collect();
    Ok(config)
}

/// The sections that differ, as far as v1beta2 has their fields.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sections {
    wait_for_pods_ready: Option<WithoutHiddenKeys<WaitForPodsReadyFields>>,
    fair_sharing: Option<WithoutHiddenKeys<FairSharing>>,
    integrations: Option<WithoutHiddenKeys<Integrations>>,
}

/// The fields that v1beta2 lacks.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Extras {
    #[serde(deserialize_with = "or_default")]
    wait_for_pods_ready: EnableField,
    #[serde(deserialize_with = "or_default")]
    fair_sharing: EnableField,
    #[serde(deserialize_with = "or_default")]
    integrations: PodOptions,
    queue_visibility: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct EnableField {
    enable: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodOptions {
    pod_options: Option<IgnoredAny>,
}

trait HasHiddenKeys {
    /// The keys that are read separately.
    const HIDDEN: &[&str];
}

impl HasHiddenKeys for Configuration {
    const HIDDEN: &[&str] = &["waitForPodsReady", "fairSharing", "integrations", "queueVisibility"];
}

impl HasHiddenKeys for WaitForPodsReadyFields {
    const HIDDEN: &[&str] = &["enable"];
}

impl HasHiddenKeys for FairSharing {
    const HIDDEN: &[&str] = &["enable"];
}

impl HasHiddenKeys for Integrations {
    const HIDDEN: &[&str] = &["podOptions"];
}

/// A `T` decoded from a mapping less its hidden keys.
struct WithoutHiddenKeys<T>(T);

impl<'de, T: HasHiddenKeys + Deserialize<'de>> Deserialize<'de> for WithoutHiddenKeys<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Mapping(PhantomData)).map(Self)
    }
}

struct Mapping<T>(PhantomData<T>);

impl<'de, T: HasHiddenKeys + Deserialize<'de>> Visitor<'de> for Mapping<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(SkipHiddenKeys { entries, hidden: T::HIDDEN }))
    }
}

struct SkipHiddenKeys<A> {
    entries: A,
    hidden: &'static [&'static str],
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for SkipHiddenKeys<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        while let Some(key) = self.entries.next_key::<String>()? {
            if !self.hidden.contains(&key.as_str()) {
                return seed.deserialize(key.into_deserializer()).map(Some);
            }
            self.entries.next_value::<IgnoredAny>()?;
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.entries.next_value_seed(seed)
    }
}
