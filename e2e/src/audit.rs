//! Who wrote what, from the API server's audit log.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use crate::sandbox::User;

/// One request to change an object, whether or not it succeeded. Dry runs are left out.
#[derive(Clone, Debug)]
pub struct Write {
    pub user: String,
    /// `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The plural, with any subresource: `jobs`, `workloads/status`.
    pub resource: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
    /// The HTTP status of the reply.
    pub code: u64,
}

impl Write {
    pub(crate) fn is_operators(&self) -> bool {
        self.user == User::OPERATOR.name()
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, verb, resource, namespace, name, code } = self;
        write!(f, "{user}: {verb} {resource} {namespace}/{name} ({code})")
    }
}

/// Records every write of the operator, and those of others that could give it something to do.
pub(crate) fn policy() -> Value {
    let verbs = ["create", "update", "patch", "delete", "deletecollection"];
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "resources": [
                {"group": "authentication.k8s.io"},
                {"group": "authorization.k8s.io"},
            ]},
            {"level": "Metadata", "verbs": verbs, "users": [User::OPERATOR.name()]},
            {"level": "None", "users": ["system:apiserver"]},
            {"level": "None", "resources": [
                {"group": "", "resources": ["events", "serviceaccounts/token"]},
                {"group": "events.k8s.io"},
                {"group": "coordination.k8s.io"},
            ]},
            {"level": "Metadata", "verbs": verbs},
        ],
    })
}

pub(crate) fn nothing() -> Value {
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "None"}]})
}

/// The writes from some moment on. Tests ask for them ten times a second, so each is parsed once.
pub(crate) struct Log {
    path: PathBuf,
    offset: u64,
    writes: Vec<Write>,
}

impl Log {
    pub(crate) fn from_now(path: PathBuf) -> Result<Self> {
        Ok(Self { offset: path.metadata()?.len(), path, writes: Vec::new() })
    }

    pub(crate) fn forget(&mut self) -> Result<()> {
        *self = Self::from_now(self.path.clone())?;
        Ok(())
    }

    /// The writes, in the order in which the API server answered them.
    pub(crate) fn writes(&mut self) -> Result<&[Write]> {
        let (mut file, mut logged) = (File::open(&self.path)?, Vec::new());
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_to_end(&mut logged)?;
        // A line that is still being written is left for the next time.
        let whole = logged.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        self.writes.extend(parse(&String::from_utf8_lossy(&logged[..whole])));
        self.offset += whole as u64;
        Ok(&self.writes)
    }
}

fn parse(logged: &str) -> Vec<Write> {
    let mut writes = Vec::new();
    // A line can be cut short: by the offset, or by a killed API server.
    for event in logged.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        if text(&event["requestURI"]).contains("dryRun=") {
            continue;
        }
        let object = &event["objectRef"];
        let mut resource = text(&object["resource"]);
        if let Some(subresource) = object["subresource"].as_str() {
            resource = format!("{resource}/{subresource}");
        }
        writes.push(Write {
            user: text(&event["user"]["username"]),
            verb: text(&event["verb"]),
            resource,
            namespace: text(&object["namespace"]),
            name: text(&object["name"]),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
        });
    }
    writes
}
