//! The annotations that say when a job arrives, and how long it runs.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_crds::validation::FieldError;

pub(super) const MAX_DURATION: Duration = Duration::from_hours(20 * 24 * 366);
const READ: [&str; 3] = [keys::RUN_FOR, keys::SUBMIT_AFTER, keys::SUBMITTER];
const PLACES: [(&str, &str); 2] =
    [("/metadata", "metadata"), ("/spec/template/metadata", "spec.template.metadata")];

/// The API server takes a label or an annotation with no value for an empty one.
pub(super) fn fill_empty_values(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(fill_empty_values),
        Value::Object(fields) => {
            for (name, value) in fields {
                match (name.as_str(), value) {
                    ("labels" | "annotations", Value::Object(entries)) => {
                        entries
                            .values_mut()
                            .filter(|it| it.is_null())
                            .for_each(|it| *it = json!(""));
                    }
                    (_, value) => fill_empty_values(value),
                }
            }
        }
        _ => {}
    }
}

/// A key that only looks like one of the simulator's would be ignored, and the result be wrong with no sign of it.
pub(super) fn check_spelling(json: &Value) -> Result<(), FieldError> {
    for ((pointer, place), map) in
        PLACES.into_iter().flat_map(|it| [(it, "annotations"), (it, "labels")])
    {
        let entries = json.pointer(pointer).and_then(|it| it[map].as_object());
        for key in entries.into_iter().flat_map(|it| it.keys()) {
            let is_near = |meant: &&str| {
                key.len().abs_diff(meant.len()) <= 2
                    && strsim::osa_distance(&key.to_lowercase(), meant) <= 2
            };
            if let Some(meant) =
                READ.into_iter().find(is_near).filter(|it| it != key || map == "labels")
            {
                let message = format!("is not read; write the annotation {meant}");
                return Err(FieldError { path: format!("{place}.{map}[{key}]"), message });
            }
        }
    }
    Ok(())
}

/// Reads a duration from the object's annotations or else its pod template's, as on the sandbox's nodes.
pub(super) fn duration(json: &Value, key: &str) -> Result<Option<Duration>, FieldError> {
    let found = PLACES.into_iter().find_map(|(pointer, place)| {
        Some((json.pointer(pointer)?["annotations"][key].as_str()?, place))
    });
    let Some((text, place)) = found else { return Ok(None) };
    parse(text).filter(|it| *it <= MAX_DURATION).map(Some).ok_or_else(|| FieldError {
        path: format!("{place}.annotations[{key}]"),
        message: format!(
            "{text:.64?} must be a duration such as 90s, 1h30m or 2d, of at most 20 years"
        ),
    })
}

/// Go's syntax, or one with days and weeks.
fn parse(text: &str) -> Option<Duration> {
    let has_digit = text.contains(|c: char| c.is_ascii_digit());
    let of_go =
        text.parse::<kube::core::Duration>().ok().filter(|it| has_digit && !it.is_negative());
    let with_days = || {
        text.parse::<Span>()
            .ok()?
            .to_duration(SpanRelativeTo::days_are_24_hours())
            .ok()?
            .try_into()
            .ok()
    };
    // Parsing goes through floating point, and times that are meant to be equal must be.
    let round = |it: Duration| Duration::from_millis((it.as_secs_f64() * 1e3).round() as u64);
    of_go.map(Duration::from).or_else(with_days).map(round)
}
