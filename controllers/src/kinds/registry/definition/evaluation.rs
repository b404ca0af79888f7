//! Evaluates the expressions of a JobKind on one object, within a budget.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cel::extractors::This;
use cel::{Context, ExecutionError, Value};
use kube::core::DynamicObject;
use serde_json::{Value as Json, json};
use sluice_crds::validation::FieldError;

use crate::kinds::spark::java_bytes;
use crate::model::expression::{Expression, STEP};
use crate::model::field::{fault, true_conditions};

/// For all loops of all expressions on one object.
const MAX_STEPS: usize = 2000;
const MAX_ERROR_BYTES: usize = 200;

pub(super) struct Evaluation {
    context: Context<'static>,
    steps: Arc<AtomicUsize>,
    /// The field of the object that a failure is reported at.
    pub(super) place: String,
}

impl Evaluation {
    /// `object` always has a `spec`, a `status`, labels and annotations, so that only what is in them is optional.
    pub(super) fn new(job: &DynamicObject) -> Self {
        let (mut context, steps) = (Context::default(), Arc::new(AtomicUsize::new(0)));
        let part = |name: &str| from_json(job.data.get(name).unwrap_or(&json!({})));
        let metadata = json!({
            "name": job.metadata.name.as_deref().unwrap_or_default(),
            "namespace": job.metadata.namespace.as_deref().unwrap_or_default(),
            "labels": kube::ResourceExt::labels(job),
            "annotations": kube::ResourceExt::annotations(job),
        });
        let object = [
            ("metadata", from_json(&metadata)),
            ("spec", part("spec")),
            ("status", part("status")),
        ];
        context.add_variable_from_value("object", HashMap::from(object));

        let taken = steps.clone();
        context.add_function(STEP, move || taken.fetch_add(1, Ordering::Relaxed) < MAX_STEPS);
        let text = |value: &Json| value.as_str().unwrap_or_default().to_owned();
        let messages: Arc<HashMap<_, _>> = Arc::new(
            true_conditions(job).map(|it| (text(&it["type"]), text(&it["message"]))).collect(),
        );
        let known = messages.clone();
        context.add_function("holds", move |name: Arc<String>| known.contains_key(&*name));
        context.add_function("messageOf", move |name: Arc<String>| {
            messages.get(&*name).cloned().unwrap_or_default()
        });
        context
            .add_function("lowerAscii", |This(text): This<Arc<String>>| text.to_ascii_lowercase());
        context.add_function("javaBytes", |text: Arc<String>| {
            let bytes = java_bytes(&text, 1).and_then(|it| i64::try_from(it).ok());
            bytes.ok_or_else(|| {
                ExecutionError::function_error("javaBytes", "not a size such as 512m or 4g")
            })
        });
        context.add_function("perJob", per_job);
        context.add_function("sum", sum);
        Self { context, steps, place: "spec".to_owned() }
    }

    pub(super) fn bind(&mut self, name: &str, value: &Json) {
        self.context.add_variable_from_value(name, from_json(value));
    }

    pub(super) fn define(&mut self, name: &str, expression: &Expression) -> Result<(), FieldError> {
        let value = self.value(expression, "a value", Some)?;
        self.context.add_variable_from_value(name, value);
        Ok(())
    }

    pub(super) fn flag(&self, expression: &Option<Expression>) -> Result<Option<bool>, FieldError> {
        self.optional(expression, "true or false", |it| {
            if let Value::Bool(it) = it { Some(it) } else { None }
        })
    }

    pub(super) fn count(&self, expression: &Option<Expression>) -> Result<Option<i32>, FieldError> {
        self.optional(expression, "a number from 0 to 2147483647", |it| match it {
            Value::Int(count @ 0..) => count.try_into().ok(),
            _ => None,
        })
    }

    pub(super) fn text(
        &self,
        expression: &Option<Expression>,
    ) -> Result<Option<String>, FieldError> {
        self.optional(expression, "text", |it| {
            if let Value::String(it) = it { Some(it.to_string()) } else { None }
        })
    }

    /// Null if there is no expression.
    pub(super) fn map(&self, expression: &Option<Expression>) -> Result<Json, FieldError> {
        let map =
            self.optional(expression, "a map", |it| Some(to_json(&it)).filter(Json::is_object))?;
        Ok(map.unwrap_or_default())
    }

    pub(super) fn list(&self, expression: &Option<Expression>) -> Result<Vec<Json>, FieldError> {
        let list = self.optional(expression, "a list", |it| to_json(&it).as_array().cloned())?;
        Ok(list.unwrap_or_default())
    }

    fn optional<T>(
        &self,
        expression: &Option<Expression>,
        wanted: &str,
        convert: fn(Value) -> Option<T>,
    ) -> Result<Option<T>, FieldError> {
        expression.as_ref().map(|it| self.value(it, wanted, convert)).transpose()
    }

    fn value<T>(
        &self,
        expression: &Expression,
        wanted: &str,
        convert: fn(Value) -> Option<T>,
    ) -> Result<T, FieldError> {
        // An error of the crate may quote all of an object.
        let failure = |why: &str| {
            let why = &why[..why.floor_char_boundary(MAX_ERROR_BYTES)];
            fault(&self.place, format_args!("the JobKind's {} {why}", expression.field))
        };
        let tree = expression.compiled().map_err(|it| failure(&it.to_string()))?;
        let outcome = catch_unwind(AssertUnwindSafe(|| self.context.resolve(tree)));
        if self.steps.load(Ordering::Relaxed) > MAX_STEPS {
            return Err(failure(&format!(
                "costs too much: the limit is {MAX_STEPS} steps of loops"
            )));
        }
        let value = outcome
            .map_err(|_| failure("fails"))?
            .map_err(|it| failure(&format!("fails: {it}")))?;
        convert(value).ok_or_else(|| failure(&format!("is not {wanted}")))
    }
}

/// The most pods that a Job with this `spec` runs at once.
fn per_job(spec: Value) -> i64 {
    let number = |name: &str| match &spec {
        Value::Map(fields)
            if let Some(Value::Int(it)) = fields.map.get(&cel::objects::Key::from(name)) =>
        {
            Some(*it)
        }
        _ => None,
    };
    number("parallelism").unwrap_or(1).min(number("completions").unwrap_or(i64::MAX))
}

fn sum(This(list): This<Arc<Vec<Value>>>) -> Result<i64, ExecutionError> {
    let add =
        |sum: i64, it: &Value| if let Value::Int(it) = it { sum.checked_add(*it) } else { None };
    list.iter()
        .try_fold(0, add)
        .ok_or_else(|| ExecutionError::function_error("sum", "not a list of integers"))
}

/// As in Kubernetes' CEL, whole numbers are `int`, and a null field is absent.
fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(it) => {
            it.as_i64().map_or_else(|| Value::Float(it.as_f64().unwrap_or(f64::NAN)), Value::Int)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(Arc::new(items.iter().map(from_json).collect())),
        Json::Object(fields) => {
            let fields = fields.iter().filter(|(_, it)| !it.is_null());
            fields.map(|(key, it)| (key.clone(), from_json(it))).collect::<HashMap<_, _>>().into()
        }
    }
}

fn to_json(value: &Value) -> Json {
    match value {
        Value::Bool(it) => json!(it),
        Value::Int(it) => json!(it),
        Value::Float(it) => json!(it),
        Value::String(it) => json!(it.as_str()),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(fields) => {
            fields.map.iter().map(|(key, it)| (key.to_string(), to_json(it))).collect()
        }
        _ => Json::Null,
    }
}
