//! `sluice run`, up to its first request.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use tokio::net::TcpSocket;

use super::{HEADER, Home, assert_fails, kubeconfig};

#[test]
fn a_bad_configuration_file_is_one_line_that_names_the_cause() {
    for (file, causes) in [
        (format!("{HEADER}webhook:\n  prot: 1\n"), &["prot", "line 4"][..]),
        (
            format!("\u{feff}{HEADER}\n# a\nnamespaces: a\n").replace('\n', "\r\n"),
            &["namespaces", "line 5"],
        ),
        (format!("{HEADER}namespace: a\nnamespace: b\n"), &["namespace", "line 4"]),
        (format!("{HEADER}webhook: [\n"), &["line 3"]),
        (format!("{HEADER}\"\\e[2J\\n\": 1\n"), &["[2J", "line 3"]),
        (
            format!("{HEADER}fairSharing: {{}}\nwebhook: {{port: 0}}\n"),
            &["webhook.port", "fairSharing.preemptionStrategies"],
        ),
        (format!("{HEADER}featureGates: {{PriorityBoost: true}}\n"), &["PriorityBoost"]),
        (
            HEADER.replace("v1beta2", "v1beta1") + "fairSharing:\n  enabel: true\n",
            &["enabel", "line 4"],
        ),
        (String::new(), &["one YAML document"]),
    ] {
        let home = Home::with(&[("c.yaml", &file)]);
        assert_fails(&mut home.sluice("run --config c.yaml"), &[&["c.yaml"], causes].concat());
    }
    assert_fails(&mut Home::with(&[]).sluice("run --config c.yaml"), &["c.yaml", "No such file"]);
}

#[test]
fn feature_gates_on_the_command_line_are_checked() {
    let home = Home::with(&[("c.yaml", &format!("{HEADER}featureGates: {{MultiKueue: false}}"))]);
    assert_fails(&mut home.sluice("run --feature-gates Teleport=true"), &["Teleport"]);
    assert_fails(
        &mut home.sluice("run --config c.yaml --feature-gates MultiKueue=false"),
        &["both"],
    );
}

#[test]
fn the_first_source_of_a_cluster_that_is_present_decides() {
    let home = Home::with(&[]);
    // Lacking a port, this names no server, even on a machine that has a service account.
    let in_pod = ("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    let both = [in_pod, ("KUBECONFIG", "from-env")];
    assert_fails(home.sluice("run --kubeconfig from-flag").envs(both), &["from-flag"]);
    assert_fails(home.sluice("run").envs(both), &["from-env"]);
    assert_fails(home.sluice("run").envs([in_pod]), &["service account"]);
    assert_fails(&mut home.sluice("run"), &[".kube/config", "--kubeconfig"]);
}

#[test]
fn a_malformed_kubeconfig_is_located_but_not_quoted() {
    let home = Home::with(&[("k", "users:\n- name: u\n  user: {token: hunter2}\nclusters: 7\n")]);
    let line = assert_fails(&mut home.sluice("run --kubeconfig k"), &["line 4"]);
    assert!(!line.contains("hunter2"), "{line}");
}

#[test]
fn a_port_in_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let config = format!("{HEADER}health: {{healthProbeBindAddress: '{address}'}}");
    let home = Home::with(&[("c", &config), ("k", &kubeconfig(taken.local_addr().unwrap()))]);
    assert_fails(
        home.sluice("run --config c --kubeconfig k").env("RUST_LOG", "off"),
        &[&address, "in use"],
    );
}

#[test]
fn under_kueues_name_it_takes_kueues_command_line_and_logs_json() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let config =
        format!("{HEADER}health: {{healthProbeBindAddress: '{address}'}}\npprofBindAddress: ':1'");
    let home = Home::with(&[("c", &config), ("k", &kubeconfig(address))]);
    let mut manager = home.sluice(
        "--config=c -kubeconfig k --zap-log-level=2 -zap-time-encoding=millis --zap-devel=false",
    );
    let stderr = String::from_utf8(manager.arg0("/manager").output().unwrap().stderr).unwrap();
    let line: serde_json::Value = serde_json::from_str(stderr.lines().next().unwrap()).unwrap();
    assert_eq!(line["level"], "WARN");
    assert!(line["message"].as_str().unwrap().starts_with("pprofBindAddress"), "{line}");
    assert!(line["timestamp"].as_str().unwrap().parse::<u64>().is_ok(), "{line}");
}

#[test]
fn a_signal_stops_an_operator_that_is_waiting_for_the_api_server() {
    for signal in [Signal::TERM, Signal::INT] {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        // Bound but not listening: the operator can take this port, and nobody is given it meanwhile.
        let reserved = TcpSocket::new_v4().unwrap();
        reserved.set_reuseaddr(true).unwrap();
        reserved.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let webhook_port = reserved.local_addr().unwrap().port();
        let config = format!(
            "{HEADER}health: {{healthProbeBindAddress: 0}}\n\
             webhook: {{host: 127.0.0.1, port: {webhook_port}}}\n\
             pprofBindAddress: localhost:6060"
        );
        let home = Home::with(&[("c", &config), ("k", &kubeconfig(silent.local_addr().unwrap()))]);
        let mut operator = home
            .sluice("run --config c --kubeconfig k --spark")
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut log = BufReader::new(operator.stderr.take().unwrap()).lines().map(Result::unwrap);
        let is_starting = |line: &String| !line.contains("listening for webhooks");
        let start = log.by_ref().take_while(is_starting).collect::<Vec<_>>().join("\n");
        kill_process(Pid::from_child(&operator), signal).unwrap();
        assert!(start.contains("pprofBindAddress has no effect"), "{start}");
        assert!(!start.contains('\x1b'), "a pipe gets no colour: {start:?}");
        assert_eq!(operator.wait().unwrap().code(), Some(0), "{:?}", log.collect::<Vec<_>>());
    }
}
