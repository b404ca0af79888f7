//! The jobs above an object, found by controller reference and UID.

use std::iter::successors;

use kube::core::DynamicObject;

use super::Review;
use crate::kinds::registry::{self, JobKind, MAX_DEPTH};
use crate::model::object::controller;

impl Review<'_> {
    /// The highest job above `job` that is queued. It pays for the pods of `job`.
    pub(super) fn queued_ancestor(&self, job: &DynamicObject) -> Option<(JobKind, &DynamicObject)> {
        let parent = |child: &DynamicObject| {
            let reference = controller(&child.metadata)?;
            let kind = registry::parent_kind(self.config, reference)?;
            Some((kind, self.owner(kind.api, reference)?))
        };
        let ancestors = successors(parent(job), |(_, it)| parent(it)).take(MAX_DEPTH);
        ancestors.filter(|(_, it)| self.wants_queue(it)).last()
    }
}
