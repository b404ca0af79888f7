//! Decodes what the API server stores, which is more than the Rust types take.
//!
//! Kubernetes accepts times that a [`Timestamp`] cannot hold, such as the last second of the year
//! 9999. An object with such a time must still take effect, so the nearest time stands in.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Result, Value};

const EARLIEST: &str = "0000-01-01T00:00:00Z";
const LATEST: &str = "9999-12-30T22:00:00Z";

/// An error names the field that does not decode.
pub fn object<K: DeserializeOwned>(text: &str) -> std::result::Result<K, String> {
    serde_json::from_str(text).or_else(|_| {
        let json = repaired(text).map_err(|error| error.to_string())?;
        serde_path_to_error::deserialize(json).map_err(|error| error.to_string())
    })
}

/// The object as JSON in which every time decodes.
pub fn repaired(text: &str) -> Result<Value> {
    let mut json = serde_json::from_str(text)
        .or_else(|_| serde_json::from_str(&without_managed_fields(text)?))?;
    repair_times(&mut json);
    Ok(json)
}

/// Whether the text may have a time out of range, as Kubernetes itself spells them.
pub fn may_need_repair(text: &str) -> bool {
    ["\"9999-12-3", "\"10000-01-0", "\"-0001-12-3"].iter().any(|start| text.contains(start))
}

/// The text without `managedFields`, which can be nested deeper than the parser goes.
fn without_managed_fields(text: &str) -> Result<String> {
    let fields = serde_json::from_str::<BTreeMap<String, &RawValue>>;
    let mut object = fields(text)?;
    let mut metadata = fields(object.get("metadata").map_or("{}", |it| it.get()))?;
    metadata.remove("managedFields");
    let metadata = to_raw_value(&metadata)?;
    object.insert("metadata".to_owned(), &metadata);
    serde_json::to_string(&object)
}

fn repair_times(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(repair_times),
        Value::Object(fields) => {
            for (name, value) in fields {
                match value {
                    Value::String(text) if names_time(name) => {
                        if let Some(nearest) = nearest_time(text) {
                            *text = nearest;
                        }
                    }
                    // The keys and values of these maps are the user's text.
                    _ if name == "annotations" || name == "data" => {}
                    value => repair_times(value),
                }
            }
        }
        _ => {}
    }
}

fn names_time(field: &str) -> bool {
    matches!(field, "time" | "lastUpdate")
        || ["Time", "Timestamp", "At"].iter().any(|end| field.ends_with(end))
}

/// `None` for a time that decodes, and for what is no time at all.
fn nearest_time(text: &str) -> Option<String> {
    let decodes = |text: &str| text.parse::<Timestamp>().is_ok();
    let (date, clock) = text.split_once(['T', 't']).filter(|_| !decodes(text))?;
    let year: i32 = date.rsplitn(3, '-').nth(2)?.parse().ok()?;
    // A custom resource keeps a time as it was spelt, with a fraction or an offset of any size.
    let (seconds, rest) = clock.split_at_checked("00:00:00".len())?;
    let offset = rest.trim_start_matches(|it: char| it == '.' || it.is_ascii_digit());
    let limit = if year >= 9999 { Some(LATEST) } else { (year <= 0).then_some(EARLIEST) };
    let simpler = [offset, "Z"].map(|zone| format!("{date}T{seconds}{zone}"));
    simpler.into_iter().find(|it| decodes(it)).or(limit.map(str::to_owned))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::LimitRange;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_time_that_does_not_decode_becomes_the_nearest_that_does() {
        for (stored, nearest) in [
            ("9999-12-31T23:59:59Z", LATEST),
            ("10000-01-01T09:59:59Z", LATEST),
            ("-0001-12-31T14:00:00Z", EARLIEST),
            ("2026-01-01T00:00:00.1234567890123+02:00", "2025-12-31T22:00:00Z"),
            ("2026-01-01T00:00:00+99:00", "2026-01-01T00:00:00Z"),
        ] {
            let text = json!({"metadata": {
                "annotations": {"time": stored},
                "managedFields": [{"time": stored}],
            }});
            let metadata = object::<LimitRange>(&text.to_string()).unwrap().metadata;
            let time = metadata.managed_fields.unwrap().remove(0).time.unwrap();
            assert_eq!(time.0.to_string(), nearest);
            assert_eq!(metadata.annotations.unwrap()["time"], stored);
        }
    }

    #[test]
    fn managed_fields_of_any_depth_are_no_obstacle() {
        let deep = format!("{}1{}", r#"{"f:a":"#.repeat(500), "}".repeat(500));
        let text = format!(
            r#"{{"metadata": {{"name": "a", "managedFields": [{{"fieldsV1": {deep}}}]}}}}"#
        );
        assert_eq!(object::<LimitRange>(&text).unwrap().metadata.name.unwrap(), "a");
    }
}
