//! Decodes the Configuration file's YAML, without checking its rules.

use std::time::Duration;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_saphyr::UserMessageFormatter;

use super::{Configuration, Error, v1beta1};

const API_VERSION: &str = "config.kueue.x-k8s.io/v1beta2";
const OLD_API_VERSION: &str = "config.kueue.x-k8s.io/v1beta1";
const KIND: &str = "Configuration";

/// The longest duration that Go can hold, about 292 years. The limit also keeps deadlines from overflowing.
const MAX_DURATION: Duration = Duration::from_nanos(i64::MAX.unsigned_abs());

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Header {
    api_version: String,
    kind: String,
}

/// The header is read first, so that a file of another kind or version is
/// reported as such rather than by its first unknown field.
pub(super) fn configuration(bytes: &[u8]) -> Result<Configuration, Error> {
    let Header { api_version, kind } = only_document(bytes)?;
    let is_old = api_version == OLD_API_VERSION;
    let version = if is_old { OLD_API_VERSION } else { API_VERSION };
    for (field, expected, found) in [("apiVersion", version, api_version), ("kind", KIND, kind)] {
        if found != expected {
            return Err(Error::NotAConfiguration { field, expected, found });
        }
    }
    if is_old {
        return v1beta1::configuration(bytes);
    }
    only_document(bytes).map_err(|error| {
        let is_old_inside =
            error.to_string().contains("unknown field") && v1beta1::configuration(bytes).is_ok();
        if is_old_inside { Error::V1beta1 } else { error }
    })
}

pub(super) fn only_document<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, Error> {
    let documents: Result<Vec<T>, _> = serde_saphyr::read(&mut bytes).collect();
    let documents = documents.map_err(|error| {
        Error::Decode(error.without_snippet().render_with_formatter(&UserMessageFormatter))
    })?;
    let [only] = <[T; 1]>::try_from(documents).map_err(|all| Error::DocumentCount(all.len()))?;
    Ok(only)
}

/// Reads `null`, which templating tools write for an unset value, as absent.
pub(super) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Reads an empty string as absent.
pub(super) fn non_empty<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.filter(|text| !text.is_empty()))
}

/// Reads a Go duration such as `1h30m`. No field of the file may be negative.
pub(super) fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

pub(super) fn optional_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.map(|text| parse_duration(&text).map_err(D::Error::custom)).transpose()
}

pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    let invalid = |reason: &dyn std::fmt::Display| format!("invalid duration {text:?}: {reason}");
    let parsed: kube::core::Duration = text.parse().map_err(|error| invalid(&error))?;
    match Duration::from(parsed) {
        _ if !text.contains(|c: char| c.is_ascii_digit()) => Err(invalid(&"has no number")),
        _ if parsed.is_negative() => Err(invalid(&"must not be negative")),
        duration if duration > MAX_DURATION => Err(invalid(&"is too long")),
        duration => Ok(duration),
    }
}
