//! This module imports a project's `devcontainer.json`, as containers.dev specifies it.

mod compose;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use regex_lite::Regex;
use ringwall_base::error::Failure;
use ringwall_base::git::shell_word;
use ringwall_base::policy_file;
use ringwall_sandbox::WORKSPACE;
use ringwall_sandbox::compose_files::below_top;
use ringwall_sandbox::dockerfile::ProjectRecipe;
use serde_json::{Map, Value as Json};
use toml_edit::{Array, Key, Value};

use super::Imported;
use crate::init::files::{ProjectFiles, capture, folder_of, pattern};
use crate::init::toolchain::RUST_PACKAGE;

/// Editors look in these places, in this order.
const PLACES: [&str; 3] = [
    r"^\.devcontainer/devcontainer\.json",
    r"^\.devcontainer\.json",
    r"^\.devcontainer/[^/]+/devcontainer\.json",
];

/// A new container runs these, in this order.
const CREATE_COMMANDS: [&str; 3] = ["onCreateCommand", "updateContentCommand", "postCreateCommand"];

/// Each of these features has a Debian package that does about the same.
const FEATURES: [(&str, &[&str]); 9] = [
    ("git", &["git"]),
    ("git-lfs", &["git-lfs"]),
    ("github-cli", &["gh"]),
    ("go", &["golang-go"]),
    ("java", &["default-jdk-headless"]),
    ("node", &["nodejs", "npm"]),
    ("python", &["python3-pip", "python3-venv"]),
    ("ruby", &["ruby-bundler", "ruby-dev"]),
    ("rust", &[RUST_PACKAGE]),
];

/// A longer `workspaceFolder` is no real one.
const MAX_PATH_BYTES: usize = 1024;

/// Says whether the user lets the Dockerfile at this path be built.
type MayBuild<'a> = &'a dyn Fn(&str) -> Result<bool>;

struct Reader<'a> {
    imported: Imported,
    files: &'a ProjectFiles,
    /// The file's paths start at this folder of the project.
    folder: &'a Path,
    settings: &'a Map<String, Json>,
    may_build: MayBuild<'a>,
    ports: BTreeSet<u16>,
    /// This matches the project's path in the dev container, between the characters around it.
    workspace: Regex,
}

/// Reads the project's dev container, if it has one.
pub fn read(files: &ProjectFiles, may_build: MayBuild) -> Result<Option<Imported>> {
    let mut found = PLACES.iter().flat_map(|place| files.named(place));
    let Some(file) = found.next() else { return Ok(None) };
    let unusable = || Failure::usage(format!("cannot import {file}")).hint("mend it, or move it");
    let text = policy_file::read_if_present(&files.root().join(file))?.unwrap_or_default();
    let text = text.trim_start_matches('\u{feff}');
    let settings: Map<_, _> =
        jsonc_parser::parse_to_serde_value(text, &Default::default()).with_context(unusable)?;
    let mut reader = Reader {
        imported: Imported { files: vec![file.to_owned()], ..Imported::default() },
        files,
        folder: Path::new(file).parent().unwrap_or(Path::new("")),
        settings: &settings,
        may_build,
        ports: BTreeSet::new(),
        workspace: workspace_pattern(settings.get("workspaceFolder").and_then(Json::as_str)),
    };
    found.for_each(|other| reader.imported.leave(other, "a project has one sandbox"));
    reader.read().with_context(unusable)?;
    Ok(Some(reader.imported))
}

impl<'a> Reader<'a> {
    fn read(&mut self) -> Result<()> {
        // The file's own variables come after those of its Compose service, and so win.
        if let Err(error) = self.compose() {
            self.imported.leave("the Compose files", format!("{error:#}").replace('\n', " "));
        }
        for (key, setting) in self.settings.iter().filter(|(_, setting)| !setting.is_null()) {
            self.read_key(key, setting)?;
        }
        for key in ["containerEnv", "remoteEnv"] {
            for (name, text) in self.get(key).as_object().into_iter().flatten() {
                text.as_str().into_iter().for_each(|text| self.variable(name, text));
            }
        }
        CREATE_COMMANDS.into_iter().for_each(|key| self.command(key, self.get(key)));
        if !self.ports.is_empty() {
            let ports = Array::from_iter(self.ports.iter().map(|&port| i64::from(port)));
            self.imported.set("the ports", "publish", ports.into());
        }
        Ok(())
    }

