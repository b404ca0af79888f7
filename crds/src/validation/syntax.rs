//! The syntax of Kubernetes names, labels, annotations and selectors.

use std::collections::BTreeMap;
use std::fmt::Display;

use k8s_openapi::api::core::v1::Toleration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

use super::Report;

const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

/// Whether `text` is an RFC 1123 subdomain, as most object names must be.
pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_lowercase_word)
}

/// Whether `text` is an RFC 1123 label.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_lowercase_word(text)
}

/// Whether `text` is a label key: a name, with an optional subdomain and slash before it.
pub fn is_label_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_label_name(name),
        None => is_label_name(text),
    }
}

fn is_label_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_lowercase_word(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

/// One letter or more, with `punctuation` allowed anywhere but at the ends.
fn is_word(text: &str, is_letter: fn(char) -> bool, punctuation: &str) -> bool {
    text.starts_with(is_letter)
        && text.ends_with(is_letter)
        && text.chars().all(|c| is_letter(c) || punctuation.contains(c))
}

impl Report {
    pub(super) fn label_key(&mut self, path: impl Display, key: &str) {
        if !is_label_key(key) {
            let rule = "must be 1 to 63 letters, digits, '-', '_' or '.' that start and end with \
                        a letter or digit, after an optional prefix such as example.com/";
            self.invalid(path, key, rule);
        }
    }

    pub(super) fn label_value(&mut self, path: impl Display, value: &str) {
        if !value.is_empty() && !is_label_name(value) {
            let rule = "must be at most 63 letters, digits, '-', '_' or '.' that start and end \
                        with a letter or digit";
            self.invalid(path, value, rule);
        }
    }

    pub(super) fn labels(&mut self, path: impl Display, labels: &BTreeMap<String, String>) {
        for (key, value) in labels {
            self.label_key(&path, key);
            self.label_value(&path, value);
        }
    }

    pub(super) fn annotations(&mut self, path: impl Display, entries: &BTreeMap<String, String>) {
        // Unlike a label's, an annotation's prefix may have capitals.
        for key in entries.keys() {
            if !is_label_key(&key.to_ascii_lowercase()) {
                self.label_key(&path, key);
            }
        }
        let bytes: usize = entries.iter().map(|(k, v)| k.len() + v.len()).sum();
        let message = format_args!("must have at most {MAX_ANNOTATION_BYTES} bytes");
        self.add_if(bytes > MAX_ANNOTATION_BYTES, path, message);
    }

    pub(super) fn metadata(&mut self, path: &str, metadata: ObjectMeta) {
        self.labels(format!("{path}.labels"), &metadata.labels.unwrap_or_default());
        self.annotations(format!("{path}.annotations"), &metadata.annotations.unwrap_or_default());
    }

    pub(super) fn tolerations(&mut self, path: impl Display, tolerations: &[Toleration]) {
        for (i, toleration) in tolerations.iter().enumerate() {
            if let Some(key) = toleration.key.as_deref().filter(|key| !key.is_empty()) {
                self.label_key(format_args!("{path}[{i}].key"), key);
            }
            if let Some(value) = &toleration.value {
                self.label_value(format_args!("{path}[{i}].value"), value);
            }
        }
    }

    pub(super) fn selector(&mut self, path: &str, selector: &LabelSelector) {
        if let Some(labels) = &selector.match_labels {
            self.labels(format_args!("{path}.matchLabels"), labels);
        }
        for (i, expression) in selector.match_expressions.iter().flatten().enumerate() {
            let path = format!("{path}.matchExpressions[{i}]");
            self.label_key(format_args!("{path}.key"), &expression.key);
            let values = expression.values.as_deref().unwrap_or_default();
            match expression.operator.as_str() {
                "In" | "NotIn" => {
                    let message = "must be specified when operator is In or NotIn";
                    self.add_if(values.is_empty(), format_args!("{path}.values"), message);
                }
                "Exists" | "DoesNotExist" => {
                    let message = "must be empty when operator is Exists or DoesNotExist";
                    self.add_if(!values.is_empty(), format_args!("{path}.values"), message);
                }
                other => {
                    let rule = "must be In, NotIn, Exists or DoesNotExist";
                    self.invalid(format_args!("{path}.operator"), other, rule);
                }
            }
            for (j, value) in values.iter().enumerate() {
                self.label_value(format_args!("{path}.values[{j}]"), value);
            }
        }
    }
}
