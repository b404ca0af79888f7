//! The sandbox cluster and the end-to-end tests.
