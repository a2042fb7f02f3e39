//! Turning a path that a caller typed into a reservation's scope, and reserving it.

use std::path::{Component, Path};

use bedo_proto::reservation::Scope;

use super::Client;
use crate::{
    Error, Result,
    reservations::{Checkout, ListReservations, Reservation, Reserve},
};

impl Checkout {
    /// The scope for the path or glob `text`. A relative path starts at `self.folder`, as it does
    /// for git. A folder stands for everything under it.
    pub fn scope(&self, text: &str) -> Result<Scope> {
        let refuse = |why: &str, hint| Error::invalid(format!("`{text}` {why}"), hint);
        if text
            .split_once('{')
            .and_then(|(_, rest)| rest.split_once('}'))
            .is_some_and(|(inner, _)| inner.contains(','))
        {
            return Err(refuse("has braces, which are no wildcard here", "reserve each by itself"));
        }
        if text.split('/').any(|name| name.contains("**") && name != "**") {
            return Err(refuse(
                "has `**` within a name",
                "write it as a name of its own, as in `src/**/*.rs`",
            ));
        }
        let mut whole = self.folder.clone();
        for part in Path::new(text).components() {
            match part {
                Component::ParentDir => _ = whole.pop(),
                part => whole.push(part),
            }
            // Resolve symbolic links only until the path has entered the checkout.
            if !whole.starts_with(&self.top) {
                whole = whole.canonicalize().unwrap_or(whole);
            }
        }
        let inner = whole.strip_prefix(&self.top).ok().filter(|_| !text.trim().is_empty());
        let mut inner = inner.map(Path::to_owned).ok_or_else(|| {
            refuse("is not a path in the checkout", "name one that is, or another with --repo")
        })?;
        if text.ends_with('/') || whole.is_dir() {
            inner.push("**");
        }
        let scope = Scope::try_from(inner.to_string_lossy().into_owned());
        scope.map_err(|error| Error::invalid(error.to_string(), "reserve its folder instead"))
    }
}

impl Client {
    /// Makes the reservation, then reads the list back. Fails too if the list shows that a linked
    /// machine won an overlapping reservation at the same moment.
    pub fn reserve(&mut self, reserve: Reserve, idem: Option<String>) -> Result<Reservation> {
        let own = self.stream(&reserve, idem, |_| Ok(()))?;
        let held = self.call(&ListReservations(Some(reserve.repository)))?.reservations;
        let beats = |other: &&Reservation| {
            (&other.holder, &other.machine) != (&own.holder, &own.machine)
                && !other.stale
                && other.scope.overlaps(&own.scope)
        };
        match held.iter().find(beats) {
            Some(other) => Err(other.refuses(own.scope.as_str())),
            None => Ok(own),
        }
    }
}
