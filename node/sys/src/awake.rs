//! Keeping the machine from going to sleep by itself while it works.

use std::{future, process::Stdio, time::Duration};

use tokio::process::Command;

use crate::{os, spawn};

/// Most commands end sooner than this, and need no second process.
const AFTER: Duration = Duration::from_secs(5);

/// Awaits `work`. On macOS the machine does not go to sleep meanwhile for being idle; a closed lid still makes it.
pub async fn during<T>(work: impl Future<Output = T>) -> T {
    match os::stay_awake_command(std::process::id()) {
        Some(command) => beside(command, AFTER, work).await,
        None => work.await,
    }
}

/// Runs `command` from `after` on, and kills it when `work` is done.
async fn beside<T>(mut command: Command, after: Duration, work: impl Future<Output = T>) -> T {
    let hold = async {
        tokio::time::sleep(after).await;
        let _child = spawn::start(command.stdin(Stdio::null()).kill_on_drop(true))
            .inspect_err(|error| tracing::warn!(%error, "cannot keep the machine awake"));
        future::pending().await
    };
    tokio::select! {
        done = work => done,
        never = hold => never,
    }
}

#[tokio::test]
async fn the_command_runs_during_the_work_and_no_longer() {
    use std::io::{self, Read};

    let (mut reader, writer) = io::pipe().unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", "printf a; exec perl -e 'sleep 60; print 1'"]).stdout(writer);
    let work = async {
        tokio::task::spawn_blocking(|| reader.read_exact(&mut [0]).map(|()| reader)).await
    };
    let reader = beside(command, Duration::ZERO, work).await.unwrap().unwrap();
    assert_eq!(io::read_to_string(reader).unwrap(), "");
}
