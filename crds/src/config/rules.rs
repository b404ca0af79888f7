//! Collects broken rules, so that one run reports them all.

use std::collections::BTreeSet;
use std::fmt::{Debug, Display};
use std::ops::RangeInclusive;

use super::Error;
use crate::validation::{is_dns_label, is_label_key, is_subdomain};

pub(super) struct Rules(Vec<String>);

impl Rules {
    pub(super) fn run(check: impl FnOnce(&mut Self)) -> Result<(), Error> {
        let mut rules = Self(Vec::new());
        check(&mut rules);
        if rules.0.is_empty() { Ok(()) } else { Err(Error::Invalid(rules.0)) }
    }

    pub(super) fn refuse(&mut self, path: impl Display, message: impl Display) {
        self.0.push(format!("{path}: {message}"));
    }

    pub(super) fn require(&mut self, holds: bool, path: impl Display, message: impl Display) {
        if !holds {
            self.refuse(path, message);
        }
    }

    pub(super) fn count(&mut self, path: &str, count: usize, allowed: RangeInclusive<usize>) {
        let (least, most) = (allowed.start(), allowed.end());
        let message = format_args!("must have from {least} to {most} entries");
        self.require(allowed.contains(&count), path, message);
    }

    pub(super) fn unique<T: Ord + Debug>(
        &mut self,
        path: impl Display,
        values: impl IntoIterator<Item = T>,
    ) {
        let mut seen = BTreeSet::new();
        for value in values {
            if let Some(repeated) = seen.replace(value) {
                self.refuse(&path, format_args!("{repeated:?} is listed twice"));
            }
        }
    }

    pub(super) fn subdomain(&mut self, path: impl Display, value: &str) {
        self.syntax(is_subdomain(value), path, value, "DNS subdomain");
    }

    pub(super) fn dns_label(&mut self, path: impl Display, value: &str) {
        self.syntax(is_dns_label(value), path, value, "DNS label");
    }

    pub(super) fn label_key(&mut self, path: impl Display, value: &str) {
        self.syntax(is_label_key(value), path, value, "label key");
    }

    pub(super) fn label_value(&mut self, path: impl Display, value: &str) {
        let valid = value.is_empty() || (!value.contains('/') && is_label_key(value));
        self.syntax(valid, path, value, "label value");
    }

    pub(super) fn syntax(&mut self, valid: bool, path: impl Display, value: &str, what: &str) {
        self.require(valid, path, format_args!("{value:?} is not a valid {what}"));
    }
}
