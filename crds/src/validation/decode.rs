//! Decoding JSON into Kubernetes' own types, with each fault reported at its field.

use serde::de::DeserializeOwned;
use serde_ignored::Path;
use serde_json::Value;

use super::{FieldError, Report};

impl Report {
    pub(super) fn decode<T: DeserializeOwned>(&mut self, path: &str, json: &Value) -> Option<T> {
        decode(path, json, &mut |_| {}).map_err(|fault| self.0.push(fault)).ok()
    }

    /// As kubectl does, this refuses a field that the type does not have.
    pub(super) fn decode_strictly<T: DeserializeOwned>(
        &mut self,
        path: &str,
        json: &Value,
    ) -> Option<T> {
        let decoded = decode(path, json, &mut |field| {
            self.add(format_args!("{path}{}", dotted(&field)), "unknown field");
        });
        decoded.map_err(|fault| self.0.push(fault)).ok()
    }
}

/// `on_unknown` is a trait object so that a pod spec's decoder, which is slow to compile, is compiled once.
fn decode<T: DeserializeOwned>(
    path: &str,
    json: &Value,
    mut on_unknown: &mut dyn FnMut(Path<'_>),
) -> Result<T, FieldError> {
    let deserializer = serde_ignored::Deserializer::new(json, &mut on_unknown);
    serde_path_to_error::deserialize(deserializer).map_err(|error| {
        let path = format!("{path}.{}", error.path().to_string().escape_debug());
        FieldError { path: path.trim_end_matches('.').into(), message: error.inner().to_string() }
    })
}

fn dotted(path: &Path<'_>) -> String {
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", dotted(parent)),
        Path::Map { parent, key } => format!("{}.{}", dotted(parent), key.escape_debug()),
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => dotted(parent),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wrong_type_is_always_a_fault_and_an_unknown_field_only_if_strict() {
        let pod =
            json!({"spec": {"containers": [{"arg": 1, "resources": {"limits": {"cpu": []}}}]}});
        let paths = |report: Report| Vec::from_iter(report.0.into_iter().map(|it| it.path));
        let (mut lenient, mut strict) = (Report::default(), Report::default());
        assert_eq!(lenient.decode::<Pod>("pod", &pod), None);
        assert_eq!(strict.decode_strictly::<Pod>("pod", &pod), None);
        let wrong_type = "pod.spec.containers[0].resources.limits.cpu";
        assert_eq!(paths(lenient), [wrong_type]);
        assert_eq!(paths(strict), ["pod.spec.containers[0].arg", wrong_type]);
    }
}
