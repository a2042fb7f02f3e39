//! What the program says about itself: `--help`, manual pages, completions, and what to do next.

mod arguments;
mod groups;
pub mod next;
#[cfg(test)]
mod reference;

use std::{fmt::Write, fs, io, path::PathBuf};

use bedo_api::{Error, Result};
use clap_mangen::Man;
use serde_json::json;

use self::groups::{GROUPS, Group, name_in};
use crate::session::{Session, Status};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the script with which a shell completes bedo's commands
    Completions { shell: clap_complete::Shell },
    /// Print the manual page for `man -l -`, or write one for each command
    Man {
        /// The folder to write them into
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
}

impl Command {
    /// `root` is what [`explained`] returns.
    pub fn run(self, session: &Session, mut root: clap::Command) -> Result<Status> {
        let mut text = Vec::new();
        let field = match self {
            Command::Man { out: Some(folder) } => return write_pages(session, root, folder),
            Command::Man { out: None } => {
                Man::new(root).render(&mut text).map_err(Error::internal)?;
                "page"
            }
            Command::Completions { shell } => {
                clap_complete::generate(shell, &mut root, "bedo", &mut text);
                "script"
            }
        };
        let text = String::from_utf8_lossy(&text);
        session.show(json!({ field: text }), |_| text.to_string())
    }
}

/// The whole command line, with its commands in groups and an example for each.
pub fn explained(mut root: clap::Command) -> clap::Command {
    let listing = String::from_iter(GROUPS.iter().map(|group| list(&root, group)));
    for (order, example) in GROUPS.iter().flat_map(|group| group.examples).enumerate() {
        root = root.mut_subcommand(name_in(example), |command| {
            let own =
                command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
            arguments::explain(command, name_in(example))
                .display_order(order)
                .after_help(format!("{own}Example:\n  bedo {example}"))
        });
    }
    let heading = *root.get_styles().get_header();
    root.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{listing}{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    ))
}

fn list(root: &clap::Command, Group { title, examples }: &Group) -> String {
    let (heading, literal) = (root.get_styles().get_header(), root.get_styles().get_literal());
    let mut text = format!("{heading}{title}:{heading:#}\n");
    for command in examples.iter().filter_map(|example| root.find_subcommand(name_in(example))) {
        let (name, about) = (command.get_name(), command.get_about().cloned().unwrap_or_default());
        writeln!(text, "  {literal}{name:12}{literal:#}  {about}").ok();
    }
    text + &format!("  Example:      bedo {}\n\n", examples[0])
}

fn write_pages(session: &Session, root: clap::Command, folder: PathBuf) -> Result<Status> {
    fn write(
        command: &clap::Command,
        folder: &PathBuf,
        files: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        let source = format!("bedo {}", bedo_api::VERSION);
        files.push(Man::new(command.clone()).source(source).generate_to(folder)?);
        visible(command).try_for_each(|inner| write(inner, folder, files))
    }
    let mut files = Vec::new();
    fs::create_dir_all(&folder)
        .and_then(|()| write(&built(root), &folder, &mut files))
        .map_err(|error| Error::io("write to", &folder, &error))?;
    let names = Vec::from_iter(files.iter().map(|file| file.to_string_lossy()));
    session.show(json!({ "files": names }), |_| {
        format!("Wrote {} manual pages to {}.", files.len(), folder.display())
    })
}

/// The command line with each command's full name and inherited flags filled in.
fn built(root: clap::Command) -> clap::Command {
    let mut root = root.disable_help_subcommand(true);
    root.build();
    root
}

fn visible(command: &clap::Command) -> impl Iterator<Item = &clap::Command> {
    command.get_subcommands().filter(|inner| !inner.is_hide_set())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::{Cli, root};

    #[test]
    fn each_command_is_in_one_group_with_an_example_that_parses() {
        let examples = Vec::from_iter(GROUPS.iter().flat_map(|group| group.examples));
        let (mut grouped, all) =
            (Vec::from_iter(examples.iter().map(|it| name_in(it))), Cli::command());
        let mut names = Vec::from_iter(visible(&all).map(clap::Command::get_name));
        grouped.sort();
        names.sort();
        assert_eq!(grouped, names);
        for example in examples {
            let words = shlex::split(&format!("bedo {example}")).unwrap();
            all.clone()
                .try_get_matches_from(words)
                .unwrap_or_else(|error| panic!("{example}: {error}"));
        }
    }

    #[test]
    fn the_list_of_commands_fits_a_hundred_columns() {
        let help = root().term_width(0).render_help().to_string();
        assert_eq!(Vec::from_iter(help.lines().filter(|line| line.len() > 100)), [""; 0]);
    }
}
