//! Finds or installs etcd, the Kubernetes programs, promtool and a browser.

mod install;
#[cfg(test)]
mod tests;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use install::Releases;

const KUBERNETES_MINOR: &str = "1.34";
const KUBERNETES: [&str; 4] =
    ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];
const PROMTOOL: &str = "promtool";

/// Where the sandbox's five programs are.
#[derive(Clone, Debug)]
pub struct Programs {
    folders: Vec<PathBuf>,
}

/// The places to look, in order.
struct Sources {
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

    /// Finds Prometheus' `promtool` in the same places, or installs it with apt or from its official release.
    pub fn promtool() -> Result<PathBuf> {
        Sources::of_environment()?.promtool(&mut print_note)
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
        install::once(&sources.cache.join("firefox-installed"), &["done"], |staging| {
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

    fn ensure_version(&self) -> Result<()> {
        for name in KUBERNETES {
            let path = self.path(name)?;
            let version = version_of(&path)?;
            ensure!(
                version.contains(&format!("v{KUBERNETES_MINOR}.")),
                "{} is not Kubernetes {KUBERNETES_MINOR}: it reports {version:?}",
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
        Ok(Self {
            chosen: setting("SLUICE_SANDBOX_BIN").map(std::path::absolute).transpose()?,
            path: env::split_paths(&setting("PATH").unwrap_or_default()).collect(),
            cache: cache.join("sluice"),
            releases: Releases::official(),
        })
    }

    fn locate(&self, note: &mut dyn FnMut(String)) -> Result<Programs> {
        if let Some(folder) = &self.chosen {
            let chosen = Programs::within(folder);
            chosen
                .ensure_complete()
                .with_context(|| format!("SLUICE_SANDBOX_BIN names {}", folder.display()))?;
            if let Err(error) = chosen.ensure_version() {
                note(format!("using SLUICE_SANDBOX_BIN, although {error:#}"));
            }
            return Ok(chosen);
        }

        let on_path = Programs { folders: self.path.clone() };
        if on_path.ensure_complete().is_ok() {
            match on_path.ensure_version() {
                Ok(()) => return Ok(on_path),
                Err(error) => note(format!("not using the programs on PATH: {error:#}")),
            }
        }

        let folder = self.cache.join(format!("kubernetes-{KUBERNETES_MINOR}"));
        install::once(&folder, &[&KUBERNETES[..], &["etcd"]].concat(), |staging| {
            let fetched = if let Ok(micromamba) = on_path.path("micromamba") {
                note(format!("installing {} with micromamba", folder.display()));
                install::with_micromamba(&micromamba, staging)?
            } else {
                note(format!("downloading the official releases to {}", folder.display()));
                self.releases.download_control_plane(staging)?
            };
            Programs::within(&fetched).ensure_version()?;
            Ok(fetched)
        })?;
        Ok(Programs::within(&folder))
    }

    fn promtool(&self, note: &mut dyn FnMut(String)) -> Result<PathBuf> {
        let at_hand = Programs { folders: self.chosen.iter().chain(&self.path).cloned().collect() };
        if let Ok(promtool) = at_hand.path(PROMTOOL) {
            return Ok(promtool);
        }
        let folder = self.cache.join("prometheus");
        install::once(&folder, &[PROMTOOL], |staging| {
            if let (Ok(apt), Ok(dpkg_deb)) = (at_hand.path("apt-get"), at_hand.path("dpkg-deb")) {
                note(format!("unpacking promtool's package to {}", folder.display()));
                install::promtool_with_apt(&apt, &dpkg_deb, staging)
            } else {
                note(format!("downloading the official promtool to {}", folder.display()));
                self.releases.download_promtool(staging)
            }
        })?;
        Ok(folder.join(PROMTOOL))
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
