//! Keeps one ProvisioningRequest for each check that asks for nodes, and passes its answer on to the Workload.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use serde_json::{Value, json};
use sluice_crds::{
    Admission, AdmissionCheck, AdmissionCheckState, AdmissionCheckStatus, CheckState,
    ProvisioningRequestConfigSpec, WorkloadStatus, keys,
};
use sluice_engine::{ConditionSetter, Event, ObjectKey, Urgency};

use crate::cache::{Cache, Provisioning, WorkloadView};
use crate::model::object::{Kind, ObjectRef, controller};
use crate::model::{Flow, Plan, Write};
use crate::provisioning::{
    Order, ProvisioningRequest, REQUEST, StoredTemplate, TEMPLATE, answer, attempt_of, make_way,
    request_name, unplaced_at,
};

/// One check of a Workload that holds quota.
struct Check<'a> {
    all: &'a Provisioning,
    workload: WorkloadView<'a>,
    state: &'a AdmissionCheckState,
    /// The error says why the check is not active.
    config: Result<&'a ProvisioningRequestConfigSpec, String>,
    /// Of the current request, or of the one that is to be made.
    name: String,
    /// What is to be asked for. Absent unless the check is `Pending` and active.
    order: Option<Order>,
    /// With its attempt.
    current: Option<(i32, &'a ProvisioningRequest)>,
}

/// The requests and templates of a Workload.
pub(super) fn plan(cache: &Cache, key: &ObjectKey) -> Plan {
    let Some((all, workload)) = cache.provisioning().zip(cache.workload(key)) else {
        return Plan::default();
    };
    let record = workload.record;
    let is_evicted = cache.engine().eviction(key).is_some() && !record.is_finished();
    if is_evicted && !cache.config().features().deletes_requests_of_evicted {
        return Plan::of(
            requests_of(all, workload)
                .filter(|it| it.is_spent())
                .map(|it| Write::delete(ObjectRef::of(it), Urgency::Normal)),
        );
    }
    let checks = checks(cache, workload);
    let mut plan = Plan { flow: Flow::of(&key.namespace, &record.queue_name), ..Plan::default() };
    for check in &checks {
        let (writes, refusal) = check.writes();
        plan.writes.extend(writes);
        refusal
            .into_iter()
            .for_each(|why| plan.warn(&workload.object(), Event::warning("FailedCreate", why)));
    }
    let is_current = |it: &&ProvisioningRequest| {
        checks
            .iter()
            .any(|check| check.current.is_some_and(|(_, current)| std::ptr::eq(current, *it)))
    };
    let is_wanted = |name: &str| {
        checks.iter().any(|it| {
            it.order.as_ref().is_none_or(|order| order.templates().any(|(it, _)| it == name))
        })
    };
    let requests = requests_of(all, workload).filter(|it| !is_current(it)).map(ObjectRef::of);
    let templates = all
        .controlled_by(key, TEMPLATE)
        .filter(|it| !is_wanted(&it.name))
        .filter_map(|it| Some(all.templates.get(&it)?.object.clone()));
    plan.writes.extend(
        requests
            .chain(templates)
            .map(|it| Write::delete(it, Urgency::Normal).about(&workload.object())),
    );
    plan
}

/// The write that brings the Workload's checks in line with their requests.
pub(super) fn update_checks(cache: &Cache, workload: WorkloadView<'_>) -> Option<Write> {
    cache.provisioning()?;
    let stored = &*workload.record.status;
    let (checks, mut events) = (checks(cache, workload), Vec::new());
    let wanted = |old: &AdmissionCheckState| {
        let Some(mut new) =
            checks.iter().find(|it| it.state.name == old.name).and_then(|it| it.next_state(cache))
        else {
            // What was said of a request ends with the reservation. An eviction's own message stays.
            let is_outdated = stored.admission.is_none()
                && cache.provisioning_check(&old.name).is_some()
                && old.state == CheckState::Pending
                && !old.message.starts_with("Reset to Pending");
            return AdmissionCheckState {
                message: if is_outdated { String::new() } else { old.message.clone() },
                ..old.clone()
            };
        };
        new.message.truncate(sluice_engine::shortened(&new.message).len());
        if new.state != old.state {
            new.last_transition_time = Time(cache.now());
            let why = if new.message.is_empty() {
                String::new()
            } else {
                format!(" with message: {}", new.message)
            };
            events.push(Event::normal(
                "AdmissionCheckUpdated",
                format!(
                    "Admission check {} updated state from {:?} to {:?}{why}",
                    old.name, old.state, new.state
                ),
            ));
        }
        new
    };
    let admission_checks = Vec::from_iter(stored.admission_checks.iter().map(wanted));
    (admission_checks != stored.admission_checks).then(|| {
        let urgency = if events.is_empty() { Urgency::Background } else { Urgency::Urgent };
        let wanted = Box::new(WorkloadStatus { admission_checks, ..stored.clone() });
        Write::workload_status(workload.object(), stored, wanted, urgency).with_events(events)
    })
}

