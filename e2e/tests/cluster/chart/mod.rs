//! `charts/sluice`, with the real Helm.

mod release;
mod rendering;
