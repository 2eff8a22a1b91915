//! This module reads the user's git settings, and chooses the few that are copied into a sandbox.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::Git;
use crate::error::Failure;

/// These keys decide what a commit holds. None can name a program, a file, a host or a credential.
const PORTABLE: [&str; 16] = [
    "user.name",
    "user.email",
    "author.name",
    "author.email",
    "committer.name",
    "committer.email",
    "core.autocrlf",
    "core.eol",
    "core.safecrlf",
    "core.checkRoundtripEncoding",
    "core.whitespace",
    "core.commentChar",
    "apply.whitespace",
    "commit.cleanup",
    "i18n.commitEncoding",
    "merge.renormalize",
];

/// These keys describe the checkout's file system, so they would be wrong for a clone on another
/// one.
const FILE_SYSTEM: [&str; 3] = ["core.fileMode", "core.ignoreCase", "core.symlinks"];

/// Git prefers each of these variables to the setting beside it.
const IDENTITY_VARIABLES: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "author.name"),
    ("GIT_AUTHOR_EMAIL", "author.email"),
    ("GIT_COMMITTER_NAME", "committer.name"),
    ("GIT_COMMITTER_EMAIL", "committer.email"),
];

/// The largest published collections of ignore patterns are a quarter of this size.
const PATTERN_FILE_BYTES: u64 = 1 << 20;

/// A file of patterns has one of these words in its name, and a file of secrets does not.
const PATTERN_FILE_WORDS: [&str; 3] = ["ignore", "exclude", "attributes"];

/// These are the settings that git follows in one checkout. They include credentials, so the type
/// does not implement `Debug`.
#[derive(Clone, Default)]
pub struct GitSettings {
    /// This maps each key, as `git config --list` names it, to its last value.
    values: BTreeMap<String, Setting>,
    ignore: Vec<u8>,
    attributes: Vec<u8>,
    withheld: Vec<PathBuf>,
    folder: PathBuf,
}

/// A source says where a setting got its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SettingSource {
    /// The value is from the user's or the machine's settings, or from a file that they include.
    Global,
    /// The value is from the repository's own file.
    Repository,
    /// The value is from a file that the repository includes, or from a variable.
    Elsewhere,
}

#[derive(Clone)]
struct Setting {
    text: String,
    source: SettingSource,
}

impl GitSettings {
    /// Reads the settings in effect in `folder`, which need not be a checkout. If git is not
    /// installed, there are none.
    pub fn of(folder: &Path) -> Result<GitSettings> {
        Self::read(folder, &std::env::vars_os().filter_map(unicode_pair).collect())
    }

