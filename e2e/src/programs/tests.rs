use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use tempfile::TempDir;

use super::install::{ETCD_RELEASE, PROMETHEUS_VERSION, release_arch, sha256};
use super::*;

/// A machine with an empty PATH and cache, and a local server with stand-ins for the releases.
struct Machine {
    root: TempDir,
    sources: Sources,
    requests: Arc<AtomicUsize>,
}

impl Machine {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        publish_releases(&root.path().join("www"));
        let requests = Arc::default();
        let url = serve(root.path().join("www"), Arc::clone(&requests));
        let sources = Sources {
            minor: "1.34",
            chosen: None,
            path: vec![root.path().join("bin")],
            cache: root.path().join("cache"),
            releases: Releases { kubernetes: url.clone(), etcd: url.clone(), prometheus: url },
        };
        Self { root, sources, requests }
    }

    fn at(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    /// The folder that was picked, and what the user was told.
    fn locate(&self) -> Result<(PathBuf, String)> {
        let mut notes = String::new();
        let programs = self.sources.locate(&mut |note| notes += &note)?;
        programs.ensure_complete()?;
        Ok((programs.folders[0].clone(), notes))
    }

    fn refusal(&self) -> String {
        format!("{:#}", self.locate().unwrap_err())
    }

    fn cached(&self) -> PathBuf {
        self.at("cache/kubernetes-1.34")
    }

    fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}

/// A child writes the file: were it open here while another test forks, it could not be executed.
fn script(path: &Path, body: &str) {
    let write = r#"mkdir -p "${1%/*}" && printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1""#;
    let status = Command::new("sh").args(["-c", write, "sh"]).arg(path).arg(body).status();
    assert!(status.unwrap().success());
}

fn programs(folder: &Path, version: &str) {
    for name in KUBERNETES.into_iter().chain(["etcd"]) {
        script(&folder.join(name), &format!("echo Kubernetes {version}"));
    }
}

fn kubernetes_release() -> String {
    format!("bin/linux/{}", release_arch().unwrap())
}

fn etcd_release() -> String {
    format!("etcd-{ETCD_RELEASE}-linux-{}", release_arch().unwrap())
}

fn prometheus_release() -> String {
    format!("prometheus-{PROMETHEUS_VERSION}.linux-{}", release_arch().unwrap())
}

fn publish_releases(www: &Path) {
    let sum = |path: PathBuf| sha256(&fs::read(path).unwrap());
    let bin = www.join(kubernetes_release());
    programs(&bin, "v1.34.3");
    for name in KUBERNETES {
        fs::write(bin.join(format!("{name}.sha256")), sum(bin.join(name))).unwrap();
    }
    for (release, programs, list) in [
        (etcd_release(), &["etcd"][..], "SHA256SUMS"),
        (prometheus_release(), &PROMETHEUS, "sha256sums.txt"),
    ] {
        let archive = format!("{release}.tar.gz");
        for program in programs {
            script(&www.join(&release).join(program), &format!("echo released {program}"));
        }
        let tar = Command::new("tar").args(["-czf", &archive, &release]).current_dir(www).status();
        assert!(tar.unwrap().success());
        let sums = format!("0000  another.zip\n{}  {archive}\n", sum(www.join(&archive)));
        fs::write(www.join(list), sums).unwrap();
    }
}

fn serve(www: PathBuf, requests: Arc<AtomicUsize>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            requests.fetch_add(1, Ordering::SeqCst);
            let path = head[0].split(' ').nth(1).unwrap();
            let (status, body) = match fs::read(www.join(&path[1..])) {
                Ok(body) => ("200 OK", body),
                Err(_) => ("404 Not Found", Vec::new()),
            };
            write!(stream, "HTTP/1.0 {status}\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(&body).unwrap();
        }
    });
    url
}

#[test]
fn the_chosen_folder_wins_and_another_version_in_it_is_mentioned() {
    let mut machine = Machine::new();
    programs(&machine.at("bin"), "v1.34.0");
    programs(&machine.at("chosen"), "v1.35.1");
    machine.sources.chosen = Some(machine.at("chosen"));
    let (folder, notes) = machine.locate().unwrap();
    assert_eq!(folder, machine.at("chosen"));
    assert!(notes.contains("v1.35.1"), "{notes}");
}

#[test]
fn a_chosen_folder_that_lacks_a_program_is_an_error() {
    let mut machine = Machine::new();
    programs(&machine.at("chosen"), "v1.34.0");
    fs::remove_file(machine.at("chosen/etcd")).unwrap();
    machine.sources.chosen = Some(machine.at("chosen"));
    let refusal = machine.refusal();
    assert!(refusal.starts_with("SLUICE_SANDBOX_BIN"), "{refusal}");
    assert!(refusal.ends_with("etcd is missing"), "{refusal}");
}

