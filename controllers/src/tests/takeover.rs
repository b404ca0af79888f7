//! What `sluice check` says would change.

use crate::memory::{Action, Takeover};
use crate::tests::fixture::{configuration, every_kind as all_kinds};
use crate::tests::harness::*;

/// Each change as its action, and its object with the cause.
fn changes(cluster: &Cluster) -> Vec<(Action, String)> {
    let mut takeover = Takeover::new(configuration(&all_kinds()), cluster.now()).unwrap();
    for feed in takeover.feeds() {
        let kind = feed.kind;
        cluster.list(&kind.unique_name()).into_iter().for_each(|it| takeover.add(kind, it));
    }
    let all = takeover.changes().into_iter();
    all.map(|it| (it.action, format!("{} {}: {}", it.kind, it.name, it.why))).collect()
}

#[track_caller]
fn assert_one(cluster: &Cluster, action: Action, fragments: &[&str]) {
    let all = changes(cluster);
    let is_it = |text: &String| fragments.iter().all(|it| text.contains(it));
    assert!(matches!(&all[..], [(it, text)] if *it == action && is_it(text)), "{all:#?}");
}

#[test]
fn nothing_changes_in_a_cluster_at_rest() {
    every_kind().run(|cluster| {
        cluster.create_queue("a", "4");
        cluster.create(job("running", "a").cpu("1")).wait_for_running_pods(1);
        cluster.create(pod("alone", "a").cpu("1"));
        cluster.create(stateful_set("db", "a").cpu("1"));
        cluster.create(job("waiting", "a").cpu("4")).wait_until_waiting("more needed");
        assert_eq!(changes(cluster), []);
    })
}

#[test]
fn work_that_fits_would_be_admitted() {
    every_kind().run(|cluster| {
        let queue = cluster.create_queue("a", "1");
        cluster.create(job("large", "a").cpu("2")).wait_until_waiting("cpu");
        cluster.uninstall_operator();
        let mut groups = queue.field("/spec/resourceGroups");
        groups[0]["flavors"][0]["resources"][0]["nominalQuota"] = json!("2");
        queue.patch(json!({"spec": {"resourceGroups": groups}}));
        let fragments =
            ["Workload job-large", "ClusterQueue a has room for cpu 2", "Its status says"];
        assert_one(cluster, Action::Admit, &fragments);
        cluster.start_operator();
    })
}

#[test]
fn an_eviction_is_named_once_with_its_cause() {
    for manifest in
        [Value::from(job("work", "a").cpu("1")), stateful_set("work", "a").cpu("1").into()]
    {
        every_kind().run(|cluster| {
            let queue = cluster.create_queue("a", "4");
            cluster.create(manifest);
            cluster.uninstall_operator();
            queue.patch(json!({"spec": {"stopPolicy": "HoldAndDrain"}}));
            assert_one(cluster, Action::Evict, &["-work-", "stopped"]);
            cluster.start_operator();
        })
    }
}

#[test]
fn a_job_that_runs_with_no_reservation_would_be_stopped() {
    every_kind().run(|cluster| {
        cluster.create_queue("a", "1");
        cluster.uninstall_operator();
        cluster.create(job("unheld", "a").cpu("2")).wait_for_running_pods(1);
        assert_one(cluster, Action::Evict, &["Job unheld"]);
        cluster.start_operator();
    })
}

#[test]
fn pods_would_be_charged_what_they_request() {
    every_kind().run(|cluster| {
        cluster.create_queue("a", "4");
        let alone = cluster.create(pod("alone", "a").cpu("1"));
        cluster.uninstall_operator();
        let mut containers = alone.field("/spec/containers");
        containers[0]["resources"]["requests"]["cpu"] = json!("1500m");
        alone.patch(json!({"spec": {"containers": containers}}));
        assert_one(cluster, Action::Charge, &["pod-alone", "cpu from 1 to 1500m", "request more"]);
        cluster.start_operator();
    })
}
