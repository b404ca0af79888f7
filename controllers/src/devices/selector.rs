//! Evaluates CEL selectors on devices, within a budget.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use cel::common::ast::{CallExpr, Expr, IdedExpr, LiteralValue};
use cel::extractors::This;
use cel::{Context, ExecutionError, Value};
use kube_cel::KubeCelExt;
use regex::RegexBuilder;
use sluice_crds::config::Configuration;

use super::objects::Device;
use crate::model::expression::{Expression, STEP};

/// For one search, over all devices. The API server bounds only what a selector costs on one.
const MAX_STEPS: usize = 200_000;
/// Each turn of a loop is a step. So is this much of the selectors' text, for each device.
const BYTES_PER_STEP: usize = 100;
const STEPS_PER_REGEX: usize = 2_000;
const MAX_REGEX_BYTES: usize = 256 << 10;
const MAX_ERROR_BYTES: usize = 200;

/// The error names the first selector of a counter that does not compile.
pub fn check_counter_selectors(config: &Configuration) -> Result<(), String> {
    for (index, mapping) in config.resources.device_class_mappings.iter().enumerate() {
        for (source, counter) in mapping.counters().enumerate() {
            if let Err(why) = Expression::device_selector(counter.selector()).compiled() {
                return Err(format!(
                    "resources.deviceClassMappings[{index}].sources[{source}].counter.deviceSelector: CEL compilation failed: it {why}"
                ));
            }
        }
    }
    Ok(())
}

pub(super) struct Evaluation {
    context: Context<'static>,
    steps: Arc<AtomicUsize>,
}

impl Evaluation {
    pub(super) fn new() -> Self {
        let (mut context, steps) = (Context::default().with_all(), Arc::new(AtomicUsize::new(0)));
        let taken = steps.clone();
        context.add_function(STEP, move || taken.fetch_add(1, Ordering::Relaxed) < MAX_STEPS);
        let (taken, known) = (steps.clone(), Mutex::new(HashMap::new()));
        // The library's own function compiles its pattern at every call.
        context.add_function(
            "matches",
            move |This(text): This<Arc<String>>, pattern: Arc<String>| {
                let compile = |pattern: &Arc<String>| {
                    let is_allowed =
                        taken.fetch_add(STEPS_PER_REGEX, Ordering::Relaxed) < MAX_STEPS;
                    is_allowed.then(|| {
                        RegexBuilder::new(pattern).size_limit(MAX_REGEX_BYTES).build().ok()
                    })?
                };
                let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
                let regex = known.entry(pattern).or_insert_with_key(compile).as_ref();
                regex.map(|it| it.is_match(&text)).ok_or_else(|| {
                    ExecutionError::function_error("matches", "the pattern is invalid or too large")
                })
            },
        );
        Self { context, steps }
    }

    /// A selector is not asked about a device that an earlier one has turned down. `bytes` is the length of their text.
    pub(super) fn passes(
        &self,
        selectors: &[&IdedExpr],
        bytes: usize,
        driver: &str,
        device: &Device,
    ) -> Result<bool, String> {
        self.steps.fetch_add(bytes / BYTES_PER_STEP, Ordering::Relaxed);
        let mut scope = self.context.new_inner_scope();
        scope.add_variable_from_value("device", self.value_of(driver, device));
        for selector in selectors {
            let outcome = catch_unwind(AssertUnwindSafe(|| scope.resolve(selector)));
            let why = match outcome {
                _ if self.steps.load(Ordering::Relaxed) > MAX_STEPS => {
                    format!("it takes over {MAX_STEPS} steps for all devices")
                }
                Ok(Ok(Value::Bool(true))) => continue,
                Ok(Ok(Value::Bool(false))) => return Ok(false),
                Ok(Err(error)) => error.to_string(),
                _ => "it is neither true nor false".to_owned(),
            };
            return Err(why[..why.floor_char_boundary(MAX_ERROR_BYTES)].to_owned());
        }
        Ok(true)
    }

    fn value_of(&self, driver: &str, device: &Device) -> Value {
        let attributes = device.attributes.iter().filter_map(|(name, it)| {
            let plain = it
                .bool
                .map(Value::Bool)
                .or(it.int.map(Value::Int))
                .or(it.string.as_deref().map(Value::from));
            Some((name, plain.or_else(|| self.parsed("semver", it.version.as_deref()?))?))
        });
        let capacity = device
            .capacity
            .iter()
            .filter_map(|(name, it)| Some((name, self.parsed("quantity", &it.value.to_string())?)));
        HashMap::from([
            ("driver", driver.into()),
            ("attributes", by_domain(driver, attributes)),
            ("capacity", by_domain(driver, capacity)),
        ])
        .into()
    }

    /// The library makes its types only through its functions.
    fn parsed(&self, function: &str, text: &str) -> Option<Value> {
        let leaf = |expr| IdedExpr { id: 0, expr };
        let args = vec![leaf(Expr::Literal(LiteralValue::String(text.into())))];
        self.context
            .resolve(&leaf(Expr::Call(CallExpr {
                func_name: function.to_owned(),
                target: None,
                args,
            })))
            .ok()
    }
}

/// A name with no domain belongs to the driver's.
fn by_domain<'a>(driver: &'a str, entries: impl Iterator<Item = (&'a String, Value)>) -> Value {
    let mut domains: HashMap<&str, HashMap<&str, Value>> = HashMap::new();
    for (name, value) in entries {
        let (domain, name) = name.split_once('/').unwrap_or((driver, name));
        domains.entry(domain).or_default().insert(name, value);
    }
    domains.into()
}