    fn read_key(&mut self, key: &str, setting: &Json) -> Result<()> {
        let why = match (key, setting) {
            ("$schema" | "name" | "containerEnv" | "remoteEnv", _) => return Ok(()),
            ("dockerComposeFile" | "service" | "runServices", _) => return Ok(()),
            _ if CREATE_COMMANDS.contains(&key) => return Ok(()),
            ("image", Json::String(name)) => {
                self.imported.set("the image", "image", name.into());
                return Ok(());
            }
            ("context", _) => return Ok(()),
            ("dockerFile", Json::String(path)) => {
                return self.dockerfile(self.folder, path, self.get("context").as_str());
            }
            ("build", Json::Object(build)) => {
                self.leave_build_keys(build.keys().map(String::as_str));
                let Some(path) = setting["dockerfile"].as_str() else { return Ok(()) };
                return self.dockerfile(self.folder, path, setting["context"].as_str());
            }
            ("forwardPorts" | "appPort", _) => {
                one_or_many(setting).iter().for_each(|port| self.port(key, port));
                return Ok(());
            }
            ("features", Json::Object(features)) => {
                features.keys().for_each(|name| self.feature(name));
                return Ok(());
            }
            ("initializeCommand", _) => "it would run outside the sandbox",
            ("postStartCommand" | "postAttachCommand", _) => {
                "no process outlives `setup`, so run it in the sandbox"
            }
            ("mounts" | "workspaceMount", _) => "add folders with `ringwall run --mount PATH`",
            ("workspaceFolder", _) => "the project is at /workspace",
            ("remoteUser" | "containerUser" | "updateRemoteUserUID", _) => {
                "the agent has your own uid"
            }
            ("runArgs" | "privileged" | "capAdd" | "securityOpt", _) => "it could open the sandbox",
            ("customizations" | "extensions" | "settings", _) => {
                "an editor enters by `ringwall ssh-config`"
            }
            _ => "Ringwall has no such setting",
        };
        self.imported.leave(format!("`{key}`"), why);
        Ok(())
    }

    /// Both `path` and `context` start at `folder`.
    fn dockerfile(&mut self, folder: &Path, path: &str, context: Option<&str>) -> Result<()> {
        let what = format!("the Dockerfile {path}");
        let Some(path) = from_top(folder, path) else {
            self.imported.leave(what, "it is outside the project");
            return Ok(());
        };
        let own_folder = folder_of(&path).trim_end_matches('/');
        let has_its_files = from_top(folder, context.unwrap_or("."))
            .is_some_and(|context| context == own_folder && !context.is_empty());
        let copies = pattern(r"(?mi)^\s*(?:COPY|ADD)\s.*");
        let text = self.files.text(&path);
        let needs_files = copies
            .find_iter(&text)
            .any(|line| !["--from", "://", "<<"].iter().any(|sign| line.as_str().contains(sign)));
        let why = match ProjectRecipe::read(self.files.root(), path.as_ref()) {
            Err(error) => error.root_cause().to_string(),
            Ok(_) if needs_files && !has_its_files => {
                "it copies files that a build would lack, so put it in a folder of its own with them".into()
            }
            Ok(_) if (self.may_build)(&path)? => {
                self.imported.set(what, "dockerfile", path.into());
                return Ok(());
            }
            Ok(_) => "it runs outside the sandbox, so read it, and name it as `dockerfile` under [sandbox]".into(),
        };
        self.imported.leave(what, why);
        Ok(())
    }

