//! The rules that a schema cannot state, for the admission webhooks.
//!
//! Each function returns every fault that it finds, and none if the object is acceptable. They
//! assume nothing about the object, but do not repeat what the schema and its CEL rules refuse.

mod built_in;
mod decode;
mod flavor;
mod gates;
mod policy;
mod prepare;
mod quota;
mod syntax;
mod template;
mod workload;
mod workload_update;

use std::fmt::{self, Display};

pub use built_in::{built_in, metadata};
pub use flavor::resource_flavor;
pub use gates::admission_gates;
pub use policy::queue_policy;
pub use prepare::prepare_step;
pub use quota::{cluster_queue, cohort};
pub use syntax::{is_dns_label, is_label_key, is_subdomain};
pub use workload::{workload, workload_warnings};

const IMMUTABLE: &str = "field is immutable";

/// What is wrong with one field.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{path}: {message}")]
pub struct FieldError {
    /// The way to the field from the object's root, such as `spec.podSets[0].count`.
    pub path: String,
    pub message: String,
}

/// The faults found so far.
#[derive(Default)]
struct Report(Vec<FieldError>);

impl Report {
    fn add(&mut self, path: impl Display, message: impl Display) {
        self.0.push(FieldError { path: path.to_string(), message: message.to_string() });
    }

    fn add_if(&mut self, is_fault: bool, path: impl Display, message: impl Display) {
        if is_fault {
            self.add(path, message);
        }
    }

    /// A fault whose message starts with the user's `value`.
    fn invalid(&mut self, path: impl Display, value: &str, rule: &str) {
        self.add(path, format!("{} {rule}", Quoted(value)));
    }
}

/// A user's text as a message shows it: in quotes, with control characters escaped, and cut short.
struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, cut) = self.0.split_at(self.0.floor_char_boundary(320));
        write!(f, "{shown:?}{}", if cut.is_empty() { "" } else { "..." })
    }
}
