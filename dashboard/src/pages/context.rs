//! What a page is made from, as far as its viewer may see it.

use http::StatusCode;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use sluice_engine::{ObjectKey, QuotaNodeView};
use sluice_views::Error;
use sluice_views::workloads::Row;

use crate::state::{Estimates, State};
use crate::viewer::Viewer;

pub(crate) struct Context<'a> {
    pub(crate) state: &'a State,
    pub(crate) estimates: &'a Estimates,
    pub(crate) viewer: &'a Viewer,
    pub(crate) now: Timestamp,
}

/// Why a page cannot be shown.
pub(crate) struct Problem {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
}

impl<'a> Context<'a> {
    pub(super) fn rows(&self) -> impl Iterator<Item = &'a Row> + Clone + use<'a> {
        let viewer = self.viewer;
        self.state.rows.iter().filter(move |it| viewer.sees(&it.namespace))
    }

    /// Work that the viewer may not see is answered as work that does not exist.
    pub(crate) fn row(&self, key: &ObjectKey) -> Result<&'a Row, Problem> {
        let missing = || {
            Problem::not_found(format!(
                "There is no Workload {key} that you may see. It may have been deleted."
            ))
        };
        self.state.row(key).filter(|it| self.viewer.sees(&it.namespace)).ok_or_else(missing)
    }

    pub(super) fn sees_every_workload(&self) -> bool {
        self.viewer.sees_everywhere() && self.state.sees_every_workload
    }

    pub(super) fn trees(&self) -> Option<&'a [QuotaNodeView]> {
        self.viewer.sees_queues.then_some(&self.state.trees[..])
    }
}

pub(super) fn parse_query<T: DeserializeOwned>(query: &str) -> Result<T, Problem> {
    serde_urlencoded::from_str(query)
        .map_err(|why| Problem::malformed(format!("The address is malformed: {why}.")))
}

impl Problem {
    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self { status: StatusCode::NOT_FOUND, message: message.into() }
    }

    pub(super) fn malformed(message: String) -> Self {
        Self { status: StatusCode::BAD_REQUEST, message }
    }

    pub(super) fn forbidden(what: &str) -> Self {
        Self {
            status: StatusCode::FORBIDDEN,
            message: format!("You may not list {what}. An administrator can give you that right."),
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Forbidden(_) => StatusCode::FORBIDDEN,
            _ => StatusCode::BAD_GATEWAY,
        };
        Self { status, message: error.to_string() }
    }
}
