//! ProvisioningRequests, their templates and their configs, which are followed only once an AdmissionCheck asks for them.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use sluice_crds::{
    AdmissionCheck, GROUP, PROVISIONING_CONTROLLER, ProvisioningRequestConfig,
    ProvisioningRequestConfigSpec, Workload,
};
use sluice_engine::{Name, ObjectKey};

use super::Cache;
use crate::model::object::{Kind, controller};
use crate::model::{Task, Verb, Write};
use crate::provisioning::{
    CONFIG, KINDS, ProvisioningRequest, REQUEST, StoredTemplate, TEMPLATE, TEMPLATE_PREFIX,
    TemplateObject, unanswered_at, unplaced_at,
};

/// So much of a Workload's name survives in every name that is made from it.
const KEPT_OF_NAME: usize = 200;
const MAX_REPLACEMENTS: usize = 3;

#[derive(Default)]
pub(crate) struct Provisioning {
    pub(super) is_needed: bool,
    /// The kinds that have been listed, each with whether it is served.
    listed: HashMap<&'static Kind, bool>,
    configs: HashMap<Name, ProvisioningRequestConfigSpec>,
    pub(crate) requests: HashMap<ObjectKey, ProvisioningRequest>,
    pub(crate) templates: HashMap<ObjectKey, StoredTemplate>,
    /// Requests and templates, by the Workload that controls them.
    controlled: BTreeSet<(ObjectKey, &'static Kind, Name)>,
    /// The Workloads that hold quota and have checks.
    checked: BTreeSet<ObjectKey>,
    /// For a Workload: the name of what could not be created for it, and why.
    refusals: HashMap<ObjectKey, (Name, String)>,
    /// For a Workload: the UIDs of the templates that were deleted under its reservation.
    replacements: HashMap<ObjectKey, BTreeSet<Name>>,
    deadlines: BTreeSet<(Timestamp, ObjectKey)>,
}

impl Provisioning {
    pub(super) fn deadline(&self) -> Option<Timestamp> {
        self.deadlines.first().map(|(due, _)| *due)
    }

    /// The first kind that the API server does not let Sluice list.
    pub(crate) fn missing_kind(&self) -> Option<&'static Kind> {
        KINDS.into_iter().find(|kind| self.listed.get(kind) == Some(&false))
    }

    /// The error says what is wrong with the check's `parameters`.
    pub(crate) fn config_of(
        &self,
        check: &AdmissionCheck,
    ) -> Result<&ProvisioningRequestConfigSpec, String> {
        let (reference, kind) =
            (check.spec.parameters.as_ref().ok_or("missing parameters reference")?, CONFIG.name);
        if reference.api_group != GROUP {
            Err(format!("wrong group {:?}, expecting {GROUP:?}", reference.api_group))
        } else if reference.kind != kind {
            Err(format!("wrong kind {:?}, expecting {kind:?}", reference.kind))
        } else {
            self.configs
                .get(&*reference.name)
                .ok_or_else(|| format!("{kind} {:?} not found", reference.name))
        }
    }

    /// The objects of that kind which name a Workload of this name as their controller.
    pub(crate) fn controlled_by(
        &self,
        workload: &ObjectKey,
        kind: &'static Kind,
    ) -> impl Iterator<Item = ObjectKey> {
        let from = self.controlled.range((workload.clone(), kind, Name::default())..);
        from.take_while(move |it| it.0 == *workload && it.1 == kind)
            .map(|(workload, _, name)| workload.sibling(name))
    }

    /// Whether something seems to change the Workload's templates whenever they are made.
    pub(crate) fn is_replacing_in_vain(&self, workload: &ObjectKey, templates: usize) -> bool {
        self.replacements.get(workload).is_some_and(|it| it.len() > MAX_REPLACEMENTS * templates)
    }

    pub(super) fn count_replacement(&mut self, write: &Write) {
        if write.target.kind == TEMPLATE
            && write.verb() == Verb::Delete
            && self.checked.contains(&write.subject.key)
        {
            self.replacements
                .entry(write.subject.key.clone())
                .or_default()
                .insert(write.target.uid.clone());
        }
    }

    pub(crate) fn refusal(&self, workload: &ObjectKey, name: &str) -> Option<&str> {
        self.refusals.get(workload).filter(|(it, _)| **it == *name).map(|(_, why)| why.as_str())
    }
}

impl Cache {
    /// If so, the caller must list the kinds for provisioning, and call [`Cache::set_provisioning_listed`] for each.
    pub fn needs_provisioning(&self) -> bool {
        self.provisioning.is_needed
    }

    pub fn set_provisioning_listed(&mut self, kind: &'static Kind, is_served: bool) {
        if self.provisioning.listed.insert(kind, is_served) != Some(is_served) {
            self.enqueue_provisioning_checks();
        }
    }

    /// `None` until all of its kinds have been listed, and in a simulation, which passes every check.
    pub(crate) fn provisioning(&self) -> Option<&Provisioning> {
        Some(&self.provisioning).filter(|it| it.listed.len() == KINDS.len() && !self.is_simulated)
    }

    pub(crate) fn provisioning_check(&self, name: &str) -> Option<&AdmissionCheck> {
        self.objects
            .admission_checks
            .get(name)
            .filter(|it| it.spec.controller_name == PROVISIONING_CONTROLLER)
    }

