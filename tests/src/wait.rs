//! Waits for a condition, with a deadline.

use std::thread;
use std::time::{Duration, Instant};

/// Any wait may take this long. The limit only turns a hang into a failure, so it suits a busy
/// machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Asks until there is an answer, or fails the test with a message that names `what`.
#[track_caller]
pub fn wait_for<T>(what: &str, ask: impl FnMut() -> Option<T>) -> T {
    let Some(answer) = poll(PATIENCE, ask) else { panic!("gave up waiting for {what}") };
    answer
}

/// Asks until the answer is yes, or fails the test with a message that names `what`.
#[track_caller]
pub fn wait_until(what: &str, mut ask: impl FnMut() -> bool) {
    wait_for(what, || ask().then_some(()));
}

pub(crate) fn poll<T>(limit: Duration, mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    let mut pause = Duration::from_millis(1);
    while start.elapsed() < limit {
        if let Some(answer) = ask() {
            return Some(answer);
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    None
}
