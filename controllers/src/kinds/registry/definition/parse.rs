//! Turns the `spec` of a JobKind into a [`Definition`], and finds what is wrong with it.

use std::mem::discriminant;
use std::sync::Arc;

use serde_json::Value;
use sluice_crds::validation::FieldError;
use sluice_crds::{JobKindSpec, PodSetRule, SuspendField};

use super::pod_sets::{Items, Rule};
use super::{Definition, Validation};
use crate::kinds::adapter::ManagedBy;
use crate::kinds::suspend::Suspend;
use crate::model::expression::Expression;
use crate::model::field::{Faults, Field, fault};

const RESERVED_NAMES: [&str; 5] = ["object", "item", "key", "count", "optional"];

#[derive(Default)]
struct Parser {
    faults: Vec<FieldError>,
    /// The variables that the next expression may use.
    names: Vec<String>,
    /// Whether to compile each expression now, for its faults.
    compiles: bool,
}

impl Definition {
    /// Fails if a pointer is wrong. A wrong expression fails only on the objects that it is evaluated for.
    pub(crate) fn new(spec: &JobKindSpec) -> Option<Self> {
        let mut parser = Parser::default();
        let definition = parser.definition(spec);
        parser.faults.is_empty().then_some(definition)
    }

    pub(crate) fn faults_of(spec: &JobKindSpec) -> Vec<FieldError> {
        let mut parser = Parser { compiles: true, ..Parser::default() };
        parser.definition(spec);
        parser.faults
    }
}

impl Parser {
    fn definition(&mut self, spec: &JobKindSpec) -> Definition {
        self.names.push("object".to_owned());
        let mut variables = Vec::new();
        for (index, it) in spec.variables.iter().enumerate() {
            let is_identifier = it.name.starts_with(|it: char| it.is_ascii_alphabetic())
                && it.name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
            let is_taken =
                RESERVED_NAMES.contains(&it.name.as_str()) || self.names.contains(&it.name);
            let path = format!("spec.variables[{index}]");
            let message = "must be an identifier that no other variable has";
            self.faults.add_if(!is_identifier || is_taken, format_args!("{path}.name"), message);
            variables.push((
                it.name.clone(),
                self.expression(format!("{path}.expression"), &it.expression),
            ));
            self.names.push(it.name.clone());
        }
        let is_gated = spec.suspend.is_none();
        self.faults.add_if(spec.elastic && is_gated, "spec.elastic", "needs spec.suspend");
        self.faults.add_if(
            spec.managed_by.is_some() && is_gated,
            "spec.managedBy",
            "needs spec.suspend",
        );
        let rules = spec.pod_sets.iter().enumerate();
        let validations = spec.validations.iter().enumerate().map(|(index, it)| {
            let path = format!("spec.validations[{index}]");
            Validation {
                rule: Some(self.expression(format!("{path}.rule"), &it.rule)),
                path: self.pointer(&format!("{path}.path"), &it.path),
                message: it.message.clone(),
            }
        });
        Definition {
            validations: validations.collect(),
            pod_sets: rules
                .map(|(index, it)| self.rule(&format!("spec.podSets[{index}]"), it, is_gated))
                .collect(),
            suspend: spec.suspend.as_ref().map(|it| Arc::new(self.suspend(it))),
            managed_by: spec.managed_by.as_ref().map(|it| ManagedBy {
                field: self.in_spec("spec.managedBy.path", &it.path),
                own: it.own.clone(),
            }),
            variables,
            active: self.optional("spec", "active", &spec.active),
            ready: self.optional("spec", "ready", &spec.ready),
            succeeded: self.optional("spec", "succeeded", &spec.succeeded),
            failed: self.optional("spec", "failed", &spec.failed),
            message: self.optional("spec", "message", &spec.message),
            on_hold: self.optional("spec", "onHold", &spec.on_hold),
            ignore: self.optional("spec", "ignore", &spec.ignore),
            priority_class: self.optional("spec", "priorityClass", &spec.priority_class),
            is_elastic: spec.elastic,
            controllers: spec.controllers.clone(),
        }
    }

