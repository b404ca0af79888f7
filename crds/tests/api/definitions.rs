use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;
use sluice_crds::{definitions, definitions_yaml};

#[test]
fn the_generated_copy_is_current() {
    assert!(
        include_str!("../../../charts/sluice/files/crd/crds.yaml") == definitions_yaml(),
        "charts/sluice/files/crd/crds.yaml is stale: run `make generate`"
    );
}

#[test]
fn the_yaml_reads_back_as_the_definitions() {
    let read: Vec<CustomResourceDefinition> =
        serde_saphyr::from_multiple(&definitions_yaml()).unwrap();
    assert!(read == definitions());
}

#[test]
fn every_field_has_a_description() {
    fn check(path: &str, schema: &Value) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            assert!(field["description"].is_string(), "{path} has none");
            check(&path, field);
            check(&path, &field["items"]);
        }
    }
    for definition in definitions() {
        let version = serde_json::to_value(&definition.spec.versions[0]).unwrap();
        let schema = &version["schema"]["openAPIV3Schema"];
        assert!(schema["description"].is_string());
        check(&definition.spec.names.kind, schema);
    }
}
