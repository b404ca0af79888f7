//! The CRDs by themselves. The sandbox installs them with a plain `kubectl apply`, and no operator
//! runs, so whatever is refused here is refused by a schema or a CEL rule.

mod objects;
mod rules;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sluice_crds::{
    AdmissionCheck, ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology, Workload,
    WorkloadPriorityClass,
};
use sluice_e2e::eventually;
use sluice_e2e::harness::without_operator;

use objects::{NAME, own_fields, store, store_all};

/// The words of each line of a table.
fn cells(table: &str) -> Vec<String> {
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    table.lines().map(words).collect()
}

#[test]
fn each_rule_refuses_with_the_path_of_the_field() -> Result<()> {
    without_operator(async |cluster| rules::check(&cluster.client()).await)
}

#[test]
fn every_field_survives_storage_and_decoding() -> Result<()> {
    fn through<K: DeserializeOwned + Serialize>(object: &Value) -> Result<Value> {
        Ok(json!(K::deserialize(object)?))
    }

    without_operator(async |cluster| {
        for (given, stored) in store_all(&cluster.client()).await? {
            assert_eq!(own_fields(&stored), own_fields(&given));
            let decoded = match given["kind"].as_str().unwrap_or_default() {
                "AdmissionCheck" => through::<AdmissionCheck>(&stored)?,
                "ClusterQueue" => through::<ClusterQueue>(&stored)?,
                "Cohort" => through::<Cohort>(&stored)?,
                "LocalQueue" => through::<LocalQueue>(&stored)?,
                "MultiKueueCluster" => through::<sluice_crds::MultiKueueCluster>(&stored)?,
                "MultiKueueConfig" => through::<sluice_crds::MultiKueueConfig>(&stored)?,
                "ResourceFlavor" => through::<ResourceFlavor>(&stored)?,
                "Topology" => through::<Topology>(&stored)?,
                "Workload" => through::<Workload>(&stored)?,
                "WorkloadPriorityClass" => through::<WorkloadPriorityClass>(&stored)?,
                _ => continue,
            };
            assert_eq!(decoded, stored);
        }
        Ok(())
    })
}

#[test]
fn absent_fields_get_their_defaults() -> Result<()> {
    without_operator(async |cluster| {
        let client = cluster.client();
        let cases = [
            ("ClusterQueue", json!({}), json!({})),
            (
                "ClusterQueue",
                json!({ "spec": { "cohortName": null, "stopPolicy": null } }),
                json!({ "spec": {
                    "queueingStrategy": "BestEffortFIFO",
                    "stopPolicy": "None",
                    "flavorFungibility": { "whenCanBorrow": "MayStopSearch", "whenCanPreempt": "TryNextFlavor" },
                    "preemption": {
                        "withinClusterQueue": "Never",
                        "reclaimWithinCohort": "Never",
                        "borrowWithinCohort": { "policy": "Never" },
                    },
                }}),
            ),
            (
                "Cohort",
                json!({ "spec": { "fairSharing": {} } }),
                json!({ "spec": { "fairSharing": { "weight": 1 } } }),
            ),
            (
                "LocalQueue",
                json!({ "spec": {}, "status": {} }),
                json!({ "spec": { "stopPolicy": "None" }, "status": {} }),
            ),
            (
                "Workload",
                json!({
                    "spec": { "podSets": [{ "template": {} }] },
                    "status": { "admission": { "podSetAssignments": [{}] } },
                }),
                json!({
                    "spec": { "active": true, "podSets": [{ "name": "main", "count": 1, "template": {} }] },
                    "status": { "admission": { "podSetAssignments": [{ "name": "main" }] } },
                }),
            ),
        ];
        for (i, (kind, mut given, expected)) in cases.into_iter().enumerate() {
            given["kind"] = kind.into();
            let stored = store(&client, &format!("case-{i}"), given).await?;
            assert_eq!(own_fields(&stored), expected, "{kind}");
        }
        Ok(())
    })
}

