//! Whether the MultiKueueClusters and the AdmissionChecks are active.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Deserialize;
use serde_json::json;
use sluice_crds::{GROUP, MULTI_KUEUE_CONTROLLER, keys};
use sluice_engine::{ConditionSetter, Name, Urgency};

use super::objects::{Object, text, time};
use super::plan::Plan;
use super::worker::Connection;
use super::{CHECK, CLUSTER, CONFIG, Manager};
use crate::model::Write;
use crate::prepare::items;

pub(super) fn cluster_status(manager: &Manager, name: &Name) -> Plan {
    let cluster = manager.setup(CLUSTER, name).zip(manager.workers.get(name));
    match cluster.as_ref().map(|(cluster, worker)| (cluster, &worker.connection)) {
        Some((cluster, Connection::Connected)) => {
            set_active(manager, cluster, true, "Active", "Connected")
        }
        Some((cluster, Connection::Failed(reason, why))) => {
            set_active(manager, cluster, false, reason, why)
        }
        Some((_, Connection::Connecting)) | None => Plan::default(),
    }
}

pub(super) fn check_status(manager: &Manager, name: &str) -> Plan {
    let Some(check) = own_check(manager, name) else { return Plan::default() };
    let clusters = match clusters_of(manager, &check) {
        Ok(clusters) => clusters,
        Err(why) => {
            let message = format!("Cannot load the AdmissionChecks parameters: {why}");
            return set_active(manager, &check, false, "BadConfig", &message);
        }
    };
    let (mut missing, mut inactive) = (Vec::new(), Vec::new());
    for name in &clusters {
        match manager.workers.get(name).map(|it| &it.connection) {
            None => missing.push(&**name),
            Some(Connection::Connected) => {}
            Some(Connection::Connecting)
                if manager.setup(CLUSTER, name).is_some_and(|it| it.is(keys::ACTIVE)) => {}
            Some(_) => inactive.push(&**name),
        }
    }
    let lists = [("Missing", &missing), ("Inactive", &inactive)]
        .into_iter()
        .filter(|(_, it)| !it.is_empty());
    let message =
        Vec::from_iter(lists.map(|(what, it)| format!("{what} clusters: [{}]", it.join(" "))))
            .join(", ");
    match missing.len() + inactive.len() {
        count if count == clusters.len() => {
            set_active(manager, &check, false, "NoUsableClusters", &message)
        }
        0 => set_active(manager, &check, true, "Active", "The admission check is active"),
        _ => set_active(manager, &check, true, "SomeActiveClusters", &message),
    }
}

pub(super) fn own_check(manager: &Manager, name: &str) -> Option<Object> {
    manager
        .setup(CHECK, name)
        .filter(|it| it.json["spec"]["controllerName"] == MULTI_KUEUE_CONTROLLER)
}

/// In the config's order. The error says what is wrong with the check's `parameters`.
pub(super) fn clusters_of(manager: &Manager, check: &Object) -> Result<Vec<Name>, String> {
    let (reference, kind) = (&check.json["spec"]["parameters"], CONFIG.name);
    if reference["apiGroup"] != GROUP || reference["kind"] != kind {
        return Err(format!("they must name a {kind} of the group {GROUP}"));
    }
    let name = text(&reference["name"]);
    let config = manager.setup(CONFIG, name).ok_or_else(|| format!("{kind} {name:?} not found"))?;
    Ok(items(&config.json["spec"]["clusters"]).iter().map(|it| text(it).into()).collect())
}

pub(super) fn inactive_since(manager: &Manager, name: &str) -> Option<Timestamp> {
    let cluster = manager.setup(CLUSTER, name).filter(|it| !it.is(keys::ACTIVE))?;
    time(&cluster.condition(keys::ACTIVE)["lastTransitionTime"])
}

fn set_active(
    manager: &Manager,
    object: &Object,
    holds: bool,
    reason: &str,
    message: &str,
) -> Plan {
    let stored =
        Vec::<Condition>::deserialize(&object.json["status"]["conditions"]).unwrap_or_default();
    let (mut wanted, mut plan) = (stored.clone(), Plan::default());
    let generation = object.json["metadata"]["generation"].as_i64();
    ConditionSetter { now: manager.now, generation }.set(
        &mut wanted,
        keys::ACTIVE,
        holds,
        reason,
        message,
    );
    plan.on_manager((wanted != stored).then(|| {
        Write::status(
            object.reference.clone(),
            &json!({}),
            &json!({"conditions": wanted}),
            Urgency::Normal,
        )
    }));
    plan
}