    fn leave_build_keys<'k>(&mut self, keys: impl Iterator<Item = &'k str>) {
        for key in keys.filter(|key| !["dockerfile", "context"].contains(key)) {
            self.imported
                .leave(format!("the build's `{key}`"), "a build has the Dockerfile's own defaults");
        }
    }

    fn port(&mut self, key: &str, port: &Json) {
        let text = port.as_str().map_or(port.to_string(), str::to_owned);
        let (host, number) = text.rsplit_once(':').unwrap_or(("localhost", &text));
        // A copy of a service shares the agent's loopback.
        let is_inside = key == "appPort"
            || host == "localhost"
            || self.imported.services.iter().any(|service| service["name"].as_str() == Some(host));
        match number.parse().ok().filter(|_| is_inside) {
            Some(number) => drop(self.ports.insert(number)),
            None => {
                self.imported.leave(format!("the port {text}"), "it is not one port of the sandbox")
            }
        }
    }

    fn feature(&mut self, id: &str) {
        let name = capture(id, r"devcontainers/features/([\w-]+)").unwrap_or_default();
        let why = match FEATURES.iter().find(|(known, _)| *known == name) {
            Some((_, packages)) => {
                self.imported.packages.extend(packages.iter().map(ToString::to_string));
                format!("`packages` has Debian's {} in its place", packages.join(" and "))
            }
            None => "add what it installs to `packages` under [sandbox]".to_owned(),
        };
        self.imported.leave(format!("the feature {id}"), why);
    }

    fn variable(&mut self, name: &str, text: &str) {
        let Some(text) = self.filled_in(text) else { return self.leave_variable(name) };
        let what = format!("the variable {name}");
        if self
            .imported
            .accepts(what, &format!("sandbox.env.{} = {}", Key::new(name), Value::from(&text)))
        {
            self.imported.env.insert(name.to_owned(), text);
        }
    }

    fn leave_variable(&mut self, name: &str) {
        let why = "its value comes from another; put it in `env` under [sandbox], or make it a [secret.NAME]";
        self.imported.leave(format!("the variable {name}"), why);
    }

    /// A command is a line for the shell, a program with its arguments, or a table of either.
    fn command(&mut self, key: &'static str, command: &Json) {
        let words: Vec<_> = match command {
            Json::String(line) if !line.trim().is_empty() => vec!["sh", "-c", line],
            Json::Array(words) => words.iter().filter_map(Json::as_str).collect(),
            Json::Object(all) => {
                return all.values().for_each(|command| self.command(key, command));
            }
            _ => return,
        };
        // A shell fills in its own variables, but not those of dev containers, which have a colon.
        let own = pattern(
            r"\$\{(?:localEnv|containerEnv|env):|\$\{(?:local|container)Workspace|\$\{devcontainerId",
        );
        let words: Vec<_> = words.iter().map(|word| self.with_workspace(word)).collect();
        if words.iter().any(|word| own.is_match(word)) {
            return self
                .imported
                .leave(format!("`{key}`"), "it needs a value from outside the sandbox");
        }
        let line = words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ");
        self.imported.commands.extend((!line.is_empty()).then_some((key, line)));
    }

    /// Gives `text` with its variables filled in. The user's own are never read, since a policy is shared.
    fn filled_in(&self, text: &str) -> Option<String> {
        let text = self.with_workspace(text);
        let text = pattern(r"\$\{localEnv:\w+:([^}]*)\}").replace_all(&text, "$1");
        (!text.contains("${")).then(|| text.into_owned())
    }

    fn with_workspace(&self, text: &str) -> String {
        let text = text.replace("${containerWorkspaceFolder}", WORKSPACE);
        self.workspace.replace_all(&text, format!("${{1}}{WORKSPACE}$2")).into_owned()
    }

    fn get(&self, key: &str) -> &'a Json {
        self.settings.get(key).unwrap_or(&Json::Null)
    }
}

/// By default, the project is in `/workspaces`, under the name of its folder.
fn workspace_pattern(named: Option<&str>) -> Regex {
    let named = named.map(|folder| folder.trim_end_matches('/'));
    let named =
        named.filter(|folder| (2..MAX_PATH_BYTES).contains(&folder.len()) && !folder.contains('$'));
    let folder = named.map_or(r#"/workspaces/[^\s"'/:;]+"#.into(), regex_lite::escape);
    pattern(&format!(r#"(^|[\s"'=:]){folder}($|[\s"'/:;])"#))
}

/// Gives `path`, which starts at `folder`, in its plainest form from the project's top.
fn from_top(folder: &Path, path: &str) -> Option<String> {
    let whole = below_top(folder, path.trim_start_matches("./"))?;
    Some(Vec::from_iter(whole.split('/').filter(|name| !["", "."].contains(name))).join("/"))
}

fn one_or_many(setting: &Json) -> &[Json] {
    match setting {
        Json::Null => &[],
        Json::Array(all) => all,
        one => std::slice::from_ref(one),
    }
}
