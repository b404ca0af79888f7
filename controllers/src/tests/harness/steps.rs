//! Steps and assertions that tests of several topics share.

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::Namespace;
use serde_json::{Value, json};
use sluice_crds::{ResourceFlavor, keys};

use super::{Cluster, Object, cluster_queue, flavor, local_queue};
use crate::prepare::items;

impl Cluster {
    /// Creates the flavor `default` if it is missing, and a ClusterQueue with that much `cpu` of it
    /// and a LocalQueue, both called `name`. Returns the ClusterQueue.
    pub(crate) fn create_queue(&self, name: &str, cpu: &str) -> Object {
        if !self.object::<ResourceFlavor>("default").exists() {
            self.create(flavor("default"));
        }
        let queue = self.create(cluster_queue(name).cpu(cpu));
        self.create(local_queue(name, name));
        queue
    }

    /// Creates the objects of a file in `config/samples`, or of all files in a folder there.
    pub(crate) fn apply_sample(&self, name: &str) {
        let path = workspace_path("config/samples").join(name);
        let mut files = fs::read_dir(&path)
            .map_or(vec![path], |all| all.map(|it| it.unwrap().path()).collect());
        files.sort();
        for text in files.iter().map(|file| fs::read_to_string(file).unwrap()) {
            for manifest in serde_saphyr::from_multiple::<Value>(&text).unwrap() {
                self.create(manifest);
            }
        }
    }

    /// Null removes the label.
    pub(crate) fn label_namespace(&self, name: &str, key: &str, value: impl Into<Value>) {
        self.object::<Namespace>(name).patch(json!({"metadata": {"labels": {key: value.into()}}}));
    }

    /// Gives each new pod a sidecar with the requests, such as `{"cpu": "100m"}`, that are returned for
    /// its name. Null adds none.
    pub(crate) fn inject_sidecars(&self, requests: impl Fn(&str) -> Value + 'static) {
        self.set_pod_webhook(move |pod| {
            add_sidecar(pod, requests(pod["metadata"]["name"].as_str().unwrap()));
            Ok(())
        });
    }
}

pub(crate) fn workspace_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub(crate) fn add_sidecar(pod: &mut Value, requests: Value) {
    if !requests.is_null() {
        let sidecar =
            json!({"name": "sidecar", "image": "proxy", "resources": {"requests": requests}});
        pod["spec"]["containers"] = json!([items(&pod["spec"]["containers"]), &[sidecar]].concat());
    }
}

#[track_caller]
pub(crate) fn set_queue(owner: &Object, queue: &str) {
    try_set_queue(owner, queue).unwrap();
}

pub(crate) fn try_set_queue(owner: &Object, queue: &str) -> Result<(), String> {
    owner.try_patch(json!({"metadata": {"labels": {keys::QUEUE_NAME: queue}}}))
}

#[track_caller]
pub(crate) fn assert_refused<T: Debug>(outcome: Result<T, String>, fragment: &str) {
    assert_contains(outcome.expect_err(fragment), fragment);
}

#[track_caller]
pub(crate) fn assert_contains(text: impl ToString, fragment: &str) {
    let text = text.to_string();
    assert!(text.contains(fragment), "{fragment:?} is not in {text:?}");
}
