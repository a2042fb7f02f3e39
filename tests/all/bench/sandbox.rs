//! What a sandbox adds to the shortest command.

use super::*;

#[test]
#[ignore = "needs tests/bench"]
fn levels() {
    let [a, _b] = fleet(["a", "b"]);
    for (flags, most) in [("--sandbox guarded", 10.0), ("--sandbox confined", 50.0)] {
        let exec =
            |flags: &str| timed(|| run(a.command(&format!("exec --machine b {flags} -- true"))));
        let [with, without] = in_turns(200, || [exec(flags), exec("")]);
        let cells =
            format!("{} ms | {} ms | {:.2}x", figure(with), figure(without), with / without);
        print_row(
            &format!("`exec {flags} -- true`, beside no sandbox"),
            cells,
            with - without,
            Goal::AtMost(most),
            " ms more",
        );
    }
}
