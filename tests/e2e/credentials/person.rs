//! A person at a pseudo-terminal, who answers no question of a harness's.

use ringwall_lab::{Project, Ran, Running, wait_until};

/// What Claude Code and Codex show when they wait for an answer, or have no login.
const QUESTIONS: [&str; 5] =
    ["enter to confirm", "enter continue", "enter/esc", "Not logged in", "Sign in with"];

pub(super) struct Person {
    running: Running,
    /// How much of the output came before the last keys.
    seen: usize,
}

impl Person {
    /// Runs a shell's `line`, with `ringwall` on its PATH, in a terminal of so many columns.
    pub(super) fn runs(project: &Project, columns: u16, line: &str) -> Person {
        let bin = project.installed().with_file_name("");
        let line = format!("PATH={}:$PATH; stty rows 50 cols {columns}; {line}", bin.display());
        let script = project.program("script").env("TERM", "xterm-256color");
        let script = script.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
        Person { running: script.interactive().start(), seen: 0 }
    }

    pub(super) fn presses(&mut self, keys: &str) {
        self.seen = self.running.stdout().trim_end_matches('\u{fffd}').len();
        self.running.send(keys);
    }

    /// Puts `text` in a harness's prompt, and presses Enter. The text is marked as a paste, since
    /// the harnesses would otherwise tell by the clock whether that Enter is a part of it.
    #[track_caller]
    pub(super) fn enters(&mut self, text: &str) {
        self.presses(&format!("\x1b[200~{text}\x1b[201~"));
        self.sees(&text[text.len() - 4..]);
        self.presses("\r");
    }

    /// Waits until `text` has been shown since the last keys.
    #[track_caller]
    pub(super) fn sees(&mut self, text: &str) {
        let (mut shown, mut question) = (false, None);
        wait_until(text, || {
            let has_ended = self.running.has_ended();
            let screen = letters(&self.running.stdout()[self.seen..]);
            question = QUESTIONS.into_iter().find(|question| screen.contains(&letters(question)));
            shown = screen.contains(&letters(text));
            shown || has_ended || question.is_some()
        });
        assert_eq!(question, None, "the harness asked a question");
        assert!(shown, "it ended without showing {text:?}");
    }

    /// Waits for the end, with the keyboard still there.
    #[track_caller]
    pub(super) fn waits(mut self) -> Ran {
        wait_until("the end", || self.running.has_ended());
        self.running.finish()
    }
}

/// `output` without control sequences and white space, for which a harness moves the cursor.
fn letters(output: &str) -> String {
    let mut pieces = output.split("\x1b[");
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.filter_map(|piece| Some(piece.split_once(|c| ('@'..='~').contains(&c))?.1));
    [first].into_iter().chain(rest).flat_map(str::split_whitespace).collect()
}
