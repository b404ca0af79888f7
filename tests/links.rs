//! Every link in the docs leads somewhere, and so does every page that the code names.

#![cfg(test)]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let entries = entries.filter(|it| !it.ends_with("target") && !it.ends_with(".git"));
    entries.flat_map(|it| if it.is_dir() { files(&it) } else { vec![it] }).collect()
}

fn pages() -> impl Iterator<Item = PathBuf> {
    files(Path::new(ROOT)).into_iter().filter(|it| it.extension().is_some_and(|it| it == "md"))
}

/// The targets of a page's links, and the anchors that GitHub gives its headings.
fn links_and_anchors(page: &Path) -> (Vec<String>, BTreeSet<String>) {
    let (mut links, mut anchors, mut heading) = (Vec::new(), BTreeSet::new(), String::new());
    for event in Parser::new_ext(&fs::read_to_string(page).unwrap(), Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                links.push(dest_url.into_string())
            }
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => {
                let anchor = heading.to_lowercase().replace(' ', "-");
                anchors.insert(
                    anchor.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""),
                );
            }
            _ => {}
        }
    }
    links.retain(|it| !it.contains("://"));
    (links, anchors)
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in links_and_anchors(&page).0 {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists()
                || !(anchor.is_empty() || links_and_anchors(&target).1.contains(anchor))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_contents_list_every_page() {
    let (docs, contents) = (Path::new(ROOT).join("docs"), Path::new(ROOT).join("docs/README.md"));
    let listed = Vec::from_iter(links_and_anchors(&contents).0.iter().map(|it| docs.join(it)));
    let unlisted =
        pages().filter(|it| it.starts_with(&docs) && *it != contents && !listed.contains(it));
    assert_eq!(Vec::from_iter(unlisted), [] as [PathBuf; 0]);
}

#[test]
fn every_page_that_the_code_names_exists() {
    let name = Regex::new(r"(?:^|[\s`(])(docs/[\w/-]+\.md)").unwrap();
    for file in files(Path::new(ROOT)) {
        for found in name.captures_iter(&String::from_utf8_lossy(&fs::read(&file).unwrap())) {
            assert!(
                Path::new(ROOT).join(&found[1]).exists(),
                "{} names {}",
                file.display(),
                &found[1]
            );
        }
    }
}
