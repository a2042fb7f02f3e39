//! That sending a checkout and reserving a path cost the same however many commits it has.

use std::path::PathBuf;

use super::*;

pub fn file(number: usize) -> String {
    format!("part{}/module{}/file{number}.txt", number / 1000, number / 50 % 20)
}

/// Makes a packed checkout. Its first commit adds `files` of about 1 kB, and each later one changes a file.
pub fn checkout(machine: &Machine, name: &str, files: usize, commits: usize) -> PathBuf {
    let change = |number: usize, text: String| {
        format!("M 644 inline {}\ndata {}\n{text}\n", file(number), text.len())
    };
    let mut script = String::new();
    for commit in 0..commits {
        let date = 1_600_000_000 + commit;
        script += &format!(
            "commit refs/heads/main\ncommitter Bench <bench@localhost> {date} +0000\ndata 0\n"
        );
        let changed = if commit == 0 { 0..files } else { commit % files..commit % files + 1 };
        script.extend(changed.map(|number| {
            change(number, format!("line of file {number} in commit {commit}\n").repeat(32))
        }));
    }
    fs::write(machine.path("script"), script).unwrap();
    machine.folder_as_repo("").sh(&format!(
        "git init -q -b main {name}; cd {name}; git fast-import --quiet < ../script; git reset -q --hard"
    ));
    machine.path(name)
}

/// The median time of `line` in each checkout, after an edit. Every other edit is committed.
fn repeated(machine: &Machine, line: &str, commits: [usize; 2]) -> [f64; 2] {
    let names = commits.map(|count| format!("r{count}"));
    let folders = [0, 1].map(|at| checkout(machine, &names[at], 500, commits[at]));
    let mut round = 0;
    in_turns(41, || {
        round += 1;
        [0, 1].map(|at| {
            fs::write(folders[at].join(file(7)), format!("edit {round}\n")).unwrap();
            if round % 2 == 0 {
                let git = "git -c gc.auto=0 -c user.name=Bench -c user.email=bench@localhost";
                machine.folder_as_repo(&names[at]).sh(&format!("{git} commit -qam edit"));
            }
            let mut command = machine.command(&line.replace('#', &round.to_string()));
            command.current_dir(&folders[at]);
            timed(|| run(command))
        })
    })
}

#[test]
#[ignore = "a benchmark"]
fn many_commits() {
    let [a, _b] = fleet(["a", "b"]);
    let times = repeated(&a, "exec --machine b --repo . -- true", [60_000, 6000]);
    ratio(
        "A repeated `exec --repo` at 60,000 commits, beside 6,000",
        "ms",
        times,
        Goal::AtMost(1.2),
    );
    let times = repeated(&a, "reserve notes-#.txt", [100_000, 10_000]);
    ratio("A repeated `reserve` at 100,000 commits, beside 10,000", "ms", times, Goal::AtMost(1.2));
}
