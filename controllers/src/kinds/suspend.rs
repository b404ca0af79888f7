//! The field that holds a job back.

use kube::core::DynamicObject;
use serde_json::{Value, json};

use crate::model::Rule;
use crate::model::field::Field;

#[derive(Debug)]
pub(crate) struct Suspend {
    /// Any one holds the job, and all are written.
    fields: Vec<Field>,
    held: Value,
    /// Null removes the field.
    released: Value,
}

impl Suspend {
    /// The boolean at this dotted path.
    pub(crate) fn at(path: &'static str) -> Self {
        Self::new(Field::at(path), None, &Value::Null, &Value::Null)
    }

    /// The values are those of a JobKind, in which null stands for the default.
    pub(crate) fn new(field: Field, also: Option<Field>, held: &Value, released: &Value) -> Self {
        let held = if held.is_null() { json!(true) } else { held.clone() };
        let released = match (released, held.as_bool()) {
            (Value::Null, Some(held)) => json!(!held),
            _ => released.clone(),
        };
        Self { fields: [field].into_iter().chain(also).collect(), held, released }
    }

    pub(crate) fn field(&self) -> &Field {
        &self.fields[0]
    }

    pub(crate) fn held(&self) -> &Value {
        &self.held
    }

    pub(crate) fn rule(&self) -> Rule {
        Rule::any(self.fields.iter().cloned().map(|field| match &self.released {
            Value::Null => field.is_present(),
            released => field.equals(self.held.clone(), released.clone()),
        }))
    }

    pub(crate) fn holds(&self, job: &DynamicObject) -> bool {
        self.rule().holds_for(job)
    }

    /// Each field, with the value that holds or releases a job.
    pub(crate) fn values(&self, is_held: bool) -> impl Iterator<Item = (&Field, &Value)> {
        let value = if is_held { &self.held } else { &self.released };
        self.fields.iter().map(move |field| (field, value))
    }

    /// JSON merge patches with the same effect.
    pub(crate) fn patches(&self, is_held: bool) -> Vec<Value> {
        self.values(is_held).map(|(field, value)| field.merge_patch(value.clone())).collect()
    }
}
