//! Every command, grouped by the job that it serves, with an example.

pub struct Group {
    pub title: &'static str,
    /// Each starts with the name of its command. The first also stands for the group in `bedo --help`.
    pub examples: &'static [&'static str],
}

/// The everyday ones come first.
pub const GROUPS: &[Group] = &[
    Group {
        title: "Every day",
        examples: &[
            "handoff --to @dev --repo . 'Fix the parser.'",
            "chat @dev",
            "exec --tag gpu --repo . -- cargo test",
            "shell gpu-box --name work",
            "fleet --tag gpu",
            "web",
            "digest --since 12h",
            "approvals",
            "approve 3f9c --always 'cargo test ...'",
            "deny 3f9c --reason 'Leave the schema alone.'",
            "answer 3f9c staging",
        ],
    },
    Group {
        title: "Getting started",
        examples: &[
            "init --name laptop",
            "invite --mine",
            "join KEY --name gpu-box --tag gpu",
            "harness install claude",
            "recruit dev --harness claude --job 'Writes the code'",
            "demo --web",
            "doctor",
        ],
    },
    Group {
        title: "Tasks and their changes",
        examples: &[
            "task steps 8e41 --follow",
            "tasks --state running",
            "workspace apply 8e41",
            "workspaces",
            "commit --message 'Accept tabs' src/parser.rs",
            "push",
            "tidy",
        ],
    },
    Group {
        title: "Shells, files and ports",
        examples: &["cp -r data gpu-box:sets/", "forward gpu-box 8888", "attach work", "shells"],
    },
    Group {
        title: "Threads",
        examples: &[
            "say Release 'This is still wrong.' --attach screen.png",
            "read Release --last 20",
            "ask @dev 'What is left to do?'",
            "search 'flaky test'",
            "thread new Release --with gpu-box",
            "threads",
            "attachment save 5b2e",
            "watch --thread Release",
        ],
    },
    Group {
        title: "Bedos",
        examples: &[
            "usage --since 7d",
            "bedos --long",
            "retire dev",
            "loadouts --machine gpu-box",
            "status-line --as dev 'Reviewing the parser'",
            "memory add --project shop 'Prices are whole cents.'",
            "roster check roster.jsonc",
        ],
    },
    Group {
        title: "Automation",
        examples: &[
            "routine add @dev nightly --every 1d --at 02:30 --goal 'Build main.'",
            "routines",
            "clock next --every 1d --at 02:30",
            "workflow templates",
            "workflows",
            "crew take shop 42",
            "crews",
        ],
    },
    Group {
        title: "Apps and skills",
        examples: &["app new tickets --from tickets", "apps", "skill list", "market"],
    },
    Group {
        title: "Your phone",
        examples: &[
            "notify add https://ntfy.sh/YOUR-TOPIC",
            "phone --name pixel",
            "devices",
            "device revoke pixel",
        ],
    },
    Group {
        title: "Agents in a terminal",
        examples: &[
            "mcp install claude",
            "register api --job 'Works on the API'",
            "unregister api",
            "spawn tests --harness codex",
            "screen tests",
            "ready --as tests",
            "evict tests",
            "despawn tests",
            "inbox --as api --wait",
            "send --to @api --subject Schema 'The schema has changed.'",
            "ack --as api 5b2e",
            "reserve 'src/auth/**' --ttl 4h",
            "release 'src/auth/**'",
            "reservations",
        ],
    },
    Group {
        title: "Rights and secrets",
        examples: &[
            "grant new --to contractor --allow exec --on gpu-box --command 'make ...'",
            "grants",
            "allowances",
            "allowance revoke 3f9c",
            "secret set github",
            "audit --last 20",
        ],
    },
    Group {
        title: "Machines of the fleet",
        examples: &[
            "tags add gpu",
            "project add shop ~/code/shop",
            "connect 203.0.113.7:4717",
            "machine remove old-laptop --dry-run",
            "leave",
            "recover --key-file recovery.txt",
        ],
    },
    Group {
        title: "This machine's node",
        examples: &[
            "service install",
            "up",
            "down --dry-run",
            "status",
            "config set tasks.max_running 4",
            "logs --level warn --since 1h",
            "backup bedo.backup",
            "restore bedo.backup",
            "uninstall --dry-run",
        ],
    },
    Group {
        title: "Help for shells and scripts",
        examples: &["completions bash", "man --out man1", "schema thread.new"],
    },
];

/// The name of the command that `example` shows.
pub fn name_in(example: &str) -> &str {
    example.split_once(' ').map_or(example, |(name, _)| name)
}
