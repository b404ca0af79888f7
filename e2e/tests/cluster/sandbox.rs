//! The sandbox behaves as a cluster does, with no operator.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use sluice_e2e::harness::*;
use sluice_e2e::nodes::{FAIL, RUN_FOR, STOP_AFTER, UNREADY};

#[test]
fn a_plain_job_runs_to_the_end() -> Result<()> {
    without_operator(async |cluster| {
        let manifest = plain_job("train").pods(3).request("nvidia.com/gpu", "8").run_for("200ms");
        let job = cluster.create(manifest).await?;
        job.wait_for_condition("Complete", "True").await?;
        assert_eq!(job.get::<Value>().await?["status"]["succeeded"], 3);
        assert!(job.wait_for_event("SuccessfulCreate").await?.contains("train-"));

        let writes = cluster.writes()?;
        let creates = writes.iter().filter(|it| it.verb == "create" && it.resource == "pods");
        let creators: Vec<_> = creates.map(|write| write.user.as_str()).collect();
        assert_eq!(creators, ["system:serviceaccount:kube-system:job-controller"; 3]);
        Ok(())
    })
}

#[test]
fn pods_run_until_they_are_told_to_succeed_or_fail() -> Result<()> {
    without_operator(async |cluster| {
        let good = cluster.create(plain_job("good").pods(2)).await?;
        let bad = cluster.create(plain_job("bad")).await?;
        let doomed = plain_job("doomed").run_for("0s").pod_annotation(FAIL, "true");
        cluster.create(doomed).await?.wait_for_condition("Failed", "True").await?;

        good.wait_for_field("/status/ready", 2).await?;
        good.succeed().await?;
        bad.wait_for_running_pods(1).await?[0].fail().await?;
        good.wait_for_condition("Complete", "True").await?;
        bad.wait_for_condition("Failed", "True").await?;
        Ok(())
    })
}

#[test]
fn a_pod_is_unready_for_as_long_as_it_is_annotated() -> Result<()> {
    without_operator(async |cluster| {
        let job = cluster.create(plain_job("slow").pod_annotation(UNREADY, "true")).await?;
        let pod = job.wait_for_running_pods(1).await?.remove(0);
        pod.wait_for_condition("Ready", "False").await?;
        pod.patch(json!({"metadata": {"annotations": {UNREADY: null}}})).await?;
        job.wait_for_field("/status/ready", 1).await
    })
}

#[test]
fn a_deleted_pod_stops_and_goes() -> Result<()> {
    without_operator(async |cluster| {
        let job = cluster.create(plain_job("stubborn").pod_annotation(STOP_AFTER, "1h")).await?;
        let pod = job.wait_for_running_pods(1).await?.remove(0);
        job.delete().await?;
        let deleted = |pod: &Pod| pod.metadata.deletion_timestamp.is_some();
        let stopping = pod.wait_until("be deleted", deleted).await?;
        assert_eq!(json!(stopping.status)["phase"], "Running");
        pod.patch(json!({"metadata": {"annotations": {STOP_AFTER: null}}})).await?;
        pod.wait_until_gone().await
    })
}

#[test]
fn the_spot_pool_takes_only_pods_that_tolerate_it() -> Result<()> {
    without_operator(async |cluster| {
        let yaml = |name, tolerations| {
            format!(
                "apiVersion: v1
kind: Pod
metadata: {{name: {name}, annotations: {{{RUN_FOR}: 0s}}}}
spec:
  nodeSelector: {{pool: spot}}
  tolerations: {tolerations}
  containers: [{{name: main, image: busybox}}]"
            )
        };
        cluster.kubectl().apply(&yaml("wary", "[]")).await?;
        cluster.kubectl().apply(&yaml("bold", "[{key: spot, value: 'true'}]")).await?;

        let (wary, bold) =
            (cluster.object::<Pod>("wary").await?, cluster.object::<Pod>("bold").await?);
        wary.wait_for_message("PodScheduled", "False", "untolerated taint").await?;
        bold.wait_for_field("/status/phase", "Succeeded").await?;
        bold.wait_for_field("/spec/nodeName", "spot-1").await
    })
}

