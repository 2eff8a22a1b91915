//! Code below the command line reaches the user through this module. Such code never prints: it
//! hands its messages to the [`Ui`] that the command line has installed. If none is installed, as
//! in unit tests, nothing is shown and nobody can be asked.

use std::fmt::Display;
use std::sync::OnceLock;

use anyhow::Result;

static INSTALLED: OnceLock<&'static dyn Ui> = OnceLock::new();

/// A `Ui` shows messages and asks questions. Any text may come from an agent, so an implementation
/// escapes all of it.
pub trait Ui: Sync {
    /// Shows some lines that are not the command's data.
    fn note(&self, text: &str);

    /// Returns whether there is a person to ask.
    fn can_ask(&self) -> bool;

    /// Asks a person for a yes or a no.
    fn ask(&self, question: &str) -> Result<bool>;

    /// Starts a line that is rewritten in place, if the output allows that.
    fn live_line(&self, title: &str) -> Option<Box<dyn LiveLine>>;
}

/// A live line shows what a slow operation is doing. It goes away when it is dropped.
pub trait LiveLine: Send + Sync {
    fn show(&self, activity: &str);
}

/// Makes `ui` this process's user interface. Only the first call counts.
pub fn install(ui: &'static dyn Ui) {
    INSTALLED.get_or_init(|| ui);
}

/// Shows the user a message.
pub fn note(text: impl Display) {
    if let Some(ui) = INSTALLED.get() {
        ui.note(&text.to_string());
    }
}

pub fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// Returns whether there is a person to ask.
pub fn can_ask() -> bool {
    INSTALLED.get().is_some_and(|ui| ui.can_ask())
}

/// Asks a person for a yes or a no. Returns `None` if there is nobody to ask.
pub fn confirm(question: impl Display) -> Result<Option<bool>> {
    INSTALLED.get().filter(|ui| ui.can_ask()).map(|ui| ui.ask(&question.to_string())).transpose()
}

/// Starts a [`LiveLine`], or returns `None` if the output is not a terminal.
pub fn live_line(title: &str) -> Option<Box<dyn LiveLine>> {
    INSTALLED.get()?.live_line(title)
}
