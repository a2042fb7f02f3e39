//! Finding the checkout that a workflow is to be sent.

use std::{collections::BTreeMap, path::PathBuf};

use super::Client;
use crate::api::{
    Code, Result,
    code::{TakeSnapshot, Taken},
    templates::Template,
};

impl Client {
    /// A snapshot of the parameter `repo`. The default one is sent only if it is a checkout.
    pub fn workflow_code(
        &mut self,
        template: &str,
        params: &BTreeMap<String, String>,
        locate: impl FnOnce(&Self, &str) -> PathBuf,
    ) -> Result<Option<Taken>> {
        let usual = Template::named(template)?.param("repo").and_then(|param| param.default);
        let given = params.get("repo").map(String::as_str);
        let folder = given.or(usual.filter(|_| !params.contains_key("project")));
        let Some(folder) = folder.filter(|folder| !folder.is_empty()) else { return Ok(None) };
        let path = locate(self, folder);
        match self.call(&TakeSnapshot(path)) {
            Err(error) if given.is_none() && error.code == Code::NotARepository => Ok(None),
            taken => taken.map(Some),
        }
    }
}
