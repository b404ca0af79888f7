//! Submitting, resizing and deleting one piece of work, as a user who tries until it is done.

use anyhow::Result;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, ListParams};
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::eventually;
use sluice_e2e::harness::*;
use sluice_e2e::nodes::STOP_AFTER;

use super::webhooks::SIDECAR;
use crate::spark::submit::{Application, driver};

/// The label by which the pods of a unit are found once they have no owner.
const UNIT: &str = "example.com/unit";
const GRACE_SECONDS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Job,
    ElasticJob,
    Pod,
    PodGroup,
    StatefulSet,
    Deployment,
    Spark,
    JobSet,
    LeaderWorkerSet,
}

impl Kind {
    pub(super) const ALL: [Self; 9] = [
        Self::Job,
        Self::ElasticJob,
        Self::Pod,
        Self::PodGroup,
        Self::StatefulSet,
        Self::Deployment,
        Self::Spark,
        Self::JobSet,
        Self::LeaderWorkerSet,
    ];

    /// Growth within a full rack would wait for a reason that the observer cannot tell.
    pub(super) fn can_grow(self) -> bool {
        matches!(self, Self::ElasticJob | Self::StatefulSet | Self::Spark)
    }

    /// The stand-ins for the controllers of the others delete their orphans.
    pub(super) fn can_leave_orphans(self) -> bool {
        !matches!(self, Self::JobSet | Self::LeaderWorkerSet)
    }
}

#[derive(Clone)]
pub(super) struct Order {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) queue: &'static str,
    pub(super) priority: &'static str,
    pub(super) pods: u32,
    pub(super) cpu: &'static str,
    pub(super) memory: &'static str,
    /// Whether its pods ask the injector for a sidecar.
    pub(super) is_meshed: bool,
    /// For how long a deleted pod goes on running, which may be past its grace period.
    pub(super) stops_after: &'static str,
    /// For how long each pod runs, if it is of a kind that ends.
    pub(super) seconds: u32,
    /// A Job that never ends, a Parallel StatefulSet, or Spark with dynamic allocation.
    pub(super) is_variant: bool,
    pub(super) wants_one_rack: bool,
}

pub(super) struct Unit {
    pub(super) order: Order,
    objects: Vec<Object>,
    /// With the numbers of the executors that its driver has yet to create.
    spark: Option<(Application, Vec<u32>)>,
}

impl Order {
    fn queued<K: RunsPods>(&self, manifest: Manifest<K>) -> Manifest<K> {
        self.with_habits(manifest).queue(self.queue).label(keys::PRIORITY_CLASS, self.priority)
    }

    fn with_habits<K: RunsPods>(&self, manifest: Manifest<K>) -> Manifest<K> {
        let manifest = match self.wants_one_rack {
            true => manifest.pod_annotation(keys::POD_SET_REQUIRED_TOPOLOGY, RACK),
            false => manifest,
        };
        manifest
            .pod_label(UNIT, &self.name)
            .pod_annotation(SIDECAR, &self.is_meshed.to_string())
            .pod_annotation(STOP_AFTER, self.stops_after)
            .pod_spec(json!({"terminationGracePeriodSeconds": GRACE_SECONDS}))
    }

    fn sized<K: RunsPods>(&self, manifest: Manifest<K>) -> Manifest<K> {
        self.queued(manifest).cpu(self.cpu).request("memory", self.memory)
    }

    fn finite<K: RunsPods>(&self, manifest: Manifest<K>) -> Manifest<K> {
        self.sized(manifest).run_for(&format!("{}s", self.seconds))
    }

    fn manifests(&self) -> Vec<Value> {
        let Self { name, pods, .. } = self;
        let manifest = match self.kind {
            Kind::Job => {
                let counts = json!({"parallelism": pods, "completions": pods + 1});
                let job = plain_job(name).spec(counts);
                if self.is_variant { self.sized(job) } else { self.finite(job) }.into()
            }
            Kind::ElasticJob => {
                let job = self.sized(plain_job(name)).annotation(keys::ELASTIC_JOB, "true");
                job.run_for("3s").spec(json!({"parallelism": pods, "completions": 6})).into()
            }
            Kind::Pod => self.finite(plain_pod(name)).into(),
            Kind::PodGroup => {
                let member = |it| self.finite(plain_pod(&format!("{name}-{it}")));
                return (0..=*pods).map(|it| member(it).group(name, pods + 1).into()).collect();
            }
            Kind::StatefulSet => {
                let policy = if self.is_variant { "Parallel" } else { "OrderedReady" };
                self.sized(plain_stateful_set(name))
                    .policy(policy)
                    .spec(json!({"replicas": pods}))
                    .into()
            }
            Kind::Deployment => {
                self.sized(plain_deployment(name)).spec(json!({"replicas": pods})).into()
            }
            // The stand-in never fails a JobSet, so its Job must outlast the pods that nodes lose.
            Kind::JobSet => StandIn::JobSet.like(
                self.sized(plain_job(name))
                    .spec(json!({"parallelism": pods, "completions": pods, "backoffLimit": 1000})),
            ),
            Kind::LeaderWorkerSet => StandIn::LeaderWorkerSet.like(
                self.sized(plain_job(name)).spec(json!({"parallelism": pods, "completions": pods})),
            ),
            Kind::Spark => {
                self.queued(driver(name)).run_for(&format!("{}s", 2 * self.seconds)).into()
            }
        };
        vec![manifest]
    }

