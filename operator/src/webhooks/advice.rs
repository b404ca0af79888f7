//! Gets the warnings of [`sluice_controllers::advice`]. A warning that cannot be had in time is left out.

use std::time::Duration;

use futures::future::join_all;
use kube::Client;
use sluice_controllers::admission::LookupKey;
use sluice_controllers::advice::{Advice, Premise, Subject};
use sluice_crds::validation::is_subdomain;
use tokio::time::timeout;

use super::lookup;
use crate::questions::Questions;

const DEADLINE: Duration = Duration::from_secs(1);
const MAX_WARNINGS: usize = 8;

pub(super) async fn on(subject: Subject, questions: &Questions, client: &Client) -> Vec<String> {
    let confirmed = async |Advice { message, premise }| {
        let Some(Premise { kind, key, generation }) = premise else { return Some(message) };
        let found = match is_subdomain(&key.name) {
            true => lookup::read(client, &LookupKey { kind, key, label: None }).await.ok()?,
            false => Vec::new(),
        };
        (found.first().map(|it| it.metadata.generation.unwrap_or(0)) == generation)
            .then_some(message)
    };
    let warnings = async {
        let all = questions.ask(move |cache| subject.advice(cache)).await.unwrap_or_default();
        join_all(all.into_iter().take(MAX_WARNINGS).map(confirmed)).await
    };
    timeout(DEADLINE, warnings).await.into_iter().flatten().flatten().collect()
}
