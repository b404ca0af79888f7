//! Finds or installs etcd, the Kubernetes programs, Prometheus, Helm, actionlint and a browser.

mod install;
#[cfg(test)]
mod tests;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use install::Releases;

/// Each minor version with the release of it that is downloaded. The first is the default, and the last the oldest that Sluice supports.
const KUBERNETES_VERSIONS: [(&str, &str); 2] = [("1.34", "v1.34.3"), ("1.30", "v1.30.14")];
const KUBERNETES: [&str; 4] =
    ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];
const PROMETHEUS: [&str; 2] = ["prometheus", "promtool"];

/// Where the sandbox's five programs are.
#[derive(Clone, Debug)]
pub struct Programs {
    folders: Vec<PathBuf>,
}

/// The places to look, in order.
struct Sources {
    minor: &'static str,
    chosen: Option<PathBuf>,
    path: Vec<PathBuf>,
    cache: PathBuf,
    releases: Releases,
}

impl Programs {
    /// Looks in `SLUICE_SANDBOX_BIN`, else on `PATH`, else in the user's cache folder, which it
    /// fills with micromamba or from the official releases. Blocks while it does.
    pub fn locate() -> Result<Self> {
        Sources::of_environment()?.locate(&mut print_note)
    }

    /// Finds `prometheus` and `promtool` in the same places, or installs them with apt or from their official release.
    pub fn prometheus() -> Result<Self> {
        Sources::of_environment()?.prometheus(&mut print_note)
    }

    pub fn helm() -> Result<PathBuf> {
        Sources::of_environment()?.tool("helm", "kubernetes-helm", &mut print_note)
    }

    pub fn actionlint() -> Result<PathBuf> {
        Sources::of_environment()?.tool("actionlint", "actionlint", &mut print_note)
    }

    /// A browser and its WebDriver server: Chromium's if both are on `PATH`, else Firefox's, which micromamba installs.
    pub(crate) fn browser() -> Result<[PathBuf; 2]> {
        let sources = Sources::of_environment()?;
        let at_hand = Programs { folders: sources.path };
        let chromium = at_hand.path("chromium").or_else(|_| at_hand.path("chromium-browser"));
        let may_be_chromium = env::var_os("SLUICE_BROWSER").is_none_or(|it| it != "firefox");
        if let (Ok(browser), Ok(driver), true) =
            (chromium, at_hand.path("chromedriver"), may_be_chromium)
        {
            return Ok([browser, driver]);
        }
        let prefix = sources.cache.join("firefox");
        install::once(&sources.cache.join("firefox-with-libraries"), &["done"], |staging| {
            let micromamba = at_hand
                .path("micromamba")
                .context("the browser tests need chromium and chromedriver, or else micromamba")?;
            print_note(format!("installing {} with micromamba", prefix.display()));
            install::firefox(&micromamba, &prefix, staging)
        })?;
        Ok(["bin/FirefoxApp/firefox", "bin/geckodriver"].map(|it| prefix.join(it)))
    }

    pub fn path(&self, name: &str) -> Result<PathBuf> {
        let mut candidates = self.folders.iter().map(|folder| folder.join(name));
        candidates.find(|path| path.is_file()).with_context(|| format!("{name} is missing"))
    }

    fn within(folder: &Path) -> Self {
        Self { folders: vec![folder.to_owned()] }
    }

    fn ensure_complete(&self) -> Result<()> {
        let mut names = KUBERNETES.into_iter().chain(["etcd"]);
        names.try_for_each(|name| self.path(name).map(drop))
    }

    fn ensure_version(&self, minor: &str) -> Result<()> {
        for name in KUBERNETES {
            let path = self.path(name)?;
            let version = version_of(&path)?;
            ensure!(
                version.contains(&format!("v{minor}.")),
                "{} is not Kubernetes {minor}: it reports {version:?}",
                path.display()
            );
        }
        Ok(())
    }
}