/// `None` for the check of another controller, and while nothing is known.
pub(super) fn check_status(cache: &Cache, name: &str) -> Option<AdmissionCheckStatus> {
    let (all, check) = cache.provisioning().zip(cache.provisioning_check(name))?;
    let mut status = check.status.clone().unwrap_or_default();
    let (is_active, reason, message) = match config_of(all, check) {
        Ok(_) => (true, "Active", "The admission check is active".to_owned()),
        Err(why) if all.missing_kind().is_some() => (false, "APINotServed", why),
        Err(why) => (false, "BadParametersRef", why),
    };
    let setter = ConditionSetter { now: cache.now(), generation: check.metadata.generation };
    setter.set(&mut status.conditions, keys::ACTIVE, is_active, reason, &message);
    Some(status)
}

fn config_of<'a>(
    all: &'a Provisioning,
    check: &AdmissionCheck,
) -> Result<&'a ProvisioningRequestConfigSpec, String> {
    match all.missing_kind() {
        Some(Kind { plural, api_version, .. }) => {
            Err(format!("{plural} of {api_version} are not served, or Sluice may not list them"))
        }
        None => all.config_of(check),
    }
}

/// Empty unless the Workload holds quota that it is to use.
fn checks<'a>(cache: &'a Cache, workload: WorkloadView<'a>) -> Vec<Check<'a>> {
    let record = workload.record;
    let is_waiting = workload.is_reserved()
        && workload.is_alive()
        && cache.engine().eviction(&record.key).is_none();
    let states = record.status.admission_checks.iter().filter(|_| is_waiting);
    states.filter_map(|state| Check::new(cache, workload, state)).collect()
}

fn requests_of<'a>(
    all: &'a Provisioning,
    workload: WorkloadView<'a>,
) -> impl Iterator<Item = &'a ProvisioningRequest> {
    let named =
        all.controlled_by(&workload.record.key, REQUEST).filter_map(|key| all.requests.get(&key));
    named.filter(move |it| {
        it.metadata.deletion_timestamp.is_none()
            && controller(&it.metadata).is_some_and(|it| *it.uid == *workload.record.uid)
    })
}

impl<'a> Check<'a> {
    fn new(
        cache: &'a Cache,
        workload: WorkloadView<'a>,
        state: &'a AdmissionCheckState,
    ) -> Option<Self> {
        let (all, key) = (cache.provisioning()?, &workload.record.key);
        let config = config_of(all, cache.provisioning_check(&state.name)?);
        let first = state.retry_count.unwrap_or(0).saturating_add(1);
        let attempts = requests_of(all, workload).filter_map(|it| {
            Some((attempt_of(it.metadata.name.as_ref()?, &key.name, &state.name, first)?, it))
        });
        let current = attempts.max_by_key(|(attempt, _)| *attempt);
        let name =
            request_name(&key.name, &state.name, current.map_or(first, |(attempt, _)| attempt));
        let inputs =
            workload.details.provisioning.as_ref().filter(|_| state.state == CheckState::Pending);
        // Work that ran before its queue had the check has its nodes.
        let nothing = Admission::default();
        let admission = workload
            .record
            .reservation()
            .filter(|_| workload.record.true_condition(keys::ADMITTED).is_none())
            .unwrap_or(&nothing);
        let order = inputs.zip(config.as_ref().ok()).map(|(inputs, config)| {
            inputs.order(&name, config, admission, |it| cache.engine().flavor(it))
        });
        let mut check = Self { all, workload, state, config, name, order, current };
        // Once the check is Ready, its request stays whatever the config says, since the nodes may go with it.
        if let Some((order, (_, request))) = check.order.as_ref().zip(current) {
            let is_sound =
                |(name, wanted)| check.template(name).is_none_or(|it| it.buys_the_nodes_of(wanted));
            check.current =
                current.filter(|_| order.is_asked_by(request) && order.templates().all(is_sound));
        }
        Some(check)
    }

