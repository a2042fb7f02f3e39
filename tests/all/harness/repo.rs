//! Real repositories, driven by the real git.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;

use super::*;

pub struct Repo {
    pub top: PathBuf,
    user: PathBuf,
}

impl Machine {
    /// An empty repository in this machine's folder, whose user has a name.
    pub fn repo(&self, name: &str) -> Repo {
        fs::write(
            self.path(".gitconfig"),
            "[user]\nname = Tester\nemail = tester@example.com\n[init]\ndefaultBranch = main\n\
             [protocol \"file\"]\nallow = always\n",
        )
        .unwrap();
        let repo = self.folder_as_repo(name);
        fs::create_dir_all(&repo.top).unwrap();
        repo.sh("git init -q");
        repo
    }

    pub fn folder_as_repo(&self, name: &str) -> Repo {
        Repo { top: self.path(name), user: self.path("") }
    }
}

impl Repo {
    /// Runs a shell script there, which must succeed, and gives what it printed.
    pub fn sh(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command
            .args(["-ec", script])
            .current_dir(&self.top)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", &self.user)
            .env("GIT_OPTIONAL_LOCKS", "0");
        let ran = Running::start(command).finish(b"");
        assert_eq!(ran.status, 0, "{script}: {ran:?}");
        ran.text().trim_end().to_owned()
    }

    pub fn commit(&self, script: &str) -> &Self {
        self.sh(&format!("{script}\ngit add -A; git commit -qm work"));
        self
    }

    /// All that the user would notice a change in: HEAD, what is staged, and each file with its mode.
    pub fn state(&self) -> (String, BTreeMap<PathBuf, (u32, Vec<u8>)>) {
        let own = files_under(&self.top)
            .into_iter()
            .filter(|path| !path.iter().any(|part| part == ".git"));
        let files = own.map(|path| {
            (path.clone(), (path.metadata().unwrap().permissions().mode(), fs::read(path).unwrap()))
        });
        (
            self.sh("git rev-parse -q --verify HEAD || true; git ls-files --stage; \
                git status --porcelain --branch | sed 's/ [[].*//'; git worktree list | wc -l"),
            files.collect(),
        )
    }
}
