//! This module keeps copies of the user's files in a folder that agents can write, such as a home.
//!
//! Each start writes the user's version again, and takes away what the user no longer has. What an
//! agent has added stays. Nothing ever goes the other way.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::sha256;
use ringwall_base::state::{ProjectState, read_stored, write_whole};
use ringwall_base::user::User;
use ringwall_sandbox::secrets::AgentHome;
use serde_json::Value;

/// This folder of the project's state has the list of what each mirror was last given.
const LISTS: &str = "mirrors";

pub(crate) struct Mirror {
    folder: AgentHome,
    /// A folder that is filled only once has no list.
    list: Option<PathBuf>,
    /// Each path maps to the settings that were merged into it, or to null for a whole file.
    earlier: BTreeMap<String, Value>,
    given: BTreeMap<String, Value>,
}

impl Mirror {
    pub(crate) fn lasting(state: &ProjectState, folder: &Path) -> Result<Mirror> {
        let name = folder.strip_prefix(state.path()).unwrap_or(folder).as_os_str();
        let list = state.folder(LISTS)?.join(sha256::short(name.as_encoded_bytes(), 32));
        let earlier = read_stored(&list)?.and_then(|text| serde_json::from_str(&text).ok());
        let once = Mirror::once(folder)?;
        Ok(Mirror { list: Some(list), earlier: earlier.unwrap_or_default(), ..once })
    }

    pub(crate) fn once(folder: &Path) -> Result<Mirror> {
        let folder = AgentHome::open(folder, User::current())?;
        Ok(Mirror { folder, list: None, earlier: BTreeMap::new(), given: BTreeMap::new() })
    }

    pub(crate) fn folder(&self) -> &AgentHome {
        &self.folder
    }

    pub(crate) fn file(&mut self, path: &str, contents: &[u8], is_program: bool) -> Result<()> {
        self.given.insert(path.to_owned(), Value::Null);
        if is_program {
            return self.folder.write_program(path, contents);
        }
        // An engine that copies the folder then has less to send.
        if self.folder.contents(path, contents.len() as u64).as_deref() == Some(contents) {
            return Ok(());
        }
        self.folder.write(path, contents)
    }

    pub(crate) fn link(&mut self, path: &str, target: &str) -> Result<()> {
        self.given.insert(path.to_owned(), Value::Null);
        self.folder.link(path, target).or_else(|_| {
            self.folder.remove(path)?;
            self.folder.link(path, target)
        })
    }

    /// Notes that `settings` are merged into the file at `path`, and gives those of the last time.
    pub(crate) fn note_settings(&mut self, path: &str, settings: Value) -> Value {
        self.given.insert(path.to_owned(), settings);
        self.earlier.get(path).cloned().unwrap_or_default()
    }

    /// Lists the files into which settings were merged the last time, and not this time.
    pub(crate) fn withdrawn_settings(&self) -> Vec<(String, Value)> {
        let withdrawn = self.withdrawn().filter(|(_, settings)| !settings.is_null());
        withdrawn.map(|(path, settings)| (path.clone(), settings.clone())).collect()
    }

    /// Removes the files that were given the last time, and not this time.
    pub(crate) fn finish(self) -> Result<AgentHome> {
        for (path, _) in self.withdrawn().filter(|(_, settings)| settings.is_null()) {
            // An agent may have removed the file, or put a folder of its own there.
            let _ = self.folder.remove(path);
        }
        if let Some(list) = self.list.filter(|_| self.given != self.earlier) {
            write_whole(&list, serde_json::to_vec(&self.given)?)?;
        }
        Ok(self.folder)
    }

    fn withdrawn(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.earlier.iter().filter(|(path, _)| !self.given.contains_key(*path))
    }
}
