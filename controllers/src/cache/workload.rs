//! The part of a Workload that the engine does not keep, and the index from owners to Workloads.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ObjectMeta;
use sluice_crds::{PriorityClassRef, Workload, keys};
use sluice_engine::{Name, ObjectKey, WorkloadRecord};

use super::Cache;
use crate::object::{Kind, ObjectRef, annotation, label};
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
    /// Kept only where Sluice may have to edit them.
    pub(crate) references: Vec<OwnerReference>,
    /// It was prebuilt, and is its maker's to delete.
    pub(crate) is_adopted: bool,
    pub(crate) first_slice: Option<Name>,
    /// The members of its group that succeeded, and have been deleted since.
    pub(crate) succeeded_members: BTreeSet<String>,
    /// The count that a write over this version sets, if one was sent.
    pub(crate) shrinking_to: Option<i32>,
}

#[derive(Debug)]
pub(crate) enum Parentage {
    /// Made by hand, or for an owner that nobody is known to look after.
    None,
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

    pub(crate) fn expect_shrink(&mut self, target: &ObjectRef, count: i32) {
        if let Some(details) = self.workloads.get_mut(&target.key) {
            details.shrinking_to = Some(count);
        }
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
        // A group waits for the Workload of its name to appear, or to go.
        let group = OwnerKey {
            kind: OwnerKind::Group,
            key: key.clone(),
        };
        if self.pods.of(&group).next().is_some() {
            self.due.mark(Task::Owner(group));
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
            // Its name may be one that another owner is waiting for.
            self.obstacle_cleared |= old_link.is_none();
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
        let metadata = &mut workload.metadata;
        let is_adopted = annotation(metadata, keys::ADOPTED).is_some();
        let has_one_owner =
            matches!(&parentage, Parentage::Known(link) if link.owner.kind != OwnerKind::Group);
        let references = metadata
            .owner_references
            .take()
            .filter(|_| is_adopted || !has_one_owner)
            .unwrap_or_default();
        let first_slice = annotation(metadata, keys::SLICE_NAME).map(Name::from);
        let succeeded_members = annotation(metadata, keys::SUCCEEDED_MEMBERS)
            .into_iter()
            .flat_map(|list| list.split(','))
            .map(str::to_owned)
            .collect();
        let is_unchanged = self.engine.workload(&key).map(|old| &*old.version)
            == metadata.resource_version.as_deref();
        let shrinking_to = old
            .and_then(|old| old.shrinking_to)
            .filter(|_| is_unchanged);
        self.workloads.insert(
            key.clone(),
            WorkloadDetails {
                references,
                first_slice,
                is_adopted,
                succeeded_members,
                shrinking_to,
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
        let link = |kind, name: &str, uid: &str| OwnerLink {
            owner: OwnerKey {
                kind,
                key: key.sibling(name),
            },
            uid: uid.into(),
            is_gone: false,
        };
        let of_object = references.iter().find_map(|reference| {
            let kind =
                OwnerKind::watched(&self.config).find(|kind| kind.api().is_target_of(reference))?;
            (reference.controller == Some(true) || kind == OwnerKind::StatefulSet)
                .then(|| link(kind, &reference.name, &reference.uid))
        });
        // Kueue marks the Workloads of a StatefulSet as a group's too, but those name their owner's UID.
        let has_owner_uid = label(metadata, keys::JOB_UID).is_some();
        let is_group =
            annotation(metadata, keys::IS_GROUP_WORKLOAD) == Some("true") && !has_owner_uid;
        let is_ownerless = references
            .iter()
            .all(|reference| OwnerKind::Pod.api().is_target_of(reference));
        match of_object.or_else(|| is_group.then(|| link(OwnerKind::Group, &key.name, ""))) {
            Some(link) => Parentage::Known(link),
            None if self.config.integrations.has_external_controller(references) => {
                Parentage::External
            }
            None if is_ownerless && has_owner_uid => Parentage::Orphaned,
            None => Parentage::None,
        }
    }
}
