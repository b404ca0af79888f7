use std::env::consts::{ARCH, OS};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use ring::digest::{SHA256, digest};

use super::{KUBERNETES, PROMETHEUS, Programs};
use crate::process::{Process, empty_folder, tethered};

pub(super) const ETCD_RELEASE: &str = "v3.6.5";
pub(super) const PROMETHEUS_VERSION: &str = "3.5.0";

/// Makes `folder` hold the programs in `names`. If it does not yet, `fetch` is given an empty staging
/// folder and returns the place in it where it put them. A lock makes concurrent callers take turns,
/// and one rename publishes the result, so an interrupted install is never used.
pub(super) fn once(
    folder: &Path,
    names: &[&str],
    fetch: impl FnOnce(&Path) -> Result<PathBuf>,
) -> Result<()> {
    let is_installed = || names.iter().all(|name| folder.join(name).is_file());
    if is_installed() {
        return Ok(());
    }
    let cache = folder.parent().context("the cache folder has no parent")?;
    fs::create_dir_all(cache).with_context(|| format!("failed to create {}", cache.display()))?;
    let lock = File::create(cache.join("install.lock"))?;
    lock.lock()?;
    if is_installed() {
        return Ok(());
    }

    let staging = cache.join("staging");
    empty_folder(&staging)?;
    let fetched = Programs::within(&fetch(&staging)?);
    let kept = staging.join("kept");
    fs::create_dir(&kept)?;
    for name in names {
        fs::rename(fetched.path(name)?, kept.join(name))?;
    }
    empty_folder(folder)?;
    fs::rename(kept, folder)?;
    Ok(fs::remove_dir_all(staging)?)
}

pub(super) fn with_micromamba(
    micromamba: &Path,
    packages: &[&str],
    staging: &Path,
) -> Result<PathBuf> {
    let prefix = staging.join("env");
    create_environment(micromamba, &prefix, packages, staging)?;
    Ok(prefix.join("bin"))
}

/// Firefox cannot be moved away from its libraries, so only the file `done` is left in `staging`. Its package does
/// not depend on GTK and ALSA, which it cannot start without.
pub(super) fn firefox(micromamba: &Path, prefix: &Path, staging: &Path) -> Result<PathBuf> {
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    create_environment(
        micromamba,
        prefix,
        &["firefox", "geckodriver", "gtk3", "alsa-lib"],
        staging,
    )?;
    fs::write(staging.join("done"), "")?;
    Ok(staging.to_owned())
}

fn create_environment(
    micromamba: &Path,
    prefix: &Path,
    packages: &[&str],
    staging: &Path,
) -> Result<()> {
    let mut create = tethered(micromamba);
    create
        .args(["create", "--yes", "--prefix"])
        .arg(prefix)
        .arg("--root-prefix")
        .arg(staging.join("root"))
        .args(["--override-channels", "--channel", "conda-forge"])
        .args(packages);
    run("micromamba", &mut create, staging)
}

/// Unpacks the distribution's package, with lists of its own, so that it needs no root and starts no
/// server. conda-forge's `prometheus` lacks promtool.
pub(super) fn prometheus_with_apt(apt: &Path, dpkg_deb: &Path, staging: &Path) -> Result<PathBuf> {
    // Newer distributions have split promtool from the server.
    let packages = "?or(?exact-name(promtool),?exact-name(prometheus))";
    fs::create_dir_all(staging.join("lists/partial"))?;
    for args in [&["update"][..], &["download", packages]] {
        let mut command = tethered(apt);
        command
            .arg(format!("-oDir::State::Lists={}", staging.join("lists").display()))
            .arg(format!("-oDir::Cache={}", staging.display()));
        run("apt-get", command.args(args), staging)?;
    }
    let native = format!("_{}.deb", release_arch()?);
    for entry in fs::read_dir(staging)? {
        let file = entry?.path();
        if file.to_string_lossy().ends_with(&native) {
            run("dpkg-deb", tethered(dpkg_deb).arg("--extract").arg(file).arg("root"), staging)?;
        }
    }
    Ok(staging.join("root/usr/bin"))
}