    fn spark_properties(&self) -> String {
        match self.is_variant {
            true => "dynamicAllocation.enabled=true dynamicAllocation.minExecutors=1".to_owned(),
            false => format!("executor.instances={}", self.pods),
        }
    }
}

impl Unit {
    pub(super) async fn submit(cluster: &Cluster, user: &Actor<'_>, order: &Order) -> Result<Self> {
        let mut unit = Self { order: order.clone(), objects: Vec::new(), spark: None };
        for manifest in order.manifests() {
            unit.objects.push(create(cluster, user, &manifest).await?);
        }
        if order.kind == Kind::Spark {
            let read = async || Application::of(unit.objects[0].clone()).await;
            let application = eventually("the driver to be read", read).await?;
            create(cluster, user, &application.configuration(&order.spark_properties())).await?;
            unit.spark = Some((application, (1..=order.pods).collect()));
        }
        Ok(unit)
    }

    /// Says whether it is of a kind that can be resized.
    pub(super) async fn resize(&self, size: u32) -> Result<bool> {
        let spec = match self.order.kind {
            Kind::StatefulSet | Kind::Deployment => json!({"replicas": size}),
            Kind::LeaderWorkerSet => json!({"replicas": size.min(2)}),
            Kind::ElasticJob => json!({"parallelism": size.max(1)}),
            _ => return Ok(false),
        };
        let object = &self.objects[0];
        let patch = async || object.patch(json!({"spec": spec})).await;
        eventually(&format!("{object} to be resized"), patch).await.map(|()| true)
    }

    /// Does what a driver does once it runs, and returns how many it created. Like a driver, it
    /// leaves what fails for the next time.
    pub(super) async fn create_executors(&mut self, user: &Actor<'_>) -> usize {
        let Some((application, missing)) = self.spark.as_mut().filter(|it| !it.1.is_empty()) else {
            return 0;
        };
        let before = missing.len();
        while let Some(&id) = missing.last() {
            if !application.driver.field("/status/phase").await.is_ok_and(|it| it == "Running") {
                break;
            }
            match user.create(self.order.with_habits(application.executor(id, "1"))).await {
                Err(error) if !has_code(&error, 409) => break,
                _ => missing.pop(),
            };
        }
        before - missing.len()
    }

    pub(super) async fn delete(self) -> Result<()> {
        self.delete_with(Object::delete).await
    }

    pub(super) async fn orphan(self) -> Result<Orphans> {
        self.delete_with(Object::orphan).await?;
        Ok(Orphans(ListParams::default().labels(&format!("{UNIT}={}", self.order.name))))
    }

    async fn delete_with(&self, delete: impl AsyncFn(&Object) -> Result<()>) -> Result<()> {
        for object in &self.objects {
            eventually(&format!("{object} to be deleted"), async || match delete(object).await {
                Err(error) if has_code(&error, 404) => Ok(()),
                outcome => outcome,
            })
            .await?;
        }
        Ok(())
    }
}

/// What a unit has left behind.
pub(super) struct Orphans(ListParams);

impl Orphans {
    pub(super) async fn delete(self, cluster: &Cluster) -> Result<()> {
        let params = DeleteParams::background();
        eventually("orphans to be deleted", async || {
            let sets = Api::<ReplicaSet>::default_namespaced(cluster.client());
            sets.delete_collection(&params, &self.0).await?;
            let pods = Api::<Pod>::default_namespaced(cluster.client());
            Ok(pods.delete_collection(&params, &self.0).await.map(drop)?)
        })
        .await
    }
}

/// An attempt that seemed to fail may have been stored.
async fn create(cluster: &Cluster, user: &Actor<'_>, manifest: &Value) -> Result<Object> {
    let name = &manifest["metadata"]["name"];
    eventually(&format!("{name} to be created"), async || {
        match user.create(manifest.clone()).await {
            Err(error) if has_code(&error, 409) => cluster.object_of(manifest).await,
            outcome => outcome,
        }
    })
    .await
}
