//! This module imports the Compose files of a dev container. Its own service describes the sandbox, and
//! each sandbox gets copies of the others.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ringwall_base::yaml::Yaml;
use ringwall_sandbox::compose_files::{definitions, documents};
use serde_json::Value as Json;
use toml_edit::Array;

use super::{Reader, from_top, one_or_many};
use crate::init::files::capture;
use crate::init::import::compose_values::{scalar, variables, with_default};

/// A service that publishes no port is known by a word in its image's name.
const USUAL_PORTS: [(&str, u16); 10] = [
    ("postgres", 5432),
    ("postgis", 5432),
    ("pgvector", 5432),
    ("mysql", 3306),
    ("mariadb", 3306),
    ("redis", 6379),
    ("valkey", 6379),
    ("mongo", 27017),
    ("memcached", 11211),
    ("rabbitmq", 5672),
];

/// No machine could give each sandbox more copies than this.
const MAX_SERVICES: usize = 50;

/// A service's definitions come from several files, and the last that has a key counts.
struct Service<'a>(Vec<&'a Yaml>);

impl Service<'_> {
    fn get(&self, key: &str) -> &Yaml {
        let mut values = self.0.iter().rev().map(|definition| definition.get(key));
        values.find(|value| **value != Yaml::Null).unwrap_or(&Yaml::Null)
    }

    fn image(&self) -> Option<&str> {
        self.get("image").text().map(with_default)
    }

    fn ports(&self) -> impl Iterator<Item = u16> {
        let entries =
            ["ports", "expose"].into_iter().flat_map(|key| self.get(key).list()).flatten();
        entries.filter_map(|entry| {
            let text = scalar(entry).or_else(|| scalar(entry.get("target")))?;
            capture(&text, r"(?:^|:)(\d+)(?:/tcp)?$")?.parse().ok()
        })
    }

    fn usual_port(&self) -> Option<u16> {
        let name = capture(self.image()?, r"(?:^|/)([a-z]+)(?:[:@][^/]*)?$")?;
        USUAL_PORTS.iter().find(|(known, _)| *known == name).map(|(_, port)| *port)
    }
}

impl Reader<'_> {
    pub(super) fn compose(&mut self) -> Result<()> {
        let paths = one_or_many(self.get("dockerComposeFile")).iter();
        let paths = paths.map(|path| from_top(self.folder, path.as_str()?));
        let paths: Vec<_> =
            paths.collect::<Option<_>>().context("`dockerComposeFile` leads out of the project")?;
        let Some(first) = paths.first() else { return Ok(()) };
        let documents = documents(self.files.root(), &paths)?;
        let own = self.get("service").as_str().unwrap_or_default();
        let service = Service(definitions(&documents, own));
        ensure!(!service.0.is_empty(), "its Compose files have no service {own:?}");
        self.own_service(&service, Path::new(first).parent().unwrap_or(Path::new("")))?;

        let services = documents.iter().flat_map(|document| document.get("services").entries());
        let mut names: BTreeSet<&str> = services.map(|(name, _)| &**name).collect();
        if let Json::Array(wanted) = self.get("runServices") {
            let needed = service.get("depends_on");
            let is_needed = |name: &str| {
                *needed.get(name) != Yaml::Null
                    || needed.list().into_iter().flatten().any(|own| own.text() == Some(name))
            };
            names.retain(|name| is_needed(name) || wanted.iter().any(|own| own == name));
        }
        names.remove(own);
        for name in names.iter().take(MAX_SERVICES) {
            self.copy_of(name, &Service(definitions(&documents, name)));
        }
        if names.len() > MAX_SERVICES {
            self.imported.leave("further services", format!("only {MAX_SERVICES} are read"));
        }
        if !self.imported.services.is_empty() {
            self.imported.set(
                "the Compose files",
                "compose_files",
                Array::from_iter(&paths).into(),
            );
        }
        self.imported.files.extend(paths);
        Ok(())
    }

    fn own_service(&mut self, service: &Service, folder: &Path) -> Result<()> {
        let build = service.get("build");
        if *build != Yaml::Null {
            let context = build.text().or(build.get("context").text()).unwrap_or(".");
            let dockerfile = build.get("dockerfile").text().unwrap_or("Dockerfile");
            self.leave_build_keys(build.entries().iter().map(|(key, _)| &**key));
            let path = format!("{}/{dockerfile}", context.trim_end_matches('/'));
            self.dockerfile(folder, &path, Some(context))?;
        } else if let Some(image) = service.image() {
            self.imported.set("the image", "image", image.into());
        }
        for (name, text) in service.0.iter().flat_map(|own| variables(own.get("environment"))) {
            // Compose takes a bare name, and one after a dollar sign, from the user's shell.
            let text = with_default(&text);
            if text.is_empty() || text.replace("$$", "").contains('$') {
                self.leave_variable(&name);
            } else {
                self.variable(&name, &text.replace("$$", "$"));
            }
        }
        self.ports.extend(service.ports());
        let keys = service.0.iter().flat_map(|own| own.entries()).map(|(key, _)| &**key);
        let taken = ["build", "image", "environment", "depends_on", "command", "ports"];
        for key in BTreeSet::from_iter(keys.filter(|key| !taken.contains(key))) {
            self.imported.leave(
                format!("`{key}` of its Compose service"),
                "Ringwall describes the container",
            );
        }
        Ok(())
    }

    fn copy_of(&mut self, name: &str, service: &Service) {
        let what = format!("the service {name:?}");
        if service
            .image()
            .is_none_or(|image| image.matches('$').count() > image.matches(":-").count())
        {
            return self.imported.leave(what, "a copy needs an `image` that is written out");
        }
        if *service.get("env_file") != Yaml::Null && *service.get("environment") == Yaml::Null {
            let why =
                "a copy gets no `env_file`, so give it an `environment`, and add a [[service]]";
            return self.imported.leave(what, why);
        }
        let forwarded = one_or_many(self.get("forwardPorts"))
            .iter()
            .find_map(|port| port.as_str()?.strip_prefix(name)?.strip_prefix(':')?.parse().ok());
        match service.usual_port().or(forwarded).or(service.ports().next()) {
            Some(port) => self.imported.add_service(name, port, ("compose", name)),
            None => self.imported.leave(what, "its port is not known, so add a [[service]] for it"),
        }
    }
}
