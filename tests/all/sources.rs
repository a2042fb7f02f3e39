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

/// What each module of the node may import, as `docs/architecture.md` draws it.
fn may_import(module: &str) -> Vec<&'static str> {
    let base = ["sys", "config", "api", "client"];
    let adapters = ["store", "mesh", "harness", "git", "tmux"];
    let inner = [
        "engine",
        "fleet",
        "mail",
        "rights",
        "threads",
        "tasks",
        "skills",
        "bedos",
        "routines",
        "inbox",
        "reservations",
        "workflows",
        "ops",
        "daemon",
        "simulation",
    ];
    match inner.iter().position(|other| *other == module) {
        Some(at) => [&base, &adapters[..], &inner[..at]].concat(),
        None => base.into(),
    }
}

#[test]
fn a_module_imports_only_from_earlier_ones() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../node/src");
    let nested = Regex::new(r"(crate::\{[^{}]*?\w)::\{[^{}]*\}").unwrap();
    let innermost = Regex::new(r"(\w::\{[^{};]*?\w)::\{[^{}]*\}").unwrap();
    let mut imports = 0;
    for file in files_under(&root) {
        let module = file
            .strip_prefix(&root)
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        // Of `crate::{a::{x, y}, b}` only `a` and `b` are modules.
        let mut source = fs::read_to_string(&file).unwrap();
        while nested.is_match(&source) || innermost.is_match(&source) {
            source = innermost.replace_all(&nested.replace_all(&source, "$1"), "$1").into_owned();
        }
        let listed = captures(r"crate::\{([^}]*)\}", &source)
            .into_iter()
            .flat_map(|list| captures(r"(?:^|,)\s*(\w+)", &list));
        for import in listed.chain(captures(r"crate::(\w+)", &source)) {
            imports += 1;
            assert!(
                import == module || may_import(module).contains(&import.as_str()),
                "{} imports {import}",
                file.display()
            );
        }
    }
    assert!(imports > 100, "the pattern no longer finds the imports");
}

#[test]
fn every_code_is_documented() {
    let (errors, docs) = (read("node/src/api/error.rs"), read("docs/commands.md"));
    let codes = captures(r"(?m)^    ([A-Z]\w+),$", &errors)
        .into_iter()
        .map(|name| captures("([A-Z][^A-Z]*)", &name).join("_").to_uppercase());
    let codes: Vec<String> =
        codes.chain(captures(r#"&str = "([A-Z_]+)""#, &read("node/src/tasks/mod.rs"))).collect();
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
