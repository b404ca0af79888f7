//! The sandbox cluster, and the harness that tests the built `sluice` binary against it.
//!
//! A [`Sandbox`] is a real Kubernetes control plane with simulated nodes. An [`Operator`] is a
//! `sluice run` process pointed at one. Tests get both from [`harness::scenario`].

mod audit;
mod browser;
mod dashboard;
pub mod harness;
mod kubectl;
mod link;
pub mod nodes;
mod operator;
mod ports;
mod process;
mod programs;
mod prometheus;
mod sandbox;
mod wait;
mod worker;
mod workspace;

pub use audit::Write;
pub use browser::Browser;
pub use dashboard::Dashboard;
pub use kubectl::Kubectl;
pub use link::Link;
pub use operator::{Operator, OperatorConfig};
pub use ports::Port;
pub use programs::Programs;
pub use prometheus::Prometheus;
pub use sandbox::{RealNode, Sandbox, StateFolder};
pub use wait::{eventually, eventually_within, while_healthy};
pub use worker::Worker;
pub use workspace::{operator_binary, workspace_path};
