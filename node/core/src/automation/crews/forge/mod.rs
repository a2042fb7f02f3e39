//! Asking a forge or a tracker. All that differs between services is in their forge [`file`]s.

mod file;
mod filter;
#[cfg(feature = "simulation")]
pub mod offline;

use std::collections::BTreeMap;

use bedo_api::{
    Code, Error, Result,
    apps::AppAnswer,
    config::{Home, secrets::SecretStore},
};
use bedo_proto::{
    Name,
    code::Oid,
    crew::{Service, Terms},
    shorten,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use self::file::{Aperture, Part};
use super::{ticket::Ticket, untrusted};
use crate::{
    apps::{
        send::{self, Received},
        template::Values,
    },
    node::blocking,
};

const MAX_PAGES: usize = 40;
const MAX_ID: usize = 128;

/// A text or a number in an answer.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Id(pub String);

impl TryFrom<Value> for Id {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::Number(number) => Ok(Self(number.to_string())),
            Value::String(text)
                if (1..=MAX_ID).contains(&text.len()) && !text.contains(char::is_control) =>
            {
                Ok(Self(text))
            }
            _ => Err("an id is a number or a short text"),
        }
    }
}

/// A ticket in the list of those with the label.
#[derive(Deserialize)]
pub struct Listed {
    pub id: Id,
    pub title: Option<String>,
    pub url: Option<String>,
}

/// A ticket as its tracker has it.
#[derive(Deserialize)]
pub struct Issue {
    pub id: Id,
    pub title: String,
    pub body: Option<String>,
    pub url: Option<String>,
    pub open: bool,
    pub labelled: bool,
    pub reference: Option<String>,
}

impl Issue {
    pub(super) fn as_listed(&self) -> Ticket {
        Ticket::listed(self.id.0.clone(), untrusted::title(&self.title), self.url.clone())
    }
}

/// A comment or a review.
#[derive(Deserialize)]
pub struct Comment {
    pub id: Id,
    user: Option<Id>,
    name: Option<String>,
    pub body: Option<String>,
    pub path: Option<String>,
    pub line: Option<i64>,
    #[serde(default)]
    pub has_lines: bool,
}

impl Comment {
    pub fn author(&self) -> &str {
        self.name
            .as_ref()
            .or(self.user.as_ref().map(|user| &user.0))
            .map_or("nobody known", String::as_str)
    }
}

#[derive(Deserialize)]
pub struct Pull {
    pub state: PullState,
    pub url: Option<String>,
    pub head: Option<Oid>,
    #[serde(default)]
    pub conflict: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullState {
    Open,
    Merged,
    Closed,
}

#[derive(Deserialize)]
pub struct Failure {
    pub id: Id,
    pub name: Option<String>,
    pub text: Option<String>,
    pub url: Option<String>,
}

/// Refuses terms whose forge or tracker cannot do its part.
pub fn check(terms: &Terms) -> Result<()> {
    file::check(&terms.forge, Part::Forge)?;
    file::check(terms.tickets(), Part::Tracker)
}

pub fn missing_secret(name: &Name) -> Error {
    let hint = format!("store the token on the crew's machine, with `bedo secret set {name}`");
    Error::new(
        Code::SecretMissing,
        format!("the crew needs the secret `{name}`, which is not set"),
        hint,
    )
}

pub struct Forge {
    service: Service,
    apertures: BTreeMap<String, Aperture>,
    label: String,
    token: String,
    /// Whether each user that was asked about has write access.
    writers: BTreeMap<String, bool>,
}

impl Forge {
    pub async fn open(home: &Home, service: &Service, label: &str) -> Result<Self> {
        let (store, service, label) = (SecretStore::of(home), service.clone(), label.to_owned());
        blocking(move || {
            if !store.has(&service.secret) {
                return Err(missing_secret(&service.secret));
            }
            let token = store.read(&service.secret)?.trim().to_owned();
            Ok(Self {
                apertures: file::read(&service)?,
                service,
                label,
                token,
                writers: BTreeMap::new(),
            })
        })
        .await
    }

    pub fn into_token(self) -> String {
        self.token
    }

