//! Markdown as a tree of plain elements. No HTML is ever made: the page builds each element itself,
//! so whatever was written stays text. The node takes a message's mentions from the same tree, so
//! that what the page marks as one is what wakes a Bedo.
//!
//! Messages hold commands, paths and logs, which standard Markdown would change. So there are no escapes, entities or
//! link definitions here, and a sign is hidden only where it can hardly be anything but markup.

mod shield;
#[cfg(test)]
mod tests;
mod tree;

use serde::Serialize;

use crate::mentions::{self, Mention};

/// Mentions beyond this many in one text stay plain text.
const MAX_MENTIONS: usize = 256;

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Node {
    Text(String),
    Element(Element),
}

#[derive(Debug, Serialize)]
pub struct Element {
    tag: &'static str,
    /// A link's address, a code block's language, or the number or the bullet of a list's item.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    children: Vec<Node>,
}

impl Element {
    fn holding(tag: &'static str, text: String) -> Node {
        Node::Element(Self { tag, detail: None, children: vec![Node::Text(text)] })
    }
}

pub fn parse(text: &str) -> Vec<Node> {
    read(text).0
}

/// The mentions in `text`, in the order in which they are written.
pub fn mentions(text: &str) -> Vec<Mention> {
    if text.contains(mentions::SIGNS) { read(text).1 } else { Vec::new() }
}

/// Parses `text` into its tree and its mentions. If the tree would be empty or over its size
/// budget, the text becomes one plain paragraph.
fn read(text: &str) -> (Vec<Node>, Vec<Mention>) {
    let nodes = match shield::hide(text).and_then(|hidden| tree::build(&hidden)) {
        Some(nodes) if !nodes.is_empty() => nodes,
        _ => vec![Element::holding("p", text.to_owned())],
    };
    let mut found = Vec::new();
    (mark_mentions(nodes, &mut found), found)
}

/// Gives each mention an element of its own. Code and the labels of links hold none.
fn mark_mentions(nodes: Vec<Node>, found: &mut Vec<Mention>) -> Vec<Node> {
    let mut marked = Vec::new();
    for node in nodes {
        match node {
            Node::Text(text) => {
                let mut copied = 0;
                for (place, mention) in mentions::find(&text).take(MAX_MENTIONS - found.len()) {
                    marked.push(Node::Text(text[copied..place.start].to_owned()));
                    copied = place.end;
                    marked.push(Element::holding("mention", text[place].to_owned()));
                    found.push(mention);
                }
                marked.push(Node::Text(text[copied..].to_owned()));
            }
            Node::Element(mut element) => {
                if !["code", "pre", "a", "picture"].contains(&element.tag) {
                    element.children = mark_mentions(element.children, found);
                }
                marked.push(Node::Element(element));
            }
        }
    }
    marked
}