    fn read(folder: &Path, env: &BTreeMap<String, String>) -> Result<GitSettings> {
        // Root may start a sandbox on another user's checkout.
        let config = |folder: &Path| {
            let git = Git::new(folder, ["-c", "safe.directory=*", "config", "-z"]);
            env.iter()
                .filter(|(name, _)| locates_settings(name))
                .fold(git, |git, (name, value)| git.env(name, value))
        };
        let list =
            |folder| config(folder).args(["--list", "--show-scope", "--show-origin"]).attempt();
        let Ok(mut listed) = list(folder) else { return Ok(GitSettings::default()) };
        let mut folder = folder;
        if listed.code != Some(0) {
            // Git rejects this repository, so the settings are read outside it. They still apply to
            // a new repository, in which git can commit.
            folder = Path::new("/");
            listed = list(folder)?;
        }
        if listed.code != Some(0) {
            bail!(
                Failure::system(format!("cannot read your git settings: {}", listed.message))
                    .hint("mend the file that git names, until `git config --list` works")
            );
        }
        // Git reads a relative path from the top of the checkout.
        let top = folder.ancestors().find(|top| top.join(".git").exists()).unwrap_or(folder);
        let values = parse(&listed.stdout, top);
        let mut settings = GitSettings { values, folder: top.to_owned(), ..GitSettings::default() };
        settings.add_identity_from(env);

        let set = |name: &str| env.get(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let defaults = set("XDG_CONFIG_HOME").or_else(|| Some(set("HOME")?.join(".config")));
        let mut patterns = |key: &str, default: &str| match settings.find(key).cloned() {
            Some(value) => {
                let path = config(folder).args(["--type=path", "--get", key]).text()?;
                let path = top.join(path.trim_end_matches('\0'));
                settings.read_patterns(&path, value.source == SettingSource::Global)
            }
            None => defaults.as_ref().map_or(Ok(Vec::new()), |defaults| {
                settings.read_patterns(&defaults.join("git").join(default), true)
            }),
        };
        let ignore = patterns("core.excludesFile", "ignore")?;
        let attributes = patterns("core.attributesFile", "attributes")?;
        Ok(GitSettings { ignore, attributes, ..settings })
    }

    /// Returns the keys and values that are copied into every sandbox, including the user's name
    /// and email.
    pub fn pairs(&self) -> Vec<(&'static str, &str)> {
        self.pairs_for(&PORTABLE)
    }

    /// Returns the keys and values that hold only on the checkout's own file system.
    pub fn file_system_pairs(&self) -> Vec<(&'static str, &str)> {
        self.pairs_for(&FILE_SYSTEM)
    }

    /// Returns the content of the user's global ignore file, which is empty if they have none.
    pub fn ignore(&self) -> &[u8] {
        &self.ignore
    }

    /// Returns the content of the user's global attributes file, which is empty if they have none.
    pub fn attributes(&self) -> &[u8] {
        &self.attributes
    }

    /// Returns the files of patterns that the settings name, but that were not read because they
    /// may hold secrets.
    pub fn withheld(&self) -> &[PathBuf] {
        &self.withheld
    }

    /// Returns the value of any key. The value may be a credential.
    pub fn value(&self, key: &str) -> Option<&str> {
        Some(&self.find(key)?.text)
    }

    pub fn source(&self, key: &str) -> Option<SettingSource> {
        Some(self.find(key)?.source)
    }

    /// Returns whether a boolean key is set to true.
    pub fn is_on(&self, key: &str) -> bool {
        let is_off = |text: &str| ["", "0", "false", "no", "off"].contains(&&*text.to_lowercase());
        self.find(key).is_some_and(|value| !is_off(&value.text))
    }

    /// Returns the filters that change a file on its way into git. Each filter's name maps to a key
    /// that sets its command.
    pub fn filters(&self) -> BTreeMap<&str, &str> {
        let commands = self.values.iter().filter(|(_, value)| !value.text.is_empty());
        let filters = commands.filter_map(|(key, _)| {
            let (name, part) = key.strip_prefix("filter.")?.rsplit_once('.')?;
            matches!(part, "clean" | "process").then_some((name, key.as_str()))
        });
        filters.collect()
    }

    /// Returns whether a tracked file has the filter `name`. No filter runs to find that out.
    pub fn uses_filter(&self, name: &str) -> bool {
        let list = Git::new(&self.folder, ["-c", "safe.directory=*", "ls-files", "--"]);
        let list = list.arg(format!(":(attr:filter={name})")).env("GIT_ALLOW_PROTOCOL", "");
        list.bytes().is_ok_and(|listed| !listed.is_empty())
    }

    fn pairs_for(&self, keys: &[&'static str]) -> Vec<(&'static str, &str)> {
        keys.iter().filter_map(|&key| Some((key, self.value(key)?))).collect()
    }

    fn find(&self, key: &str) -> Option<&Setting> {
        // Case matters only in a subsection, and callers write the section in lower case.
        let (section, name) = key.rsplit_once('.')?;
        self.values.get(&format!("{section}.{}", name.to_ascii_lowercase()))
    }

    fn add_identity_from(&mut self, env: &BTreeMap<String, String>) {
        let value = |name: &str, source| {
            let text = env.get(name).filter(|text| !text.is_empty())?.clone();
            Some(Setting { text, source })
        };
        for (variable, key) in IDENTITY_VARIABLES {
            self.values.extend(
                value(variable, SettingSource::Elsewhere).map(|value| (key.to_owned(), value)),
            );
        }
        if let Some(email) = value("EMAIL", SettingSource::Global) {
            self.values.entry("user.email".to_owned()).or_insert(email);
        }
    }

    /// Reads a file of patterns, unless it may hold secrets.
    ///
    /// An agent that worked in place may have written the repository's settings, or left a link in
    /// the checkout, to get one of the user's files into a sandbox. So a file that is reached
    /// through such a setting or through a link is read only if its name has one of
    /// [`PATTERN_FILE_WORDS`].
    fn read_patterns(&mut self, path: &Path, is_global: bool) -> Result<Vec<u8>> {
        let cannot_read = || format!("cannot read {}, which git's settings name", path.display());
        let real = match path.canonicalize() {
            Ok(real) if real.is_file() => real,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return Err(error).with_context(cannot_read);
            }
            _ => return Ok(Vec::new()),
        };
        let name = real.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_users_choice = is_global && real == path;
        if !is_users_choice && !PATTERN_FILE_WORDS.iter().any(|word| name.contains(word)) {
            self.withheld.push(real);
            return Ok(Vec::new());
        }
        let mut bytes = Vec::new();
        File::open(&real)
            .and_then(|file| file.take(PATTERN_FILE_BYTES + 1).read_to_end(&mut bytes))
            .with_context(cannot_read)?;
        if bytes.len() as u64 > PATTERN_FILE_BYTES {
            let path = path.display();
            let limit = PATTERN_FILE_BYTES >> 20;
            bail!(
                Failure::usage(format!("git's file of patterns {path} is larger than {limit} MiB"))
                    .hint("shorten it: every sandbox gets a copy")
            );
        }
        Ok(bytes)
    }
}

fn unicode_pair(
    (name, value): (std::ffi::OsString, std::ffi::OsString),
) -> Option<(String, String)> {
    Some((name.into_string().ok()?, value.into_string().ok()?))
}

fn locates_settings(variable: &str) -> bool {
    matches!(variable, "HOME" | "XDG_CONFIG_HOME") || variable.starts_with("GIT_CONFIG_")
}

/// Parses what `git config -z --list --show-scope --show-origin` prints in the checkout `top`.
fn parse(listed: &[u8], top: &Path) -> BTreeMap<String, Setting> {
    let listed = String::from_utf8_lossy(listed);
    let fields: Vec<_> = listed.split('\0').collect();
    let entries = fields.chunks_exact(3).map(|entry| {
        let file = top.join(entry[1].strip_prefix("file:").unwrap_or_default());
        let is_own_file = (file.ends_with("config") || file.ends_with("config.worktree"))
            && file.with_file_name("HEAD").exists();
        let source = match entry[0] {
            "system" | "global" => SettingSource::Global,
            "local" | "worktree" if is_own_file => SettingSource::Repository,
            _ => SettingSource::Elsewhere,
        };
        // A key with no value is a boolean that is true.
        let (key, text) = entry[2].split_once('\n').unwrap_or((entry[2], "true"));
        (key.to_owned(), Setting { text: text.to_owned(), source })
    });
    entries.collect()
}

#[cfg(test)]
mod tests;
