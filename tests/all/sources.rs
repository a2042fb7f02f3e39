//! Rules about the sources and the docs that no compiler checks.

use std::{fs, path::Path};

use regex::Regex;

use crate::harness::*;

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).unwrap()
}

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// Clippy checks who starts a process and who names a socket's type; see `node/clippy.toml`.
#[test]
fn only_the_sys_crate_depends_on_the_operating_system() {
    let pattern = concat!(
        r"(?-u)(\bos::(?:\{|unix|fd|linux)|::unix::|\b(?:rustix|nix|libc)[:.][[:graph:]]",
        r#"|"/proc|\btarget_os\b)"#
    );
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut found_in_sys = 0;
    for file in ["node", "proto", "crdt"].iter().flat_map(|top| files_under(&root.join(top))) {
        if file.extension().is_none_or(|ending| ending != "rs") && !file.ends_with("Cargo.toml") {
            continue;
        }
        let found = captures(pattern, &read(&file));
        if file.starts_with(root.join("node/sys")) {
            found_in_sys += found.len();
        } else {
            assert!(found.is_empty(), "{} has {found:?}; move that to node/sys", file.display());
        }
    }
    assert!(found_in_sys > 20, "the pattern no longer finds what it is for");
}

#[test]
fn every_code_is_documented() {
    let (errors, docs) = (read("node/api/src/error.rs"), read("docs/errors.md"));
    let codes = captures(r"(?m)^    ([A-Z]\w+),$", &errors)
        .into_iter()
        .map(|name| captures("([A-Z][^A-Z]*)", &name).join("_").to_uppercase());
    let codes: Vec<String> = codes
        .chain(captures(r#"&str = "([A-Z_]+)""#, &read("node/core/src/tasks/fault.rs")))
        .collect();
    assert!(codes.len() > 40, "the patterns no longer find the codes");
    for code in codes {
        assert!(docs.contains(&format!("`{code}`")), "docs/errors.md lacks {code}");
    }
}

#[test]
fn every_command_and_setting_is_documented() {
    let machine = Machine::new("docs");
    let commands = captures(r"(?m)^  ([a-z][\w-]+)  ", &machine.run("--help").text());
    let settings = captures(r"(?m)^(\S+) = ", &machine.run("config show").text());
    assert!(commands.len() > 20 && settings.len() > 10, "the patterns no longer find them");
    for (names, doc) in [(commands, "docs/commands.md"), (settings, "docs/settings.md")] {
        for name in names.iter().filter(|name| *name != "help") {
            assert!(read(doc).contains(&format!("`{name}")), "{doc} lacks {name}");
        }
    }
}

/// GitHub's anchor for a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    String::from_iter(kept).to_lowercase().replace(' ', "-")
}

#[test]
fn every_page_of_the_manual_is_in_the_readme_and_every_link_leads_somewhere() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut pages = files_under(&root.join("docs"));
    pages.retain(|file| file.extension().is_some_and(|ending| ending == "md"));
    for page in &pages {
        let link = format!("](docs/{})", page.file_name().unwrap().display());
        assert!(read("README.md").contains(&link), "the README lacks {link}");
    }
    for page in pages.into_iter().chain([root.join("README.md"), root.join("deploy/README.md")]) {
        for link in captures(r"\]\(([^):\s]+)\)", &read(&page)) {
            let (file, heading) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                captures(r"(?m)^#+ (.*)$", &read(&target)).iter().any(|it| anchor(it) == heading)
            };
            assert!(
                target.exists() && (heading.is_empty() || has_heading()),
                "{}: {link}",
                page.display()
            );
        }
    }
}