impl Sources {
    fn of_environment() -> Result<Self> {
        let setting = |name| env::var_os(name).filter(|value| !value.is_empty());
        let cache = setting("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".cache")))
            .context("set XDG_CACHE_HOME or HOME, to say where programs may be cached")?;
        let wanted = setting("SLUICE_SANDBOX_KUBERNETES");
        let mut versions = KUBERNETES_VERSIONS.into_iter();
        let (minor, release) = versions
            .find(|(minor, _)| wanted.as_ref().is_none_or(|it| it == minor))
            .with_context(|| {
                format!(
                    "SLUICE_SANDBOX_KUBERNETES must be one of {:?}",
                    KUBERNETES_VERSIONS.map(|it| it.0)
                )
            })?;
        Ok(Self {
            minor,
            chosen: setting("SLUICE_SANDBOX_BIN").map(std::path::absolute).transpose()?,
            path: env::split_paths(&setting("PATH").unwrap_or_default()).collect(),
            cache: cache.join("sluice"),
            releases: Releases::official(release),
        })
    }

    fn locate(&self, note: &mut dyn FnMut(String)) -> Result<Programs> {
        if let Some(folder) = &self.chosen {
            let chosen = Programs::within(folder);
            chosen
                .ensure_complete()
                .with_context(|| format!("SLUICE_SANDBOX_BIN names {}", folder.display()))?;
            if let Err(error) = chosen.ensure_version(self.minor) {
                note(format!("using SLUICE_SANDBOX_BIN, although {error:#}"));
            }
            return Ok(chosen);
        }

        let on_path = Programs { folders: self.path.clone() };
        if on_path.ensure_complete().is_ok() {
            match on_path.ensure_version(self.minor) {
                Ok(()) => return Ok(on_path),
                Err(error) => note(format!("not using the programs on PATH: {error:#}")),
            }
        }

        let folder = self.cache.join(format!("kubernetes-{}", self.minor));
        install::once(&folder, &[&KUBERNETES[..], &["etcd"]].concat(), |staging| {
            let fetched = if let Ok(micromamba) = on_path.path("micromamba") {
                note(format!("installing {} with micromamba", folder.display()));
                let [server, client] =
                    ["server", "client"].map(|it| format!("kubernetes-{it}={}", self.minor));
                install::with_micromamba(&micromamba, &["etcd", &server, &client], staging)?
            } else {
                note(format!("downloading the official releases to {}", folder.display()));
                self.releases.download_control_plane(staging)?
            };
            Programs::within(&fetched).ensure_version(self.minor)?;
            Ok(fetched)
        })?;
        Ok(Programs::within(&folder))
    }

    fn at_hand(&self) -> Programs {
        Programs { folders: self.chosen.iter().chain(&self.path).cloned().collect() }
    }

    fn prometheus(&self, note: &mut dyn FnMut(String)) -> Result<Programs> {
        let at_hand = self.at_hand();
        if PROMETHEUS.iter().all(|name| at_hand.path(name).is_ok()) {
            return Ok(at_hand);
        }
        let folder = self.cache.join("prometheus");
        install::once(&folder, &PROMETHEUS, |staging| {
            if let (Ok(apt), Ok(dpkg_deb)) = (at_hand.path("apt-get"), at_hand.path("dpkg-deb")) {
                note(format!("unpacking Prometheus' package to {}", folder.display()));
                install::prometheus_with_apt(&apt, &dpkg_deb, staging)
            } else {
                note(format!("downloading the official Prometheus to {}", folder.display()));
                self.releases.download_prometheus(staging)
            }
        })?;
        Ok(Programs::within(&folder))
    }

    /// A program that is one file, from conda-forge's `package` unless it is at hand.
    fn tool(&self, name: &str, package: &str, note: &mut dyn FnMut(String)) -> Result<PathBuf> {
        let (at_hand, folder) = (self.at_hand(), self.cache.join(name));
        at_hand.path(name).or_else(|_| {
            install::once(&folder, &[name], |staging| {
                let micromamba = at_hand
                    .path("micromamba")
                    .with_context(|| format!("the tests need {name}, or else micromamba"))?;
                note(format!("installing {} with micromamba", folder.display()));
                install::with_micromamba(&micromamba, &[package], staging)
            })?;
            Ok(folder.join(name))
        })
    }
}

fn print_note(note: String) {
    eprintln!("sandbox: {note}");
}

/// The first line that a Kubernetes program prints about its version.
fn version_of(program: &Path) -> Result<String> {
    let args: &[_] =
        if program.ends_with("kubectl") { &["version", "--client"] } else { &["--version"] };
    let output = Command::new(program).args(args).output();
    let output = output.with_context(|| format!("failed to run {}", program.display()))?;
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(text.lines().next().unwrap_or_default().to_owned())
}