    /// The field goes into each webhook's `matchConditions`, where it must compile whatever the JobKind says.
    fn suspend(&mut self, suspend: &SuspendField) -> Suspend {
        let SuspendField { path, also_at, held, released } = suspend;
        let mut field = |path: &str, pointer: &str| {
            let field = self.pointer(path, pointer);
            let is_fit = match Vec::from_iter(field.steps())[..] {
                ["spec", _, ..] => field.steps().all(|it| it.parse::<usize>().is_err()),
                ["metadata", "labels" | "annotations", _] => held.is_string(),
                _ => false,
            };
            let message = "must point into spec but not into a list, or else to a label or an annotation, for which `held` must be text";
            self.faults.add_if(!is_fit && field != Field::default(), path, message);
            self.faults.add_if(pointer.is_empty(), path, message);
            field
        };
        let (field, also) = (
            field("spec.suspend.path", path),
            also_at.as_ref().map(|it| field("spec.suspend.alsoAt", it)),
        );
        let is_scalar = held.is_null() || held.is_boolean() || held.is_string() || held.is_i64();
        self.faults.add_if(
            !is_scalar,
            "spec.suspend.held",
            "must be a boolean, text or an integer",
        );
        let held_value = if held.is_null() { &Value::Bool(true) } else { held };
        let is_opposite = discriminant(released) == discriminant(held_value)
            && released != held_value
            && !released.is_f64();
        let message = "must be another value of the type of `held`";
        self.faults.add_if(!released.is_null() && !is_opposite, "spec.suspend.released", message);
        Suspend::new(field, also, held, released)
    }

    fn rule(&mut self, path: &str, rule: &PodSetRule, is_gated: bool) -> Rule {
        let items = match (&rule.each, &rule.at) {
            (Some(each), at) => {
                self.faults.add_if(
                    at.is_some(),
                    format_args!("{path}.at"),
                    "must not be combined with each",
                );
                Items::Each(self.in_spec(&format!("{path}.each"), each), rule.order.clone())
            }
            (None, Some(at)) => Items::At(self.in_spec(&format!("{path}.at"), at)),
            (None, None) => Items::At(Field::default()),
        };
        let template = match rule.each.as_ref().or(rule.at.as_ref()) {
            Some(_) => self.pointer(&format!("{path}.template"), &rule.template),
            None => self.in_spec(&format!("{path}.template"), &rule.template),
        };
        let pod_metadata = rule.pod_metadata.as_ref().map(|pointer| {
            let path = format!("{path}.podMetadata");
            let is_shared = rule.each.is_some();
            self.faults.add_if(
                is_gated || is_shared,
                &path,
                "needs spec.suspend, and must not be combined with each",
            );
            if pointer == "/metadata" {
                Field::at("metadata")
            } else {
                self.in_spec(&path, pointer)
            }
        });
        let outer_names = self.names.len();
        self.names.extend(["item", "key"].map(str::to_owned));
        let mut parsed = Rule {
            items,
            template,
            pod_metadata,
            when: self.optional(path, "when", &rule.when),
            name: self.optional(path, "name", &rule.name),
            count: self.optional(path, "count", &rule.count),
            default_template: self.optional(path, "defaultTemplate", &rule.default_template),
            extra_containers: self.optional(path, "extraContainers", &rule.extra_containers),
            min_requests: self.optional(path, "minRequests", &rule.min_requests),
            annotations: self.optional(path, "annotations", &rule.annotations),
            sub_group_count: self.optional(path, "subGroupCount", &rule.sub_group_count),
            pod_index_label: rule.pod_index_label.clone(),
            sub_group_index_label: rule.sub_group_index_label.clone(),
            reclaimable: None,
        };
        self.names.push("count".to_owned());
        parsed.reclaimable = self.optional(path, "reclaimable", &rule.reclaimable);
        self.names.truncate(outer_names);
        parsed
    }

    fn pointer(&mut self, path: &str, pointer: &str) -> Field {
        Field::parse(pointer).unwrap_or_else(|| {
            self.faults.push(fault(path, "must be a JSON pointer, such as /spec/template"));
            Field::default()
        })
    }

    fn in_spec(&mut self, path: &str, pointer: &str) -> Field {
        let is_in_spec = pointer == "/spec" || pointer.starts_with("/spec/");
        self.faults.add_if(!is_in_spec, path, "must be a JSON pointer that begins with /spec");
        if is_in_spec { self.pointer(path, pointer) } else { Field::default() }
    }

    fn optional(&mut self, parent: &str, name: &str, text: &Option<String>) -> Option<Expression> {
        Some(self.expression(format!("{parent}.{name}"), text.as_ref()?))
    }

    fn expression(&mut self, path: String, text: &str) -> Expression {
        let expression = Expression::new(path, text, self.names.clone());
        if self.compiles
            && let Err(error) = expression.compiled()
        {
            self.faults.push(fault(&expression.field, error));
        }
        expression
    }
}
