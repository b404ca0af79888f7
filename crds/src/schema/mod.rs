//! The vocabulary of `#[schemars(..)]` attributes: names, list types and CEL rules.

pub(crate) mod cel;
mod dialect;
mod embedded;

use schemars::Schema;
use serde_json::json;

pub(crate) use dialect::fit_to_kubernetes;
pub(crate) use embedded::{conditions, label_selector, taints, tolerations};

/// An RFC 1123 subdomain.
pub(crate) fn name(schema: &mut Schema) {
    let pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
    schema.insert("pattern".into(), pattern.into());
    schema.insert("maxLength".into(), 253.into());
}

/// An RFC 1123 label.
pub(crate) fn label(schema: &mut Schema) {
    schema.insert("pattern".into(), "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$".into());
    schema.insert("maxLength".into(), 63.into());
}

/// A word with an optional domain prefix, such as a label key or a condition type.
const QUALIFIED_NAME: &str = r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$";

/// A label key.
pub(crate) fn label_key(schema: &mut Schema) {
    schema.insert("pattern".into(), QUALIFIED_NAME.into());
    schema.insert("minLength".into(), 1.into());
    schema.insert("maxLength".into(), 316.into());
}

/// A value of any type.
pub(crate) fn anything(_: &mut schemars::SchemaGenerator) -> Schema {
    schemars::json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

/// A field that decodes to its default when absent, but that the API server leaves absent.
pub(crate) fn no_default(schema: &mut Schema) {
    schema.remove("default");
}

/// A list whose items are identified by `keys`. Lists are atomic unless they say otherwise.
pub(crate) fn keyed_by(keys: &'static [&'static str]) -> impl FnMut(&mut Schema) {
    move |schema| {
        schema.insert("x-kubernetes-list-type".into(), "map".into());
        schema.insert("x-kubernetes-list-map-keys".into(), json!(keys));
    }
}

/// A list whose items are identified by `name`.
pub(crate) fn by_name(schema: &mut Schema) {
    keyed_by(&["name"])(schema);
}

/// Applies `transform` to the items of a list or the values of a map.
pub(crate) fn each(transform: fn(&mut Schema)) -> impl FnMut(&mut Schema) {
    move |schema| schemars::transform::transform_subschemas(&mut { transform }, schema)
}
