//! The part of a Workload that the engine does not keep, and the index from owners to Workloads.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ObjectMeta;
use sluice_crds::{PriorityClassRef, Workload, keys};
use sluice_engine::{Name, ObjectKey, WorkloadRecord};

use super::Cache;
use crate::object::{Kind, ObjectRef, controller, label};
use crate::owners::{OwnerKey, OwnerKind, TemplateDigest};
use crate::reconcile::Task;
use crate::writer::Write;

#[derive(Debug)]
pub(crate) struct WorkloadDetails {
    pub(crate) parentage: Parentage,
    pub(crate) priority_class: Option<PriorityClassRef>,
    /// Its WorkloadPriorityClass has changed, and `spec.priority` has yet to follow.
    pub(crate) trails_its_class: bool,
    /// One for each pod set, if Sluice runs the owner.
    pub(crate) templates: Vec<TemplateDigest>,
    pub(crate) finalizers: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum Parentage {
    /// Made by hand, or for an owner that nobody is known to look after.
    None(Vec<OwnerReference>),
    Known(OwnerLink),
    /// Its owner is looked after by one of `externalFrameworks`.
    External,
    /// Made for an owner, whose deletion has taken the reference away.
    Orphaned,
}

#[derive(Clone, Debug)]
pub(crate) struct OwnerLink {
    pub(crate) owner: OwnerKey,
    pub(crate) uid: Name,
    /// The API server has said so. An owner that is only missing from the cache may be on its way.
    pub(crate) is_gone: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct WorkloadView<'a> {
    pub(crate) record: &'a WorkloadRecord,
    pub(crate) details: &'a WorkloadDetails,
}

impl WorkloadView<'_> {
    pub(crate) fn object(&self) -> ObjectRef {
        let WorkloadRecord {
            key, uid, version, ..
        } = self.record;
        ObjectRef {
            kind: Kind::of::<Workload>(),
            key: key.clone(),
            uid: uid.clone(),
            version: version.clone(),
        }
    }

    /// Removes Sluice's finalizer, if it is there.
    pub(crate) fn release(&self) -> Option<Write> {
        Write::finalizer(
            self.object(),
            &self.details.finalizers,
            keys::RESOURCE_IN_USE,
            false,
        )
    }
}

impl WorkloadDetails {
    pub(crate) fn link(&self) -> Option<&OwnerLink> {
        match &self.parentage {
            Parentage::Known(link) => Some(link),
            _ => None,
        }
    }
}

