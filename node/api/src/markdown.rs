//! Markdown as a tree of plain elements. No HTML is ever made: the page builds each element itself,
//! so whatever was written stays text. The node takes a message's mentions from the same tree, so
//! that what the page marks as one is what wakes a Bedo.

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TextMergeStream};
use serde::Serialize;

use crate::mentions::{self, Mention};

/// Deeper than anyone writes, and shallow enough to walk by recursion.
const MAX_DEPTH: usize = 24;
/// The size budget of a text's tree: 512 nodes, and one more for every four bytes of text.
const NODE_BYTES: usize = 32;
const ROOM: usize = 512 * NODE_BYTES;
const ROOM_FOR_EACH_BYTE: usize = NODE_BYTES / 4;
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
    /// A link's address, a code block's language, or a list's first number.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    children: Vec<Node>,
}

impl Element {
    fn new(tag: &'static str, detail: Option<String>) -> Self {
        Self { tag, detail, children: Vec::new() }
    }

    fn holding(tag: &'static str, text: String) -> Node {
        Node::Element(Self { tag, detail: None, children: vec![Node::Text(text)] })
    }

    fn of(tag: Tag, parent: &str) -> Self {
        let plain = |tag| Self::new(tag, None);
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => plain("p"),
            Tag::Heading { .. } => plain("h3"),
            Tag::BlockQuote(_) => plain("blockquote"),
            Tag::CodeBlock(CodeBlockKind::Indented) => plain("pre"),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                Self::new("pre", info.split_whitespace().next().map(str::to_owned))
            }
            Tag::List(None) => plain("ul"),
            Tag::List(Some(first)) => Self::new("ol", Some(first.to_string())),
            Tag::Item => plain("li"),
            Tag::Table(_) => plain("table"),
            Tag::TableHead => plain("thead"),
            Tag::TableRow => plain("tr"),
            Tag::TableCell => plain(if parent == "thead" { "th" } else { "td" }),
            Tag::Emphasis => plain("em"),
            Tag::Strong => plain("strong"),
            Tag::Strikethrough => plain("del"),
            Tag::Link { link_type: LinkType::Email, dest_url, .. } => {
                Self::new("a", Some(format!("mailto:{dest_url}")))
            }
            // Fetching an image would tell its host who reads the thread, so it is only a link.
            Tag::Image { dest_url, .. } if is_safe(&dest_url) => {
                Self::new("picture", Some(dest_url.into_string()))
            }
            Tag::Link { dest_url, .. } if is_safe(&dest_url) => {
                Self::new("a", Some(dest_url.into_string()))
            }
            _ => plain("span"),
        }
    }
}

fn is_safe(address: &str) -> bool {
    let scheme = address.split_inclusive(':').next().unwrap_or_default();
    ["http:", "https:", "mailto:"].iter().any(|safe| scheme.eq_ignore_ascii_case(safe))
}

pub fn parse(text: &str) -> Vec<Node> {
    read(text).0
}

/// The mentions in `text`, in the order in which they are written.
pub fn mentions(text: &str) -> Vec<Mention> {
    // An entity such as `&commat;` is shown as an `@` too.
    if text.contains(mentions::SIGNS) || text.contains('&') { read(text).1 } else { Vec::new() }
}

