//! Who holds what: quota, user limits, reservations, holds, and the charge for real pods.

pub(crate) mod hold;
pub(crate) mod limits;
pub(crate) mod quota;
pub(crate) mod real_pods;
pub(crate) mod reservation;
