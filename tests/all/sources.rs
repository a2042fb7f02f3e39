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

#[test]
fn every_code_is_documented() {
    let (errors, docs) = (read("node/api/src/error.rs"), read("docs/commands.md"));
    let codes = captures(r"(?m)^    ([A-Z]\w+),$", &errors)
        .into_iter()
        .map(|name| captures("([A-Z][^A-Z]*)", &name).join("_").to_uppercase());
    let codes: Vec<String> = codes
        .chain(captures(r#"&str = "([A-Z_]+)""#, &read("node/core/src/tasks/mod.rs")))
        .collect();
    assert!(codes.len() > 40, "the patterns no longer find the codes");
    for code in codes {
        assert!(docs.contains(&format!("`{code}`")), "docs/commands.md lacks {code}");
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
