//! This module gets a notice to the user while a program in a sandbox has their terminal.
//!
//! Under plain output, a notice is a line. A program that draws its screen would be garbled by one, so
//! there the notice goes to the window's title and the desktop, with the bell.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use ringwall_base::text::escape;
use tokio::sync::mpsc;

use super::modes::Modes;

/// Nobody reads more notices than this at once, so further ones are dropped.
const MAX_WAITING: usize = 64;

/// A terminal keeps its titles on a stack.
const SAVE_TITLE: &str = "\x1b[22;2t";
const RESTORE_TITLE: &str = "\x1b[23;2t";

static DIVERSION: Mutex<Option<mpsc::Sender<Notice>>> = Mutex::new(None);

#[derive(Clone, Debug)]
pub struct Notice {
    pub text: String,
    /// The notice still matters once the program has ended.
    pub lasts: bool,
}

/// While this value lives, it gets all notes and notices, and none is printed.
pub struct Diverted(mpsc::Receiver<Notice>);

impl Diverted {
    pub fn start() -> Diverted {
        let (sender, receiver) = mpsc::channel(MAX_WAITING);
        *DIVERSION.lock().unwrap_or_else(PoisonError::into_inner) = Some(sender);
        Diverted(receiver)
    }

    pub async fn next(&mut self) -> Notice {
        match self.0.recv().await {
            Some(notice) => notice,
            None => std::future::pending().await,
        }
    }
}

impl Drop for Diverted {
    fn drop(&mut self) {
        *DIVERSION.lock().unwrap_or_else(PoisonError::into_inner) = None;
        while let Ok(notice) = self.0.try_recv() {
            notice.lasts.then(|| ringwall_base::ui::note(notice.text));
        }
    }
}

/// Hands `notice` to the [`Diverted`], and says whether there is one.
pub(super) fn divert(notice: Notice) -> bool {
    let diversion = DIVERSION.lock().unwrap_or_else(PoisonError::into_inner);
    diversion.as_ref().map(|sender| sender.try_send(notice)).is_some()
}

/// Tells the user something that matters only now.
pub fn alert(text: String) {
    if !divert(Notice { text: text.clone(), lasts: false }) {
        ringwall_base::ui::note(text);
    }
}

/// Weaves notices into a program's output.
#[derive(Default)]
pub(super) struct Announcer {
    modes: Modes,
    waiting: VecDeque<Notice>,
    /// The title shows this notice.
    title: Option<String>,
    /// The program has set a title of its own since.
    is_title_lost: bool,
    /// These lasting notices were never a line on the screen.
    unprinted: Vec<String>,
}

impl Announcer {
    /// Follows the program's `output`, and gives what to write after it.
    pub(super) fn after(&mut self, output: &[u8]) -> String {
        self.is_title_lost |= self.modes.follow(output).title;
        let mut woven = String::new();
        if self.modes.is_mid_sequence() {
            return woven;
        }
        for Notice { text, lasts } in self.waiting.drain(..) {
            if self.modes.takes_a_line() {
                woven.extend(text.lines().map(|line| escape(line) + "\r\n"));
                continue;
            }
            let line = escape(text.lines().next().unwrap_or_default());
            let line = format!("ringwall: {}", line.trim_start_matches("ringwall: "));
            woven += if self.title.is_none() { SAVE_TITLE } else { "" };
            woven += &format!("\x1b]9;{line}\x1b\\\x07");
            (self.title, self.is_title_lost) = (Some(line), true);
            self.unprinted.extend((lasts && self.unprinted.len() < MAX_WAITING).then_some(text));
        }
        if let Some(title) = self.title.as_ref().filter(|_| std::mem::take(&mut self.is_title_lost))
        {
            woven += &format!("\x1b]2;{title}\x1b\\");
        }
        woven
    }

    /// Gives what to write for `notice` now. If that is nothing, it follows later output.
    pub(super) fn announce(&mut self, notice: Notice) -> String {
        self.waiting.extend((self.waiting.len() < MAX_WAITING).then_some(notice));
        self.after(b"")
    }

    /// Gives what to write so that the title is the program's again.
    pub(super) fn give_title_back(&mut self) -> &'static str {
        let is_due = !self.modes.is_mid_sequence() && self.title.take().is_some();
        if is_due { RESTORE_TITLE } else { "" }
    }

    /// Gives what to write once the program no longer has the terminal.
    pub(super) fn finish(&mut self) -> String {
        let mut last = self.modes.undo();
        self.modes = Modes::default();
        last += self.give_title_back();
        let lasting =
            self.waiting.drain(..).filter(|notice| notice.lasts).map(|notice| notice.text);
        for text in self.unprinted.drain(..).chain(lasting) {
            last.extend(text.lines().map(|line| escape(line) + "\r\n"));
        }
        last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notice(text: &str) -> Notice {
        Notice { text: text.to_owned(), lasts: true }
    }

    #[test]
    fn a_notice_changes_no_drawn_screen_wherever_the_output_is_cut() {
        let drawing = "\x1b[?1049h\x1b]0;own\x07\x1b[2;3H\x1b[31mgr\u{fc}n \u{65e5}\x1bP+q54\x1b\\\x1b[A\r\nend";
        let screen_of = |bytes: &[u8]| {
            let mut terminal = avt::Terminal::new(40, 5).unwrap();
            terminal.feed(str::from_utf8(bytes).unwrap());
            terminal.dump()
        };
        for cut in 1..drawing.len() {
            let (first, rest) = drawing.as_bytes().split_at(cut);
            let mut announcer = Announcer::default();
            let early = announcer.after(first) + &announcer.announce(notice("a\x1b\\\x07\x1b[2J"));
            let late = announcer.after(rest);
            let woven = [first, early.as_bytes(), rest, late.as_bytes()].concat();
            assert_eq!(screen_of(&woven), screen_of(drawing.as_bytes()), "{cut}");
            assert!(format!("{early}{late}").contains("\x1b]2;ringwall: a"), "{cut}");
            assert!(announcer.finish().starts_with("\x1b[?1049l\x1b[23;2ta"), "{cut}");
        }
    }

    #[test]
    fn under_plain_output_a_notice_is_a_line() {
        let mut announcer = Announcer::default();
        announcer.after(b"\x1b[?2004h$ curl a.test\r\n\x1b[?2004l\r");
        assert_eq!(announcer.announce(notice("refused")), "refused\r\n");
        assert_eq!(announcer.finish(), "");
    }
}
