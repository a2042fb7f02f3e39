//! The harnesses that are found without a setting, and which of their versions the node trusts.

use std::path::Path;

use bedo_proto::Name;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Known {
    Claude,
    Codex,
    Gemini,
    Qwen,
    OpenCode,
}

/// The files and variables that a confined harness gets. The files are within `folder`.
pub struct Needs {
    /// Its folder in the user's home, and the variable that can name another.
    pub folder: (&'static str, Option<&'static str>),
    /// These stay writable, since a harness replaces its tokens as they expire.
    pub logins: &'static [&'static str],
    /// These are read-only, since they can name programs that the user's own sessions run.
    pub settings: &'static [&'static str],
    /// The folders of its conversations. Each thread gets its own, apart from the user's.
    pub sessions: &'static [&'static str],
    /// The starts of the variables' names.
    pub variables: &'static [&'static str],
}

/// A program that speaks ACP for an agent that does not, and brings that agent's own program with it.
pub struct Adapter {
    /// The version that the tests run.
    pub version: &'static str,
    /// The argument after which the rest goes to the agent's own program.
    pub to_agent: &'static str,
    /// With these arguments that program fails unless it has a login.
    pub login_status: &'static [&'static str],
    pub log_in: &'static [&'static str],
}

impl Adapter {
    pub const CLAUDE: Self = Self {
        version: "0.101.0",
        to_agent: "--cli",
        login_status: &["auth", "status"],
        log_in: &["auth", "login"],
    };
    pub const CODEX: Self = Self {
        version: "2.13.0",
        to_agent: "cli",
        login_status: &["login", "status"],
        log_in: &["login"],
    };
}

/// A major and a minor version.
type Release = (u32, u32);

impl Known {
    /// In the order of preference.
    pub const ALL: [Known; 5] =
        [Known::Claude, Known::Codex, Known::Gemini, Known::Qwen, Known::OpenCode];

    /// The harness that `argv` runs. If the program is unknown, as a wrapper script is, this falls
    /// back on the harness called `name`.
    pub fn of(name: &Name, argv: &[String]) -> Option<Self> {
        let program = Path::new(argv.first()?);
        let by_program = Self::ALL.into_iter().find(|known| program.ends_with(known.command()[0]));
        by_program.or(Self::ALL.into_iter().find(|known| known.name() == name.as_str()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Known::Claude => "claude",
            Known::Codex => "codex",
            Known::Gemini => "gemini",
            Known::Qwen => "qwen",
            Known::OpenCode => "opencode",
        }
    }

    /// The command that speaks ACP.
    pub fn command(self) -> &'static [&'static str] {
        match self {
            Known::Claude => &["claude-agent-acp"],
            Known::Codex => &["codex-acp"],
            Known::Gemini => &["gemini", "--acp"],
            Known::Qwen => &["qwen", "--acp"],
            Known::OpenCode => &["opencode", "acp"],
        }
    }

    /// The npm package that has the command.
    pub fn package(self) -> &'static str {
        match self {
            Known::Claude => "@agentclientprotocol/claude-agent-acp",
            Known::Codex => "@agentclientprotocol/codex-acp",
            Known::Gemini => "@google/gemini-cli",
            Known::Qwen => "@qwen-code/qwen-code",
            Known::OpenCode => "opencode-ai",
        }
    }

    /// The command that installs or upgrades it.
    pub fn installer(self) -> String {
        match self {
            Known::Claude | Known::Codex => format!("bedo harness install {}", self.name()),
            _ => format!("npm install -g {}@latest", self.package()),
        }
    }

    /// What it needs of the user's when it is confined.
    pub fn needs(self) -> Needs {
        match self {
            Known::Claude => Needs {
                folder: (".claude", Some("CLAUDE_CONFIG_DIR")),
                logins: &[".credentials.json"],
                settings: &["settings.json"],
                sessions: &["projects"],
                variables: &["ANTHROPIC_", "CLAUDE_", "DISABLE_", "ENABLE_TOOL_SEARCH"],
            },
            Known::Codex => Needs {
                folder: (".codex", Some("CODEX_HOME")),
                logins: &["auth.json"],
                settings: &["config.toml"],
                sessions: &["sessions"],
                variables: &["OPENAI_", "CODEX_", "NO_BROWSER"],
            },
            Known::Gemini => Needs {
                folder: (".gemini", None),
                logins: &["oauth_creds.json"],
                settings: &["settings.json", "google_accounts.json"],
                sessions: &["tmp"],
                variables: &[
                    "GEMINI_",
                    "GOOGLE_API_KEY",
                    "GOOGLE_GEMINI_",
                    "GOOGLE_GENAI_",
                    "GOOGLE_CLOUD_",
                ],
            },
            Known::Qwen => Needs {
                folder: (".qwen", None),
                logins: &["oauth_creds.json"],
                settings: &["settings.json"],
                sessions: &["projects"],
                variables: &["QWEN_", "DASHSCOPE_", "OPENAI_"],
            },
            Known::OpenCode => Needs {
                folder: ("", None),
                logins: &[".local/share/opencode/auth.json"],
                settings: &[".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"],
                sessions: &[],
                variables: &["OPENCODE_"],
            },
        }
    }

    /// Whether it reports what its turns cost, without which `budget.cost` cannot stop it.
    pub fn reports_cost(self) -> bool {
        matches!(self, Known::Claude | Known::OpenCode)
    }

    /// The oldest release that the node was written for, and the newest major version.
    fn supported(self) -> (Release, u32) {
        match self {
            Known::Claude => ((0, 101), 0),
            Known::Codex => ((2, 13), 2),
            Known::Gemini => ((0, 72), 0),
            Known::Qwen => ((0, 24), 0),
            Known::OpenCode => ((1, 19), 2),
        }
    }

    /// Why `version` may not work as the node expects, and what to do about it.
    pub fn doubt(self, version: &str) -> Option<String> {
        let (oldest @ (major, minor), newest) = self.supported();
        match release(version) {
            Some(found) if found < oldest => Some(format!(
                "that is older than {major}.{minor}, the oldest that bedo supports; upgrade it \
                 with `{}`, on Node 22 or later",
                self.installer()
            )),
            Some((found, _)) if found <= newest => None,
            _ => Some("this release of bedo does not know that version; upgrade bedo".to_owned()),
        }
    }

    /// Whether `version` has a major version that the node was written for.
    pub fn knows_major(self, version: Option<&str>) -> bool {
        let ((oldest, _), newest) = self.supported();
        let major = version.and_then(release).map(|(major, _)| major);
        major.is_some_and(|major| (oldest..=newest).contains(&major))
    }
}

fn release(version: &str) -> Option<Release> {
    let mut numbers = version.split('.').map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}
