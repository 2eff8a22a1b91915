//! This module reads from a Compose service what is needed to start a copy of it in the cell.
//!
//! Only the keys read here are carried over, so nothing in the file can give the copy a port, a
//! network, a device, a capability or a folder of this machine. The result is part of the accepted
//! policy, so the user is asked about a change to it as about any other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::yaml::Yaml;
use ringwall_policy::{Destination, MAX_FILE_BYTES, Policy};
use serde::{Deserialize, Serialize};

use super::{definitions, documents, replaces, scalar, unless_reset};

type Variables = BTreeMap<String, String>;

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServiceCopy {
    pub image: String,
    pub entrypoint: Option<Vec<String>>,
    pub command: Option<Vec<String>>,
    pub user: Option<String>,
    pub working_dir: Option<String>,
    pub env: Variables,
    /// These folders start empty.
    pub scratch: Vec<String>,
    /// This maps a path in the container to the path in the workspace that is shown there,
    /// read-only.
    pub files: BTreeMap<String, String>,
}

/// Reads the services that `policy` wants copies of, and returns them by their Compose names.
pub fn read_copies(root: &Path, policy: &Policy) -> Result<BTreeMap<String, ServiceCopy>> {
    let names = policy.services.iter().filter_map(|service| match &service.to {
        Destination::Compose(name) => Some(name),
        _ => None,
    });
    let names: Vec<_> = names.collect();
    let failed = |name: &str| {
        Failure::usage(format!("cannot copy the Compose service `{name}` into the sandbox"))
    };
    let Some(first) = names.first() else { return Ok(BTreeMap::new()) };
    let files = &policy.sandbox.compose_files;
    let documents = documents(root, files).with_context(|| failed(first))?;
    // Compose takes every relative path to start at its first file.
    let folder = files.first().and_then(|file| Path::new(file).parent()).unwrap_or(Path::new(""));
    let read = |name: &String| {
        let copy = read(&documents, name, &policy.sandbox.env, folder);
        Ok((name.clone(), copy.with_context(|| failed(name))?))
    };
    names.into_iter().map(read).collect()
}

fn read(
    documents: &[Yaml],
    name: &str,
    variables: &Variables,
    folder: &Path,
) -> Result<ServiceCopy> {
    let definitions = definitions(documents, name);
    if definitions.is_empty() {
        bail!("the project's Compose file has no such service");
    }
    let interpolator = Interpolator(variables);
    let mut copy = ServiceCopy::default();
    let mut settings: Vec<(&str, &Yaml)> = Vec::new();
    let mut replaced = BTreeSet::new();
    for (key, value) in definitions.iter().flat_map(|definition| definition.entries()).rev() {
        if !replaced.contains(key) {
            settings.extend(unless_reset(value).map(|value| (&**key, value)));
        }
        // A null command or entrypoint replaces earlier ones too, and means the image's own.
        if replaces(value) || *value == Yaml::Null && ["command", "entrypoint"].contains(&&**key) {
            replaced.insert(key);
        }
    }
    for (key, value) in settings.into_iter().rev() {
        match key {
            "image" => copy.image = interpolator.text(value)?,
            "entrypoint" => copy.entrypoint = Some(interpolator.command_line(value)?),
            "command" => copy.command = Some(interpolator.command_line(value)?),
            "user" => copy.user = Some(interpolator.text(value)?),
            "working_dir" => copy.working_dir = Some(interpolator.text(value)?),
            "environment" => interpolator.environment(value, &mut copy.env)?,
            "volumes" => list(value)
                .iter()
                .try_for_each(|volume| interpolator.volume(volume, folder, &mut copy))?,
            "tmpfs" => {
                for entry in list(value) {
                    copy.scratch
                        .extend(interpolator.text(entry)?.split(':').next().map(str::to_owned));
                }
            }
            key @ ("env_file" | "secrets" | "configs" | "extends") => {
                ringwall_base::ui::warn(format_args!(
                    "the copy of `{name}` does not get its `{key}`"
                ));
            }
            _ => {}
        }
    }
    if copy.image.is_empty() {
        bail!("it has no `image`; build it yourself, and name the result there");
    }
    Ok(copy)
}

