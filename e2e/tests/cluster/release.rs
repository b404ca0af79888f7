//! What a release is made with.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;
use sluice_e2e::{Programs, operator_binary, workspace_path};

fn printed(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output()?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    ensure!(output.status.success(), "{command:?} failed: {stdout}{stderr}");
    Ok(output.stdout)
}

fn sha256(file: &Path) -> Result<String> {
    Ok(String::from_utf8(printed(Command::new("sha256sum").arg(file))?[..64].to_vec())?)
}

#[test]
fn actionlint_accepts_the_workflow() -> Result<()> {
    printed(
        Command::new(Programs::actionlint()?).arg(workspace_path(".github/workflows/release.yaml")),
    )
    .map(drop)
}

#[test]
fn the_image_is_an_oci_archive_whose_binary_runs_as_no_root() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let at = |path: &str| folder.path().join(path);
    let unpack =
        |archive| printed(Command::new("tar").arg("-xf").arg(archive).current_dir(&folder));
    fs::write(
        at("image.tar"),
        printed(Command::new(workspace_path("release/image")).arg(operator_binary()?))?,
    )?;
    unpack(at("image.tar"))?;
    let blob = |descriptor: &Value| {
        let digest = descriptor["digest"].as_str().unwrap_or_default();
        let file = at("blobs").join(digest.replace(':', "/"));
        ensure!(
            digest == format!("sha256:{}", sha256(&file)?)
                && descriptor["size"] == file.metadata()?.len()
        );
        Ok(file)
    };
    let json = |file| anyhow::Ok(serde_json::from_slice::<Value>(&fs::read(file)?)?);
    let manifest = json(blob(&json(at("index.json"))?["manifests"][0])?)?;
    let config = json(blob(&manifest["config"])?)?;
    assert_eq!(config["config"]["User"], "65532:65532");
    assert_eq!(config["rootfs"]["diff_ids"][0], manifest["layers"][0]["digest"]);
    unpack(blob(&manifest["layers"][0])?)?;
    assert!(printed(Command::new(at("sluice")).arg("--version"))?.starts_with(b"sluice "));
    Ok(())
}

#[test]
fn the_krew_manifest_names_each_archive_with_its_sum() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let names = ["x86_64", "aarch64"].map(|it| format!("sluice-1.2.3-linux-{it}.tar.gz"));
    names.iter().try_for_each(|name| fs::write(folder.path().join(name), name))?;
    let mut krew = Command::new(workspace_path("release/krew"));
    krew.args(["1.2.3", "https://example.com", "https://example.com/v1.2.3"]).arg(folder.path());
    let manifest: Value = serde_saphyr::from_slice(&printed(&mut krew)?)?;
    for (index, (name, architecture)) in names.iter().zip(["amd64", "arm64"]).enumerate() {
        let platform = &manifest["spec"]["platforms"][index];
        assert_eq!(platform["selector"]["matchLabels"]["arch"], architecture);
        assert_eq!(platform["uri"], format!("https://example.com/v1.2.3/{name}"));
        assert_eq!(platform["sha256"], sha256(&folder.path().join(name))?);
    }
    Ok(())
}
