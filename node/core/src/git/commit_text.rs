//! The text of a commit object. libgit2's own reader refuses a commit with a malformed author, which
//! git accepts and old histories have.

use bedo_api::Result;
use bedo_proto::code::Oid;

use super::git_failed;

pub struct CommitText(pub Vec<u8>);

impl CommitText {
    pub fn tree(&self) -> Result<Oid> {
        parse_id(self.values("tree ").next().unwrap_or_default())
    }

    /// As in git, only the lines that directly follow the tree count.
    pub fn parents(&self) -> Result<Vec<Oid>> {
        let values = self.header().skip(1).map_while(|line| line.strip_prefix(b"parent "));
        values.map(parse_id).collect()
    }

    /// The committer's date in seconds since 1970. As in git, it is 0 if it cannot be read.
    pub fn date(&self) -> i64 {
        let committer = self.values("committer ").next().unwrap_or_default();
        let committer = String::from_utf8_lossy(committer);
        let seconds = committer.split_whitespace().nth_back(1);
        seconds.and_then(|seconds| seconds.parse().ok()).unwrap_or(0)
    }

    /// The text without its tree, its parents and any signature.
    pub fn authorship_and_message(&self) -> Vec<u8> {
        const KEPT: [&[u8]; 3] = [b"author ", b"committer ", b"encoding "];
        let kept = self.header().filter(|line| KEPT.iter().any(|name| line.starts_with(name)));
        let message = &self.0[self.header().map(<[u8]>::len).sum()..];
        kept.flatten().chain(message).copied().collect()
    }

    /// The lines before the first empty one, with their line ends.
    fn header(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split_inclusive(|byte| *byte == b'\n').take_while(|line| *line != b"\n")
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.header().filter_map(move |line| line.strip_prefix(name.as_bytes()))
    }
}

fn parse_id(value: &[u8]) -> Result<Oid> {
    let id = String::from_utf8_lossy(value.trim_ascii_end()).into_owned();
    id.try_into().map_err(|_| git_failed("a commit has a malformed tree or parent".to_owned()))
}
