//! This machine's skills. Each is a folder that people can edit, and a record beside it says where
//! it came from. Every function here blocks.

pub mod bundle;
pub mod ops;

use std::{fs, io, path::PathBuf};

use bedo_api::{Code, Error, Result, code::Skill, config::Home, listing};
use bedo_proto::{
    Name, cbor,
    code::InnerPath,
    presence::MAX_SKILLS,
    skill::{Bundle, File, Published, Source},
};
use bedo_sys::files;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The kinds of record kept for a skill: the source's files as last fetched (the merge base), the
/// files as published, and its [`About`].
const BASE: &str = "base";
const PUBLISHED: &str = "published";
const ABOUT: &str = "about";

#[derive(Default, Serialize, Deserialize)]
struct About {
    source: Option<Source>,
    forked: bool,
    published: Option<Published>,
}

pub struct Shelf(PathBuf);

impl Shelf {
    pub fn of(home: &Home) -> Self {
        Self(home.skills())
    }

    fn folder(&self, name: &Name) -> PathBuf {
        self.0.join(name.as_str())
    }

    fn record(&self, name: &Name, kind: &str) -> PathBuf {
        self.0.join(format!(".records/{name}.{kind}"))
    }

    fn load<T: DeserializeOwned>(&self, name: &Name, kind: &str) -> Option<T> {
        cbor::decode(&fs::read(self.record(name, kind)).ok()?).ok()
    }

    fn save(&self, name: &Name, kind: &str, value: &impl Serialize) -> Result<()> {
        let path = self.record(name, kind);
        files::create_private_dir(&self.0.join(".records"))
            .and_then(|()| files::write_durably(&path, &cbor::encode(value)))
            .map_err(|error| Error::io("write", &path, &error))
    }

    /// Lists the skills, including folders that a person made by hand.
    pub fn all(&self) -> Vec<Skill> {
        let names = files::children(&self.0)
            .into_iter()
            .filter_map(|path| path.file_name()?.to_str()?.parse().ok());
        names.filter_map(|name| self.get(&name)).take(MAX_SKILLS).collect()
    }

    fn get(&self, name: &Name) -> Option<Skill> {
        let (about, folder) =
            (self.load::<About>(name, ABOUT).unwrap_or_default(), self.folder(name));
        let description =
            bundle::heading(&bundle::read_start(&folder)?, "description").unwrap_or_default();
        Some(Skill {
            name: name.clone(),
            description,
            folder,
            source: about
                .source
                .map(|source| bedo_proto::mask::text(&source.to_string()).0.into_owned()),
            forked: about.forked,
            published: about.published,
        })
    }

    pub fn require(&self, name: &Name) -> Result<Skill> {
        self.get(name).ok_or_else(|| {
            Error::new(
                Code::NotFound,
                format!("the machine has no skill `{name}`"),
                format!(
                    "its skills are: {}",
                    listing(self.all().into_iter().map(|skill| skill.name))
                ),
            )
        })
    }

    fn about(&self, name: &Name) -> Result<About> {
        self.require(name).map(|_| self.load(name, ABOUT).unwrap_or_default())
    }

    pub fn source(&self, name: &Name) -> Result<Source> {
        self.about(name)?.source.ok_or_else(|| {
            Error::new(
                Code::WrongState,
                format!("the skill `{name}` was made here, and has no original"),
                "edit its folder",
            )
        })
    }

    pub fn published(&self, name: &Name) -> Option<Bundle> {
        self.get(name)?.published.and_then(|_| self.load(name, PUBLISHED))
    }

    /// Adds a skill. The folder is written last, since the skill exists only once its folder does.
    fn add(&self, name: &Name, about: &About, base: &Bundle, files: &Bundle) -> Result<()> {
        if self.folder(name).exists() {
            return Err(Error::new(
                Code::NameTaken,
                format!("the machine has a skill `{name}` already"),
                "update or remove that one, or choose another name",
            ));
        }
        if self.all().len() >= MAX_SKILLS {
            return Err(Error::new(
                Code::LimitReached,
                format!("a machine keeps at most {MAX_SKILLS} skills"),
                "remove one first",
            ));
        }
        self.save(name, ABOUT, about)?;
        self.save(name, BASE, base)?;
        bundle::write(files, &self.folder(name))
    }

    /// Installing the same again changes nothing.
    pub fn install(&self, name: &Name, source: Source, files: &Bundle) -> Result<()> {
        if self.source(name).is_ok_and(|known| known == source)
            && bundle::read(&self.folder(name))? == *files
        {
            return Ok(());
        }
        self.add(name, &About { source: Some(source), ..About::default() }, files, files)
    }

    /// Updates the skill to `theirs`, the source's current files. Local edits are merged if
    /// `merges` is set, and otherwise make the update fail.
    pub fn follow(&self, name: &Name, theirs: &Bundle, merges: bool) -> Result<()> {
        let (base, ours) =
            (self.load(name, BASE).unwrap_or_default(), bundle::read(&self.folder(name))?);
        if !merges && ours != base && ours != *theirs {
            return Err(Error::new(
                Code::Conflict,
                format!("the skill `{name}` has changes of its own, which an update would lose"),
                format!("keep them with `bedo skill merge {name}`"),
            ));
        }
        bundle::write(&bundle::merge(&base, &ours, theirs)?, &self.folder(name))?;
        self.save(name, BASE, theirs)
    }

    pub fn fork(&self, name: &Name, copy: Option<&Name>) -> Result<()> {
        let about = About { forked: true, ..self.about(name)? };
        match copy.filter(|copy| *copy != name) {
            Some(copy) => self.add(
                copy,
                &About { published: None, ..about },
                &self.load(name, BASE).unwrap_or_default(),
                &bundle::read(&self.folder(name))?,
            ),
            None => self.save(name, ABOUT, &about),
        }
    }

    pub fn write(&self, name: &Name, path: InnerPath, text: String) -> Result<()> {
        let mut files = self.require(name).and_then(|skill| bundle::read(&skill.folder))?;
        let executable = files.0.get(&path).is_some_and(|file| file.executable);
        files.0.insert(path, File { executable, bytes: text.into_bytes().into() });
        bundle::write(&files, &self.folder(name))?;
        self.fork(name, None)
    }

    /// The fleet gets the skill as it is now, and later edits only when it is published again.
    pub fn publish(&self, name: &Name) -> Result<()> {
        let (skill, files) = (self.require(name)?, bundle::read(&self.folder(name))?);
        self.save(name, PUBLISHED, &files)?;
        self.save(
            name,
            ABOUT,
            &About {
                published: Some(Published {
                    name: skill.name,
                    description: skill.description.into(),
                    version: files.version(),
                }),
                ..self.about(name)?
            },
        )
    }

    pub fn unpublish(&self, name: &Name) -> Result<()> {
        self.save(name, ABOUT, &About { published: None, ..self.about(name)? })
    }

    pub fn remove(&self, name: &Name) -> Result<()> {
        let folder = self.require(name)?.folder;
        let gone = |path: PathBuf| {
            fs::remove_file(path).or_else(|error| {
                if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
            })
        };
        let removed = fs::remove_dir_all(&folder).and_then(|()| {
            [ABOUT, BASE, PUBLISHED].into_iter().try_for_each(|kind| gone(self.record(name, kind)))
        });
        removed
            .and_then(|()| files::sync_entry(&folder))
            .map_err(|error| Error::io("remove", &folder, &error))
    }
}