    /// An address from an answer, made whole. `None` unless a browser can safely open it.
    pub fn address(&self, url: Option<String>) -> Option<String> {
        let url =
            url.map(
                |url| if url.starts_with('/') { format!("{}{url}", self.service.url) } else { url },
            )?;
        let url = reqwest::Url::parse(&url)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()))?;
        Some(String::from(url)).filter(|url| url.len() <= 1024)
    }

    pub async fn tickets(&self) -> Result<Vec<Listed>> {
        self.call("tickets", &[]).await
    }

    pub async fn ticket(&self, id: &str) -> Result<Option<Issue>> {
        let issue: Option<Issue> = self.optional("ticket", &[("ticket", id)]).await?;
        Ok(issue.map(|issue| Issue { url: self.address(issue.url), ..issue }))
    }

    pub async fn comments(&self, ticket: &str) -> Result<Vec<Comment>> {
        self.call("comments", &[("ticket", ticket)]).await
    }

    pub async fn may_write(&mut self, comment: &Comment) -> Result<bool> {
        let Some(Id(user)) = &comment.user else { return Ok(false) };
        if !self.writers.contains_key(user) {
            let may = self.optional("may_write", &[("user", user)]).await?;
            self.writers.insert(user.clone(), may == Some(true));
        }
        Ok(self.writers[user])
    }

    /// The id of the first comment that holds `marker`. Anybody can write one, so its author must have write access.
    pub async fn find_marked(
        &mut self,
        comments: &[Comment],
        marker: &str,
    ) -> Result<Option<String>> {
        for comment in
            comments.iter().filter(|it| it.body.as_ref().is_some_and(|body| body.contains(marker)))
        {
            if self.may_write(comment).await? {
                return Ok(Some(comment.id.0.clone()));
            }
        }
        Ok(None)
    }

    /// Writes a new comment, or replaces the text of an `earlier` one.
    pub async fn comment(&self, ticket: &str, earlier: Option<&str>, body: &str) -> Result<()> {
        let written = match earlier {
            Some(id) => {
                self.call::<Value>(
                    "edit_comment",
                    &[("ticket", ticket), ("comment", id), ("body", body)],
                )
                .await
            }
            None => self.call("comment", &[("ticket", ticket), ("body", body)]).await,
        };
        written.map(drop)
    }

    pub async fn default_branch(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Repository {
            base: String,
        }
        self.one("repository", &[]).await.map(|Repository { base }| base)
    }

    pub async fn find_pull(&self, branch: &str, base: &str) -> Result<Option<String>> {
        Ok(self
            .optional("find_pull", &[("branch", branch), ("base", base)])
            .await?
            .map(|Id(id)| id))
    }

    pub async fn open_pull(
        &self,
        branch: &str,
        base: &str,
        title: &str,
        body: &str,
    ) -> Result<String> {
        self.one(
            "open_pull",
            &[("branch", branch), ("base", base), ("title", title), ("body", body)],
        )
        .await
        .map(|Id(id)| id)
    }

    pub async fn pull(&self, id: &str) -> Result<Pull> {
        self.one("pull", &[("pull", id)]).await
    }

    /// Each with the aperture that gave it, since ids are unique only within one.
    pub async fn reviews(&self, pull: &str) -> Result<Vec<(String, Comment)>> {
        self.call_each("reviews", &[("pull", pull)]).await
    }

    pub async fn lines(&self, pull: &str, review: &str) -> Result<Vec<Comment>> {
        self.call("lines", &[("pull", pull), ("review", review)]).await
    }

    pub async fn failures(&self, pull: &str, commit: &Oid) -> Result<Vec<(String, Failure)>> {
        self.call_each("failures", &[("pull", pull), ("commit", commit.as_str())]).await
    }

    async fn call_each<T: DeserializeOwned>(
        &self,
        kind: &str,
        args: &[(&str, &str)],
    ) -> Result<Vec<(String, T)>> {
        let mut all = Vec::new();
        for name in self.apertures.keys().filter(|name| file::is_of_kind(name, kind)) {
            all.extend(self.call(name, args).await?.into_iter().map(|item| (name.clone(), item)));
        }
        Ok(all)
    }

    async fn one<T: DeserializeOwned>(&self, name: &str, args: &[(&str, &str)]) -> Result<T> {
        self.call(name, args)
            .await?
            .into_iter()
            .next()
            .ok_or_else(|| self.unreadable(name, "it gives nothing"))
    }

    async fn optional<T: DeserializeOwned>(
        &self,
        name: &str,
        args: &[(&str, &str)],
    ) -> Result<Option<T>> {
        match self.call(name, args).await {
            Err(error) if error.code == Code::NotFound => Ok(None),
            items => Ok(items?.into_iter().next()),
        }
    }

    /// The items on all pages of an aperture's answer.
    async fn call<T: DeserializeOwned>(&self, name: &str, own: &[(&str, &str)]) -> Result<Vec<T>> {
        let aperture = self
            .apertures
            .get(name)
            .ok_or_else(|| self.unreadable(name, "the forge file lacks that aperture"))?;
        let repo = self.service.repo.as_str();
        let (owner, short) = repo.rsplit_once('/').unwrap_or((repo, repo));
        let common = [("owner", owner), ("name", short), ("repo", repo), ("label", &self.label)];
        let mut args = Map::from_iter(
            common.iter().chain(own).map(|(key, value)| (key.to_string(), Value::from(*value))),
        );
        let secrets = [(file::TOKEN.parse().map_err(Error::internal)?, self.token.clone())].into();

        let (mut items, mut link) = (Vec::new(), None);
        for _ in 0..MAX_PAGES {
            let mut request =
                aperture.http.fill(Values { args: &args, secrets: Some(&secrets) })?;
            if let Some(page) = link.take() {
                request
                    .turn_to(page)
                    .map_err(|error| error.with_hint("give the crew the forge's public address"))?;
            }
            let sent =
                send::send(request, aperture.effect, &[self.service.secret.clone()].into()).await;
            let Received { answer, next } = sent.map_err(|error| self.reworded(error))?;
            self.require_success(name, &answer)?;

            let (codes, variables, has_link) = (
                [aperture.answer.clone(), aperture.next.clone()],
                Value::Object(args.clone()),
                next.is_some(),
            );
            let filter = move || {
                Ok(codes.map(|code| {
                    code.map_or(Ok(Vec::new()), |code| {
                        filter::run(&code, &answer.body, &variables, has_link)
                    })
                }))
            };
            let [found, page] = blocking(filter)
                .await?
                .map(|result| result.map_err(|cause| self.unreadable(name, &cause)));
            items.extend(found?);
            match page?.pop() {
                Some(page) => _ = args.insert("page".to_owned(), page),
                None if aperture.next.is_none()
                    && aperture.effect == send::Effect::Reads
                    && has_link =>
                {
                    link = next
                }
                None => {
                    let read = |item| {
                        serde_json::from_value(item)
                            .map_err(|error| self.unreadable(name, &error.to_string()))
                    };
                    return items.into_iter().map(read).collect();
                }
            }
        }
        let message = format!("the `{name}` of {} have over {MAX_PAGES} pages", self.service.repo);
        Err(Error::new(Code::TooLarge, message, "give the crew a label that fewer tickets have"))
    }

    /// The hints of an app's calls do not fit a crew, which tries again by itself.
    fn reworded(&self, error: Error) -> Error {
        match error.code {
            Code::Unauthorized => error.with_hint(
                missing_secret(&self.service.secret).hint.replace("the token", "a valid token"),
            ),
            Code::Forbidden => error.with_hint("give the crew the final address"),
            Code::Unreachable | Code::Timeout | Code::OutcomeUnknown => error.with_hint(""),
            _ => error,
        }
    }

    fn require_success(&self, name: &str, answer: &AppAnswer) -> Result<()> {
        let Service { url, repo, secret, .. } = &self.service;
        let (code, hint) = match answer.status {
            _ if answer.is_success() => return Ok(()),
            404 | 410 => (
                Code::NotFound,
                format!(
                    "check the address, the name {repo}, and that the token `{secret}` may see it"
                ),
            ),
            403 => (Code::Forbidden, format!("check the rights of the token `{secret}`")),
            500.. => (Code::Unreachable, String::new()),
            _ => (Code::WrongState, String::new()),
        };
        let said =
            ["message", "error_description", "error"].iter().find_map(|key| answer.body.get(key));
        let said =
            said.map(|it| format!(": {}", shorten(&it.to_string(), 300))).unwrap_or_default();
        Err(Error::new(
            code,
            format!("{url} answered {} when asked for `{name}`{said}", answer.status),
            hint,
        ))
    }

    fn unreadable(&self, name: &str, cause: &str) -> Error {
        let Service { url, kind, .. } = &self.service;
        let message =
            format!("the answer of {url} for `{name}` cannot be read: {}", shorten(cause, 200));
        Error::new(
            Code::BadConfig,
            message,
            format!("check that this is the address of a {kind} service"),
        )
    }
}
