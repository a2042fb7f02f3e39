//! Telling Apple's stand-ins in `/usr/bin`, which only offer to install a tool, from tools that work.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use crate::spawn;

/// These work if the developer folder has them: that of Xcode, or of the command line tools, which lack `xcodebuild`.
const DEVELOPER_TOOLS: [&str; 7] =
    ["clang", "gcc", "git", "make", "python3", "swift", "xcodebuild"];

pub struct Stubs {
    developer_folder: Option<PathBuf>,
    has_java: bool,
}

impl Stubs {
    /// It blocks. Running a stand-in would open a dialog, and these two programs open none.
    pub fn find() -> Self {
        let printed = |command: &mut Command| {
            let output = spawn::output(command).ok().filter(|output| output.status.success())?;
            Some(String::from_utf8_lossy(output.stdout.trim_ascii()).into_owned())
        };
        Self {
            developer_folder: printed(Command::new("/usr/bin/xcode-select").arg("--print-path"))
                .map(PathBuf::from),
            has_java: printed(&mut Command::new("/usr/libexec/java_home")).is_some(),
        }
    }

    pub fn contains(&self, program: &Path) -> bool {
        let Some(name) = program.strip_prefix("/usr/bin").ok().and_then(Path::to_str) else {
            return false;
        };
        let has_it = |folder: &PathBuf| {
            let places = ["usr/bin", "Toolchains/XcodeDefault.xctoolchain/usr/bin"];
            places.iter().any(|place| folder.join(place).join(name).exists())
        };
        if name == "java" {
            !self.has_java
        } else {
            DEVELOPER_TOOLS.contains(&name) && !self.developer_folder.as_ref().is_some_and(has_it)
        }
    }
}

#[test]
fn a_program_in_usr_bin_counts_only_with_the_real_one_behind_it() {
    let working = |stubs: &Stubs| {
        let programs = ["git", "java", "ruby", "swift", "xcodebuild"].into_iter();
        Vec::from_iter(programs.filter(|name| !stubs.contains(&Path::new("/usr/bin").join(name))))
    };
    let new_mac = Stubs { developer_folder: None, has_java: false };
    assert_eq!(working(&new_mac), ["ruby"]);
    assert!(!new_mac.contains("/opt/homebrew/bin/java".as_ref()));

    let folder = tempfile::tempdir().unwrap();
    let install = |file: &str| std::fs::create_dir_all(folder.path().join(file)).unwrap();
    let stubs = Stubs { developer_folder: Some(folder.path().into()), has_java: true };
    install("usr/bin/git");
    assert_eq!(working(&stubs), ["git", "java", "ruby"]);
    install("usr/bin/xcodebuild");
    install("Toolchains/XcodeDefault.xctoolchain/usr/bin/swift");
    assert_eq!(working(&stubs), ["git", "java", "ruby", "swift", "xcodebuild"]);
}
