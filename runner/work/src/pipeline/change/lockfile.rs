//! This module says what a change to a lockfile means: which dependencies came, went, or have
//! another source.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// This maps each name to its versions, and each version to what pins it: its source and its
/// checksum.
type Locked = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

/// This is a name, a version and one thing that pins it.
type Pin = (String, String, String);

type Reader = fn(&str) -> Option<Vec<Pin>>;

fn reader(path: &str) -> Option<Reader> {
    match path.rsplit('/').next()? {
        "Cargo.lock" | "poetry.lock" | "uv.lock" | "pdm.lock" => Some(toml_packages),
        "package-lock.json" | "npm-shrinkwrap.json" | "composer.lock" | "Pipfile.lock" => {
            Some(json_packages)
        }
        "yarn.lock" | "pnpm-lock.yaml" => Some(indented_packages),
        "Gemfile.lock" => Some(gems),
        "go.sum" => Some(go_modules),
        _ => None,
    }
}

pub(super) fn is_one(path: &str) -> bool {
    reader(path).is_some()
}

/// Returns one line for each dependency that changed. It returns `None` if the file is not
/// understood or changed in some other way, and then the reviewer must see its diff.
pub(super) fn changes(path: &str, old: &[u8], new: &[u8]) -> Option<Vec<String>> {
    let read = |bytes: &[u8]| -> Option<Locked> {
        let mut locked = Locked::new();
        let pins =
            if bytes.is_empty() { Vec::new() } else { reader(path)?(str::from_utf8(bytes).ok()?)? };
        for (name, version, pin) in pins {
            locked.entry(name).or_default().entry(version).or_default().insert(pin);
        }
        Some(locked)
    };
    let (old, new) = (read(old)?, read(new)?);
    let known = origins(old.values());
    let versions = |all: &BTreeMap<String, _>| all.keys().cloned().collect::<Vec<_>>().join(", ");
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let lines: Vec<_> = (names.into_iter())
        .filter_map(|name| {
            let line = match (old.get(name), new.get(name)) {
                (None, Some(now)) => format!("adds {name} {}", versions(now)),
                (Some(was), None) => format!("removes {name} {}", versions(was)),
                (Some(was), Some(now))
                    if was.iter().any(|(v, pins)| now.get(v).is_some_and(|p| p != pins)) =>
                {
                    format!(
                        "{name} {} has ANOTHER SOURCE OR CHECKSUM for one version",
                        versions(now)
                    )
                }
                (Some(was), Some(now)) if was != now => {
                    format!("{name} {} -> {}", versions(was), versions(now))
                }
                _ => return None,
            };
            let strangers = &origins(new.get(name)) - &known;
            Some(strangers.into_iter().fold(line, |line, origin| format!("{line}, from {origin}")))
        })
        .collect();
    (!lines.is_empty()).then_some(lines)
}

/// Lists the hosts that these dependencies come from.
fn origins<'a>(
    packages: impl IntoIterator<Item = &'a BTreeMap<String, BTreeSet<String>>>,
) -> BTreeSet<&'a str> {
    let pins = packages.into_iter().flat_map(BTreeMap::values).flatten();
    pins.flat_map(|pin| pin.split("://").skip(1))
        .filter_map(|rest| rest.split(['/', '"']).next())
        .collect()
}

fn toml_packages(text: &str) -> Option<Vec<Pin>> {
    let file: Value = toml_edit::de::from_str(text).ok()?;
    let pins = ["source", "checksum", "sdist", "wheels", "files"];
    file["package"]
        .as_array()?
        .iter()
        .map(|package| pinned(package["name"].as_str()?, package, &pins))
        .collect()
}

fn json_packages(text: &str) -> Option<Vec<Pin>> {
    let file: Value = serde_json::from_str(text).ok()?;
    let pins = ["name", "resolved", "integrity", "source", "dist", "hashes", "git"];
    let mut all = Vec::new();
    for group in ["packages", "packages-dev", "default", "develop"].map(|key| &file[key]) {
        for (path, package) in
            group.as_object().into_iter().flatten().filter(|(path, _)| !path.is_empty())
        {
            all.push(pinned(path.rsplit("node_modules/").next()?, package, &pins)?);
        }
        for package in group.as_array().into_iter().flatten() {
            all.push(pinned(package["name"].as_str()?, package, &pins)?);
        }
    }
    Some(all)
}

fn pinned(name: &str, package: &Value, keys: &[&str]) -> Option<Pin> {
    let pin = keys.iter().filter_map(|key| package.get(key)).map(Value::to_string).collect();
    Some((name.to_owned(), package["version"].as_str().unwrap_or_default().to_owned(), pin))
}

