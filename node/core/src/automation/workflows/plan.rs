//! Reading a template's parameters. All that can be wrong with them is found before any step.

use std::{collections::BTreeMap, ops::RangeInclusive, str::FromStr};

use bedo_api::{
    Code, Error, Period, Result, fleet::Where, listing, templates::Template,
    workflows::StartWorkflow,
};
use bedo_proto::{Name, Tag, Time, presence::Selector};
use serde::{Deserialize, Serialize};

use super::excerpt;
use crate::{agents::handover, fleet::Fleet, threads};

/// The size limit of a parameter. A prompt holds a few parameters, and must fit in one message.
const MAX_PARAM: usize = 128 << 10;
const MAX_ROUNDS: usize = 50;
/// Each attempt may need a card, and an asker may have only 32 cards waiting.
const MAX_ATTEMPTS: usize = 16;
const MAX_BROADCAST: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub gate: Option<String>,
    pub start_within: Option<Period>,
    pub max_runtime: Option<Period>,
    pub work: Shape,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Mend(Mend),
    Review(Review),
    Handoff(Handoff),
    Broadcast { prompt: String, bedos: Vec<Selector>, limit: usize },
    Attempts(Attempts),
    Exec { command: String, place: Selector },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Check {
    pub command: String,
    /// Where the check runs. `None` means on the machine that did the work.
    pub place: Option<Selector>,
}

