use std::time::Duration;

use serde_json::json;

use super::*;

const HEADER: &str = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n";
const EVERY_FIELD: &str = include_str!("every-field.yaml");

fn parse(body: &str) -> Result<Configuration, Error> {
    Configuration::parse(format!("{HEADER}{body}\n").as_bytes())
}

fn every_field() -> Configuration {
    Configuration::parse(EVERY_FIELD.as_bytes()).unwrap()
}

#[track_caller]
fn assert_refused(result: Result<Configuration, Error>, fragments: &[&str]) {
    let message = result.expect_err(fragments[0]).to_string();
    assert_eq!(message.lines().count(), 1, "{message}");
    for fragment in fragments {
        assert!(message.contains(fragment), "{fragment:?} is not in {message:?}");
    }
}

#[test]
fn a_bare_header_and_null_sections_mean_the_defaults() {
    let config = Configuration::default();
    assert_eq!(parse("").unwrap(), config);
    let nulls =
        "namespace: ''\nwebhook: null\nhealth:\nfairSharing:\nintegrations: {frameworks: null}";
    assert_eq!(parse(nulls).unwrap(), config);

    assert_eq!(config.integrations.frameworks, [Framework::JOB]);
    assert_eq!(config.client_connection, ClientConnection { qps: 300.0, burst: 500 });
    assert_eq!(config.warnings(), [""; 0]);
    assert_eq!(
        config.wait_for_pods_ready(),
        Some(WaitForPodsReady {
            timeout: Duration::from_mins(30),
            recovery_timeout: Some(Duration::from_mins(30)),
            block_admission: false,
            requeuing_strategy: RequeuingStrategy {
                timestamp: RequeuingTimestamp::Eviction,
                backoff_limit_count: None,
                backoff_base_seconds: 60,
                backoff_max_seconds: 3600,
            },
            is_implicit: true,
        })
    );
    assert_eq!(
        json!(config.managed_namespaces("own")),
        json!({"matchExpressions": [
            {"key": NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": ["kube-system", "own"]},
        ]})
    );
}

#[test]
fn an_empty_list_of_frameworks_means_jobs_in_both_versions() {
    for version in ["v1beta1", "v1beta2"] {
        let file = HEADER.replace("v1beta2", version) + "integrations: {frameworks: []}";
        let config = Configuration::parse(file.as_bytes()).unwrap();
        assert_eq!(config.integrations.frameworks, [Framework::JOB]);
    }
}

#[test]
fn a_gate_that_is_locked_off_may_be_set_so() {
    parse("featureGates: {MultiKueueAllowInsecureKubeconfigs: false}").unwrap();
}

#[test]
fn every_field_is_read() {
    let config = every_field();
    assert_eq!(config.wait_for_pods_ready().unwrap().timeout, Duration::from_mins(90));
    assert_eq!(
        config.health.health_probe_bind_address,
        BindAddress::On { host: Some("::1".into()), port: 9000 }
    );
    assert_eq!(config.integrations.external_frameworks[0].group, "ci.example.com");
    assert_eq!(config.object_retention_policies.workloads.after_finished, Some(Duration::ZERO));
    assert_eq!(
        json!(config.resources.transformations[0].outputs),
        json!({"credits": "10", "cpu": "500m", "memory": "5Gi"})
    );
    assert!(config.tls.allows_suite("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"));
    assert!(!config.tls.allows_suite("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"));
    assert_eq!(
        json!(config.managed_namespaces("queues")),
        json!({
            "matchLabels": {"batch": "yes"},
            "matchExpressions": [{"key": "frozen", "operator": "DoesNotExist"}],
        })
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for saved in [
        format!("\u{feff}{EVERY_FIELD}"),
        EVERY_FIELD.replace('\n', "\r\n"),
        format!("---\n# nothing\n---\n{EVERY_FIELD}---\n\n---\n"),
        EVERY_FIELD.trim_end().to_owned(),
    ] {
        assert_eq!(Configuration::parse(saved.as_bytes()).unwrap(), every_field());
    }
}

#[test]
fn a_field_that_does_not_decode_is_reported_with_its_line() {
    for (body, name) in [
        ("webhook:\n  prot: 1", "prot"),
        ("namespace: a\nnamespace: b", "namespace"),
        ("featureGates: {MultiKueue: true,\n  MultiKueue: false}", "MultiKueue"),
        ("managedJobsNamespaceSelector:\n  matchLabel: {a: b}", "matchLabel"),
        ("integrations:\n  frameworks: [batch/jobs]", "batch/jobs"),
        ("integrations:\n  externalFrameworks: [Pipeline]", "Kind.version.group"),
        ("waitForPodsReady:\n  timeout: 30", "missing a unit"),
        ("waitForPodsReady:\n  timeout: ''", "has no number"),
        ("waitForPodsReady:\n  timeout: -1s", "must not be negative"),
        ("waitForPodsReady:\n  timeout: 9999999h", "too long"),
        ("health:\n  healthProbeBindAddress: 8081", "HOST:PORT"),
        ("tls:\n  minVersion: VersionTLS11", "VersionTLS11"),
        ("resources:\n  transformations: [{input: a, outputs: {b: lots}}]", "lots"),
    ] {
        assert_refused(parse(body), &[name, "line 4"]);
    }
}

#[test]
fn a_file_of_another_kind_or_version_is_named_as_such() {
    for (file, fragment) in [
        (HEADER.replace("v1beta2", "v1alpha1"), "apiVersion must be"),
        (format!("{HEADER}fairSharing: {{enable: true}}"), "v1beta2 has no"),
        ("apiVersion: v1\nkind: ConfigMap\ndata: {}".to_owned(), "apiVersion must be"),
        (HEADER.replace("Configuration", "Config"), "kind must be"),
        ("# nothing\n".to_owned(), "found 0"),
        (format!("{HEADER}---\n{HEADER}"), "found 2"),
    ] {
        assert_refused(Configuration::parse(file.as_bytes()), &[fragment]);
    }
}

#[test]
#[rustfmt::skip]
fn a_broken_rule_is_reported_with_its_path() {
    for (body, fragment) in [
        ("namespace: a.b", "namespace: \"a.b\""),
        ("managedJobsNamespaceSelector: {}", "must not match the namespace \"kube-system\""),
        ("namespace: own\nmanagedJobsNamespaceSelector: {matchLabels: {kubernetes.io/metadata.name: own}}", "namespace \"own\""),
        ("managedJobsNamespaceSelector: {matchExpressions: [{key: a, operator: In}]}", "matchExpressions[0].values"),
        ("managedJobsNamespaceSelector: {matchExpressions: [{key: a, operator: Is}]}", "matchExpressions[0].operator"),
        ("webhook: {port: 0}", "webhook.port"),
        ("health: {readinessEndpointName: /healthz}", "health.livenessEndpointName"),
        ("leaderElection: {leaseDuration: 5s}", "leaderElection.leaseDuration"),
        ("metrics: {customLabels: [{name: 1a}]}", "metrics.customLabels[0].name"),
        ("metrics: {customLabels: [{name: a}, {name: a}]}", "\"a\" is listed twice"),
        ("metrics: {customLabels: [{name: a, sourceLabelKey: b, sourceAnnotationKey: c}]}", "must not have both"),
        ("metrics: {customLabels: [{name: a, sourceKind: Workload}]}", "metrics.customLabels[0].trackedValues"),
        ("tls: {minVersion: VersionTLS13, cipherSuites: [TLS_AES_128_GCM_SHA256]}", "tls.cipherSuites"),
        ("tls: {cipherSuites: [ROT13]}", "ROT13"),
        ("tls: {curvePreferences: [25]}", "tls.curvePreferences"),
        ("internalCertManagement: {webhookServiceName: 1st}", "webhookServiceName"),
        ("internalCertManagement: {webhookSecretName: Cert}", "webhookSecretName"),
        ("clientConnection: {qps: 0}", "clientConnection.qps"),
        ("clientConnection: {burst: 0}", "clientConnection.burst"),
        ("waitForPodsReady: {requeuingStrategy: {backoffLimitCount: -1}}", "requeuingStrategy.backoffLimitCount"),
        ("integrations: {frameworks: [pod, pod]}", "integrations.frameworks"),
        ("integrations: {externalFrameworks: [Job.v1.batch]}", "built-in framework batch/job"),
        ("fairSharing: {}", "fairSharing.preemptionStrategies"),
        ("fairSharing: {preemptionStrategies: [LessThanInitialShare, LessThanOrEqualToFinalShare]}", "in that order"),
        ("admissionFairSharing: {usageSamplingInterval: 0s}", "usageSamplingInterval"),
        ("admissionFairSharing: {resourceWeights: {cpu: -1}}", "resourceWeights[\"cpu\"]"),
        ("resources: {quotaCheckStrategy: IgnoreUndeclared, excludeResourcePrefixes: [a]}", "excludeResourcePrefixes"),
        ("resources: {transformations: [{input: a}, {input: a}]}", "transformations[].input"),
        ("resources: {deviceClassMappings: [{name: a, deviceClassNames: []}]}", "from 1 to 8"),
        ("resources: {deviceClassMappings: [{name: a, deviceClassNames: [c]}, {name: b, deviceClassNames: [c]}]}", "already mapped"),
        ("resources: {deviceClassMappings: [{name: a, deviceClassNames: [c], sources: [{}]}]}", "exactly one"),
        ("multiKueue: {origin: a/b}", "multiKueue.origin"),
        ("multiKueue: {incrementalDispatcherConfig: {stepSize: 0}}", "stepSize"),
        ("multiKueue: {externalFrameworks: [{name: RayJob.v1.ray.io}]}", "multiKueue.externalFrameworks"),
        ("visibilityServer: {bindPort: 0}", "visibilityServer.bindPort"),
        ("featureGates: {Teleport: true}", "\"Teleport\" is not a known"),
        ("featureGates: {HierarchicalCohorts: false}", "\"HierarchicalCohorts\" is locked"),
        ("featureGates: {MultiKueueAllowInsecureKubeconfigs: true}", "is locked to false"),
        ("featureGates: {PriorityBoost: true}", "\"PriorityBoost\" cannot be turned on"),
    ] {
        assert_refused(parse(body), &[fragment]);
    }
}

#[test]
fn the_selector_is_checked_against_a_namespace_learnt_later() {
    let config =
        parse("managedJobsNamespaceSelector: {matchLabels: {kubernetes.io/metadata.name: a}}")
            .unwrap();
    assert!(config.check_own_namespace("a").is_err());
    assert!(config.check_own_namespace("b").is_ok());
}

#[test]
fn zero_resets_the_timeout_and_disables_the_recovery_timer() {
    let timers = |body| {
        let wait = parse(body).unwrap().wait_for_pods_ready().unwrap();
        (wait.timeout.as_secs(), wait.recovery_timeout.map(|timeout| timeout.as_secs()))
    };
    assert_eq!(timers("waitForPodsReady: {timeout: 5s}"), (5, Some(5)));
    assert_eq!(timers("waitForPodsReady: {timeout: 0s, recoveryTimeout: 0s}"), (1800, None));
    assert!(!parse("waitForPodsReady: {}").unwrap().wait_for_pods_ready().unwrap().is_implicit);
}

#[test]
fn gates_come_from_the_file_or_the_flag_but_not_both() {
    let flag = |text: &str| text.parse::<FeatureGates>().unwrap();
    let from_file =
        parse("featureGates: {DisableWaitForPodsReady: true, MultiKueue: false}").unwrap();
    assert_eq!(from_file.wait_for_pods_ready(), None);
    let from_flag = Configuration::default()
        .with_feature_gates(flag("DisableWaitForPodsReady=true, MultiKueue=False"));
    assert_eq!(from_flag.unwrap(), from_file);

    assert_refused(from_file.with_feature_gates(flag("MultiKueue=false")), &["both"]);
    assert_refused(
        Configuration::default().with_feature_gates(flag("A=true")),
        &["--feature-gates"],
    );
    assert!("MultiKueue".parse::<FeatureGates>().is_err());
}

#[test]
fn warnings_name_what_is_asked_for_and_not_given() {
    let warnings = every_field().warnings();
    let subjects = [
        "pprofBindAddress",
        "controller",
        "visibilityServer",
        "TLS_RSA_WITH_AES_128_CBC_SHA",
        "4588",
    ];
    assert_eq!(warnings.len(), subjects.len(), "{warnings:?}");
    for (warning, subject) in warnings.iter().zip(subjects) {
        assert!(warning.contains(subject), "{warning}");
    }

    let all_off = "leaderElection: {leaderElect: false}\nmetrics: {bindAddress: 0}\npprofBindAddress: ''\nmultiKueue: {}";
    assert_eq!(parse(all_off).unwrap().warnings(), [""; 0]);
}

#[test]
fn a_gate_that_is_off_takes_its_section_with_it() {
    let body = "admissionFairSharing: {}\nresources: {quotaCheckStrategy: IgnoreUndeclared}\ntls: {minVersion: VersionTLS13}";
    let sections = |config: Configuration| {
        (config.admission_fair_sharing, config.resources.quota_check_strategy, config.tls)
    };
    let (on, default) = (sections(parse(body).unwrap()), sections(Configuration::default()));
    assert!(on.0 != default.0 && on.1 != default.1 && on.2 != default.2);
    let gates =
        "featureGates: {AdmissionFairSharing: false, QuotaCheckStrategy: false, TLSOptions: false}";
    assert_eq!(sections(parse(&format!("{body}\n{gates}")).unwrap()), default);

    let counter = "{counter: {name: memory, driver: example.com, deviceSelector: {cel: {expression: 'true'}}}}";
    let mapping = format!(
        "resources: {{deviceClassMappings: [{{name: a, deviceClassNames: [a], sources: [{counter}]}}]}}"
    );
    let off = parse(&format!(
        "{mapping}\nfeatureGates: {{KueueDRAIntegrationPartitionableDevices: false}}"
    ));
    assert_refused(off, &["a counter needs the feature gate"]);
}
