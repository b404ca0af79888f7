//! Sections that have no effect yet. They are checked like the rest, so that a
//! file that Sluice accepts stays valid for Kueue, and each draws a warning.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::decode::or_default;
use super::{BindAddress, Configuration};

pub(super) fn warnings(config: &Configuration) -> impl Iterator<Item = String> {
    fn is_set<T: Default + PartialEq>(section: &Option<T>) -> bool {
        section.as_ref().is_some_and(|section| *section != T::default())
    }
    let has_pprof = matches!(config.pprof_bind_address, Some(BindAddress::On { .. }));
    let has_idle_server =
        config.visibility_server != Default::default() && !config.extensions.visibility;
    [
        (has_pprof, "pprofBindAddress", "no profiles are served"),
        (is_set(&config.controller), "controller", "clientConnection is the only limit on work"),
        (
            has_idle_server,
            "visibilityServer",
            "the visibility API is served only under --visibility",
        ),
    ]
    .into_iter()
    .filter(|(asked_for, ..)| *asked_for)
    .map(|(_, section, consequence)| format!("{section} has no effect: {consequence}"))
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Controller {
    #[serde(deserialize_with = "or_default")]
    group_kind_concurrency: BTreeMap<String, i64>,
    /// Nanoseconds, unlike the other durations.
    cache_sync_timeout: Option<i64>,
}