    /// Takes in that a request or a template could not be created.
    pub fn record_refused_provisioning(&mut self, write: &Write, why: &str) {
        let (workload, target) = (&write.subject.key, &write.target);
        let refusal = (
            target.key.name.clone(),
            format!("Error creating {} {:?}: {why}", target.kind.name, target.key.name),
        );
        if self.provisioning.checked.contains(workload)
            && self.provisioning.refusals.insert(workload.clone(), refusal.clone()) != Some(refusal)
        {
            self.enqueue_workload(workload.clone());
        }
    }

    /// To be called for each new version of a Workload, and when it is gone.
    pub(super) fn index_for_provisioning(&mut self, key: &ObjectKey, workload: Option<&Workload>) {
        let status = workload.and_then(|it| it.status.as_ref());
        if status.is_some_and(|it| it.admission.is_some() && !it.admission_checks.is_empty()) {
            self.provisioning.checked.insert(key.clone());
            self.provisioning
                .deadlines
                .extend(status.and_then(unplaced_at).map(|due| (due, key.clone())));
        } else if self.provisioning.checked.remove(key) {
            self.provisioning.refusals.remove(key);
            self.provisioning.replacements.remove(key);
        }
        self.enqueue_provisioning(key);
    }

    pub(super) fn enqueue_provisioning(&mut self, workload: &ObjectKey) {
        if self.provisioning.is_needed {
            self.work_queue.add(Task::Provisioning(workload.clone()));
        }
    }

    pub(super) fn enqueue_provisioning_checks(&mut self) {
        let Some(Provisioning { checked, controlled, .. }) = self.provisioning() else { return };
        let workloads =
            Vec::from_iter(checked.iter().chain(controlled.iter().map(|it| &it.0)).cloned());
        workloads.into_iter().for_each(|key| self.enqueue_workload(key));
        self.objects
            .admission_checks
            .keys()
            .for_each(|name| self.work_queue.add_now(Task::AdmissionCheck(name.clone())));
    }

    pub(super) fn wake_provisioning(&mut self) {
        while self.provisioning.deadline().is_some_and(|due| due <= self.now) {
            self.provisioning
                .deadlines
                .pop_first()
                .into_iter()
                .for_each(|(_, key)| self.enqueue_workload(key));
        }
    }

    pub(super) fn set_provisioning_config(
        &mut self,
        key: ObjectKey,
        config: Option<ProvisioningRequestConfig>,
    ) {
        match config {
            Some(config) => self.provisioning.configs.insert(key.name, config.spec),
            None => self.provisioning.configs.remove(&key.name),
        };
        self.enqueue_provisioning_checks();
    }

    pub(super) fn set_provisioning_request(
        &mut self,
        key: ObjectKey,
        request: Option<ProvisioningRequest>,
    ) {
        let workload =
            |it: &ProvisioningRequest| workload_named_by(&key, controller(&it.metadata)?);
        let (old, new) = (
            self.provisioning.requests.remove(&key).as_ref().and_then(workload),
            request.as_ref().and_then(workload),
        );
        self.provisioning
            .deadlines
            .extend(request.as_ref().and_then(unanswered_at).zip(new.clone()));
        self.provisioning.requests.extend(request.map(|it| (key.clone(), it)));
        self.follow(REQUEST, &key, old, new);
    }

    pub(super) fn set_pod_template(&mut self, key: ObjectKey, template: Option<TemplateObject>) {
        if !key.name.starts_with(TEMPLATE_PREFIX) {
            return;
        }
        let template = template.map(StoredTemplate::from);
        let workload = |it: &StoredTemplate| workload_named_by(&key, it.controller.as_ref()?);
        let (old, new) = (
            self.provisioning.templates.remove(&key).as_ref().and_then(workload),
            template.as_ref().and_then(workload),
        );
        self.provisioning.templates.extend(template.map(|it| (key.clone(), it)));
        self.follow(TEMPLATE, &key, old, new);
    }

    /// Queues a reconcile of the Workloads that controlled the object, control it now, or may want its name.
    fn follow(
        &mut self,
        kind: &'static Kind,
        key: &ObjectKey,
        old: Option<ObjectKey>,
        new: Option<ObjectKey>,
    ) {
        let Provisioning { controlled, checked, refusals, .. } = &mut self.provisioning;
        old.iter().for_each(|it| _ = controlled.remove(&(it.clone(), kind, key.name.clone())));
        controlled.extend(new.iter().map(|it| (it.clone(), kind, key.name.clone())));
        let neighbours =
            checked.range(key.sibling("")..).take_while(|it| it.namespace == key.namespace);
        let namesakes = neighbours
            .filter(|it| key.name.contains(it.name.get(..KEPT_OF_NAME).unwrap_or(&it.name)));
        let workloads = Vec::from_iter(namesakes.cloned().chain(old).chain(new));
        refusals
            .retain(|workload, (name, _)| *name != key.name || workload.namespace != key.namespace);
        workloads.into_iter().for_each(|key| self.enqueue_workload(key));
    }
}

fn workload_named_by(object: &ObjectKey, reference: &OwnerReference) -> Option<ObjectKey> {
    Kind::of::<Workload>().is_target_of(reference).then(|| object.sibling(&reference.name))
}
