//! What a Lease says, and what a candidate writes in it. The fields are used as client-go uses them,
//! so that Sluice and Kueue exclude each other.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::Instant;

/// A Lease, and since when it has been seen unchanged.
pub(super) struct ObservedLease {
    spec: LeaseSpec,
    since: Instant,
}

impl ObservedLease {
    pub(super) fn new(spec: &LeaseSpec, before: Option<Self>, now: Instant) -> Self {
        let unchanged = before.filter(|before| before.spec == *spec);
        unchanged.unwrap_or(Self { spec: spec.clone(), since: now })
    }

    /// When `identity` may take the Lease, if it is not renewed until then.
    pub(super) fn free_at(&self, identity: &str) -> Instant {
        match holder(&self.spec) {
            Some(holder) if holder != identity => {
                let seconds = self.spec.lease_duration_seconds.unwrap_or(0).max(0);
                self.since + Duration::from_secs(seconds.unsigned_abs().into())
            }
            _ => self.since,
        }
    }
}

pub(super) fn holder(spec: &LeaseSpec) -> Option<&str> {
    spec.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

pub(super) fn claimed(
    old: LeaseSpec,
    identity: &str,
    duration: Duration,
    now: Timestamp,
) -> LeaseSpec {
    let is_renewal = holder(&old) == Some(identity);
    let transitions = old.lease_transitions.map_or(0, |n| n.saturating_add((!is_renewal).into()));
    LeaseSpec {
        holder_identity: Some(identity.to_owned()),
        // Rounded up, so that others never wait less than the holder counts on.
        lease_duration_seconds: Some(duration.as_secs_f64().ceil() as i32),
        acquire_time: old.acquire_time.clone().filter(|_| is_renewal).or(Some(MicroTime(now))),
        renew_time: Some(MicroTime(now)),
        lease_transitions: Some(transitions),
        ..old
    }
}

pub(super) fn released(old: LeaseSpec) -> LeaseSpec {
    LeaseSpec { holder_identity: Some(String::new()), lease_duration_seconds: Some(1), ..old }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn anothers_lease_is_free_a_whole_duration_after_it_last_changed_whatever_its_times_say() {
        let start = Instant::now();
        let theirs = |second| {
            claimed(LeaseSpec::default(), "kueue", 15 * SECOND, Timestamp::constant(second, 0))
        };
        let first = ObservedLease::new(&theirs(0), None, start);
        assert_eq!(first.free_at("kueue"), start);
        let unchanged = ObservedLease::new(&theirs(0), Some(first), start + 9 * SECOND);
        assert_eq!(unchanged.free_at("us"), start + 15 * SECOND);
        let renewed = ObservedLease::new(&theirs(1), Some(unchanged), start + 10 * SECOND);
        assert_eq!(renewed.free_at("us"), start + 25 * SECOND);
        assert_eq!(ObservedLease::new(&released(theirs(1)), None, start).free_at("us"), start);
    }

    #[test]
    fn only_a_change_of_holder_is_a_transition() {
        let claim = |old, who| claimed(old, who, SECOND * 3 / 2, Timestamp::UNIX_EPOCH);
        let lease = claim(claim(claim(LeaseSpec::default(), "a"), "a"), "b");
        assert_eq!((lease.lease_transitions, lease.lease_duration_seconds), (Some(1), Some(2)));
    }
}
