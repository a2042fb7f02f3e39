//! Help for the arguments that mean the same in many commands, and so have none of their own.

/// Gives each argument of `command` and of its subcommands that has no help the usual one. `top` is the name of the
/// command directly below `bedo`.
pub fn explain(command: clap::Command, top: &str) -> clap::Command {
    let explained = command.mut_args(|arg| {
        let name = arg.get_value_names().and_then(<[_]>::first).map(ToString::to_string);
        let name = name.unwrap_or_else(|| arg.get_id().as_str().to_uppercase());
        match meaning(top, &name).filter(|_| arg.get_help().is_none()) {
            Some(help) => arg.help(help),
            None => arg,
        }
    });
    explained.mut_subcommands(|inner| explain(inner, top))
}

fn meaning(command: &str, value: &str) -> Option<&'static str> {
    Some(match (command, value) {
        (_, "THREAD") => "A thread's id or title, or @handle for your direct thread with a Bedo",
        (_, "@HANDLE") => "A Bedo, as @id or @id.machine",
        (_, "PERSON|@HANDLE") => "A person's name, or a Bedo's handle",
        (_, "PERSON") => "A person's name, as the board shows it",
        (_, "MACHINE") | ("machine", "NAME") => "The machine's name",
        (_, "TAG") => "A tag, such as gpu",
        (_, "TEXT") => "The text, as one argument",
        (_, "TITLE") => "The thread's title",
        (_, "SUBJECT") => "What the mail is about, in one line",
        (_, "LABEL") => "The routine's name among those of its Bedo",
        (_, "TEMPLATE") => "The name of a template, as `bedo workflow templates` lists it",
        (_, "SCOPE") => "A file, a folder or a glob, starting at the current folder",
        (_, "PROGRAM") => "The program and its arguments",
        (_, "MODEL") => "The model, by the name that the harness knows",
        (_, "WORKER") => "The worker's handle",
        (_, "APERTURE") => "The name of one of the app's calls",
        (_, "COPY") => "The name of the copy",
        (_, "NAME[@MACHINE]") => "Its name, with the machine that has it if that is another",
        (_, "NAME[@MACHINE]|URL") => "The name of a published app, or a git address",
        ("recruit" | "retire" | "register" | "unregister", "ID") => "The Bedo's id, such as dev",
        ("spawn" | "evict" | "despawn", "ID") => "The worker's id, such as tests",
        (_, "ID") => "Its id, or the first digits of that",
        ("ack", "MESSAGE") => "The message's id",
        ("commit", "MESSAGE") => "The commit message",
        ("config", "KEY") => "The setting, such as tasks.max_running",
        ("config", "VALUE") => "Its new value; a list is words with commas between them",
        ("app", "KEY") => "A key to take out of the shared state",
        ("app", "NAME") => "The app's name",
        ("app", "DIR") => "The app's folder",
        ("skill", "NAME") => "The skill's name",
        ("secret", "NAME") => "The secret's name",
        ("project" | "memory", "NAME") => "The project's name",
        ("project", "DIR") => "The project's folder",
        ("crew", "KIND") => "github, gitlab, gitea, azure or youtrack",
        ("attachment", "FILE") => "The file to attach",
        ("roster", "FILE") => "The roster file",
        ("backup" | "restore", "FILE") => "The backup file",
        _ => return None,
    })
}
