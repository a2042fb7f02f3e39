//! Building the tree from the parser's events, and putting back the text that the parser leaves out.

use std::{mem, ops::Range};

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag};

use super::{
    Element, Node,
    shield::{BACKSLASH, reveal},
};

/// Deeper than anyone writes, and shallow enough to walk by recursion.
pub(super) const MAX_DEPTH: usize = 24;
/// The size budget of a text's tree: 512 nodes, and one more for every four bytes of text.
const NODE_BYTES: usize = 32;
const ROOM: usize = 512 * NODE_BYTES;
const ROOM_FOR_EACH_BYTE: usize = NODE_BYTES / 4;

/// An element whose end has not come yet.
struct Open {
    element: Element,
    /// Its source is shown in its place.
    is_literal: bool,
    /// The signs that stay in sight on both sides of it, or that stand alone if it has no tag.
    signs: String,
    /// What follows it.
    title: String,
    /// Where its latest child ends in the source.
    reached: usize,
}

impl Open {
    fn new(tag: &'static str, detail: Option<&str>) -> Self {
        let element = Element { tag, detail: detail.map(reveal), children: Vec::new() };
        Self { element, is_literal: false, signs: String::new(), title: String::new(), reached: 0 }
    }

    fn of(tag: Tag, parent: &str, text: &str, span: Range<usize>) -> Self {
        let plain = |tag| Self::new(tag, None);
        let source = &text[span.clone()];
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => plain("p"),
            Tag::Heading { .. } => plain("h3"),
            Tag::BlockQuote(_) => plain("blockquote"),
            Tag::CodeBlock(CodeBlockKind::Indented) => plain("pre"),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                Self::new("pre", Some(info.trim()).filter(|it| !it.is_empty()))
            }
            Tag::List(None) => plain("ul"),
            Tag::List(Some(first)) => Self::new("ol", Some(&first.to_string())),
            Tag::Item => Self::new(
                "li",
                source.split_whitespace().next().map(|mark| mark.trim_end_matches(['.', ')'])),
            ),
            Tag::Table(_) => plain("table"),
            Tag::TableHead => plain("thead"),
            Tag::TableRow => plain("tr"),
            Tag::TableCell => plain(if parent == "thead" { "th" } else { "td" }),
            Tag::Emphasis => Self::styled("em", 1, text, span),
            Tag::Strong => Self::styled("strong", 2, text, span),
            Tag::Strikethrough => {
                Self::styled("del", if source.starts_with("~~") { 2 } else { 1 }, text, span)
            }
            Tag::Link { link_type: LinkType::Email, dest_url, .. } => {
                Self::new("a", Some(&format!("mailto:{dest_url}")))
            }
            // Fetching an image would tell its host who reads the thread, so it is only a link.
            Tag::Image { dest_url, title, .. } if is_safe(&dest_url) => {
                Self { title: reveal(&title), ..Self::new("picture", Some(&dest_url)) }
            }
            Tag::Link { dest_url, title, .. } if is_safe(&dest_url) => {
                Self { title: reveal(&title), ..Self::new("a", Some(&dest_url)) }
            }
            _ => Self { is_literal: true, ..plain("") },
        }
    }

    /// Emphasis counts only around whole words, and only `**` and `~~` are then hidden.
    fn styled(tag: &'static str, width: usize, text: &str, span: Range<usize>) -> Self {
        let (before, source, after) = (&text[..span.start], &text[span.clone()], &text[span.end..]);
        let (signs, inner) = (&source[..width], &source[width..source.len() - width]);
        let is_edge = |c: char, ends: &str| !c.is_ascii_graphic() || ends.contains(c);
        let beyond = after.trim_start_matches(['.', ':']);
        let is_words =
            before.chars().next_back().is_none_or(|c| c != BACKSLASH.1 && is_edge(c, "([{\"'*_~|"))
                && beyond.chars().next().is_none_or(|c| is_edge(c, ")]}\"'*_~|,;!?-"))
                && !inner.starts_with(['.', '/'])
                && !inner.ends_with(['/', BACKSLASH.1]);
        match signs {
            "**" | "~~" if is_words => Self::new(tag, None),
            "*" | "_" if is_words => Self { signs: signs.to_owned(), ..Self::new(tag, None) },
            _ => Self { signs: signs.to_owned(), ..Self::new("", None) },
        }
    }

    fn push(&mut self, node: Node) {
        match (self.element.children.last_mut(), node) {
            (_, Node::Text(text)) if text.is_empty() => {}
            (Some(Node::Text(last)), Node::Text(text)) => last.push_str(&text),
            (_, node) => self.element.children.push(node),
        }
    }

    fn adopt(&mut self, mut child: Self, text: &str, span: Range<usize>) {
        self.reached = span.end;
        if child.is_literal {
            return self.push(Node::Text(reveal(&text[span])));
        }
        // The parser drops the cells of a row that its table's heading lacks.
        let surplus = text
            .get(child.reached..span.end)
            .unwrap_or_default()
            .trim_matches(|c: char| c == '|' || c.is_whitespace());
        if child.element.tag == "tr" && !surplus.is_empty() {
            child.push(Element::holding("td", reveal(surplus)));
        }
        self.push(Node::Text(child.signs.clone()));
        if child.element.tag.is_empty() {
            child.element.children.into_iter().for_each(|node| self.push(node));
        } else {
            self.push(Node::Element(child.element));
        }
        self.push(Node::Text(child.signs));
        if !child.title.is_empty() {
            self.push(Node::Text(format!(" \"{}\"", child.title)));
        }
    }
}

fn is_safe(address: &str) -> bool {
    let scheme = address.split_inclusive(':').next().unwrap_or_default();
    ["http:", "https:", "mailto:"].iter().any(|safe| scheme.eq_ignore_ascii_case(safe))
}

/// Gives `None` if the tree would be far larger than its text, as when the short rows of a wide table are padded.
pub fn build(text: &str) -> Option<Vec<Node>> {
    let mut room = ROOM + ROOM_FOR_EACH_BYTE * text.len();
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut current, mut parents, mut too_deep) = (Open::new("div", None), Vec::new(), 0_usize);
    for (event, span) in Parser::new_ext(text, options).into_offset_iter() {
        match event {
            Event::Start(tag) if parents.len() < MAX_DEPTH => {
                room = room.checked_sub(NODE_BYTES)?;
                let child = Open::of(tag, current.element.tag, text, span);
                parents.push(mem::replace(&mut current, child));
            }
            Event::Start(_) => too_deep += 1,
            Event::End(_) if too_deep > 0 => too_deep -= 1,
            Event::End(_) => {
                let child = mem::replace(&mut current, parents.pop()?);
                current.adopt(child, text, span);
            }
            Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => {
                current.push(Node::Text(reveal(&words)))
            }
            Event::Code(code) => current.push(Element::holding("code", reveal(&code))),
            // Unlike in a document, a single newline in a chat message is meant as a line break.
            Event::SoftBreak | Event::HardBreak => current.push(Node::Text("\n".to_owned())),
            Event::Rule => current.push(Node::Element(Open::new("hr", None).element)),
            Event::TaskListMarker(done) => {
                current.push(Node::Text(if done { "☑ " } else { "☐ " }.to_owned()))
            }
            _ => {}
        }
    }
    Some(current.element.children)
}
