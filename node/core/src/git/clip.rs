//! Shortening a patch so that one long file does not hide the others.

const HEADING: &str = "\ndiff --git ";
/// Git starts its own remarks within a hunk with a backslash.
const NOTICE: &str = "\\ The rest of this file's changes is left out.\n";

/// At most `max` bytes of `patch`. The longest files are cut to one length, and the others stay whole. Only if their
/// headings alone are too long are the last files left out.
pub fn fairly(patch: &str, max: usize) -> String {
    let ends = patch.match_indices(HEADING).map(|(at, _)| at + 1).chain([patch.len()]);
    let files =
        Vec::from_iter(ends.scan(0, |start, end| Some(&patch[std::mem::replace(start, end)..end])));
    let cut = |file: &str, share: usize| {
        if file.len() <= share {
            return (file.len(), "");
        }
        let hunks = file.find("\n@@ ").map_or(file.len(), |at| at + 1);
        let fitting = &file[..file.floor_char_boundary(share.saturating_sub(NOTICE.len()))];
        match fitting.rfind('\n').map_or(0, |at| at + 1).max(hunks) {
            end if end + NOTICE.len() < file.len() => (end, NOTICE),
            _ => (file.len(), ""),
        }
    };
    let size = |share| {
        files
            .iter()
            .map(|file| cut(file, share))
            .map(|(end, notice)| end + notice.len())
            .sum::<usize>()
    };
    let (mut fits, mut too_much) = (0, max + 1);
    while too_much - fits > 1 {
        let share = fits.midpoint(too_much);
        if size(share) <= max { fits = share } else { too_much = share }
    }
    let mut clipped = String::new();
    for file in &files {
        let (end, notice) = cut(file, fits);
        clipped.extend([&file[..end], notice]);
    }
    clipped.truncate(clipped.floor_char_boundary(max));
    clipped
}

#[test]
fn a_long_file_gives_way_and_the_files_after_it_stay_whole() {
    let file = |name: &str, lines| {
        format!("diff --git a/{name} b/{name}\n@@ -0,0 +1,{lines} @@\n{}", "+é\n".repeat(lines))
    };
    let (short, long) = (file("src", 20), file("lock", 5000));
    let clipped = fairly(&format!("{long}{short}"), 1000);
    assert!(
        clipped.starts_with("diff --git a/lock")
            && clipped.ends_with(&format!("+é\n{NOTICE}{short}")),
        "{clipped}"
    );
    assert!((990..=1000).contains(&clipped.len()));
    assert_eq!(fairly(&clipped, 1000), clipped);
    assert_eq!(fairly(&long.repeat(100), 1000).len(), 1000);
}
