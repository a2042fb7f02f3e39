//! What a probe printed, and which of that is new.

use std::collections::BTreeSet;

use bedo_api::{Period, threads::MAX_TEXT};
use bedo_proto::Digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::tasks::shorten;

pub const MAX_RUNTIME: Period = Period::minutes(5);
const AT_A_TIME: usize = 10;
/// Items that a probe no longer prints are remembered too, up to this many, in case they return.
const MAX_REMEMBERED: usize = 2000;
const MAX_ITEM: usize = 4096;

pub struct Item {
    id: Digest,
    text: String,
}

/// The items in a JSON list, in JSON objects one after another, or on lines that start with an id.
pub fn items(output: &str) -> Result<Vec<Item>, String> {
    let item = |id: &str, text: &str| Item {
        id: Digest::derive("item", &[id.as_bytes()]),
        text: shorten(text, MAX_ITEM),
    };
    let output = output.trim_start_matches('\u{feff}').trim();
    if output.len() >= MAX_TEXT - 8 {
        return Err("its probe printed over 1 MiB".to_owned());
    }
    let values =
        serde_json::Deserializer::from_str(output).into_iter().collect::<Result<Vec<Value>, _>>();
    let values = match values {
        Ok(values) if output.starts_with(['[', '{']) => values,
        Err(error) if output.starts_with('{') || output.starts_with("[{") => {
            return Err(format!("its probe printed broken JSON: {error}"));
        }
        _ => {
            return Ok(output
                .lines()
                .filter_map(|line| Some(item(line.split_whitespace().next()?, line.trim())))
                .collect());
        }
    };
    let listed = |value: Value| match value
        .get("items")
        .filter(|_| value.get("id").is_none())
        .unwrap_or(&value)
    {
        Value::Array(items) => items.clone(),
        _ => vec![value],
    };
    let read = |value: Value| match if value.is_object() { &value["id"] } else { &value } {
        Value::String(id) => Ok(item(id, &value.to_string())),
        Value::Number(id) => Ok(item(&id.to_string(), &value.to_string())),
        _ => Err(format!(
            "its probe printed an item with no `id`: {}",
            shorten(&value.to_string(), 200)
        )),
    };
    values.into_iter().flat_map(listed).map(read).collect()
}

/// The ids of the items that a probe has printed, oldest first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seen(Vec<Digest>);

impl Seen {
    pub fn of(items: &[Item]) -> Self {
        Self(items.iter().map(|item| item.id).collect())
    }

    /// Marks the first few new items as seen, and gives them. The others stay new.
    pub fn take_new(&mut self, items: &[Item]) -> Vec<String> {
        let mut known: BTreeSet<Digest> = self.0.iter().copied().collect();
        let new: Vec<&Item> =
            items.iter().filter(|item| known.insert(item.id)).take(AT_A_TIME).collect();
        let present: BTreeSet<Digest> = items.iter().map(|item| item.id).collect();
        let (current, gone): (Vec<Digest>, Vec<Digest>) =
            self.0.iter().partition(|id| present.contains(id));
        self.0 = [&gone[gone.len().saturating_sub(MAX_REMEMBERED)..], &current].concat();
        self.0.extend(new.iter().map(|item| item.id));
        new.into_iter().map(|item| item.text.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_is_known_by_its_id_in_any_form() {
        let mut seen = Seen::of(&items("7 a title\r\n\r\n8\n").unwrap());
        for same in [
            r#"[{"id": 7, "title": "renamed"}, {"id": "8"}]"#,
            "{\"id\": 7}\n{\"id\": 8}",
            r#"{"items": [7, 8]}"#,
            "",
            "[]",
        ] {
            assert_eq!(seen.take_new(&items(same).unwrap()), [""; 0], "{same}");
        }
        assert_eq!(seen.take_new(&items("8\n9 new\n9 again").unwrap()), ["9 new"]);
        assert!(items(r#"[{"number": 1}]"#).is_err() && items(r#"{"id": 1"#).is_err());
    }
}
