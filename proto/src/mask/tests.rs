use super::*;
use crate::join_key::JOIN_PREFIX;

const LINE: &str = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8c/+";

/// Built from parts, so that secret scanners do not flag this file.
fn edge(edge: &str) -> String {
    format!("-----{edge} OPENSSH PRIVATE KEY-----")
}

fn secrets() -> Vec<String> {
    let filler = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8";
    let mut secrets = ["ghp_", "sk-ant-api03-", "sk-", "xoxb-", "glpat-", "hf_", "sk_live_"]
        .map(|prefix| format!("{prefix}{filler}"))
        .to_vec();
    secrets.push(format!("AKIA{}", "ABCDEFGH23456789"));
    secrets.push(format!("{}\n{filler}\nabc=\n{}", edge("BEGIN"), edge("END")));
    secrets.push(format!("{JOIN_PREFIX}{}", "abcdefg234".repeat(15)));
    secrets
}

/// A key's lines, as each of several programs prints them.
fn printed_keys() -> impl Iterator<Item = Vec<String>> {
    let around = [
        ("", ""),
        ("-", ""),
        ("+", "\r"),
        ("-- ", ""),
        ("  > ", " \\"),
        ("keys/id--old:12:", ""),
        ("\u{1b}[31m-", "\u{1b}[m"),
        ("web-1  | 2027-01-01T00:00:00Z ", ""),
        (r#"{"log":""#, r#"\n","stream":"stdout"}"#),
    ];
    around.into_iter().map(|(before, after)| {
        let lines = [&edge("BEGIN"), LINE, LINE, "Zm9v", &edge("END")];
        lines.map(|line| format!("{before}{line}{after}")).into()
    })
}

fn streamed(mut stream: Stream, whole: &str, size: usize) -> String {
    let mut out: Vec<u8> =
        whole.as_bytes().chunks(size).flat_map(|piece| stream.push(piece)).collect();
    out.extend(stream.finish());
    String::from_utf8(out).unwrap()
}

fn assert_hidden(masked: &str) {
    assert!(!masked.contains(&LINE[20..40]) && !masked.contains("Zm9v"), "{masked}");
}

#[test]
fn credentials_are_masked_and_counted() {
    for secret in secrets() {
        assert_eq!(text(&format!("ü {secret} ü")), ("ü [masked] ü".into(), 1), "{secret}");
        let escapes = ["line\\n", "key%3D", "\\u0022", "\\x00", "\\0", "\\u001b[K"];
        let others = ["\u{1b}[1;31m", "a\u{1b}[K", "\u{1b}(B", "TOKEN_", "-", "login -p"];
        for before in escapes.into_iter().chain(others) {
            assert_eq!(text(&format!("{before}{secret}")).0, format!("{before}[masked]"));
        }
    }
    let broken = format!("{JOIN_PREFIX}{0}\n  {0} there", "abcdefg234".repeat(7));
    assert_eq!(text(&broken), ("[masked] there".into(), 1));
    let urls = "postgres://app:p@ss:wörd@db/x and https://u:t@example.com:8443/a@b";
    let masked = "postgres://app:[masked]@db/x and https://u:[masked]@example.com:8443/a@b";
    assert_eq!(text(urls), (masked.into(), 2));
}

#[test]
fn colours_inside_a_secret_do_not_hide_it() {
    for secret in secrets() {
        let (head, tail) = secret.split_at(3);
        let found = format!("x=\u{1b}[01;31m\u{1b}[K{head}\u{1b}[m\u{1b}[K{tail}.");
        assert_eq!(text(&found), ("x=\u{1b}[01;31m\u{1b}[K[masked].".into(), 1), "{secret}");
    }
}

#[test]
fn a_key_is_masked_whatever_stands_around_its_lines() {
    for lines in printed_keys() {
        for part in [&lines[..], &lines[..3], &lines[1..]] {
            for line_end in ["\n", "\\n", " "] {
                let whole = format!("before\n{}\nafter", part.join(line_end));
                let (masked, count) = text(&whole);
                assert_hidden(&masked);
                assert!(
                    count == 1 && masked.starts_with("before\n") && masked.ends_with("\nafter")
                );
            }
        }
        let whole = lines.join("\n");
        for size in 1..whole.len() {
            assert_hidden(&streamed(Stream::default(), &whole, size));
            assert_hidden(&streamed(Stream::by_words(), &whole, size));
        }
    }
}

#[test]
fn a_key_block_is_masked_line_by_line() {
    let (mut lines, block) = (Lines::default(), format!("{}\nafter", secrets()[8]));
    let passed: Vec<String> = block.lines().map(|line| lines.pass(line.to_owned()).0).collect();
    assert_eq!([&passed[1], &passed[2], &passed[4]], [MASK, MASK, "after"]);

    for printed in printed_keys() {
        let (passed, counts): (Vec<_>, Vec<_>) =
            printed.into_iter().map(|line| lines.pass(line)).unzip();
        assert_hidden(&passed.concat());
        assert_eq!(counts, [0, 1, 1, 1, 0], "{passed:?}");
    }
}

#[test]
fn talk_about_a_key_is_not_taken_for_its_lines() {
    let mut lines = Lines::default();
    for line in [&format!("Must it start with {}?", edge("BEGIN")), "yes", "/approve"] {
        assert_eq!(lines.pass(line.to_owned()), (line.to_owned(), 0));
    }
}

#[test]
fn a_password_may_hold_anything_but_a_blank() {
    let urls = [
        ("postgres://app:", "ab/cd", "@db/app"),
        ("smtp://me@example.org:", "pw", "@host"),
        ("smtp://me@example.org:", "/a+b/", "@host:587"),
        ("redis://:", "123456", "@cache"),
        ("amqp://app:", "12#a?b'c\"d", "@mq"),
        ("amqp://app:", "$ecret1", "@mq"),
        ("postgres://${USER:-app}:", "${PW:-hunter2}", "@db"),
        (r#"{"db":"postgres://app:"#, "pw", r#"@db","email":"a@example.org"}"#),
        ("http://a:1,http://b:", "pw", "@c"),
        (r#"{"db":"postgres:\/\/app:"#, r"a\/b", r#"@db\/app"}"#),
        ("amqp://app:", "12grün", "@mq"),
        ("postgres://app:", "2024,Winter", "@db/x"),
        ("postgres://first.last:", "1?xyzzy", "@db"),
        ("postgres://app:", "ab\";cd", "@db"),
        ("postgres://app:", "ab')cd", "@db"),
        ("postgres://a#b:", "hunter2", "@db"),
    ];
    for (before, password, after) in urls {
        let url = format!("{before}{password}{after}");
        assert_eq!(text(&url), (format!("{before}[masked]{after}").into(), 1));
    }
}

#[test]
fn hashes_ids_and_plain_urls_stay_whole() {
    let plain = "3f786850e387550fdab836ed7e6dc881de23001b 123e4567-e89b-12d3-a456-426614174000 \
                 http://localhost:8080/a@b ssh://git@example.com:22/x \
                 task-runner-with-a-long-descriptive-name sk-learn-is-a-python-library-name";
    assert_eq!(text(plain), (plain.into(), 0));
}

#[test]
fn code_that_only_stands_for_a_secret_stays_whole() {
    let parser = format!(r#"pem.replace("{}", "").replace("{}", "")"#, edge("BEGIN"), edge("END"));
    let advice = format!(
        "/home/ann/projects/shop/keys must start with {}, since 3f786850e387550fdab836",
        edge("BEGIN")
    );
    let plain = [
        "postgres://app:${DB_PASSWORD}@db",
        "postgres://${USER:-app}:${PW:?unset}@db",
        "postgres://app:$PW@db mysql://app:$(pw)@db x://a:\"$PW\"@db x://a:%PW%@db",
        r#"f"postgres://{user}:{password}@{host}""#,
        r#""postgres://%s:%s@%s" "x://a:"+pw+"@db" x://a:{{pw}}@db x://a:#{pw}@db"#,
        "x://user:<password>@host x://a:***@b x://a:[masked]@b",
        r#"{"url":"http://localhost:3000","email":"a@example.org"}"#,
        r#"{\"url\":\"http://example.org\",\"email\":\"a@example.org\"}"#,
        "http://web:3000?to=a@b.org http://localhost:3000#a@b http://[::1]:80/@vite",
        "http://localhost:${PORT}/@vite/client mongodb://a:1,b:2/db?user=me@x",
        "git+ssh://git@example.org:team/repo.git@v1 docker://node:20-slim@sha256:ab",
        "打开http://web:3000，邮箱a@example.org 打开http://localhost:3000并写给a@example.org",
        r#"postgres://app:\(pw)@db "http:\/\/web:3000\/a@b""#,
        "请看http://localhost:3000。@dev看一下 http://localhost:3000.Ask/@me",
        r#"{"url":"http://web:${PORT}","to":"a@example.org"} <a href="http://web:p">a@example.org"#,
        "file://C:/Users/ann/node_modules/@types",
        "Authorization: Bearer YOUR_ACCESS_TOKEN_HERE",
        "task-3f786850e387550fdab836ed7e6dc881de23001b",
        &parser,
        &advice,
    ];
    for plain in plain {
        assert_eq!(text(plain), (plain.into(), 0));
    }
}

#[test]
fn a_stream_masks_the_same_wherever_it_is_cut() {
    for secret in secrets() {
        let whole = format!("one\ntwo {secret}\nthree");
        let expected = format!("one\ntwo {}\nthree", "*".repeat(secret.len()));
        for size in 1..whole.len() {
            assert_eq!(streamed(Stream::default(), &whole, size), expected, "pieces of {size}");
        }
    }
}

#[test]
fn a_stream_without_line_ends_holds_back_little() {
    let mut stream = Stream::default();
    let released: usize = (0..100).map(|_| stream.push(&[b'x'; 4096]).len()).sum();
    assert_eq!(released, 100 * 4096 - MAX_HELD);
}
