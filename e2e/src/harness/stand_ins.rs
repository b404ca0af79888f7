//! Kinds from CRDs, with stand-ins for their CRDs and for their controllers.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams,
};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::{Cluster, Object};
use crate::eventually;

/// On all that a stand-in makes: the UID of the job that pays for it, then `/` and the index of its group if it has one.
pub(super) const MADE_FOR: &str = "example.com/made-for";
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StandIn {
    JobSet,
    RayJob,
    /// Only what a RayJob makes.
    RayCluster,
    PyTorchJob,
    LeaderWorkerSet,
    /// Needs [`StandIn::job_kind`].
    Render,
    /// No job: the test answers it, as an autoscaler would.
    ProvisioningRequest,
}

impl StandIn {
    pub fn resource(self) -> ApiResource {
        let (group, version) = match self {
            Self::JobSet => ("jobset.x-k8s.io", "v1alpha2"),
            Self::RayJob | Self::RayCluster => ("ray.io", "v1"),
            Self::PyTorchJob => ("kubeflow.org", "v1"),
            Self::LeaderWorkerSet => ("leaderworkerset.x-k8s.io", "v1"),
            Self::Render => ("example.com", "v1"),
            Self::ProvisioningRequest => ("autoscaling.x-k8s.io", "v1"),
        };
        ApiResource::from_gvk(&kube::core::GroupVersionKind::gvk(
            group,
            version,
            &format!("{self:?}"),
        ))
    }

    /// Keeps unknown fields.
    pub fn crd(self) -> Value {
        let ApiResource { group, version, kind, plural, .. } = self.resource();
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({"name": version, "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "names": {"kind": kind, "plural": plural}, "scope": "Namespaced", "versions": [version]},
        })
    }

    /// What has a Render queued.
    pub fn job_kind() -> Value {
        let spec = json!({
            "version": "v1",
            "suspend": {"path": "/spec/paused"},
            "podSets": [{"each": "/spec/stages", "name": "item.name", "count": "item.workers", "template": "/pod"}],
            "active": "object.?status.phase.orValue('') == 'Running'",
        });
        json!({"apiVersion": "sluice.dev/v1alpha1", "kind": "JobKind", "metadata": {"name": "renders.example.com"}, "spec": spec})
    }