impl Cache {
    pub(crate) fn workload(&self, key: &ObjectKey) -> Option<WorkloadView<'_>> {
        Some(WorkloadView {
            record: self.engine.workload(key)?,
            details: self.workloads.get(key)?,
        })
    }

    /// The Workloads of every owner that has had this name.
    pub(crate) fn workloads_of(&self, owner: &OwnerKey) -> impl Iterator<Item = WorkloadView<'_>> {
        let entries = self
            .workloads_by_owner
            .range((owner.clone(), Name::default())..);
        entries
            .take_while(move |(key, _)| key == owner)
            .filter_map(|(owner, name)| {
                self.workload(&ObjectKey {
                    namespace: owner.key.namespace.clone(),
                    name: name.clone(),
                })
            })
    }

    /// Marks the Workload, and the owner whose reconcile reads it.
    pub(crate) fn mark_workload(&mut self, key: ObjectKey) {
        let owner = self
            .workloads
            .get(&key)
            .and_then(WorkloadDetails::link)
            .map(|link| link.owner.clone());
        self.due.mark(Task::Workload(key));
        owner
            .into_iter()
            .for_each(|owner| self.due.mark(Task::Owner(owner)));
    }

    /// Marks the owner and its Workloads. `gone` is a UID that has ceased to exist under its name.
    pub(crate) fn mark_owner(&mut self, owner: OwnerKey, gone: Option<&Name>) {
        let keys: Vec<_> = self
            .workloads_of(&owner)
            .map(|workload| workload.record.key.clone())
            .collect();
        for key in keys {
            if let Some(WorkloadDetails {
                parentage: Parentage::Known(link),
                ..
            }) = self.workloads.get_mut(&key)
            {
                link.is_gone |= Some(&link.uid) == gone;
            }
            self.due.mark(Task::Workload(key));
        }
        self.due.mark(Task::Owner(owner));
    }

    pub(super) fn index_prebuilt(
        &mut self,
        owner: &OwnerKey,
        old: Option<ObjectKey>,
        new: Option<ObjectKey>,
    ) {
        if let Some(old) = old
            && let Some(owners) = self.owners_by_prebuilt.get_mut(&old)
            && owners.remove(owner)
            && owners.is_empty()
        {
            self.owners_by_prebuilt.remove(&old);
        }
        if let Some(new) = new {
            self.owners_by_prebuilt
                .entry(new)
                .or_default()
                .insert(owner.clone());
        }
    }

    /// Marks the Workloads that refer to `class` and have another value.
    pub(super) fn mark_trailing(&mut self, class: &PriorityClassRef, value: i32) {
        for (key, details) in self
            .workloads
            .iter_mut()
            .filter(|(_, details)| details.priority_class.as_ref() == Some(class))
        {
            details.trails_its_class = self
                .engine
                .workload(key)
                .is_some_and(|record| record.priority != value);
            self.due.mark(Task::Workload(key.clone()));
        }
    }

    pub(super) fn set_workload(&mut self, key: ObjectKey, workload: Option<Workload>) {
        for owner in self.owners_by_prebuilt.get(&key).into_iter().flatten() {
            self.due.mark(Task::Owner(owner.clone()));
        }
        let old = self.workloads.remove(&key);
        let old_link = old.as_ref().and_then(WorkloadDetails::link);
        if let Some(link) = old_link {
            self.workloads_by_owner
                .remove(&(link.owner.clone(), key.name.clone()));
            self.due.mark(Task::Owner(link.owner.clone()));
        }
        let Some(mut workload) = workload else {
            self.engine.remove_workload(&key);
            return self.due.mark(Task::Workload(key));
        };
        let mut parentage = self.parentage(&key, &workload.metadata);
        let mut templates = Vec::new();
        if let Parentage::Known(link) = &mut parentage {
            link.is_gone = old_link.is_some_and(|old| old.uid == link.uid && old.is_gone);
            self.workloads_by_owner
                .insert((link.owner.clone(), key.name.clone()));
            templates.extend(
                workload
                    .spec
                    .pod_sets
                    .iter()
                    .map(|pod_set| TemplateDigest::new(&pod_set.template.0)),
            );
        }
        let finalizers = workload.metadata.finalizers.take().unwrap_or_default();
        let priority_class = workload.spec.priority_class_ref.take();
        // A class can change while the operator is down, or while a Workload is being created.
        let may_have_missed_an_edit = self.unlisted > 0 || matches!(parentage, Parentage::Known(_));
        let class = priority_class
            .as_ref()
            .and_then(|class| self.priorities.workload_class(class));
        let trails_its_class = class
            .filter(|class| Some(class.value) != workload.spec.priority)
            .is_some_and(|class| {
                old.as_ref()
                    .map_or(class.was_edited && may_have_missed_an_edit, |old| {
                        old.trails_its_class
                    })
            });
        self.workloads.insert(
            key.clone(),
            WorkloadDetails {
                parentage,
                priority_class,
                trails_its_class,
                templates,
                finalizers,
            },
        );
        let mut record = WorkloadRecord::new(workload);
        record.key = key;
        self.engine.set_workload(record);
    }

    fn parentage(&self, key: &ObjectKey, metadata: &ObjectMeta) -> Parentage {
        let references = metadata.owner_references.as_deref().unwrap_or_default();
        let known = controller(metadata).and_then(|reference| {
            let kind =
                OwnerKind::enabled(&self.config).find(|kind| kind.api().is_target_of(reference))?;
            let owner = OwnerKey {
                kind,
                key: key.sibling(&reference.name),
            };
            Some(OwnerLink {
                owner,
                uid: reference.uid.as_str().into(),
                is_gone: false,
            })
        });
        match known {
            Some(link) => Parentage::Known(link),
            None if self.config.integrations.has_external_controller(references) => {
                Parentage::External
            }
            None if references.is_empty() && label(metadata, keys::JOB_UID).is_some() => {
                Parentage::Orphaned
            }
            None => Parentage::None(references.to_vec()),
        }
    }
}
