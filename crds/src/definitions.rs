//! The CustomResourceDefinitions, generated from the types.

use std::any::TypeId;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, CustomResourceDefinitionNames,
    CustomResourceDefinitionSpec, CustomResourceDefinitionVersion, CustomResourceSubresourceStatus,
    CustomResourceSubresources, CustomResourceValidation, JSONSchemaProps, SelectableField,
};
use k8s_openapi::{NamespaceResourceScope, Resource};
use kube::core::ObjectMeta;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, json_schema};
use serde_json::{Value, json};

use crate::{
    AdmissionCheck, ClusterQueue, Cohort, GROUP, LocalQueue, ResourceFlavor, Topology, VERSION,
    Workload, WorkloadPriorityClass,
};

/// Every CustomResourceDefinition that Sluice installs.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    const PENDING: &str = ".status.pendingWorkloads";
    const ADMITTED: &str = ".status.admittedWorkloads";
    const RESERVED_IN: &str = ".status.admission.clusterQueue";
    let status_of = |condition| format!(".status.conditions[?(@.type=='{condition}')].status");

    [
        Definition::of::<ResourceFlavor>(&["flavor", "flavors", "rf"]),
        Definition::of::<ClusterQueue>(&["cq"])
            .column("Cohort", "string", ".spec.cohortName")
            .wide_column("Strategy", "string", ".spec.queueingStrategy")
            .column("Pending Workloads", "integer", PENDING)
            .wide_column("Admitted Workloads", "integer", ADMITTED),
        Definition::of::<Cohort>(&["co"]),
        Definition::of::<LocalQueue>(&["queue", "queues", "lq"])
            .column("ClusterQueue", "string", ".spec.clusterQueue")
            .column("Pending Workloads", "integer", PENDING)
            .column("Admitted Workloads", "integer", ADMITTED),
        Definition::of::<Workload>(&["kwl", "kueueworkload", "kueueworkloads"])
            .column("Queue", "string", ".spec.queueName")
            .column("Reserved in", "string", RESERVED_IN)
            .column("Admitted", "string", &status_of("Admitted"))
            .column("Finished", "string", &status_of("Finished"))
            .column("Age", "date", ".metadata.creationTimestamp")
            .selectable(RESERVED_IN),
        Definition::of::<WorkloadPriorityClass>(&["wpc"]).column("Value", "integer", ".value"),
        Definition::of::<AdmissionCheck>(&["ac"]),
        Definition::of::<Topology>(&["topo"]),
        Definition::stored_only("ProvisioningRequestConfig", &["prc"], &["spec"]),
        Definition::stored_only("MultiKueueConfig", &["mkconf"], &["spec"]),
        Definition::stored_only("MultiKueueCluster", &["mkc"], &["spec", "status"]),
    ]
    .map(Definition::finish)
    .into()
}

/// [`definitions`] as one YAML stream, ready for `kubectl apply -f`.
#[expect(
    clippy::expect_used,
    reason = "the input is fixed at compile time, and tested"
)]
pub fn definitions_yaml() -> String {
    serde_saphyr::to_string_multiple(&definitions()).expect("a definition is plain data")
}

struct Definition {
    names: CustomResourceDefinitionNames,
    scope: &'static str,
    version: CustomResourceDefinitionVersion,
}

impl Definition {
    fn of<K: Resource<Scope: 'static> + JsonSchema>(short_names: &[&str]) -> Self {
        let schema = SchemaSettings::draft07()
            .with(|settings| {
                settings.inline_subschemas = true;
                settings.meta_schema = None;
            })
            .with_transform(RecursiveTransform(fit_to_kubernetes))
            .into_generator()
            .into_root_schema_for::<K>();
        let mut definition = Self::new(K::KIND, K::URL_PATH_SEGMENT, short_names, schema);
        if TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>() {
            definition.scope = "Namespaced";
        }
        definition
    }

    /// A cluster-scoped kind that keeps whatever is put in `fields`, and that nothing reads.
    fn stored_only(kind: &str, short_names: &[&str], fields: &[&str]) -> Self {
        let anything = json!({
            "description": "Stored as given.",
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": true,
        });
        let properties: Value = fields.iter().map(|f| (*f, anything.clone())).collect();
        let schema = json_schema!({
            "description": format!("Sluice stores a {kind} but does not act on it."),
            "type": "object",
            "properties": properties,
        });
        let plural = format!("{}s", kind.to_lowercase());
        Self::new(kind, &plural, short_names, schema)
    }

    #[expect(
        clippy::expect_used,
        reason = "the input is fixed at compile time, and tested"
    )]
    fn new(kind: &str, plural: &str, short_names: &[&str], schema: Schema) -> Self {
        let has_status = schema.pointer("/properties/status").is_some();
        let schema: JSONSchemaProps =
            serde_json::from_value(schema.into()).expect("the schema is OpenAPI");
        Self {
            names: CustomResourceDefinitionNames {
                kind: kind.to_owned(),
                list_kind: Some(format!("{kind}List")),
                plural: plural.to_owned(),
                singular: Some(kind.to_lowercase()),
                short_names: Some(short_names.iter().map(|&name| name.to_owned()).collect()),
                categories: None,
            },
            scope: "Cluster",
            version: CustomResourceDefinitionVersion {
                name: VERSION.to_owned(),
                served: true,
                storage: true,
                schema: Some(CustomResourceValidation {
                    open_api_v3_schema: Some(schema),
                }),
                subresources: has_status.then(|| CustomResourceSubresources {
                    status: Some(CustomResourceSubresourceStatus(json!({}))),
                    scale: None,
                }),
                ..Default::default()
            },
        }
    }

    fn column(self, name: &str, type_: &str, path: &str) -> Self {
        self.column_with_priority(name, type_, path, None)
    }

    /// A column that only `kubectl get -o wide` shows.
    fn wide_column(self, name: &str, type_: &str, path: &str) -> Self {
        self.column_with_priority(name, type_, path, Some(1))
    }

    fn column_with_priority(
        mut self,
        name: &str,
        type_: &str,
        path: &str,
        priority: Option<i32>,
    ) -> Self {
        let columns = &mut self.version.additional_printer_columns;
        columns
            .get_or_insert_default()
            .push(CustomResourceColumnDefinition {
                name: name.to_owned(),
                type_: type_.to_owned(),
                json_path: path.to_owned(),
                priority,
                ..Default::default()
            });
        self
    }

    fn selectable(mut self, path: &str) -> Self {
        let json_path = path.to_owned();
        let fields = self.version.selectable_fields.get_or_insert_default();
        fields.push(SelectableField { json_path });
        self
    }

    fn finish(self) -> CustomResourceDefinition {
        CustomResourceDefinition {
            metadata: ObjectMeta {
                name: Some(format!("{}.{GROUP}", self.names.plural)),
                ..Default::default()
            },
            spec: CustomResourceDefinitionSpec {
                group: GROUP.to_owned(),
                names: self.names,
                scope: self.scope.to_owned(),
                versions: vec![self.version],
                ..Default::default()
            },
            status: None,
        }
    }
}

/// Turns one node of a JSON Schema into the dialect of the API server.
fn fit_to_kubernetes(schema: &mut Schema) {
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
        node.entry("x-kubernetes-list-type")
            .or_insert("atomic".into());
    }
    if node.contains_key("x-kubernetes-int-or-string") {
        let either = json!([{ "type": "integer" }, { "type": "string" }]);
        node.insert("anyOf".into(), either);
    }
}
