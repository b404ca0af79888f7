//! A test's handle to its cluster and operator.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::UserInfo;
use serde_json::{Value, json};
use sluice_crds::config::Configuration;
use sluice_engine::ObjectKey;

use super::Object;
use crate::memory::{Key, key_of};
use crate::tests::fixture::{self, Server, authenticate};

const NAMESPACE: &str = "scenario";
const CLUSTER_SCOPED: [&str; 9] = [
    "AdmissionCheck",
    "ClusterQueue",
    "Cohort",
    "Namespace",
    "PriorityClass",
    "QueuePolicy",
    "ResourceFlavor",
    "Topology",
    "WorkloadPriorityClass",
];

/// What is done through it is done by an administrator, in the test's namespace unless it names another.
#[derive(Clone)]
pub(crate) struct Cluster {
    state: Rc<RefCell<fixture::Cluster>>,
    pub(super) config: Rc<Configuration>,
    is_paused: Rc<Cell<bool>>,
}

/// Someone who sends requests.
pub(crate) struct Actor<'a> {
    pub(crate) cluster: &'a Cluster,
    user: UserInfo,
}

impl Cluster {
    pub(super) fn new(config: Configuration) -> Self {
        let state = Rc::new(fixture::Cluster::empty(config.clone()).into());
        let cluster = Self { state, config: config.into(), is_paused: Rc::default() };
        for name in ["default", "kube-system", NAMESPACE] {
            cluster.create_namespace(name);
        }
        cluster
    }

