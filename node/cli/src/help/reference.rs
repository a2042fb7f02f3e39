//! Generates `docs/reference.md` from the commands' own help, and checks that the file is current.

use std::{env, fmt::Write, fs};

use super::{
    built,
    groups::{GROUPS, name_in},
    visible,
};

const HEAD: &str = "# Command reference

This page lists every command with its arguments and flags, as `bedo COMMAND --help` does.
[Commands and their JSON](commands.md) describes what they return. The page is generated from the program by
`BEDO_WRITE_DOCS=1 cargo test --workspace reference`.

Every command takes these flags:
";

fn markdown() -> String {
    let root = built(crate::root());
    let mut page = HEAD.to_owned() + &table(root.get_arguments().filter(|arg| arg.is_global_set()));
    for group in GROUPS {
        write!(page, "\n## {}\n", group.title).unwrap();
        for example in group.examples {
            let command = root.find_subcommand(name_in(example)).unwrap();
            let example = format!("\n```sh\nbedo {example}\n```\n");
            describe(&mut page, command, &example, &["help", "home", "json", "acting_as", "idem"]);
        }
    }
    page
}

/// The arguments in `inherited` have been listed further up.
fn describe(page: &mut String, command: &clap::Command, example: &str, inherited: &[&str]) {
    let name = command.get_bin_name().unwrap();
    let level = "#".repeat(if example.is_empty() { 4 } else { 3 });
    let about =
        escaped(&command.get_about().unwrap_or_else(|| panic!("{name} has no help")).to_string());
    let own = command.get_arguments().filter(|arg| !inherited.contains(&arg.get_id().as_str()));
    write!(page, "\n{level} {name}\n\n{about}.\n{example}{}", table(own)).unwrap();
    let passed = command.get_arguments().filter(|arg| arg.is_global_set());
    let inherited = Vec::from_iter(passed.map(|arg| arg.get_id().as_str()).chain(["help"]));
    for inner in visible(command) {
        describe(page, inner, "", &inherited);
    }
}

fn table<'a>(arguments: impl Iterator<Item = &'a clap::Arg>) -> String {
    let rows = String::from_iter(arguments.filter(|arg| !arg.is_hide_set()).map(row));
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n| --- | --- |\n{rows}") }
}

fn row(arg: &clap::Arg) -> String {
    let mut meaning = Vec::from_iter(arg.get_help().map(ToString::to_string));
    if arg.get_action().takes_values() {
        let choices =
            Vec::from_iter(arg.get_possible_values().iter().map(|it| it.get_name().to_owned()));
        let defaults = arg.get_default_values().iter().map(|value| value.to_string_lossy());
        meaning.extend((!choices.is_empty()).then(|| format!("[one of: {}]", choices.join(", "))));
        meaning.extend(defaults.map(|value| format!("[default: {value}]")));
    }
    assert!(!meaning.is_empty(), "{arg} has no help");
    let short =
        arg.get_short().filter(|_| arg.get_long().is_some()).map(|letter| format!("-{letter}, "));
    let spelling = format!("{}{arg}", short.unwrap_or_default()).replace('|', "\\|");
    format!("| `{spelling}` | {} |\n", escaped(&meaning.join(" ")).replace('|', "\\|"))
}

/// Outside of code spans, Markdown would swallow these characters.
fn escaped(text: &str) -> String {
    let parts = text.split('`').enumerate().map(|(index, part)| {
        if index % 2 == 0 { part.replace('<', "\\<").replace('*', "\\*") } else { part.to_owned() }
    });
    Vec::from_iter(parts).join("`")
}

#[test]
fn the_reference_is_that_of_this_program() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");
    if env::var_os("BEDO_WRITE_DOCS").is_some() {
        fs::write(file, markdown()).unwrap();
    }
    let is_current = fs::read_to_string(file).is_ok_and(|page| page == markdown());
    assert!(is_current, "run `BEDO_WRITE_DOCS=1 cargo test --workspace reference`");
}
