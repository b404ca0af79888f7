use schemars::Schema;
use serde_json::{Value, json};

/// RFC 3339, short of the end of the year 9999, which is out of a timestamp's range.
const TIME: &str = r"^([0-8]\d{3}|9[0-8]\d\d|99[0-8]\d|999[0-8])-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$";

/// Turns one node of a JSON Schema into the dialect of the API server.
pub(crate) fn fit_to_kubernetes(schema: &mut Schema) {
    let node = schema.ensure_object();
    node.remove("title");
    if let Some(Value::String(description)) = node.get_mut("description") {
        // A doc comment's line breaks are not the reader's: kubectl wraps for itself.
        *description = description.replace('\n', " ");
    }

    // Nothing is nullable, so that the API server drops a `null` and applies the default.
    if let Some(type_) = node.get_mut("type")
        && let Some(not_null) = type_.get(0)
    {
        *type_ = not_null.clone();
    }
    if let Some(Value::Array(values)) = node.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }

    if node.get("type").is_some_and(|type_| type_ == "array") {
        node.entry("x-kubernetes-list-type").or_insert("atomic".into());
    }
    if node.contains_key("x-kubernetes-int-or-string") {
        let either = json!([{ "type": "integer" }, { "type": "string" }]);
        node.insert("anyOf".into(), either);
    }

    // The API server's idea of these formats is wider than what can be decoded.
    match node.get("format").and_then(Value::as_str) {
        Some("int32") => {
            node.entry("minimum").or_insert(i32::MIN.into());
            node.entry("maximum").or_insert(i32::MAX.into());
        }
        Some("date-time") => {
            node.insert("pattern".into(), TIME.into());
        }
        _ => {}
    }
}
