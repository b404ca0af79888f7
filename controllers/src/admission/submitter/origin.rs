//! Finds the submitter of a request. Each answer is a stamp, the value of the submitter annotation, and
//! each error a reason to refuse.

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::{Map, Value};
use sluice_crds::Submitter;
use sluice_crds::keys::SUBMITTER;

use super::kinds::{StampedKind, is_of_kind};
use crate::admission::{Review, annotation, field};
use crate::model::object::{Kind, controller};

const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
const CONTROLLER_ACCOUNT: &str = "system:serviceaccount:kube-system:";
/// The service accounts under which kube-controller-manager makes the kinds that are stamped.
const CONTROLLERS: [&str; 7] = [
    "cronjob-controller",
    "daemon-set-controller",
    "deployment-controller",
    "job-controller",
    "replicaset-controller",
    "replication-controller",
    "statefulset-controller",
];
/// Where the API server names the pod that a token is bound to.
const POD_UID: &str = "authentication.kubernetes.io/pod-uid";
/// An eighth of what an object's annotations may hold, and room for several hundred groups.
const MAX_STAMP_BYTES: usize = 32 << 10;
const MAX_NAME_BYTES: usize = 1024;

/// `None` for an object whose owner has no submitter.
pub(super) fn of_new_object(review: &Review<'_>) -> Result<Option<String>, String> {
    if gateway_stamp(review).is_some() {
        return of_request(review).map(Some);
    }
    if is_trusted_controller(review)
        && let Some(reference) = controller(&review.new.metadata)
    {
        // Anybody can write a stamp on a kind that no hook sees.
        let stamped_kind =
            StampedKind::all(review.config).find(|it| it.kind.is_target_of(reference));
        let Some(stamped_kind) = stamped_kind else { return Ok(None) };
        if let Some(owner) = review.owner(stamped_kind.kind, reference) {
            return Ok(inherited_stamp(review, owner));
        }
    }
    match requesting_owner_pod(review) {
        Some(pod) => Ok(inherited_stamp(review, pod)),
        None => of_request(review).map(Some),
    }
}

/// The requester, or whom a gateway says that it acts for. Owners play no part, since the references of
/// an object that exists may have been set by someone other than the requester.
pub(super) fn of_request(review: &Review<'_>) -> Result<String, String> {
    let submitter = match gateway_stamp(review) {
        Some(text) => parse_gateway_stamp(text)?,
        None => Submitter {
            user: review.username().to_owned(),
            groups: review.user.groups.clone().unwrap_or_default(),
        },
    };
    let stamp = serde_json::to_string(&submitter).map_err(|error| error.to_string())?;
    // To leave out a group would lift that group's limit.
    let size = stamp.len();
    let excess =
        || format!("the user and groups take {size} bytes, and the limit is {MAX_STAMP_BYTES}");
    if size > MAX_STAMP_BYTES { Err(excess()) } else { Ok(stamp) }
}

/// The Deployment controller copies a Deployment's annotations to the one ReplicaSet that has its
/// template, and would try again at every pass if that were undone.
pub(super) fn follows_its_deployment(review: &Review<'_>) -> bool {
    let new = review.new;
    let deployment = controller(&new.metadata)
        .filter(|_| is_trusted_controller(review))
        .filter(|_| is_of_kind(new, Kind::of::<ReplicaSet>()))
        .and_then(|reference| review.owner(Kind::of::<Deployment>(), reference));
    let stamp = deployment.and_then(|deployment| inherited_stamp(review, deployment));
    stamp.is_some_and(|stamp| annotation(new, SUBMITTER) == Some(&stamp))
}

/// The stamp that an object inherits from its owner, unchanged.
fn inherited_stamp(review: &Review<'_>, owner: &DynamicObject) -> Option<String> {
    let is_pod = is_of_kind(owner, Kind::of::<Pod>());
    annotation(owner, SUBMITTER)
        .filter(|stamp| Submitter::parse(stamp).is_some() && (!is_pod || was_seen(review, owner)))
        .map(str::to_owned)
}

/// Whether a hook is sure to have seen the pod. Most of a Job's pods take any stamp from its template.
fn was_seen(review: &Review<'_>, pod: &DynamicObject) -> bool {
    StampedKind::of(review.config, pod).is_some_and(|it| it.is_queued().holds_for(pod))
}

/// The owning pod whose service account token the request carries.
fn requesting_owner_pod<'a>(review: &'a Review<'_>) -> Option<&'a DynamicObject> {
    let uid = review.user.extra.as_ref()?.get(POD_UID)?.first()?;
    let reference = review.new.owner_references().iter().find(|owner| owner.uid == *uid)?;
    let pod = review.owner(Kind::of::<Pod>(), reference).filter(|pod| was_seen(review, pod))?;
    let account = field(pod, "spec.serviceAccountName").as_str().unwrap_or("default");
    let own_name = format!("system:serviceaccount:{}:{account}", pod.namespace()?);
    (review.username() == own_name).then_some(pod)
}

fn is_trusted_controller(review: &Review<'_>) -> bool {
    let name = review.username();
    name == CONTROLLER_MANAGER
        || name.strip_prefix(CONTROLLER_ACCOUNT).is_some_and(|name| CONTROLLERS.contains(&name))
        || review.is_job_controller()
}

/// The stamp that a request carries, if it is a gateway's.
fn gateway_stamp<'a>(review: &Review<'a>) -> Option<&'a str> {
    let is_gateway = review.config.extensions.gateways.iter().any(|name| name == review.username());
    annotation(review.new, SUBMITTER).filter(|_| is_gateway)
}

/// Strict, since a misspelt `groups` would lift those groups' limits.
fn parse_gateway_stamp(text: &str) -> Result<Submitter, String> {
    let has_known_fields = serde_json::from_str::<Map<String, Value>>(text)
        .is_ok_and(|fields| fields.keys().all(|key| key == "user" || key == "groups"));
    let submitter = Submitter::parse(text).filter(|_| has_known_fields).ok_or(
        r#"must be JSON with a user, any groups and no other field, as in {"user": "alice", "groups": ["research"]}"#,
    )?;
    let is_name = |name: &String| {
        (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control)
    };
    if !(is_name(&submitter.user) && submitter.groups.iter().all(is_name)) {
        return Err(format!(
            "each user and group must have 1 to {MAX_NAME_BYTES} bytes and no control character"
        ));
    }
    Ok(submitter)
}