/// The plan of `loop`, `fix-ci` and `address-review`: prompt a Bedo until a check passes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mend {
    pub bedo: Selector,
    /// The first prompt. With `None`, the check runs first and its failure becomes the prompt.
    pub prompt: Option<String>,
    pub check: Check,
    pub rounds: usize,
    /// If set, the result is proposed as a commit with this message.
    pub message: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Review {
    pub reviewer: Selector,
    pub criteria: String,
    pub author: Option<Selector>,
    pub prompt: Option<String>,
    pub base: Option<String>,
    pub rounds: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Handoff {
    pub from: Option<Selector>,
    pub to: Selector,
    pub summary: Option<String>,
    pub prompt: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Attempts {
    pub prompt: String,
    pub bedos: Vec<Selector>,
    pub check: Check,
    pub judge: Option<Selector>,
}

struct Params<'a> {
    template: &'static Template,
    given: &'a BTreeMap<String, String>,
    fleet: &'a Fleet,
    now: Time,
    has_code: bool,
}

impl Plan {
    pub fn read(fleet: &Fleet, now: Time, start: &StartWorkflow, has_code: bool) -> Result<Self> {
        let template = Template::named(&start.template)?;
        let params = Params { template, given: &start.params, fleet, now, has_code };
        params.check_names()?;
        Ok(Self {
            gate: params.text("gate")?.as_deref().map(crate::tasks::summary),
            start_within: params.parsed("start_within")?,
            max_runtime: params.parsed("max_runtime")?,
            work: params.shape()?,
        })
    }
}

impl Params<'_> {
    fn shape(&self) -> Result<Shape> {
        let prompt = self.text("prompt")?;
        Ok(match self.template.name {
            "loop" => self.mend(prompt)?,
            "fix-ci" => {
                let (check, output) = (self.check()?, self.given.get("output"));
                let failure = output.filter(|output| !output.trim().is_empty());
                self.mend(
                    failure.map(|all| excerpt::request(&check.command, &excerpt::of(all, all))),
                )?
            }
            "address-review" => self.mend(Some(format!(
                "Work through these review comments, one by one. Change what each asks for, or say \
                 why it should stay. Do not commit or push.\n\n{}",
                self.text("comments")?.unwrap_or_default()
            )))?,
            "review" => {
                let author = self.other_bedo("author", self.project()?)?;
                if prompt.is_some() && author.is_none() {
                    return Err(self.wrong("`prompt` is for the `author`, and none was named"));
                }
                if !self.has_code && self.project()?.is_none() && prompt.is_none() {
                    return Err(self.wrong(
                        "there is nothing to review without `repo`, `project` or `prompt`",
                    ));
                }
                Shape::Review(Review {
                    reviewer: self.bedo("reviewer")?,
                    criteria: self.text("criteria")?.unwrap_or_default(),
                    author,
                    prompt,
                    base: self.get("base").map(String::from),
                    rounds: self.number("rounds", 1..=MAX_ROUNDS)?.unwrap_or(1),
                })
            }
            "handoff" => Shape::Handoff(Handoff {
                from: self.other_bedo("from", self.project()?)?,
                to: self.bedo("to")?,
                summary: self.text("summary")?,
                prompt: prompt.unwrap_or_default(),
            }),
            "broadcast" => Shape::Broadcast {
                prompt: prompt.unwrap_or_default(),
                bedos: self.bedos(MAX_BROADCAST)?,
                limit: self.number("limit", 1..=MAX_BROADCAST)?.unwrap_or(1),
            },
            "attempts" => self.attempts(prompt.unwrap_or_default())?,
            _ => Shape::Exec {
                command: self.get("command").unwrap_or_default().to_owned(),
                place: self.machines(self.place()?)?,
            },
        })
    }

    fn mend(&self, prompt: Option<String>) -> Result<Shape> {
        let message = self.text("message")?;
        if message.is_some() && !self.has_code {
            let message =
                format!("`{}` commits in a checkout, and this is none", self.template.name);
            return Err(Error::new(
                Code::NotARepository,
                message,
                "start it in one, or set `repo`",
            ));
        }
        let rounds = self.number("rounds", 1..=MAX_ROUNDS)?.unwrap_or(1);
        Ok(Shape::Mend(Mend {
            bedo: self.bedo("bedo")?,
            prompt,
            check: self.check()?,
            rounds,
            message,
        }))
    }

    fn attempts(&self, prompt: String) -> Result<Shape> {
        let count = self.number("count", 1..=MAX_ATTEMPTS)?;
        let all = self.bedos(if count.is_some() { usize::MAX } else { MAX_ATTEMPTS })?;
        let bedos: Vec<_> = all.iter().cycle().take(count.unwrap_or(all.len())).cloned().collect();
        let shares_folder = |(at, one): (usize, &Selector)| {
            one.project.is_some() && bedos[..at].iter().any(|other| other.machine == one.machine)
        };
        if bedos.iter().enumerate().any(shares_folder) {
            return Err(
                self.wrong("two attempts would share one machine's `project`; send `repo` instead")
            );
        }
        let (check, judge) = (self.check()?, self.other_bedo("judge", None)?);
        Ok(Shape::Attempts(Attempts { prompt, bedos, check, judge }))
    }

    fn wrong(&self, message: impl Into<String>) -> Error {
        Error::invalid(message, format!("see `bedo workflow templates {}`", self.template.name))
    }

    fn check_names(&self) -> Result<()> {
        let Template { name: template, .. } = self.template;
        if let Some(name) = self.given.keys().find(|name| self.template.param(name).is_none()) {
            let known = listing(self.template.params().map(|param| param.name));
            return Err(
                self.wrong(format!("`{template}` has no parameter `{name}`; it has: {known}"))
            );
        }
        let missing =
            self.template.params().filter(|it| it.required && self.get(it.name).is_none());
        let missing: Vec<_> = missing.map(|param| format!("`{}`", param.name)).collect();
        if !missing.is_empty() {
            return Err(self.wrong(format!("`{template}` needs {}", missing.join(" and "))));
        }
        // Only an excerpt of `output` is kept.
        let is_large =
            |(name, value): &(&String, &String)| *name != "output" && value.len() > MAX_PARAM;
        if let Some((name, _)) = self.given.iter().find(is_large) {
            let message = format!("`{name}` is over {} KiB", MAX_PARAM >> 10);
            return Err(Error::new(
                Code::TooLarge,
                message,
                "put the rest in a file of the checkout",
            ));
        }
        if self.has_code && self.get("project").is_some() {
            Err(self.wrong("work runs in `repo` or in `project`, not both"))
        } else {
            Ok(())
        }
    }

    /// The value of a parameter, or its default if the value is missing or blank.
    fn get(&self, name: &str) -> Option<&str> {
        let given =
            self.given.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
        given.or_else(|| self.template.param(name)?.default)
    }

    /// A parameter with credentials masked, for text that is posted to a thread.
    fn text(&self, name: &str) -> Result<Option<String>> {
        self.get(name).map(|text| Ok(threads::masked(text)?.0)).transpose()
    }

    fn parse<T: FromStr<Err: ToString>>(&self, name: &str, value: &str) -> Result<T> {
        value
            .parse()
            .map_err(|error: T::Err| self.wrong(format!("`{name}`: {}", error.to_string())))
    }

    fn parsed<T: FromStr<Err: ToString>>(&self, name: &str) -> Result<Option<T>> {
        self.get(name).map(|value| self.parse(name, value)).transpose()
    }

    fn number(&self, name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>> {
        let read = |value: &str| {
            value.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
                self.wrong(format!(
                    "`{name}` is a number from {} to {}, not {value:?}",
                    range.start(),
                    range.end()
                ))
            })
        };
        self.get(name).map(read).transpose()
    }

    fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        let items = self.get(name).unwrap_or_default().split([',', ' ']);
        items.filter(|item| !item.is_empty())
    }

    fn tags(&self, name: &str) -> Result<Vec<Tag>> {
        self.list(name).map(|tag| self.parse(name, tag)).collect()
    }

    fn project(&self) -> Result<Option<Name>> {
        self.parsed("project")
    }

    fn place(&self) -> Result<Where> {
        let machine = self.get("machine").map(String::from);
        Ok(Where { machine, tags: self.tags("tag")?, ..Where::default() })
    }

    fn machines(&self, place: Where) -> Result<Selector> {
        let selector =
            Selector { project: self.project()?, ..self.fleet.selector(place, self.now)? };
        self.fleet.require_match(&selector, self.now).map(|_| selector)
    }

    fn bedo(&self, name: &str) -> Result<Selector> {
        let (mut place, project) = (self.place()?, self.project()?);
        // The default Bedo is the Chief, which every machine has, so default to this machine.
        if place == Where::default() && project.is_none() && !self.given.contains_key(name) {
            place.machine = Some(self.fleet.me.to_string());
        }
        handover::target(self.fleet, &place, project, self.get(name), self.now)
    }

    /// Resolves a secondary Bedo, such as a judge, to which `tag` and `machine` do not apply.
    fn other_bedo(&self, name: &str, project: Option<Name>) -> Result<Option<Selector>> {
        let find = |handle| {
            handover::target(self.fleet, &Where::default(), project, Some(handle), self.now)
        };
        self.get(name).map(find).transpose()
    }

    /// The Bedos listed in `bedos`, or else the Bedo named by `bedo` on every matching machine.
    fn bedos(&self, max: usize) -> Result<Vec<Selector>> {
        let (place, project) = (self.place()?, self.project()?);
        let find =
            |handle| handover::target(self.fleet, &place, project.clone(), Some(handle), self.now);
        let mut all = self.list("bedos").map(find).collect::<Result<Vec<_>>>()?;
        if all.is_empty() {
            if place == Where::default() && !self.given.contains_key("bedo") {
                return Err(
                    self.wrong("say who takes part, with `bedos`, `bedo`, `tag` or `machine`")
                );
            }
            let (selector, handle) = (self.machines(place)?, self.get("bedo").unwrap_or_default());
            let places = self.fleet.candidates(&selector, self.now);
            let mut found: Vec<_> = self.fleet.bedos(self.now).collect();
            found.retain(|bedo| {
                places.contains(&bedo.machine) && self.fleet.handle_fits(handle, bedo)
            });
            found.sort_by_key(|bedo| self.fleet.names().handle(bedo));
            all.extend(found.into_iter().map(|bedo| Selector {
                machine: Some(bedo.machine),
                bedo: Some(bedo.id),
                ..selector.clone()
            }));
            if all.is_empty() {
                return Err(self.fleet.unknown_bedo(handle, self.now));
            }
        }
        if all.len() > max {
            Err(self.wrong(format!("{} Bedos would take part, and {max} can", all.len())))
        } else {
            Ok(all)
        }
    }

    fn check(&self) -> Result<Check> {
        let tags = self.tags("check_tag")?;
        if !tags.is_empty() && self.project()?.is_some() {
            return Err(
                self.wrong("a check on another machine would not see the changes in `project`")
            );
        }
        let place = (!tags.is_empty()).then(|| self.machines(Where { tags, ..Where::default() }));
        Ok(Check {
            command: self.get("check").unwrap_or_default().to_owned(),
            place: place.transpose()?,
        })
    }
}
