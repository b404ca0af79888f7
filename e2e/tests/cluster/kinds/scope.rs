//! What Sluice manages: the same for every kind, whether the operator is up or down.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{
    local_queue, plain_deployment, plain_job, plain_pod, plain_stateful_set,
};

use super::*;

/// One object of each kind, called `NAME-KIND`, with a pod of 1 CPU.
fn one_of_each(namespace: &str, name: &str, queue: Option<&str>) -> [Value; 4] {
    let mut manifests: [Value; 4] = [
        plain_job(&format!("{name}-job")).cpu("1").into(),
        plain_pod(&format!("{name}-pod")).cpu("1").into(),
        plain_stateful_set(&format!("{name}-set")).cpu("1").into(),
        plain_deployment(&format!("{name}-web")).cpu("1").into(),
    ];
    for manifest in &mut manifests {
        manifest["metadata"]["namespace"] = namespace.into();
        if let Some(queue) = queue {
            manifest["metadata"]["labels"] = json!({keys::QUEUE_NAME: queue});
        }
    }
    manifests
}

async fn create_all(cluster: &Cluster, manifests: [Value; 4]) -> Result<Vec<Object>> {
    try_join_all(manifests.map(|manifest| cluster.create(manifest))).await
}

#[derive(Clone, Copy)]
enum Place {
    Selected,
    BesideDefaultQueue,
    /// Outside the selector, although it has a `default` LocalQueue.
    Exempt,
}

#[derive(Clone, Copy)]
enum Outcome {
    Untouched,
    WaitsIn(&'static str),
}

async fn check_rule(cluster: &Cluster, rows: &[(Place, Option<&str>, Outcome)]) -> Result<()> {
    cluster.create_queue("team", "0").await?;
    try_join_all(rows.iter().map(async |&(place, queue, outcome)| {
        let namespace = cluster.new_namespace().await?;
        if matches!(place, Place::Exempt) {
            kubectl(cluster, &format!("label namespace {namespace} exempt=yes")).await?;
        }
        if !matches!(place, Place::Selected) {
            let default =
                cluster.create(local_queue("default", "team").namespace(&namespace)).await?;
            default.wait_for_condition("Active", "True").await?;
        }
        let owners = create_all(cluster, one_of_each(&namespace, "it", queue)).await?;
        let pods = cluster.pods_in(&namespace, "");
        let wanted = match outcome {
            Outcome::Untouched => {
                let pods = pods.wait_for([Running; 4]).await?;
                for object in owners.iter().chain(&pods) {
                    let mut object: Value = object.get().await?;
                    object["metadata"]["managedFields"].take();
                    let marks = object.to_string().matches("kueue.x-k8s.io").count();
                    let named = object.pointer(&label(keys::QUEUE_NAME)).and_then(Value::as_str);
                    assert!(named.is_none() || named == queue, "{object}");
                    assert_eq!(marks, usize::from(named.is_some()), "{object}");
                }
                String::new()
            }
            Outcome::WaitsIn(queue) => {
                // A suspended Job has no pod.
                pods.wait_for([Gated; 3]).await?;
                format!("[{queue}]").repeat(4)
            }
        };
        let names = "-o=go-template={{range .items}}[{{or .spec.queueName \"\"}}]{{end}}";
        eventually(&format!("the Workloads of {namespace} to be in {wanted}"), async || {
            let found =
                cluster.kubectl().run(&["get", "workloads", "-n", &namespace, names]).await?;
            ensure!(found == wanted, "they are in {found}");
            Ok(())
        })
        .await
    }))
    .await
    .map(drop)
}

#[test]
fn one_namespace_rule_holds_for_every_kind() -> Result<()> {
    use Outcome::*;
    use Place::*;
    for (manage_unlabelled, unlabelled) in [(false, Untouched), (true, WaitsIn(""))] {
        let config = format!(
            "
manageJobsWithoutQueueName: {manage_unlabelled}
managedJobsNamespaceSelector:
  matchExpressions:
    - {{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, kueue-system]}}
    - {{key: exempt, operator: DoesNotExist}}
"
        );
        let rows = [
            (Selected, Some("named"), WaitsIn("named")),
            (Selected, None, unlabelled),
            (BesideDefaultQueue, None, WaitsIn("default")),
            (Exempt, Some("named"), Untouched),
            (Exempt, None, Untouched),
        ];
        every_kind_and(&config).run(async |cluster| check_rule(cluster, &rows).await)?;
    }
    Ok(())
}

#[test]
fn without_the_operator_unqueued_work_of_every_kind_runs_and_queued_work_cannot_start() -> Result<()>
{
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "4").await?;
        let (namespace, recording) = (cluster.namespace(), cluster.record().await?);
        create_all(cluster, one_of_each(namespace, "queued", Some("team"))).await?;
        cluster.pods("queued").wait_for([Running; 4]).await?;
        let waiting = cluster.create(plain_pod("waiting").queue("team").cpu("1")).await?;
        cluster.kill_operator().await;

        for manifest in one_of_each(namespace, "new", Some("team")) {
            assert_refused(cluster.create(manifest).await, "failed calling webhook");
        }
        let lifted = waiting.patch(json!({"spec": {"schedulingGates": null}})).await;
        assert_refused(lifted, "failed calling webhook");
        kubectl(cluster, "scale sts/queued-set deploy/queued-web --replicas=2").await?;

        let plain = create_all(cluster, one_of_each(namespace, "plain", None)).await?;
        plain[2].patch(json!({"spec": {"replicas": 3}})).await?;
        cluster.pods("plain").wait_for([Running; 6]).await?;
        assert_eq!(recording.created("queued").await?.len(), 4);

        cluster.start_operator().await?;
        plain[2].patch(json!({"spec": {"replicas": 4}})).await?;
        cluster.pods("plain").wait_for([Running; 7]).await?;
        cluster.pods("queued").wait_for([Running, Running, Running, Running, Gated, Gated]).await?;
        queue.wait_for_field("/status/pendingWorkloads", 3).await?;
        recording.ensure_always_covered().await
    })
}
