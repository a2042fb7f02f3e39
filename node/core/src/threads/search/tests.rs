use bedo_api::threads::{NewThread, Say};
use bedo_proto::rights::Role;
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::testing::TestNode;

const TEXTS: [&str; 8] = [
    "100% Über",
    "ΟΔΥΣΣΕΥΣ und İstanbul",
    "数据库迁移完成",
    "a \"quoted\" NEAR(x) AND y* OR -z",
    "tab\tand\nline\0end",
    "¡ and ! are not the same, nor are ¥ and %",
    "😀",
    "the quick brown fox jumps over the lazy dog, twice: the quick brown fox jumps over the lazy cat",
];

struct Library {
    node: TestNode,
    threads: [ThreadId; 2],
    folder: TempDir,
}

impl Library {
    fn new() -> Self {
        let mut node = TestNode::new(0, &[Role::Admin]);
        let threads = ["one", "two"].map(|title| {
            node.call(
                &serde_json::from_value::<NewThread>(json!({ "title": title, "with": [] }))
                    .unwrap(),
            )
            .unwrap()
            .id
        });
        let mut library = Self { node, threads, folder: TempDir::new().unwrap() };
        threads.into_iter().for_each(|thread| library.say(thread, &TEXTS));
        library
    }

    fn say(&mut self, thread: ThreadId, texts: &[&str]) {
        let texts = texts.iter().map(ToString::to_string).collect();
        self.node.call(&Say { thread: thread.to_string(), texts, ..Say::default() }).unwrap();
    }

    fn with_index<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Index, &Db) -> Result<T> + Send + 'static,
    ) -> T {
        let index = Index::create_or_open(&self.folder.path().join("search.db")).unwrap();
        self.node.step(move |_, tx| work(&index, tx.db)).unwrap()
    }

    /// How many messages the index itself names for `text`.
    fn candidates(&mut self, threads: &[ThreadId], text: &str) -> usize {
        let query = terms::query(&text.to_lowercase(), &threads.iter().copied().collect()).unwrap();
        self.with_index(move |index, _| {
            let mut count = 0;
            let counted = index.each_match(&query, i64::MAX, |_| {
                count += 1;
                ControlFlow::Continue(())
            });
            counted.map(|()| count)
        })
    }

    fn find(&mut self, threads: &[ThreadId], text: &str) -> Vec<String> {
        let (threads, text) = (BTreeSet::from_iter(threads.iter().copied()), text.to_owned());
        let index = self.folder.path().join("search.db");
        let found = self
            .node
            .step(move |_, tx| Finder::new(tx.db, &threads, &text, i64::MAX, 100).run(&index));
        found.unwrap().iter().map(|message| message.text().unwrap().to_owned()).collect()
    }
}

#[test]
fn the_index_finds_every_part_of_a_message_in_any_letter_case_and_nothing_else() {
    let mut library = Library::new();
    assert!(!library.with_index(Index::add_page));
    let one = [library.threads[0]];
    for text in TEXTS {
        let letters = Vec::from_iter(text.chars());
        let parts = [1, 2, 3, 4, 40, 60].into_iter().flat_map(|length| letters.windows(length));
        for part in parts
            .map(String::from_iter)
            .flat_map(|part| [part.to_uppercase(), part])
            .chain([String::new()])
        {
            let holds = |text: &&str| text.to_lowercase().contains(&part.to_lowercase());
            assert_eq!(
                library.find(&one, &part),
                Vec::from_iter(TEXTS.into_iter().rev().filter(holds)),
                "{part:?}"
            );
        }
    }
    let both = library.threads;
    assert_eq!([library.candidates(&one, "迁移"), library.candidates(&both, "ÜBER")], [1, 2]);
    assert_eq!(library.candidates(&both, "fox brown"), 0);
}

#[test]
fn a_message_is_found_once_whether_it_is_indexed_or_not_and_with_a_damaged_index() {
    let mut library = Library::new();
    let threads = library.threads;
    library.with_index(Index::add_page);
    library.say(threads[1], &["später über alles"]);
    let all = ["später über alles", TEXTS[0], TEXTS[0]];
    assert_eq!(
        (library.candidates(&threads, "über"), library.find(&threads, "über")),
        (2, all.map(String::from).into())
    );
    library.with_index(Index::add_page);
    assert_eq!(
        (library.candidates(&threads, "über"), library.find(&threads, "über")),
        (3, all.map(String::from).into())
    );

    let path = library.folder.path().join("search.db");
    Db::cache(&path).unwrap().batch("UPDATE terms_data SET block = x'ffffffffffffffff'").unwrap();
    assert_eq!(library.find(&threads, "über"), all);
    std::fs::write(path, "not a database").unwrap();
    assert_eq!(library.find(&threads, "über"), all);
}

#[test]
fn a_forgotten_thread_leaves_the_index_and_a_store_that_went_back_voids_it() {
    let mut library = Library::new();
    let threads @ [kept, forgotten] = library.threads;
    library.with_index(Index::add_page);
    library.node.step(move |node, tx| node.threads.forget(tx.db, forgotten)).unwrap();
    assert!(library.with_index(Index::drop_forgotten));
    assert_eq!([library.candidates(&threads, "über"), library.candidates(&[kept], "über")], [1, 1]);

    let lose_last = "DELETE FROM messages WHERE cursor = (SELECT max(cursor) FROM messages)";
    library.node.step(|_, tx| tx.db.run(lose_last, &[])).unwrap();
    assert!(!library.with_index(Index::drop_forgotten));
}
