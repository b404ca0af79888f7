//! Sluice's admission decisions, with no I/O and no clock.
