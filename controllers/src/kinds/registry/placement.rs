//! Writes a start into the fields of a job that have the names which they have in a pod.

use std::collections::BTreeMap;

use json_patch::jsonptr::Token;
use kube::core::DynamicObject;
use serde_json::{Value, json};

use super::custom_view::{Edits, MissingMaps, Placer};
use crate::kinds::adapter::PodSetChange;
use crate::kinds::overlay::Overlay;
use crate::model::field::Field;

/// Where one pod set has them.
#[derive(Debug)]
pub(super) struct Placement {
    /// The pointer to what has the labels and annotations.
    metadata: Box<str>,
    /// The pointer to what has the node selector, the tolerations and the gates.
    spec: Box<str>,
    /// A template that the job lacks, with its pointer.
    default: Option<Box<(String, Value)>>,
}

impl Placement {
    pub(super) fn new(
        job: &DynamicObject,
        [metadata, spec]: [&Field; 2],
        default: Option<(String, Value)>,
        missing: &mut MissingMaps,
    ) -> Self {
        for map in ["labels", "annotations"] {
            missing.add(job, &metadata.clone().key(map));
        }
        missing.add(job, spec);
        let [metadata, spec] = [metadata, spec].map(|it| it.pointer().as_str().into());
        Self { metadata, spec, default: default.map(Box::new) }
    }

    /// Labels and annotations are written one by one, since their maps may hold more than an overlay does.
    pub(super) fn edits(&self, from: &Overlay, to: &Overlay) -> Edits {
        let mut edits = Edits::new();
        let mut entries = |map: &str, [from, to]: [&BTreeMap<String, String>; 2]| {
            let keys = to.keys().chain(from.keys().filter(|key| !to.contains_key(*key)));
            for key in keys.filter(|key| from.get(*key) != to.get(*key)) {
                let pointer = format!("{}/{map}/{}", self.metadata, Token::new(key).encoded());
                edits.push((pointer, json!(to.get(key))));
            }
        };
        entries("labels", [&from.labels, &to.labels]);
        entries("annotations", [&from.annotations, &to.annotations]);
        let (from, to) = (from.placement(), to.placement());
        for part in ["nodeSelector", "tolerations", "schedulingGates"] {
            let pointer = || format!("{}/{part}", self.spec);
            edits.extend((from[part] != to[part]).then(|| (pointer(), to[part].clone())));
        }
        edits
    }
}

impl Placer for Vec<Placement> {
    fn start(&self, changes: &[PodSetChange<'_>]) -> Edits {
        let defaults = self.iter().filter_map(|it| it.default.as_deref().cloned());
        defaults.chain(self.restore(changes)).collect()
    }

    fn restore(&self, changes: &[PodSetChange<'_>]) -> Edits {
        self.iter()
            .zip(changes)
            .flat_map(|(it, change)| it.edits(change.from, &change.to))
            .collect()
    }
}
