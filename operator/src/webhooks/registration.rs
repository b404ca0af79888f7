//! The entries that the webhook configurations should hold.
//!
//! Every field that the API server would default is spelt out, so that a stored entry can be
//! compared with a wanted one as it is.

use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde_json::{Value, json};
use sluice_controllers::Config;
use sluice_controllers::admission::{self, Hook, Phase, Scope};
use sluice_controllers::model::digest::short_sha1;
use sluice_controllers::scope::WebhookNamespaces;
use sluice_crds::config::NAMESPACE_NAME_LABEL;

use super::Settings;
use super::configurations::WebhookConfiguration;
use super::exclusions::Exclusions;

pub(super) struct Registration<'a> {
    pub(super) settings: &'a Settings,
    pub(super) config: &'a Config,
    /// The operator's user name.
    pub(super) user: &'a str,
    /// `None` leaves `caBundle` to whoever issues the certificate.
    pub(super) authority: Option<&'a [u8]>,
    pub(super) webhook_namespaces: &'a WebhookNamespaces,
}

impl Registration<'_> {
    /// The list that should take the place of `stored`, which may be the same. `recorded` is what
    /// [`Self::managed_selector`] was when `stored` was written. `bundled` are the entries that an
    /// outside issuer puts its bundle in.
    pub(super) fn entries(
        &self,
        configuration: WebhookConfiguration,
        stored: &[Value],
        recorded: Option<&str>,
        bundled: &[Value],
    ) -> Vec<Value> {
        let exclusions = Exclusions::new(recorded, &self.managed_selector());
        let entry = |hook: Hook| {
            let mut entry = self.entry(&hook, bundled)?;
            let same_name = stored.iter().find(|it| it["name"] == hook.name);
            exclusions.keep(&mut entry, same_name.unwrap_or(&Value::Null));
            Some(entry)
        };
        let mut hooks = admission::all(self.config);
        hooks.push(admission::probe(&self.probe_name()));
        let hooks = hooks.into_iter().filter(|hook| hook.phase == configuration.phase());
        match configuration {
            WebhookConfiguration::Last => hooks.filter_map(second_call).filter_map(entry).collect(),
            _ => hooks.filter_map(entry).collect(),
        }
    }

    pub(super) fn managed_selector(&self) -> Value {
        json!(self.namespaces(Scope::Managed))
    }

    /// The name changes whenever Sluice's part of the entries does.
    pub(super) fn probe_name(&self) -> String {
        let hooks = admission::all(self.config).into_iter();
        let text = |it: Hook| {
            format!("{} {} {:?}", it.path, it.condition, it.was_missed.map(|rule| rule.to_string()))
        };
        let conditions: String = hooks.map(text).collect();
        let scopes = [Scope::Managed, Scope::DefaultQueue, Scope::SparkDriver];
        let rest = format!("{:?} {:?}", self.authority, scopes.map(|it| self.namespaces(it)));
        format!("sluice-probe-{}", short_sha1(&[&conditions, &rest], 12))
    }

    fn entry(&self, hook: &Hook, stored: &[Value]) -> Option<Value> {
        // The API server evaluates every entry of `matchConditions`, but stops early within one.
        let condition =
            format!("({}) && ({})", admission::is_not_own_write(self.user), hook.condition);
        let mut entry = json!({
            "name": hook.name,
            "clientConfig": self.client_config(hook, stored),
            "rules": [hook.rule],
            "namespaceSelector": self.namespaces(hook.scope)?,
            "objectSelector": {},
            "matchConditions": [{"name": "guarded", "expression": condition}],
            "matchPolicy": "Equivalent",
            "failurePolicy": if hook.is_optional { "Ignore" } else { "Fail" },
            "sideEffects": "None",
            "timeoutSeconds": if hook.is_optional { 2 } else { 10 },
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
                // A new entry calls the same server as the others, so it copies their CA bundle.
                let same_name = stored.iter().filter(|entry| entry["name"] == hook.name);
                same_name.chain(stored).find_map(|it| it["clientConfig"].get("caBundle")).cloned()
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
        let names: Vec<_> = match scope {
            Scope::Everywhere => return Some(LabelSelector::default()),
            Scope::Managed => return Some(managed),
            Scope::DefaultQueue => self.webhook_namespaces.default_queue.iter().cloned().collect(),
            Scope::SparkDriver => self.webhook_namespaces.executors.keys().cloned().collect(),
        };
        if names.is_empty() {
            return None;
        }
        managed.match_expressions.get_or_insert_default().push(LabelSelectorRequirement {
            key: NAMESPACE_NAME_LABEL.to_owned(),
            operator: "In".to_owned(),
            values: Some(names),
        });
        Some(managed)
    }
}

/// The hook as it is registered behind all other webhooks, if it is. No subresource gives a queue.
fn second_call(mut hook: Hook) -> Option<Hook> {
    hook.condition = hook.was_missed.take()? & hook.condition;
    hook.rule.resources.get_or_insert_default().retain(|resource| !resource.contains('/'));
    Some(hook)
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::WebhookConfiguration::*;
    use super::*;
    use sluice_crds::config::Configuration;

    fn settings(body: &str) -> Settings {
        let file =
            format!("apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n{body}");
        let config = Configuration::parse(file.as_bytes()).unwrap().into();
        Settings { namespace: "own".to_owned(), url: None, config, published: None }
    }

    fn registration(settings: &Settings) -> Registration<'_> {
        Registration {
            settings,
            config: Box::leak(Box::new(Config::from((*settings.config).clone()))),
            user: "operator",
            authority: Some(b"ca"),
            webhook_namespaces: const {
                &WebhookNamespaces { default_queue: BTreeSet::new(), executors: BTreeMap::new() }
            },
        }
    }

    /// Sluice's own entries have a prefix.
    fn is_kueues(entry: &&Value) -> bool {
        entry["name"].as_str().unwrap().split('.').count() == 3
    }

    fn routes(settings: &Settings) -> Vec<String> {
        let entries = [Validating, Mutating]
            .map(|it| registration(settings).entries(it, &[], None, &[]))
            .concat();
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
                "vlocalqueue.kb.io /validate-kueue-x-k8s-io-v1beta2-localqueue",
                "vcohort.kb.io /validate-kueue-x-k8s-io-v1beta2-cohort",
                "vqueuepolicy.kb.io /validate-sluice-dev-v1alpha1-queuepolicy",
                "vjobkind.kb.io /validate-sluice-dev-v1alpha1-jobkind",
                "vworkload.kb.io /validate-kueue-x-k8s-io-v1beta2-workload",
                "vjob.kb.io /validate-batch-v1-job",
                "vrayjob.kb.io /validate-ray-io-v1-rayjob",
                "vstatefulset.kb.io /validate-apps-v1-statefulset",
                "vpod.kb.io /validate--v1-pod",
                "mclusterqueue.kb.io /mutate-kueue-x-k8s-io-v1beta2-clusterqueue",
                "mresourceflavor.kb.io /mutate-kueue-x-k8s-io-v1beta2-resourceflavor",
                "mjob.kb.io /mutate-batch-v1-job",
                "mrayjob.kb.io /mutate-ray-io-v1-rayjob",
                "mstatefulset.kb.io /mutate-apps-v1-statefulset",
                "mpod.kb.io /mutate--v1-pod",
            ]
        );
        let without_jobs = routes(&settings("integrations: {frameworks: [pod]}"));
        assert!(!without_jobs.concat().contains("job.kb.io"), "{without_jobs:?}");
    }

    #[test]
    fn the_default_queue_entry_selects_its_namespaces_among_the_managed_ones() {
        let settings = settings("");
        let registration = Registration {
            webhook_namespaces: &WebhookNamespaces {
                default_queue: ["b".to_owned(), "a".to_owned()].into(),
                ..WebhookNamespaces::default()
            },
            ..registration(&settings)
        };
        let entries = registration.entries(Mutating, &[], None, &[]);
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
        let hooks = admission::all(registration(&settings).config);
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
    fn the_last_configuration_holds_stamps_and_prepares_in_the_order_of_the_first() {
        assert!(Last.name() > "zzz-policy" && Last.name() > Mutating.name());
        let settings = settings("integrations: {frameworks: [batch/job, pod, deployment]}");
        let entries = registration(&settings).entries(Last, &[], None, &[]);
        let names: Vec<_> = entries.iter().map(|entry| entry["name"].as_str().unwrap()).collect();
        let (holds, stamps) = names.split_at(4);
        assert_eq!(holds, ["mjob.kb.io", "mdeployment.kb.io", "mpod.kb.io", "prepare.mpod.kb.io"]);
        assert!(stamps.iter().all(|name| name.starts_with("submitter.")), "{stamps:?}");
        assert!(stamps.contains(&"submitter.mpod.kb.io"), "{stamps:?}");
    }

    #[test]
    fn a_url_takes_the_place_of_the_service() {
        let settings = Settings { url: "https://127.0.0.1:1234".parse().ok(), ..settings("") };
        let entries = registration(&settings).entries(Mutating, &[], None, &[]);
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
        let entries = registration.entries(Mutating, &stored, None, &stored);
        let bundles: Vec<_> = entries
            .iter()
            .filter(is_kueues)
            .map(|entry| &entry["clientConfig"]["caBundle"])
            .collect();
        assert_eq!(bundles, ["other", "other", "own"]);
        assert_eq!(registration.entries(Mutating, &entries, None, &entries), entries);
    }
}