/// This reads a service's values and fills in their variables. `${NAME}` comes from
/// `[sandbox] env`, and never from this machine or a `.env` file, since the agent can ask a
/// database for its environment.
struct Interpolator<'a>(&'a Variables);

impl Interpolator<'_> {
    fn text(&self, value: &Yaml) -> Result<String> {
        match value.untagged() {
            Yaml::Text(text) => self.expand(text),
            Yaml::Bare(text) => self.expand(&scalar::printed(text)),
            _ => bail!("it has a list or a mapping where text belongs"),
        }
    }

    fn command_line(&self, value: &Yaml) -> Result<Vec<String>> {
        if let Some(command_line) = value.list() {
            return command_line.iter().map(|word| self.text(word)).collect();
        }
        // Compose knows no comments in a command, but shlex does. So `#` is hidden as NUL, which no
        // command can hold.
        let command_line = shlex::split(&self.text(value)?.replace('#', "\0"));
        let command_line = command_line.context("its command has an open quote")?;
        Ok(command_line.iter().map(|word| word.replace('\0', "#")).collect())
    }

    /// Merges `value` into the `variables` that earlier files set.
    fn environment(&self, value: &Yaml, variables: &mut Variables) -> Result<()> {
        let mut set = |name: String, value: Option<String>| match value {
            Some(value) => drop(variables.insert(name, value)),
            None => drop(variables.remove(&name)),
        };
        for (name, value) in value.entries() {
            let name = self.expand(name)?;
            let value = match value {
                Yaml::Null => self.0.get(&name).cloned(),
                value => unless_reset(value).map(|value| self.text(value)).transpose()?,
            };
            set(name, value);
        }
        for entry in value.list().unwrap_or_default() {
            let entry = self.text(entry)?;
            match entry.split_once('=') {
                Some((name, value)) => set(name.to_owned(), Some(value.to_owned())),
                None => set(entry.clone(), self.0.get(&entry).cloned()),
            }
        }
        Ok(())
    }

    fn volume(&self, entry: &Yaml, folder: &Path, copy: &mut ServiceCopy) -> Result<()> {
        let (source, target) = if matches!(entry, Yaml::Mapping(_)) {
            (self.text(entry.get("source")).unwrap_or_default(), self.text(entry.get("target"))?)
        } else {
            match self.text(entry)?.split(':').collect::<Vec<_>>()[..] {
                [source, target, ..] => (source.to_owned(), target.to_owned()),
                ref alone => (String::new(), alone.concat()),
            }
        };
        if let Some(path) = below_top(folder, &source).filter(|_| source.starts_with('.')) {
            copy.files.insert(target, path);
        } else if !source.starts_with(['/', '~', '.']) {
            copy.scratch.push(target);
        }
        Ok(())
    }

    /// Expands Compose's `$NAME`, `${NAME}`, `${NAME:-DEFAULT}`, `${NAME:?MESSAGE}` and `$$`.
    fn expand(&self, mut text: &str) -> Result<String> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once('$') {
            let (inside, after) = match rest.strip_prefix('{') {
                Some(braced) => braced.split_once('}').context("it has a `${` with no `}`")?,
                None => split_name(rest),
            };
            expanded.push_str(before);
            expanded.push_str(if inside.is_empty() { "$" } else { self.variable(inside)? });
            text = after.strip_prefix('$').filter(|_| inside.is_empty()).unwrap_or(after);
            if expanded.len() > MAX_FILE_BYTES {
                bail!("a value of it expands to more than {} MiB", MAX_FILE_BYTES >> 20);
            }
        }
        Ok(expanded + text)
    }

    /// Returns the value of `${inside}`.
    fn variable<'a>(&'a self, inside: &'a str) -> Result<&'a str> {
        let (name, rule) = split_name(inside);
        let set = self.0.get(name).filter(|value| !(value.is_empty() && rule.starts_with(':')));
        let rule = rule.trim_start_matches(':');
        if rule.starts_with('+') || rule.contains('$') || name.is_empty() {
            bail!("it uses ${{{inside}}}; write the value itself");
        }
        set.map(String::as_str).or(rule.strip_prefix('-')).with_context(|| {
            format!("it uses ${name}; give that a value under [sandbox] env in ringwall.toml")
        })
    }
}