    /// What lets the operator queue a Render.
    pub fn rights() -> Value {
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": "renders", "labels": {"sluice.dev/aggregate-to-manager": "true"}},
            "rules": [{"apiGroups": ["example.com"], "resources": ["renders"], "verbs": ["get", "list", "watch", "patch"]}],
        })
    }

    /// An object of this kind with the metadata of a Job, and as many pods from its template as that runs at once.
    pub fn like(self, job: impl Into<Value>) -> Value {
        let job = job.into();
        let (pod, count) =
            (&job["spec"]["template"], job["spec"]["parallelism"].as_u64().unwrap_or(1));
        let cluster = json!({"headGroupSpec": {"template": pod}, "workerGroupSpecs": [{"groupName": "workers", "replicas": count - 1, "template": pod}]});
        let spec = match self {
            Self::JobSet => {
                json!({"replicatedJobs": [{"name": "workers", "template": {"spec": job["spec"]}}]})
            }
            Self::RayJob => {
                json!({"submissionMode": "HTTPMode", "shutdownAfterJobFinishes": true, "rayClusterSpec": cluster})
            }
            Self::RayCluster => cluster,
            Self::PyTorchJob => {
                json!({"pytorchReplicaSpecs": {"Worker": {"replicas": count, "template": pod}}})
            }
            Self::LeaderWorkerSet => {
                json!({"replicas": 1, "leaderWorkerTemplate": {"size": count, "workerTemplate": pod}})
            }
            Self::ProvisioningRequest => json!({}),
            Self::Render => json!({"stages": [{"name": "draw", "workers": count, "pod": pod}]}),
        };
        let ApiResource { api_version, kind, .. } = self.resource();
        json!({"apiVersion": api_version, "kind": kind, "metadata": job["metadata"], "spec": spec})
    }

    fn child_kind(self) -> ApiResource {
        match self {
            Self::JobSet => ApiResource::erase::<k8s_openapi::api::batch::v1::Job>(&()),
            Self::RayJob => Self::RayCluster.resource(),
            _ => ApiResource::erase::<k8s_openapi::api::core::v1::Pod>(&()),
        }
    }

    /// The children that the job should have now, each with a name and a `spec`.
    fn children(self, job: &DynamicObject) -> Vec<Value> {
        let (name, spec) = (job.name_any(), &job.data["spec"]);
        let made_for = job.annotations().get(MADE_FOR).cloned().or(job.uid()).unwrap_or_default();
        let child = |mut object: Value, name: String, made_for: &str| {
            json_patch::merge(
                &mut object,
                &json!({"metadata": {"name": name, "annotations": {MADE_FOR: made_for}}}),
            );
            object
        };
        let pods =
            |template: &Value, role: &str, count: &Value, made_for: &str| {
                let indexes = 0..count.as_u64().unwrap_or(1);
                Vec::from_iter(indexes.map(|index| {
                    child(template.clone(), format!("{name}-{role}-{index}"), made_for)
                }))
            };
        let is_held = [&spec["suspend"], &spec["runPolicy"]["suspend"], &spec["paused"]]
            .contains(&&json!(true));
        let (worker, stage, workers) = (
            &spec["pytorchReplicaSpecs"]["Worker"],
            &spec["stages"][0],
            &spec["workerGroupSpecs"][0],
        );
        let labelled = |spec: Value| {
            child(
                json!({"metadata": {"labels": job.labels()}, "spec": spec}),
                format!("{name}-child"),
                &made_for,
            )
        };
        match self {
            Self::ProvisioningRequest => Vec::new(),
            _ if is_held || job.metadata.deletion_timestamp.is_some() => Vec::new(),
            Self::JobSet => {
                let mut spec = spec["replicatedJobs"][0]["template"]["spec"].clone();
                spec["template"]["metadata"]["annotations"][MADE_FOR] = json!(made_for);
                vec![labelled(spec)]
            }
            Self::RayJob => vec![labelled(spec["rayClusterSpec"].clone())],
            Self::RayCluster => [
                pods(&spec["headGroupSpec"]["template"], "head", &json!(1), &made_for),
                pods(&workers["template"], "worker", &workers["replicas"], &made_for),
            ]
            .concat(),
            Self::PyTorchJob => pods(&worker["template"], "worker", &worker["replicas"], &made_for),
            Self::Render => pods(&stage["pod"], "draw", &stage["workers"], &made_for),
            Self::LeaderWorkerSet => {
                let group = |index: u64| {
                    let (templates, index) = (&spec["leaderWorkerTemplate"], index.to_string());
                    let mut template = templates["workerTemplate"].clone();
                    let labels = json!({"leaderworkerset.sigs.k8s.io/name": name, "leaderworkerset.sigs.k8s.io/group-index": index});
                    json_patch::merge(&mut template, &json!({"metadata": {"labels": labels}}));
                    pods(&template, &index, &templates["size"], &format!("{made_for}/{index}"))
                };
                (0..spec["replicas"].as_u64().unwrap_or(1)).flat_map(group).collect()
            }
        }
    }

    fn status(self, is_active: bool) -> Value {
        let word = |active, stopped| if is_active { active } else { stopped };
        match self {
            Self::JobSet => {
                json!({"replicatedJobsStatus": [{"name": "workers", "active": u8::from(is_active)}]})
            }
            Self::RayJob => json!({"jobDeploymentStatus": word("Running", "Suspended")}),
            Self::RayCluster => json!({"state": word("ready", "suspended")}),
            Self::PyTorchJob => {
                json!({"replicaStatuses": {"Worker": {"active": u8::from(is_active)}}})
            }
            Self::LeaderWorkerSet => json!({"replicas": 0}),
            Self::ProvisioningRequest => json!({}),
            Self::Render => json!({"phase": word("Running", "Paused")}),
        }
    }

    /// A job says that it is active before it makes a child, and until the last has gone.
    async fn reconcile(self, client: &Client) -> Result<()> {
        let api = |kind| Api::<DynamicObject>::default_namespaced_with(client.clone(), &kind);
        let (jobs, children, all) =
            (api(self.resource()), api(self.child_kind()), ListParams::default());
        let mut stored = children.list(&all).await?.items;
        stored.retain(|it| {
            it.owner_references().first().is_some_and(|owner| owner.kind == self.resource().kind)
        });
        let mut surplus = Vec::new();
        for job in jobs.list(&all).await? {
            let own: Vec<_> = stored
                .extract_if(.., |it| job.uid().as_ref() == Some(&it.owner_references()[0].uid))
                .collect();
            let wanted = self.children(&job);
            let status = self.status(!own.is_empty() || !wanted.is_empty());
            if job.data["status"] != status {
                let patch = json!({"metadata": {"resourceVersion": job.resource_version()}, "status": status});
                if jobs
                    .patch_status(&job.name_any(), &PatchParams::default(), &Patch::Merge(patch))
                    .await
                    .is_err()
                {
                    continue;
                }
            }
            let is_named = |wanted: &Value, child: &DynamicObject| {
                wanted["metadata"]["name"] == child.name_any()
            };
            for child in wanted.iter().filter(|it| !own.iter().any(|child| is_named(it, child))) {
                let mut child: DynamicObject = serde_json::from_value(child.clone())?;
                child.types = DynamicObject::new("", &self.child_kind()).types;
                child.metadata.owner_references =
                    kube::Resource::controller_owner_ref(&job, &self.resource()).map(|it| vec![it]);
                children.create(&PostParams::default(), &child).await.ok();
            }
            let is_spent = |it: &DynamicObject| {
                it.data["spec"]["suspend"] == true || it.data["status"]["phase"] == "Failed"
            };
            surplus.extend(
                own.into_iter().filter(|child| {
                    is_spent(child) || !wanted.iter().any(|it| is_named(it, child))
                }),
            );
        }
        // The garbage collector takes up to half a minute to learn of a kind, so the orphans are deleted here.
        for child in
            surplus.into_iter().chain(stored).filter(|it| it.metadata.deletion_timestamp.is_none())
        {
            let params = if self == Self::JobSet {
                DeleteParams::foreground()
            } else {
                DeleteParams::background()
            };
            children.delete(&child.name_any(), &params).await.ok();
        }
        Ok(())
    }
}

