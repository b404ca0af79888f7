//! The entries that the two webhook configurations should hold.
//!
//! Every field that the API server would default is spelt out, so that a stored entry can be
//! compared with a wanted one as it is.

use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde_json::{Value, json};
use sluice_crds::config::NAMESPACE_NAME_LABEL;

use super::Settings;
use super::hooks::{self, Hook, Phase, Scope, cel};
use crate::digest::short_sha1;
use crate::scope::Reach;

pub(super) struct Registration<'a> {
    pub(super) settings: &'a Settings,
    /// The operator's user name.
    pub(super) user: &'a str,
    /// `None` leaves `caBundle` to whoever issues the certificate.
    pub(super) authority: Option<&'a [u8]>,
    pub(super) reach: &'a Reach,
}

impl Registration<'_> {
    /// The list that should take the place of `stored`, which may be the same.
    pub(super) fn entries(&self, phase: Phase, stored: &[Value]) -> Vec<Value> {
        let hooks =
            hooks::all(&self.settings.config).into_iter().chain([hooks::probe(&self.probe_name())]);
        hooks
            .filter(|hook| hook.phase == phase)
            .filter_map(|hook| self.entry(&hook, stored))
            .collect()
    }

    /// It differs whenever the entries do.
    pub(super) fn probe_name(&self) -> String {
        let conditions: String =
            hooks::all(&self.settings.config).into_iter().map(|hook| hook.condition).collect();
        let rest =
            format!("{:?} {:?} {:?}", self.reach, self.authority, self.namespaces(Scope::Managed));
        format!("sluice-probe-{}", short_sha1(&[&conditions, &rest], 12))
    }

    fn entry(&self, hook: &Hook, stored: &[Value]) -> Option<Value> {
        // The API server evaluates every entry of `matchConditions`, but stops early within one.
        let condition = format!("({}) && ({})", cel::not_own_write(self.user), hook.condition);
        let mut entry = json!({
            "name": hook.name,
            "clientConfig": self.client_config(hook, stored),
            "rules": [hook.rule],
            "namespaceSelector": self.namespaces(hook.scope)?,
            "objectSelector": {},
            "matchConditions": [{"name": "guarded", "expression": condition}],
            "matchPolicy": "Equivalent",
            "failurePolicy": "Fail",
            "sideEffects": "None",
            "timeoutSeconds": 10,
            "admissionReviewVersions": ["v1"],
        });
        if hook.phase == Phase::Mutating {
            entry["reinvocationPolicy"] =
                json!(if hook.is_reinvoked { "IfNeeded" } else { "Never" });
        }
        Some(entry)
    }

    fn client_config(&self, hook: &Hook, stored: &[Value]) -> Value {
        let mut client_config = self.settings.address(&hook.path);
        let ca_bundle = match self.authority {
            Some(authority) => Some(json!(ByteString(authority.to_vec()))),
            None => {
                // A new entry calls the same server as the others, so it borrows their bundle.
                let namesake = stored.iter().filter(|entry| entry["name"] == hook.name);
                namesake
                    .chain(stored)
                    .find_map(|entry| entry["clientConfig"].get("caBundle"))
                    .cloned()
            }
        };
        if let Some(ca_bundle) = ca_bundle {
            client_config["caBundle"] = ca_bundle;
        }
        client_config
    }

    /// `None` if the scope holds no namespace, which a selector cannot say.
    fn namespaces(&self, scope: Scope) -> Option<LabelSelector> {
        let mut managed = self.settings.config.managed_namespaces(&self.settings.namespace);
        let names = match scope {
            Scope::Everywhere => return Some(LabelSelector::default()),
            Scope::Managed => return Some(managed),
            Scope::DefaultQueue => &self.reach.default_queue,
            Scope::LocalQueue => &self.reach.executors,
        };
        managed.match_expressions.get_or_insert_default().push(LabelSelectorRequirement {
            key: NAMESPACE_NAME_LABEL.to_owned(),
            operator: "In".to_owned(),
            values: Some(names.iter().cloned().collect()),
        });
        (!names.is_empty()).then_some(managed)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::webhooks::hooks::testing::config;

    fn settings(body: &str) -> Settings {
        Settings { namespace: "own".to_owned(), url: None, config: config(body).into() }
    }

    fn registration(settings: &Settings) -> Registration<'_> {
        Registration {
            settings,
            user: "operator",
            authority: Some(b"ca"),
            reach: const { &Reach { default_queue: BTreeSet::new(), executors: BTreeSet::new() } },
        }
    }

    /// Sluice's own entries have a prefix.
    fn is_kueues(entry: &&Value) -> bool {
        entry["name"].as_str().unwrap().split('.').count() == 3
    }

    fn routes(settings: &Settings) -> Vec<String> {
        let entries = Phase::ALL.map(|phase| registration(settings).entries(phase, &[])).concat();
        let route = |entry: &Value| {
            format!("{} {}", entry["name"], entry["clientConfig"]["service"]["path"])
        };
        entries.iter().filter(is_kueues).map(|entry| route(entry).replace('"', "")).collect()
    }

    #[test]
    fn entries_have_kueues_names_and_paths_and_follow_the_frameworks() {
        assert_eq!(
            routes(&settings(
                "integrations: {frameworks: [batch/job, pod, statefulset, ray.io/rayjob]}"
            )),
            [
                "vclusterqueue.kb.io /validate-kueue-x-k8s-io-v1beta2-clusterqueue",
                "vresourceflavor.kb.io /validate-kueue-x-k8s-io-v1beta2-resourceflavor",
                "vcohort.kb.io /validate-kueue-x-k8s-io-v1beta2-cohort",
                "vqueuepolicy.kb.io /validate-sluice-dev-v1alpha1-queuepolicy",
                "vworkload.kb.io /validate-kueue-x-k8s-io-v1beta2-workload",
                "vjob.kb.io /validate-batch-v1-job",
                "vstatefulset.kb.io /validate-apps-v1-statefulset",
                "vrayjob.kb.io /validate-ray-io-v1-rayjob",
                "vpod.kb.io /validate--v1-pod",
                "mclusterqueue.kb.io /mutate-kueue-x-k8s-io-v1beta2-clusterqueue",
                "mresourceflavor.kb.io /mutate-kueue-x-k8s-io-v1beta2-resourceflavor",
                "mjob.kb.io /mutate-batch-v1-job",
                "mstatefulset.kb.io /mutate-apps-v1-statefulset",
                "mpod.kb.io /mutate--v1-pod",
            ]
        );
        let without_jobs = routes(&settings("integrations: {frameworks: []}"));
        assert!(!without_jobs.concat().contains("job"), "{without_jobs:?}");
    }

    #[test]
    fn the_default_queue_entry_selects_its_namespaces_among_the_managed_ones() {
        let settings = settings("");
        let registration = Registration {
            reach: &Reach {
                default_queue: ["b".to_owned(), "a".to_owned()].into(),
                ..Reach::default()
            },
            ..registration(&settings)
        };
        let entries = registration.entries(Phase::Mutating, &[]);
        let entry = entries.iter().find(|entry| entry["name"] == "default-queue.mjob.kb.io");
        assert_eq!(
            entry.unwrap()["namespaceSelector"]["matchExpressions"],
            json!([
                {"key": NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": ["kube-system", "own"]},
                {"key": NAMESPACE_NAME_LABEL, "operator": "In", "values": ["a", "b"]},
            ])
        );
    }

    #[test]
    fn names_and_paths_are_unique_and_stamps_follow_the_hooks_that_queue() {
        let settings = settings("integrations: {frameworks: [batch/job, pod, deployment]}");
        let hooks = hooks::all(&settings.config);
        let names: BTreeSet<_> = hooks.iter().map(|hook| &hook.name).collect();
        let paths: BTreeSet<_> = hooks.iter().map(|hook| &hook.path).collect();
        assert_eq!([names.len(), paths.len()], [hooks.len(); 2]);
        for kind in ["job", "pod", "deployment"] {
            let places = ["default-queue.", "", "submitter."].map(|prefix| {
                hooks.iter().position(|hook| hook.name == format!("{prefix}m{kind}.kb.io")).unwrap()
            });
            assert!(places.is_sorted(), "{kind}: {places:?}");
        }
    }

    #[test]
    fn a_url_takes_the_place_of_the_service() {
        let settings = Settings { url: "https://127.0.0.1:1234".parse().ok(), ..settings("") };
        let entries = registration(&settings).entries(Phase::Mutating, &[]);
        assert_eq!(
            entries.iter().rfind(is_kueues).unwrap()["clientConfig"],
            json!({"url": "https://127.0.0.1:1234/mutate-batch-v1-job", "caBundle": "Y2E="})
        );
    }

    #[test]
    fn an_outside_issuers_bundle_is_kept_and_lent_to_new_entries() {
        let settings = settings("");
        let registration = Registration { authority: None, ..registration(&settings) };
        let stored = [
            json!({"name": "mpod.kb.io", "clientConfig": {"caBundle": "other"}}),
            json!({"name": "mjob.kb.io", "clientConfig": {"caBundle": "own"}}),
        ];
        let entries = registration.entries(Phase::Mutating, &stored);
        let bundles: Vec<_> = entries
            .iter()
            .filter(is_kueues)
            .map(|entry| &entry["clientConfig"]["caBundle"])
            .collect();
        assert_eq!(bundles, ["other", "other", "own"]);
        assert_eq!(registration.entries(Phase::Mutating, &entries), entries);
    }
}
