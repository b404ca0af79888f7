//! Tries the edits of `rules.yaml` as dry runs.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::{Value, json};

use super::objects::{self, NAME};

/// The rules of one kind. Every string is the path of a field.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Rules {
    required: Vec<String>,
    /// Subdomains.
    names: Vec<String>,
    /// DNS labels.
    labels: Vec<String>,
    enums: Vec<String>,
    max_length: BTreeMap<String, usize>,
    minimum: BTreeMap<String, i64>,
    max_items: BTreeMap<String, usize>,
    /// Like `max_items`, for lists that also refuse duplicates.
    keyed: BTreeMap<String, usize>,
    not_empty: Vec<String>,
    other: Vec<Refusal>,
    /// Edits close to a rule that must pass.
    accepted: BTreeMap<String, Value>,
}

/// Setting the field `set` to `to`, or removing it if that is null, must be refused with a message
/// that has `says`, about the field `at` if that is another.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Refusal {
    set: String,
    to: Value,
    at: Option<String>,
    says: String,
}

pub(super) async fn check(client: &Client) -> Result<()> {
    let mut kinds: BTreeMap<String, Rules> = serde_saphyr::from_str(include_str!("rules.yaml"))?;
    let mut failures = Vec::new();
    for (object, _) in objects::store_all(client).await? {
        let kind = object["kind"].as_str().context("no kind")?;
        let Some(rules) = kinds.remove(kind) else {
            continue;
        };
        let api = objects::api(client, kind)?;
        for (path, value) in &rules.accepted {
            let outcome = try_edit(&api, path, value).await;
            failures.extend(outcome.err().map(|error| format!("{kind} {path}: {error}")));
        }
        for refusal in rules.refusals(&object) {
            let outcome = refusal.check(&api).await;
            failures.extend(outcome.err().map(|error| format!("{kind} {}: {error}", refusal.set)));
        }
    }
    ensure!(kinds.is_empty(), "no objects for {:?}", kinds.keys());
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

impl Rules {
    fn refusals(self, object: &Value) -> Vec<Refusal> {
        let mut refusals = self.other;
        let mut refuse = |path: &str, to: Value, says: &str| {
            let (set, says) = (path.to_owned(), says.to_owned());
            refusals.push(Refusal { set, to, at: None, says });
        };
        for (paths, to, says) in [
            (&self.required, Value::Null, "Required value"),
            (&self.names, json!("Capital"), "should match"),
            (&self.names, json!("a".repeat(254)), "more than 253"),
            (&self.labels, json!("a.b"), "should match"),
            (&self.labels, json!("a".repeat(64)), "more than 63"),
            (&self.enums, json!("Other"), "Unsupported value"),
            (&self.not_empty, json!([]), "at least 1 items"),
        ] {
            paths.iter().for_each(|path| refuse(path, to.clone(), says));
        }
        for (path, limit) in &self.max_length {
            refuse(path, json!("a".repeat(limit + 1)), &format!("more than {limit}"));
        }
        for (path, limit) in &self.minimum {
            refuse(path, json!(limit - 1), "greater than or equal to");
        }
        let copies = |path, count| json!(vec![object.pointer(&(pointer(path) + "/0")); count]);
        for (path, limit) in self.max_items.iter().chain(&self.keyed) {
            refuse(path, copies(path, limit + 1), &format!("at most {limit} items"));
        }
        refusals.extend(self.keyed.keys().map(|path| Refusal {
            set: path.clone(),
            to: copies(path, 2),
            at: Some(format!("{path}[1]")),
            says: "Duplicate value".to_owned(),
        }));
        refusals
    }
}

impl Refusal {
    async fn check(&self, api: &Api<DynamicObject>) -> Result<()> {
        let status = match try_edit(api, &self.set, &self.to).await {
            Err(error) => match error.downcast()? {
                kube::Error::Api(status) => status,
                other => bail!(other),
            },
            Ok(()) => bail!("accepted, in place of {:?}", self.says),
        };
        let at = self.at.as_ref().unwrap_or(&self.set);
        let mut causes = status.details.iter().flat_map(|details| &details.causes);
        ensure!(
            causes.any(|cause| cause.field == *at && cause.message.contains(&self.says)),
            "expected {:?} at {at}, got {:.500}",
            self.says,
            status.message
        );
        Ok(())
    }
}

async fn try_edit(api: &Api<DynamicObject>, path: &str, value: &Value) -> Result<()> {
    // In a list, `add` would insert an item where this means to replace one.
    let op = match value {
        Value::Null => "remove",
        _ if path.ends_with(']') => "replace",
        _ => "add",
    };
    let operations = json!([{ "op": op, "path": pointer(path), "value": value }]);
    let patch = Patch::Json::<()>(serde_json::from_value(operations)?);
    let dry_run = PatchParams::default().dry_run();
    if path.starts_with("status.") {
        api.patch_status(NAME, &dry_run, &patch).await?;
    } else {
        api.patch(NAME, &dry_run, &patch).await?;
    }
    Ok(())
}

/// The JSON pointer for a path such as `spec.podSets[0].count`.
fn pointer(path: &str) -> String {
    format!("/{}", path.replace(['.', '['], "/").replace(']', ""))
}
