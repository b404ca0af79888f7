//! What Sluice manages: the same for every kind.

use super::*;
use crate::tests::harness::*;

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

fn check_rule(cluster: &Cluster, rows: &[(Place, Option<&str>, Outcome)]) {
    cluster.create_queue("team", "0");
    for &(place, queue, outcome) in rows {
        let namespace = cluster.new_namespace();
        if matches!(place, Place::Exempt) {
            cluster.label_namespace(&namespace, "exempt", "yes");
        }
        if !matches!(place, Place::Selected) {
            let default = cluster.create(local_queue("default", "team").namespace(&namespace));
            default.wait_for_condition("Active", "True");
        }
        let owners = one_of_each(&namespace, "it", queue).map(|it| cluster.create(it));
        let pods = cluster.pods_in(&namespace, "");
        let wanted = match outcome {
            Outcome::Untouched => {
                let pods = pods.wait_for([Running; 4]);
                for object in owners.iter().chain(&pods) {
                    let object: Value = object.get();
                    let marks = object.to_string().matches("kueue.x-k8s.io").count();
                    let named = object.pointer(&label(keys::QUEUE_NAME)).and_then(Value::as_str);
                    assert!(named.is_none() || named == queue, "{object}");
                    assert_eq!(marks, usize::from(named.is_some()), "{object}");
                }
                Vec::new()
            }
            Outcome::WaitsIn(queue) => {
                // A suspended Job has no pod.
                pods.wait_for([Gated; 3]);
                vec![queue; 4]
            }
        };
        let mut workloads = cluster.list("Workload");
        workloads.retain(|it| it["metadata"]["namespace"] == namespace);
        let queues =
            workloads.iter().map(|it| it["spec"]["queueName"].as_str().unwrap_or_default());
        assert_eq!(Vec::from_iter(queues), wanted, "{namespace}");
    }
}

#[test]
fn one_namespace_rule_holds_for_every_kind() {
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
        every_kind_and(&config).checking_conditions().run(|cluster| check_rule(cluster, &rows));
    }
}
