//! Choosing the requests that a fault applies to.

use http::Method;
use http::request::Parts;

/// Some of the operator's requests. A resource is a plural with any subresource: `workloads/status`.
#[derive(Clone, Debug)]
pub struct Requests {
    /// `None` matches every action.
    action: Option<Action>,
    /// An empty list matches every resource.
    resources: Vec<String>,
    name: Option<String>,
    text: String,
    skipped: usize,
    period: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Read,
    Watch,
    Write,
}

/// What [`Requests`] looks at in a request.
pub(super) struct Summary {
    action: Action,
    resource: String,
    name: Option<String>,
    body: String,
}

impl Requests {
    pub fn all() -> Self {
        Self { action: None, ..Self::writes() }
    }

    pub fn writes() -> Self {
        Self::new(Action::Write, &[])
    }

    /// Gets and lists.
    pub fn reads_of(resource: &str) -> Self {
        Self::new(Action::Read, &[resource])
    }

    pub fn watches_of(resource: &str) -> Self {
        Self::new(Action::Watch, &[resource])
    }

    pub fn writes_to(resources: &[&str]) -> Self {
        Self::new(Action::Write, resources)
    }

    /// Only the requests with this object's name in their path, which a create does not have.
    pub fn named(mut self, name: &str) -> Self {
        self.name = Some(name.to_owned());
        self
    }

    /// Only the requests with this text in their body.
    pub fn containing(mut self, text: &str) -> Self {
        text.clone_into(&mut self.text);
        self
    }

    /// All but the first `count`.
    pub fn after(mut self, count: usize) -> Self {
        self.skipped = count;
        self
    }

    /// Only the first of every `period`.
    pub fn one_in(mut self, period: usize) -> Self {
        self.period = period.max(1);
        self
    }

    fn new(action: Action, resources: &[&str]) -> Self {
        Self {
            action: Some(action),
            resources: resources.iter().map(ToString::to_string).collect(),
            name: None,
            text: String::new(),
            skipped: 0,
            period: 1,
        }
    }

    /// Whether a request that is included gets the fault, when `earlier` were included before it.
    pub(super) fn applies_after(&self, earlier: usize) -> bool {
        earlier.checked_sub(self.skipped).is_some_and(|it| it.is_multiple_of(self.period))
    }

    pub(super) fn include(&self, request: &Summary) -> bool {
        self.action.is_none_or(|action| action == request.action)
            && (self.resources.is_empty() || self.resources.contains(&request.resource))
            && (self.name.is_none() || self.name == request.name)
            && request.body.contains(&self.text)
    }
}

impl Summary {
    pub(super) fn new(head: &Parts, body: &[u8]) -> Self {
        let mut query = head.uri.query().unwrap_or_default().split('&');
        let action = match head.method {
            Method::GET if query.any(|pair| pair == "watch=true") => Action::Watch,
            Method::GET => Action::Read,
            _ => Action::Write,
        };
        let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
        let path = match &segments[..] {
            ["api", _, path @ ..] | ["apis", _, _, path @ ..] => path,
            path => path,
        };
        let path = match path {
            ["namespaces", _, path @ ..] if !path.is_empty() => path,
            path => path,
        };
        Self {
            action,
            resource: match path {
                [plural, _, subresource] => format!("{plural}/{subresource}"),
                path => path.first().copied().unwrap_or_default().to_owned(),
            },
            name: path.get(1).map(ToString::to_string),
            body: String::from_utf8_lossy(body).into_owned(),
        }
    }

    pub(super) fn is_watch(&self) -> bool {
        self.action == Action::Watch
    }
}