/// Reads the format of Yarn and pnpm: a heading that starts `NAME@`, and that package's fields
/// below it.
fn indented_packages(text: &str) -> Option<Vec<Pin>> {
    let mut all = Vec::new();
    let mut name = "";
    let mut version = "";
    for line in text.lines().map(str::trim) {
        let bare = line.trim_start_matches(['"', '\'', '/']);
        let (key, rest) = line.split_once(' ').unwrap_or_default();
        match (
            line.ends_with(':').then(|| bare.get(1..)?.find('@')).flatten(),
            key.trim_end_matches(':'),
        ) {
            (Some(at), _) => {
                (name, version) = (&bare[..=at], bare[at + 2..].trim_end_matches([':', '\'']))
            }
            (None, "version") => version = rest.trim_matches('"'),
            (None, "resolved" | "resolution" | "integrity" | "checksum") => {
                all.push((name.to_owned(), version.to_owned(), rest.to_owned()));
            }
            _ => {}
        }
    }
    Some(all)
}

fn gems(text: &str) -> Option<Vec<Pin>> {
    let mut all = Vec::new();
    let mut source = String::new();
    for line in text.lines() {
        match line.trim().split_once(' ').unwrap_or_default() {
            ("remote:", remote) => source = remote.to_owned(),
            ("revision:", revision) => source.push_str(&format!("/{revision}")),
            (name, version) if line.len() - line.trim_start().len() == 4 => {
                all.push((
                    name.to_owned(),
                    version.trim_matches(['(', ')']).to_owned(),
                    source.clone(),
                ));
            }
            _ => {}
        }
    }
    Some(all)
}

fn go_modules(text: &str) -> Option<Vec<Pin>> {
    let pin = |line: &str| {
        let mut words = line.split(' ');
        let name = words.next()?;
        let version = words.next()?.trim_end_matches("/go.mod");
        Some((name.to_owned(), version.to_owned(), words.next()?.to_owned()))
    };
    text.lines().map(pin).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These are samples of each format, with NAME, VERSION, SUM and HOST to fill in.
    const FILES: [(&str, &str); 7] = [
        (
            "Cargo.lock",
            "[[package]]\nname = 'NAME'\nversion = 'VERSION'\nsource = 'https://HOST/'\nchecksum = 'SUM'",
        ),
        (
            "package-lock.json",
            r#"{"packages": {"": {}, "node_modules/a/node_modules/NAME":
            {"version": "VERSION", "resolved": "https://HOST/x", "integrity": "SUM"}}}"#,
        ),
        (
            "composer.lock",
            r#"{"packages": [{"name": "NAME", "version": "VERSION",
            "dist": {"url": "https://HOST/x", "shasum": "SUM"}}]}"#,
        ),
        (
            "yarn.lock",
            "\"NAME@^1\", \"NAME@^1.1\":\n  version \"VERSION\"\n  resolved \"https://HOST/x\"\n  integrity SUM",
        ),
        (
            "pnpm-lock.yaml",
            "packages:\n  'NAME@VERSION':\n    resolution: {integrity: SUM, tarball: https://HOST/x}",
        ),
        (
            "Gemfile.lock",
            "GIT\n  remote: https://HOST/x\n  revision: SUM\n  specs:\n    NAME (VERSION)\n      b (> 1)",
        ),
        ("go.sum", "NAME VERSION h1:SUM\nNAME VERSION/go.mod h1:://HOST/"),
    ];

    #[test]
    fn each_kind_of_lockfile_says_what_changed() {
        for (path, form) in FILES {
            let file = |words: &str| {
                let pairs = ["NAME", "VERSION", "SUM", "HOST"].into_iter().zip(words.split(' '));
                pairs.fold(form.to_owned(), |text, (key, word)| text.replace(key, word))
            };
            let to =
                |words| changes(path, file("@s/a 1.0 x r.test").as_bytes(), file(words).as_bytes());
            assert_eq!(to("@s/a 2.0 y r.test").unwrap(), ["@s/a 1.0 -> 2.0"], "{path}");
            assert_eq!(
                to("b 1.0 x odd.test").unwrap(),
                ["removes @s/a 1.0", "adds b 1.0, from odd.test"]
            );
            assert!(to("@s/a 1.0 y r.test").unwrap()[0].contains("ANOTHER SOURCE"), "{path}");
            assert_eq!(to("@s/a 1.0 x r.test"), None);
        }
    }

    #[test]
    fn a_file_that_is_not_understood_is_left_to_the_diff() {
        assert_eq!(changes("Cargo.lock", b"", b"not toml"), None);
        assert_eq!(changes("package-lock.json", b"{}", b"{\"dependencies\": {}}"), None);
    }
}
