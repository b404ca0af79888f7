//! Creates what `spark-submit` and a driver create, in their order and under their identities.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use sluice_crds::ClusterQueue;
use sluice_e2e::harness::{
    Actor, Cluster, Manifest, Object, cluster_queue, flavor, local_queue, plain_pod,
};

pub(crate) struct Application {
    pub(crate) driver: Object,
    uid: Value,
    name: String,
}

/// A ClusterQueue and LocalQueue `a`, in which only CPU is scarce.
pub(super) async fn create_queue(cluster: &Cluster, cpu: &str) -> Result<Object> {
    cluster.create(flavor("default").node_label("pool", "reserved")).await?;
    let queue = cluster.create(queue_of(cpu)).await?;
    cluster.create(local_queue("a", "a")).await?;
    Ok(queue)
}

pub(super) fn queue_of(cpu: &str) -> Manifest<ClusterQueue> {
    cluster_queue("a").cpu(cpu).quota("default", "memory", "1Ti")
}

/// A driver of 1 CPU that names no queue.
pub(crate) fn driver(name: &str) -> Manifest<Pod> {
    spark_pod(&format!("{name}-driver"), name, "driver", "1")
        .spec(json!({"volumes": [volume("spark-conf-volume-driver", &format!("spark-drv-{name}-conf-map"))]}))
}

pub(super) fn volume(name: &str, config_map: &str) -> Value {
    json!({"name": name, "configMap": {"name": config_map}})
}

fn spark_pod(name: &str, application: &str, role: &str, cpu: &str) -> Manifest<Pod> {
    let container = json!({
        "name": format!("spark-kubernetes-{role}"),
        "image": "spark:4",
        "args": [role],
        "resources": {"requests": {"cpu": cpu, "memory": "1408Mi"}, "limits": {"memory": "1408Mi"}},
    });
    plain_pod(name)
        .label("spark-role", role)
        .label("spark-app-name", application)
        .label("spark-app-selector", &format!("spark-{application}"))
        .spec(json!({"containers": [container]}))
}

impl Application {
    /// `properties` have spaces between them, and lack their `spark.`.
    pub(super) async fn submit(user: &Actor<'_>, name: &str, properties: &str) -> Result<Self> {
        let application = Self::begin(user, driver(name).queue("a")).await?;
        application.configure(user, properties).await?;
        Ok(application)
    }

    /// Creates the driver alone.
    pub(super) async fn begin(user: &Actor<'_>, driver: Manifest<Pod>) -> Result<Self> {
        Self::of(user.create(driver).await?).await
    }

    pub(crate) async fn of(driver: Object) -> Result<Self> {
        let name = driver.name().trim_end_matches("-driver").to_owned();
        Ok(Self { uid: driver.field("/metadata/uid").await?, driver, name })
    }

    pub(super) async fn configure(&self, user: &Actor<'_>, properties: &str) -> Result<Object> {
        user.create(self.configuration(properties)).await
    }

    pub(crate) fn configuration(&self, properties: &str) -> Value {
        let mut text = "#Java properties built from Kubernetes config map\nspark.kubernetes.container.image=spark\\:4\n".to_owned();
        text.extend(properties.split_whitespace().map(|it| format!("spark.{it}\n")));
        let name = format!("spark-drv-{}-conf-map", self.name);
        self.config_map(&name, json!({"spark.properties": text}))
    }

    pub(super) fn config_map(&self, name: &str, data: Value) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name, "ownerReferences": [self.reference()]},
            "immutable": true,
            "data": data,
        })
    }

    pub(crate) fn executor(&self, id: u32, cpu: &str) -> Manifest<Pod> {
        spark_pod(&format!("{}-exec-{id}", self.name), &self.name, "executor", cpu)
            .label("spark-exec-id", &id.to_string())
            .merge(json!({"metadata": {"ownerReferences": [self.reference()]}}))
    }

    /// Waits until the driver runs, and returns the identity that it then has.
    pub(super) async fn started<'a>(&self, cluster: &'a Cluster) -> Result<Actor<'a>> {
        wait_until_running(&self.driver).await?;
        cluster.inside(&self.driver).await
    }

    fn reference(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "Pod", "name": self.driver.name(), "uid": self.uid, "controller": true})
    }
}

pub(super) async fn wait_until_running(pod: &Object) -> Result<()> {
    pod.wait_for_field("/status/phase", "Running").await
}
