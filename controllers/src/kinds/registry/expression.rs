//! The CEL expressions of a definition.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use cel::{Context, Program, Value};
use serde::Deserialize;
use serde_json::Value as Json;

/// Compiled at its first use, so that a kind with no objects costs no memory.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Expression {
    text: String,
    #[serde(skip)]
    program: OnceLock<Result<Program, String>>,
}

impl Expression {
    pub(super) fn value(&self, context: &Context<'_>) -> Result<Value, String> {
        let program =
            self.program.get_or_init(|| Program::compile(&self.text).map_err(|it| it.to_string()));
        program.as_ref()?.execute(context).map_err(|error| error.to_string())
    }

    pub(super) fn flag(&self, context: &Context<'_>) -> Result<bool, String> {
        match self.value(context)? {
            Value::Bool(flag) => Ok(flag),
            _ => Err("is not true or false".to_owned()),
        }
    }

    pub(super) fn count(&self, context: &Context<'_>) -> Result<i32, String> {
        match self.value(context)? {
            Value::Int(count @ 0..) if let Ok(count) = count.try_into() => Ok(count),
            _ => Err(format!("is not a number from 0 to {}", i32::MAX)),
        }
    }

    pub(super) fn text(&self, context: &Context<'_>) -> Result<String, String> {
        match self.value(context)? {
            Value::String(text) => Ok(text.to_string()),
            _ => Err("is not text".to_owned()),
        }
    }
}

/// Whole numbers become `int`, as in Kubernetes' CEL. The crate's own conversion makes them `uint`.
pub(super) fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(it) => {
            it.as_i64().map_or_else(|| Value::Float(it.as_f64().unwrap_or(f64::NAN)), Value::Int)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(Arc::new(items.iter().map(from_json).collect())),
        Json::Object(fields) => {
            let fields = fields.iter().map(|(key, it)| (key.clone(), from_json(it)));
            fields.collect::<HashMap<_, _>>().into()
        }
    }
}
