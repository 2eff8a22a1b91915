//! What `ringwall watch` tells the user. The same thing comes up in poll after poll.

use std::collections::BTreeSet;

use anyhow::Result;
use ringwall_base::error::{self, Exit};
use ringwall_base::ui;

/// Shows each message once, however often it comes.
#[derive(Default)]
pub struct Notices {
    said: BTreeSet<String>,
    /// The exit code of the last fault in the last poll.
    pub exit: Option<Exit>,
}

impl Notices {
    /// Returns the value of `result`, or reports its error.
    pub fn unless_failed<T>(&mut self, result: Result<T>) -> Option<T> {
        let failed = |error: &anyhow::Error| {
            self.exit = Some(error::exit_of(error));
            self.say(error::render(error));
        };
        result.inspect_err(failed).ok()
    }

    pub fn say(&mut self, text: String) {
        if self.said.insert(text.clone()) {
            ui::note(text);
        }
    }
}
