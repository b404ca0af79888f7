//! Which kind each JobKind in the input is for. In a cluster the API server says that.

use std::collections::BTreeMap;

use serde_json::Value;
use sluice_controllers::model::object::{group_of, unique_name};
use sluice_engine::Name;

use super::schema::text;

/// The kinds that the input shows, by the name that their CRD has or would have.
#[derive(Default)]
pub(super) struct KindNames(BTreeMap<String, String>);

impl KindNames {
    /// A CRD, or an exported JobKind, names its kind. Any other object suggests English plurals of its own.
    pub(super) fn learn(&mut self, object: &Value) {
        let (group, kind) = (group_of(text(&object["apiVersion"])), text(&object["kind"]));
        let stated = match kind {
            "CustomResourceDefinition" => object["spec"]["names"]["kind"].as_str(),
            "JobKind" => object["status"]["kind"].as_str(),
            _ => None,
        };
        if let Some(stated) = stated {
            self.0.insert(text(&object["metadata"]["name"]).to_owned(), stated.to_owned());
        } else if group.contains('.') {
            let singular = kind.to_lowercase();
            let ies = singular.strip_suffix('y').map(|stem| format!("{stem}ies"));
            for plural in
                ["s", "es", ""].map(|ending| format!("{singular}{ending}")).into_iter().chain(ies)
            {
                self.0.entry(format!("{plural}.{group}")).or_insert_with(|| kind.to_owned());
            }
        }
    }

    pub(super) fn kind_of(&self, job_kind: &str) -> Option<&str> {
        self.0.get(job_kind).map(String::as_str)
    }

    pub(super) fn unique_name_of(&self, job_kind: &str) -> Option<Name> {
        Some(unique_name(self.kind_of(job_kind)?, job_kind.split_once('.')?.1))
    }
}
