//! An agent's edit as a patch.

use git2::{DiffDelta, DiffHunk, DiffLine, DiffOptions, Patch};

/// The patch from `old` to `new`, which are the whole of the file `path` or an excerpt of it.
/// `old` is `None` for a file that is new.
pub fn between(path: &str, old: Option<&str>, new: &str) -> Result<String, git2::Error> {
    let from = if old.is_some() { path } else { "/dev/null" };
    let mut text = format!("--- {from}\n+++ {path}\n").into_bytes();
    // An excerpt rarely ends with its line. Where neither side does, git need not remark on it.
    let is_open = |text: &str| !text.is_empty() && !text.ends_with('\n');
    let end = if old.is_some_and(is_open) && is_open(new) { "\n" } else { "" };
    let [old, new] = [old.unwrap_or_default(), new].map(|text| format!("{text}{end}"));
    let mut options = DiffOptions::new();
    options.force_text(true);
    let mut patch =
        Patch::from_buffers(old.as_bytes(), None, new.as_bytes(), None, Some(&mut options))?;
    let mut print = |_: DiffDelta, _: Option<DiffHunk>, line: DiffLine| {
        match line.origin() {
            'F' => {}
            sign @ ('+' | '-' | ' ') => text.extend([sign as u8].iter().chain(line.content())),
            _ => text.extend(line.content()),
        }
        true
    };
    patch.print(&mut print)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}
