use serde::de::DeserializeOwned;
use serde_json::Value;
use sluice_crds::validation::FieldError;

/// `base` with a value put at each JSON pointer of `edits`, which is an object. Missing parents are
/// created, an index one past the end appends, and `null` removes a field.
pub(crate) fn edited<T: DeserializeOwned>(base: &Value, edits: &Value) -> T {
    let mut object = base.clone();
    for (pointer, value) in edits.as_object().unwrap() {
        let keys: Vec<_> = pointer.split('/').skip(1).collect();
        put(&mut object, &keys, value);
    }
    serde_json::from_value(object).unwrap()
}

fn put(target: &mut Value, keys: &[&str], value: &Value) {
    match (target, keys) {
        (target, []) => *target = value.clone(),
        (Value::Object(fields), [key]) if value.is_null() => drop(fields.remove(*key)),
        (Value::Array(items), [index, rest @ ..]) => {
            let index: usize = index.parse().unwrap();
            if index == items.len() {
                items.push(Value::Null);
            }
            put(&mut items[index], rest, value);
        }
        (target, [key, rest @ ..]) => put(&mut target[*key], rest, value),
    }
}

/// Asserts that `errors` is one fault, whose path ends in `path` and whose message has `fragment`.
#[track_caller]
pub(crate) fn assert_refused(errors: &[FieldError], path: &str, fragment: &str) {
    assert!(
        matches!(errors, [e] if e.path.ends_with(path) && e.message.contains(fragment)),
        "expected only {path}: {fragment}, got {errors:#?}"
    );
}