    fn template(&self, name: &str) -> Option<&'a StoredTemplate> {
        self.all.templates.get(&self.workload.record.key.sibling(name))
    }

    /// With the reason, if something cannot be created.
    fn writes(&self) -> (Vec<Write>, Option<String>) {
        let Some(order) = self.order.as_ref().filter(|it| !it.is_empty()) else {
            return Default::default();
        };
        let (workload, request) =
            (self.workload.object(), self.current.map(|(_, it)| ObjectRef::of(it)));
        let (mut writes, mut obstacle) = (Vec::new(), None);
        let taken = |kind: &Kind, name: &str| {
            Some(format!("Error creating {} {name:?}: another object has that name", kind.name))
        };
        for (name, wanted) in order.templates() {
            let Some(stored) = self.template(name) else {
                writes.push(self.create(TEMPLATE, name, "template", wanted));
                continue;
            };
            let is_controlled_by = |owner: &ObjectRef| {
                stored.controller.as_ref().is_some_and(|it| *it.uid == *owner.uid)
            };
            if stored
                .controller
                .as_ref()
                .is_some_and(|it| *it.name != *workload.key.name && it.name != self.name)
            {
                obstacle = taken(TEMPLATE, name);
            } else if !stored.buys_the_nodes_of(wanted)
                && self.all.is_replacing_in_vain(&workload.key, order.templates().count())
            {
                obstacle = Some(format!(
                    "Error creating PodTemplate {name:?}: something keeps changing its requests, claims or node selector; mend that, and delete it"
                ));
            } else if !stored.buys_the_nodes_of(wanted)
                || !(is_controlled_by(&workload) || request.as_ref().is_some_and(is_controlled_by))
            {
                writes.push(Write::delete(stored.object.clone(), Urgency::Normal).about(&workload));
            } else if let Some(request) = request.as_ref().filter(|_| is_controlled_by(&workload)) {
                let patch = json!({"metadata": {"ownerReferences": [reference_to(request)]}});
                writes.push(
                    Write::patch(stored.object.clone(), patch, Urgency::Normal).about(&workload),
                );
            }
        }
        match self.all.requests.get(&workload.key.sibling(&self.name)) {
            // The autoscaler fails a request whose templates it cannot read, so the request comes last.
            None if writes.is_empty() && obstacle.is_none() => {
                let event = Event::normal(
                    "ProvisioningRequestCreated",
                    format!("Created ProvisioningRequest: {:?}", self.name),
                );
                writes.push(
                    self.create(REQUEST, &self.name, "spec", &json!(order.spec))
                        .with_events([event]),
                );
            }
            Some(other)
                if controller(&other.metadata).is_none_or(|it| *it.name != *workload.key.name) =>
            {
                obstacle = taken(REQUEST, &self.name)
            }
            _ => {}
        }
        let refusal =
            writes.iter().find_map(|it| self.all.refusal(&workload.key, &it.target.key.name));
        let why = obstacle.or(refusal.map(str::to_owned));
        (writes, why)
    }

    fn create(&self, kind: &'static Kind, name: &str, field: &str, content: &Value) -> Write {
        let workload = self.workload.object();
        let metadata = json!({"name": name, "labels": {keys::MANAGED: "true"}, "ownerReferences": [reference_to(&workload)]});
        let object = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, field: content});
        Write::create(
            ObjectRef::by_name(kind, workload.key.sibling(name)),
            &object,
            Urgency::Normal,
        )
        .about(&workload)
    }

    /// `None` leaves the state as it is.
    fn next_state(&self, cache: &Cache) -> Option<AdmissionCheckState> {
        let with =
            |state, message| Some(AdmissionCheckState { state, message, ..self.state.clone() });
        let is_admitted = self.workload.record.true_condition(keys::ADMITTED).is_some();
        let default = ProvisioningRequestConfigSpec::default();
        match (self.state.state, &self.config, self.current) {
            (CheckState::Ready, ..)
                if unplaced_at(&self.workload.record.status)
                    .is_some_and(|due| due <= cache.now()) =>
            {
                Some(make_way(self.state, "its pods fit on no nodes"))
            }
            (CheckState::Retry | CheckState::Rejected, ..) | (CheckState::Ready, _, None) => None,
            (CheckState::Pending, Err(why), _) => {
                with(CheckState::Pending, format!("the check is not active: {why}"))
            }
            _ if self.order.as_ref().is_some_and(Order::is_empty) => {
                with(CheckState::Ready, "the provisioning request is not needed".to_owned())
            }
            (_, config, Some(current)) => answer(
                self.state,
                current,
                self.order.as_ref(),
                config.as_deref().unwrap_or(&default),
                is_admitted,
                cache.now(),
            ),
            (_, _, None) => with(CheckState::Pending, self.writes().1?),
        }
    }
}

fn reference_to(owner: &ObjectRef) -> OwnerReference {
    OwnerReference {
        api_version: owner.kind.api_version.to_owned(),
        kind: owner.kind.name.to_owned(),
        name: owner.key.name.to_string(),
        uid: owner.uid.to_string(),
        controller: Some(true),
        block_owner_deletion: None,
    }
}
