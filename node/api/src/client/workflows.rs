//! Taking the snapshot of the checkout that a workflow works on.

use std::{collections::BTreeMap, path::PathBuf};

use super::Client;
use crate::{
    Code, Result,
    code::{CheckBase, TakeSnapshotWith, Taken},
    templates::Template,
};

impl Client {
    /// Takes a snapshot of the folder in the parameter `repo`. Returns `None` if no code is to be
    /// sent, as when the template's default folder is not a checkout. A bad `base` parameter is
    /// refused here, before any step runs.
    pub fn workflow_code(
        &mut self,
        template: &str,
        params: &BTreeMap<String, String>,
        is_handed_over: bool,
        locate: impl FnOnce(&Self, &str) -> PathBuf,
    ) -> Result<Option<Taken>> {
        let template = Template::named(template)?;
        let usual = template.param("repo").and_then(|param| param.default);
        let given = params.get("repo").map(String::as_str);
        let folder = given.or(usual.filter(|_| !params.contains_key("project")));
        let Some(folder) = folder.filter(|folder| !folder.is_empty()) else { return Ok(None) };
        let path = locate(self, folder);
        // Another machine needs the history to tell what a review is about.
        let needs_history = is_handed_over && template.param("base").is_some();
        let taken = match self.snapshot(TakeSnapshotWith {
            path,
            history: Some(needs_history),
            ..TakeSnapshotWith::default()
        }) {
            Err(error) if given.is_none() && error.code == Code::NotARepository => return Ok(None),
            taken => taken?,
        };
        let base = params.get("base").map(|base| base.trim()).filter(|base| !base.is_empty());
        if let Some(base) = base.filter(|_| template.param("base").is_some()) {
            self.call(&CheckBase { snapshot: taken.id, base: base.to_owned() })?;
        }
        Ok(Some(taken))
    }
}