/// The URLs of the projects' releases.
pub(super) struct Releases {
    pub(super) kubernetes: String,
    pub(super) etcd: String,
    pub(super) prometheus: String,
}

impl Releases {
    pub(super) fn official(kubernetes: &str) -> Self {
        Self {
            kubernetes: format!("https://dl.k8s.io/release/{kubernetes}"),
            etcd: format!("https://github.com/etcd-io/etcd/releases/download/{ETCD_RELEASE}"),
            prometheus: format!(
                "https://github.com/prometheus/prometheus/releases/download/v{PROMETHEUS_VERSION}"
            ),
        }
    }

    pub(super) fn download_control_plane(&self, staging: &Path) -> Result<PathBuf> {
        let arch = release_arch()?;
        let etcd = format!("etcd-{ETCD_RELEASE}-linux-{arch}");
        download_packed(&self.etcd, &etcd, "SHA256SUMS", &["etcd"], staging)?;

        let base = format!("{}/bin/linux/{arch}", self.kubernetes);
        for name in KUBERNETES {
            download_checked(&base, name, &format!("{name}.sha256"), staging)?;
            fs::set_permissions(staging.join(name), Permissions::from_mode(0o755))?;
        }
        Ok(staging.to_owned())
    }

    pub(super) fn download_prometheus(&self, staging: &Path) -> Result<PathBuf> {
        let release = format!("prometheus-{PROMETHEUS_VERSION}.linux-{}", release_arch()?);
        download_packed(&self.prometheus, &release, "sha256sums.txt", &PROMETHEUS, staging)?;
        Ok(staging.to_owned())
    }
}

pub(super) fn release_arch() -> Result<&'static str> {
    match (OS, ARCH) {
        ("linux", "x86_64") => Ok("amd64"),
        ("linux", "aarch64") => Ok("arm64"),
        _ => bail!("there are no programs to download for {OS} on {ARCH}; set SLUICE_SANDBOX_BIN"),
    }
}

/// Takes `programs` out of `RELEASE.tar.gz`, which has them in the folder `RELEASE`.
fn download_packed(
    base: &str,
    release: &str,
    sums: &str,
    programs: &[&str],
    staging: &Path,
) -> Result<()> {
    let archive = format!("{release}.tar.gz");
    download_checked(base, &archive, sums, staging)?;
    let mut unpack = tethered("tar");
    unpack.args(["-xzf", &archive, "--strip-components=1"]);
    unpack.args(programs.iter().map(|it| format!("{release}/{it}")));
    run("tar", &mut unpack, staging)
}

/// Downloads `name` and the file `sums`, which holds either a bare SHA-256 or `SUM NAME` lines.
fn download_checked(base: &str, name: &str, sums: &str, staging: &Path) -> Result<()> {
    for file in [sums, name] {
        let url = format!("{base}/{file}");
        let mut curl = tethered("curl");
        curl.args(["--fail", "--silent", "--show-error", "--location", "--retry", "3"])
            .args(["--connect-timeout", "30", "--speed-time", "60", "--noproxy", "127.0.0.1"])
            .args(["--output", file, &url]);
        run("curl", &mut curl, staging).with_context(|| format!("failed to download {url}"))?;
    }
    let listed = fs::read_to_string(staging.join(sums))?;
    let expected = listed
        .lines()
        .find_map(|line| {
            let mut words = line.split_whitespace();
            let sum = words.next()?;
            words.next().is_none_or(|file| file == name).then_some(sum)
        })
        .with_context(|| format!("{base}/{sums} has no checksum for {name}"))?;
    let actual = sha256(&fs::read(staging.join(name))?);
    ensure!(
        actual == expected,
        "{base}/{name} has the SHA-256 checksum {actual}, but {sums} says {expected:?}"
    );
    Ok(())
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    let sum = digest(&SHA256, bytes);
    sum.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn run(name: &str, command: &mut Command, staging: &Path) -> Result<()> {
    Process::spawn(name, command.current_dir(staging), &staging.join("install.log"))?.finish()
}
