//! Hides from the hooks the annotations that a feature gate turns off.

use std::sync::Arc;

use kube::core::DynamicObject;
use sluice_crds::config::Features;
use sluice_crds::keys;

use super::{Hook, Review};

pub(super) fn hide_annotations(hook: Hook, features: &Features) -> Hook {
    let gated = [
        (keys::ELASTIC_JOB, features.has_elastic_jobs),
        (keys::ADMISSION_GATED_BY, features.reads_admission_gates),
        (keys::POD_GROUP_NAME, features.reads_names_in_annotations),
        (keys::PREBUILT_WORKLOAD, features.reads_names_in_annotations),
    ];
    let ignored =
        Vec::from_iter(gated.into_iter().filter(|(_, is_read)| !is_read).map(|(key, _)| key));
    if ignored.is_empty() {
        return hook;
    }
    // The map stays even if it is empty, so that no patch replaces it.
    let without = move |object: &DynamicObject| {
        let mut object = object.clone();
        object
            .metadata
            .annotations
            .iter_mut()
            .for_each(|all| all.retain(|key, _| !ignored.contains(&key.as_str())));
        object
    };
    let decide = hook.decide;
    let decide = move |review: &Review<'_>| {
        decide(&Review {
            new: &without(review.new),
            old: review.old.map(&without).as_ref(),
            ..*review
        })
    };
    Hook { decide: Arc::new(decide), ..hook }
}