#[test]
fn programs_on_the_path_are_used_only_at_the_right_version() {
    let machine = Machine::new();
    programs(&machine.at("bin"), "v1.34.0");
    assert_eq!(machine.locate().unwrap().0, machine.at("bin"));

    script(&machine.at("bin/kube-scheduler"), "echo Kubernetes v1.31.2");
    let (folder, notes) = machine.locate().unwrap();
    assert_eq!(folder, machine.cached());
    assert!(notes.contains("kube-scheduler is not Kubernetes 1.34"), "{notes}");
}

#[test]
fn micromamba_is_preferred_to_downloads_and_its_failure_is_shown() {
    let machine = Machine::new();
    script(&machine.at("bin/micromamba"), "echo no such package; exit 1");
    assert!(machine.refusal().contains("no such package"));

    programs(&machine.at("packages"), "v1.34.3");
    let packages = machine.at("packages");
    let install = format!(r#"mkdir "$4" && cp -R '{}' "$4/bin""#, packages.display());
    script(&machine.at("bin/micromamba"), &install);
    assert_eq!(machine.locate().unwrap().0, machine.cached());
    assert_eq!(machine.requests(), 0);
}

#[test]
fn concurrent_and_later_callers_share_one_download() {
    let machine = Machine::new();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(machine.locate().unwrap().0, machine.cached()));
        }
    });
    assert_eq!(machine.locate().unwrap(), (machine.cached(), String::new()));
    assert_eq!(machine.requests(), 10, "five files and five checksums");
}

#[test]
fn a_download_with_the_wrong_checksum_is_refused() {
    let kubectl = format!("{}/kubectl", kubernetes_release());
    for file in [kubectl, format!("{}.tar.gz", etcd_release())] {
        let machine = Machine::new();
        fs::write(machine.at("www").join(&file), "something else").unwrap();
        let refusal = machine.refusal();
        assert!(refusal.contains(&format!("{file} has the SHA-256 checksum")), "{refusal}");
        assert!(!machine.cached().exists());
    }
}

#[test]
fn an_install_that_stopped_halfway_is_done_again() {
    let machine = Machine::new();
    let last = format!("{}/kubectl", kubernetes_release());
    fs::remove_file(machine.at("www").join(&last)).unwrap();
    let refusal = machine.refusal();
    assert!(refusal.contains(&last) && refusal.contains("404"), "{refusal}");
    assert!(!machine.cached().exists());

    publish_releases(&machine.at("www"));
    let (folder, _) = machine.locate().unwrap();
    assert_eq!(version_of(&folder.join("kubectl")).unwrap(), "Kubernetes v1.34.3");
    assert!(!machine.at("cache/staging").exists());
}

#[test]
fn promtool_is_taken_from_the_path_or_installed_once() {
    let found = |machine: &Machine| {
        version_of(&machine.sources.prometheus(&mut drop).unwrap().path("promtool").unwrap())
    };
    let machine = Machine::new();
    for _ in 0..2 {
        assert_eq!(found(&machine).unwrap(), "released promtool");
    }
    assert_eq!(machine.requests(), 2, "one archive and its checksum");
    PROMETHEUS.iter().for_each(|it| script(&machine.at("bin").join(it), &format!("echo own {it}")));
    assert_eq!(found(&machine).unwrap(), "own promtool");

    let machine = Machine::new();
    for name in PROMETHEUS {
        script(&machine.at("package/usr/bin").join(name), &format!("echo packaged {name}"));
    }
    script(&machine.at("bin/apt-get"), r#"[ "$3" = update ] || touch p_amd64.deb p_arm64.deb"#);
    let extract = format!(r#"cp -R '{}' "$3""#, machine.at("package").display());
    script(&machine.at("bin/dpkg-deb"), &extract);
    assert_eq!(found(&machine).unwrap(), "packaged promtool");
}

#[test]
fn a_promtool_with_the_wrong_checksum_is_refused() {
    let machine = Machine::new();
    fs::write(machine.at(&format!("www/{}.tar.gz", prometheus_release())), "other").unwrap();
    let refusal = machine.sources.prometheus(&mut drop).unwrap_err().to_string();
    assert!(refusal.contains("has the SHA-256 checksum"), "{refusal}");
}

#[test]
fn a_tool_is_taken_from_the_path_or_installed_with_micromamba() {
    let machine = Machine::new();
    let found = || machine.sources.tool("helm", "kubernetes-helm", &mut drop);
    assert_eq!(found().unwrap_err().to_string(), "the tests need helm, or else micromamba");
    script(&machine.at("bin/micromamba"), r#"mkdir -p "$4/bin" && touch "$4/bin/helm""#);
    assert_eq!(found().unwrap(), machine.at("cache/helm/helm"));
    script(&machine.at("bin/helm"), "");
    assert_eq!(found().unwrap(), machine.at("bin/helm"));
}
