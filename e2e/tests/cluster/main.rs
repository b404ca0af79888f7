//! The end-to-end tests, a module per topic. They are one binary so that they share control planes.

mod crds;
mod jobs;
mod samples;
mod sandbox;
mod teardown;
mod webhooks;
