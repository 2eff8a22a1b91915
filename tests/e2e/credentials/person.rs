//! A [`Person`] sits at a pseudo-terminal, and fails the test if a harness asks a question.

use ringwall_lab::{Project, Ran, Running, wait_until};

/// Claude Code and Codex show one of these when they wait for an answer, or have no login.
const QUESTIONS: [&str; 5] =
    ["enter to confirm", "enter continue", "enter/esc", "Not logged in", "Sign in with"];

pub(super) struct Person {
    running: Running,
    /// This many bytes of the output came before the last keys were pressed.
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

/// Gives `output` without control sequences. White space is left out too, because a harness often
/// moves the cursor instead of printing a space.
fn letters(output: &str) -> String {
    let mut pieces = output.split("\x1b[");
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.filter_map(|piece| Some(piece.split_once(|c| ('@'..='~').contains(&c))?.1));
    [first].into_iter().chain(rest).flat_map(str::split_whitespace).collect()
}
