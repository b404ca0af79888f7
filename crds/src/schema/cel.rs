//! CEL rules. Paths are written as the API server wants them in `fieldPath`: `.spec.queueName`.

use schemars::Schema;
use serde_json::{Value, json};

/// Reports `message` at `path`, or at the value itself if that is empty, unless `expression` holds.
pub(crate) fn rule(path: &str, expression: &str, message: &str) -> impl FnMut(&mut Schema) + use<> {
    let mut rule = json!({ "rule": expression, "message": message });
    if !path.is_empty() {
        rule["fieldPath"] = path.into();
    }
    move |schema| {
        let rules = schema.ensure_object().entry("x-kubernetes-validations");
        if let Value::Array(rules) = rules.or_insert(json!([])) {
            rules.push(rule.clone());
        }
    }
}

/// Freezes the field at `path` once it is set.
///
/// This belongs on the root: a rule on the field itself is skipped when the field or its parent is
/// removed, which would let it change in two steps.
pub(crate) fn immutable(path: &str) -> impl FnMut(&mut Schema) + use<> {
    let expression = format!("!({}) || {}", present("oldSelf", path), unchanged(path));
    rule(path, &expression, "field is immutable")
}

/// An expression: `root` has the field at `path`, and every parent of it.
pub(crate) fn present(root: &str, path: &str) -> String {
    let ends = path.match_indices('.').skip(1).map(|(end, _)| end);
    let tests = ends.chain([path.len()]).map(|end| format!("has({root}{})", &path[..end]));
    tests.collect::<Vec<_>>().join(" && ")
}

/// An expression: the update neither adds, removes nor changes the field at `path`.
pub(crate) fn unchanged(path: &str) -> String {
    let (new, old) = (present("self", path), present("oldSelf", path));
    format!("({new} ? {old} && self{path} == oldSelf{path} : !({old}))")
}
