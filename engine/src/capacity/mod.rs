//! Who holds what: quota, user limits, reservations, holds, and the charge for real pods.

#[path = "../queueing/hold.rs"]
pub(crate) mod hold;
pub(crate) mod limits;
pub(crate) mod quota;
pub(crate) mod real_pods;
#[path = "../queueing/reserving.rs"]
pub(crate) mod reservation;
