//! How the pods of an admitted owner are doing, as a whole.

use jiff::Timestamp;
use sluice_engine::UnreadyPods;

use super::{Pod, linked};
use crate::cache::{Cache, OwnerLink};
use crate::model::OwnerKind;

pub(crate) struct PodSummary<'a> {
    pods: Vec<&'a Pod>,
    kind: OwnerKind,
    /// Whether a pod that should exist by now does not. `None` while that is unknown.
    pub(crate) is_short_of_pods: Option<bool>,
    /// The UID of the object whose Events would say why: the owner, or a child that lacks pods.
    pub(crate) short_uid: &'a str,
}

pub(crate) fn pod_summary<'a>(cache: &'a Cache, link: &'a OwnerLink) -> Option<PodSummary<'a>> {
    let children = cache.children_of(&link.owner).into_iter();
    let child = children.filter_map(|it| Some((it.lacks_pods()?, &it.submission.object.uid))).max();
    let is_short_of_pods = linked(cache, link)?.is_short_of_pods();
    Some(PodSummary {
        is_short_of_pods: is_short_of_pods.or(child.map(|(is_short, _)| is_short)),
        short_uid: child.map_or(&link.uid, |(_, uid)| uid),
        pods: cache.pods().linked_to(link).collect(),
        kind: link.owner.kind,
    })
}

impl PodSummary<'_> {
    pub(crate) fn newest_pod(&self) -> Option<Timestamp> {
        self.pods.iter().map(|pod| pod.submission.created).max()
    }

    /// The times are read from stored objects, so a restart of the operator changes nothing.
    pub(crate) fn trouble(&self) -> Option<UnreadyPods> {
        let started = || self.pods.iter().filter(|pod| pod.is_alive() && pod.is_ungated());
        let is_troubled = self.is_short_of_pods == Some(true)
            || started().next().is_none()
            || started().any(|pod| pod.health.is_unhealthy())
            || self.pods.iter().any(|pod| pod.is_alive() && pod.has_failed_to_start);
        let serves =
            |pod: &&Pod| pod.never_ends || pod.membership.as_ref().is_some_and(|it| it.is_serving);
        is_troubled.then(|| UnreadyPods {
            last_progress: self.pods.iter().filter_map(|pod| pod.health.last_progress()).max(),
            is_serving: self.kind == OwnerKind::StatefulSet || self.pods.iter().any(serves),
        })
    }
}