#[test]
fn a_workload_is_frozen_only_while_it_holds_quota() -> Result<()> {
    without_operator(async |cluster| {
        let (client, kubectl) = (cluster.client(), cluster.kubectl());
        let class = |name| json!({ "group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": name });
        let reserved = |status| {
            json!({ "conditions": [{
                "type": "QuotaReserved", "status": status, "reason": "Test", "message": "",
                "lastTransitionTime": "2026-01-01T00:00:00Z",
            }]})
        };
        let cases = [
            ("False", json!({ "queueName": "other", "priorityClassRef": null })),
            ("True", json!({ "priorityClassRef": class("low"), "maximumExecutionTimeSeconds": 5 })),
        ];
        for (status, edit) in cases {
            let spec =
                json!({ "queueName": "team", "priority": 1, "priorityClassRef": class("high") });
            let workload = json!({ "kind": "Workload", "spec": spec, "status": reserved(status) });
            let name = status.to_lowercase();
            store(&client, &name, workload).await?;
            let patch = json!({ "spec": edit }).to_string();
            let said =
                kubectl.run(&["patch", "workload", &name, "--type=merge", "-p", &patch]).await?;
            assert!(said.trim_end().ends_with(" patched"), "{said}");
        }
        Ok(())
    })
}

#[test]
fn kubectl_knows_the_names_columns_and_fields() -> Result<()> {
    without_operator(async |cluster| {
        let kubectl = cluster.kubectl();
        store_all(&cluster.client()).await?;

        let resources = ["api-resources", "--api-group=kueue.x-k8s.io", "--no-headers"];
        let resources = kubectl.run(&resources).await?;
        assert_eq!(
            cells(&resources.replace("kueue.x-k8s.io/v1beta2", "")),
            [
                "admissionchecks ac false AdmissionCheck",
                "clusterqueues cq false ClusterQueue",
                "cohorts co false Cohort",
                "localqueues queue,queues,lq true LocalQueue",
                "multikueueclusters mkc false MultiKueueCluster",
                "multikueueconfigs mkconf false MultiKueueConfig",
                "provisioningrequestconfigs prc false ProvisioningRequestConfig",
                "resourceflavors flavor,flavors,rf false ResourceFlavor",
                "topologies topo false Topology",
                "workloadpriorityclasses wpc false WorkloadPriorityClass",
                "workloads kwl,kueueworkload,kueueworkloads true Workload",
            ]
        );

        #[rustfmt::skip]
    let tables = [
        ("get cq", "NAME COHORT PENDING WORKLOADS", "lab 3"),
        ("get cq -o wide", "NAME COHORT STRATEGY PENDING WORKLOADS ADMITTED WORKLOADS", "lab StrictFIFO 3 1"),
        ("get lq", "NAME CLUSTERQUEUE PENDING WORKLOADS ADMITTED WORKLOADS", "research 3 1"),
        ("get kwl", "NAME QUEUE RESERVED IN ADMITTED FINISHED AGE", "team research True False "),
        ("get wpc", "NAME VALUE", "100"),
    ];
        for (command, header, row) in tables {
            let table = cells(&kubectl.run(&command.split(' ').collect::<Vec<_>>()).await?);
            assert_eq!(table[0], header);
            assert!(table[1].starts_with(&format!("{NAME} {row}")), "{table:?}");
        }

        for (queue, count) in [("research", 1), ("other", 0)] {
            let selector = format!("--field-selector=status.admission.clusterQueue={queue}");
            let found = kubectl.run(&["get", "kwl", "-o", "name", &selector]).await?;
            assert_eq!(found.lines().count(), count);
        }

        for (field, fragment) in [
            ("cq.spec.resourceGroups.flavors.resources.nominalQuota", "without borrowing"),
            ("workload.status.conditions", "QuotaReserved"),
            ("wpc.value", "higher goes first"),
        ] {
            // The API server publishes a schema some time after it serves the kind.
            let text = eventually(field, async || kubectl.run(&["explain", field]).await).await?;
            assert!(cells(&text).join(" ").contains(fragment), "{text}");
        }
        Ok(())
    })
}
