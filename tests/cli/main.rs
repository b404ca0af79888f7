//! The command line, as far as it goes without a cluster.

#![cfg(test)]

mod help;
mod manifests;
mod proxies;
mod reference;
mod run;
mod simulate;
mod simulate_input;
mod traces;

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use tempfile::TempDir;
use tokio::net::TcpSocket;

const HEADER: &str = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n";

/// A scratch directory that is both the home and the working directory of the command.
struct Home(TempDir);

impl Home {
    fn with(files: &[(&str, &str)]) -> Self {
        let home = TempDir::new().unwrap();
        for (name, contents) in files {
            fs::write(home.path().join(name), contents).unwrap();
        }
        Self(home)
    }

    fn sluice(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sluice"));
        command.args(args.split(' ')).env_clear().env("HOME", self.0.path()).current_dir(&self.0);
        command
    }
}

fn kubeconfig(server: SocketAddr) -> String {
    format!(
        "current-context: c\n\
         contexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
         users: [{{name: u, user: {{}}}}]\n\
         clusters: [{{name: c, cluster: {{server: 'http://{server}'}}}}]\n"
    )
}

#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Returns the one line with which the command failed.
#[track_caller]
fn assert_fails(command: &mut Command, fragments: &[&str]) -> String {
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{stderr}");
    assert!(!stderr.trim_end().contains(char::is_control), "{stderr:?}");
    for fragment in fragments {
        assert!(stderr.contains(fragment), "{fragment:?} is not in {stderr:?}");
    }
    stderr
}

#[test]
fn crds_prints_the_definitions() {
    let output = Home::with(&[]).sluice("crds").output().unwrap();
    assert!(output.status.success());
    assert_eq!(String::from_utf8(output.stdout).unwrap(), sluice_crds::definitions_yaml());
}

#[test]
fn a_closed_pipe_is_no_error() {
    let home = Home::with(&[("q.yaml", simulate::QUEUE)]);
    for command in ["crds", "completion bash", "simulate q.yaml", "simulate q.yaml -o json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = home.sluice(command).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{command}");
    }
}

#[test]
fn the_plugin_runs_the_same_commands() {
    let plugin =
        printed(Command::new(env!("CARGO_BIN_EXE_kubectl-sluice")).args(["explain", "--help"]));
    assert!(plugin.contains("Usage: kubectl sluice explain"), "{plugin}");
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = printed(&mut Home::with(&[]).sluice(&format!("completion {shell}")));
        assert!(script.contains("explain") && script.contains("keep-already-running"), "{shell}");
    }
}

#[test]
fn a_cluster_that_cannot_be_reached_or_a_wrong_word_is_one_line() {
    // Bound but not listening, so that it refuses connections and is nobody else's.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = closed.local_addr().unwrap();
    let home = Home::with(&[("k", &kubeconfig(address))]);
    let sluice = |args: &str| home.sluice(&format!("--kubeconfig k {args}"));
    for args in ["explain job/a", "queues", "list -A", "stop cq a", "resume lq/a -n b", "check"] {
        assert_fails(&mut sluice(args), &["cannot reach", &address.to_string(), "refused"]);
    }
    assert_fails(&mut sluice("queues --context other"), &["other"]);
    assert_fails(&mut sluice("explain train"), &["KIND/NAME"]);
    assert_fails(&mut sluice("explain cronjob/a"), &["unknown kind \"cronjob\""]);
    for command in ["stop", "resume", "explain"] {
        let other_job = format!("{command} jobs.batch.volcano.sh/x");
        assert_fails(&mut sluice(&other_job), &["unknown kind \"jobs.batch.volcano.sh\""]);
    }
    assert_fails(&mut sluice("explain job/../a"), &["cannot be the name"]);
}
