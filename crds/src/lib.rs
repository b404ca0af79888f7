//! Sluice's API types, with their defaults and validation.
