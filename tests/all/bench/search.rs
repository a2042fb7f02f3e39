//! That a search costs the same however many messages there are.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::*;

const THREAD_LENGTH: usize = 1000;
const NEEDLE: &str = "Überholte Schnittstelle 数据库迁移";

/// About 200 bytes of made-up words. As in a real language, a few words are very common and most are rare.
fn sentence(rng: &mut ChaCha8Rng) -> String {
    const SYLLABLES: [&str; 16] = [
        "ta", "ne", "ri", "so", "ing", "the", "ul", "ma", "ed", "con", "pro", "ly", "st", "er",
        "vi", "ck",
    ];
    let mut text = String::new();
    while text.len() < MESSAGE_BYTES {
        let mut rank = 50_000_f64.powf(rng.random()) as usize;
        while rank > 0 {
            text += SYLLABLES[rank % 16];
            rank /= 16;
        }
        text += " ";
    }
    text
}

/// A machine with `threads` threads. Only its very first message holds the needle.
fn library(threads: usize) -> Machine {
    let ([machine], mut rng) = (fleet(["a"]), ChaCha8Rng::seed_from_u64(0));
    for number in 0..threads {
        let text: String = (0..THREAD_LENGTH).map(|_| sentence(&mut rng) + "\n").collect();
        fill(
            &machine,
            &format!("t{number}"),
            &format!("{}{text}", if number == 0 { NEEDLE } else { "" }),
        );
    }
    await_quiet(&[&machine]);
    machine
}

#[test]
#[ignore = "a benchmark"]
fn a_million_messages() {
    let machines = [library(1000), library(100)];
    let searches = [
        ("`search` for the oldest of a million messages, beside a tenth", "'überholte SCHNITT'", 1),
        ("For two Chinese characters", "迁移", 1),
        ("For a common part of a word", "ingthe", 50),
        ("For three common words in a row", "'ne ri so'", 50),
        ("For a common word, with `--thread`", "the --thread t0", 50),
        ("For a word that no message has", "'the ing zebra'", 0),
        (
            "For very common words in an order that no message has",
            "'the ing the ing the ing the ing'",
            0,
        ),
    ];
    for (work, words, count) in searches {
        let line = format!("search {words}");
        assert_eq!(list(&machines[0].ok(&line)["messages"]).len(), count, "{line}");
        let times = in_turns(21, || {
            machines.each_ref().map(|machine| timed(|| run(machine.command(&line))))
        });
        bound(work, "ms", times, 20.0);
    }
    let [large, small] =
        machines.map(|it| it.home().join("search.db").metadata().unwrap().len() as f64 / 1e6);
    println!("| The size of its index | {} MB | {} MB | | |", figure(large), figure(small));
}
