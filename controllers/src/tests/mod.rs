//! Whole lifecycles, with the real hooks and reconcilers, on an API server that is only in memory.

mod bad_input;
mod cohorts;
mod conditions;
mod daily_work;
mod devices;
mod edits;
mod failures;
mod feature_gates;
mod fixture;
mod frameworks;
mod harness;
mod jobs;
mod kinds;
mod lifecycle;
mod namespaces;
mod policy;
mod prepare;
mod provisioning;
mod queues;
mod real_pods;
mod spark;
mod submitter;
mod time;
mod topology;
mod usage;
mod webhooks;
