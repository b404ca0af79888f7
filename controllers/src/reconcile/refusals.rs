//! Finds out whether the pods that an admitted owner lacks were refused.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use sluice_crds::keys;
use sluice_engine::WorkloadRecord;

use crate::cache::{Cache, OwnerLink};
use crate::failures::Refusal;
use crate::model::object::{Kind, ObjectRef};
use crate::model::{OwnerKind, Write};
use crate::reconcile::owners;

/// More than a controller records about one object in the hour for which Events are kept.
const MAX_EVENTS: usize = 40;

/// An admitted owner whose controller has not made all of its pods.
pub(super) struct PodShortage<'a> {
    cache: &'a Cache,
    link: &'a OwnerLink,
    short_uid: &'a str,
    newest_pod: Option<Timestamp>,
    recovered: Option<Timestamp>,
}

impl<'a> PodShortage<'a> {
    pub(super) fn of(
        cache: &'a Cache,
        record: &WorkloadRecord,
        link: &'a OwnerLink,
    ) -> Option<Self> {
        // Whoever creates the pods of the other kinds is given the refusal directly.
        let has_controller = matches!(link.owner.kind, OwnerKind::Job(_) | OwnerKind::StatefulSet);
        if !has_controller || cache.engine().admission(&record.key).is_none() {
            return None;
        }
        let pods =
            owners::pod_summary(cache, link).filter(|it| it.is_short_of_pods == Some(true))?;
        let recovery = record.condition(keys::PODS_FAILING).filter(|it| it.status == "False");
        let recovered = recovery.map(|it| it.last_transition_time.0);
        Some(Self {
            cache,
            link,
            short_uid: pods.short_uid,
            newest_pod: pods.newest_pod(),
            recovered,
        })
    }

    /// Events outlast what they report, so one from before the newest pod or a recovery is ignored.
    pub(super) fn refusal(&self) -> Option<&'a Refusal> {
        let refusal = self.cache.event_lookup(&self.link.uid)?.refusal.as_ref()?;
        (Some(refusal.time) >= self.newest_pod && Some(refusal.time) > self.recovered)
            .then_some(refusal)
    }

    /// The request for the owner's Events, if one is due.
    pub(super) fn lookup(&self) -> Option<Write> {
        let OwnerLink { owner, uid, .. } = self.link;
        let last = self.cache.event_lookup(uid);
        last.is_none_or(|last| last.next <= self.cache.now() || Some(last.taken) < self.recovered).then(|| {
            let query = format!(
                "limit={MAX_EVENTS}&fieldSelector=reason%3DFailedCreate,involvedObject.uid%3D{}", self.short_uid
            );
            Write::list(ObjectRef::by_name(Kind::of::<Event>(), owner.split().0.key), query)
                .about(&self.link.object())
        })
    }
}

/// Whether the refusals have ended. A stopped owner asks for no pods, which proves nothing, so its condition stays.
pub(super) fn have_ended(cache: &Cache, record: &WorkloadRecord, link: &OwnerLink) -> bool {
    match record.true_condition(keys::FINISHED) {
        Some(finished) => finished.reason == "Succeeded",
        None => {
            owners::pod_summary(cache, link).is_some_and(|it| it.is_short_of_pods == Some(false))
        }
    }
}