#[test]
fn the_builders_make_objects_that_the_api_server_accepts() -> Result<()> {
    without_operator(async |cluster| {
        cluster.create_queue("a", "4").await?;
        cluster.create(flavor("spot").node_label("pool", "spot")).await?;
        cluster.create(cohort("team").parent("all").cpu("6")).await?;
        cluster.create(workload("w", "a").cpu("1").pods(2).priority(7)).await?;
        let queue = cluster_queue("b").cohort("team").cpu("1").quota("spot", "cpu", "2");
        let queue = cluster.create(queue.borrowing_limit("3")).await?.get::<Value>().await?;
        assert_eq!(
            queue["spec"]["resourceGroups"],
            json!([{"coveredResources": ["cpu"], "flavors": [
                {"name": "default", "resources": [{"name": "cpu", "nominalQuota": "1"}]},
                {"name": "spot", "resources": [
                    {"name": "cpu", "nominalQuota": "2", "borrowingLimit": "3"},
                ]},
            ]}])
        );

        let misspelled = || flavor("typo").spec(json!({"nodeLables": {}}));
        let error = cluster.create(misspelled()).await.unwrap_err();
        assert!(format!("{error:#}").contains("nodeLables"), "{error:#}");
        let refusal = cluster.kubectl().apply_refused(&misspelled().text()).await?;
        assert!(refusal.contains("nodeLables"), "{refusal}");
        Ok(())
    })
}

#[test]
fn a_user_with_no_role_is_refused() -> Result<()> {
    without_operator(async |cluster| {
        let refusal = cluster.kubectl().run_refused(&["get", "jobs", "--as=nobody"]).await?;
        assert!(refusal.contains("Forbidden"), "{refusal}");
        Ok(())
    })
}

#[test]
fn work_goes_on_after_the_api_server_is_restarted() -> Result<()> {
    without_operator(async |cluster| {
        let job = cluster.create(plain_job("patient")).await?;
        job.wait_for_running_pods(1).await?;
        cluster.stop_api_server().await;
        assert!(job.exists().await.is_err());
        cluster.start_api_server().await?;
        job.succeed().await?;
        job.wait_for_condition("Complete", "True").await?;
        Ok(())
    })
}

#[test]
fn a_webhook_of_the_tests_own_answers_as_told_until_it_is_dropped() -> Result<()> {
    without_operator(async |cluster| {
        let injector = cluster.sidecar_injector("100m").await?;
        let pod = cluster.create(plain_pod("meshed")).await?;
        assert_eq!(pod.field("/spec/containers/1/resources/requests/cpu").await?, "100m");
        let elsewhere = plain_pod("apart").namespace(&cluster.new_namespace().await?);
        assert!(cluster.create(elsewhere).await?.field("/spec/containers/1").await?.is_null());

        injector.answer(|_| Answer::Down);
        let error = cluster.create(plain_pod("late")).await.unwrap_err();
        assert!(format!("{error:#}").contains("failed calling webhook"), "{error:#}");
        drop(injector);
        assert!(
            cluster.create(plain_pod("late")).await?.field("/spec/containers/1").await?.is_null()
        );

        let hook = Hook::validating("policy", &["workloads/status"]).operations(&["UPDATE"]);
        let policy = cluster.webhook(hook, |it| Answer::refuse(403, &it.resource)).await?;
        let workload = cluster.create(workload("w", "a")).await?;
        let write = || workload.patch_status(json!({"status": {"requeueState": {"count": 1}}}));
        let error = write().await.unwrap_err();
        assert!(has_code(&error, 403), "{error:#}");
        assert!(format!("{error:#}").contains("request: workloads/status"), "{error:#}");

        policy.answer(|_| Answer::Hang);
        let release = async {
            policy.wait_for_calls(2).await?;
            assert!(workload.field("/status/requeueState").await?.is_null());
            policy.answer(|_| Answer::Allow);
            Ok(())
        };
        tokio::try_join!(write(), release)?;

        // Not 429, which the client would retry by itself.
        let retry_after = Some(Duration::from_secs(7));
        policy.answer(move |_| Answer::Refuse { code: 500, message: "busy".into(), retry_after });
        let url = format!(
            "/apis/kueue.x-k8s.io/v1beta2/namespaces/{}/workloads/w/status",
            cluster.namespace()
        );
        let request = http::Request::put(url).header("Content-Type", "application/json");
        let body = workload.get::<Value>().await?.to_string().into_bytes();
        let reply = cluster.client().send(request.body(body.into())?).await?;
        assert_eq!(reply.status(), 500);
        assert_eq!(reply.headers()["Retry-After"], "7");
        Ok(())
    })
}
