//! The layers that `docs/internals/architecture.md` describes.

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

/// A module's path from the root of its crate.
type Module = Vec<String>;

fn module_of(file: &Path) -> Module {
    let path = file.with_extension("");
    let names = path.iter().map(|name| name.to_str().unwrap());
    names.filter(|name| !["mod", "lib", "main"].contains(name)).map(str::to_owned).collect()
}

/// The paths that start with `crate` or `super` in the text of `module`.
fn named_in(module: &[String], text: &str) -> Vec<Module> {
    let path = Regex::new(r"\b(crate|super(?:::super)*)::((?:\w+::)*)(\{[^}]*|\w+)").unwrap();
    let code: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let mut named = Vec::new();
    for (_, [start, middle, ends]) in path.captures_iter(&code).map(|it| it.extract()) {
        let depth = if start == "crate" { 0 } else { module.len() - start.split("::").count() };
        for end in ends.split(['{', ',', ' ']) {
            let rest = middle.split_terminator("::").chain(end.split("::")).map(str::to_owned);
            named.push(module[..depth].iter().cloned().chain(rest).collect());
        }
    }
    named
}

/// For each top-level module and each folder of the crate, those beside it that it names.
fn imports(member: &str) -> BTreeMap<PathBuf, BTreeSet<PathBuf>> {
    let root = source_folder(member);
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for (file, text) in sources(&root) {
        let module = module_of(file.strip_prefix(&root).unwrap());
        for named in named_in(&module, &text) {
            let Some(fork) = module.iter().zip(&named).position(|(a, b)| a != b) else { continue };
            let [from, to] = [&module, &named].map(|it| PathBuf::from_iter(&it[..=fork]));
            if fork == 0 || root.join(&from).is_dir() {
                imports.entry(from).or_default().insert(to);
            }
        }
    }
    imports
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    for member in
        ["crds", "engine", "controllers", "operator", "simulator", "views", "dashboard", "."]
    {
        let mut left = imports(member);
        assert!(!left.is_empty(), "{member}");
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
