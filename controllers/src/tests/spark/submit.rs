//! Creates what `spark-submit` and a driver create, in their order and under their identities.

use crate::tests::harness::*;

pub(crate) struct Application {
    pub(crate) driver: Object,
    uid: Value,
    name: String,
}

/// A ClusterQueue and LocalQueue `a`, in which only CPU is scarce.
pub(super) fn create_queue(cluster: &Cluster, cpu: &str) -> Object {
    cluster.create(flavor("default").node_label("pool", "reserved"));
    let queue = cluster.create(queue_of(cpu));
    cluster.create(local_queue("a", "a"));
    queue
}

pub(super) fn queue_of(cpu: &str) -> Manifest {
    cluster_queue("a").cpu(cpu).quota("default", "memory", "1Ti")
}

/// A driver of 1 CPU that names no queue.
pub(crate) fn driver(name: &str) -> Manifest {
    spark_pod(&format!("{name}-driver"), name, "driver", "1").spec(json!({"volumes": [volume("spark-conf-volume-driver", &format!("spark-drv-{name}-conf-map"))]}))
}

fn volume(name: &str, config_map: &str) -> Value {
    json!({"name": name, "configMap": {"name": config_map}})
}

fn spark_pod(name: &str, application: &str, role: &str, cpu: &str) -> Manifest {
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
    /// `properties` have spaces between them, and lack their `spark.`. Both objects are created at once,
    /// since the operator in memory does not read a missing ConfigMap again.
    pub(super) fn submit(user: &Actor<'_>, name: &str, properties: &str) -> Self {
        user.cluster.at_once(|| {
            let application = Self::of(user.create(driver(name).queue("a")));
            user.create(application.configuration(properties));
            application
        })
    }

    pub(crate) fn of(driver: Object) -> Self {
        let name = driver.name().trim_end_matches("-driver").to_owned();
        Self { uid: driver.field("/metadata/uid"), driver, name }
    }

    pub(crate) fn configuration(&self, properties: &str) -> Value {
        let mut text = "#Java properties built from Kubernetes config map\nspark.kubernetes.container.image=spark\\:4\n".to_owned();
        text.extend(properties.split_whitespace().map(|it| format!("spark.{it}\n")));
        let name = format!("spark-drv-{}-conf-map", self.name);
        self.config_map(&name, json!({"spark.properties": text}))
    }

    fn config_map(&self, name: &str, data: Value) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name, "ownerReferences": [self.reference()]},
            "immutable": true,
            "data": data,
        })
    }

    pub(crate) fn executor(&self, id: u32, cpu: &str) -> Manifest {
        spark_pod(&format!("{}-exec-{id}", self.name), &self.name, "executor", cpu)
            .label("spark-exec-id", &id.to_string())
            .merge(json!({"metadata": {"ownerReferences": [self.reference()]}}))
    }

    /// Waits until the driver runs, and returns the identity that it then has.
    pub(super) fn started<'a>(&self, cluster: &'a Cluster) -> Actor<'a> {
        wait_until_running(&self.driver);
        cluster.inside(&self.driver)
    }

    fn reference(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "Pod", "name": self.driver.name(), "uid": self.uid, "controller": true})
    }
}

pub(super) fn wait_until_running(pod: &Object) {
    pod.wait_for_field("/status/phase", "Running")
}