/// Parses `text` into its tree and its mentions. If the tree would be empty or over its size
/// budget, the text becomes one plain paragraph.
fn read(text: &str) -> (Vec<Node>, Vec<Mention>) {
    let nodes = match tree(text) {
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

fn tree(text: &str) -> Option<Vec<Node>> {
    // A tree can be far larger than its text: short rows of a table are padded, and each reference
    // to a link repeats its address.
    let mut room = ROOM + ROOM_FOR_EACH_BYTE * text.len();
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut current, mut parents, mut too_deep) = (Element::new("div", None), Vec::new(), 0_usize);
    for event in TextMergeStream::new(Parser::new_ext(text, options)) {
        let node = match event {
            Event::Start(tag) => {
                if parents.len() < MAX_DEPTH {
                    let child = Element::of(tag, current.tag);
                    parents.push(std::mem::replace(&mut current, child));
                } else {
                    too_deep += 1;
                }
                continue;
            }
            Event::End(_) if too_deep > 0 => {
                too_deep -= 1;
                continue;
            }
            Event::End(_) => match parents.pop() {
                Some(parent) => Node::Element(std::mem::replace(&mut current, parent)),
                None => continue,
            },
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                Node::Text(text.into_string())
            }
            Event::Code(code) => Element::holding("code", code.into_string()),
            // Unlike in a document, a single newline in a chat message is meant as a line break.
            Event::SoftBreak | Event::HardBreak => Node::Text("\n".to_owned()),
            Event::Rule => Node::Element(Element::new("hr", None)),
            Event::TaskListMarker(done) => Node::Text(if done { "☑ " } else { "☐ " }.to_owned()),
            _ => continue,
        };
        let detail =
            if let Node::Element(element) = &node { element.detail.as_ref() } else { None };
        room = room.checked_sub(NODE_BYTES + detail.map_or(0, String::len))?;
        current.children.push(node);
    }
    Some(current.children)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tree on one line, as in `p(a[https://x](text))`.
    fn outline(nodes: &[Node]) -> String {
        let one = |node: &Node| match node {
            Node::Text(text) => text.clone(),
            Node::Element(Element { tag, detail, children }) => {
                let detail = detail.as_ref().map(|it| format!("[{it}]")).unwrap_or_default();
                format!("{tag}{detail}({})", outline(children))
            }
        };
        nodes.iter().map(one).collect()
    }

    #[test]
    fn markup_stays_text_and_only_web_links_are_links() {
        let cases = [
            ("**a** `b`\nc", "p(strong(a) code(b)\nc)"),
            ("_@a_ 请@b看 `@c`", "p(em(mention(@a)) 请mention(@b)看 code(@c))"),
            ("```rust title\nlet a;\n```", "pre[rust](let a;\n)"),
            ("3. a\n4. [x] b", "ol[3](li(a)li(☑ b))"),
            ("|a|\n|-|\n|b|", "table(thead(th(a))tr(td(b)))"),
            ("<script>go()</script>", "p(<script>go()</script>)"),
            ("a <img src=x onerror=go()>", "p(a <img src=x onerror=go()>)"),
            (
                "[a](HTTPS://x.test) <me@x.test>",
                "p(a[HTTPS://x.test](a) a[mailto:me@x.test](me@x.test))",
            ),
            ("![a](http://x.test/p.png)", "p(picture[http://x.test/p.png](a))"),
            ("[a](javascript:go()) <javascript:go()>", "p(span(a) span(javascript:go()))"),
            (
                "[a](&#106;avascript:go()) [b](data:,x) [c](/api) ![d](//x.test)",
                "p(span(a) span(b) span(c) span(d))",
            ),
        ];
        for (text, tree) in cases {
            assert_eq!(outline(&parse(text)), tree);
        }
    }

    #[test]
    fn a_text_that_would_swell_or_vanish_is_shown_as_it_is() {
        let table = ["|a".repeat(400), "|-".repeat(400), "|b\n".repeat(600)].join("|\n");
        let links =
            format!("[a]: http://x.test/{}\n\n{}", "a".repeat(2000), "[a] and so on, ".repeat(100));
        for text in [table, links, "[note]: important".to_owned()] {
            assert_eq!(outline(&parse(&text)), format!("p({text})"));
        }
        let usual = format!("| a | b |\n|-|-|\n{}", "| `a test` | has passed |\n".repeat(400));
        assert!(outline(&parse(&usual)).starts_with("table("));
    }

    #[test]
    fn nesting_is_bounded_and_keeps_the_words() {
        let tree = outline(&parse(&format!("{}deep\n\nafter", ">".repeat(100_000))));
        assert_eq!(tree.matches("blockquote").count(), MAX_DEPTH);
        assert!(tree.contains("(deep)") && tree.ends_with(")p(after)"), "{tree}");
    }
}