    pub(super) fn state(&self) -> RefMut<'_, fixture::Cluster> {
        self.state.borrow_mut()
    }

    /// Makes a change, and lets everybody react to it.
    pub(super) fn write<T>(&self, change: impl FnOnce(&mut Server) -> T) -> T {
        let mut state = self.state();
        let outcome = change(&mut state.api);
        if !self.is_paused.get() {
            state.run_until_idle();
        }
        outcome
    }

    /// Nobody reacts to any of the writes until all are made.
    pub(crate) fn at_once<T>(&self, writes: impl FnOnce() -> T) -> T {
        let was_paused = self.is_paused.replace(true);
        let outcome = writes();
        self.is_paused.set(was_paused);
        self.write(|_| outcome)
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.state().api.now
    }

    pub(crate) fn advance(&self, seconds: u64) {
        self.state().advance(Duration::from_secs(seconds));
    }

    pub(crate) fn namespace(&self) -> &str {
        NAMESPACE
    }

    /// Creates one more empty namespace, and returns its name.
    pub(crate) fn new_namespace(&self) -> String {
        let name = format!("{NAMESPACE}-{}", self.list("Namespace").len());
        self.create_namespace(&name);
        name
    }

    fn create_namespace(&self, name: &str) {
        self.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }

    #[track_caller]
    pub(crate) fn create(&self, manifest: impl Into<Value>) -> Object {
        self.admin().create(manifest)
    }

    pub(crate) fn try_create(&self, manifest: impl Into<Value>) -> Result<Object, String> {
        self.admin().try_create(manifest)
    }

    /// The object as a create or an update would store it, and the hooks' warnings.
    pub(crate) fn dry_run(&self, manifest: impl Into<Value>) -> Result<(Value, String), String> {
        let api = &mut self.state().api;
        api.webhooks.warnings.clear();
        let stored = api.admit(&self.admin().user, in_namespace(manifest.into()), None)?;
        Ok((stored, api.webhooks.warnings.join("\n")))
    }

    /// Refers to a cluster-scoped object or one in the test's namespace, which need not exist yet.
    pub(crate) fn object<K: kube::Resource<DynamicType = ()>>(&self, name: &str) -> Object {
        let kind = K::kind(&());
        let namespace = if CLUSTER_SCOPED.contains(&&*kind) { "" } else { NAMESPACE };
        Object::new(self, ((&*kind).into(), ObjectKey::new(namespace, name)))
    }

    /// Every object of a kind, in all namespaces.
    pub(crate) fn list(&self, kind: &str) -> Vec<Value> {
        self.state().all(kind)
    }

    pub(crate) fn start_operator(&self) {
        self.state().start_operator();
    }

    /// Its webhook configurations stay, so the requests that they match fail.
    pub(crate) fn kill_operator(&self) {
        self.state().kill_operator();
    }

    pub(crate) fn restart_operator(&self) {
        self.kill_operator();
        self.start_operator();
    }

    /// Kills the operator, and removes its webhook configurations.
    pub(crate) fn uninstall_operator(&self) {
        self.kill_operator();
        self.state().api.webhooks.are_registered = false;
    }

    /// The object of each of the operator's writes so far, in order.
    pub(crate) fn operator_writes(&self) -> Vec<Key> {
        let state = self.state();
        state.history.changes.iter().filter(|it| it.is_operators).map(|it| it.key.clone()).collect()
    }

    /// Has someone else's webhook change or refuse each new pod, in place of any such webhook before.
    pub(crate) fn set_pod_webhook(
        &self,
        answer: impl Fn(&mut Value) -> Result<(), String> + 'static,
    ) {
        self.write(|api| api.webhooks.for_pods = Some(Box::new(answer)));
    }

    /// Has the Job controller do nothing about the Jobs of these names, and catch up on all others.
    pub(crate) fn hide_from_job_controller(&self, jobs: &'static [&'static str]) {
        self.write(|api| api.hidden_jobs = jobs);
    }

    pub(super) fn admin(&self) -> Actor<'_> {
        self.user("admin")
    }

    /// One of `alice` (in the group `research`), `bob` (`research`, `interns`) and `carol` (`interns`).
    pub(crate) fn user(&self, name: &str) -> Actor<'_> {
        Actor { cluster: self, user: authenticate(name) }
    }

    pub(crate) fn service_account(&self, name: &str) -> Actor<'_> {
        self.user(&format!("system:serviceaccount:{NAMESPACE}:{name}"))
    }

    /// The service account of a pod, with the token that a kubelet would give to that pod.
    pub(crate) fn inside(&self, pod: &Object) -> Actor<'_> {
        let mut actor =
            self.service_account(pod.field("/spec/serviceAccountName").as_str().unwrap());
        let extra = json!({
            "authentication.kubernetes.io/pod-name": [pod.name()],
            "authentication.kubernetes.io/pod-uid": [pod.field("/metadata/uid")],
        });
        actor.user.extra = serde_json::from_value(extra).unwrap();
        actor
    }
}

impl Actor<'_> {
    pub(crate) fn name(&self) -> &str {
        self.user.username.as_deref().unwrap()
    }

    #[track_caller]
    pub(crate) fn create(&self, manifest: impl Into<Value>) -> Object {
        self.try_create(manifest).unwrap()
    }

    /// The error is the refusal of a hook.
    pub(crate) fn try_create(&self, manifest: impl Into<Value>) -> Result<Object, String> {
        let manifest = in_namespace(manifest.into());
        let stored = self.cluster.write(|api| api.create_as(&self.user, manifest))?;
        Ok(Object::new(self.cluster, key_of(&stored)))
    }

    /// Sends a JSON merge patch.
    #[track_caller]
    pub(crate) fn patch(&self, object: &Object, patch: Value) {
        self.update(fixture::with(object.get(), patch), None).unwrap();
    }

    pub(super) fn update(&self, new: Value, subresource: Option<&str>) -> Result<(), String> {
        self.cluster.write(|api| api.admit(&self.user, new, subresource).map(|it| api.store(it)))
    }
}

fn in_namespace(mut manifest: Value) -> Value {
    let (kind, key) = key_of(&manifest);
    if key.namespace.is_empty() && !CLUSTER_SCOPED.contains(&&*kind) {
        manifest["metadata"]["namespace"] = json!(NAMESPACE);
    }
    manifest
}
