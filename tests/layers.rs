//! The layers that `docs/architecture.md` describes.

#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

const PURE_CRATES: [&str; 3] = ["crds", "engine", "controllers"];

/// The text of each source file under `path`, without its tests.
fn sources(path: &Path) -> Vec<(PathBuf, String)> {
    if path.file_stem().is_some_and(|name| name == "tests") {
        Vec::new()
    } else if path.is_dir() {
        fs::read_dir(path).unwrap().flat_map(|entry| sources(&entry.unwrap().path())).collect()
    } else {
        let text = fs::read_to_string(path).unwrap();
        vec![(path.to_owned(), text.split("#[cfg(test)]\nmod tests").next().unwrap().to_owned())]
    }
}

fn source_folder(member: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(member).join("src")
}

/// For each top-level module of the crate, the others that it names.
fn imports(member: &str) -> BTreeMap<String, BTreeSet<String>> {
    let root = source_folder(member);
    let [from_root, from_top] = ["crate", "(?:crate|super)"]
        .map(|start| Regex::new(&format!(r"\b{start}::(\{{[^}}]*|\w+)")).unwrap());
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, text) in sources(&root) {
        let top = Path::new(path.strip_prefix(&root).unwrap().iter().next().unwrap());
        let paths = if path.parent() == Some(&root) { &from_top } else { &from_root };
        let module = top.file_stem().unwrap().to_str().unwrap();
        let code =
            text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<String>();
        let names = paths
            .captures_iter(&code)
            .flat_map(|it| it.get(1).unwrap().as_str().split(['{', ',', ' ']));
        imports
            .entry(module.to_owned())
            .or_default()
            .extend(names.filter(|it| *it != module).map(str::to_owned));
    }
    imports
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    for member in ["crds", "engine", "controllers", "operator", "simulator", "."] {
        let mut left = imports(member);
        while let Some(bottom) =
            left.keys().find(|it| left[*it].iter().all(|used| !left.contains_key(used)))
        {
            left.remove(&bottom.clone());
        }
        assert!(left.is_empty(), "in {member}, there is a circle among {left:?}");
    }
}

#[test]
fn the_pure_crates_read_no_clock() {
    for (path, text) in PURE_CRATES.iter().flat_map(|member| sources(&source_folder(member))) {
        assert!(!text.contains("::now"), "{}", path.display());
    }
}

#[test]
fn the_pure_crates_build_with_no_runtime_and_no_client() {
    let output = Command::new(env!("CARGO"))
        .args([
            "tree",
            "--frozen",
            "--package=sluice-controllers",
            "--edges=normal",
            "--prefix=none",
        ])
        .output()
        .unwrap();
    let tree = String::from_utf8(output.stdout).unwrap();
    let has = |name: &str| tree.lines().any(|line| line.starts_with(&format!("{name} ")));
    assert!(has("sluice-engine"), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(!has("tokio") && !has("kube-client"), "{tree}");
}