impl Cluster {
    /// Creates the kind's CRD, and waits until it is served.
    pub async fn install(&self, kind: StandIn) -> Result<Object> {
        let crd = self.create(kind.crd()).await?;
        let api = Api::<DynamicObject>::all_with(self.client(), &kind.resource());
        eventually("the CRD to be served", async || {
            self.object_of(&kind.like(json!({"metadata": {"name": "any"}}))).await?;
            Ok(api.list(&ListParams::default()).await.map(drop)?)
        })
        .await?;
        Ok(crd)
    }

    /// Runs `body` while the kinds are installed and have controllers. Their objects go with their CRDs afterwards.
    pub async fn with_stand_ins(
        &self,
        kinds: &[StandIn],
        body: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let crds = try_join_all(kinds.iter().map(|kind| self.install(*kind))).await?;
        let controllers = async {
            loop {
                for kind in kinds {
                    // The API server may be down. A controller tries again.
                    kind.reconcile(&self.client()).await.ok();
                }
                tokio::time::sleep(PAUSE).await;
            }
        };
        tokio::select! {
            outcome = body => outcome?,
            () = controllers => {}
        }
        try_join_all(
            crds.iter().map(async |crd| crd.delete().await.and(crd.wait_until_gone().await)),
        )
        .await?;
        // What the objects controlled would wait for ever for the garbage collector to look its owners up.
        let kinds = "jobs.batch,pods,workloads";
        self.kubectl().run(&["delete", kinds, "--all", "--wait=false"]).await.map(drop)
    }
}
