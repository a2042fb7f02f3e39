//! Reading the arguments of `cp`: which paths are on which machine.

use bedo_api::{Code, Error, Result};
use bedo_proto::copy::{End, name_of};

/// One end of the copy, with its machine. That is `None` for this command's own end, and empty for a workspace's.
#[derive(Debug, PartialEq)]
pub struct Side {
    pub machine: Option<String>,
    pub end: End,
}

/// As with scp, a colon before any slash ends a machine's name.
fn split(word: &str) -> (Option<String>, String) {
    match word.split_once(':').filter(|(machine, _)| !machine.contains('/')) {
        Some((machine, "")) => (Some(machine.to_owned()), ".".to_owned()),
        Some((machine, path)) => (Some(machine.to_owned()), path.to_owned()),
        None => (None, word.to_owned()),
    }
}

/// The sending and the receiving side.
pub fn sides(sources: &[String], target: &str, recursive: bool) -> Result<[Side; 2]> {
    let misuse = |message, hint| Err(Error::new(Code::Usage, message, hint));
    let (machines, sources): (Vec<_>, Vec<_>) = sources.iter().map(|word| split(word)).unzip();
    let (to, target) = split(target);
    if target.is_empty() || sources.iter().any(String::is_empty) {
        return misuse("a path is empty", "write . for the present folder");
    }
    if (to.is_none() && target == "-")
        || (machines[0].is_none() && sources.iter().any(|it| it == "-"))
    {
        return misuse(
            "cp does not use stdin or stdout",
            "pass bytes through with `bedo exec`, or write ./- for a file",
        );
    }
    if machines.iter().any(|machine| *machine != machines[0]) {
        return misuse("the sources are on several machines", "run one `bedo cp` for each machine");
    }
    if machines[0].is_none() && to.is_none() {
        return misuse(
            "neither side names a machine",
            "write the source or the target as MACHINE:PATH",
        );
    }
    let names = sources.iter().map(|source| name_of(source).to_owned()).collect();
    Ok([
        Side { machine: machines[0].clone(), end: End::Send { sources, recursive } },
        Side { machine: to, end: End::Receive { names, target, recursive } },
    ])
}

#[test]
fn only_a_colon_before_any_slash_names_a_machine() {
    let cases = [
        ("gpu:a:b", Some("gpu"), "a:b"),
        ("gpu:", Some("gpu"), "."),
        (":out", Some(""), "out"),
        ("./12:30.log", None, "./12:30.log"),
    ];
    for (word, machine, path) in cases {
        assert_eq!(split(word), (machine.map(String::from), path.to_owned()));
    }
}
