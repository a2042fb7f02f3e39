use proptest::prelude::*;

use super::{tree::MAX_DEPTH, *};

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
        ("_@a_ 请@b看 `@c`", "p(_em(mention(@a))_ 请mention(@b)看 code(@c))"),
        ("```rust title\nlet a;\n```", "pre[rust title](let a;\n)"),
        ("3. a\n4. [x] b", "ol[3](li[3](a)li[4](☑ b))"),
        ("|a|\n|-|\n|b|", "table(thead(th(a))tr(td(b)))"),
        ("<script>go()</script>", "p(<script>go()</script>)"),
        ("a <img src=x onerror=go()>", "p(a <img src=x onerror=go()>)"),
        (
            "[a](HTTPS://x.test) <me@x.test>",
            "p(a[HTTPS://x.test](a) a[mailto:me@x.test](me@x.test))",
        ),
        ("![a](http://x.test/p.png)", "p(picture[http://x.test/p.png](a))"),
        ("[a](javascript:go()) <javascript:go()>", "p([a](javascript:go()) <javascript:go()>)"),
        (
            "[a](&#106;avascript:go()) [b](data:,x) [c](/api) ![d](//x.test)",
            "p([a](&#106;avascript:go()) [b](data:,x) [c](/api) ![d](//x.test))",
        ),
    ];
    for (text, tree) in cases {
        assert_eq!(outline(&parse(text)), tree);
    }
}

#[test]
fn commands_paths_and_logs_stay_as_they_were_typed() {
    let texts = [
        "rm build/*.o src/*.o",
        "rm *.o src/* && ls **/*.rs a/**/b",
        "pkg/__init__.py, __init__ and __main__.py",
        r"\\server\share\.config C:\*x* a\_b",
        "make \\\nall",
        "[FAIL]: test_sync\nsee [FAIL]",
        "[main.rs](src/main.rs:12) and items[0](x)",
        "https://x.test/_a_/__b__?c=~d~&amp;e=*f*",
        "cp ~/a ~/b; x = a*b + c*d; f(**kwargs) or 2**8",
    ];
    for text in texts {
        assert_eq!(outline(&parse(text)), format!("p({text})"));
    }
    let cases = [
        ("ls *foo* and **bold**: ~~no~~.", "p(ls *em(foo)* and strong(bold): del(no).)"),
        ("|a|\n|-|\n|`b | c`|", "table(thead(th(a))tr(td(code(b | c))))"),
        ("|a|\n|-|\n|b|c|d|", "table(thead(th(a))tr(td(b)td(c|d)))"),
        ("1. a\n7. b", "ol[1](li[1](a)li[7](b))"),
        ("- old\n+ new", "ul(li[-](old))ul(li[+](new))"),
        ("[a](https://x.test?b&c \"why\")", "p(a[https://x.test?b&c](a) \"why\")"),
    ];
    for (text, tree) in cases {
        assert_eq!(outline(&parse(text)), tree);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3000))]

    /// No tag's name has one of these letters, so the outline has just those of the text.
    #[test]
    fn no_letter_is_dropped(text in r#"([ÄÖÜ]|[-*_~`|#>!:()<&\\"\[\] \n]|\|-\||https:|```|\n\n|\]\(){0,40}"#) {
        let letters = |text: &str| text.matches(['Ä', 'Ö', 'Ü', '\\', '&']).count();
        prop_assert!(letters(&outline(&parse(&text))) >= letters(&text));
    }
}

#[test]
fn a_text_that_would_swell_or_change_is_shown_as_it_is() {
    let table = ["|a".repeat(400), "|-".repeat(400), "|b\n".repeat(600)].join("|\n");
    for text in [table, "own \u{fdd0} **sign**".to_owned()] {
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
