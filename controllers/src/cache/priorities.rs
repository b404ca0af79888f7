//! Priority classes of both kinds.

use std::collections::HashMap;

use k8s_openapi::api::scheduling::v1::PriorityClass;
use sluice_crds::{PriorityClassKind, PriorityClassRef, WorkloadPriorityClass};
use sluice_engine::{Name, ObjectKey};

use super::Cache;

#[derive(Debug, Default)]
pub(crate) struct Priorities {
    workload_classes: HashMap<Name, WorkloadClass>,
    /// Each class's value, and whether the class is the global default.
    pod_classes: HashMap<Name, (i32, bool)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct WorkloadClass {
    pub(crate) value: i32,
    /// If the class was never edited, a Workload with another value was given it on purpose.
    pub(super) was_edited: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Priority {
    pub(crate) value: i32,
    pub(crate) class: Option<PriorityClassRef>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{kind:?} {name} doesn't exist")]
pub(crate) struct MissingClass {
    kind: PriorityClassKind,
    name: String,
}

impl Priorities {
    pub(crate) fn workload_class(&self, class: &PriorityClassRef) -> Option<WorkloadClass> {
        let found = self.workload_classes.get(class.name.as_str()).copied();
        found.filter(|_| class.kind == PriorityClassKind::WorkloadPriorityClass)
    }

    /// The class in the owner's label, else that of its pods, else the lowest global default.
    pub(crate) fn resolve(
        &self,
        workload_class: Option<&str>,
        pod_class: Option<&str>,
    ) -> Result<Priority, MissingClass> {
        let defaults = self.pod_classes.iter().filter(|(_, (_, is_default))| *is_default);
        let default =
            || defaults.min_by_key(|(name, (value, _))| (*value, *name)).map(|(name, _)| &**name);
        let (kind, name) = match (workload_class, pod_class.or_else(default)) {
            (Some(name), _) => (PriorityClassKind::WorkloadPriorityClass, name),
            (None, Some(name)) => (PriorityClassKind::PriorityClass, name),
            (None, None) => return Ok(Priority::default()),
        };
        let value = match workload_class {
            Some(_) => self.workload_classes.get(name).map(|class| class.value),
            None => self.pod_classes.get(name).map(|(value, _)| *value),
        };
        let value = value.ok_or_else(|| MissingClass { kind, name: name.to_owned() })?;
        Ok(Priority { value, class: Some(PriorityClassRef::new(kind, name)) })
    }
}

impl Cache {
    pub(super) fn set_workload_priority_class(
        &mut self,
        key: ObjectKey,
        class: Option<WorkloadPriorityClass>,
    ) {
        let Some(class) = class else {
            self.priorities.workload_classes.remove(&key.name);
            return;
        };
        let new =
            WorkloadClass { value: class.value, was_edited: class.metadata.generation > Some(1) };
        let old = self.priorities.workload_classes.insert(key.name.clone(), new);
        if old.is_some_and(|old| old.value == new.value) {
            return;
        }
        if self.is_listed || new.was_edited {
            let class = PriorityClassRef::new(PriorityClassKind::WorkloadPriorityClass, &key.name);
            self.enqueue_stale_priorities(&class, new.value);
        }
        self.enqueue_owners(|_| true);
    }

    pub(super) fn set_priority_class(&mut self, key: ObjectKey, class: Option<PriorityClass>) {
        match class.map(|class| (class.value, class.global_default == Some(true))) {
            Some(class) => self.priorities.pod_classes.insert(key.name, class),
            None => self.priorities.pod_classes.remove(&key.name),
        };
        self.enqueue_owners(|_| true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_label_beats_the_pods_class_which_beats_the_lowest_default() {
        let priorities = Priorities {
            workload_classes: [("urgent".into(), WorkloadClass { value: 100, was_edited: false })]
                .into(),
            pod_classes: [
                ("high".into(), (50, false)),
                ("a".into(), (7, true)),
                ("b".into(), (3, true)),
            ]
            .into(),
        };
        let value = |label, pod| {
            priorities
                .resolve(label, pod)
                .map(|found| found.value)
                .map_err(|error| error.to_string())
        };
        assert_eq!(value(Some("urgent"), Some("high")), Ok(100));
        assert_eq!(value(None, Some("high")), Ok(50));
        assert_eq!(value(None, None), Ok(3));
        assert_eq!(
            value(Some("high"), None),
            Err("WorkloadPriorityClass high doesn't exist".into())
        );
        assert_eq!(value(None, Some("urgent")), Err("PriorityClass urgent doesn't exist".into()));
        assert_eq!(Priorities::default().resolve(None, None), Ok(Priority::default()));
    }
}