/// Gives `path`, which starts at the project's `folder`, as a path from the project's top, unless it
/// leads out of the project. A path that starts at the top stays as it is written.
pub fn below_top(folder: &Path, path: &str) -> Option<String> {
    let mut folder = folder.to_owned();
    let mut rest = Path::new(path);
    while let Ok(after) = rest.strip_prefix("..") {
        rest = folder.pop().then_some(after)?;
    }
    let is_below = |part| matches!(part, Component::CurDir | Component::Normal(_));
    let whole = folder.join(rest).to_str()?.to_owned();
    rest.components().all(is_below).then(|| if whole.is_empty() { ".".into() } else { whole })
}

/// Splits `text` into the variable's name at its start, and the rest. No name starts with a digit.
fn split_name(text: &str) -> (&str, &str) {
    let is_name = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let end = text.find(|character| !is_name(character)).unwrap_or(text.len());
    text.split_at(if text.starts_with(|character: char| character.is_ascii_digit()) {
        0
    } else {
        end
    })
}

fn list(value: &Yaml) -> &[Yaml] {
    value.list().unwrap_or(std::slice::from_ref(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copy_of(compose: &str) -> Result<ServiceCopy> {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join("compose.yaml"), compose).unwrap();
        let variables = Variables::from([("PASSWORD".into(), "test".into())]);
        read(&documents(root.path(), &[])?, "db", &variables, Path::new(""))
    }

    #[test]
    fn nothing_of_the_host_is_carried_over() {
        let copy = copy_of(include_str!("copy_test.yaml")).unwrap();
        assert_eq!(
            serde_json::to_value(copy).unwrap(),
            serde_json::json!({
                "image": "postgres:17",
                "command": ["postgres", "-c", "search_path=$user, public"],
                "env": { "PORT": "5432", "POSTGRES_PASSWORD": "test", "SHARED": "yes" },
                "scratch": ["/var/lib/postgresql/data", "/cache"],
                "files": { "/docker-entrypoint-initdb.d": "./db/init" },
            })
        );
    }

    #[test]
    fn a_path_starts_at_the_compose_files_folder_and_never_leaves_the_project() {
        for (path, expected) in [
            ("./a", Some("dev/./a")),
            ("../a", Some("a")),
            ("../..", None),
            ("./../../a", None),
            ("/a", None),
        ] {
            assert_eq!(below_top(Path::new("dev"), path).as_deref(), expected, "{path}");
        }
    }

    #[test]
    fn a_text_may_have_any_number_of_dollars() {
        let copy =
            copy_of(&format!("services: {{db: {{image: x, user: {}$1}}}}", "$$".repeat(100_000)));
        assert_eq!(copy.unwrap().user, Some("$".repeat(100_000) + "$1"));
    }

    #[test]
    fn a_variable_of_the_host_is_an_error_that_names_it() {
        let error = copy_of("services: {db: {image: x, environment: [A=$PATH]}}").unwrap_err();
        assert!(error.to_string().contains("$PATH; give that a value"), "{error}");
        assert!(copy_of("services: {db: {build: .}}").unwrap_err().to_string().contains("`image`"));
        assert!(copy_of("services: {web: {image: x}}").is_err());
    }
}
