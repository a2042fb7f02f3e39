//! The settings for serving the page to paired devices.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Web {
    /// Where the person's own HTTPS proxy serves the page. Without it, nothing listens for devices.
    pub url: Option<Origin>,
    /// The loopback port to which that proxy passes requests.
    pub port: Option<u16>,
}

impl Web {
    /// The port that `deploy/Caddyfile` and the manual name.
    pub const USUAL_PORT: u16 = 4718;
}

/// `https://HOST[:PORT]`, spelled as a browser spells it in the header `Origin`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin(String);

impl Origin {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl TryFrom<String> for Origin {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(|url| url.scheme() == "https");
        let url = url
            .ok_or("write it as https://HOST, since a phone's pass must not travel in the clear")?;
        let origin = url.origin().ascii_serialization();
        if url.as_str().strip_suffix('/') != Some(&origin) {
            return Err(
                "the page needs a host or a port of its own, so write it as https://HOST with no path",
            );
        }
        Ok(Self(origin))
    }
}

#[test]
fn an_origin_is_https_and_has_one_spelling() {
    let read = |text: &str| Origin::try_from(text.to_owned()).ok().map(|origin| origin.0);
    assert_eq!(read(" HTTPS://Box.Example.org:443/ ").as_deref(), Some("https://box.example.org"));
    assert_eq!(read("https://büro.test:8443").as_deref(), Some("https://xn--bro-hoa.test:8443"));
    for text in [
        "",
        "box.test",
        "http://box.test",
        "https://box.test/bedo",
        "https://me@box.test",
        "https://box.test?a",
    ] {
        assert_eq!(read(text), None, "{text}");
    }
}
