//! This module defines `[home]`. Only the user's own file has this table, so no project can ask for
//! a file of the user's.

use crate::keys::forms::LINE;
use crate::keys::{List, read_empty_table, table};

table! {
    /// These settings say what a sandbox's home gets of the user's.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct Home;
    HomeKeys for "home";

    key files: Option<Vec<String>> {
        about: "Files and folders of your home, of which each sandbox's home gets copies.",
        form: List(LINE),
        examples: [["~/.claude", "~/.bashrc"]],
    }
}

impl Default for Home {
    fn default() -> Self {
        read_empty_table(Self::read)
    }
}
