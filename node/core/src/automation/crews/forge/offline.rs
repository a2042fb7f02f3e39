//! Reading a forge's answer with no forge, for the fuzzer.

use bedo_proto::crew::Service;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Comment, Failure, Issue, Listed, Pull, file, filter, untrusted};

/// For each item that the `aperture` of a built-in `kind` of service finds in `body`: what an agent would be told.
pub fn read_answer(kind: &str, aperture: &str, body: &Value) -> Result<Vec<String>, String> {
    let name = |text: &str| text.parse().map_err(|_| format!("{text:?} is no name"));
    let (url, repo) = ("https://forge.example.org".to_owned(), "team/shop".to_owned());
    let service =
        Service { kind: name(kind)?, url, repo, secret: name("token")?, definition: None };
    let apertures = file::read(&service).map_err(|error| error.to_string())?;
    let file::Aperture { answer, next, .. } =
        apertures.get(aperture).ok_or("there is no such aperture")?;
    let args = json!({
        "owner": "team", "name": "shop", "repo": "team/shop", "label": "ready", "user": "someone", "ticket": "1",
        "pull": "2", "review": "3", "branch": "bedo/1", "base": "main", "commit": "0".repeat(40),
    });
    let run = |code: &Option<String>| {
        code.as_ref().map_or(Ok(Vec::new()), |code| filter::run(code, body, &args, false))
    };
    run(next)?;
    let is = |kinds: &[&str]| kinds.iter().any(|kind| file::is_of_kind(aperture, kind));
    let told = |item| match () {
        () if is(&["tickets"]) => {
            read(item).map(|it: Listed| untrusted::title(&it.title.unwrap_or_default()))
        }
        () if is(&["ticket"]) => read(item).map(|it: Issue| untrusted::ticket(&it)),
        () if is(&["failures"]) => read(item).map(|it: Failure| untrusted::failure(&it)),
        () if is(&["pull"]) => read(item).map(|_: Pull| String::new()),
        () if is(&["comments", "reviews", "lines"]) => {
            read(item).map(|it: Comment| untrusted::comment("the ticket", &it).unwrap_or_default())
        }
        () => Ok(String::new()),
    };
    run(answer)?.into_iter().map(told).collect()
}

fn read<T: DeserializeOwned>(item: Value) -> Result<T, String> {
    serde_json::from_value(item).map_err(|error| error.to_string())
}
